"""The bit-sliced kernel as a whole."""

from dataclasses import dataclass

from quickwood.cpu.bitslice.circuits import circuits_of
from quickwood.cpu.bitslice.codes import Codes
from quickwood.cpu.bitslice.columns import Columns
from quickwood.cpu.bitslice.comparisons import Comparisons
from quickwood.cpu.bitslice.leaves import PayloadLeaves, ScalarLeaves
from quickwood.cpu.bitslice.sparse import EntryLists
from quickwood.cpu.bitslice.wires import TILE_ROWS, Wires
from quickwood.cpu.bitslice.work import DENSE_WORK, bitslice_work
from quickwood.cpu.caches import CoreCaches
from quickwood.cpu.costs import Work
from quickwood.cpu.engine import Context, Emitter, Engine
from quickwood.cpu.program import Call
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target

MAX_NODES = 2**26  # Keeps every wire's position within 32 bits.


@dataclass(frozen=True)
class Bitslice(Engine):
    """Either parameter makes the wires take less memory, so that they stay in the nearest caches.

    Args:
        tile_rows: 512 or 256. The shorter tile also wastes less on a small call.
        two_level: Keep wires only for the coarse and the fine part of each rank (see `comparisons`). Each
            gate then reads two wires more, which pays in forests of many thousand thresholds: by up to 1.3x
            among those that the planner is fitted on.
    """

    name = "bitslice"
    reads_entries, dense_work = True, DENSE_WORK
    tile_rows: int = TILE_ROWS
    two_level: bool = False

    @property
    def variant(self) -> str:
        tile = [f"{self.tile_rows}-rows"] * (self.tile_rows != TILE_ROWS)
        return "-".join(tile + ["two-level"] * self.two_level)

    @property
    def method(self) -> str:
        ranks = " on two-level ranks" * self.two_level
        return f"runs the forest as a circuit{ranks}, with one bit for each of {self.tile_rows} rows"

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        if (size := splits.trees.n_nodes + len(splits.set_tests.left_code)) > MAX_NODES:
            return f"the forest has {size:,} nodes and set members; the limit is {MAX_NODES:,}"
        return None

    def work(self, splits: Splits, target: Target, caches: CoreCaches) -> Work:
        return bitslice_work(splits, target, caches, self.tile_rows, self.two_level)

    def lay_out(self, context: Context) -> "BitsliceEmitter":
        return BitsliceEmitter(context, self.tile_rows, self.two_level)


class BitsliceEmitter(Emitter):
    def __init__(self, context: Context, tile_rows: int, two_level: bool) -> None:
        splits, target, blob = context.splits, context.target, context.blob
        self._encoder, self._wires = context.encoder, Wires(tile_rows)
        self._columns = (
            EntryLists(splits.forest, context.encoder, tile_rows, blob)
            if context.encoder.reads_entries
            else Columns(splits.forest, target, context.encoder.input_dtype, tile_rows, blob)
        )
        self._comparisons = Comparisons(splits, target, self._wires, two_level)
        circuits = circuits_of(splits.trees, self._wires, two_level)
        self._comparisons.store(blob)
        circuits.store(self._comparisons.node_wires, blob)
        codes, scalars = Codes(circuits, target, tile_rows), context.reducer.scalars
        self._leaves = (
            PayloadLeaves(context, codes) if scalars is None else ScalarLeaves(context, codes, scalars)
        )
        self._wires.reserve(blob)

    def emit(self, call: Call) -> None:
        kernel, tile_rows = call.kernel, self._wires.tile_rows
        self._wires.set_constants(call)
        # In a partial tile the spare rows test stale bits. Any bits lead to a real leaf, so that is safe.
        for first_row in kernel.range(0, call.n_rows, tile_rows):
            n_rows = kernel.minimum(call.n_rows - first_row, tile_rows)
            if isinstance(self._columns, EntryLists):
                self._columns.link(call, first_row, n_rows)
                for feature in self._comparisons.features(call):
                    self._columns.compare(call, self._comparisons, feature)
            else:
                self._columns.copy(call, call.row(first_row), n_rows)
                self._comparisons.emit(call, self._columns, self._encoder, n_rows)
            self._leaves.emit(call, first_row, n_rows)
