"""The QuickScorer's limits, and what it costs."""

from dataclasses import dataclass

import numpy as np

from quickwood.cpu.engine import Context, Cost, Engine, read_cycles
from quickwood.cpu.quickscorer.kernel import ROWS_AT_ONCE, QuickScorerEmitter
from quickwood.cpu.quickscorer.lanes import VECTORS, Lanes
from quickwood.cpu.quickscorer.ranks import MAX_CHANNELS, ranks_of
from quickwood.cpu.quickscorer.subtrees import above_subtrees
from quickwood.forest import Trees
from quickwood.forest.arrays import Array
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target

MAX_LEAVES = 256
MAX_HYBRID_LEAVES = 2**24  # In all trees: subtrees are placed by 32-bit offsets.
MAX_BITMAP_BYTES = 64 * 2**20

# The cost model, tuned by timing. A step of one vector is bound by its loads or by its byte shuffles.
LOADED_LANES_PER_CYCLE, BITMAP_LANES_PER_CYCLE = 13, 256
STEP_CYCLES, SHUFFLE_CYCLES, STEP_FACTOR = 2.5, 1.5, 0.85
SHARED_WITH_ONE_SHUFFLE, SHARED_WITH_MORE = 0.47, 0.3  # The part of a scan that rows at once pay only once.
ROW_CYCLES, TREE_CYCLES, CHANNEL_CYCLES, CODE_CYCLES = 80, 2, 6, 25
SUBTREE_CYCLES = 1.9  # Half of it is for each shuffle.


@dataclass(frozen=True)
class QuickScorer(Engine):
    """If `hybrid`, it scans all but the last three levels, and then reads only one subtree of each tree."""

    name = "walk"
    hybrid: bool = False

    @property
    def variant(self) -> str:
        return "quickscorer-hybrid" if self.hybrid else "quickscorer"

    @property
    def method(self) -> str:
        if self.hybrid:
            return "tests the upper splits of many small trees at once, and then three levels of each"
        return "tests all splits of many small trees at once, a tree to a vector lane"

    def scanned_nodes(self, trees: Trees) -> Array:
        return above_subtrees(trees) if self.hybrid else ~trees.is_leaf

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        trees, tests = splits.trees, splits.set_tests
        if self.hybrid and trees.is_symmetric:
            return "a symmetric tree has only one split a level"
        if self.hybrid and trees.n_leaves > MAX_HYBRID_LEAVES:
            return f"it has {trees.n_leaves:,} leaves; the limit is {MAX_HYBRID_LEAVES:,}"
        if not target.byte_table_entries:
            return f"the {target.name} target has no byte shuffle"
        most_leaves = MAX_LEAVES**2 if trees.is_symmetric else MAX_LEAVES
        if (n_leaves := trees.leaf_counts.max(initial=0)) > most_leaves:
            return f"a tree has {n_leaves:,} leaves; the limit is {most_leaves:,}"
        if np.count_nonzero(splits.cuts.counts) > MAX_CHANNELS or ranks_of(splits).n_channels > MAX_CHANNELS:
            return f"a row's ranks would take more than the limit of {MAX_CHANNELS} bytes"
        lanes = Lanes(trees, self.scanned_nodes(trees), target)
        if tests.n_codes[tests.features].sum() * lanes.bitmap_bytes > MAX_BITMAP_BYTES:
            return f"its category bitmaps would pass the limit of {MAX_BITMAP_BYTES >> 20} MiB"
        return None

    def estimate(self, splits: Splits, target: Target) -> Cost:
        trees, n_channels, n_coded = splits.trees, ranks_of(splits).n_channels, len(splits.set_tests.features)
        n_steps = VECTORS * Lanes(trees, self.scanned_nodes(trees), target).n_steps
        n_shuffles = -(-n_channels // target.byte_table_entries)
        step = max(target.vector_bytes / LOADED_LANES_PER_CYCLE, STEP_CYCLES + SHUFFLE_CYCLES * n_shuffles)
        step += n_coded * target.vector_bytes / BITMAP_LANES_PER_CYCLE
        scan = STEP_FACTOR * n_steps * step + TREE_CYCLES * trees.n_trees
        shared = scan * (SHARED_WITH_ONE_SHUFFLE if n_shuffles == 1 else SHARED_WITH_MORE)
        per_row = scan - shared + CHANNEL_CYCLES * n_channels + CODE_CYCLES * n_coded
        per_row = per_row + read_cycles(splits) + ROW_CYCLES
        if self.hybrid:
            per_row += SUBTREE_CYCLES * (1 + n_shuffles) / 2 * trees.n_trees
        return Cost(per_row=per_row, per_tile=shared, tile_rows=ROWS_AT_ONCE[0])

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        if not self.hybrid:
            return all_lines
        return all_lines * float(self.scanned_nodes(splits.trees).mean()) + splits.trees.n_trees

    def lay_out(self, context: Context) -> QuickScorerEmitter:
        return QuickScorerEmitter(context, self.scanned_nodes(context.splits.trees), self.hybrid)
