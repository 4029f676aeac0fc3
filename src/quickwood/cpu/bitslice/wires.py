"""Wires, and the gate that makes one test of others: `out = high | (low & test)`."""

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array
from quickwood.jit.blob import Blob
from quickwood.jit.tables import unpack
from quickwood.jit.values import Pointer

TILE_ROWS = 512  # Of the widest wires.
ZEROS, ONES = 0, 1


class Wires:
    """A circuit's wires. Each is `words` of uint64, and a kernel names it by its first word's position."""

    def __init__(self, tile_rows: int) -> None:
        self.tile_rows, self.words, self.count = tile_rows, tile_rows // 64, 2

    def take(self, count: int) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)

    def positions(self, wires: Array) -> Array:
        """Return wires as a kernel reads them. Call this, and `reserve`, once all have been taken."""
        return (wires * self.words).astype(np.uint16 if self.count * self.words <= 2**16 else np.uint32)

    def reserve(self, blob: Blob) -> None:
        blob.reserve("wires", self.count * self.words, np.uint64)

    def set_constants(self, call: Call) -> None:
        for wire, bits in ((ZEROS, 0), (ONES, -1)):
            call.array("wires")[wire * self.words] = call.kernel.constant(bits, np.uint64, self.words)

    def run_gate(self, wires: Pointer, gate: Pointer, count: int) -> None:
        """Run it on `count` tests in a row, into as many wires in a row."""
        out, high, low, test = (wires + position for position in unpack(gate, 4))
        high_bits, low_bits = high.load(0, self.words), low.load(0, self.words)
        for at in range(0, count * self.words, self.words):
            out[at] = high_bits | (low_bits & test.load(at, self.words))


def gates(out: Array, *inputs: Array | int) -> Array:
    """Return a row for each gate."""
    return np.stack(np.broadcast_arrays(out, *inputs), axis=1)
