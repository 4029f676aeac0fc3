"""Arrangements of nodes, sets and leaves that suit more than one back end."""

import numpy as np

from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.splits import Splits, distinct
from quickwood.forest.trees import Trees

MAX_SET_BITS = 2**31
CACHED_ROWS = 4096  # A block of leaves that stays in cache from one column to the next.


def pair_siblings(splits: Splits) -> tuple[Array, Array, Array]:
    """Return each tree's root, and each node's position and its jump to its left child (0 at a leaf).

    The right child follows the left. Pairs lie in depth-first order with the busier child first, which
    packs the hot paths together (as in Forest Packing, Browne et al., 2019). Position 0 is left free, and
    there are `n_nodes + n_trees + 1` in all.
    """
    trees = splits.trees
    # A root takes a pair's room, so that no pair straddles a cache line.
    roots = trees.roots + np.arange(1, trees.n_trees + 1)
    position, pair, size = (np.zeros(trees.n_nodes, np.int32) for _ in range(3))
    position[trees.roots], pair[trees.roots], size[trees.roots] = roots, roots + 1, np.diff(trees.tree_start)
    for parents in trees.levels:
        left, right = parents + 1, trees.right[parents]
        size[left] = right - left
        size[right] = size[parents] - size[left] - 1
        position[left], position[right] = pair[parents], pair[parents] + 1
        left_first = splits.reach[left] >= splits.reach[right]
        pair[left] = pair[parents] + 2 + np.where(left_first, 0, size[right] - 1)
        pair[right] = pair[parents] + 2 + np.where(left_first, size[left] - 1, 0)
    return roots, position, np.where(trees.is_leaf, 0, pair - position)


def places_in_levels(trees: Trees) -> Array:
    """Return where each node would stand in its level of a complete tree. For shallow trees only."""
    place = np.zeros(trees.n_nodes, np.int64)
    for parents in trees.levels:
        place[parents + 1], place[trees.right[parents]] = 2 * place[parents], 2 * place[parents] + 1
    return place


def complete_below(trees: Trees, heads: Array, n_levels: int) -> tuple[Array, Array]:
    """Pad the top levels under each head to be complete. Return their nodes by level, and those below them.

    A leaf is its own left child. No row may reach its right one, which is -1, the forest's last leaf.
    """
    levels = [heads[:, None]]
    for level in range(1, n_levels + 1):
        nodes = levels[-1]
        is_split = ~trees.is_leaf[nodes]
        children = nodes + is_split, np.where(is_split, trees.right[nodes], -1)
        levels.append(np.stack(children, axis=2, dtype=np.int32).reshape(len(heads), 2**level))
    return np.hstack(levels[:-1]), levels[-1]


def set_bit_starts(splits: Splits) -> Array:
    """Return where each set test's bits start in `set_bitmap`, and then where the last ends."""
    tests = splits.set_tests
    return offsets_of(tests.n_codes[splits.feature[tests.nodes]])


def thresholds_or_payloads(splits: Splits, payloads: Array) -> Array:
    """Return a float for each node: its threshold or, as bits, a leaf's payload or a set test's first bit."""
    threshold = splits.threshold.copy()
    bits = threshold.view(f"u{threshold.itemsize}")
    bits[splits.trees.is_leaf], bits[splits.set_tests.nodes] = payloads, set_bit_starts(splits)[:-1]
    return threshold


def set_bitmap(splits: Splits) -> Array:
    """Return a bit for each code of each set test, set if it goes right. It may be read in 64-bit words."""
    tests, start = splits.set_tests, set_bit_starts(splits)
    goes_right = np.full(start[-1] // 8 + 8, 255, np.uint8)
    left_bits = start[tests.left_test] + tests.left_code
    np.bitwise_and.at(goes_right, left_bits >> 3, ~(1 << (left_bits & 7)).astype(np.uint8))
    return goes_right


def merge_equal_rows(values: Array) -> tuple[Array, Array]:
    """Return fewer rows, and where each went. A full-grown classifier has one leaf value for each class."""
    bits = values.view(f"u{values.itemsize}")
    blocks = [slice(start, start + CACHED_ROWS) for start in range(0, len(bits), CACHED_ROWS)]
    hashes, own = np.zeros(len(bits), np.uint64), np.arange(len(bits))
    for block in blocks:
        part = hashes[block]
        for column in bits[block].T:
            part ^= (part >> np.uint64(29)) ^ column
            part *= np.uint64(0x9E3779B97F4A7C15)
    first, number = distinct(hashes)
    twin = first[number]
    for block in blocks:  # A row whose hash only collided stands for itself.
        if (differs := bits[block] != bits.take(twin[block], axis=0)).any():
            twin[block] = np.where(differs.any(axis=1), own[block], twin[block])
    is_kept = twin == own
    return values[is_kept], (np.cumsum(is_kept, dtype=np.int32) - 1)[twin]
