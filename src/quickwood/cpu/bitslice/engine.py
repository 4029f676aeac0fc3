"""The bit-sliced kernel as a whole, and what it costs."""

import numpy as np

from quickwood.cpu.bitslice.circuits import choose_forms, circuits_of
from quickwood.cpu.bitslice.columns import Columns
from quickwood.cpu.bitslice.comparisons import Comparisons, low_digit_bits, search_levels
from quickwood.cpu.bitslice.leaves import Leaves, look_up_cycles
from quickwood.cpu.bitslice.wires import TILE_ROWS, Wires
from quickwood.cpu.encode import Encoder
from quickwood.cpu.engine import Cost, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Reducer
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target

CACHED_WIRES = 12_000  # About as many as stay in an L2 cache beside the rest.
CACHED_GATES = 60_000
MAX_NODES = 2**26  # Keeps every wire's position within 32 bits.


class Bitslice(Engine):
    name = "bitslice"
    method = f"runs the forest as a circuit, with one bit for each of {TILE_ROWS} rows"
    tile_rows = TILE_ROWS
    by_digits = False

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        if (size := splits.trees.n_nodes + len(splits.set_tests.left_code)) > MAX_NODES:
            return f"the forest has {size:,} nodes and set members; the limit is {MAX_NODES:,}"
        return None

    @classmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost:
        trees, tests, narrowness = splits.trees, splits.set_tests, 64 / target.vector_bytes
        forms, low_values = choose_forms(trees, cls.by_digits), 1 << low_digit_bits(splits) * cls.by_digits
        n_high = int((splits.cuts.counts // low_values).sum())
        n_wires = n_high * (3 if cls.by_digits else 1) + int((low_values - 1).sum()) + len(tests.nodes)
        miss_cycles = 20 * max(0.0, 1 - CACHED_WIRES * TILE_ROWS / cls.tile_rows / max(n_wires, 1))
        gate_cycles = forms.cycles * narrowness**0.5 + (6 + miss_cycles) * n_wires
        gate_cycles += miss_cycles * (
            trees.tree_depths.sum() if trees.is_symmetric else len(splits.feature) / 2
        )

        adds_scalars = trees.leaf_width == 1 and trees.linear is None
        itemsize = trees.leaf_value.itemsize if adds_scalars else 4
        look_ups = look_up_cycles(np.frexp(trees.leaf_counts - 1)[1], target, itemsize)

        comparisons = 2 * search_levels(splits).sum() + 5 * splits.n_features + len(tests.members.value)
        per_row = comparisons * narrowness * splits.dtype.itemsize / 50 + (
            0 if adds_scalars else 2 * trees.n_trees
        )
        if cls.tile_rows < TILE_ROWS:  # Short wires were measured to take a third off a gate's cost.
            gate_cycles /= 1.5 * narrowness**0.25
            per_row, look_ups = per_row + look_ups / TILE_ROWS, look_ups / 16
        gate_cycles += 7 * max(int(forms.n_gates.sum()) - CACHED_GATES, 0)  # Each tile reads the whole list.
        return Cost(
            per_row=float(per_row) + 1.7 * read_cycles(splits) + 8,
            per_tile=gate_cycles + look_ups + 100 * splits.n_features + 300,
            tile_rows=cls.tile_rows,
        )

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        self._wires = wires = Wires(self.tile_rows)
        self._columns = Columns(splits.forest, target, encoder.input_dtype, self.tile_rows, blob)
        self._comparisons = Comparisons(splits, wires, self.by_digits)
        circuits = circuits_of(splits.trees, wires, self.by_digits)
        self._comparisons.store(blob)
        circuits.store(self._comparisons.node_wires, blob)
        self._leaves = Leaves(splits.forest, target, circuits, reducer, self.tile_rows, blob)
        wires.reserve(blob)

    def emit(self, call: Call) -> None:
        kernel = call.kernel
        self._wires.set_constants(call)
        # In a partial tile the spare rows test stale bits. Any bits lead to a real leaf, so that is safe.
        for first_row in kernel.range(0, call.n_rows, self.tile_rows):
            n_rows = kernel.minimum(call.n_rows - first_row, self.tile_rows)
            self._columns.copy(call, call.row(first_row), n_rows)
            self._comparisons.emit(call, self._columns, self.encoder, n_rows)
            self._leaves.emit(call, first_row, n_rows)


class Narrow(Bitslice):
    """A gate costs the same for few rows as for many, but short wires stay in the nearest caches."""

    tile_rows = 256
    method = f"runs the forest as a circuit, with one bit for each of {tile_rows} rows"


class Digits(Bitslice):
    """Each gate reads two wires more, but the wires of thousands of thresholds stay in the nearest caches."""

    by_digits = True
    method = f"runs the forest as a circuit on two-digit ranks, with one bit for each of {TILE_ROWS} rows"
