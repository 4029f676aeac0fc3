"""`quickwood.check`, on live objects and rows in memory. Files are tested through the command."""

from dataclasses import replace

import catboost
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quickwood as qw
from quickwood.model import importing
from quickwood.tools.check import CheckReport
from quickwood.tools.comparison import Tally
from tests.tables.trained import LIBRARIES, numbers, on_numbers, on_people, people, regressor, target_of

FRAME_FORMS = {
    "pandas": lambda frame: frame,
    "arrow": pa.Table.from_pandas,
    "polars": lambda frame: pl.from_arrow(pa.Table.from_pandas(frame.astype({"zone": int}))),
    "records": lambda frame: frame.astype(object).where(frame.notna(), None).to_dict("records"),
}
ARRAY_FORMS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int64),
    "lists": lambda X: X.tolist(),
    "sparse": lambda X: sparse.coo_array(X * (X > 30)),
}


def rows_compared(report):
    return {tally.n_rows for tally in report.results if tally.rows == "data"}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("form", FRAME_FORMS)
def test_frames_with_categories_agree(library, form):
    report = qw.check(on_people(library)[0], FRAME_FORMS[form](people(90)), engine="walk")
    assert (report.ok, report.has_exact_scores, rows_compared(report)) == (True, True, {90})


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "forest"])
@pytest.mark.parametrize("form", ARRAY_FORMS)
def test_arrays_agree(library, form):
    report = qw.check(on_numbers(library)[0], ARRAY_FORMS[form](numbers(70)), engine="walk")
    assert (report.ok, rows_compared(report)) == (True, {70})


def test_every_engine_is_checked_and_the_report_prints():
    report = qw.check(on_numbers("xgboost")[0], numbers(20))
    assert [tally.engine for tally in report.results if tally.rows == "thresholds"] == [
        "bitslice",
        "walk",
        "bolt",
    ]
    assert str(report).endswith(f"Raw scores equal those of {report.source}, bit for bit.")
    assert report.source.startswith("XGBoost")
    assert "<th" in report._repr_html_()


def test_a_wrong_leaf_is_found_with_its_row(monkeypatch):
    sound = importing.import_forest

    def faulty(source, **options):
        forest = sound(source, **options)
        return replace(forest, trees=replace(forest.trees, leaf_value=forest.trees.leaf_value + 1))

    source = on_numbers("xgboost")[0]
    monkeypatch.setattr(importing, "import_forest", faulty)
    report = qw.check(source, numbers(20), engine="walk")
    assert (report.ok, report.results[0].n_different_scores) == (False, 20)
    assert str(report).endswith("for row 0")


def test_a_pipeline_and_hashed_categories():
    X = numbers(100)
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0)).fit(X, X[:, 0])
    assert qw.check(pipeline, X, engine="walk").ok
    frame = people(100)
    words = frame.assign(colour=frame["colour"].astype(object).fillna("none"), zone=frame["zone"].astype(int))
    source = catboost.CatBoostRegressor(
        5, cat_features=["colour"], verbose=0, allow_writing_files=False, thread_count=1
    )
    assert qw.check(source.fit(words, target_of(frame)), words, engine="walk").ok


def test_paths_serve_for_both_arguments(tmp_path):
    source = regressor("xgboost").fit(people(), target_of(people()))
    source.save_model(tmp_path / "model.json")
    people(30).to_parquet(tmp_path / "rows")
    assert rows_compared(qw.check(tmp_path / "model.json", str(tmp_path / "rows"), engine="walk")) == {30}


def test_a_compiled_model_has_no_library_and_says_so():
    with pytest.warns(UserWarning, match="no source library"):
        report = qw.check(on_numbers("xgboost")[1], numbers(20))
    assert (report.ok, report.source) == (True, "quickwood's simplest kernel")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (numbers(5)[0], "must be a batch"),
        ({"a": 1}, "must be a batch"),
        (None, "must be a batch"),
        (numbers(0), "no rows"),
        ([], "no rows"),
        (numbers(5)[:, :3], "3 columns; the model expects 5"),
    ],
    ids=["one row", "a dict", "none", "empty", "empty list", "narrow"],
)
def test_rows_that_cannot_be_checked_are_refused(rows, message):
    with pytest.raises(qw.InputError, match=message):
        qw.check(on_numbers("xgboost")[0], rows)


def fitted_forest(X, y, **options):
    return RandomForestRegressor(3, random_state=0, **options).fit(X, y)


def test_masked_entries_are_missing_for_the_library_too():
    X = np.random.default_rng(0).normal(size=(90, 3))
    assert qw.check(fitted_forest(X, X.sum(axis=1)), np.ma.masked_array(X, X > 1), engine="walk").ok


def test_a_report_is_false_if_an_engine_differs():
    differing = Tally("walk", "data", 1, 1, 1, "[1.0], not [2.0], for row 0")
    assert not CheckReport("a library", [differing], {}, True)
    assert CheckReport("a library", [Tally("walk", "data", 1)], {}, True)


def test_a_kernel_that_cannot_take_the_forest_is_not_said_to_have_run():
    X = np.arange(30.0)[:, None]
    chain = fitted_forest(X, 3.0 ** X[:, 0], bootstrap=False)
    report = qw.check(chain, X, engine="walk:vectorized")
    assert ({it.engine for it in report.results}, list(report.skipped)) == ({"walk"}, ["walk:vectorized"])
    report = qw.check(chain, X, engine="walk:chase")
    assert ({it.engine for it in report.results}, report.skipped) == ({"walk:chase"}, {})


def test_a_models_own_engine_is_checked_beside_the_others():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = qw.compile(fitted_forest(X, X.sum(axis=1), max_depth=3), engine=qw.Bolt(0))
    with pytest.warns(UserWarning, match="no source library"):
        report = qw.check(model, X)
    assert {it.engine for it in report.results} == {"as compiled", "bitslice", "walk", "bolt"}


@pytest.mark.parametrize("form", ["pandas", "records"])
def test_only_the_columns_that_the_model_reads_need_one_type(form):
    frame = people(2).assign(note=[1, "a"])
    assert qw.check(on_people("lightgbm")[0], FRAME_FORMS[form](frame), engine="walk").ok
    with pytest.raises(qw.InputError, match=r"column 'age' holds values of several types.*convert"):
        qw.check(on_people("lightgbm")[0], FRAME_FORMS[form](frame.assign(age=[1, "a"])), engine="walk")


def test_an_unknown_keyword_is_not_blamed_on_compile():
    with pytest.raises(TypeError, match=r"^unexpected keyword argument 'thread'"):
        qw.check(on_numbers("lightgbm")[0], numbers(3), thread=1)
