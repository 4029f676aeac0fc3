"""What the kernels that follow pointers from each tree's root have in common.

A *walk* is one row in one tree. Hundreds are in flight: each pass moves every unfinished walk a few
levels down, without a branch, and lists those that remain. Cache misses of different walks thus overlap.

Rows are first encoded into `Channels`.
"""

from abc import abstractmethod

import numpy as np

from quickwood.cpu.channels import Channels
from quickwood.cpu.encode import Encoder
from quickwood.cpu.engine import Engine
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target
from quickwood.jit.values import Value

MOST_WALKS = 512
SPARE_WALKS = 4  # A pass may pad its list with this many.
CHANNEL_BYTES = 512 * 1024  # For a block of rows: well within the L2 cache.


def expected_passes(splits: Splits, levels: int) -> float:
    """Return how many passes of so many levels a row's walks take in all."""
    trees = splits.trees
    return float(np.maximum(-(-trees.depth[trees.is_leaf] // levels), 1) @ splits.reach[trees.is_leaf])


class Walker(Engine):
    """By walk, `walk_node` has its place in the tree and `walk_row` the offset of its channels."""

    name = "walk"

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        self._channels = Channels(splits, target, encoder, blob)
        self.row_scratch_bytes = self._channels.row_bytes
        self.block_rows = min(max(CHANNEL_BYTES // self.row_scratch_bytes, 1), MOST_WALKS // 2)
        self.lay_out(splits, blob)
        blob.add(block_rows=self.block_rows)
        for name in ("walk_node", "walk_row", "unfinished"):
            blob.reserve(name, MOST_WALKS + SPARE_WALKS, np.uint32)
        blob.reserve("channels", 0, splits.dtype)

    @abstractmethod
    def lay_out(self, splits: Splits, blob: Blob) -> None:
        """Add the nodes, and each tree's first place as `roots`."""

    @abstractmethod
    def take_pass(self, call: Call, n_walks: Value) -> Value:
        """Move the walks that `unfinished` lists, list those that remain, and return how many do."""

    @abstractmethod
    def payload(self, call: Call, node: Value) -> Value:
        """Return the payload at the place where a walk has finished."""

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
        walk_node, walk_row, unfinished = map(call.array, ("walk_node", "walk_row", "unfinished"))
        n_walks = kernel.variable(0)
        for tree in kernel.range(first_tree, stop_tree):
            for row in kernel.range(n_rows):
                walk = n_walks.value
                walk_node[walk] = call.array("roots")[tree]
                walk_row[walk] = (row * call.number("row_bytes")).to(np.uint32)
                unfinished[walk] = walk.to(np.uint32)
                n_walks.value += 1
        with kernel.loop(lambda: n_walks.value > 0):
            n_walks.value = self.take_pass(call, n_walks.value)

        def payload(tree: Value, row: Value) -> Value:
            return self.payload(call, walk_node[(tree - first_tree) * n_rows + row])

        self.reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))
