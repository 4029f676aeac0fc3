import pickle
import re

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import quickwood as qw
from quickwood import fpga
from quickwood.fpga import tools
from quickwood.model import Model
from tests.forests import random_forest
from tests.fpga.designs import assert_matches_twin, trained


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "fpu"}, "must be unrolled, engines or pipeline, not 'fpu'"),
        ({"name": "a b"}, "name= must be letters and digits"),
        ({"input_bits": 33}, "input_bits= must be a whole number from 3 to 32, not 33"),
        ({"input_bits": 8.0}, "input_bits= must be a whole number"),
        ({"input_bits": 8, "input_format": "ap_int<8>"}, "not both"),
        ({"input_format": "float"}, "must be an ap_fixed, ap_ufixed, ap_int or ap_uint type"),
        ({"input_format": "ap_fixed<40,8>"}, "it may have 2 to 32 bits"),
        ({"input_format": "ap_fixed<18,8,AP_RND,AP_WRAP>"}, "inputs must saturate"),
        ({"score_error": 0}, "score_error= must be a positive number"),
        ({"score_error": 1e-18}, "needs scores of more than 48 bits"),
        ({"clumps": 2}, "clumps= is for architecture='pipeline', not 'unrolled'"),
        ({"architecture": "pipeline", "clumps": 5}, "needs a tree for each, but the model has 4"),
        ({"architecture": "pipeline", "score_bits": 4}, r"it needs score_bits=\d+ \(it has 4\)"),
        ({"input_ranges": {"age": (0, 1)}}, "names 'age', which is not a column"),
        ({"input_ranges": {0: (1, 0)}}, r"must give \(least, greatest\) for 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(qw.QuickwoodError, match=message):
        fpga.build(*trained("xgboost-wine"), **options)


def test_a_language_that_an_architecture_lacks(tmp_path):
    design = fpga.build(*trained("xgboost-wine"), "pipeline")
    with pytest.raises(qw.QuickwoodError, match="pipeline architecture is written in verilog, not 'vhdl'"):
        design.write(tmp_path, "vhdl")
    with pytest.raises(qw.QuickwoodError, match="family= must be 'xilinx' or 'ecp5', not 'intel'"):
        design.synthesize("intel")
    assert not list(tmp_path.iterdir())


def test_the_capacity_that_a_refusal_names_is_enough():
    tiny = {"nodes_per_engine": 8, "max_features": 2, "max_outputs": 1, "score_bits": 5}
    with pytest.raises(qw.QuickwoodError, match="does not fit 2 engines") as refusal:
        fpga.build(*trained("forest-wine"), "engines", engines=2, **tiny)
    needs = {name: int(need) for name, need in re.findall(r"(\w+)=(\d+)", str(refusal.value))}
    assert_matches_twin(fpga.build(*trained("forest-wine"), "engines", engines=2, **needs), "verilog", 30)
    for name in tiny:
        with pytest.raises(qw.QuickwoodError, match=f"it needs {name}={needs[name]} "):
            fpga.build(*trained("forest-wine"), "engines", engines=2, **needs | {name: needs[name] - 1})


def test_a_second_model_that_does_not_fit():
    source, X = trained("boosting-cancer")
    with pytest.raises(qw.QuickwoodError, match=r"rounds=12 \(it has 10\) and depth=4 \(it has 3\)"):
        fpga.build(source, X, "pipeline").with_model(*trained("xgboost-cancer"))
    with pytest.raises(qw.QuickwoodError, match=r"terms=\d \(it has 0\)"):
        fpga.build(source, X, "pipeline").with_model(*trained("linear-cancer"))
    with pytest.raises(qw.QuickwoodError, match="an unrolled design is its model"):
        fpga.build(source, X).with_model(source)


def test_linear_leaves_need_the_pipeline_and_ranges():
    source, X = trained("linear-cancer")
    with pytest.raises(qw.QuickwoodError, match="linear leaves need architecture='pipeline'"):
        fpga.build(source, X)
    with pytest.raises(qw.QuickwoodError, match="whose range is unknown"):
        fpga.build(source, None, "pipeline")
    with pytest.raises(qw.QuickwoodError, match="the inputs' rounding alone can move a score"):
        fpga.build(source, X, "pipeline", input_bits=5)


def test_rows_that_the_format_or_the_source_cannot_take():
    source, X = trained("xgboost-wine")
    X = X.copy()
    X[5] = np.nan
    with pytest.raises(
        qw.QuickwoodError, match="row 5, column 0 is missing, and ap_fixed<24,12> has no word"
    ):
        fpga.build(source, input_format="ap_fixed<24,12>").predict(X)
    with pytest.raises(qw.QuickwoodError, match="13"):
        fpga.build(source, X[:, :4])
    with pytest.raises(qw.QuickwoodError, match=r"row 5, column \d+ is missing, which the library"):
        fpga.build(trained("boosting-cancer")[0]).predict(X)


def test_category_codes_must_fit():
    forest = random_forest(0, leaves=(30,), n_categories=40)
    with pytest.raises(qw.QuickwoodError, match=r"category codes of column \d need input_bits=\d+, not 4"):
        fpga.build(Model(forest), input_bits=4)


def test_only_engines_take_a_very_deep_tree():
    model = Model(random_forest(0, leaves=(1001,), style="chain", n_thresholds=1000))
    for architecture in ("unrolled", "pipeline"):
        with pytest.raises(qw.QuickwoodError, match="more than 256 levels; use architecture='engines'"):
            fpga.build(model, None, architecture)
    assert_matches_twin(fpga.build(model, None, "engines", engines=1), "verilog", 20)


def test_a_cascade():
    with pytest.raises(qw.QuickwoodError, match="an FPGA design is a single forest"):
        fpga.build(qw.Cascade([[trained("forest-wine")[0]]]))


def test_a_missing_tool_says_how_to_install_it(monkeypatch, tmp_path):
    source, X = trained("xgboost-wine")
    design = fpga.build(source)
    monkeypatch.setattr(tools.shutil, "which", lambda *_, **__: None)
    for language, advice in [("verilog", "install iverilog"), ("vhdl", "install ghdl"), ("hls", "install g")]:
        with pytest.raises(qw.QuickwoodError, match=f"is not installed: apt-get {advice}"):
            design.simulate(X, language)
    with pytest.raises(qw.QuickwoodError, match=r"yosys is not installed: pip install 'quickwood\[fpga\]'"):
        design.synthesize()
    monkeypatch.setenv("XILINX_AP_INCLUDE", str(tmp_path))
    with pytest.raises(qw.QuickwoodError, match=r"which has no ap_int\.h"):
        design.simulate(X, "hls")


def test_a_pickle_is_opened_only_with_trust(tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    forest = RandomForestRegressor(2, max_depth=2, random_state=0).fit(rows, rows[:, 0])
    (path := tmp_path / "forest.pkl").write_bytes(pickle.dumps(forest))
    design = fpga.build(path, rows, "engines", trust_pickle=True)
    assert design.with_model(path, rows, trust_pickle=True).report == design.report
    with pytest.raises(qw.ModelError, match="trust_pickle=True"):
        fpga.build(path, rows)
