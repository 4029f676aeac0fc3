"""The tables that `quadrature` runs on. They grow with the forest's nodes, and not with two to its depth.

An *edge* leads into a node. Its *share* is the part of the cover that passes all of the tests, down to it,
of its own player. The kernel keeps an edge's state in a *slot*: twice its depth, plus one for a right edge.
"""

from functools import cache

import numpy as np

from quickwood.errors import option
from quickwood.explain.players import Players
from quickwood.forest import Forest, Trees
from quickwood.forest.arrays import Array, offsets_of, require
from quickwood.jit.blob import Blob, round_up

ENTER, LEAVE, BOTH = range(3)
POINT_LANES = 4
LEAST_RATIO = 1e-30  # Stands in for a cover of zero, since the kernel divides by shares.
LEAST_REACH = 1e-250

SPLIT = np.dtype(
    [
        ("slot", "i4"),
        ("earlier", "i4"),
        ("player", "i8"),
        ("left_inverse_share", "f8"),
        ("right_inverse_share", "f8"),
    ]
)
EVENT = np.dtype([("split", "i4"), ("kind", "i4"), ("left_value", "f8"), ("right_value", "f8")])
RUN = np.dtype([("first", "i8"), ("stop", "i8"), ("output", "i8"), ("n_points", "i8"), ("rule", "i8")])


def points_needed(n_players: Array) -> Array:
    """Half as many points as a path has players are exact. Past 80, the root errs by less than e^-40."""
    counts: Array = np.ceil(np.minimum(n_players / 2, np.sqrt(20 * n_players))).clip(min=1).astype(np.int64)
    return counts


@cache
def _rule(n_points: int) -> Array:
    """Return Gauss-Legendre points on [0, 1] and their weights, padded with points that weigh nothing."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    rule: Array = np.pad([points, weights], [(0, 0), (0, -n_points % POINT_LANES)]) / 2 + [[0.5], [0]]
    return rule


class Schedule:
    def __init__(self, forest: Forest, players: Players) -> None:
        self._trees = trees = forest.trees
        self._nodes = nodes = np.flatnonzero(~trees.is_leaf)
        earlier = earlier_edges(trees, players.of_node)
        self._reach, share, n_players = _along_paths(trees, earlier)
        slot = np.append(2 * trees.depth, [0])
        slot[trees.right[nodes]] += 1
        splits = np.empty(len(nodes), SPLIT)
        splits["slot"], splits["earlier"] = slot[nodes], slot[earlier[nodes]]
        splits["player"] = players.of_node[nodes]
        splits["left_inverse_share"] = 1 / share[nodes + 1]
        splits["right_inverse_share"] = 1 / share[trees.right[nodes]]

        self.expected = np.zeros(forest.n_outputs)  # Of the sum of the leaves.
        self._n_points = points_needed(np.maximum.reduceat(n_players, trees.roots) if len(nodes) else nodes)
        if len(nodes):  # Each count has code of its own, so the lesser half share one.
            self._n_points = self._n_points.clip(min=int(np.median(self._n_points)))
        events, runs = self._events_and_runs()
        counts, rule = np.unique(runs["n_points"], return_inverse=True)
        runs["rule"] = offsets_of(-(-counts // POINT_LANES) * POINT_LANES)[rule]
        points, weights = np.hstack([np.zeros((2, 0)), *map(_rule, counts.tolist())])
        self.n_slots = 2 * trees.max_depth + 2
        self.most_points = round_up(int(counts.max(initial=1)), POINT_LANES)
        self.point_counts: list[int] = counts.tolist()
        self.n_steps = int(((runs["stop"] - runs["first"]) * runs["n_points"]).sum())

        self.blob = blob = Blob()
        blob.add(n_players=players.count, n_runs=len(runs), runs=runs, splits=splits, events=events)
        blob.add(odds=points / (1 - points), start=weights / (1 - points) ** 2)
        blob.add(per_rest=1 / (1 - points))
        self.packed = blob.pack()

    def _events_and_runs(self) -> tuple[Array, Array]:
        """A *run* is one tree for one output. Subtrees that add nothing to that output are left out."""
        trees, nodes = self._trees, self._nodes
        end = np.arange(1, trees.n_nodes + 1)
        for level in reversed(trees.levels):
            end[level] = end[trees.right[level]]
        order = np.lexsort((np.append(nodes * 0 + 1, -trees.depth[nodes]), np.append(nodes, end[nodes])))
        all_splits, all_kinds = np.tile(np.arange(len(nodes)), 2)[order], (order >= len(nodes)) * LEAVE
        events, runs, n_events = [], [], 0
        for column in range(trees.leaf_width):
            value = np.zeros(trees.n_nodes)
            value[trees.is_leaf] = trees.leaf_value[:, column] * self._reach[trees.is_leaf]
            np.add.at(self.expected, trees.tree_output[trees.tree_of_node] + column, value)
            n_before = offsets_of(value != 0)
            is_run = (n_before[end] > n_before[:-1]) & ~trees.is_leaf
            value[is_run] = 1
            # A split with no other below it is entered and left in one event.
            is_bottom = ~is_run[nodes + 1] & ~is_run[trees.right[nodes]]
            kept = is_run[nodes][all_splits] & ~(is_bottom[all_splits] & (all_kinds == LEAVE))
            own = np.empty(kept.sum(), EVENT)
            own["split"], at = all_splits[kept], nodes[all_splits[kept]]
            own["kind"] = np.where(is_bottom[own["split"]], BOTH, all_kinds[kept])
            own["left_value"], own["right_value"] = value[at + 1], value[trees.right[at]]
            tree, first, count = np.unique(trees.tree_of_node[at], return_index=True, return_counts=True)
            runs.append(run := np.empty(len(tree), RUN))
            run["first"], run["stop"] = n_events + first, n_events + first + count
            run["output"], run["n_points"] = trees.tree_output[tree] + column, self._n_points[tree]
            events.append(own)
            n_events += len(own)
        return np.concatenate(events), np.concatenate(runs)


def earlier_edges(trees: Trees, player: Array) -> Array:
    """Return, for each split, the node under the nearest split above it by the same player; or -1."""
    splits = np.flatnonzero(~trees.is_leaf)
    parent, earlier = np.full(trees.n_nodes, -1), np.full(trees.n_nodes, -1)
    parent[splits + 1] = parent[trees.right[splits]] = splits
    edges = splits
    while len(splits):
        above = parent[edges]
        is_found = (above >= 0) & (player[above] == player[splits])
        earlier[splits[is_found]] = edges[is_found]
        splits, edges = (part[(above >= 0) & ~is_found] for part in (splits, above))
    return earlier


def _along_paths(trees: Trees, earlier: Array) -> tuple[Array, Array, Array]:
    """Return each node's part of its tree's cover, its edge's share, and how many players its path has."""
    assert trees.cover is not None
    reach, share, n_players = np.ones(trees.n_nodes), np.ones(trees.n_nodes + 1), np.zeros(trees.n_nodes, int)
    for splits in trees.levels:
        children = np.stack([splits + 1, trees.right[splits]])
        total = trees.cover[children].sum(axis=0)
        ratios = np.divide(trees.cover[children], total, out=np.full(children.shape, 0.5), where=total > 0)
        ratios = ratios.clip(min=LEAST_RATIO)
        reach[children], share[children] = reach[splits] * ratios, share[earlier[splits]] * ratios
        n_players[children] = n_players[splits] + (earlier[splits] < 0)
    require(
        reach.min(initial=1) > LEAST_REACH,
        f"the model cannot be explained by its cover: a leaf has less than {LEAST_REACH} of its tree's; "
        "give rows as " + option("background"),
    )
    return reach, share, n_players
