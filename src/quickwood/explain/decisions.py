"""Which way each row goes at every split, whether or not its path passes there."""

import ctypes
from typing import Any

import numpy as np

from quickwood.cpu.bitslice.columns import Columns
from quickwood.cpu.bitslice.comparisons import Comparisons
from quickwood.cpu.bitslice.wires import TILE_ROWS, Wires
from quickwood.cpu.encode import Encoder
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.program import COMPACT, SPARSE, Call, Program, emit_kernel
from quickwood.forest import Forest, Rows, reference
from quickwood.forest.arrays import Array
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import Blob, aligned_bytes
from quickwood.jit.target import Target

WIRE_WORDS = TILE_ROWS // 64

_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 8)


class Decider:
    def __init__(
        self, forest: Forest, target: Target, dtype: np.dtype[Any], origins: Array | None = None
    ) -> None:
        """With `origins`, the decisions are those of the forest that was folded into this one.

        They give each node's number there. Folding keeps every split, but swaps the children of some.
        """
        self._forest = forest
        dtype = np.dtype(np.float64) if forest.encoding.lookups else dtype
        splits, blob, wires = Splits(forest, comparison_dtype(forest, dtype)), Blob(), Wires(TILE_ROWS)
        encoder = Encoder(splits, dtype, blob)
        columns, comparisons = (
            Columns(splits.forest, target, dtype, TILE_ROWS, blob),
            Comparisons(splits, target, wires, two_level=False),
        )
        comparisons.store(blob)
        split_wires = wires.positions(comparisons.node_wires[~forest.trees.is_leaf, 0])
        nodes = np.flatnonzero(~forest.trees.is_leaf)
        origins = np.arange(forest.trees.n_nodes) if origins is None else origins
        order, is_swapped = np.argsort(origins[nodes]), origins[nodes + 1] != origins[nodes] + 1
        self._n_splits = len(split_wires)
        blob.add(n_splits=self._n_splits, split_wires=split_wires[order])
        self._swapped = np.flatnonzero(is_swapped[order])
        wires.reserve(blob)

        def emit(call: Call) -> None:
            wires.set_constants(call)
            columns.copy(call, call.rows, call.n_rows)
            comparisons.emit(call, columns, encoder, call.n_rows)
            n_words = (call.n_rows + 63) // 64
            for lanes, is_chosen in ((1, n_words == 1), (WIRE_WORDS, n_words > 1)):
                with call.kernel.when(is_chosen):
                    for split in call.kernel.range(
                        call.number("n_splits")
                    ):  # Each overwrites the last's excess.
                        wire = call.array("wires").load(call.array("split_wires")[split], lanes)
                        call.results[split * n_words] = wire

        source = emit_kernel("decisions", target, blob, (dtype, np.dtype(np.uint64)), emit)
        self._loaded = Loaded(
            Program(source=source, blob=blob.pack(), fixed_scratch_bytes=blob.scratch_bytes)
        )
        self.working_bytes = blob.scratch_bytes + 8 * WIRE_WORDS * self._n_splits

    def decide(self, block: Array, rows: Rows, first_row: int) -> Array:
        """Return a row of words for each split, with a bit set for each of up to 512 rows that goes right."""
        forest, given, flags = self._forest, block, COMPACT * rows.compact + SPARSE * rows.sparse
        if forest.encoding.lookups:
            given, flags = reference.working_rows(forest, block, rows), 0
        n_words = -(-len(block) // 64)
        words = np.empty(self._n_splits * n_words + WIRE_WORDS, np.uint64)
        scratch = aligned_bytes(self._loaded.program.fixed_scratch_bytes)
        arguments = (
            given.ctypes.data,
            *given.strides,
            len(given),
            flags,
            words.ctypes.data,
            scratch.ctypes.data,
        )
        if _KERNEL(self._loaded.address)(self._loaded.blob_address, *arguments):
            reference.check_values(forest, reference.encode(forest, block, rows), first_row)
        decisions = words[:-WIRE_WORDS].reshape(self._n_splits, n_words)
        if len(self._swapped):
            decisions[self._swapped] = ~decisions[self._swapped]
        return decisions
