"""Step 4: turn a tree's bit planes into a code for each row.

In a full tile the rows come out shuffled, in the same way for every tree, because that needs only shifts. A
row's place among the codes is its *slot*. A short tile keeps the rows in order, and so can stop at its last.
"""

from collections.abc import Iterator

import numpy as np

from quickwood.cpu.bitslice.circuits import Circuits
from quickwood.cpu.bitslice.wires import TILE_ROWS
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array
from quickwood.jit.shuffles import masks_to_bytes, planes_to_bytes
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Value


class Codes:
    def __init__(self, circuits: Circuits, target: Target, tile_rows: int) -> None:
        self.circuits, self.tile_rows, self._width = circuits, tile_rows, target.vector_bytes
        self.n_bytes = -(-circuits.n_planes // 8)
        self._is_in_order = tile_rows < TILE_ROWS

    def row_slots(self, lanes: Array) -> Array:
        """Return where each row lands, if each vector of codes gives its results in the order of `lanes`."""
        n_interleaved = 1 if self._is_in_order else 8  # Vectors of codes whose rows alternate.
        part, vector, byte = np.ix_(
            np.arange(0, self.tile_rows, n_interleaved * self._width), np.arange(n_interleaved), lanes
        )
        return np.argsort((part + n_interleaved * byte + vector).ravel()).astype(np.uint16)

    def n_slots(self, n_rows: Value) -> Index:
        return n_rows if self._is_in_order else self.tile_rows

    def of_tree(self, call: Call, tree: Value, n_rows: Value) -> Iterator[tuple[Value, list[Value]]]:
        """Run a tree's circuit. Yield each vector of slots, as the first and the bytes of their codes."""
        n_planes, width = self.circuits.n_planes, self._width
        self.circuits.emit(call, tree)
        places = [self.circuits.plane(call, tree, number) for number in range(n_planes)]
        if self._is_in_order:
            for slot in call.kernel.range(0, n_rows, width):
                bits = [place.cast(f"u{width // 8}")[slot // width] for place in places]
                yield slot, [masks_to_bytes(bits[lowest : lowest + 8]) for lowest in range(0, n_planes, 8)]
            return
        for word in call.kernel.range(0, self.tile_rows // 64, width // 8):
            planes = [place.load(word, width // 8) for place in places]
            code_bytes = [planes_to_bytes(planes[lowest : lowest + 8]) for lowest in range(0, n_planes, 8)]
            for vector, code in enumerate(zip(*code_bytes, strict=True)):
                yield 64 * word + vector * width, list(code)
