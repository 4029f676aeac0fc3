"""Phase 1 of Bolt: the forest's paths, sorted and clustered.

A *comparison* is a distinct test: a feature, a threshold and a direction for missing, or a set test. A
*literal* is twice a comparison's number, plus one if the path goes right. A path is its literals from the
root down. A *cluster* is a run of sorted paths. Its common literals are those that all its paths have, at
any depth, and their other comparisons are its uncommon ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quickwood.forest.arrays import Array, owners_of
from quickwood.forest.splits import Splits, distinct


@dataclass(frozen=True, eq=False)
class Paths:
    """Sorted, and without those that need a comparison to go both ways."""

    comparison_node: Array  # A split that makes each comparison: the numeric ones, then the sets, by feature.
    literals: list[tuple[int, ...]]
    leaf: list[int]  # Numbered through the whole forest.
    tree: list[int]
    reach: list[float]  # The share of rows expected to follow each path.


@dataclass(frozen=True)
class Shape:
    """Which keys lead to each of a table's leaves. Subtrees of one form have one shape."""

    key_bits: int
    patterns: tuple[tuple[int, int], ...]  # For each leaf: the bits that its path tests, and their values.

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some keys lead to none of the leaves, since their paths are in other clusters."""
        return (
            sum(1 << self.key_bits - tested.bit_count() for tested, _ in self.patterns) < 1 << self.key_bits
        )


@dataclass(frozen=True, eq=False)
class Subtree:
    """The paths that one tree has in a cluster. They get a table."""

    tree: int
    leaves: list[int]
    shape: Shape
    hits: float  # About what share of rows looks into that table.


@dataclass(frozen=True, eq=False)
class Cluster:
    common: list[int]  # Literals.
    uncommon: list[int]  # Comparisons. The i-th is bit i of a key.
    subtrees: list[Subtree]


def enumerate_paths(splits: Splits) -> Paths:
    trees, numeric, sets = splits.trees, splits.numeric_nodes, splits.set_tests.nodes
    first, number = distinct(splits.cuts.number, trees.missing_left[numeric])
    first_set, set_number = distinct(splits.feature[sets], trees.category_set[sets], trees.missing_left[sets])
    comparison = np.full(trees.n_nodes, -1)
    comparison[numeric], comparison[sets] = number, len(first) + set_number

    paths: list[tuple[int, ...]] = []
    pending: list[tuple[tuple[int, ...], bool]] = []
    possible = []
    for tested in comparison.tolist():  # In preorder, so the next node is the last one left pending.
        path, is_possible = pending.pop() if pending else ((), True)
        if tested >= 0:
            for literal in (2 * tested + 1, 2 * tested):
                pending.append(((*path, literal), is_possible and literal ^ 1 not in path))
            continue
        if is_possible:
            possible.append(len(paths))
        paths.append(path)
    leaves = sorted(possible, key=paths.__getitem__)
    return Paths(
        comparison_node=np.concatenate([numeric[first], sets[first_set]]),
        literals=[paths[leaf] for leaf in leaves],
        leaf=leaves,
        tree=owners_of(trees.leaf_counts)[leaves].tolist(),
        reach=splits.reach[trees.is_leaf][leaves].tolist(),
    )


def cluster_paths(paths: Paths, threshold: int) -> list[Cluster]:
    shapes: dict[Shape, Shape] = {}
    return [_cluster(paths, members, common, shapes) for members, common in _runs(paths, threshold)]


def _runs(paths: Paths, threshold: int) -> Iterator[tuple[range, set[int]]]:
    """Yield runs of paths, and their common literals. A run grows until it would pass the threshold."""
    start, common, uncommon = 0, set[int](), set[int]()
    for index, path in enumerate(paths.literals):
        if index:
            grown = uncommon.union(literal >> 1 for literal in common.symmetric_difference(path))
            if len(grown) <= threshold:
                common, uncommon = common.intersection(path), grown
                continue
            yield range(start, index), common
        start, common, uncommon = index, set(path), set()
    if paths.literals:
        yield range(start, len(paths.literals)), common


def _cluster(paths: Paths, members: range, common: set[int], shapes: dict[Shape, Shape]) -> Cluster:
    bit_of: dict[int, int] = {}  # As they first appear, so that a shape does not depend on their numbers.
    by_tree: dict[int, dict[int, tuple[int, int]]] = {}
    for member in members:
        tested = required = 0
        for literal in paths.literals[member]:
            if literal not in common:
                bit = bit_of.setdefault(literal >> 1, len(bit_of))
                tested, required = tested | 1 << bit, required | (literal & 1) << bit
        by_tree.setdefault(paths.tree[member], {})[member] = tested, required

    subtrees = []
    for tree, patterns in by_tree.items():
        shape = Shape(len(bit_of), tuple(patterns.values()))
        shape = shapes.setdefault(shape, shape)
        hits = sum(paths.reach[member] for member in patterns)
        if shape.has_gaps:  # Rows that are bound for other clusters match too.
            hits = min(2 * hits, 1.0) if common else 1.0
        subtrees.append(Subtree(tree, [paths.leaf[member] for member in patterns], shape, hits))
    return Cluster(sorted(common), list(bit_of), subtrees)
