"""A block of rows in flight. Each has its channels, each slot's exit, and its category sets' bits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.ranks import MAX_CHANNELS
from quickwood.jit.values import Pointer, Value

BLOCK_ROWS = 32
ROWS_AT_ONCE = (4, 2, 1)  # They share each step's loads, and their sums overlap.


@dataclass(frozen=True)
class RowAreas:
    call: Call

    def channels(self, row: Value) -> Pointer:
        return self.call.array("rows") + self.call.number("row_bytes") * row

    def exits(self, row: Value) -> Pointer:
        return self.channels(row) + MAX_CHANNELS

    def set_bits(self, row: Value) -> Pointer:
        return self.channels(row) + self.call.number("bits_start")


def rows_at_once(call: Call, n_rows: Value) -> Iterator[tuple[Value, int]]:
    """Loop over a block's rows. Yield the first of each few, and their number."""
    done = call.kernel.constant(0, np.int64)
    for count in ROWS_AT_ONCE:
        stop = n_rows & -count
        yield from ((row, count) for row in call.kernel.range(done, stop, count))
        done = stop
