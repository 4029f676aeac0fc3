"""Shapley values from their definition, by trying every coalition of columns."""

from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd

from quickwood.forest import Output, Rows, reference


def raw_scores(forest, X):
    return reference.predict(forest, Output.RAW, Rows.of_array(X)).reshape(len(X), -1)


def by_cover(forest, X):
    """Return the game in which an unknown column goes both ways, by cover."""
    trees, features = forest.trees, reference.encode(forest, X, Rows.of_array(X))

    def expected(node, known):
        if trees.is_leaf[node]:
            return trees.leaf_value[trees.first_leaf[node]].astype(float)
        left, right, values = node + 1, trees.right[node], features[:, [trees.feature[node]]]
        if known[forest.encoding.feature_column[trees.feature[node]]]:
            tested = trees.category_set[node]
            passes = np.isin(values, trees.sets[tested]) if tested >= 0 else values <= trees.threshold[node]
            share = np.where(np.isnan(values), trees.missing_left[node], passes).astype(float)
        else:
            total = trees.cover[left] + trees.cover[right]
            share = trees.cover[left] / total if total else 0.5
        return share * expected(left, known) + (1 - share) * expected(right, known)

    def worth(known):
        sums = np.tile(forest.reduction.start.astype(float), (len(X), 1))
        for root, first in zip(trees.roots, trees.tree_output, strict=True):
            sums[:, first : first + trees.leaf_width] += expected(root, known)
        return forest.reduction.adjusted(sums)

    return worth


def against(forest, X, background):
    """Return the game in which an unknown column comes from each background row."""

    def worth(known):
        mixed = np.where(known, X[:, None], background).reshape(-1, X.shape[1])
        return raw_scores(forest, mixed).reshape(len(X), len(background), -1).mean(axis=1)

    return worth


def mixing(predict, rows, background):
    """Return the game in which the source itself is given unknown columns from each background row."""
    coalitions = list(product((False, True), repeat=rows.shape[1]))
    known, row, other = np.indices((len(coalitions), len(rows), len(background))).reshape(3, -1)
    both = pd.concat([rows, background], ignore_index=True)
    chosen = np.where(np.array(coalitions)[known], row[:, None], len(rows) + other[:, None])
    mixed = pd.DataFrame(
        {name: both[name].take(at).set_axis(range(len(at))) for name, at in zip(both, chosen.T, strict=True)}
    )
    scores = predict(mixed).reshape(len(coalitions), len(rows), len(background), -1).mean(axis=2, dtype=float)
    return lambda known: scores[coalitions.index(tuple(known))]


def shapley(worth, n):
    """Return the base, the values and the interactions, each with an axis of outputs."""
    table = {known: worth(np.array(known)) for known in product((False, True), repeat=n)}
    base = table[(False,) * n]
    values, pairs = np.zeros((len(base), n, base.shape[1])), np.zeros((len(base), n, n, base.shape[1]))
    for known, without in table.items():

        def adding(*players, known=known):
            return table[tuple(is_in or at in players for at, is_in in enumerate(known))]

        size, absent = sum(known), [at for at in range(n) if not known[at]]
        for i in absent:
            values[:, i] += factorial(size) * factorial(n - size - 1) / factorial(n) * (adding(i) - without)
        for i, j in combinations(absent, 2):
            weight = factorial(size) * factorial(n - size - 2) / factorial(n - 1) / 2
            pairs[:, [i, j], [j, i]] += weight * (adding(i, j) - adding(i) - adding(j) + without)[:, None]
    pairs[:, range(n), range(n)] = values - pairs.sum(axis=2)
    return base, values, pairs
