"""The orders in which a tree sees each feature's bins. `growth` says what a view is.

A tree orders a nominal feature's categories, with missing as one more, by the mean target of its own bag's
rows, so out-of-bag rows play no part. With two classes or one target, the best division of the categories
at the root is a cut in that order. More classes each get a random score, which differs from tree to tree.
"""

from functools import cache

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import Native
from quickwood.jit.target import Target, default_target
from quickwood.train.growth import Growth
from quickwood.train.randomness import Purpose, draws

MISSING_LAST = np.arange(256).astype(np.uint8)
MISSING_FIRST = np.roll(MISSING_LAST, -1)


def row_scores(growth: Growth, tree: int) -> Array:
    """Return the int64 by whose weighted mean this tree orders categories."""
    target = growth.targets.reshape(-1, growth.n_targets)[:, tree % growth.n_targets]
    if growth.is_regression:
        return target
    bits = draws(growth.bagging.key(tree, Purpose.CLASS_SCORES), growth.n_channels)
    scores: Array = (bits >> 44).astype(np.int64)[target]
    return scores


def category_ranks(
    growth: Growth, tree: int, bag_weights: Array, moved: tuple[Array, Array] | None = None
) -> Array:
    """Return the rank of each bin of each nominal feature: uint8 (n_nominal_features, 256).

    `moved` has `Bins.values_at` some places, and those places, to read instead of `Bins.values`.
    """
    weights, sums = np.zeros((2, len(growth.bins.category_bins), 256), np.int64)
    if not growth.bins.category_bins:
        return weights.astype(np.uint8)
    rows = np.flatnonzero(bag_weights > 0)
    own_weights = bag_weights[rows].astype(np.int64)
    amounts = own_weights * row_scores(growth, tree)[rows]
    features = np.array(list(growth.bins.category_bins))
    values, rows = (growth.bins.values, rows) if moved is None else (moved[0], moved[1][rows])
    _sum_kernel(default_target())(
        values,
        values.shape[1],
        features,
        len(features),
        rows,
        len(rows),
        own_weights,
        amounts,
        weights,
        sums,
    )
    return rank_by_mean(growth, tree, weights, sums)


@cache
def _sum_kernel(target: Target) -> Native:
    """Adds each listed row's weight and amount to its bin of each listed feature."""
    kernel = Kernel("sum_categories", target)
    bins, row_bytes = kernel.pointer_argument(read_only=True), kernel.argument(np.int64)
    features, n_features = kernel.pointer_argument(np.int64, read_only=True), kernel.argument(np.int64)
    rows, n_rows = kernel.pointer_argument(np.int64, read_only=True), kernel.argument(np.int64)
    row_weights, amounts, weights, sums = (kernel.pointer_argument(np.int64) for _ in range(4))
    for index in kernel.range(n_rows):
        row, weight, amount = bins + rows[index] * row_bytes, row_weights[index], amounts[index]
        for position in kernel.range(n_features):
            slot = position * 256 + row[features[position]].to(np.int64)
            weights[slot] += weight
            sums[slot] += amount
    return Native(compiler.load(kernel.finish(n_rows)))


def rank_by_mean(growth: Growth, tree: int, weights: Array, sums: Array) -> Array:
    """Rank bins by `sums / weights`, with ties in a random order. An empty bin takes the mean of all."""
    overall = sums.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    means = np.where(weights > 0, sums / np.maximum(weights, 1), overall)
    ties = draws(growth.bagging.key(tree, Purpose.CATEGORY_TIES), means.size).reshape(means.shape)
    ranks: Array = np.lexsort((ties, means)).argsort().astype(np.uint8)
    return ranks


def view_ranks(growth: Growth, nominal_ranks: Array) -> Array:
    """Return the rank of each bin in each view: uint8 (n_views, 256)."""
    first = growth.first_view
    ranks = np.tile(MISSING_FIRST, (first[-1], 1))
    ranks[first[:-1]] = MISSING_LAST
    ranks[first[list(growth.bins.category_bins)]] = nominal_ranks
    return ranks
