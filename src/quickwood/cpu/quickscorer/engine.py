"""The QuickScorer's limits, and its counts of work."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from quickwood.cpu.caches import CoreCaches, share_beyond
from quickwood.cpu.costs import Work, lines_read
from quickwood.cpu.engine import Context, Engine
from quickwood.cpu.quickscorer.complete import MAX_DEPTH, CompleteScan
from quickwood.cpu.quickscorer.kernel import QuickScorerEmitter
from quickwood.cpu.quickscorer.lanes import VECTORS, Lanes
from quickwood.cpu.quickscorer.ranks import MAX_CHANNELS, ranks_of
from quickwood.cpu.quickscorer.rows import ROWS_AT_ONCE
from quickwood.cpu.quickscorer.scans import StepScan
from quickwood.cpu.quickscorer.subtrees import LEAVES, TEST_BYTES, above_subtrees
from quickwood.cpu.reducers import adding_work, adds_scalars
from quickwood.forest import Trees
from quickwood.forest.arrays import Array
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.target import Target

MAX_LEAVES = 256
MAX_HYBRID_LEAVES = 2**24  # In all trees: subtrees are placed by 32-bit offsets.
MAX_BITMAP_BYTES = 64 * 2**20


@dataclass(frozen=True)
class QuickScorer(Engine):
    """The package describes each `form`."""

    name = "walk"
    reads_entries, dense_work = True, ("quickscorer: line read",)
    form: Literal["", "hybrid", "complete"] = ""

    @property
    def hybrid(self) -> bool:
        return self.form == "hybrid"

    @property
    def variant(self) -> str:
        return f"quickscorer-{self.form}" if self.form else "quickscorer"

    @property
    def method(self) -> str:
        return {
            "": "tests all splits of many small trees at once, a tree to a vector lane",
            "hybrid": "tests the upper splits of many small trees at once, and then three levels of each",
            "complete": "descends many shallow trees at once, a tree to a vector lane",
        }[self.form]

    def scanned_nodes(self, trees: Trees) -> Array:
        return above_subtrees(trees) if self.hybrid else ~trees.is_leaf

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        trees, tests = splits.trees, splits.set_tests
        if self.form == "complete" and (len(tests.nodes) or trees.max_depth > MAX_DEPTH):
            return f"it takes neither category sets nor more than {MAX_DEPTH} levels"
        if self.form and trees.is_symmetric:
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
        n_codes = tests.n_codes[tests.features].sum()
        if (
            n_codes
            and n_codes * Lanes(trees, self.scanned_nodes(trees), target).bitmap_bytes > MAX_BITMAP_BYTES
        ):
            return f"its category bitmaps would pass the limit of {MAX_BITMAP_BYTES >> 20} MiB"
        return None

    def work(self, splits: Splits, target: Target, caches: CoreCaches) -> Work:
        trees, n_channels, n_coded = splits.trees, ranks_of(splits).n_channels, len(splits.set_tests.features)
        lanes = Lanes(trees, is_scanned := self.scanned_nodes(trees), target)
        n_tests = n_steps = VECTORS * lanes.n_steps
        n_picks, n_leaves = (
            0,
            LEAVES * (int(is_scanned.sum()) + trees.n_trees) if self.hybrid else trees.n_leaves,
        )
        if self.form == "complete":
            n_vectors, n_leaves = -(-trees.n_trees // target.vector_bytes), trees.n_trees << trees.max_depth
            n_tests, n_steps, n_picks = n_vectors * trees.max_depth, 0, n_vectors << trees.max_depth
        n_shuffles, n_subtrees = -(-n_channels // target.byte_table_entries), trees.n_trees * self.hybrid
        per_row = {
            "quickscorer: line read": lines_read(splits),
            "quickscorer: channel": n_channels,
            "quickscorer: vector of a bitmap": n_coded * lanes.bitmap_bytes / target.vector_bytes,
            "quickscorer: step": n_steps,
            "quickscorer: pick": n_picks,
            "quickscorer: shuffle": n_tests * n_shuffles,
            "quickscorer: tree": trees.n_trees,
            "quickscorer: sorted tree": trees.n_trees * lanes.is_sorted * bool(n_steps),
            "quickscorer: subtree": n_subtrees,
            "quickscorer: shuffle of a subtree": n_subtrees * n_shuffles,
            "quickscorer: output": splits.forest.n_outputs,
        } | ({} if adds_scalars(trees) else adding_work(splits, target))
        # The first rows of a block fetch what the others then find. One row also waits for each addition.
        test_lines = (3 * n_steps + 2 * n_picks) * target.vector_bytes / LINE_BYTES
        n_bytes = test_lines * LINE_BYTES + n_leaves * (
            trees.leaf_value.itemsize + self.hybrid * TEST_BYTES / LEAVES
        )
        missed_l1, missed_l2 = (share_beyond(it, n_bytes) for it in caches)
        per_few_rows = {
            "quickscorer: shared step": n_steps,
            "quickscorer: tree beyond L2": (trees.n_trees + n_subtrees) * missed_l2,
        }
        per_call = {
            "quickscorer: first addition": (trees.n_trees - n_subtrees) / splits.forest.n_outputs,
            "quickscorer: first tree beyond L1": trees.n_trees * missed_l1,
            "quickscorer: first line beyond L1": test_lines * missed_l1,
            "quickscorer: first line beyond L2": test_lines * missed_l2,
        }
        return Work(per_row, per_few_rows, ROWS_AT_ONCE[0], per_call)

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        if not self.hybrid:
            return all_lines
        return all_lines * float(self.scanned_nodes(splits.trees).mean()) + splits.trees.n_trees

    def lay_out(self, context: Context) -> QuickScorerEmitter:
        if self.form == "complete":
            return QuickScorerEmitter(context, CompleteScan(context), hybrid=False)
        scan = StepScan(context, self.scanned_nodes(context.splits.trees))
        return QuickScorerEmitter(context, scan, self.hybrid)
