"""Each architecture, in each of its languages, gives the twin's bits in a real simulator."""

import numpy as np
import pytest

from quickwood import fpga
from quickwood.model import Model
from tests.forests import random_forest
from tests.fpga.designs import CLOCKED, SIMULATORS, TARGETS, assert_matches_twin, on_each, trained
from tests.system_tools import require_tool

SMALL = (1, 2, 3, 6, 9, 14)
RANGES = dict.fromkeys(range(7), (-3, 3))
LIGHTGBM_HABITS = {"dtype": np.float64, "zero_band": 1e-35}
# The forest's options, and the design's.
SYNTHETIC = {
    "float32": ({"n_categories": 6, "missing_value": 0.5, "rounds_to_float32": True}, {}),
    "zero is missing": (LIGHTGBM_HABITS | {"n_categories": 3, "n_outputs": 3}, {}),
    "nothing is missing": ({"allows_missing": False, "width": 2, "divisor": 6}, {"input_bits": 9}),
    "some outputs of each": ({"width": 2, "n_outputs": 5}, {"input_bits": 32}),
    "signed": ({"n_categories": 4}, {"input_format": "ap_fixed<12,5>"}),
    "unsigned": (LIGHTGBM_HABITS, {"input_format": "ap_ufixed<7,2>"}),
    "wide scores": ({"dtype": np.float64}, {"score_error": 1e-11, "input_bits": 5}),
    "one-bit scores": ({}, {"score_error": 300}),
    "lone leaves": ({"leaves": (1, 1), "n_outputs": 3}, {}),
    "a chain": ({"leaves": (40, 2), "style": "chain", "n_columns": 30}, {"input_bits": 12}),
}

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("ignore:.*such tests cannot be exact")]


@on_each(TARGETS)
@pytest.mark.parametrize(
    ("name", "options"),
    [("xgboost-wine", {}), ("lightgbm-people", {"input_bits": 14}), ("forest-wine", {"input_bits": 10})],
)
def test_real_models_give_the_twins_scores(architecture, language, name, options):
    source, X = trained(name)
    design = fpga.build(source, X, architecture, **options)
    require_tool(SIMULATORS[language])
    np.testing.assert_array_equal(design.simulate(X, language), design.predict_raw(X), strict=True)
    if language != "hls":  # Whose every build takes seconds, and which has a test of its own below.
        assert_matches_twin(design, language)


@on_each(CLOCKED)
@pytest.mark.parametrize("case", SYNTHETIC)
def test_rows_on_thresholds_give_the_twins_scores(architecture, language, case):
    habits, options = SYNTHETIC[case]
    forest = random_forest(len(case), **{"leaves": SMALL} | habits)
    assert_matches_twin(fpga.build(Model(forest), None, architecture, **options), language)


@pytest.mark.parametrize("architecture", ["unrolled", "engines"])
@pytest.mark.parametrize("case", ["float32", "signed", "unsigned", "wide scores"])
def test_rows_on_thresholds_give_the_twins_scores_in_hls(architecture, case):
    habits, options = SYNTHETIC[case]
    forest = random_forest(len(case), **{"leaves": SMALL} | habits)
    assert_matches_twin(fpga.build(Model(forest), None, architecture, **options), "hls", n_rows=500)


@pytest.mark.parametrize("language", ["verilog", "vhdl"])
@pytest.mark.parametrize("logic_per_stage", [1, 2, 6, 64])
def test_deep_trees_at_any_logic_per_stage(language, logic_per_stage):
    forest = random_forest(5, leaves=(150, 64, 3), n_columns=20, n_categories=12)
    assert_matches_twin(fpga.build(Model(forest), logic_per_stage=logic_per_stage), language)


@pytest.mark.parametrize("engines", [1, 3, 20])
def test_any_number_of_engines(engines):
    design = fpga.build(*trained("xgboost-wine"), "engines", engines=engines, nodes_per_engine=150)
    assert_matches_twin(design, "verilog", n_rows=40)


@pytest.mark.parametrize(("clumps", "devices"), [(4, 1), (1, 2), (2, 3), (12, 1)])
def test_any_number_of_clumps_and_devices(clumps, devices):
    design = fpga.build(*trained("xgboost-cancer"), "pipeline", clumps=clumps, devices=devices, input_bits=11)
    assert_matches_twin(design, "verilog", n_rows=80)


@pytest.mark.parametrize("name", ["linear-cancer", "compact-cancer"])
@pytest.mark.parametrize("options", [{}, {"input_bits": 20, "clumps": 2}])
def test_real_linear_leaves(name, options):
    source, X = trained(name)
    design = fpga.build(source, X, "pipeline", **options)
    require_tool("iverilog")
    np.testing.assert_array_equal(design.simulate(X[:60]), design.predict_raw(X[:60]))
    assert_matches_twin(design, "verilog", n_rows=40)


@pytest.mark.parametrize(
    "options",
    [{}, {"score_error": 1e-5}, {"input_bits": 16}, {"input_format": "ap_fixed<16,3>"}],
    ids=str,
)
def test_linear_leaves_of_several_terms_with_missing_and_saturating_values(options):
    forest = random_forest(2, leaves=(1, 2, 5, 7), linear=True, dtype=np.float64, n_outputs=2)
    assert_matches_twin(
        fpga.build(Model(forest), None, "pipeline", input_ranges=RANGES, **options), "verilog"
    )


def test_linear_leaves_of_unsigned_inputs():
    forest, ranges = (
        random_forest(3, leaves=(4, 5), linear=True, dtype=np.float64),
        dict.fromkeys(RANGES, (0, 3)),
    )
    design = fpga.build(Model(forest), None, "pipeline", input_ranges=ranges, input_format="ap_ufixed<16,2>")
    assert_matches_twin(design, "verilog")
