"""The two ways in which ONNX lists an ensemble's nodes, read into one form."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from quickwood.errors import DamageError, ModelError
from quickwood.forest.arrays import Array, expect, owners_of, require_within
from quickwood.forest.trees import MAX_NODES
from quickwood.importers.onnx.messages import WAY_OUT, Operator


class Mode(IntEnum):
    """What a node does. The branches have their codes of version 5."""

    BRANCH_LEQ = 0
    BRANCH_LT = 1
    BRANCH_GTE = 2
    BRANCH_GT = 3
    BRANCH_EQ = 4
    BRANCH_NEQ = 5
    BRANCH_MEMBER = 6
    LEAF = 7


@dataclass(frozen=True, eq=False, kw_only=True)
class Nodes:
    """The nodes of all trees, which refer to each other by position. A node may have several parents."""

    roots: Array  # (n_trees,)
    number: Array  # (n_nodes,): what the model calls the node
    mode: Array  # (n_nodes,), of Mode
    column: Array  # (n_nodes,)
    value: Array  # float64 (n_nodes,)
    children: Array  # (n_nodes, 2): where the test holds, and where it fails. Meaningless at a leaf.
    missing_is_true: Array  # bool (n_nodes,)
    member_node: Array  # (n_members,): the BRANCH_MEMBER node whose set has the member
    member_value: Array  # (n_members,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Votes:
    """What the leaves give. A leaf may have any number of votes."""

    node: Array
    output: Array
    weight: Array


def concatenated(ensembles: list[tuple[Nodes, Votes]]) -> tuple[Nodes, Votes]:
    """Return one ensemble with the trees of several."""
    all_nodes, all_votes, at = [], [], 0
    for nodes, votes in ensembles:
        roots, children, member_node = nodes.roots + at, nodes.children + at, nodes.member_node + at
        all_nodes.append(replace(nodes, roots=roots, children=children, member_node=member_node))
        all_votes.append(replace(votes, node=votes.node + at))
        at += len(nodes.mode)

    def joined(parts: list[Any]) -> dict[str, Array]:
        return {name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])}

    return Nodes(**joined(all_nodes)), Votes(**joined(all_votes))


def read_by_id(operator: Operator, vote_prefix: str) -> tuple[Nodes, Votes]:
    """Versions 1 and 3 name each node by a tree's id and its own."""
    tree, number = operator.integers("nodes_treeids"), operator.integers("nodes_nodeids")
    expect(len(tree), "the model has no trees")
    mode, value = _modes_of(operator.words("nodes_modes")), operator.floats("nodes_values")
    _require_length(len(tree), nodes_nodeids=number, nodes_modes=mode, nodes_values=value)
    column, children, missing_is_true = _read_branches(operator, len(tree))

    ids = _Ids(tree, number)
    is_split = mode != Mode.LEAF
    children[is_split] = ids.find(tree[is_split, None], children[is_split], "a split's child")
    roots = np.sort(np.unique(tree, return_index=True)[1])
    if len(below := roots[np.isin(roots, children[is_split])]):
        raise DamageError(f"tree {tree[below[0]]} has a cycle, or does not list its root first")
    nodes = Nodes(
        roots=roots,
        number=number,
        mode=mode,
        column=column,
        value=value.astype(np.float64),
        children=children,
        missing_is_true=missing_is_true,
        member_node=np.zeros(0, np.int64),
        member_value=np.zeros(0),
    )

    weight = operator.floats(f"{vote_prefix}_weights")
    names = (f"{vote_prefix}_{suffix}" for suffix in ("treeids", "nodeids", "ids"))
    vote_tree, vote_number, output = _read_lists(operator, len(weight), *names)
    return nodes, Votes(
        node=ids.find(vote_tree, vote_number, "a weight's leaf"), output=output, weight=weight
    )


def read_by_position(operator: Operator) -> tuple[Nodes, Votes]:
    """Version 5 lists splits and leaves apart. Here the leaves follow the splits."""
    roots, mode = operator.integers("tree_roots"), operator.numbers("nodes_modes")
    expect(len(roots), "the model has no trees")
    if len(unknown := mode[~np.isin(mode, np.arange(Mode.LEAF))]):
        raise ModelError(f"the node mode {unknown[0]} is not supported; {WAY_OUT}")
    value, weight = operator.numbers("nodes_splits"), operator.numbers("leaf_weights")
    n_splits, n_leaves = len(mode), len(weight)
    _require_length(n_splits, nodes_splits=value)
    column, children, missing_is_true = _read_branches(operator, n_splits)
    to_leaf = np.stack(_read_lists(operator, n_splits, "nodes_trueleafs", "nodes_falseleafs"), axis=1) != 0
    (output,) = _read_lists(operator, n_leaves, "leaf_targetids")
    require_within(roots, 0, n_splits, "root node")
    require_within(children[~to_leaf], 0, n_splits, "child node")
    require_within(children[to_leaf], 0, n_leaves, "leaf")
    children[to_leaf] += n_splits
    member_node, member_value = _read_members(operator, np.flatnonzero(mode == Mode.BRANCH_MEMBER))

    def with_leaves(at_splits: Array, at_leaves: int = 0) -> Array:
        return np.concatenate(
            [at_splits, np.full((n_leaves, *at_splits.shape[1:]), at_leaves, at_splits.dtype)]
        )

    # A tree of one leaf is written as a split that leads to it either way.
    is_lone_leaf = to_leaf[roots, 0] & (children[roots, 0] == children[roots, 1])
    nodes = Nodes(
        roots=np.where(is_lone_leaf, children[roots, 0], roots),
        number=np.concatenate([np.arange(n_splits), np.arange(n_leaves)]),
        mode=with_leaves(mode.astype(np.int8), Mode.LEAF),
        column=with_leaves(column),
        value=with_leaves(value.astype(np.float64)),
        children=with_leaves(children),
        missing_is_true=with_leaves(missing_is_true),
        member_node=member_node,
        member_value=member_value,
    )
    return nodes, Votes(node=n_splits + np.arange(n_leaves), output=output, weight=weight)


class _Ids:
    """Finds the position of the node that a pair of ids names."""

    def __init__(self, tree: Array, number: Array) -> None:
        for ids in (tree, number):
            if len(outside := ids[(ids < 0) | (ids >= MAX_NODES)]):
                raise DamageError(f"the tree or node id {outside[0]} is out of range")
        keys = tree * MAX_NODES + number
        self._order = np.argsort(keys, kind="stable")
        self._tree, self._number, self._keys = tree, number, keys[self._order]
        if len(twice := self._order[1:][np.diff(self._keys) == 0]):
            raise DamageError(f"tree {tree[twice[0]]} lists node {number[twice[0]]} twice")

    def find(self, tree: Array, number: Array, what: str) -> Array:
        tree = np.broadcast_to(tree, number.shape)
        found: Array = self._order[np.searchsorted(self._keys[:-1], tree * MAX_NODES + number)]
        absent = (self._tree[found] != tree) | (self._number[found] != number)
        if absent.any():
            raise DamageError(
                f"{what} is node {number[absent][0]} of tree {tree[absent][0]}, which does not exist"
            )
        return found


def _modes_of(words: Array) -> Array:
    codes = {mode.name: mode.value for mode in Mode if mode is not Mode.BRANCH_MEMBER}
    try:
        return np.array([codes[word] for word in words], np.int8)
    except KeyError as error:
        raise ModelError(f"the node mode {error} is not supported; {WAY_OUT}") from None


def _read_branches(operator: Operator, n_nodes: int) -> tuple[Array, Array, Array]:
    """Return what every version lists alike: columns, children, and the direction of missing values."""
    names = "nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids"
    column, *children = _read_lists(operator, n_nodes, *names)
    tracks_true = operator.integers("nodes_missing_value_tracks_true")
    tracks_true = tracks_true if len(tracks_true) else np.zeros(n_nodes)
    _require_length(n_nodes, nodes_missing_value_tracks_true=tracks_true)
    operator.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    return column, np.stack(children, axis=1), tracks_true != 0


def _read_members(operator: Operator, testing: Array) -> tuple[Array, Array]:
    """Return each member's node and its value. A NaN ends each set, and may be left off the last."""
    values = operator.numbers("membership_values").astype(np.float64)
    if len(values) and not np.isnan(values[-1]):
        values = np.append(values, [np.nan])
    ends = np.flatnonzero(np.isnan(values))
    expect(
        len(ends) == len(testing), f"the model has {len(ends)} sets for {len(testing)} BRANCH_MEMBER nodes"
    )
    return testing[owners_of(np.diff(ends, prepend=-1) - 1)], np.delete(values, ends)


def _read_lists(operator: Operator, length: int, *names: str) -> list[Array]:
    lists = {name: operator.integers(name) for name in names}
    _require_length(length, **lists)
    return list(lists.values())


def _require_length(length: int, **lists: Array) -> None:
    for name, values in lists.items():
        expect(len(values) == length, f"the list {name!r} has {len(values)} values; expected {length}")
