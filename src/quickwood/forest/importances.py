"""How much each column matters to a forest, as `feature_importances_` reports it."""

import numpy as np

from quickwood.forest.arrays import Array, expect
from quickwood.forest.composite import Composite
from quickwood.forest.forest import Forest
from quickwood.forest.trees import Trees


def importances_of(forest: Forest | Composite) -> Array:
    """Return a new float64 `(n_columns,)`: the source's own numbers, on its scale, or `variance_shares`."""
    if isinstance(forest, Composite):
        parts = [forest.by_input_column(member, importances_of(member.forest)) for member in forest.members]
        return parts[0] if len(parts) == 1 else as_shares(np.sum([*map(as_shares, parts)], axis=0))
    if forest.importances is None:
        return variance_shares(forest)
    expect(len(forest.importances) == forest.encoding.n_columns, "the importances do not match the columns")
    return forest.importances.copy()


@np.errstate(all="ignore")
def variance_shares(forest: Forest) -> Array:
    """Return each column's share of the variance among the leaves' values that its splits account for."""
    encoding, trees = forest.encoding, forest.trees
    splits = np.flatnonzero(~trees.is_leaf)
    gains = np.nan_to_num(_gains(trees, splits), posinf=0)
    totals = np.zeros(encoding.n_columns + encoding.n_derived)
    np.add.at(totals, encoding.feature_column[trees.feature[splits]], gains)
    for derived in range(encoding.n_columns, len(totals)):
        sources = encoding.sources_of(derived)
        totals[sources] += totals[derived] / len(sources)
    return as_shares(totals[: encoding.n_columns])


def as_shares(totals: Array) -> Array:
    """Scale to a sum of 1, unless all are zero."""
    shares: Array = totals / (totals.sum() or 1)
    return shares


def _gains(trees: Trees, splits: Array) -> Array:
    """Return by how much each split lowers the weighted sum of squares of the leaves below it."""
    weight = _subtree_sums(trees, 1.0 if trees.cover is None else trees.cover[trees.is_leaf].clip(min=0))
    left, right = splits + 1, trees.right[splits]
    distance = np.zeros(len(splits))
    for values in trees.leaf_value.T:
        mean = _subtree_sums(trees, weight[trees.is_leaf] * values) / weight
        distance += (mean[left] - mean[right]) ** 2
    gains: Array = weight[left] * weight[right] / weight[splits] * distance
    return gains


def _subtree_sums(trees: Trees, at_leaves: Array | float) -> Array:
    sums = np.zeros(trees.n_nodes)
    sums[trees.is_leaf] = at_leaves
    for splits in reversed(trees.levels):
        sums[splits] = sums[splits + 1] + sums[trees.right[splits]]
    return sums
