"""The bit-sliced kernel's counts of work."""

import numpy as np

from quickwood.cpu.bitslice.circuits import choose_forms
from quickwood.cpu.bitslice.comparisons import fine_bits
from quickwood.cpu.bitslice.leaves import look_up_work
from quickwood.cpu.bitslice.search import ends_in_blocks, register_levels, search_levels
from quickwood.cpu.bitslice.wires import TILE_ROWS
from quickwood.cpu.caches import CoreCaches, share_beyond
from quickwood.cpu.costs import Work, lines_read
from quickwood.cpu.reducers import adding_work, adds_scalars
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.target import Target

GATE_BYTES = 8  # About what its positions take.
# Gates also wait for memory: on Sapphire Rapids, forests of them ran only 1.3x to 1.5x as fast as with AVX2.
WIDEST_GATE_BYTES = 44
DENSE_WORK = (
    "bitslice: line read",
    "bitslice: vector of a feature",
    "bitslice: comparison",
    "bitslice: gathered threshold",
    "bitslice: search in blocks",
    "bitslice: copied line beyond L2",
)


def bitslice_work(
    splits: Splits, target: Target, caches: CoreCaches, tile_rows: int, two_level: bool
) -> Work:
    trees, wire_bytes = splits.trees, tile_rows // 8
    forms, wire_vectors = choose_forms(trees, two_level), max(wire_bytes / target.vector_bytes, 1)
    gate_vectors = wire_bytes / min(target.vector_bytes, WIDEST_GATE_BYTES)
    n_fine = 1 << fine_bits(splits, two_level) * two_level
    n_wires = int((splits.cuts.counts // n_fine + n_fine - 1).sum()) + len(splits.set_tests.nodes)
    n_gates = int(forms.n_gates.sum())
    n_tests = trees.n_trees * forms.depth if forms.is_symmetric else trees.n_nodes // 2 * (1 + 2 * two_level)
    n_touches = n_wires + n_tests
    per_tile = {
        "bitslice: feature": splits.n_features,
        "bitslice: tree": trees.n_trees,
        "bitslice: vector of a test's wire": n_wires * gate_vectors,
        "bitslice: vector of a multiplexer": forms.n_multiplexed * wire_vectors,
        "bitslice: gate": n_gates,
        "bitslice: vector of a gate": n_gates * gate_vectors,
        "bitslice: vector of a gate's second level": n_gates * gate_vectors * two_level,
        "bitslice: wire beyond L1": n_touches * share_beyond(caches.l1, n_wires * wire_bytes),
        "bitslice: wire beyond L2": n_touches * share_beyond(caches.l2, n_wires * wire_bytes),
        "bitslice: gate beyond L2": n_gates * share_beyond(caches.l2, n_gates * GATE_BYTES),
    }
    per_row = _comparing_work(splits, target, caches.l2 // tile_rows) | {
        "bitslice: output": splits.forest.n_outputs
    }

    is_scalar = adds_scalars(trees)
    itemsize, code_bits = trees.leaf_value.itemsize if is_scalar else 4, forms.code_bits(trees)
    per_slot = look_up_work(code_bits, target, itemsize, may_load=is_scalar)
    n_planes = trees.n_trees * int(code_bits.max(initial=0))
    if tile_rows < TILE_ROWS:  # It stops at its last vector of rows, which is half empty on average.
        per_slot["bitslice: plane of a short tile"] = n_planes / target.vector_bytes
        per_row |= per_slot
        per_tile |= {kind: count * target.vector_bytes / 2 for kind, count in per_slot.items()}
    else:
        per_slot["bitslice: plane"] = n_planes / target.vector_bytes
        per_tile |= {kind: count * tile_rows for kind, count in per_slot.items()}
    return Work(per_row | ({} if is_scalar else adding_work(splits, target)), per_tile, tile_rows)


def _comparing_work(splits: Splits, target: Target, cached_row_bytes: int) -> dict[str, float]:
    """Count a row's `DENSE_WORK`."""
    has_blocks, share = ends_in_blocks(splits, target), splits.dtype.itemsize / target.vector_bytes
    levels = search_levels(splits)
    in_registers = np.minimum(levels, register_levels(splits, target))
    n_direct = splits.cuts.counts[levels == 0].sum() + len(splits.set_tests.members.value)
    n_compared, n_gathered = (
        n_direct + in_registers[~has_blocks].sum(),
        (levels - in_registers)[~has_blocks].sum(),
    )
    counts = lines_read(splits), splits.n_features * share, n_compared * share, n_gathered, has_blocks.sum()
    row_bytes = splits.n_features * splits.dtype.itemsize
    n_missed = row_bytes / LINE_BYTES * share_beyond(cached_row_bytes, row_bytes)
    return dict(zip(DENSE_WORK, map(float, (*counts, n_missed)), strict=True))
