"""Models as skl2onnx, onnxmltools and CatBoost write them, held to onnxruntime."""

import sys

import catboost
import lightgbm as lgb
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from onnxmltools.convert.common.data_types import DoubleTensorType, FloatTensorType
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

import quickwood as qw
from quickwood.errors import ModelError, OptionError
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    POSITIVE,
    WORDS,
    X_WITH_NAN,
    Imported,
    X,
    Y,
    assert_same_bits,
    assert_same_outputs,
    awkward_rows,
)
from tests.importers.onnx_graphs import run

SMALL = {"n_estimators": 6, "max_depth": 4, "random_state": 0}
TWO_TARGETS = np.column_stack([Y, POSITIVE])
ROWS = X.astype(np.float32)


def from_sklearn(kind, target, dtype=np.float32, **options):
    if kind.startswith("Hist"):
        fitted = getattr(ensemble, kind)(max_iter=6, max_depth=4).fit(X_WITH_NAN, target)
    else:
        fitted = getattr(ensemble, kind)(**SMALL).fit(X, target)
    return skl2onnx.to_onnx(fitted, X[:1].astype(dtype), options=options or None)


def from_xgboost(kind, target, **parameters):
    fitted = kind(n_jobs=1, **SMALL, **parameters).fit(X_WITH_NAN, target)
    return onnxmltools.convert_xgboost(fitted, initial_types=[("x", FloatTensorType([None, 5]))])


def from_lightgbm(kind, target, tensor=FloatTensorType, zipmap=True, split=None, **parameters):
    estimator = kind(n_jobs=1, verbose=-1, min_data_per_group=5, **SMALL, **parameters)
    fitted = estimator.fit(X_WITH_NAN, target, categorical_feature=[3, 4])
    return onnxmltools.convert_lightgbm(
        fitted, initial_types=[("x", tensor([None, 5]))], zipmap=zipmap, split=split
    )


def fit_catboost(kind, target, path, **parameters):
    fitted = kind(thread_count=1, verbose=0, allow_writing_files=False, **SMALL, **parameters)
    fitted.fit(X_WITH_NAN, target).save_model(str(path), format="onnx")
    return fitted


def assert_agrees(model, *, exact):
    """`exact` is for a graph without a link, whose outputs are raw scores."""
    rows, imported = awkward_rows(model, np.float32), Imported(model)
    expected = run(model, rows)
    if imported.forest.link.labels:
        assert_same_bits(imported.predict(rows), expected[0])
        actual, scores = imported.predict_proba(rows), expected[1]
        if isinstance(scores, list):
            scores = np.array([list(row.values()) for row in scores], np.float32)
    else:
        actual, scores = imported.predict(rows), expected[0].squeeze()
    (assert_same_bits if exact else assert_same_outputs)(actual, scores)


@pytest.mark.parametrize(
    ("kind", "target", "options", "exact"),
    [
        ("RandomForestRegressor", Y, {}, True),
        ("ExtraTreesRegressor", TWO_TARGETS, {}, True),
        ("RandomForestClassifier", BINARY * 2 + 7, {}, True),
        ("RandomForestClassifier", WORDS, {}, True),
        ("ExtraTreesClassifier", CLASSES, {"zipmap": False, "output_class_labels": True}, True),
        ("ExtraTreesClassifier", WORDS, {"zipmap": False, "output_class_labels": True}, True),
        ("RandomForestClassifier", CLASSES, {"zipmap": False, "decision_leaf": True}, True),
        ("RandomForestRegressor", Y, {"decision_path": True}, True),
        ("GradientBoostingRegressor", Y, {}, True),
        ("GradientBoostingClassifier", BINARY, {"zipmap": False}, False),
        ("GradientBoostingClassifier", BINARY, {"raw_scores": True}, True),
        ("GradientBoostingClassifier", WORDS, {}, False),
        ("HistGradientBoostingRegressor", Y, {}, True),
        ("HistGradientBoostingClassifier", BINARY, {}, False),
        ("HistGradientBoostingClassifier", CLASSES, {"raw_scores": True}, True),
    ],
)
def test_skl2onnx(kind, target, options, exact):
    assert_agrees(from_sklearn(kind, target, **options), exact=exact)


@pytest.mark.parametrize(
    ("kind", "target", "parameters", "exact"),
    [
        (xgb.XGBRegressor, Y, {}, True),
        (xgb.XGBRegressor, Y, {"enable_categorical": True, "feature_types": list("qqqcc")}, True),
        (xgb.XGBRegressor, POSITIVE, {"objective": "count:poisson"}, False),
        (xgb.XGBClassifier, BINARY, {}, False),
        (xgb.XGBClassifier, BINARY, {"objective": "binary:hinge"}, True),
        (xgb.XGBClassifier, CLASSES, {}, False),
        (xgb.XGBClassifier, CLASSES, {"objective": "multi:softmax"}, True),
    ],
)
def test_xgboost_through_onnxmltools(kind, target, parameters, exact):
    assert_agrees(from_xgboost(kind, target, **parameters), exact=exact)


@pytest.mark.parametrize(
    ("kind", "target", "parameters", "exact"),
    [
        (lgb.LGBMRegressor, Y, {}, True),
        (lgb.LGBMRegressor, Y, {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}, True),
        (lgb.LGBMRegressor, POSITIVE, {"objective": "poisson"}, False),
        (lgb.LGBMClassifier, BINARY, {}, False),
        (lgb.LGBMClassifier, WORDS, {}, False),
        (lgb.LGBMClassifier, CLASSES, {"zipmap": False}, False),
    ],
)
def test_lightgbm_through_onnxmltools(kind, target, parameters, exact):
    assert_agrees(from_lightgbm(kind, target, **parameters), exact=exact)


@pytest.mark.parametrize(
    ("kind", "target", "parameters", "exact"),
    [
        (catboost.CatBoostRegressor, Y, {}, True),
        (catboost.CatBoostRegressor, Y, {"nan_mode": "Max"}, True),
        (catboost.CatBoostClassifier, BINARY, {}, False),
        (catboost.CatBoostClassifier, WORDS, {}, False),
    ],
)
def test_catboost(kind, target, parameters, exact, tmp_path):
    fit_catboost(kind, target, tmp_path / "model", **parameters)
    assert_agrees(onnx.load(tmp_path / "model"), exact=exact)


def test_two_classes_with_base_values_agree_with_their_source(tmp_path):
    """onnxruntime misreads these."""
    fitted = fit_catboost(catboost.CatBoostClassifier, BINARY, tmp_path / "model", boost_from_average=True)
    model = Imported(tmp_path / "model")
    assert_allclose(model.predict_proba(ROWS), fitted.predict_proba(ROWS), rtol=1e-5)
    assert_array_equal(model.predict(ROWS), fitted.predict(ROWS))


def test_a_binary_forest_agrees_with_its_source():
    fitted = ensemble.RandomForestClassifier(**SMALL).fit(X, BINARY * 2 + 7)
    model = Imported(skl2onnx.to_onnx(fitted, ROWS[:1]))
    assert_allclose(model.predict_proba(ROWS), fitted.predict_proba(ROWS), atol=1e-6)
    assert_array_equal(model.predict(ROWS), fitted.predict(ROWS))


def test_a_forest_of_one_class_predicts_it():
    model = Imported(from_sklearn("RandomForestClassifier", np.full(len(X), 4)))
    assert_array_equal(model.predict(ROWS[:2]), [4, 4])


def test_double_input_is_not_rounded_and_is_summed_in_double():
    model = from_lightgbm(lgb.LGBMRegressor, Y, DoubleTensorType)
    rows = awkward_rows(model)
    scores = Imported(model).predict(rows)
    assert scores.dtype == np.float64
    assert_same_bits(scores.astype(np.float32), run(model, rows)[0].ravel())


def test_integer_input_is_cast():
    model, rows = from_sklearn("RandomForestRegressor", Y, np.int64), (X * 2).astype(np.int64)
    assert_same_bits(qw.compile(model).predict(rows), run(model, rows)[0].ravel())


def test_a_file_compiles_and_saves(tmp_path):
    source = from_lightgbm(lgb.LGBMClassifier, WORDS)
    onnx.save(source, tmp_path / "model.onnx")
    qw.compile(tmp_path / "model.onnx").save(tmp_path / "model.qwf")
    model, rows = qw.compile(tmp_path / "model.qwf"), awkward_rows(source, np.float32)
    assert_same_bits(model.predict(rows), run(source, rows)[0])
    assert_same_bits(model.predict_proba(rows), Imported(source).predict_proba(rows))
    assert list(model.classes_) == ["high", "low", "middle"]


def test_a_step_that_mixes_columns_is_refused_with_a_way_out():
    mixed = make_pipeline(PCA(), ensemble.RandomForestRegressor(**SMALL)).fit(X, Y)
    with pytest.raises(ModelError, match="the operator 'MatMul' is not supported; compile the model that"):
        Imported(skl2onnx.to_onnx(mixed, ROWS[:1]))


def test_an_output_for_each_class():
    model = from_sklearn("RandomForestClassifier", WORDS, zipmap="columns")
    labels, *columns = run(model, ROWS)
    assert_same_bits(Imported(model).predict(ROWS), labels)
    assert_same_bits(Imported(model).predict_proba(ROWS), np.column_stack(columns))


def test_boolean_input():
    rows = X > 0
    model = skl2onnx.to_onnx(ensemble.RandomForestRegressor(**SMALL).fit(rows, Y), rows[:1])
    assert_same_bits(qw.compile(model, engine="walk").predict(rows), run(model, rows)[0].ravel())


def test_a_forest_that_is_spread_over_several_operators():
    model = from_lightgbm(lgb.LGBMRegressor, Y, split=2)
    rows, imported = awkward_rows(model, np.float32), Imported(model)
    assert imported.forest.n_trees == 6
    assert_allclose(imported.predict(rows), run(model, rows)[0].ravel(), rtol=0, atol=3e-7)


def test_columns_picked_from_the_input():
    picked = make_pipeline(SelectKBest(f_regression, k=3), ensemble.RandomForestRegressor(**SMALL))
    assert_agrees(skl2onnx.to_onnx(picked.fit(X, Y), ROWS[:1]), exact=True)


def test_an_input_for_each_column():
    frame = pd.DataFrame(ROWS, columns=["age", "body mass", "dose", "colour", "grade"])
    frame = frame.astype({"grade": np.int64}).assign(note=pd.Series(WORDS, dtype=object))
    picking = ColumnTransformer([("some", "passthrough", ["grade", "age", "body mass"])])
    model = skl2onnx.to_onnx(
        make_pipeline(picking, ensemble.RandomForestRegressor(**SMALL)).fit(frame, Y), frame[:1]
    )
    feed = {name.replace(" ", "_"): frame[[name]].to_numpy() for name in frame}
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    compiled = qw.compile(model, engine="walk")
    assert compiled.feature_names_in_.tolist() == ["age", "body_mass", "dose", "colour", "grade"]
    for rows in (frame, frame.iloc[:, ::-1], ROWS):
        assert_allclose(compiled.predict(rows), expected.ravel(), rtol=0, atol=1e-6)


def test_what_is_not_a_whole_model_is_refused():
    model = from_sklearn("GradientBoostingRegressor", Y)
    with pytest.raises(ModelError, match="GraphProto is not a model"):
        Imported(model.graph)
    with pytest.raises(OptionError, match="records no rounds"):
        Imported(model, rounds=2)


def test_a_missing_package_says_how_to_install_it(tmp_path, monkeypatch):
    onnx.save(from_sklearn("GradientBoostingRegressor", Y), tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModelError, match=r"pip install 'quickwood\[onnx\]'"):
        Imported(tmp_path / "model.onnx")
