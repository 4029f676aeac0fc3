"""Lone trees, forests, bagging and gradient boosting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickwood.forest import Forest, Link, Reduction
from quickwood.forest.arrays import Array, require
from quickwood.importers.options import Rounds, count_rounds, refuse_rounds
from quickwood.importers.sklearn.conventions import boosting_link, labels_of
from quickwood.importers.sklearn.members import LeafValues, check_members, read_members, takes_missing


def read_tree(estimator: Any, rounds: Rounds) -> Forest:
    # A lone tree adds its leaf to nothing. Only -0.0 leaves every float as it is.
    return _read_average(estimator, [estimator], rounds, start=-0.0)


def read_forest(estimator: Any, rounds: Rounds) -> Forest:
    return _read_average(estimator, estimator.estimators_, rounds)


def read_bagging(estimator: Any, rounds: Rounds) -> Forest:
    members = estimator.estimators_

    def scattered(index: int, is_leaf: Array) -> Array:
        """A member whose sample lacked some classes has no values for them."""
        values = np.zeros((is_leaf.sum(), len(estimator.classes_)))
        values[:, members[index].classes_.astype(int)] = members[index].tree_.value[is_leaf, 0]
        return values

    leaf_values = scattered if hasattr(estimator, "classes_") else None
    return _read_average(estimator, members, rounds, leaf_values, estimator.estimators_features_)


def read_boosting(estimator: Any, rounds: Rounds) -> Forest:
    init = estimator.init_
    is_constant = type(init).__module__ == "sklearn.dummy" and init.strategy != "stratified"
    require(
        is_constant or isinstance(init, str),
        f"gradient boosting with init={type(init).__name__} is not supported; None and 'zero' are",
    )
    stages = estimator.estimators_[: count_rounds(rounds, len(estimator.estimators_))]
    check_members(members := stages.ravel())
    encoding, trees = read_members(
        estimator,
        members,
        lambda index, is_leaf: estimator.learning_rate * members[index].tree_.value[is_leaf, 0],
        allows_missing=False,
        tree_output=np.arange(stages.size) % stages.shape[1],
    )
    start = estimator._raw_predict_init(np.zeros((1, encoding.n_columns), np.float32))[0]
    link = boosting_link(estimator, zero_is_second_class=True)
    return Forest(encoding=encoding, trees=trees, reduction=Reduction(start), link=link)


def _read_average(
    estimator: Any,
    members: Sequence[Any],
    rounds: Rounds,
    leaf_values: LeafValues | None = None,
    columns: Sequence[Array] | None = None,
    start: float = 0.0,
) -> Forest:
    refuse_rounds(rounds, type(estimator).__name__)
    check_members(members)
    labels = labels_of(estimator)
    require(
        # Release 1.4 brought that attribute, and turned the counts in a classifier's leaves into shares.
        labels is None or hasattr(members[0], "monotonic_cst"),
        f"this {type(estimator).__name__} was fitted by a scikit-learn before 1.4, whose leaves later "
        "releases misread; fit it again",
    )
    widths = np.array(labels.n_classes if labels else [1] * members[0].n_outputs_)
    # A node's values are padded to (n_targets, most classes).
    in_use = np.arange(widths.max()) < widths[:, None]
    encoding, trees = read_members(
        estimator,
        members,
        leaf_values or (lambda index, is_leaf: members[index].tree_.value[is_leaf][:, in_use]),
        allows_missing=takes_missing(members),
        columns=columns,
    )
    reduction = Reduction(np.full(widths.sum(), start), divisor=len(members))
    return Forest(encoding=encoding, trees=trees, reduction=reduction, link=Link(labels=labels))
