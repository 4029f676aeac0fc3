import numpy as np
import pytest
import skops.io
from scipy import sparse
from sklearn import linear_model as linear
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC, LinearSVR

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

extended = pytest.mark.extended


def stack(members, final=None, kind=StackingClassifier, **options):
    return kind([(f"m{at}", it) for at, it in enumerate(members)], final, cv=2, **options)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (stack([xgb(), "drop", linear.LogisticRegression()]), TWO),
        (stack([forest(), LinearSVC()], lgbm(), passthrough=True), THREE),
        *(
            pytest.param(source, target, marks=extended)
            for source, target in [
                (stack([xgb(), xgb(subsample=0.5)]), THREE),
                (stack([lgbm(), boosted()], stack_method="decision_function", passthrough=True), THREE),
                (stack([catboost(), forest()], forest(), stack_method="predict"), THREE),
                (stack([regressors()[2], forest()], xgb()), TWO),
                (stack([linear.RidgeClassifier()], catboost()), THREE),
                (stack([forest()], CalibratedClassifierCV(boosted(), cv=2)), TWO),
                (stack([lgbm(), xgb()], make_pipeline(steps.MinMaxScaler(), forest())), TWO),
                (stack([lgbm()], make_pipeline(steps.StandardScaler(), LinearSVC()), passthrough=True), TWO),
                (make_pipeline(steps.StandardScaler(), stack([lgbm()], forest(), passthrough=True)), THREE),
                (make_pipeline(steps.RobustScaler(), stack([forest()], passthrough=True)), TWO),
            ]
        ),
    ],
)
def test_classifiers(source, target):
    assert_agrees(source.fit(X, target))


@pytest.mark.parametrize("final", [None, pytest.param(regressors()[0], marks=extended)])
def test_regressors(final):
    members = [*regressors()[:2], make_pipeline(steps.StandardScaler(), linear.Ridge())]
    assert_agrees(stack(members, final, StackingRegressor).fit(X, AMOUNT))


@extended
@pytest.mark.parametrize("target", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "model",
    [
        linear.LogisticRegressionCV(Cs=2, cv=2),
        linear.RidgeClassifierCV(),
        *(
            linear.SGDClassifier(it, alpha=0.1, random_state=0)
            for it in ("log_loss", "modified_huber", "hinge")
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_each_linear_classifier_as_a_member_and_as_the_final_estimator(model, target):
    assert_agrees(stack([forest(), model], model).fit(X, target))


@extended
def test_each_linear_regressor():
    kinds = ["LinearRegression", "RidgeCV", "LassoCV", "ElasticNetCV", "BayesianRidge", "HuberRegressor"]
    members = [getattr(linear, kind)() for kind in kinds]
    members += [linear.Lasso(0.2), linear.ElasticNet(9), linear.SGDRegressor(), LinearSVR(), regressors()[1]]
    assert_agrees(VotingRegressor([(f"m{at}", it) for at, it in enumerate(members)]).fit(X, AMOUNT))


@extended
def test_a_linear_member_refuses_gaps_and_infinity_as_its_source_does():
    model = qw.compile(VotingClassifier([("a", xgb()), ("b", linear.LogisticRegression())]).fit(X, TWO))
    for cell in (np.nan, np.inf):
        with pytest.raises(qw.InputError, match="column 2"):
            model.predict([0, 0, cell, 0])


@extended
def test_a_skops_file_of_calibrated_members_needs_no_trust():
    methods = "sigmoid", "isotonic", "temperature"
    source = stack([CalibratedClassifierCV(forest(), method=it, cv=2) for it in methods]).fit(X, TWO)
    model = qw.compile(skops.io.dumps(source))
    np.testing.assert_allclose(model.predict_proba(ROWS), source.predict_proba(ROWS), rtol=1e-12)


@extended
def test_zeros_that_a_sparse_passthrough_would_make_missing_are_refused():
    source = stack([forest()], xgb(), passthrough=True)
    with pytest.raises(qw.InputError, match="sparse"):
        qw.compile(source.fit(X, TWO)).predict(sparse.csr_array(ROWS))
    with pytest.raises(qw.ModelError, match="dense output"):
        qw.compile(make_pipeline(steps.KBinsDiscretizer(strategy="uniform"), source).fit(X, TWO))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            stack([forest()], kind=type("Own", (StackingClassifier,), {"_transform": lambda *_: 0})),
            "its own _transform",
        ),
        (stack([forest(), KNeighborsClassifier()]), "in m1: scikit-learn's KNeighborsClassifier is not"),
        (stack([forest()], make_pipeline(steps.Normalizer(), forest())), r"'normalizer' \(Normalizer\)"),
    ],
)
def test_refusals(source, words):
    with pytest.raises(qw.ModelError, match=words):
        qw.compile(source.fit(X, TWO))
