"""Small estimators and tables, and the comparison of a wrapper with its compiled model."""

import io

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from xgboost import XGBClassifier, XGBRegressor

import quickwood as qw
from quickwood.forest import Forest, Output, Rows, composite_reference, reference

_rng = np.random.default_rng(0)
X, ROWS = _rng.normal(size=(2, 240, 4))
AMOUNT = X[:, 0] + X[:, 1] * X[:, 2] + _rng.normal(size=len(X)) / 2
TWO = np.where(AMOUNT > 0.2, "yes", "no")
THREE = np.array([3, 10, 20])[np.digitize(AMOUNT, [-0.5, 0.6])]
METHODS = "predict", "predict_proba", "decision_function"


def xgb(kind=XGBClassifier, **options):
    return kind(n_estimators=6, max_depth=3, n_jobs=1, **options)


def lgbm(kind=LGBMClassifier, **options):
    small = {"min_child_samples": 3, "min_data_per_group": 2, "cat_smooth": 1}  # Or it splits no categories.
    return kind(n_estimators=6, num_leaves=6, verbose=-1, n_jobs=1, **small, **options)


def forest(kind=ensemble.RandomForestClassifier, **options):
    return kind(n_estimators=5, **{"max_depth": 4, "random_state": 0, **options})


def boosted():
    return forest(ensemble.GradientBoostingClassifier, max_depth=2)


def catboost(**options):
    return CatBoostClassifier(6, depth=3, verbose=0, allow_writing_files=False, thread_count=1, **options)


def regressors():
    return xgb(XGBRegressor), lgbm(LGBMRegressor), forest(ensemble.RandomForestRegressor)


def assert_close(given, expected, model):
    """A float32 anywhere in a model sets the size of its rounding."""
    if isinstance(expected, list):
        assert isinstance(given, list)
        for pair in zip(given, expected, strict=True):
            assert_close(*pair, model)
        return
    assert (given.shape, given.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(given, expected)
        return
    is_narrow = any(forest.score_dtype == np.float32 for forest in model.forest.forests)
    tolerance = 3e-6 if is_narrow else 1e-12
    np.testing.assert_allclose(given, expected, rtol=tolerance, atol=tolerance)


def assert_agrees(source, rows=ROWS, *, in_python=False):
    """Compare every method of the model, after a trip through a file, with the source's."""
    model = qw.compile(source)
    assert bool(model.steps) == in_python, model.plan
    if not in_python:
        model.save(file := io.BytesIO())
        model = qw.compile(file.getvalue())
    for method in METHODS:
        assert hasattr(model, method) == hasattr(source, method), method
        if hasattr(source, method):
            assert_close(getattr(model, method)(rows), getattr(source, method)(rows), model)
    assert hasattr(model, "classes_") == hasattr(source, "classes_")
    if hasattr(source, "classes_"):
        assert_close(model.classes_, source.classes_, model)
    if rows is ROWS and not in_python:
        _assert_as_defined(model)
    return model


def _assert_as_defined(model):
    defining, rows = (
        reference if isinstance(model.forest, Forest) else composite_reference,
        Rows.of_array(ROWS),
    )
    link = model.forest.link
    for output in [Output.PROBABILITIES] * link.has_probabilities + [
        Output.CLASS_INDEX if link.labels else Output.LINKED
    ]:
        expected = defining.predict(model.forest, output, rows)
        np.testing.assert_array_equal(model.backend.run_rows(output, rows, None), expected, strict=True)
