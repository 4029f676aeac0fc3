"""Trained models on the GPU, against the libraries that trained them, with frames and sparse input."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble

import quickwood as qw
from tests.forests import assert_same_bits

pytestmark = [
    pytest.mark.extended,
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]

_rng = np.random.default_rng(0)
X = np.column_stack([_rng.normal(size=(600, 4)) * (_rng.random((600, 4)) < 0.7), _rng.integers(6, size=600)])
Y = X[:, 0] - X[:, 1] ** 2 + X[:, 2] + 2 * np.isin(X[:, 4], [0, 3]) + _rng.normal(size=600)
X_WITH_NAN = np.where(_rng.random(X.shape) < 0.1, np.nan, X)
CLASSES = np.digitize(Y, [-1, 1])
WORDS = np.array(["low", "middle", "high"])[CLASSES]
LIGHTGBM = {"n_estimators": 10, "num_leaves": 20, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}


def assert_same_as_the_cpu(model, rows):
    on_cpu = qw.compile(model, device="cpu")
    for method in ("predict", "predict_proba", "apply"):
        assert_same_bits(getattr(model, method)(rows), getattr(on_cpu, method)(rows))


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_xgboost(strategy):
    xgboost = pytest.importorskip("xgboost")
    estimator = xgboost.XGBClassifier(n_estimators=10, max_depth=6, n_jobs=1, multi_strategy=strategy)
    model = qw.compile(estimator.fit(X_WITH_NAN, CLASSES), device="cuda")
    for rows in (X_WITH_NAN, sparse.csr_matrix(X)):
        assert_same_bits(model.predict_raw(rows), estimator.predict(rows, output_margin=True))
    assert_same_as_the_cpu(model, X_WITH_NAN)


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}, {"linear_tree": True}], ids=str)
def test_lightgbm_dense_and_sparse(options):
    lightgbm = pytest.importorskip("lightgbm")
    estimator = lightgbm.LGBMRegressor(**LIGHTGBM, **options).fit(X_WITH_NAN, Y, categorical_feature=[4])
    model = qw.compile(estimator, device="cuda")
    for rows in (X_WITH_NAN, sparse.csr_matrix(X)):
        assert_same_bits(model.predict(rows), estimator.predict(rows))
    assert_array_equal(model.apply(X), estimator.predict(X, pred_leaf=True))


def test_frames_and_records_are_matched_by_name():
    lightgbm, pandas = pytest.importorskip("lightgbm"), pytest.importorskip("pandas")
    frame = pandas.DataFrame(X_WITH_NAN[:, :4], columns=list("abcd"))
    frame["colour"] = pandas.Categorical.from_codes(X[:, 4].astype(int), list("uvwxyz"))
    estimator = lightgbm.LGBMClassifier(**LIGHTGBM).fit(frame, WORDS)
    model, frames = qw.compile(estimator, device="cuda"), pandas.concat([frame] * 10)
    scores = estimator.predict(frames, raw_score=True)
    assert_same_bits(model.predict_raw(frames[frame.columns[::-1]]), scores)
    assert_same_bits(model.predict_raw(frame.iloc[3].to_dict()), scores[3])
    assert_array_equal(model.predict(frame), estimator.predict(frame))


def test_a_random_forest_of_full_depth_with_named_classes():
    estimator = ensemble.RandomForestClassifier(10, random_state=0).fit(X_WITH_NAN, WORDS)
    model = qw.compile(estimator, device="cuda")
    for rows in (X_WITH_NAN, sparse.csr_matrix(X), np.tile(X, (20, 1)).astype(np.int16)):
        assert_same_bits(model.predict_proba(rows), estimator.predict_proba(rows))
    assert_same_bits(model.predict(X), estimator.predict(X))
    assert model.predict(X[0]) == estimator.predict(X[:1])[0]
    assert_array_equal(model.apply(X), estimator.apply(X))


def test_histogram_boosting_with_categories():
    estimator = ensemble.HistGradientBoostingClassifier(max_iter=8, categorical_features=[4])
    model = qw.compile(estimator.fit(X_WITH_NAN, CLASSES), device="cuda")
    assert_same_bits(model.decision_function(X_WITH_NAN), estimator.decision_function(X_WITH_NAN))
    assert_same_as_the_cpu(model, X_WITH_NAN)
