"""`class_weight`, as a weight for each row. With several targets, it is the product of theirs."""

import reprlib
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from quickwood.errors import OptionError, option
from quickwood.forest.arrays import Array
from quickwood.train.bagging import MOST_WEIGHT, Bagging, whole_weights

GIVEN = option("class_weight")


def with_class_weights(given: Any, classes: list[Array], y: Array, weights: Array | None) -> Array | None:
    """`y` has each row's position among each target's classes: (n_rows, n_targets)."""
    if given is None:
        return weights
    if isinstance(given, str) and given in ("balanced", "balanced_subsample"):
        combined = _balanced(y, weights)
    else:
        listed = [given] if isinstance(given, dict) else given
        if not (isinstance(listed, list) and all(isinstance(own, dict) for own in listed)):
            raise OptionError(
                GIVEN + f" must be 'balanced', 'balanced_subsample' or a dict for each target, not {given!r}"
            )
        if len(listed) != len(classes):
            raise OptionError(
                GIVEN + f" must be a list with a dict for each of the {len(classes)} targets, "
                f"and has {len(listed)}"
            )
        combined = np.ones(len(y)) if weights is None else weights.copy()
        for own, names, target in zip(listed, classes, y.T, strict=True):
            combined *= _listed(own, names.tolist())[target]
    if not (np.all(np.isfinite(combined) & (combined >= 0)) and combined.any()):
        raise OptionError(GIVEN + " must be finite and not negative, and leave some row a weight")
    return combined


def _balanced(y: Array, weights: Array | None) -> Array:
    combined = np.ones(len(y)) if weights is None else weights.astype(np.float64)
    for target in y.T:
        totals = np.bincount(target, weights)
        combined *= (totals.sum() / (len(totals) * np.where(totals > 0, totals, np.inf)))[target]
    return combined


def _listed(listed: dict[Any, float], classes: list[Any]) -> Array:
    """scikit-learn's rule. Its own function takes the class "1" for the number, and cannot find it."""
    # A fold may lack a class, so a spare key is a mistake only if some class has none.
    if (unknown := [key for key in listed if key not in classes]) and set(classes) - set(listed):
        raise OptionError(GIVEN + f" names {unknown[0]!r}, and the classes are {reprlib.repr(classes)}")
    if wrong := [weight for weight in listed.values() if not isinstance(weight, Number | np.bool_)]:
        raise OptionError(GIVEN + f" must give each class a number, not {reprlib.repr(wrong[0])}")
    by_class = np.array([listed.get(label, 1) for label in classes], np.float64)
    return np.where(by_class < 0, np.nan, by_class)  # Two negative weights must not pass as their product.


@dataclass(frozen=True, eq=False, kw_only=True)
class BalancedBagging(Bagging):
    """Weights that balance each of several targets within each bag."""

    targets: Array

    @property
    def most_weight(self) -> int:
        return MOST_WEIGHT

    def weights(self, tree: int) -> Array:
        return whole_weights(_balanced(self.targets, super().weights(tree)), drawn=False).astype(np.int32)
