"""YDF's nodes as `Trees`.

Nodes are stored in preorder, the negative child first. A value that is at least the threshold, or is a
member of the set, takes the positive child.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from quickwood.forest import CategorySets, FeatureRule, Trees, assemble_trees
from quickwood.forest.arrays import Array, expect, offsets_of, require
from quickwood.importers.nodes import Features, number_features, spread, swap_children
from quickwood.importers.ydf.columns import Columns, Kind
from quickwood.importers.ydf.wire import Messages


class Test(IntEnum):
    """The fields of a `Condition`, of which a split has one."""

    IS_MISSING = 1
    AT_LEAST = 2
    IS_TRUE = 3
    IN_LIST = 4
    IN_BITMAP = 5
    BIN_AT_LEAST = 6
    OBLIQUE = 7
    VECTOR_SEQUENCE = 8


TESTED_KIND = {
    Test.AT_LEAST: Kind.NUMERICAL,
    Test.IS_TRUE: Kind.BOOLEAN,
    Test.IN_LIST: Kind.CATEGORICAL,
    Test.IN_BITMAP: Kind.CATEGORICAL,
    Test.BIN_AT_LEAST: Kind.DISCRETIZED,
}
CONDITION = 3  # The field of a `Node` that makes it a split.
MAX_CODES = 2**26


@dataclass(frozen=True)
class Nodes:
    """The nodes of the trees that are kept."""

    leaves: Messages  # Of `Node`.
    splits: Messages  # Of `NodeCondition`.
    shape: Trees  # With no tests and no values.


def read_nodes(nodes: Messages, n_claimed: int, n_kept: int) -> Nodes:
    is_split = nodes.only(range(1, 7), "a node").has(CONDITION)
    # A tree ends with the node that leaves none of its children to come.
    closed = np.maximum.accumulate(np.cumsum(np.where(is_split, -1, 1)).clip(0))
    tree_start = np.append(0, np.flatnonzero(np.diff(closed, prepend=0)) + 1)
    expect(tree_start[-1] == len(nodes), "the nodes are damaged or truncated: the last tree is not whole")
    expect(
        len(tree_start) - 1 == n_claimed,
        f"the model claims {n_claimed} trees but holds {len(tree_start) - 1}",
    )
    is_split = is_split[: tree_start[n_kept]]
    n_nodes, n_leaves = len(is_split), np.count_nonzero(~is_split)
    shape = Trees(
        tree_start=tree_start[: n_kept + 1],
        tree_output=np.zeros(n_kept),
        feature=np.where(is_split, 0, -1),
        threshold=np.zeros(n_nodes),
        missing_left=np.zeros(n_nodes),
        category_set=np.full(n_nodes, -1),
        leaf_value=np.zeros((n_leaves, 1)),
        leaf_id=np.zeros(n_leaves),
    )
    splits = nodes.take(np.flatnonzero(is_split)).message(CONDITION).only(range(1, 9), "a split")
    return Nodes(nodes.take(np.flatnonzero(~is_split)), splits, shape)


def read_trees(
    nodes: Nodes, columns: Columns, leaf_value: Array, tree_output: Array
) -> tuple[Trees, Features]:
    shape, splits = nodes.shape, nodes.splits
    missing_is_positive, column, conditions = splits.integer(1) != 0, splits.integer(2), splits.message(3)
    position = columns.positions_of(column)
    tests_set = columns.kind[column] == Kind.CATEGORICAL
    rule = np.where(tests_set & columns.holds_codes[column], FeatureRule.TRUNCATED, FeatureRule.PLAIN)
    feature, features = number_features(position, rule, len(columns.inputs))
    test = _read_tests(conditions, columns.kind[column])
    missing_is_positive |= test == Test.IS_MISSING

    least = conditions.message(Test.AT_LEAST).real(1, np.float32)
    least[test == Test.IS_TRUE] = 0.5
    is_binned = test == Test.BIN_AT_LEAST
    bins = conditions.message(Test.BIN_AT_LEAST).integer(1)
    least[is_binned] = columns.lower_boundaries(column[is_binned], bins[is_binned])
    always_positive = least == -np.inf  # No `<=` holds for nothing, so these have their sides swapped.
    takes_all = always_positive | (test == Test.IS_MISSING)
    threshold = np.where(takes_all, np.inf, np.nextafter(least, np.float32(-np.inf)))

    sets, lists_negatives = _read_sets(conditions, columns, column, tests_set, missing_is_positive)
    swapped = (tests_set & ~lists_negatives) | always_positive

    is_split, root = ~shape.is_leaf, shape.roots[shape.tree_of_node]
    negative, positive = np.arange(1, shape.n_nodes + 1) - root, shape.right - root
    left, right = swap_children(np.where(is_split, negative, -1), positive, spread(swapped, is_split, False))
    trees = assemble_trees(
        node_counts=np.diff(shape.tree_start),
        tree_output=tree_output,
        left=left,
        right=right,
        feature=spread(feature, is_split),
        threshold=spread(threshold, is_split),
        missing_left=spread(missing_is_positive == swapped, is_split),
        leaf_value=leaf_value,
        leaf_id=(shape.first_leaf - shape.first_leaf[root])[~is_split],
        cover=_read_cover(nodes),
        category_set=spread(spread(np.arange(len(sets)), tests_set), is_split),
        sets=sets,
    )
    return trees, features


def _read_tests(conditions: Messages, column_kind: Array) -> Array:
    conditions.only(Test, "a split's condition")
    for own in TESTED_KIND.keys() | {Test.IS_MISSING}:
        conditions.message(own).only(() if own in (Test.IS_MISSING, Test.IS_TRUE) else (1,), "a split's test")
    present = np.stack([conditions.has(test) for test in Test])
    expect(np.all(present.sum(axis=0) == 1), "a split's condition is damaged")
    test: Array = present.argmax(axis=0) + 1
    require(
        Test.OBLIQUE not in test,
        "the model has oblique splits, which are not supported; train with split_axis='AXIS_ALIGNED'",
    )
    require(
        Test.VECTOR_SEQUENCE not in test,
        "splits on a vector sequence (an embedding) are not supported; train without that column",
    )
    for own, kind in TESTED_KIND.items():
        expect(np.all(column_kind[test == own] == kind), "a split's condition does not suit its column")
    return test


def _read_sets(
    conditions: Messages, columns: Columns, column: Array, tests_set: Array, missing_is_positive: Array
) -> tuple[CategorySets, Array]:
    """Return a set for each split in the mask `tests_set`, and which of all splits list their negative side.

    In a column of ready-made codes, YDF reads a code that training never saw as 0. Such a code is in no set,
    so the set must be the side that 0 does not take.
    """
    listed, list_split = conditions.message(Test.IN_LIST).integers(1)
    bitmaps, bitmap_split = conditions.message(Test.IN_BITMAP).items(1, np.uint8)
    byte, bit = np.divmod(np.flatnonzero(np.unpackbits(bitmaps, bitorder="little")), 8)
    first_byte = np.searchsorted(bitmap_split, bitmap_split)
    members = np.concatenate([listed, (byte - first_byte[byte]) * 8 + bit])
    split = np.concatenate([list_split, bitmap_split[byte]])
    is_known = (members >= 0) & (members < columns.n_categories[column[split]])
    expect(is_known.all(), "a split tests a category that its column lacks")

    lists_negatives = np.zeros(len(column), bool)
    lists_negatives[split[(members == 0) & columns.holds_codes[column[split]]]] = True
    members, split = _complement(members, split, np.where(lists_negatives, columns.n_categories[column], 0))

    takes_gaps = np.flatnonzero(tests_set & (missing_is_positive != lists_negatives))
    members, split = np.append(members, columns.gap_code[column[takes_gaps]]), np.append(split, takes_gaps)
    sizes = np.bincount(split, minlength=len(column))[tests_set]
    return CategorySets(offsets_of(sizes), members[np.argsort(split, kind="stable")]), lists_negatives


def _complement(members: Array, split: Array, n_codes: Array) -> tuple[Array, Array]:
    """Give each split that has `n_codes` the other codes below that number, in place of its members."""
    require(
        n_codes.sum(dtype=np.float64) <= MAX_CODES,
        f"the splits on columns of ready-made codes tell more than the limit of {MAX_CODES:,} codes apart; "
        "train without is_already_integerized",
    )
    start, stays = offsets_of(n_codes), n_codes[split] == 0
    is_other = np.ones(start[-1], bool)
    is_other[start[split[~stays]] + members[~stays]] = False
    others = np.flatnonzero(is_other)
    owner = np.searchsorted(start, others, side="right") - 1
    return np.append(members[stays], others - start[owner]), np.append(split[stays], owner)


def _read_cover(nodes: Nodes) -> Array | None:
    """A split records the weight that reached it and its positive child, unless it was saved for serving."""
    shape, splits = nodes.shape, nodes.splits
    total, positive = splits.real(5, np.float64), splits.real(8, np.float64)
    if not total.any():  # An isolation forest only counts its rows.
        total, positive = splits.integer(4), splits.integer(7)
    if not np.all((total > 0) & (positive >= 0) & (total < np.inf)):
        return None
    cover, at = np.ones(shape.n_nodes), np.flatnonzero(~shape.is_leaf)
    cover[at + 1], cover[shape.right[at]] = np.maximum(total - positive, 0), positive
    cover[at] = total
    return cover
