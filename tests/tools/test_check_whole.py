"""`quickwood.check` on whole models: it agrees where it should, and finds planted faults."""

from dataclasses import replace
from functools import wraps

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import quickwood as qw
from quickwood.forest import Composite
from quickwood.forest.column_steps import ColumnSteps, Outcome
from quickwood.forest.formulas import Interpolation
from quickwood.model.importing import Importer
from quickwood.tools.probing import without_refused
from tests.model.pipeline.random_pipelines import NUMBERS, TRAINING, random_pipeline
from tests.tools.whole_models import DENSE, IS_HIGH, SOURCES, UNTIED, whole

QUICK = ["pipeline", "isotonic"]
pytestmark = pytest.mark.filterwarnings("error:the model has no source library")


def checked(source, rows, **options):
    return qw.check(source, rows, engine="walk", **options)


def agreeing(source, rows, **options):
    report = checked(source, rows, **options)
    assert report.ok, report.first_difference
    assert [(it.rows, it.n_rows > 0) for it in report.results] == [("data", True), ("thresholds", True)]
    return report


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=() if it in QUICK else pytest.mark.extended) for it in SOURCES]
)
def test_each_kind_of_model_agrees_with_its_source(name):
    report = agreeing(*whole(name))
    assert report.has_exact_scores == (name in ("pipeline", "selected", "scaled", "in Python", "hashes"))


FORMS = {
    "float32": lambda rows: rows.astype(dict.fromkeys(NUMBERS, np.float32)),
    "reordered, without a column": lambda rows: rows.drop(columns="id").iloc[:, ::-1],
    "nullable": lambda rows: rows.convert_dtypes(),
    "arrow": pa.Table.from_pandas,
    "polars": lambda rows: pl.from_arrow(pa.Table.from_pandas(rows.drop(columns="id"))),
    "records": lambda rows: rows.astype(object).where(rows.notna(), None).to_dict("records"),
    "objects": lambda rows: rows.to_numpy(),
}


@pytest.mark.extended
@pytest.mark.parametrize("form", FORMS)
def test_rows_of_any_form_reach_the_source_as_in_training(form):
    assert agreeing(whole("selected")[0], FORMS[form](TRAINING[:60])).results[0].n_rows == 60


@pytest.mark.extended
@pytest.mark.parametrize("seed", [0, 3, 4, 9])  # XGBoost refuses some probes of the last two.
def test_random_pipelines_agree(seed):
    agreeing(random_pipeline(seed), TRAINING)


@pytest.mark.extended
@pytest.mark.parametrize("options", [{"rounds": 2}, {"unseen": "error"}], ids=str)
def test_the_source_follows_the_options(options):
    assert agreeing(*whole("pipeline"), **options).has_exact_scores


@pytest.mark.extended
def test_a_frame_reaches_a_member_whose_categories_are_tied_to_no_column_as_it_is():
    agreeing(clone(whole("bare and encoded")[0]).fit(UNTIED, IS_HIGH), UNTIED)


def test_values_that_only_an_unused_step_refuses_are_left_out():
    steps = make_column_transformer(
        (StandardScaler(), ["height"]),
        (KBinsDiscretizer(2, encode="ordinal", strategy="uniform"), ["height"]),
    )
    target = DENSE.height > DENSE.height.quantile(0.8)
    source = make_pipeline(steps, DecisionTreeRegressor(max_depth=1)).fit(DENSE, target)
    agreeing(source, DENSE)


def test_values_beyond_the_sample_are_kept_as_far_as_the_source_takes_them():
    def run(rows):
        if not np.all(rows < 7):
            raise ValueError

    rows = np.r_[np.arange(-3.0, 12), np.nan][:, None]
    assert without_refused(rows, np.array([[1.0], [3.0]]), run).ravel().tolist() == list(range(-3, 7))


def with_fault(monkeypatch, kind, change):
    """Have the first stage of this kind come out changed."""
    sound = Importer.read

    def faulty(importer, source):
        imported = sound(importer, source)
        if not isinstance(imported.forest, Composite):
            return imported
        stages = list(imported.forest.stages)
        at = next(at for at, stage in enumerate(stages) if isinstance(stage, kind))
        stages[at] = change(stages[at], imported.forest)
        return imported._replace(forest=replace(imported.forest, stages=tuple(stages)))

    monkeypatch.setattr(Importer, "read", faulty)


def moved(table, dtype):
    """Return the table with a middle edge one float higher."""
    edges = table.edges.copy()
    at = len(edges) // 2
    below = (
        dtype(edges[at]) if dtype(edges[at]) <= edges[at] else np.nextafter(dtype(edges[at]), dtype(-np.inf))
    )
    edges[at] = np.nextafter(below, dtype(np.inf))
    return replace(table, edges=edges)


def with_table(stage, at, table):
    return replace(stage, tables=(*stage.tables[:at], table, *stage.tables[at + 1 :]))


def an_edge(stage, model):
    return with_table(stage, 1, moved(stage.tables[1], np.float64))


def a_narrow_edge(stage, model):
    *earlier, last = stage.narrow
    tables = (last.tables[0], moved(last.tables[1], np.float32), *last.tables[2:])
    return replace(stage, narrow=(*earlier, replace(last, tables=tables)))


def the_unseen_category(stage, model):
    at = stage.inputs.tolist().index(model.encoding.names.index("trade"))
    table = stage.tables[at]
    codes = np.arange(len(model.encoding.categories[stage.inputs[at]].values), dtype=float)
    values = table.apply(np.r_[codes, -1, np.nan])[0]
    values[0] = 1 - values[0]
    return with_table(stage, at, table.of_points(codes, np.full(len(values), Outcome.REPLACED), values))


@pytest.mark.parametrize(
    ("fault", "row"),
    [(an_edge, "the row"), (a_narrow_edge, "the float32 row"), (the_unseen_category, "'trade': '<unseen>'")],
)
def test_a_fault_in_a_table_is_found_though_the_data_agrees(monkeypatch, fault, row):
    with_fault(monkeypatch, ColumnSteps, fault)
    report = checked(whole("pipeline")[0], TRAINING[:5])
    assert [bool(it.n_different_scores) for it in report.results] == [False, True]
    assert row in report.first_difference


def test_a_wrong_calibrator_is_found_in_the_probabilities(monkeypatch):
    source, rows = whole("isotonic")
    with_fault(monkeypatch, Interpolation, lambda stage, _: replace(stage, y=stage.y * 0.999))
    assert qw.compile(source).predict(rows[:20]).tolist() == source.predict(rows[:20]).tolist()
    data = checked(source, rows[:20]).results[0]
    assert (data.n_different_scores, data.n_different_outputs > 0) == (0, True)


@pytest.mark.extended
def test_a_wrong_decision_threshold_is_found_in_the_labels(monkeypatch):
    source, rows = whole("threshold")
    sound = Importer.read

    def faulty(importer, _):
        monkeypatch.setattr(source, "threshold", 0.45)
        imported = sound(importer, source)
        monkeypatch.setattr(source, "threshold", 0.4)
        return imported

    monkeypatch.setattr(Importer, "read", faulty)
    assert checked(source, rows).first_difference.split(": ")[1].startswith("[0], not [1]")


@pytest.mark.extended
def test_a_saved_model_is_compared_with_the_simplest_kernel(tmp_path):
    qw.compile(whole("blend")[0]).save(tmp_path / "blend.qwf")
    with pytest.warns(UserWarning, match="no source library"):
        assert agreeing(tmp_path / "blend.qwf", TRAINING).source == "quickwood's simplest kernel"


@pytest.mark.extended
def test_rounding_that_a_steep_calibrator_magnifies_is_no_difference(monkeypatch):
    """The source's probability is one float off, at the foot of a step in its isotonic curve."""
    rows = np.arange(2.0).repeat(20)[:, None]
    inner = XGBClassifier(n_estimators=1, learning_rate=1e-5, n_jobs=1).fit(rows, rows[:, 0])
    source = CalibratedClassifierCV(FrozenEstimator(inner), method="isotonic").fit(rows, rows[:, 0])
    model, sound = qw.compile(source), XGBClassifier.predict_proba
    monkeypatch.setattr(XGBClassifier, "predict_proba", wraps(sound)(lambda *it: np.nextafter(sound(*it), 1)))
    assert np.abs(source.predict_proba(rows) - model.predict_proba(rows)).max() > 1e-3
    agreeing(source, rows)
