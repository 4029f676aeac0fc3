"""A model in the hands of scikit-learn and shap gives what its source gives there."""

import gc
import pickle
import subprocess
import sys
import weakref
from dataclasses import replace
from functools import cache

import lightgbm
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, ensemble, inspection, metrics
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

import quickwood as qw

mpl.use("agg")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
NUMBERS = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=200) / 2
BINARY = (NUMBERS > 0).astype(int)
WORDS = np.array(["no", "yes"])[BINARY]
THREE = np.digitize(NUMBERS, [-0.5, 0.5])
WEIGHTS = RANDOM.random(200)
FRAME = pd.DataFrame(X, columns=list("abcd"))
FEW = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
CATBOOST = FEW | {"verbose": 0, "allow_writing_files": False, "thread_count": 1}

SOURCES = {
    "forest": (ensemble.RandomForestClassifier(**FEW), WORDS),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), BINARY),
    "xgboost": (xgboost.XGBClassifier(**FEW, n_jobs=1), BINARY),
    "lightgbm": (lightgbm.LGBMClassifier(**FEW, n_jobs=1, verbose=-1), WORDS),
    "catboost": (CatBoostClassifier(**CATBOOST), BINARY),
    "three classes": (ensemble.GradientBoostingClassifier(**FEW), THREE),
    "two labels": (ensemble.RandomForestClassifier(**FEW), np.c_[BINARY, THREE > 1]),
    "regressor": (ensemble.RandomForestRegressor(**FEW), NUMBERS),
    "catboost regressor": (CatBoostRegressor(**CATBOOST), NUMBERS),
    "two outputs": (xgboost.XGBRegressor(**FEW, n_jobs=1), np.c_[NUMBERS, X[:, 3]]),
    "pipeline": (make_pipeline(StandardScaler(), ensemble.GradientBoostingClassifier(**FEW)), WORDS),
    "outliers": (ensemble.IsolationForest(n_estimators=5, random_state=0), 2 * BINARY - 1),
}
BINARIES = "forest", "boosting", "xgboost", "lightgbm", "catboost", "pipeline"
SCORERS = (
    dict.fromkeys(BINARIES, ("accuracy", "roc_auc", "neg_log_loss", "f1_macro"))
    | dict.fromkeys(("regressor", "catboost regressor", "two outputs"), ("r2", "neg_mean_absolute_error"))
    | {
        "three classes": ("accuracy", "roc_auc_ovr", "neg_log_loss", "top_k_accuracy"),
        "two labels": ("accuracy", "roc_auc"),
        "outliers": ("accuracy", "roc_auc"),
    }
)


@cache
def fitted(name):
    source, y = SOURCES[name]
    return source.fit(X, y), qw.compile(source), y


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.parametrize("name", SOURCES)
def test_scorers_and_kinds(name):
    source, model, y = fitted(name)
    check_is_fitted(model)
    for is_kind in base.is_classifier, base.is_regressor, base.is_outlier_detector:
        assert is_kind(model) == is_kind(source)
    for scorer in map(metrics.get_scorer, SCORERS[name]):
        assert scorer(model, X, y) == pytest.approx(scorer(source, X, y))


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "outliers"])
def test_score(name):
    source, model, y = fitted(name)
    assert model.score(X, y) == pytest.approx(source.score(X, y))
    metric = metrics.accuracy_score if base.is_classifier(source) else metrics.r2_score
    expected = metric(y, source.predict(X), sample_weight=WEIGHTS)
    assert model.score(X, pd.DataFrame(y), WEIGHTS) == pytest.approx(expected)


def test_a_constant_target_scores_as_in_scikit_learn():
    source, model, _ = fitted("regressor")
    assert model.score(X, np.ones(200)) == source.score(X, np.ones(200)) == 0
    assert model.score(X[[0, 0]], source.predict(X[[0, 0]])) == 1


@pytest.mark.parametrize(
    ("name", "y", "weights", "message"),
    [
        ("forest", BINARY, None, "kind of label, such as"),
        ("boosting", WORDS, None, "kind of label"),
        ("boosting", NUMBERS, None, "kind of label"),
        ("boosting", np.where(BINARY, 1, np.nan), None, "missing values"),
        ("forest", [None, *WORDS[1:]], None, "missing values"),
        ("forest", WORDS[1:], None, r"shape \(199,\)"),
        ("forest", WORDS, WEIGHTS[1:], "needs 200 numbers"),
        ("regressor", WORDS, None, "not finite numbers"),
        ("outliers", BINARY, None, "has no score"),
    ],
)
def test_score_refuses(name, y, weights, message):
    with pytest.raises(qw.QuickwoodError, match=message):
        fitted(name)[1].score(X, y, weights)


@pytest.mark.parametrize("name", ["boosting", "lightgbm", "pipeline"])
def test_the_first_class_may_be_the_positive_one(name):
    source, model, y = fitted(name)
    methods = "decision_function", "predict_proba"
    scorer = metrics.make_scorer(metrics.average_precision_score, response_method=methods, pos_label=min(y))
    assert scorer(model, X, y) == pytest.approx(scorer(source, X, y))


@pytest.mark.parametrize("name", ["forest", "xgboost", "three classes", "regressor", "pipeline"])
def test_inspection(name):
    *both, y = fitted(name)
    permuted = [inspection.permutation_importance(it, X, y, n_repeats=2, random_state=0) for it in both]
    assert_allclose(*(it.importances for it in permuted), atol=1e-12)
    curves = [inspection.partial_dependence(it, X, [0], method="brute", grid_resolution=5) for it in both]
    assert_allclose(*(it.average for it in curves), rtol=1e-6)


@pytest.mark.parametrize(
    ("display", "name", "drawn"),
    [
        (metrics.RocCurveDisplay, "boosting", "tpr"),
        (metrics.PrecisionRecallDisplay, "forest", "precision"),
        (metrics.ConfusionMatrixDisplay, "forest", "confusion_matrix"),
        (CalibrationDisplay, "xgboost", "prob_pred"),
        (metrics.PredictionErrorDisplay, "regressor", "y_pred"),
    ],
)
def test_displays(display, name, drawn):
    *both, y = fitted(name)
    assert_allclose(*(getattr(display.from_estimator(it, X, y), drawn) for it in both), rtol=1e-6)


@pytest.mark.parametrize("name", ["forest", "boosting", "three classes", "regressor", "outliers"])
def test_displays_of_a_frame(name):
    unfitted, y = SOURCES[name]
    frame = FRAME[["a", "b"]]
    both = (source := base.clone(unfitted).fit(frame, y)), qw.compile(source)
    for method in "auto", "predict":
        draw = inspection.DecisionBoundaryDisplay.from_estimator
        assert_allclose(*(draw(it, frame, grid_resolution=9, response_method=method).response for it in both))
    if name != "outliers":
        draw, options = inspection.PartialDependenceDisplay.from_estimator, {"method": "brute", "target": 1}
        options = options if name == "three classes" else {"method": "brute"}
        drawn = [draw(it, frame, ["b"], grid_resolution=5, **options) for it in both]
        assert_allclose(*(it.pd_results[0].average for it in drawn))


@pytest.mark.parametrize("name", ["forest", "boosting", "xgboost", "three classes"])
def test_calibrating_a_frozen_model(name):
    *both, y = fitted(name)
    calibrated = [CalibratedClassifierCV(FrozenEstimator(it)).fit(X, y) for it in both]
    assert_allclose(*(it.predict_proba(X) for it in calibrated), rtol=1e-5)


def test_tuning_a_frozen_models_threshold():
    *both, y = fitted("forest")
    assert_array_equal(*(TunedThresholdClassifierCV(FrozenEstimator(it)).fit(X, y).predict(X) for it in both))


def test_the_last_step_of_a_pipeline():
    source, _, y = fitted("pipeline")
    pipeline = make_pipeline(source[0], qw.compile(source[-1]))
    assert base.is_classifier(pipeline)
    assert_array_equal(pipeline.predict(X), source.predict(X))
    assert_allclose(pipeline.predict_proba(X), source.predict_proba(X))
    assert pipeline.score(X, y) == source.score(X, y)
    assert not hasattr(make_pipeline(source[0], fitted("regressor")[1]), "predict_proba")


def test_whatever_would_fit_it_is_refused():
    _, model, y = fitted("boosting")
    for fit in cross_val_score, cross_val_predict, lambda it, *data: CalibratedClassifierCV(it).fit(*data):
        for estimator in model, make_pipeline(StandardScaler(), model):
            with pytest.raises(ValueError, match=r"cannot be fitted.*FrozenEstimator"):
                fit(estimator, X, y)


@pytest.mark.parametrize("y", [BINARY, THREE])
def test_a_booster_is_scored_rightly_or_refused(y):
    source = xgboost.XGBClassifier(**FEW, n_jobs=1).fit(X, y)
    model = qw.compile(source.get_booster())
    assert model.score(X, y) == source.score(X, y)
    for scorer in map(metrics.get_scorer, ("roc_auc_ovr", "neg_log_loss")):
        assert scorer(model, X, y) == pytest.approx(scorer(source, X, y))
    with pytest.raises(ValueError, match=r"mix of \w+ and continuous"):
        metrics.get_scorer("accuracy")(model, X, y)


def test_probabilities_that_could_pass_for_labels_are_refused():
    """Pure leaves give 0 and 1, which a metric would compare with the labels 1 and 2."""
    forest = qw.compile(ensemble.RandomForestRegressor(1, bootstrap=False).fit(X, BINARY)).forest
    labels = qw.compile(fitted("xgboost")[0].get_booster()).forest.link.labels

    def with_classes(*classes):
        link = replace(forest.link, labels=replace(labels, classes=(np.array(classes),)))
        return qw.compile(replace(forest, link=link))

    assert metrics.get_scorer("accuracy")(with_classes(0, 1), X, BINARY) == 1
    assert with_classes(1, 2).score(X, BINARY + 1) == 1
    for model in with_classes(1, 2), with_classes("1", "2"):  # YDF keeps whole numbers as text.
        with pytest.raises(qw.ModelError, match="could mistake them for its labels; use score"):
            metrics.get_scorer("accuracy")(model, X, BINARY + 1)
    with pytest.raises(ValueError, match=r"(?i)mix of label"):
        metrics.get_scorer("accuracy")(with_classes("no", "yes"), X, WORDS)


@pytest.mark.parametrize("names", [["yes", "no"], ["10", "2"]])
def test_classes_out_of_order_are_refused(names):
    """The scorer would take the wrong column for the positive class."""
    y = np.array(names)[BINARY]
    source = CatBoostClassifier(**CATBOOST, class_names=names).fit(X, y)
    model = qw.compile(source)
    assert model.score(X, y) == source.score(X, y)
    with pytest.raises(qw.ModelError, match="not in ascending order"):
        metrics.get_scorer("roc_auc")(model, X, y)


@pytest.mark.parametrize("name", ["regressor", "boosting"])
@pytest.mark.extended
def test_shap(name):
    shap = pytest.importorskip("shap")
    source, model, _ = fitted(name)
    rows, background = X[:3], X[:20]
    assert_allclose(*(shap.Explainer(it.predict, background)(rows).values for it in (model, source)))
    values = shap.Explainer(model, background)(rows).values
    assert_allclose(values, shap.Explainer(source, background)(rows).values, atol=1e-6)
    assert_allclose(values, model.explain(rows, background=background).values, atol=1e-12)


@pytest.mark.parametrize("name", ["regressor", "outliers"])
def test_only_a_classifier_has_predict_proba(name):
    model = fitted(name)[1]
    assert not hasattr(model, "predict_proba")
    with pytest.raises(qw.ModelError, match="predict_proba needs a classifier"):
        model.predict_proba(X)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("name", ["boosting", "pipeline"])
def test_a_method_can_be_sent_to_another_process(name, method):
    function = getattr(qw.compile(fitted(name)[0]), method)
    data = pickle.dumps(function)
    assert b"quickwood.model" not in data
    assert_array_equal(pickle.loads(data)(X), function(X))


def test_a_classifier_is_freed_without_the_collector():
    gc.disable()
    try:
        reference = weakref.ref(qw.compile(fitted("forest")[0]))
        assert reference() is None
    finally:
        gc.enable()


def test_scoring_does_not_import_scikit_learn(tmp_path):
    fitted("boosting")[1].save(tmp_path / "model.qwf")
    program = (
        "import sys, quickwood; model = quickwood.compile('model.qwf'); model.score([[0] * 4], [1]);"
        "model.feature_importances_; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
