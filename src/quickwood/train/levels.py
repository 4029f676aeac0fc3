"""A column's distinct values. A few are counted in a hash table, and many are sorted."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import Native
from quickwood.jit.target import Target, default_target
from quickwood.train.stopping import check_stop

SLOT_BITS = 12
MOST_HASHED = 2**SLOT_BITS // 4
FEWEST_HASHED_ROWS = 2000  # Fewer are sorted sooner than the table is read.


@dataclass(frozen=True, eq=False)
class Levels:
    """Missing values are left out."""

    values: Array  # Ascending.
    bounds: Array  # How many rows lie below each value, and then how many there are.
    first_rows: Array  # The first that has each value.
    order: Array | None = None  # `stable_order`, if it was needed.

    @classmethod
    def of(cls, column: Array) -> Self:
        if len(column) >= FEWEST_HASHED_ROWS:
            column = np.ascontiguousarray(column)
            counts, first_rows = slots = np.zeros((2, 2**SLOT_BITS), np.int32)
            if _counter(default_target(), column.dtype)(column, len(column), slots) <= MOST_HASHED:
                used = np.flatnonzero(counts > 0)
                used = used[np.argsort(column[first_rows[used]])]
                return cls(column[first_rows[used]], offsets_of(counts[used]), first_rows[used])
        order = stable_order(column)
        check_stop()
        known = column.take(order)
        is_bound = np.ones(len(known) + 1, bool)
        is_bound[1:-1] = known[1:] != known[:-1]
        bounds = np.flatnonzero(is_bound)
        return cls(known.take(bounds[:-1]), bounds, order.take(bounds[:-1]), order)


def stable_order(column: Array) -> Array:
    """Return the rows that are not missing, by ascending value."""
    is_missing = np.isnan(column)
    n_known = len(column) - np.count_nonzero(is_missing)
    # NumPy's stable sort is several times as slow as a plain one of each row with a key for its value.
    values = column + 0 if n_known == len(column) else np.where(is_missing, np.inf, column + 0)
    if column.dtype == np.float32:
        bits, rows = values.view(np.int32), np.arange(len(column))
        keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64)
    else:
        rows = np.argsort(values)
        check_stop()
        values = values.take(rows)
        keys = np.cumsum(np.concatenate([[False], values[1:] != values[:-1]]), dtype=np.int64)
    keys <<= 32
    keys |= rows
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys[:n_known]


@cache
def _counter(target: Target, dtype: np.dtype[Any]) -> Native:
    """Fills each slot's count and first row, and returns the number of values. It stops at too many."""
    kernel = Kernel("count_values", target)
    column, n_rows = kernel.pointer_argument(dtype, read_only=True), kernel.argument(np.int64)
    counts = kernel.pointer_argument(np.int32)
    first_rows, n_values = counts + 2**SLOT_BITS, kernel.variable(0)
    keys = kernel.stack(2**SLOT_BITS, dtype)
    for start in kernel.range(0, 2**SLOT_BITS, 8):
        keys[start] = kernel.constant(np.nan, dtype, 8)
    for row in kernel.range(n_rows):
        value = column[row] + 0.0  # The two zeros become one.
        bits = value.view(f"u{dtype.itemsize}").to(np.uint64)
        slot = kernel.variable(((bits ^ bits >> 32) * 0x9E3779B97F4A7C15 >> 64 - SLOT_BITS).to(np.int64))
        with kernel.when(value == value):
            with kernel.loop(lambda: keys[slot.value] != value):  # noqa: B023
                is_free = counts[slot.value] == 0
                with kernel.when(is_free):
                    keys[slot.value], first_rows[slot.value] = value, row.to(np.int32)
                    n_values.value += 1
                    with kernel.when(n_values.value > MOST_HASHED):
                        kernel.leave(n_values.value)
                slot.value = slot.value + (~is_free).to(np.int64) & 2**SLOT_BITS - 1
            counts[slot.value] += 1
    return Native(compiler.load(kernel.finish(n_values.value)))
