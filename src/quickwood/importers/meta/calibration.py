"""`CalibratedClassifierCV`: a calibrator after each fold's classifier, and the mean of the folds.

scikit-learn 1.10 prefers a classifier's probabilities to its decision function, and gives a sigmoid their
log-odds. A fitted object does not record this, and predicts as the installed release does.
"""

from functools import partial
from typing import Any

import numpy as np

from quickwood.forest import Composite, Function, Link, Output
from quickwood.forest.arrays import FLOAT64, Array, require
from quickwood.forest.formulas import Interpolation
from quickwood.forest.joining import Builder, Included, side_by_side
from quickwood.importers.meta.members import (
    BOTH_CLASSES,
    WholeModels,
    Wrapper,
    first_method,
    labels_of,
    mean_raw,
    numbered,
    origin_of,
    response,
)
from quickwood.importers.releases import is_at_least

METHODS = "decision_function", "predict_proba"
LEAST_PROBABILITY = 1e-12  # Before 1.10, temperature scaling adds this and then takes a logarithm.


def read(source: Any) -> Wrapper:
    folds = source.calibrated_classifiers_
    for fold in folds:
        require(
            fold.method in ("sigmoid", "isotonic", "temperature"),
            f"calibration by {fold.method!r} is not supported; use 'sigmoid', 'isotonic' or 'temperature'",
        )
    members = numbered("calibrated_classifiers_", [fold.estimator for fold in folds])
    return Wrapper(members, partial(_join, source))


def _join(source: Any, models: WholeModels) -> Composite:
    builder, members = side_by_side(models, "calibrated classifier")
    folds = zip(source.calibrated_classifiers_, members, strict=True)
    parts = [_calibrated(builder, fold, member) for fold, member in folds]
    keeps_dtype = _takes_log_odds() and source.calibrated_classifiers_[0].method == "temperature"
    dtype = members[0].model.score_dtype if keeps_dtype else FLOAT64
    scores = builder.mean(parts, dtype=dtype) if len(parts) > 1 else parts[0]
    link = Link(labels=labels_of(source))
    return builder.finish(scores, link, origin_of(source), dtype=dtype, raw=mean_raw(builder, members))


def _takes_log_odds() -> bool:
    return is_at_least("sklearn", 1, 10)


def _short_of_certainty(function: Function, dtype: np.dtype[Any]) -> Link:
    margin = float(np.finfo(dtype).eps)
    return Link(function, lowest=margin, highest=1 - margin)


def _calibrated(builder: Builder, fold: Any, member: Included) -> Array:
    """Return the probability of each class."""
    method = first_method(fold.estimator, *(reversed(METHODS) if _takes_log_odds() else METHODS))
    given = response(builder, member, method)
    if method == "predict_proba" and len(fold.estimator.classes_) == 2:
        given = given[1:]
    if fold.method == "temperature":
        return _at_temperature(builder, given, member, method, float(fold.calibrators[0].beta_))
    if fold.method == "sigmoid":
        if method == "predict_proba" and _takes_log_odds():
            dtype = member.model.score_dtype
            given = builder.linked(given, _short_of_certainty(Function.LOGIT, dtype), dtype=dtype)
        slopes, offsets = -np.array([(it.a_, it.b_) for it in fold.calibrators], np.float64).T
        shares = builder.linked(builder.scaled(given, slopes, offsets), Link(Function.SIGMOID))
    else:
        pairs = zip(given, fold.calibrators, strict=True)
        shares = np.concatenate([builder.add(_isotonic(slot, it)) for slot, it in pairs])
    classes = fold.classes.tolist()
    if len(classes) == 2:
        return builder.linked(shares, BOTH_CLASSES, Output.PROBABILITIES)
    if len(shares) < len(classes):  # The fold never saw some class.
        own = dict(zip(fold.estimator.classes_.tolist(), shares, strict=False))
        shares = builder.scaled(
            np.array([own.get(name, shares[0]) for name in classes]), [name in own for name in classes]
        )
    return builder.linked(shares, Link(Function.NORMALIZE))


def _isotonic(slot: int, calibrator: Any) -> Interpolation:
    x, y = calibrator.X_thresholds_.copy(), calibrator.y_thresholds_.copy()
    return Interpolation(inputs=np.array([slot]), dtype=x.dtype, x=x, y=y[:, None])


def _at_temperature(builder: Builder, given: Array, member: Included, method: str, beta: float) -> Array:
    model, dtype = member.model, member.model.score_dtype
    if method == "predict_proba":
        if len(given) == 1:
            given = builder.linked(given, BOTH_CLASSES, Output.PROBABILITIES, dtype)
        if _takes_log_odds():
            given = builder.linked(given, _short_of_certainty(Function.LOG, dtype))
        else:
            # It takes logarithms only if every row of a batch adds up to 1.
            require(
                len(given) == 2 or model.link.function is not Function.SIGMOID,
                f"the probabilities of {model.origin} do not add up to 1, so what temperature scaling makes "
                "of a row depends on its batch; calibrate with 'sigmoid' or 'isotonic'",
            )
            given = builder.linked(builder.scaled(given, 1, LEAST_PROBABILITY, dtype), Link(Function.LOG))
    elif len(given) == 1:
        given = builder.scaled(np.repeat(given, 2), [-1, 1])
    return builder.linked(given, Link(Function.SOFTMAX, scale=beta), dtype=dtype)
