"""A pipeline's steps fold into the circuit, which then takes raw columns."""

import json

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, RobustScaler, StandardScaler

import quickwood as qw
from quickwood import fpga
from quickwood.cli import main
from quickwood.errors import InputError, ModelError, OptionError
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome
from quickwood.forest.joining import Builder
from quickwood.forest.recoding import as_composite
from quickwood.fpga.numbers import steps
from tests.composites import stack
from tests.forests import random_forest
from tests.fpga.designs import SIMULATORS
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TRAINING, WHOLE, edge_rows, random_pipeline
from tests.model.pipeline.test_random_pipelines import DTYPES, taken_rows
from tests.model.pipeline.typical import typical_pipeline
from tests.system_tools import require_tool

pytestmark = pytest.mark.extended

FEW = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}


@pytest.fixture(scope="module")
def typical():
    return qw.compile(typical_pipeline(), categories="codes")


@pytest.fixture(scope="module")
def awkward():
    """Common values become zero and so missing, and the indicators need the columns' own gaps as well."""
    branches = [
        ("flag", MissingIndicator(), ["floor"]),
        (
            "filled",
            make_pipeline(SimpleImputer(strategy="constant", fill_value=5), RobustScaler()),
            [*NUMBERS, *WHOLE],
        ),
        ("texts", OneHotEncoder(handle_unknown="ignore"), ["town", "trade"]),
    ]
    pipeline = make_pipeline(ColumnTransformer(branches, sparse_threshold=1), xgboost.XGBRegressor(**FEW))
    training = TRAINING.assign(floor=TRAINING.floor.where(TRAINING.index % 9 > 0))
    target = TARGET + 9 * training.floor.isna() + 4 * (TRAINING.rooms == 3) + 5 * (TRAINING.floor > 20)
    return qw.compile(pipeline.fit(training, target), categories="codes")


def assert_within_bound(design, model, rows):
    assert_allclose(design.predict_raw(rows), model.predict_raw(rows), rtol=0, atol=design.error_bound)


def odd_rows(n_rows=None):
    rows = TRAINING[:n_rows].copy()
    rows.loc[:5, "town"], rows.loc[6:11, "town"], rows.loc[12:17, "debt"] = "new", None, np.nan
    return rows.assign(
        floor=rows.floor.where(rows.index % 7 > 0), rooms=rows.rooms.where(rows.index % 11 > 0)
    )


@pytest.mark.parametrize("dtypes", DTYPES)
def test_the_typical_pipeline_takes_raw_rows(typical, dtypes):
    rows = odd_rows().astype(DTYPES[dtypes]).drop(columns="id")
    design = fpga.build(typical, rows[:100], score_error=1e-4)
    assert_within_bound(design, typical, rows)
    assert_array_equal(design.predict(rows), typical.predict(rows))
    assert design.report["sample"]["n_changed_leaf"] == 0


def test_the_typical_pipeline_leaves_the_host_nothing_to_do(typical):
    design, record = fpga.build(typical, TRAINING), TRAINING.iloc[3].to_dict()
    assert "in float64; send raw values" in str(design)
    assert design.report["n_columns"] == len(TRAINING.columns)
    assert_within_bound(design, typical, record)
    mean = typical.fallback_steps.steps[0].transformer.named_transformers_["numbers"][1].mean_[0]
    with pytest.raises(InputError, match=r"'height' holds .* build it with a sample that holds this row"):
        design.predict(record | {"height": mean})
    rows = TRAINING.assign(height=np.r_[mean, TRAINING.height[1:]])
    for sample in (rows, None):
        assert_within_bound(fpga.build(typical, sample), typical, rows)


@pytest.mark.parametrize("seed", [4, *(pytest.param(it, marks=pytest.mark.extended) for it in (8, 13, 28))])
@pytest.mark.parametrize("dtypes", ["float64", "float32"])
def test_a_random_pipeline_at_its_edges(seed, dtypes):
    model = qw.compile(random_pipeline(seed))
    rows = edge_rows(model, DTYPES[dtypes], seed)[250:650]
    is_taken = taken_rows(model, rows)
    design = fpga.build(model, rows[is_taken])
    assert_within_bound(design, model, rows[is_taken])
    for at in np.flatnonzero(~is_taken)[:3]:
        with pytest.raises(InputError):
            design.predict(rows[at : at + 1])


def sent_as_the_folder_says(report, frame):
    """What a host with nothing but quickwood.json would send."""
    words = np.zeros((len(frame), report["n_columns"]), np.float32)
    for own in report["inputs"]:
        cells = frame.iloc[:, own["source_column"]]
        if own["categories"]:
            codes = {name: at for at, name in enumerate(own["categories"])} | {None: own["none_code"]}
            cells = [codes.get(it, 0) if it == it else np.nan for it in cells]
        given = np.array(cells, np.float64)
        values = given.copy()
        for rule in own["replacements"]:
            least, greatest, sent = (float(rule[key]) for key in ("least", "greatest", "send"))
            values[np.isnan(given) if np.isnan(least) else (least <= given) & (given <= greatest)] = sent
        near, cuts = values.astype(np.float32), np.array(own["thresholds"])
        crosses = ((near[:, None] <= cuts) != (values[:, None] <= cuts)).any(axis=1)
        away = np.where(near > values, -np.inf, np.inf).astype(np.float32)
        words[:, own["column"]] = np.where(crosses, np.nextafter(near, away), near)
    return words.view(np.uint32).astype(np.int64)


def test_the_folder_says_exactly_what_to_send(awkward, tmp_path):
    design, rows = fpga.build(awkward, TRAINING), odd_rows()
    design.write(tmp_path)
    report = json.loads((tmp_path / "quickwood.json").read_text(), parse_constant=pytest.fail)
    found = design._twin.raw_of(design._twin.sums_of(sent_as_the_folder_says(report, rows)))
    assert_allclose(found, awkward.predict_raw(rows), rtol=0, atol=design.error_bound)
    readme = (tmp_path / "README.md").read_text()
    for text in (
        "Make the replacements",
        "**for 3.0, send missing**",
        "**for missing, send ",
        "column 7 again",
    ):
        assert text in readme


@pytest.mark.parametrize(
    ("architecture", "language", "input_bits"),
    [
        ("unrolled", "verilog", None),
        *(
            pytest.param(*it, marks=pytest.mark.extended)
            for it in [("unrolled", "vhdl", 24), ("engines", "verilog", 24), ("pipeline", "verilog", None)]
        ),
    ],
)
def test_a_simulation_gives_the_pipeline_s_scores(awkward, architecture, language, input_bits):
    require_tool(SIMULATORS[language])
    design, rows = fpga.build(awkward, TRAINING, architecture, input_bits=input_bits), odd_rows(60)
    assert_array_equal(design.simulate(rows, language), design.predict_raw(rows))
    assert_within_bound(design, awkward, rows)


def test_categories_that_are_fractions_are_told_apart():
    X = np.random.default_rng(0).choice([0.1, 0.3, 170.3], (90, 1))
    model = qw.compile(make_pipeline(OneHotEncoder(), xgboost.XGBRegressor(**FEW)).fit(X, np.sin(X * 9)))
    for input_bits in (None, 8):
        assert_within_bound(fpga.build(model, X, input_bits=input_bits), model, X)


def test_a_forest_that_needs_values_keeps_its_own_habits():
    linear = lightgbm.LGBMRegressor(**FEW, linear_tree=True, verbose=-1)
    chosen = ColumnTransformer([("kept", "passthrough", ["floor", *NUMBERS])])
    for step, forest in ((chosen, xgboost.XGBRegressor(**FEW, missing=0)), (SimpleImputer(), linear)):
        rows = TRAINING if step is chosen else TRAINING[NUMBERS]
        model = qw.compile(make_pipeline(step, forest).fit(rows, TARGET))
        assert_within_bound(fpga.build(model, rows, "pipeline"), model, rows)


def test_the_command_reads_raw_rows(typical, tmp_path, capsys):
    typical.save(tmp_path / "model.qwf")
    TRAINING.to_parquet(tmp_path / "rows.parquet")
    flags = ["--to", "verilog", "--data", tmp_path / "rows.parquet", "-o", tmp_path / "out", "--json"]
    assert not main(["export", *map(str, [tmp_path / "model.qwf", *flags])])
    assert json.loads(capsys.readouterr().out) == fpga.build(typical, TRAINING).report


def test_rows_that_the_steps_would_round_otherwise_are_refused(typical):
    narrow = TRAINING.astype(DTYPES["float32"])
    with pytest.raises(
        InputError, match="compute in float64, and for these rows they would compute in float32"
    ):
        fpga.build(typical).predict(narrow)
    with pytest.raises(
        InputError, match="compute in float32, and for these rows they would compute in float64"
    ):
        fpga.build(typical, narrow).predict(TRAINING)
    with pytest.raises(InputError, match="float16"):
        fpga.build(typical, TRAINING.astype(dict.fromkeys(DTYPES["float32"], np.float16)))


def test_a_table_that_no_tree_reads_still_refuses_values():
    forest = random_forest(0, leaves=[3], n_columns=1)
    outcomes = [Outcome.REPLACED, Outcome.REFUSED, Outcome.REPLACED]
    unread = ColumnSteps(inputs=[0], tables=(ColumnTable([5.0], outcomes, np.zeros(3)),))
    builder = Builder(as_composite(forest).encoding)
    builder.add(unread)
    model = builder.finish(builder.include(forest, "").scores, forest.link, "", dtype=forest.score_dtype)
    with pytest.raises(InputError, match="row 1, column 0 holds 6"):
        fpga.build(qw.Model(model)).predict([[5], [6]])


def test_what_cannot_be_built_is_named(awkward, monkeypatch):
    X = TRAINING[["debt", "floor"]]

    def before_a_forest(*earlier):
        return make_pipeline(*earlier, xgboost.XGBRegressor(**FEW)).fit(X, TARGET)

    with pytest.raises(ModelError, match="a stack has several forests"):
        fpga.build(stack())
    with pytest.raises(ModelError, match="pca"):
        fpga.build(before_a_forest(StandardScaler(), PCA()))
    with pytest.raises(OptionError, match=r"make some values of column '\w+' missing.*input_bits"):
        fpga.build(awkward, TRAINING, input_format="ap_fixed<24,12>")
    monkeypatch.setattr(steps, "MOST_REPLACEMENTS", 2)
    with pytest.raises(ModelError, match=r"steps on column '\w+' do not fold into the trees"):
        fpga.build(before_a_forest(KBinsDiscretizer(strategy="uniform", encode="onehot-dense")))


def test_a_transformed_target_keeps_its_shape():
    X, y = TRAINING[WHOLE].to_numpy(), np.exp(TARGET / 9)[:, None]
    source = TransformedTargetRegressor(xgboost.XGBRegressor(**FEW), func=np.log, inverse_func=np.exp).fit(
        X, y
    )
    assert_allclose(
        fpga.build(source, score_error=1e-4).predict(X), source.predict(X), rtol=2e-4, strict=True
    )
