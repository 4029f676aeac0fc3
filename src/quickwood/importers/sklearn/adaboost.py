"""AdaBoost: a weighted vote of classes, or a weighted median of numbers."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Combination, Forest, Function, Link, Reduction
from quickwood.forest.arrays import Array, require
from quickwood.importers.options import Rounds, count_rounds
from quickwood.importers.sklearn.conventions import labels_of
from quickwood.importers.sklearn.members import check_members, read_members


def read_vote(estimator: Any, rounds: Rounds) -> Forest:
    # Before 1.6 it was the default, and it adds logarithms of probabilities.
    require(
        getattr(estimator, "algorithm", "") != "SAMME.R",
        "algorithm='SAMME.R' is not supported; fit with algorithm='SAMME'",
    )
    members, weights, labels = _members(estimator, rounds), estimator.estimator_weights_, labels_of(estimator)
    n_classes = len(estimator.classes_)
    if labels is None or n_classes < 2:
        raise ModelError(f"this {type(estimator).__name__} was fitted on one class; fit it on two or more")

    def votes(index: int, is_leaf: Array) -> Array:
        member, weight = members[index], weights[index]
        chosen = member.classes_[member.tree_.value[is_leaf, 0].argmax(axis=1)]
        vote: Array = np.where(chosen[:, None] == estimator.classes_, weight, -1 / (n_classes - 1) * weight)
        return vote if n_classes > 2 else vote[:, 1:] - vote[:, :1]

    encoding, trees = read_members(estimator, members, votes, allows_missing=False)
    # A staged prediction adds the weights one by one, and the whole model adds them pairwise.
    is_whole = len(members) == len(estimator.estimators_)
    total = weights.sum() if is_whole else np.cumsum(weights)[len(members) - 1]
    link = Link(
        Function.SOFTMAX if n_classes > 2 else Function.SIGMOID,
        scale=1 / (n_classes - 1),
        labels=replace(labels, from_raw=True, threshold=0.0, has_decision_function=True),
    )
    reduction = Reduction(np.zeros(trees.leaf_width), divisor=float(total))
    return Forest(encoding=encoding, trees=trees, reduction=reduction, link=link)


def read_median(estimator: Any, rounds: Rounds) -> Forest:
    members = _members(estimator, rounds)
    encoding, trees = read_members(
        estimator,
        members,
        lambda index, is_leaf: members[index].tree_.value[is_leaf, 0],
        allows_missing=False,
    )
    weights = estimator.estimator_weights_[: len(members)]
    reduction = Reduction(np.zeros(1), combination=Combination.MEDIAN, weights=weights)
    return Forest(encoding=encoding, trees=trees, reduction=reduction, link=Link())


def _members(estimator: Any, rounds: Rounds) -> Any:
    members = estimator.estimators_[: count_rounds(rounds, len(estimator.estimators_))]
    check_members(members)
    return members
