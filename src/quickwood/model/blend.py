"""`quickwood.Blend`: the weighted mean of models, as a source to compile."""

from collections.abc import Sequence

import numpy as np

from quickwood.errors import ModelError


class Blend:
    """The weighted mean of classifiers' probabilities, or of regressors' predictions, in float64.

    `predict` gives a classifier's likeliest label. If no member's `predict` gives labels, as a booster's
    does not, it gives the mean of the probabilities.

    Args:
        models: A list of whatever `quickwood.compile` takes, all fitted on the same columns and classes.
        weights: One for each model. They need not add up to 1. None: equal weights.
    """

    __module__ = "quickwood"  # The name that pickles use.

    def __init__(self, models: Sequence[object], weights: Sequence[float] | None = None) -> None:
        # Not any sequence: a path is one, and so, nearly, is a scikit-learn forest.
        if not isinstance(models, list | tuple) or not models:
            raise ModelError("a blend takes a list of one or more models: Blend([a, b])")
        self.models = tuple(models)
        self.weights = None if weights is None else _checked(weights, len(models))

    def __repr__(self) -> str:
        return f"<quickwood.Blend: {len(self.models)} models>"


def _checked(weights: Sequence[float], n_models: int) -> tuple[float, ...]:
    try:
        numbers = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape != (n_models,) or not (np.all(numbers >= 0) and 0 < numbers.sum() < np.inf):
        raise ModelError(
            f"a blend of {n_models} models takes {n_models} finite weights, none negative and not all zero"
        )
    return tuple(numbers.tolist())
