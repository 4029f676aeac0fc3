"""Vectorized traversal: a vector of rows descends each tree together, one row in each lane.

Trees are padded to be complete, so every row takes the same steps, and no node needs a pointer: from `place`
in one level, a row goes to `2 * place + goes_right` in the next. Padding sends every row left.

          A: x0 <= 5          place        0       1       2       (3, 1)  (4, 9)  (7, 4)
       +------+------+        level 0      A                          0       0       0
   B: x1 <= 2      leaf 2     level 1      B    padding               0       0       1
    +---+---+                 leaves    leaf 0  leaf 1  leaf 2        0       1       2
  leaf 0  leaf 1

On the right is `place` at each level, for a vector of three rows (x0, x1). This is VPred (Asadi, Lin and
de Vries, 2014), with vector instructions.

Each tested value is gathered straight from the input. The other kernels first read every column that the
forest uses, which on wide rows is most of their time, so this one suits wide rows and few trees. All trees of
a group take one level before any takes the next, so that their cache misses overlap.

The blob's `thresholds`, `tests` and `payloads` have 2^depth entries a tree. In the first two, level d starts
at entry 2^d, and the top levels are looked up in registers. It takes numeric forests to depth 12.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from quickwood.cpu.caches import CoreCaches, share_beyond
from quickwood.cpu.costs import Work, lines_read
from quickwood.cpu.engine import Context, Emitter, Engine
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, adding_work
from quickwood.forest import FeatureRule
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import places_in_levels
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.kernel import Variable
from quickwood.jit.shuffles import TABLE_PADDING, look_up, permute_entries
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

MAX_DEPTH = 12
MAX_ENTRIES = 2**18  # Over all padded trees: 3 MB of float32 nodes and payloads.
GROUP_TREES = 32
CACHED_BYTES = 2**18  # A smaller call is probably in cache, where prefetching only costs.
GATHERED_BYTES = 2**21  # The same, on the cores that have quick gathers and a larger L2 cache.
LEAST_STEPS = 64  # With fewer for a row, quick gathers already keep the memory as busy as it can be.
LEAST_VISITS = 0.3  # A line that a row reads less often is not worth fetching ahead.


def _lanes(splits: Splits, target: Target) -> int:
    return max(target.vector_bytes // splits.dtype.itemsize, 4)


@dataclass(frozen=True)
class VectorizedWalk(Engine):
    name = "walk"
    variant = "vectorized"
    method = "takes a vector of rows down each tree, reading only the values on their paths"

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        trees, encoding = splits.trees, splits.forest.encoding
        rules = encoding.feature_rule[splits.forest.used_features]
        if len(splits.set_tests.nodes) or np.any(rules != FeatureRule.PLAIN):
            return "it takes neither category sets nor zero as missing"
        if not encoding.allows_missing:
            return "missing values must be looked for in every column"
        if trees.max_depth > MAX_DEPTH or trees.n_trees << trees.max_depth > MAX_ENTRIES:
            return f"{trees.n_trees:,} trees of depth {trees.max_depth} are too large to pad"
        return None

    def work(self, splits: Splits, target: Target, caches: CoreCaches) -> Work:
        trees, lanes = splits.trees, _lanes(splits, target)
        register_levels = (4 * permute_entries(target, splits.dtype.itemsize)).bit_length()
        n_gathers = trees.n_trees * (2 * max(trees.max_depth - register_levels, 0) + 1) * lanes
        node_bytes = 3 * splits.dtype.itemsize * trees.n_trees << trees.max_depth
        n_steps = trees.n_trees * trees.max_depth
        per_vector = {
            "vectorized: step of a lane": n_steps * lanes,
            "vectorized: gathered node": n_gathers,
            "vectorized: node beyond L2": n_gathers * share_beyond(caches.l2, node_bytes),
        }
        per_row = {"vectorized: line read": min(lines_read(splits), n_steps)} | adding_work(splits, target)
        return Work(per_row, per_vector, lanes)

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        return min(all_lines, float(splits.reach.sum()))  # A line for each node on its paths.

    def lay_out(self, context: Context) -> Emitter:
        return _Emitter(context)


class _Emitter(Emitter):
    def __init__(self, context: Context) -> None:
        splits, target, blob = context.splits, context.target, context.blob
        self._encoder, self._reducer = context.encoder, context.reducer
        forest, trees, itemsize = splits.forest, splits.trees, context.encoder.input_dtype.itemsize
        self._depth, self._lanes = trees.max_depth, _lanes(splits, target)
        self._spans = _level_spans(self._depth, permute_entries(target, splits.dtype.itemsize))
        self._word = np.dtype(f"i{splits.dtype.itemsize}")
        place = places_in_levels(trees)
        first_entry = trees.tree_of_node.astype(np.int64) << self._depth
        n_entries = (trees.n_trees << self._depth) + TABLE_PADDING

        nodes = splits.numeric_nodes
        entries = (first_entry + (1 << trees.depth) + place)[nodes]
        thresholds = np.full(n_entries, np.inf, splits.dtype)
        thresholds[entries] = splits.threshold[nodes]
        # A test is its column, inverted if missing goes left; first in whole rows, then in compact ones.
        columns = forest.encoding.feature_column[trees.feature[nodes]]
        tests = np.empty((2, n_entries), self._word)
        for table, positions in zip(
            tests, (columns, np.searchsorted(forest.used_columns, columns)), strict=True
        ):
            table[:] = ~positions[0] if len(positions) else 0
            table[entries] = np.where(trees.missing_left[nodes], ~positions, positions)
        payloads = np.zeros(n_entries, self._word)
        last_level = first_entry + (place << (self._depth - trees.depth))
        payloads[last_level[trees.is_leaf]] = context.reducer.payloads
        row_bytes = max(forest.encoding.n_columns, 1) * itemsize
        blob.add(most_cached_rows=(GATHERED_BYTES if target.has_quick_gathers else CACHED_BYTES) // row_bytes)
        blob.add(n_entries=n_entries, thresholds=thresholds, tests=tests, payloads=payloads)
        likely = _likely_lines(splits, columns, self._lanes, itemsize)
        visits = np.bincount(splits.feature[nodes], splits.reach[nodes] * self._lanes)
        features, n_steps = np.flatnonzero(visits >= LEAST_VISITS), max(trees.n_trees * self._depth, 1)
        if target.has_quick_gathers and n_steps < LEAST_STEPS:
            likely = likely[:0]
        for name, listed in (("lines", likely), ("features", features)):
            blob.add(**{f"likely_{name}": listed, f"n_likely_{name}": len(listed)})
            blob.add(**{f"{name}_per_step": -(-len(listed) // n_steps)})
        blob.reserve("places", GROUP_TREES * self._lanes, self._word)

    def emit(self, call: Call) -> None:
        kernel, lanes = call.kernel, self._lanes
        places, n_trees = call.array("places"), call.number("n_trees")

        def payload(tree: Value, row: Value) -> Value:
            return places[(tree - first_tree) * lanes + row].to(np.int32)

        def take_level(step: Callable[[Value, Value], Value], prefetches: bool = False) -> None:
            for tree in kernel.range(first_tree, stop_tree):
                if prefetches:
                    self._prefetch(call, call.row(first_row + lanes), cursor, n_likely)
                at = (tree - first_tree) * lanes
                places[at] = step(tree << self._depth, places.load(at, lanes))

        for first_row in kernel.range(0, call.n_rows, lanes):
            # The last row stands in for those beyond it.
            rows = kernel.minimum(first_row + kernel.constant(list(range(lanes)), np.int64), call.n_rows - 1)
            is_large = call.n_rows > call.number("most_cached_rows")
            n_likely = kernel.where(
                call.is_row_major, call.number("n_likely_lines"), call.number("n_likely_features")
            )
            n_likely = kernel.where(is_large & (first_row + lanes < call.n_rows), n_likely, 0)
            cursor = kernel.variable(0)
            for first_tree in kernel.range(0, n_trees, GROUP_TREES):
                stop_tree = kernel.minimum(first_tree + GROUP_TREES, n_trees)
                take_level(lambda _, place: place & 0)
                for least, stop, entries in self._spans:
                    for level in kernel.range(least, stop):
                        take_level(
                            partial(self._descend, call, rows * call.row_stride, 1 << level, entries), True
                        )
                take_level(
                    lambda first, place: look_up(call.array("payloads") + first, 1 << self._depth, place)
                )
                n_rows = kernel.minimum(lanes, call.n_rows - first_row)
                self._reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))

    def _prefetch(self, call: Call, next_rows: Pointer, cursor: Variable, n_likely: Value) -> None:
        """Ask for one step's share of the next rows, so that they arrive while these descend.

        On the benchmark's rf-10x8 and rf-30x12 this is worth 1.2x to 1.4x.
        """
        kernel, first = call.kernel, cursor.value
        with kernel.when(call.is_row_major):
            cursor.value = kernel.minimum(first + call.number("lines_per_step"), n_likely)
            for at in kernel.range(first, cursor.value):
                row, offset = (call.array("likely_lines")[2 * at + field].to(np.int64) for field in range(2))
                next_rows.skip(row * call.row_stride + offset).prefetch(level=2)
        with kernel.when(~call.is_row_major):
            cursor.value = kernel.minimum(first + call.number("features_per_step"), n_likely)
            for at in kernel.range(first, cursor.value):
                column = next_rows.skip(self._encoder.offsets(call, call.array("likely_features")[at]))
                n_bytes = self._lanes * column.dtype.itemsize
                for behind in range(0, n_bytes, LINE_BYTES):  # The line of the first row has been read.
                    column.skip(n_bytes - 1 - behind).prefetch(level=2)

    def _descend(
        self, call: Call, row_offsets: Value, width: Value, entries: int, first_entry: Value, place: Value
    ) -> Value:
        """Return each row's place in the next level. This one has `width` nodes, and at most `entries`."""
        kernel = call.kernel
        tests = call.array("tests") + kernel.where(call.is_compact, call.number("n_entries"), 0)
        test = look_up(tests + first_entry + width, entries, place)
        threshold = look_up(call.array("thresholds") + first_entry + width, entries, place)
        column = kernel.where(test < 0, ~test, test)
        raw = call.rows.gather(row_offsets + call.column_offset(column), unit=1)
        value = self._encoder.encode(call, raw, kernel.constant(FeatureRule.PLAIN, np.uint8))
        goes_right = (value > threshold) | ((value != value) & (test >= 0))
        return kernel.where(goes_right, place + place + 1, place + place)


def _likely_lines(splits: Splits, columns: Array, n_rows: int, itemsize: int) -> Array:
    """Return the row and the offset of each cache line that a vector of rows will probably read."""
    visits = np.bincount(columns * itemsize // LINE_BYTES, splits.reach[splits.numeric_nodes])
    offsets = LINE_BYTES * np.flatnonzero(visits >= LEAST_VISITS)
    return np.column_stack([np.arange(n_rows).repeat(len(offsets)), np.tile(offsets, n_rows)]).astype(
        np.uint32
    )


def _level_spans(depth: int, piece: int) -> list[tuple[int, int, int]]:
    """Return runs of levels that share their code, each as its bounds and the nodes of its widest level."""
    stops = sorted({min(entries.bit_length(), depth) for entries in (piece, 4 * piece, 1 << depth)} - {0})
    return [(least, stop, 1 << stop - 1) for least, stop in pairwise([0, *stops])]
