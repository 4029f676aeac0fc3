"""`CalibratedClassifierCV`: a calibrator after each fold's classifier, and the mean of the folds."""

from functools import partial
from typing import Any

import numpy as np

from quickwood.forest import Composite, Function, Link, Output
from quickwood.forest.arrays import Array, require
from quickwood.forest.formulas import Interpolation
from quickwood.forest.joining import Builder, Included, side_by_side
from quickwood.importers.meta.members import (
    BOTH_CLASSES,
    Models,
    Wrapper,
    first_method,
    labels_of,
    mean_raw,
    numbered,
    origin_of,
    response,
)

LEAST_PROBABILITY = 1e-12  # What temperature scaling adds before it takes a logarithm.


def read(source: Any) -> Wrapper:
    folds = source.calibrated_classifiers_
    for fold in folds:
        require(
            fold.method in ("sigmoid", "isotonic", "temperature"),
            f"calibration by {fold.method!r} is not supported; use 'sigmoid', 'isotonic' or 'temperature'",
        )
    members = numbered("calibrated_classifiers_", [fold.estimator for fold in folds])
    return Wrapper(members, partial(_join, source))


def _join(source: Any, models: Models) -> Composite:
    builder, members = side_by_side(models, "calibrated classifier")
    folds = zip(source.calibrated_classifiers_, members, strict=True)
    parts = [_calibrated(builder, fold, member) for fold, member in folds]
    scores = builder.mean(parts) if len(parts) > 1 else parts[0]
    link = Link(labels=labels_of(source))
    return builder.finish(scores, link, origin_of(source), raw=mean_raw(builder, members))


def _calibrated(builder: Builder, fold: Any, member: Included) -> Array:
    """Return the probability of each class."""
    method = first_method(fold.estimator, "decision_function", "predict_proba")
    given = response(builder, member, method)
    if method == "predict_proba" and len(fold.estimator.classes_) == 2:
        given = given[1:]
    if fold.method == "temperature":
        return _at_temperature(builder, given, member, method, float(fold.calibrators[0].beta_))
    if fold.method == "sigmoid":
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
        # scikit-learn takes logarithms only if every row of a batch adds up to 1.
        require(
            len(given) == 1 or model.link.function is not Function.SIGMOID,
            f"the probabilities of {model.origin} do not add up to 1, so what temperature scaling makes of "
            "a row depends on its batch; calibrate with 'sigmoid' or 'isotonic'",
        )
        if len(given) == 1:
            given = builder.linked(given, BOTH_CLASSES, Output.PROBABILITIES, dtype)
        given = builder.linked(builder.scaled(given, 1, LEAST_PROBABILITY, dtype), Link(Function.LOG))
    elif len(given) == 1:
        given = builder.scaled(np.repeat(given, 2), [-1, 1])
    return builder.linked(given, Link(Function.SOFTMAX, scale=beta), dtype=dtype)
