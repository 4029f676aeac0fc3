"""What each LightGBM objective means: its link and its labels."""

import math

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest import Function, Labels, Link
from quickwood.forest.arrays import require
from quickwood.importers.document import require_known

FUNCTIONS = {
    "binary": Function.SIGMOID,
    "cross_entropy": Function.SIGMOID,
    "cross_entropy_lambda": Function.SOFTPLUS,
    "custom": Function.IDENTITY,
    "fair": Function.IDENTITY,
    "gamma": Function.EXP,
    "huber": Function.IDENTITY,
    "lambdarank": Function.IDENTITY,
    "mape": Function.IDENTITY,
    "multiclass": Function.SOFTMAX,
    "multiclassova": Function.SIGMOID,
    "poisson": Function.EXP,
    "quantile": Function.IDENTITY,
    "rank_xendcg": Function.IDENTITY,
    "regression": Function.IDENTITY,
    "regression_l1": Function.IDENTITY,
    "tweedie": Function.EXP,
    "xentlambda": Function.SOFTPLUS,  # Format v2's names for the cross-entropies.
    "xentropy": Function.SIGMOID,
}
CLASSIFYING = ("binary", "multiclass", "multiclassova")


def link_of(objective: str, settings: list[str], n_outputs: int) -> Link:
    """Return the link that a `Booster` predicts with. `settings` are such as "sqrt" and "sigmoid:1"."""
    require(
        objective in FUNCTIONS,
        f"the LightGBM objective {objective!r} is not supported; upgrade quickwood, or train with another",
    )
    function = FUNCTIONS[objective]
    values = dict(setting.partition(":")[::2] for setting in settings if setting)
    require_known(values, ("num_class", "sigmoid", "sqrt"), "the objective")
    if function is Function.IDENTITY and "sqrt" in values:
        return Link(Function.SIGNED_SQUARE)
    if objective not in CLASSIFYING:
        return Link(function)
    labels = Labels(classes=(np.arange(2 if objective == "binary" else n_outputs),), predict_dtype=None)
    scale = _read_slope(values.get("sigmoid", "")) if function is Function.SIGMOID else 1.0
    return Link(function, scale=scale, labels=labels)


def _read_slope(text: str) -> float:
    try:
        if 0 < (slope := float(text)) < math.inf:
            return slope
    except ValueError:
        pass
    raise DamageError(f"the objective's sigmoid is {text!r}, not a positive number")
