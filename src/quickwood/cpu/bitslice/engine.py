"""The bit-sliced kernel as a whole, and what it costs."""

from dataclasses import dataclass

import numpy as np

from quickwood.cpu.bitslice.circuits import choose_forms, circuits_of
from quickwood.cpu.bitslice.columns import Columns
from quickwood.cpu.bitslice.comparisons import Comparisons, fine_bits, search_levels
from quickwood.cpu.bitslice.leaves import Leaves, look_up_cycles
from quickwood.cpu.bitslice.wires import TILE_ROWS, Wires, vectors_per_wire
from quickwood.cpu.engine import Context, Cost, Emitter, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target

MAX_NODES = 2**26  # Keeps every wire's position within 32 bits.

# The cost model, tuned by timing. For a tile:
TILE_CYCLES, FEATURE_CYCLES, WIRE_CYCLES = 300, 100, 6
CACHED_WIRES, WIRE_MISS_CYCLES = 12_000, 20  # About as many full wires stay in an L2 cache beside the rest.
CACHED_GATES, GATE_MISS_CYCLES = 60_000, 7  # Each tile reads the whole list of gates.
GATE_EXPONENT = 0.5  # A gate's cost grows as this power of the vectors in a full wire.
SHORT_SPEEDUP, SHORT_EXPONENT = 1.5, 0.25  # Shorter wires take a third off it, and more on shorter vectors.
SHORT_LOOK_UP_SHARE = 1 / 16  # A short tile looks up only the rows that it has, so most of that is by row.
# For a row:
ROW_CYCLES, READ_FACTOR = 8, 1.7
LEVEL_COMPARISONS, FEATURE_COMPARISONS = 2, 5  # A level of a search, and encoding, in direct comparisons.
COMPARED_BYTES_PER_CYCLE = 50  # With 64-byte vectors.
REDUCED_TREE_CYCLES = 2  # Where leaves are not scalars, and so go to the reducer.


@dataclass(frozen=True)
class Bitslice(Engine):
    """Either parameter makes the wires take less memory, so that they stay in the nearest caches.

    Args:
        tile_rows: 512 or 256. The shorter tile also wastes less on a small call.
        two_level: Keep wires only for the coarse and the fine part of each rank (see `comparisons`). Each
            gate then reads two wires more, which pays in forests of many thousand thresholds: by about 1.5x
            on the benchmark's rf-covertype.
    """

    name = "bitslice"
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

    def estimate(self, splits: Splits, target: Target) -> Cost:
        trees, wire_vectors = splits.trees, vectors_per_wire(target)
        adds_scalars = trees.leaf_width == 1 and trees.linear is None
        itemsize = trees.leaf_value.itemsize if adds_scalars else 4
        look_ups = look_up_cycles(np.frexp(trees.leaf_counts - 1)[1], target, itemsize)

        comparisons = LEVEL_COMPARISONS * search_levels(splits).sum()
        comparisons += FEATURE_COMPARISONS * splits.n_features + len(splits.set_tests.members.value)
        per_row = comparisons * wire_vectors * splits.dtype.itemsize / COMPARED_BYTES_PER_CYCLE
        per_row += 0 if adds_scalars else REDUCED_TREE_CYCLES * trees.n_trees
        if self.tile_rows < TILE_ROWS:
            per_row, look_ups = per_row + look_ups / TILE_ROWS, look_ups * SHORT_LOOK_UP_SHARE
        per_tile = self._gate_cycles(splits, wire_vectors) + look_ups
        return Cost(
            per_row=float(per_row) + READ_FACTOR * read_cycles(splits) + ROW_CYCLES,
            per_tile=per_tile + FEATURE_CYCLES * splits.n_features + TILE_CYCLES,
            tile_rows=self.tile_rows,
        )

    def _gate_cycles(self, splits: Splits, wire_vectors: float) -> float:
        trees, forms = splits.trees, choose_forms(splits.trees, self.two_level)
        n_fine = 1 << fine_bits(splits) * self.two_level
        n_coarse = int((splits.cuts.counts // n_fine).sum())
        n_wires = n_coarse * (3 if self.two_level else 1) + int((n_fine - 1).sum())
        n_wires += len(splits.set_tests.nodes)
        n_reads = trees.tree_depths.sum() if trees.is_symmetric else len(splits.feature) / 2

        cached_share = CACHED_WIRES * TILE_ROWS / self.tile_rows / max(n_wires, 1)
        miss_cycles = WIRE_MISS_CYCLES * max(0.0, 1 - cached_share)
        cycles = forms.cycles * wire_vectors**GATE_EXPONENT + (WIRE_CYCLES + miss_cycles) * n_wires
        cycles += miss_cycles * n_reads
        if self.tile_rows < TILE_ROWS:
            cycles /= SHORT_SPEEDUP * wire_vectors**SHORT_EXPONENT
        return float(cycles + GATE_MISS_CYCLES * max(int(forms.n_gates.sum()) - CACHED_GATES, 0))

    def lay_out(self, context: Context) -> "BitsliceEmitter":
        return BitsliceEmitter(context, self.tile_rows, self.two_level)


class BitsliceEmitter(Emitter):
    def __init__(self, context: Context, tile_rows: int, two_level: bool) -> None:
        splits, target, blob = context.splits, context.target, context.blob
        self._encoder, self._wires = context.encoder, Wires(tile_rows)
        self._columns = Columns(splits.forest, target, context.encoder.input_dtype, tile_rows, blob)
        self._comparisons = Comparisons(splits, self._wires, two_level)
        circuits = circuits_of(splits.trees, self._wires, two_level)
        self._comparisons.store(blob)
        circuits.store(self._comparisons.node_wires, blob)
        self._leaves = Leaves(splits.forest, target, circuits, context.reducer, tile_rows, blob)
        self._wires.reserve(blob)

    def emit(self, call: Call) -> None:
        kernel, tile_rows = call.kernel, self._wires.tile_rows
        self._wires.set_constants(call)
        # In a partial tile the spare rows test stale bits. Any bits lead to a real leaf, so that is safe.
        for first_row in kernel.range(0, call.n_rows, tile_rows):
            n_rows = kernel.minimum(call.n_rows - first_row, tile_rows)
            self._columns.copy(call, call.row(first_row), n_rows)
            self._comparisons.emit(call, self._columns, self._encoder, n_rows)
            self._leaves.emit(call, first_row, n_rows)
