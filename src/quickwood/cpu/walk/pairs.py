"""Nodes for the interleaved walk, in pairs of siblings. This layout takes any forest.

A node is a threshold, a channel and a jump: 8 bytes for float32. Siblings are adjacent (see
`pair_siblings`), so the next node is `node + jump + goes_right`. A leaf jumps nowhere, and holds its
payload in place of a threshold.
"""

from collections.abc import Iterator

import numpy as np

from quickwood.cpu.caches import CoreCaches, share_beyond
from quickwood.cpu.channels import Channels, keys_of
from quickwood.cpu.costs import Work
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.walk.nodes import Nodes, expected_passes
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
    def work(splits: Splits, caches: CoreCaches) -> Work:
        steps, n_bytes = _steps_per_pass(splits), 2 * splits.dtype.itemsize * splits.trees.n_nodes
        n_passes, n_nodes = expected_passes(splits, steps), float(splits.reach.sum())
        per_row = {
            "pairs: pass": n_passes,
            "pairs: step": n_passes * steps,
            "pairs: step with sets": n_passes * steps * bool(len(splits.set_tests.nodes)),
            "pairs: node beyond L1": n_nodes * share_beyond(caches.l1, n_bytes),
            "pairs: node beyond L2": n_nodes * share_beyond(caches.l2, n_bytes),
        }
        return Work(per_row, per_call={"pairs: level": splits.trees.max_depth})

    def __init__(self, context: Context, channels: Channels) -> None:
        splits = context.splits
        self._steps, self._has_sets = _steps_per_pass(splits), len(splits.set_tests.nodes) > 0
        self._adds_scalars = context.reducer.scalars is not None
        nodes, self.roots = _lay_out_nodes(splits, context.reducer.payloads, channels)
        context.blob.add(nodes=nodes, goes_right=set_bitmap(splits))

    def advance(self, call: Call, places: list[Value], rows: list[Pointer]) -> Iterator[tuple[Value, Value]]:
        for _ in range(self._steps):
            places = [self._step(call, place, row) for place, row in zip(places, rows, strict=True)]
        for place in places:
            yield place, (call.array("nodes") + place).field("jump")[0] != 0

    def entry(self, call: Call, place: Value) -> Value:
        payload = (call.array("nodes") + place).cast(np.int32)[0]
        return call.array("leaf_values")[payload] if self._adds_scalars else payload

    def _step(self, call: Call, index: Value, channels: Pointer) -> Value:
        node = call.array("nodes") + index
        channel = node.field("channel")[0].to(np.int64)
        goes_right = (node.field("threshold")[0] < channels[channel]).to(np.int64)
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
    threshold = thresholds_or_payloads(splits, payloads).view(channels.dtype)
    threshold[splits.numeric_nodes] = keys_of(splits.threshold[splits.numeric_nodes])

    is_narrow = threshold.itemsize == 4 and max(channels.count, jump.max(initial=0)) < 2**16
    field = np.uint16 if is_narrow else np.uint32
    nodes = np.zeros(
        trees.n_nodes + trees.n_trees + 1,
        [("threshold", channels.dtype), ("channel", field), ("jump", field)],
    )
    nodes["channel"][0] = channels.lowest
    for name, values in (("threshold", threshold), ("channel", channel), ("jump", jump)):
        nodes[name][position] = values
    return nodes, roots.astype(np.uint32)
