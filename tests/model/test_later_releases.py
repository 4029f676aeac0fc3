import numpy as np
import pytest
from sklearn import calibration, ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

import quickwood as qw
from quickwood.importers import releases
from tests.importers.meta.comparing import AMOUNT, ROWS, THREE, TWO, X, boosted, forest, regressors, xgb

pytestmark = pytest.mark.extended


@pytest.fixture(autouse=True)
def untested(monkeypatch):
    monkeypatch.setitem(releases.NEWEST_TESTED, "sklearn", (0, 0))


def calibrated():
    return calibration.CalibratedClassifierCV(make_pipeline(PCA(2), boosted()), cv=2)


def stack(final):
    members = [("trees", xgb()), ("line", make_pipeline(StandardScaler(), LogisticRegression()))]
    return ensemble.StackingClassifier(members, final, cv=2, passthrough=True)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (TunedThresholdClassifierCV(calibrated(), cv=0.3, random_state=0), TWO),
        (stack(forest()), THREE),
        (stack(LogisticRegression()), TWO),
        (OneVsRestClassifier(forest()), THREE),
        (MultiOutputClassifier(ensemble.VotingClassifier([("a", forest())])), np.c_[THREE, TWO == "no"]),
        (TransformedTargetRegressor(regressors()[2], transformer=PowerTransformer()), AMOUNT),
    ],
)
def test_wrappers_that_behave_as_known_are_accepted(source, target):
    expected = source.fit(X, target).predict(ROWS)
    compare = np.testing.assert_allclose if expected.dtype.kind == "f" else np.testing.assert_array_equal
    compare(qw.compile(source).predict(ROWS), expected)


def test_a_compiled_member_is_accepted():
    member = qw.compile(
        make_pipeline(StandardScaler(), calibration.CalibratedClassifierCV(xgb(), cv=2)).fit(X, THREE > 5)
    )
    source = FixedThresholdClassifier(FrozenEstimator(member), threshold=0.7)
    np.testing.assert_array_equal(qw.compile(source).predict(ROWS), source.predict(ROWS))


def test_a_changed_calibrator_is_refused(monkeypatch):
    usual = calibration._SigmoidCalibration.predict
    monkeypatch.setattr(calibration._SigmoidCalibration, "predict", lambda self, T: usual(self, T * 1.01))
    with pytest.raises(
        qw.ModelError, match=r"newer than any release .* CalibratedClassifierCV .* differs for"
    ):
        qw.compile(calibrated().fit(X, TWO))
