"""How well a model predicts rows that it has not seen. Every figure counts each row by its weight."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickwood.errors import option
from quickwood.forest.arrays import Array
from quickwood.train.folds import deal_folds
from quickwood.train.from_file.examples import Examples

Fit = Callable[[Examples, str], tuple[Any, float]]  # From rows and a stage's name to an estimator and a time.


@dataclass(frozen=True)
class OutOfBag:
    oob_error: float | None = None  # The share of wrong labels, or else the root mean squared error.
    n_oob_rows: int = 0


@dataclass(frozen=True)
class CrossValidation:
    """A figure that does not apply is None."""

    n_folds: int
    cv_accuracy: float | None = None
    confusion_matrix: list[list[Any]] | None = None  # Counts of rows, or sums of their weights.
    cv_rmse: float | None = None
    cv_mae: float | None = None
    cv_r2: float | None = None
    cv_seconds: float | None = None
    testing_seconds: float | None = None


def out_of_bag_scores(estimator: Any, examples: Examples) -> OutOfBag:
    is_regression = examples.classes is None
    scores = getattr(estimator, "oob_prediction_" if is_regression else "oob_decision_function_", None)
    if scores is None or not (known := ~np.isnan(scores.reshape(len(scores), -1)[:, 0])).any():
        return OutOfBag()
    weights = _weights(examples)[known]
    if is_regression:
        error = _root_mean_square((scores - examples.y)[known], weights)
    else:
        error = float(np.average((scores.argmax(axis=1) != examples.y)[known], weights=weights))
    return OutOfBag(error, int(known.sum()))


def cross_validate(fit: Fit, examples: Examples, n_folds: int, seed: int) -> CrossValidation:
    """Predict each row from the other folds, and score all of those predictions together."""
    y, classes = examples.y, examples.classes
    if n_folds > len(y):
        n_folds = len(y) if len(y) > 1 else 0
        warnings.warn(
            "there are fewer rows than folds, so " + option("folds") + f" is taken as {n_folds}", stacklevel=1
        )
    if not n_folds:
        return CrossValidation(0)
    folds = deal_folds(np.zeros(len(y)) if classes is None else y, _weights(examples), n_folds, seed)
    predicted, testing_seconds, start = np.empty_like(y), 0.0, time.perf_counter()
    for fold in range(n_folds):
        is_held_out = folds == fold
        if np.ptp(y[~is_held_out]) == 0:  # With one class left there is nothing to fit.
            predicted[is_held_out] = y[~is_held_out][0]
            continue
        estimator, _ = fit(examples.only(~is_held_out), f"fold {fold + 1} of {n_folds}")
        rows = examples.features.filter(is_held_out)
        estimator.predict(rows)  # The first call builds the engine, which on a small file dwarfs the rest.
        testing_start = time.perf_counter()
        results = estimator.predict(rows)
        testing_seconds += time.perf_counter() - testing_start
        predicted[is_held_out] = results if classes is None else np.searchsorted(classes, results)
        del estimator  # Before the next one is grown.
    timed = CrossValidation(n_folds, cv_seconds=time.perf_counter() - start, testing_seconds=testing_seconds)
    if classes is None:
        return _with_errors(timed, y, predicted, _weights(examples))
    counts = np.bincount(y * len(classes) + predicted, examples.weights, len(classes) ** 2)
    matrix = counts.reshape(len(classes), len(classes))
    return replace(timed, cv_accuracy=float(matrix.trace() / matrix.sum()), confusion_matrix=matrix.tolist())


def _with_errors(timed: CrossValidation, y: Array, predicted: Array, weights: Array) -> CrossValidation:
    error = _root_mean_square(predicted - y, weights)
    spread = _root_mean_square(y - np.average(y, weights=weights), weights)
    return replace(
        timed,
        cv_rmse=error,
        cv_mae=float(np.average(np.abs(predicted - y), weights=weights)),
        cv_r2=1 - (error / spread) ** 2 if np.ptp(y) else None,
    )


def _root_mean_square(errors: Array, weights: Array) -> float:
    scale = np.abs(errors).max() or 1  # So that no square overflows.
    return float(scale * np.sqrt(np.average((errors / scale) ** 2, weights=weights)))


def _weights(examples: Examples) -> Array:
    return np.ones(len(examples.y)) if examples.weights is None else examples.weights
