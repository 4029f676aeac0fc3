"""The three ways in which a kernel is given rows: as blocks, as a frame's columns, or as sparse entries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quickwood.cpu.entries import entry_dtype
from quickwood.cpu.loaded import Place, place_of
from quickwood.cpu.program import COMPACT, SCATTERED, SPARSE
from quickwood.forest import Ensemble, Rows
from quickwood.forest.rows import Entries
from quickwood.jit import layout, python

ENTRY_BYTES = 12  # The most that one takes once converted.


@dataclass(frozen=True)
class Feed:
    dtype: np.dtype[Any]  # That the kernel is built for.
    flags: int
    converted_bytes: int  # For each row; 0 if it is read where it lies.
    # Takes a range of rows. Gives their place, and whatever must stay alive while they are read.
    place: Callable[[int, int], tuple[Place, object]]


def feed_of(rows: Rows, forest: Ensemble, reads_entries: bool) -> Feed:
    flags = COMPACT * rows.compact + SPARSE * rows.sparse
    if rows.entries and reads_entries:
        row_bytes = ENTRY_BYTES * (rows.entries.count // rows.n_rows + 1)
        return Feed(entry_dtype(rows.dtype), flags, row_bytes, partial(_place_entries, rows.entries))
    if rows.columns and layout.is_known() and not forest.encoding.lookups:
        addresses, dtype = python.data_addresses(rows.columns), rows.columns[0].dtype
        origin, offsets = int(addresses[0]), addresses - addresses[0]

        def place_columns(begin: int, _: int) -> tuple[Place, object]:
            return (origin + begin * dtype.itemsize, dtype.itemsize, offsets.ctypes.data), offsets

        return Feed(dtype, flags + SCATTERED, 0, place_columns)

    def place_block(begin: int, end: int) -> tuple[Place, object]:
        return place_of(block := rows.checked_block(forest, begin, end)), block

    row_bytes = 0 if rows.in_place else max(rows.width_for(forest), 1) * rows.dtype.itemsize
    return Feed(rows.dtype, flags, row_bytes, place_block)


def _place_entries(entries: Entries, begin: int, end: int) -> tuple[Place, object]:
    positions, columns, values = entries.read(begin, end)
    addresses = (it.ctypes.data for it in (columns, values, entries.slots))
    words = np.array([*addresses, len(entries.slots) - 1], np.int64)
    return (positions.ctypes.data, positions.itemsize, words.ctypes.data), (positions, columns, values, words)
