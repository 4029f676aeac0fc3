"""Symmetric and other trees, as plain binary ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quickwood.forest import CategorySets, FeatureRule, Trees, assemble_trees
from quickwood.forest.arrays import Array, expect, offsets_of, owners_of, require_within
from quickwood.importers.catboost.columns import Columns
from quickwood.importers.catboost.stored import Stored
from quickwood.importers.nodes import Features, number_features, spread, swap_children

MAX_SYMMETRIC_DEPTH = 24  # CatBoost trains to 16.


class Nodes(NamedTuple):
    counts: Array
    if_failed: Array  # -1 at a leaf
    if_passed: Array
    test: Array  # For each split.
    leaf: Array  # For each leaf: its row of the values.


def trees_of(stored: Stored, columns: Columns, values: Array, n_trees: int) -> tuple[Trees, Features]:
    sizes = stored.tree_sizes.astype(np.int64)
    expect(
        np.all(sizes >= 0) and sizes.sum() == len(stored.tests), "the trees' sizes do not match their splits"
    )
    nodes = (_symmetric if stored.steps is None else _stepped)(stored, sizes[:n_trees])
    require_within(nodes.test, 0, len(columns.tests.column), "split")
    require_within(nodes.leaf, 0, len(values), "leaf")
    column, value, is_one_hot, missing_passes = (facts[nodes.test] for facts in columns.tests)
    is_split, n_derived = nodes.if_failed != -1, sum(lookup.width for lookup in columns.lookups)
    feature, features = number_features(column, FeatureRule.PLAIN, columns.n_columns + n_derived)
    # A set's members go left, and any other category, which is missing by then, goes right.
    left, right = swap_children(nodes.if_failed, nodes.if_passed, spread(is_one_hot, is_split, False))
    n_codes = int(value[is_one_hot].max(initial=-1)) + 1
    trees = assemble_trees(
        node_counts=nodes.counts,
        tree_output=np.zeros(n_trees, int),
        left=left,
        right=right,
        feature=spread(feature, is_split),
        threshold=spread(value, is_split),
        missing_left=spread(~(missing_passes | is_one_hot), is_split, False),
        leaf_value=values[nodes.leaf],
        leaf_id=nodes.leaf,
        category_set=spread(np.where(is_one_hot, value, -1).astype(np.int64), is_split),
        sets=CategorySets(np.arange(n_codes + 1), np.arange(n_codes)),
    )
    first = np.minimum.reduceat(trees.leaf_id, trees.first_leaf[trees.roots])
    cover = (
        _cover(trees, stored.leaf_weights[trees.leaf_id]) if len(stored.leaf_weights) == len(values) else None
    )
    return replace(trees, leaf_id=trees.leaf_id - first[owners_of(trees.leaf_counts)], cover=cover), features


def _symmetric(stored: Stored, depths: Array) -> Nodes:
    """A tree's last test is the top bit of its leaf's number, so it is the root. Nodes are in heap order."""
    expect(
        np.all(depths <= MAX_SYMMETRIC_DEPTH), f"a symmetric tree is deeper than {MAX_SYMMETRIC_DEPTH} levels"
    )
    expect((1 << depths).sum() <= len(stored.leaf_values), "the trees' leaves and values differ in number")
    counts = (2 << depths) - 1
    tree = owners_of(counts)
    place = np.arange(len(tree)) - offsets_of(counts)[tree]
    level = np.frexp(place + 1)[1] - 1
    is_split = level < depths[tree]
    test = stored.tests[(offsets_of(depths)[tree + 1] - 1 - level)[is_split]]
    return Nodes(
        counts, np.where(is_split, 2 * place + 1, -1), 2 * place + 2, test, np.arange((~is_split).sum())
    )


def _stepped(stored: Stored, sizes: Array) -> Nodes:
    """A stored node may be a split and one of its leaves at once, so each becomes two."""
    assert stored.steps is not None and stored.node_leaf is not None
    expect(
        len(stored.steps) == len(stored.node_leaf) == len(stored.tests),
        "a tree's node arrays differ in length",
    )
    tree = owners_of(sizes)
    steps, place = stored.steps[: len(tree)].astype(np.int64), np.arange(len(tree)) - offsets_of(sizes)[tree]
    children = np.full((len(tree), 2, 2), -1)
    has_split = steps.any(axis=1)
    children[has_split, 0] = (2 * (place[:, None] + steps) + (steps == 0))[has_split]
    if_failed, if_passed = children.reshape(-1, 2).T
    own_leaf = np.where(steps.all(axis=1), 0, stored.node_leaf[: len(tree)])
    test = stored.tests[: len(tree)][has_split]
    return Nodes(2 * sizes, if_failed, if_passed, test, np.repeat(own_leaf, 2)[if_failed == -1])


def _cover(trees: Trees, leaf_weights: Array) -> Array:
    cover = spread(leaf_weights, trees.is_leaf, 0)
    for splits in reversed(trees.levels):
        cover[splits] = cover[splits + 1] + cover[trees.right[splits]]
    return cover
