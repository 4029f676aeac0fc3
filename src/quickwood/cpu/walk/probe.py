"""The walker for wide rows and few trees, which reads only the values on each row's paths.

The other kernels first read every column that the forest uses. On wide rows that is most of their time,
though one row's paths need a fraction of it. Here a vector of rows descends each tree together, gathering
each tested value straight from the input. All trees of a group take one level before any takes the next,
so that their cache misses overlap.

Trees are padded to be complete: level d starts at entry 2^d, and node i's children are 2i and 2i + 1 of the
next level. A padded node sends everything left. The top levels are looked up in registers.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from quickwood.cpu.encode import Encoder
from quickwood.cpu.engine import Cost, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.forest import FeatureRule
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import places_in_levels
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob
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


class Probe(Engine):
    name = "walk"
    method = "takes a vector of rows down each tree, reading only the values on their paths"

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        trees, encoding = splits.trees, splits.forest.encoding
        rules = encoding.feature_rule[splits.forest.used_features]
        if len(splits.set_tests.nodes) or np.any(rules != FeatureRule.PLAIN):
            return "it takes neither category sets nor zero as missing"
        if not encoding.allows_missing:
            return "missing values must be looked for in every column"
        if trees.max_depth > MAX_DEPTH or trees.n_trees << trees.max_depth > MAX_ENTRIES:
            return f"{trees.n_trees:,} trees of depth {trees.max_depth} are too large to pad"
        return None

    @classmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost:
        trees, lanes = splits.trees, _lanes(splits, target)
        register_levels = (4 * permute_entries(target, splits.dtype.itemsize)).bit_length()
        gathers = trees.max_depth + 2 * max(trees.max_depth - register_levels, 0) + 1
        cycles = trees.n_trees * (gathers * (1.2 if target.is_avx512 else 2.2) + 0.7 * trees.max_depth)
        return Cost(
            per_row=0.6 * read_cycles(splits) + 2 * trees.n_trees + 8,
            per_tile=cycles * lanes + 100,
            tile_rows=lanes,
        )

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        forest, trees = splits.forest, splits.trees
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
        payloads[(first_entry + (place << (self._depth - trees.depth)))[trees.is_leaf]] = reducer.payloads
        row_bytes = max(forest.encoding.n_columns, 1) * encoder.input_dtype.itemsize
        blob.add(most_cached_rows=(GATHERED_BYTES if target.has_quick_gathers else CACHED_BYTES) // row_bytes)
        blob.add(n_entries=n_entries, thresholds=thresholds, tests=tests, payloads=payloads)
        coming = _coming_lines(splits, columns, self._lanes, encoder.input_dtype.itemsize)
        visits = np.bincount(splits.feature[nodes], splits.reach[nodes] * self._lanes)
        features, n_steps = np.flatnonzero(visits >= LEAST_VISITS), max(trees.n_trees * self._depth, 1)
        if target.has_quick_gathers and n_steps < LEAST_STEPS:
            coming = coming[:0]
        for name, listed in (("lines", coming), ("features", features)):
            blob.add(**{f"coming_{name}": listed, f"n_coming_{name}": len(listed)})
            blob.add(**{f"{name}_per_step": -(-len(listed) // n_steps)})
        blob.reserve("places", GROUP_TREES * self._lanes, self._word)

    def emit(self, call: Call) -> None:
        kernel, lanes, places, n_trees = (
            call.kernel,
            self._lanes,
            call.array("places"),
            call.number("n_trees"),
        )

        def payload(tree: Value, row: Value) -> Value:
            return places[(tree - first_tree) * lanes + row].to(np.int32)

        def take_level(step: Callable[[Value, Value], Value], prefetches: bool = False) -> None:
            for tree in kernel.range(first_tree, stop_tree):
                if prefetches:
                    self._prefetch(call, call.row(first_row + lanes), cursor, n_coming)
                at = (tree - first_tree) * lanes
                places[at] = step(tree << self._depth, places.load(at, lanes))

        for first_row in kernel.range(0, call.n_rows, lanes):
            # The last row stands in for those beyond it.
            rows = kernel.minimum(first_row + kernel.constant(list(range(lanes)), np.int64), call.n_rows - 1)
            is_large = call.n_rows > call.number("most_cached_rows")
            n_coming = kernel.where(
                call.is_row_major, call.number("n_coming_lines"), call.number("n_coming_features")
            )
            n_coming = kernel.where(is_large & (first_row + lanes < call.n_rows), n_coming, 0)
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
                self.reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))

    def _prefetch(self, call: Call, next_rows: Pointer, cursor: Variable, n_coming: Value) -> None:
        """Ask for one step's share of the next rows, so that they arrive while these descend."""
        kernel, first = call.kernel, cursor.value
        with kernel.when(call.is_row_major):
            cursor.value = kernel.minimum(first + call.number("lines_per_step"), n_coming)
            for at in kernel.range(first, cursor.value):
                row, offset = (call.array("coming_lines")[2 * at + field].to(np.int64) for field in range(2))
                next_rows.skip(row * call.row_stride + offset).prefetch(level=2)
        with kernel.when(~call.is_row_major):
            cursor.value = kernel.minimum(first + call.number("features_per_step"), n_coming)
            for at in kernel.range(first, cursor.value):
                column = next_rows.skip(self.encoder.offsets(call, call.array("coming_features")[at]))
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
        value = self.encoder.encode(call, raw, kernel.constant(FeatureRule.PLAIN, np.uint8))
        goes_right = (value > threshold) | ((value != value) & (test >= 0))
        return kernel.where(goes_right, place + place + 1, place + place)


def _coming_lines(splits: Splits, columns: Array, n_rows: int, itemsize: int) -> Array:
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
