import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import quickwood as qw
from quickwood import fpga, train
from quickwood.errors import InputError, ModelError
from tests.importers.agreement import BINARY, CLASSES, X, Y, assert_same_bits, assert_same_outputs
from tests.model.pipeline.fitted import FOREST, PIPELINES, TARGET, TRAINING, fitted, table

ROWS = table(40, seed=1)


def records_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_predicts_as_its_source_from_every_container(name):
    source = fitted(name)
    model, expected = pickle.loads(pickle.dumps(qw.compile(source))), source.predict_proba(ROWS)
    assert_same_bits(model.predict(ROWS), source.predict(ROWS))
    assert_array_equal(model.feature_names_in_, ROWS.columns)
    assert_array_equal(model.classes_, source.classes_)
    records = records_of(ROWS)
    lists = [list(record.values()) for record in records]
    arrow = pa.Table.from_pandas(ROWS)
    for rows in (ROWS, ROWS.iloc[:, ::-1], records, lists, ROWS.to_numpy(), arrow):
        assert_same_outputs(model.predict_proba(rows), expected)
    whole = ROWS.town.notna()  # scikit-learn's steps take a Polars null for None, and not for NaN.
    assert_same_outputs(model.predict_proba(pl.from_pandas(ROWS[whole])), expected[whole])
    for at in (0, int(ROWS.town.isna().argmax()), int(ROWS.age.isna().argmax())):
        for row in (records[at], lists[at], ROWS.iloc[at], list(ROWS.itertuples(index=False))[at]):
            assert_allclose(model.predict_proba(row), expected[at], rtol=1e-6, strict=True)
    assert model.predict_proba(ROWS[:0]).shape == (0, 2)
    assert model.apply(records[0]).shape == (model.n_trees,)


def test_arrays_and_several_targets():
    source = make_pipeline(StandardScaler(), RandomForestClassifier(**FOREST))
    model = qw.compile(source.fit(X, np.column_stack([BINARY, CLASSES])))
    assert (model.n_features_in_, model.feature_names_in_) == (5, None)
    assert_same_bits(model.predict(X), source.predict(X))
    for ours, theirs in zip(model.predict_proba(X[3]), source.predict_proba(X[3:4]), strict=True):
        assert_same_bits(ours, theirs[0])


def test_an_outlier_detector():
    source = make_pipeline(StandardScaler(), IsolationForest(n_estimators=5, random_state=0)).fit(9 * X)
    model = qw.compile(source)
    assert_allclose(model.decision_function(X), source.decision_function(X), atol=1e-15)
    assert_same_outputs(model.score_samples(X), source.score_samples(X))


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        (CountVectorizer(), list(TRAINING.remark)),
        (DictVectorizer(), records_of(TRAINING[["remark", "grade"]])),
    ],
)
def test_texts_and_dicts(step, rows):
    source = make_pipeline(step, RandomForestClassifier(**FOREST)).fit(rows, TARGET)
    model = qw.compile(source)
    assert_same_bits(model.predict_proba(rows), source.predict_proba(rows))
    assert_same_bits(model.predict_proba(rows[7]), source.predict_proba(rows)[7])
    assert not hasattr(model, "n_features_in_")


def test_fitting_the_pipeline_again_leaves_the_model_alone():
    source = make_pipeline(StandardScaler(), train.RandomForestRegressor(5, random_state=0)).fit(X, Y)
    model, expected = qw.compile(source), source.predict(X)
    source.fit(3 * X + 1, Y)
    assert_same_bits(model.predict(X), expected)


def test_compiling_again_and_tuning_keep_the_steps():
    source = fitted("forest")
    for model in (qw.compile(qw.compile(source), engine="walk"), qw.tune(source, ROWS, 8, seconds=0.2)):
        assert_same_bits(model.predict_proba(ROWS), source.predict_proba(ROWS))


def test_wrappers_without_steps_give_a_plain_model(tmp_path):
    inner = Pipeline([("nothing", None), ("model", RandomForestRegressor(**FOREST))])
    source = RandomizedSearchCV(inner, {"model__max_depth": [1, 4]}, n_iter=2, cv=2).fit(X, Y)
    qw.compile(source).save(tmp_path / "model.qwf")
    assert_same_bits(qw.compile(tmp_path / "model.qwf").predict(X), source.predict(X))


def test_steps_are_never_dropped(tmp_path):
    source, named = fitted("forest"), r"steps 'encode' \(ColumnTransformer\)"
    for action in (
        lambda: qw.compile(source).save(tmp_path / "model.qwf"),
        lambda: fpga.build(source),
        lambda: qw.compile(qw.Cascade([[source]])),
    ):
        with pytest.raises(ModelError, match=named):
            action()
    assert not list(tmp_path.iterdir())

    class OnGpu:
        def __dlpack_device__(self):
            return 2, 0

    with pytest.raises(InputError, match=named):
        qw.compile(source).predict(OnGpu())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.assign(grade=9), "step 'encode' refuses the rows: Found unknown categories"),
        (ROWS.drop(columns="age"), "step 'encode' refuses the rows: .*age"),
        ({"id": "x"}, "missing the column 'age'"),
        ([1, 2], "rows of 5 columns"),
        (None, "the input is a NoneType"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(InputError, match=message):
        qw.compile(fitted("forest")).predict(rows)


class LoudPipeline(Pipeline):
    def predict(self, X):
        return 2 * super().predict(X)


def search(**options):
    return GridSearchCV(RandomForestRegressor(**FOREST), {}, cv=2, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (search, "GridSearchCV is not fitted"),
        (lambda: search(refit=False).fit(X, Y), "refit=False"),
        (lambda: make_pipeline(StandardScaler(), RandomForestRegressor()), "is not fitted"),
        (lambda: make_pipeline(StandardScaler()).fit(X), "StandardScaler is not supported"),
        (lambda: Pipeline([("last", "passthrough")]), "last step, 'last', is no model"),
        (lambda: LoudPipeline([]), "LoudPipeline is not supported: it defines its own predict"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ModelError, match=message):
        qw.compile(make())
