import numpy as np
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

import quickwood as qw
from tests.importers.meta.comparing import (
    AMOUNT,
    ROWS,
    THREE,
    TWO,
    X,
    assert_agrees,
    boosted,
    catboost,
    forest,
    lgbm,
    regressors,
    xgb,
)

TAGS = (X[:, :3] + AMOUNT[:, None] > 0.5).astype(int)
WITH_CONSTANTS = np.column_stack([np.zeros(len(X), int), TAGS, np.ones(len(X), int)])
MIXED = np.column_stack([THREE, TAGS[:, 0]])


def extended(*cases):
    return [pytest.param(*case, marks=pytest.mark.extended) for case in cases]


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (boosted(), THREE),
        (xgb(), TAGS),
        *extended(
            (forest(), TWO),
            (lgbm(), TWO),
            (regressors()[1], THREE),
            (CalibratedClassifierCV(forest(), cv=2), THREE),
            (forest(), WITH_CONSTANTS),
            (boosted(), WITH_CONSTANTS),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Label")
def test_one_against_the_rest(estimator, target):
    source = OneVsRestClassifier(estimator).fit(X, target)
    if target is WITH_CONSTANTS and not hasattr(estimator, "decision_function"):
        # The source claims a decision function here, and fails in it.
        model = qw.compile(source)
        np.testing.assert_array_equal(model.predict(ROWS), source.predict(ROWS), strict=True)
        np.testing.assert_array_equal(model.predict_proba(ROWS), source.predict_proba(ROWS), strict=True)
    else:
        assert_agrees(source)


@pytest.mark.extended
def test_rows_that_no_member_claims():
    source = OneVsRestClassifier(forest(max_depth=None, bootstrap=False, max_features=None)).fit(X, THREE)
    assert not source.predict_proba(ROWS).sum(axis=1).all()
    assert_agrees(source)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (MultiOutputClassifier(lgbm()), MIXED),
        *extended(
            (MultiOutputRegressor(regressors()[0]), X[:, :2] * AMOUNT[:, None]),
            (MultiOutputRegressor(regressors()[2]), AMOUNT[:, None]),
            (MultiOutputClassifier(FixedThresholdClassifier(xgb(), threshold=0.3)), TAGS),
            (MultiOutputClassifier(VotingClassifier([("a", forest()), ("b", xgb())])), MIXED),
        ),
    ],
)
def test_a_member_for_each_target(source, target):
    assert_agrees(source.fit(X, target))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        (OneVsRestClassifier(forest()), sparse.csr_array(TAGS), r"y\.toarray"),
        (MultiOutputClassifier(forest()), TAGS[:, :1], r"compile its estimators_\[0\]"),
        (MultiOutputClassifier(catboost()), np.column_stack([THREE, THREE]), "flat array of labels"),
    ],
)
def test_refusals(source, target, words):
    with pytest.raises(qw.ModelError, match=words):
        qw.compile(source.fit(X, target))
