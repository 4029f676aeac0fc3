"""The walker that follows each tree from its root. It takes any forest.

A *walk* is one row in one tree. Hundreds are in flight: each pass moves every unfinished walk a few
levels down, without a branch, and lists those that remain. Cache misses of different walks thus overlap.

A node is a threshold, a channel and a jump: 8 bytes for float32. Siblings are adjacent (see
`pair_siblings`), so the next node is `node + jump + goes_right`. A leaf jumps nowhere, and holds its
payload in place of a threshold.

Rows are first encoded into `Channels`.
"""

import numpy as np

from quickwood.cpu.channels import Channels
from quickwood.cpu.encode import Encoder
from quickwood.cpu.engine import Cost, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import (
    MAX_SET_BITS,
    pair_siblings,
    set_bit_starts,
    set_bitmap,
    thresholds_or_payloads,
)
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

MOST_WALKS = 512
INTERLEAVED = 4  # Walks whose steps alternate; more would not fit x86's registers.
CHANNEL_BYTES = 512 * 1024  # For a block of rows: well within the L2 cache.


def _steps_per_pass(splits: Splits) -> int:
    """A shallow forest takes one pass. In others, long passes waste steps and short ones need more lists."""
    max_depth = splits.trees.max_depth
    return max(max_depth, 1) if max_depth <= 6 else 4


class Chase(Engine):
    name = "walk"
    method = "follows many trees at once from their roots"

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        if (n_bits := set_bit_starts(splits)[-1]) > MAX_SET_BITS:
            return f"its category sets need {n_bits:,} bits; the limit is {MAX_SET_BITS:,}"
        return None

    @classmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost:
        trees, steps = splits.trees, _steps_per_pass(splits)
        passes = np.maximum(-(-trees.depth[trees.is_leaf] // steps), 1) @ splits.reach[trees.is_leaf]
        step_cycles = 6.5 if len(splits.set_tests.nodes) else 3.0
        step_cycles += 3.0 * max(0.0, 1 - 200_000 / max(trees.n_nodes, 1))  # Nodes beyond the L2 cache.
        return Cost(
            per_row=float(passes) * (steps * step_cycles + 3)
            + 4 * trees.n_trees
            + splits.n_features
            + read_cycles(splits)
            + 40
        )

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        self._steps, self._has_sets = _steps_per_pass(splits), len(splits.set_tests.nodes) > 0
        self._channels = Channels(splits, target, encoder, blob)
        self.row_scratch_bytes = self._channels.row_bytes
        self.block_rows = min(max(CHANNEL_BYTES // self.row_scratch_bytes, 1), MOST_WALKS // 2)

        nodes, roots = _lay_out_nodes(splits, reducer.payloads, self._channels)
        blob.add(nodes=nodes, roots=roots, goes_right=set_bitmap(splits))
        blob.add(block_rows=self.block_rows)
        for name in ("walk_node", "walk_row", "unfinished"):
            blob.reserve(name, MOST_WALKS + INTERLEAVED, np.uint32)
        blob.reserve("channels", 0, splits.dtype)

    def emit(self, call: Call) -> None:
        kernel, n_trees, block_rows = call.kernel, call.number("n_trees"), call.number("block_rows")
        for first_row in kernel.range(0, call.n_rows, block_rows):
            n_rows = kernel.minimum(block_rows, call.n_rows - first_row)
            for row in kernel.range(n_rows):
                channels = call.array("channels").skip(row * call.number("row_bytes"))
                self._channels.fill(call, call.row(first_row + row), channels)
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
        walk_node[MOST_WALKS] = walk_row[MOST_WALKS] = 0  # A finished walk, to fill the last group.

        with kernel.loop(lambda: n_walks.value > 0):
            unfinished[n_walks.value] = kernel.constant(MOST_WALKS, np.uint32, INTERLEAVED)
            n_left = kernel.variable(0)
            for first in kernel.range(0, n_walks.value, INTERLEAVED):
                walks = [unfinished[first + i] for i in range(INTERLEAVED)]
                nodes = [walk_node[walk].to(np.int64) for walk in walks]
                rows = [call.array("channels").skip(walk_row[walk]) for walk in walks]
                for _ in range(self._steps):
                    nodes = [self._step(call, node, row) for node, row in zip(nodes, rows, strict=True)]
                for i, node in enumerate(nodes):
                    walk = unfinished[first + i]
                    walk_node[walk] = node.to(np.uint32)
                    unfinished[n_left.value] = walk
                    n_left.value += ((call.array("nodes") + node).field("jump")[0] != 0).to(np.int64)
            n_walks.value = n_left.value

        def payload(tree: Value, row: Value) -> Value:
            return (call.array("nodes") + walk_node[(tree - first_tree) * n_rows + row]).cast(np.int32)[0]

        self.reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))

    def _step(self, call: Call, index: Value, channels: Pointer) -> Value:
        node = call.array("nodes") + index
        channel = node.field("channel")[0].to(np.int64)
        goes_right = (~(channels[channel] <= node.field("threshold")[0])).to(np.int64)
        if self._has_sets:
            # All ones at a set test. If LLVM saw that this is a choice, it would branch around the load.
            is_set = ((call.number("lowest_channel") - channel) >> 63).opaque()
            bit = (node.cast(np.uint32)[0] + (channels + channel).cast(np.uint32)[0]).to(np.int64) & is_set
            word = call.array("goes_right").cast(np.int64)[bit >> 6]
            goes_right = (((word >> (bit & 63)) & is_set) | (goes_right & ~is_set)) & 1
        return index + node.field("jump")[0].to(np.int64) + goes_right


def _lay_out_nodes(splits: Splits, payloads: Array, channels: Channels) -> tuple[Array, Array]:
    """Return the nodes, and each tree's root. Node 0 is a leaf of no tree."""
    trees = splits.trees
    roots, position, jump = pair_siblings(splits)
    channel = channels.of_nodes(splits)
    threshold = thresholds_or_payloads(splits, payloads)

    is_narrow = threshold.itemsize == 4 and max(channels.count, jump.max(initial=0)) < 2**16
    field = np.uint16 if is_narrow else np.uint32
    nodes = np.zeros(
        trees.n_nodes + trees.n_trees + 1, [("threshold", splits.dtype), ("channel", field), ("jump", field)]
    )
    nodes["channel"][0] = channels.lowest
    for name, values in (("threshold", threshold), ("channel", channel), ("jump", jump)):
        nodes[name][position] = values
    return nodes, roots.astype(np.uint32)
