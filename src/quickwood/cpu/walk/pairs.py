"""Nodes for the interleaved walk, in pairs of siblings. This layout takes any forest.

A node is a threshold, a channel and a jump: 8 bytes for float32. Siblings are adjacent (see
`pair_siblings`), so the next node is `node + jump + goes_right`. A leaf jumps nowhere, and holds its
payload in place of a threshold.
"""

import numpy as np

from quickwood.cpu.channels import Channels
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.walk.nodes import MOST_WALKS, SPARE_WALKS, WALK_ARRAYS, Nodes, expected_passes
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import (
    MAX_SET_BITS,
    pair_siblings,
    set_bit_starts,
    set_bitmap,
    thresholds_or_payloads,
)
from quickwood.forest.splits import Splits
from quickwood.jit.values import Pointer, Value

INTERLEAVED = SPARE_WALKS  # Walks whose steps alternate; more than four would not fit x86's registers.

# The cost model, tuned by timing.
TREE_CYCLES, PASS_CYCLES, STEP_CYCLES, STEP_CYCLES_WITH_SETS = 4, 3, 3.0, 6.5
CACHED_NODES, MISS_CYCLES = 200_000, 3.0  # About as many stay in the L2 cache.


def _steps_per_pass(splits: Splits) -> int:
    """A shallow forest takes one pass. In others, long passes waste steps and short ones need more lists."""
    max_depth = splits.trees.max_depth
    return max(max_depth, 1) if max_depth <= 6 else 4


class Pairs(Nodes):
    @staticmethod
    def why_unsupported(splits: Splits) -> str | None:
        if (n_bits := set_bit_starts(splits)[-1]) > MAX_SET_BITS:
            return f"its category sets need {n_bits:,} bits; the limit is {MAX_SET_BITS:,}"
        return None

    @staticmethod
    def row_cycles(splits: Splits) -> float:
        trees, steps = splits.trees, _steps_per_pass(splits)
        step_cycles = STEP_CYCLES_WITH_SETS if len(splits.set_tests.nodes) else STEP_CYCLES
        step_cycles += MISS_CYCLES * max(0.0, 1 - CACHED_NODES / max(trees.n_nodes, 1))
        pass_cycles = steps * step_cycles + PASS_CYCLES
        return expected_passes(splits, steps) * pass_cycles + TREE_CYCLES * trees.n_trees

    def __init__(self, context: Context, channels: Channels) -> None:
        splits = context.splits
        self._steps, self._has_sets = _steps_per_pass(splits), len(splits.set_tests.nodes) > 0
        nodes, roots = _lay_out_nodes(splits, context.reducer.payloads, channels)
        context.blob.add(nodes=nodes, roots=roots, goes_right=set_bitmap(splits))

    def take_pass(self, call: Call, n_walks: Value) -> Value:
        kernel, n_left = call.kernel, call.kernel.variable(0)
        walk_node, walk_row, unfinished = map(call.array, WALK_ARRAYS)
        walk_node[MOST_WALKS] = walk_row[MOST_WALKS] = 0  # A finished walk, to fill the last group.
        unfinished[n_walks] = kernel.constant(MOST_WALKS, np.uint32, INTERLEAVED)
        for first in kernel.range(0, n_walks, INTERLEAVED):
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
        return n_left.value

    def payload(self, call: Call, node: Value) -> Value:
        return (call.array("nodes") + node).cast(np.int32)[0]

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
