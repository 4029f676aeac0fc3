"""LightGBM's trees. Splits and leaves are numbered apart, and a negative child c is leaf ~c."""

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest import CategorySets, FeatureRule, LinearLeaves, Trees, assemble_trees
from quickwood.forest.arrays import Array, expect, offsets_of, owners_of, ranges
from quickwood.importers.document import unknown_field
from quickwood.importers.lightgbm.text import Block, join
from quickwood.importers.nodes import Features, number_features, spread

# The bits of `decision_type`: two flags, and then which values are missing.
CATEGORICAL, DEFAULT_LEFT, MISSING_SHIFT = 1, 2, 2
NOTHING_IS_MISSING, ZERO_IS_MISSING, NAN_IS_MISSING = range(3)
WORD_BITS = 32


def read_trees(trees: list[Block], n_columns: int, n_outputs: int) -> tuple[Trees, Features]:
    """Return the trees and their features."""
    leaf_counts = np.array([tree.count("num_leaves") for tree in trees])
    expect(np.all(leaf_counts > 0), "a tree has no leaves")
    split_counts = leaf_counts - 1
    leaf_value = join(trees, "leaf_value", leaf_counts, float)
    threshold = join(trees, "threshold", split_counts, float)
    decision = join(trees, "decision_type", split_counts, int)
    missing_type = decision >> MISSING_SHIFT
    if (unknown := np.flatnonzero((decision < 0) | (missing_type > NAN_IS_MISSING))).size:
        owner = trees[owners_of(split_counts)[unknown[0]]]
        raise unknown_field(f"decision_type={decision[unknown[0]]}", owner.name)

    tests_set = decision & CATEGORICAL != 0
    category_set, sets = _category_sets(trees, owners_of(split_counts), tests_set, threshold)
    # Where training saw nothing missing, NaN is read as zero.
    missing_left = np.where(missing_type == NOTHING_IS_MISSING, threshold >= 0, decision & DEFAULT_LEFT != 0)
    rules = np.select(
        [tests_set, missing_type == ZERO_IS_MISSING],
        [FeatureRule.TRUNCATED, FeatureRule.ZERO_IS_MISSING],
        FeatureRule.PLAIN,
    )

    linear = _linear_leaves(trees, leaf_counts, leaf_value)
    term_columns = np.zeros(0, int) if linear is None else linear.feature
    feature, features = number_features(
        np.concatenate([join(trees, "split_feature", split_counts, int), term_columns]),
        np.concatenate([rules, np.full(len(term_columns), FeatureRule.PLAIN)]),
        n_columns,
    )
    if linear is not None:
        linear = LinearLeaves(
            constant=linear.constant, start=linear.start, feature=feature[len(rules) :], weight=linear.weight
        )

    # Each tree's nodes are its splits and then its leaves.
    is_split = np.repeat(np.tile([True, False], len(trees)), np.stack([split_counts, leaf_counts], 1).ravel())
    assembled = assemble_trees(
        node_counts=split_counts + leaf_counts,
        tree_output=np.arange(len(trees)) % n_outputs,
        left=spread(_children(trees, "left_child", split_counts), is_split),
        right=spread(_children(trees, "right_child", split_counts), is_split),
        feature=spread(feature[: len(rules)], is_split),
        threshold=spread(threshold, is_split),
        missing_left=spread(missing_left & ~tests_set, is_split, False),
        leaf_value=leaf_value[:, None],
        leaf_id=ranges(np.zeros_like(leaf_counts), leaf_counts),
        cover=_cover(trees, leaf_counts, is_split),
        category_set=spread(category_set, is_split),
        sets=sets,
        linear=linear,
    )
    return assembled, features


def _children(trees: list[Block], key: str, split_counts: Array) -> Array:
    children, tree_of = join(trees, key, split_counts, int), owners_of(split_counts)
    n_splits = split_counts[tree_of]
    outside = np.flatnonzero((children >= n_splits) | (~children > n_splits))
    if outside.size:
        raise DamageError(f"tree {tree_of[outside[0]]}: child {children[outside[0]]} is out of range")
    return np.where(children < 0, n_splits + ~children, children)


def _cover(trees: list[Block], leaf_counts: Array, is_split: Array) -> Array | None:
    """Return how many training rows reached each node, which LightGBM's own SHAP values use."""
    # Older releases give a tree of one leaf no count. Any will do, as nothing is weighed against it.
    counted = np.array([bool(tree.fields.get("leaf_count")) for tree in trees])
    if np.any(~counted & (leaf_counts > 1)):
        return None
    cover = spread(join(trees, "internal_count", leaf_counts - 1, float), is_split)
    at_leaves = join(trees, "leaf_count", leaf_counts * counted, float)
    cover[~is_split] = spread(at_leaves, np.repeat(counted, leaf_counts), 1)
    return cover


def _category_sets(
    trees: list[Block], tree_of_split: Array, tests_set: Array, threshold: Array
) -> tuple[Array, CategorySets]:
    """Return each split's set, or -1, and the sets, which the file holds as words of bits."""
    set_counts = np.array([tree.count("num_cat") for tree in trees])
    bound_counts = np.where(set_counts > 0, set_counts + 1, 0)
    bounds = join(trees, "cat_boundaries", bound_counts, int)
    first_bound = offsets_of(bound_counts)[:-1]
    opening = ranges(first_bound, set_counts)
    sizes = bounds[opening + 1] - bounds[opening]
    ordered = np.all(bounds >= 0) and np.all(sizes >= 0) and not bounds[first_bound[set_counts > 0]].any()
    expect(ordered, "the offsets of the model's category sets are damaged")
    word_counts = np.diff(offsets_of(sizes)[offsets_of(set_counts)])
    words = join(trees, "cat_threshold", word_counts, int)
    expect(np.all(words >> WORD_BITS == 0), "a word of a category set is out of range")

    filled = np.flatnonzero(words)  # A set with one large member is mostly empty words.
    word, bit = np.divmod(np.flatnonzero(_bits_of(words[filled])), WORD_BITS)
    positions, first_position = filled[word] * WORD_BITS + bit, offsets_of(sizes) * WORD_BITS
    start = np.searchsorted(positions, first_position)
    sets = CategorySets(start, positions - np.repeat(first_position[:-1], np.diff(start)))

    index, tree_of = threshold[tests_set], tree_of_split[tests_set]
    expect(np.all((index >= 0) & (index < set_counts[tree_of])), "a split's category set is out of range")
    return spread(index.astype(np.int64) + offsets_of(set_counts)[tree_of], tests_set), sets


def _bits_of(words: Array) -> Array:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")


def _is_linear(tree: Block) -> bool:
    if (kind := tree.count("is_linear") if "is_linear" in tree else 0) > 1:
        raise unknown_field(f"is_linear={kind}", tree.name)
    return bool(kind)


def _linear_leaves(trees: list[Block], leaf_counts: Array, leaf_value: Array) -> LinearLeaves | None:
    """Return the linear models of the leaves, with columns in place of features."""
    is_linear = np.array([_is_linear(tree) for tree in trees])
    if not is_linear.any():
        return None
    # Continued training can mix the two kinds of tree. A plain leaf is a linear one without terms.
    in_linear_tree = np.repeat(is_linear, leaf_counts)
    constant = leaf_value.copy()
    constant[in_linear_tree] = join(trees, "leaf_const", leaf_counts * is_linear, float)
    start = offsets_of(spread(join(trees, "num_features", leaf_counts * is_linear, int), in_linear_tree, 0))
    term_counts = np.diff(start[offsets_of(leaf_counts)])
    return LinearLeaves(
        constant=constant,
        start=start,
        feature=join(trees, "leaf_features", term_counts, int),
        weight=join(trees, "leaf_coeff", term_counts, float),
    )
