"""The two measures that scikit-learn's estimators give as `score`, without scikit-learn."""

from numbers import Number
from typing import Any

import numpy as np

from quickwood.errors import InputError, option
from quickwood.forest.arrays import Array


def accuracy(labels: Array, y: Any, sample_weight: Any) -> float:
    """Return the share of rows in which every target is right. `labels` is (n_rows, n_targets)."""
    truth = _targets(y, labels)
    if truth.dtype.kind == "O":
        has_gaps = any(it is None or (isinstance(it, float) and np.isnan(it)) for it in truth.flat)
    else:
        has_gaps = truth.dtype.kind == "f" and bool(np.isnan(truth).any())
    if has_gaps:
        raise InputError("y has missing values; leave those rows out")
    is_fractional = truth.dtype.kind == "f" and (truth % 1).any()
    if _kinds(truth) != _kinds(labels) or (is_fractional and labels.dtype.kind != "f"):
        raise InputError(
            f"y is not of the model's kind of label, such as {labels[0].tolist()[0]!r}; "
            "write it as in classes_"
        )
    return float(np.average((truth == labels).all(axis=1), weights=_weights(sample_weight, len(truth))))


def r_squared(predicted: Array, y: Any, sample_weight: Any) -> float:
    """Return the mean over the outputs of the share of variance explained."""
    truth = _numbers(_targets(y, predicted), "y")
    weights = _weights(sample_weight, len(truth))
    if len(truth) < 2:
        raise InputError("R² needs at least two rows; give more")
    error = weights @ (truth - predicted) ** 2
    spread = weights @ (truth - np.average(truth, axis=0, weights=weights)) ** 2
    # As in scikit-learn, a constant target scores 1 if it is met and otherwise 0.
    return float(np.mean(1 - np.divide(error, spread, out=1.0 * (error != 0), where=spread != 0)))


def _targets(y: Any, predicted: Array) -> Array:
    given = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    truth = given.reshape(-1, 1) if given.ndim < 2 else given
    if truth.shape != predicted.shape:
        raise InputError(
            f"y has the shape {given.shape}, and the predictions {predicted.shape}; "
            "give a value for each row and target"
        )
    return truth


def _kinds(labels: Array) -> set[type]:
    """A number never equals a text, so a mix would score 0 with no sign of the mistake."""
    types = set(map(type, labels.flat if labels.dtype.kind == "O" else labels.flat[:1]))
    return {
        Number if issubclass(it, Number | np.bool_) else str if issubclass(it, str) else object
        for it in types
    }


def _weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _numbers(sample_weight, option("sample_weight"))
    if weights.shape != (n_rows,) or not weights.sum():
        raise InputError(
            option("sample_weight") + f" needs {n_rows} numbers, one for each row, whose sum is not 0"
        )
    return weights


def _numbers(values: Any, name: str) -> Array:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise InputError(name + " has values that are not finite numbers; leave those rows out")
    return numbers
