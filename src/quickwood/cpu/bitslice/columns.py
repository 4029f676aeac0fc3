"""Step 1: copy a tile's used columns to where a vector load gives 16 rows of one column.

The copy is laid out as [group of 16 rows][column][row]. Row-major input is read as square *windows* of
adjacent columns and transposed in registers; windows without a used column are never touched.
"""

from typing import Any

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import transpose
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

GROUP_ROWS = 16


def window_starts(forest: Forest, lanes: int) -> Array:
    """Return windows that cover the used columns, none reaching past a row that is wide enough."""
    starts: list[int] = []
    for column in forest.used_columns.tolist():
        if not starts or column >= starts[-1] + lanes:
            starts.append(max(min(column, forest.encoding.n_columns - lanes), 0))
    return np.array(starts, np.int64)


class Columns:
    def __init__(
        self, forest: Forest, target: Target, dtype: np.dtype[Any], tile_rows: int, blob: Blob
    ) -> None:
        used = forest.used_columns
        self._lanes = target.vector_bytes // dtype.itemsize
        self._is_narrow = forest.encoding.n_columns < self._lanes
        starts = window_starts(forest, self._lanes)
        covered = starts[:, None] + np.arange(self._lanes)
        slots = np.where(np.isin(covered, used), np.searchsorted(used, covered), len(used))
        # One more slot takes the unused columns. An odd count spreads a column over the cache's sets.
        group_length = GROUP_ROWS * ((len(used) + 1) | 1)
        blob.add(n_columns=forest.encoding.n_columns, n_slots=len(used), slot_column=used.astype(np.int64))
        blob.add(
            n_windows=len(starts), window_start=starts, window_places=(GROUP_ROWS * slots).astype(np.uint32)
        )
        blob.add(group_length=group_length)
        blob.reserve("columns", group_length * tile_rows // GROUP_ROWS, dtype)

    def values(self, call: Call, slot: Value, row: Value) -> Value:
        """Return a group of rows of one column."""
        return self._group(call, row).load(slot * GROUP_ROWS, GROUP_ROWS)

    def copy(self, call: Call, tile: Pointer, n_rows: Value) -> None:
        kernel, itemsize = call.kernel, tile.dtype.itemsize
        is_row_major = call.is_row_major
        is_column_major = (call.row_stride == itemsize) & ~is_row_major
        fast_rows = kernel.where(is_row_major | is_column_major, n_rows & -GROUP_ROWS, 0)
        with kernel.when(is_row_major):
            self._transpose(call, tile, fast_rows)
        for slot in kernel.range(
            kernel.where(is_column_major | (fast_rows < n_rows), call.number("n_slots"), 0)
        ):
            position = kernel.where(call.is_compact, slot, call.array("slot_column")[slot])
            column = tile.skip(call.column_offset(position))
            for row in kernel.range(0, kernel.where(is_column_major, fast_rows, 0), GROUP_ROWS):
                self._group(call, row)[slot * GROUP_ROWS] = column.load(row, GROUP_ROWS)
            for row in kernel.range(fast_rows, n_rows, GROUP_ROWS):
                # The last row stands in for those beyond it.
                rows = kernel.minimum(row + kernel.constant(list(range(GROUP_ROWS)), np.int64), n_rows - 1)
                self._group(call, row)[slot * GROUP_ROWS] = column.gather(rows * call.row_stride, unit=1)

    def _transpose(self, call: Call, tile: Pointer, n_rows: Value) -> None:
        kernel, lanes = call.kernel, self._lanes
        within_row = kernel.constant(list(range(lanes)), np.int64) < call.number("n_columns")
        for row in kernel.range(0, n_rows, lanes):
            places = self._group(call, row) + row % GROUP_ROWS
            for window in kernel.range(call.number("n_windows")):
                corner = tile.skip(row * call.row_stride) + call.array("window_start")[window]
                lines = [corner.skip(i * call.row_stride) for i in range(lanes)]
                for line in lines:
                    line.skip(lanes * call.row_stride).prefetch(level=2)
                square = [
                    line.load_where(within_row) if self._is_narrow else line.load(0, lanes) for line in lines
                ]
                for i, column in enumerate(transpose(square)):
                    places[call.array("window_places")[window * lanes + i]] = column

    def _group(self, call: Call, row: Value) -> Pointer:
        return call.array("columns") + row // GROUP_ROWS * call.number("group_length")
