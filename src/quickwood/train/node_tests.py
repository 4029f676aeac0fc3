"""The test of the user's values that each of a grown tree's cuts stands for."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import Native
from quickwood.jit.target import Target, default_target
from quickwood.jit.values import Pointer, Value
from quickwood.train.binning import MISSING_BIN, bin_of, edges_of
from quickwood.train.growth import NODE, Growth


@dataclass(frozen=True, eq=False)
class NodeTests:
    """The arrays of these names in `Trees`, as if no feature were nominal."""

    feature: Array
    threshold: Array  # In the table's precision.
    missing_left: Array
    cover: Array  # int32
    leaf_id: Array  # Each leaf's number among the nodes.
    gains: Array  # float64 (n_features,): each feature's decrease in cost

    @classmethod
    def of(cls, growth: Growth, nodes: Array) -> Self:
        edges, first_edge, n_nodes = growth.bins.listed_edges, growth.bins.first_edge, len(nodes)
        arrays = (
            np.empty(n_nodes, np.int32),
            np.zeros(n_nodes, edges.dtype),
            np.zeros(n_nodes, bool),
            np.empty(n_nodes, np.int32),
            np.empty((n_nodes + 1) // 2, np.int32),
            np.zeros(growth.bins.table.n_features),
        )
        inputs = np.ascontiguousarray(nodes), edges, first_edge, growth.view_feature, growth.first_view
        _kernel(default_target(), edges.dtype)(n_nodes, *inputs, np.empty(n_nodes, np.int32), *arrays)
        return cls(*arrays)


@cache
def _kernel(target: Target, dtype: np.dtype[Any]) -> Native:
    kernel = Kernel("node_tests", target)
    n_nodes, where = kernel.argument(np.int64), kernel.where
    nodes, edges, first_edge, view_feature, first_view = (
        kernel.pointer_argument(kind, read_only=True) for kind in (NODE, dtype, np.int64, np.int32, np.int32)
    )
    splits, features, thresholds, missing_left, cover, leaves, gains = (
        kernel.pointer_argument(kind) for kind in ("i4", "i4", dtype, "u1", "i4", "i4", "f8")
    )
    n_splits = kernel.variable(0)
    for at in kernel.range(n_nodes):  # The last node is a leaf, so `leaves` has room for the others' tries.
        features[at], cover[at] = -1, (nodes + at).field("weight")[0].to(np.int32)
        splits[n_splits.value] = leaves[at - n_splits.value] = at.to(np.int32)
        n_splits.value += ((nodes + at).field("view")[0] >= 0).to(np.int64)
    for split in kernel.range(n_splits.value):
        at = splits[split]
        node = {name: (nodes + at).field(name)[0] for name in NODE.names or ()}
        features[at] = feature = view_feature[node["view"]]
        missing_first = node["view"] != first_view[feature]
        low, high = (
            node[name].to(np.int64) - missing_first.to(np.int64) for name in ("last_left", "first_right")
        )
        threshold = _middle_edge(*edges_of(feature, edges, first_edge), low, high)
        thresholds[at] = where(low < 0, -np.inf, where(high == MISSING_BIN, np.inf, threshold))
        # Where no row was missing, a missing value follows the heavier side.
        is_heavier = 2 * (nodes + at + 1).field("weight")[0] > node["weight"]
        missing_left[at] = where(node["saw_missing"] != 0, missing_first, is_heavier).to(np.uint8)
        gains[feature] += kernel.maximum(node["decrease"], 0.0)
    return Native(compiler.load(kernel.finish(n_nodes)))


def _middle_edge(edges: Pointer, last: Value, low_bin: Value, high_bin: Value) -> Value:
    """Return, of the edges between two bins, the one nearest midway from centre to centre.

    So a value that neither side saw goes to the nearer.
    """
    kernel = edges.kernel
    low, high = kernel.maximum(low_bin, 0), kernel.maximum(high_bin - 1, 0)
    # The edges around both bins. The first and last bins have only one.
    beyond = high + (edges[high + 1] < np.inf).to(np.int64)
    middle = _mean(edges, kernel.maximum(low - 1, 0), low, high, beyond)
    above = kernel.maximum(bin_of(middle.to(edges.dtype), edges, last).to(np.int64), 1)
    nearest = above - (_mean(edges, above - 1, above) >= middle).to(np.int64)
    return edges[kernel.minimum(kernel.maximum(nearest, low), high)]


def _mean(edges: Pointer, *places: Value) -> Value:
    first, *others = (edges[place].to(np.float64) * (1 / len(places)) for place in places)
    return sum(others, first)
