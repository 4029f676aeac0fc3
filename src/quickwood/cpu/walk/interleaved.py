"""Interleaved traversal: follow many paths in turn, so that their cache misses overlap.

A *walk* is one row in one tree. Alone, it would wait for each node to arrive, and mispredict its branches. So
up to 512 are in flight, and each step is arithmetic: `node += jump + goes_right`. A leaf jumps nowhere and
sends every row left, so a walk that has finished stays where it is.

          A: x0 <= 5          node  1  2    3       4       5
       +------+------+              A  B  leaf 2  leaf 0  leaf 1
   B: x1 <= 2      leaf 2     jump  1  2    0       0       0
    +---+---+
  leaf 0  leaf 1              row (x0, x1)   (3, 1)  (4, 9)  (7, 4)
                              start             1       1       1
                              first step        2       2       3
                              second step       4       5       3

A *pass* moves every unfinished walk a few levels down, and lists those that remain for the next. By walk, the
scratch has `walk_node`, its place in the tree, and `walk_row`, the offset of its row's `Channels`.

The nodes have two layouts. That of `pairs` is the one above, and takes any forest. That of `blocks` is for
numeric forests that outgrow the caches. Trees are interleaved as in Forest Packing (Browne et al., 2019).
"""

from dataclasses import dataclass

import numpy as np

from quickwood.cpu.channels import Channels
from quickwood.cpu.engine import Context, Cost, Emitter, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found
from quickwood.cpu.walk.blocks import Blocks
from quickwood.cpu.walk.nodes import MOST_WALKS, SPARE_WALKS, WALK_ARRAYS, Nodes
from quickwood.cpu.walk.pairs import Pairs
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target
from quickwood.jit.values import Value

CHANNEL_BYTES = 512 * 1024  # For a block of rows: well within the L2 cache.
ROW_CYCLES = 40  # Tuned by timing, beside one cycle for each feature.


@dataclass(frozen=True)
class InterleavedWalk(Engine):
    """If `blocked`, three levels of a tree share a cache line, and each walk's next line is prefetched."""

    name = "walk"
    blocked: bool = False

    @property
    def variant(self) -> str:
        return "interleaved-blocked" if self.blocked else "interleaved"

    @property
    def method(self) -> str:
        how = ", three levels to a cache line" if self.blocked else " from their roots"
        return f"follows many trees at once{how}"

    @property
    def _layout(self) -> type[Nodes]:
        return Blocks if self.blocked else Pairs

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        return self._layout.why_unsupported(splits)

    def estimate(self, splits: Splits, target: Target) -> Cost:
        return Cost(self._layout.row_cycles(splits) + splits.n_features + read_cycles(splits) + ROW_CYCLES)

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        return min(all_lines, float(splits.reach.sum()))  # A line for each node on its paths.

    def lay_out(self, context: Context) -> Emitter:
        return _Emitter(context, self._layout)


class _Emitter(Emitter):
    def __init__(self, context: Context, layout: type[Nodes]) -> None:
        splits, blob, self._reducer = context.splits, context.blob, context.reducer
        self._channels = Channels(splits, context.target, context.encoder, blob)
        self.row_scratch_bytes = self._channels.row_bytes
        self.block_rows = min(max(CHANNEL_BYTES // self.row_scratch_bytes, 1), MOST_WALKS // 2)
        self._nodes = layout(context, self._channels)
        blob.add(block_rows=self.block_rows)
        for name in WALK_ARRAYS:
            blob.reserve(name, MOST_WALKS + SPARE_WALKS, np.uint32)
        blob.reserve("channels", 0, splits.dtype)

    def emit(self, call: Call) -> None:
        kernel, n_trees, block_rows = call.kernel, call.number("n_trees"), call.number("block_rows")
        for first_row in kernel.range(0, call.n_rows, block_rows):
            n_rows = kernel.minimum(block_rows, call.n_rows - first_row)
            self._channels.fill(call, first_row, n_rows, call.array("channels"))
            block_trees = MOST_WALKS // n_rows
            for first_tree in kernel.range(0, n_trees, block_trees):
                self._walk_block(
                    call, first_tree, kernel.minimum(first_tree + block_trees, n_trees), first_row, n_rows
                )

    def _walk_block(
        self, call: Call, first_tree: Value, stop_tree: Value, first_row: Value, n_rows: Value
    ) -> None:
        kernel = call.kernel
        walk_node, walk_row, unfinished = map(call.array, WALK_ARRAYS)
        n_walks = kernel.variable(0)
        for tree in kernel.range(first_tree, stop_tree):
            for row in kernel.range(n_rows):
                walk = n_walks.value
                walk_node[walk] = call.array("roots")[tree]
                walk_row[walk] = (row * call.number("row_bytes")).to(np.uint32)
                unfinished[walk] = walk.to(np.uint32)
                n_walks.value += 1
        with kernel.loop(lambda: n_walks.value > 0):
            n_walks.value = self._nodes.take_pass(call, n_walks.value)

        def payload(tree: Value, row: Value) -> Value:
            return self._nodes.payload(call, walk_node[(tree - first_tree) * n_rows + row])

        self._reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))
