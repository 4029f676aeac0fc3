"""Sparse rows, read as the *entries* of a CSR matrix, so that a row costs its entries and not its width.

A kernel that is built for an `entry_dtype` takes other arguments. `rows` points at int64 positions, of each
row's first entry and then of the last row's end. `column_stride` is the address of four words: the addresses
of the entries' int32 columns, of their values and of `Entries.slots`, and the last position in those slots.
The caller has checked the positions. Columns beyond the last used one all read the last slot.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest import Forest
from quickwood.jit.values import Value


def entry_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("column", np.int32), ("value", dtype)])


def value_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype["value"] if dtype.names else dtype


def absent_value(forest: Forest) -> float:
    return math.nan if forest.encoding.absent_entries == "missing" else 0.0


def read_entries(call: Call, row: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over a row's entries. Yield each one's slot, which is -1 in an unused column, and its value."""
    kernel, positions = call.kernel, call.row(row).cast(np.int64)
    words = kernel.pointer(call.column_stride, np.int64)
    columns, slots = kernel.pointer(words[0], np.uint32), kernel.pointer(words[2], np.int32)
    values = kernel.pointer(words[1], call.rows.dtype)
    last = words[3]
    for entry in kernel.range(positions[0], positions[1]):
        yield slots[kernel.minimum(columns[entry].to(np.int64), last)].to(np.int64) - 1, values[entry]
