import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quickwood as qw
from quickwood.forest import Forest
from quickwood.importers.releases import is_at_least
from tests.importers.meta.comparing import (
    ROWS,
    THREE,
    TWO,
    X,
    assert_agrees,
    boosted,
    catboost,
    forest,
    lgbm,
    xgb,
)

METHODS = "sigmoid", "isotonic", "temperature"


def codes(target):
    return np.unique(target, return_inverse=True)[1]


@pytest.mark.parametrize(
    ("method", "estimator", "target"),
    [("sigmoid", boosted(), TWO), ("isotonic", forest(), THREE), ("temperature", xgb(), codes(TWO))],
)
def test_folds(method, estimator, target):
    assert_agrees(CalibratedClassifierCV(estimator, method=method, cv=2).fit(X, target))


@pytest.mark.extended
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("make", [xgb, lgbm, forest])
def test_each_method_on_scores_and_on_probabilities(make, target, method):
    source = CalibratedClassifierCV(make(), method=method, cv=2, ensemble=False)
    assert_agrees(source.fit(X, codes(target)))


def test_a_frozen_classifier_keeps_its_raw_scores():
    fitted = lgbm().fit(X, THREE)
    model = assert_agrees(CalibratedClassifierCV(FrozenEstimator(fitted), cv=2).fit(X, THREE))
    np.testing.assert_array_equal(model.predict_raw(ROWS), fitted.predict(ROWS, raw_score=True))


def test_raw_scores_are_the_mean_of_the_folds():
    source = CalibratedClassifierCV(boosted(), cv=2).fit(X, TWO)
    margins = [fold.estimator.decision_function(ROWS) for fold in source.calibrated_classifiers_]
    np.testing.assert_array_equal(qw.compile(source).predict_raw(ROWS), np.mean(margins, axis=0))


@pytest.mark.extended
@pytest.mark.parametrize("n_seen", [2, 3])
def test_a_fold_that_lacks_a_class(n_seen):
    target = np.where(np.arange(len(X)) < 9, 0, 1 + codes(THREE) % n_seen)
    folds = [(np.arange(120, 240), np.arange(120)), (np.arange(120), np.arange(120, 240))]
    assert_agrees(CalibratedClassifierCV(forest(), method="isotonic", cv=folds).fit(X, target))


@pytest.mark.extended
def test_temperature_is_refused_where_a_row_depends_on_its_batch():
    source = CalibratedClassifierCV(catboost(loss_function="MultiClassOneVsAll"), method="temperature", cv=2)
    source.fit(X, codes(THREE))
    if is_at_least("sklearn", 1, 10):
        assert_agrees(source)
    else:
        with pytest.raises(qw.ModelError, match="depends on its batch"):
            qw.compile(source)


@pytest.mark.extended
@pytest.mark.parametrize("method", ["sigmoid", "temperature"])
def test_probabilities_of_zero_and_one(method):
    assert_agrees(CalibratedClassifierCV(forest(max_depth=None), method=method, cv=2).fit(X, TWO))


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize(
    ("make", "method"),
    [
        (forest, "predict_proba"),
        (xgb, "predict_proba"),
        pytest.param(boosted, "decision_function", marks=pytest.mark.extended),
    ],
)
def test_a_row_on_the_threshold_is_positive_and_one_float_below_is_not(make, method, pos_label):
    fitted = make().fit(X, codes(TWO))
    scores = getattr(fitted, method)(ROWS)
    score = scores[0, pos_label] if scores.ndim == 2 else scores[0] * (1 if pos_label else -1)
    just_above = np.nextafter(np.float64(score), np.inf)  # It is compared in float64, and a float is not.
    for threshold in (score, just_above, float(just_above)):
        options = {"threshold": threshold, "pos_label": pos_label, "response_method": method}
        source = FixedThresholdClassifier(FrozenEstimator(fitted), **options)
        model = qw.compile(source)
        assert isinstance(model.forest, Forest)
        np.testing.assert_array_equal(model.predict(ROWS), source.predict(ROWS), strict=True)


@pytest.mark.extended
@pytest.mark.parametrize("threshold", ["auto", 0.0, 1.0, -3.0, np.inf])
def test_extreme_thresholds(threshold):
    assert_agrees(FixedThresholdClassifier(forest(), threshold=threshold, pos_label="no").fit(X, TWO))


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(lgbm(), cv=2),
        pytest.param(make_pipeline(StandardScaler(), forest()), marks=pytest.mark.extended),
        pytest.param(catboost(), marks=pytest.mark.extended),
    ],
)
def test_a_tuned_threshold(estimator):
    source = TunedThresholdClassifierCV(estimator, cv=0.3, random_state=0).fit(X, TWO)
    assert np.any(source.predict(ROWS) != source.estimator_.predict(ROWS))
    assert_agrees(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (CalibratedClassifierCV(forest()), "CalibratedClassifierCV is not fitted"),
        (FixedThresholdClassifier(forest()), "FixedThresholdClassifier is not fitted"),
        (CalibratedClassifierCV(cv=2).fit(X, TWO), "LinearSVC is not supported unless a forest"),
        (LogisticRegression().fit(X, TWO), "LogisticRegression is not supported unless a forest"),
    ],
)
def test_refusals(source, words):
    with pytest.raises(qw.ModelError, match=words):
        qw.compile(source)
