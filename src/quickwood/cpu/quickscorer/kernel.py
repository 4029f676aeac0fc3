"""The QuickScorer's kernel: rank a block of rows, scan the trees for each, and reduce the exits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickwood.cpu.encode import RowEncoder
from quickwood.cpu.engine import Context, Emitter
from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.lanes import VECTORS
from quickwood.cpu.quickscorer.ranks import MAX_CHANNELS, ranks_of
from quickwood.cpu.quickscorer.rows import BLOCK_ROWS, ROWS_AT_ONCE, RowAreas, rows_at_once
from quickwood.cpu.quickscorer.scans import Scan
from quickwood.cpu.quickscorer.subtrees import Subtrees
from quickwood.cpu.reducers import UNROLLED, Found
from quickwood.jit.blob import LINE_BYTES, round_up
from quickwood.jit.values import Pointer, Value

BLOCK_BYTES = 2**14  # Of the leaves that a block's rows read together, so that they stay in the L1 cache.
LEAST_TURNS = 4  # Of the loop that adds an output's leaves.


class _Leaves:
    """The exits where whole trees are scanned. `Subtrees` has the same members."""

    def __init__(self, context: Context, scan: Scan) -> None:
        trees, entries = (
            context.splits.trees,
            context.reducer.entries[context.splits.trees.first_leaf[scan.exits]],
        )
        self.dtype: np.dtype[Any] = np.min_scalar_type(trees.leaf_counts.max(initial=1) - 1)
        self.n_bytes = entries.nbytes
        context.blob.add(exit_entries=entries, first_exit=scan.first_exit)

    def to_store(self, call: Call, slot: Value, exits: Value) -> Value:
        return exits

    def entries(
        self, call: Call, trees: Sequence[Value], stored: Sequence[Value], channels: Pointer
    ) -> list[Value]:
        tables = (call.array("exit_entries") + call.array("first_exit")[tree] for tree in trees)
        return [table[exit] for table, exit in zip(tables, stored, strict=True)]


class QuickScorerEmitter(Emitter):
    block_rows = BLOCK_ROWS

    def __init__(self, context: Context, scan: Scan, hybrid: bool) -> None:
        splits, blob, n_trees = context.splits, context.blob, context.splits.trees.n_trees
        self._reducer, self._ranks, self._scan = context.reducer, ranks_of(splits), scan
        n_slots = round_up(n_trees, VECTORS * context.target.vector_bytes)
        self._exits = Subtrees(context, scan, n_slots) if hybrid else _Leaves(context, scan)
        if scan.order is not None:
            blob.add(tree_slot=np.argsort(scan.order))
        self._row_encoder = RowEncoder(splits, context.target, context.encoder, blob)
        self._ranks.store(blob)
        blob.reserve("features", self._row_encoder.length, splits.dtype)

        bits_start = MAX_CHANNELS + round_up(n_slots * self._exits.dtype.itemsize, LINE_BYTES)
        self.row_scratch_bytes = (bits_start + scan.bits_bytes) | LINE_BYTES  # Odd, to use every cache set.
        turn, fitting = (
            UNROLLED * splits.forest.n_outputs,
            BLOCK_BYTES * n_trees // max(self._exits.n_bytes, 1),
        )
        blob.add(block_trees=round_up(max(fitting, LEAST_TURNS * turn), turn))
        blob.add(bits_start=bits_start, row_bytes=self.row_scratch_bytes)
        blob.reserve("rows", 0, np.uint8)

    def emit(self, call: Call) -> None:
        kernel, n_trees, areas = call.kernel, call.number("n_trees"), RowAreas(call)
        for first_row in kernel.range(0, call.n_rows, BLOCK_ROWS):
            n_rows = kernel.minimum(call.n_rows - first_row, BLOCK_ROWS)
            for row in kernel.range(n_rows):
                for _, feature, values in self._row_encoder.read(call, first_row + row, 1, block_rows=1):
                    call.array("features")[feature] = values
                self._ranks.fill(call, call.array("features"), areas.channels(row))
                self._scan.prepare(call, areas, row)
            for row, slot, exits in self._scan.emit(call, areas, n_rows):
                areas.exits(row).cast(self._exits.dtype)[slot] = self._exits.to_store(call, slot, exits)
            block_trees = kernel.where(n_rows > ROWS_AT_ONCE[0], call.number("block_trees"), n_trees)
            for first_tree in kernel.range(0, n_trees, block_trees):
                trees = first_tree, kernel.minimum(first_tree + block_trees, n_trees)
                for row, count in rows_at_once(call, n_rows):
                    self._reduce(areas, trees, first_row, row, count)

    def _reduce(
        self, areas: RowAreas, trees: tuple[Value, Value], first_row: Value, row: Value, count: int
    ) -> None:
        call = areas.call

        def entries(some_trees: Sequence[Value], later: Value) -> list[Value]:
            slots = (
                some_trees if self._scan.order is None else [call.array("tree_slot")[it] for it in some_trees]
            )
            stored = [areas.exits(row + later).cast(self._exits.dtype)[slot] for slot in slots]
            return self._exits.entries(call, some_trees, stored, areas.channels(row + later))

        self._reducer.reduce(call, Found.of_entries(trees, first_row + row, count, entries))
