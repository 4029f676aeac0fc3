"""Nodes for the interleaved walk, in blocks of one cache line, for forests that outgrow the caches.

A cache line holds three levels of a tree, padded to be complete. Each pass takes every unfinished walk
through one line, and prefetches the next, which has the rest of the pass to arrive. So no walk waits.

The blob's `words` are the lines and then the leaves' payloads. A line's children are adjacent, and so are the
payloads of the leaves that end in it. Each of its eight *exits* has, in its lowest bit, whether another line
follows, and in the others how many words that line or payload lies after the first.
"""

import numpy as np

from quickwood.cpu.channels import Channels
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.walk.nodes import WALK_ARRAYS, Nodes, expected_passes
from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.layouts import complete_below
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.values import Value

LEVELS = 3
LINE_WORDS = LINE_BYTES // 4
MAX_FEATURES = 2**15 - 64  # Their channels are numbered in 16 bits.
MAX_NODES = 2**28  # Words are numbered in 32 bits.
TREE_CYCLES, PASS_CYCLES = 5, 14  # Tuned by timing.
LINE = np.dtype(
    [
        ("threshold", np.float32, 7),
        ("channel", np.uint16, 10),
        ("exit", np.uint8, 8),
        ("first", np.uint32, 2),  # The words of the first payload and the first child.
    ]
)


class Blocks(Nodes):
    @staticmethod
    def why_unsupported(splits: Splits) -> str | None:
        if len(splits.set_tests.nodes) or splits.dtype != np.float32:
            return "it takes neither category sets nor float64 thresholds"
        if splits.n_features > MAX_FEATURES or splits.trees.n_nodes > MAX_NODES:
            return f"the limits are {MAX_FEATURES:,} tested features and {MAX_NODES:,} nodes"
        return None

    @staticmethod
    def row_cycles(splits: Splits) -> float:
        return PASS_CYCLES * expected_passes(splits, LEVELS) + TREE_CYCLES * splits.trees.n_trees

    def __init__(self, context: Context, channels: Channels) -> None:
        words = _lay_out_lines(context.splits, context.reducer.payloads, channels)
        roots = LINE_WORDS * np.arange(context.splits.trees.n_trees, dtype=np.uint32)
        context.blob.add(words=words, roots=roots)

    def take_pass(self, call: Call, n_walks: Value) -> Value:
        kernel, n_left = call.kernel, call.kernel.variable(0)
        walk_node, walk_row, unfinished = map(call.array, WALK_ARRAYS)
        for at in kernel.range(n_walks):
            walk, place = unfinished[at], kernel.constant(0, np.int64)
            line = (call.array("words") + walk_node[walk]).cast(LINE)
            row = call.array("channels").skip(walk_row[walk])
            thresholds, channels, exits, firsts = (line.field(name) for name in LINE.names or ())
            for level in range(LEVELS):
                threshold, channel = ((field + (2**level - 1))[place] for field in (thresholds, channels))
                place = place + place + (~(row[channel] <= threshold)).to(np.int64)
            exit = exits[place].to(np.uint32)
            walk_node[walk] = word = firsts[exit & 1] + (exit >> 1)
            (call.array("words") + word).prefetch()
            unfinished[n_left.value] = walk
            n_left.value += (exit & 1).to(np.int64)
        return n_left.value

    def payload(self, call: Call, node: Value) -> Value:
        return call.array("words")[node]


def _lay_out_lines(splits: Splits, payloads: Array, channels: Channels) -> Array:
    """Return the words. The roots' lines come first, then their children's, and so on."""
    trees, heads = splits.trees, splits.trees.roots
    inside, below = [np.zeros((0, 2**LEVELS - 1), np.int32)], [np.zeros((0, 2**LEVELS), np.int32)]
    while len(heads):
        nodes, exits = complete_below(trees, heads, LEVELS)
        inside.append(nodes)
        below.append(exits)
        heads = exits[~trees.is_leaf[exits]]
    nodes, exits = np.concatenate(inside), np.concatenate(below)
    is_child = ~trees.is_leaf[exits]
    is_payload = ~is_child & (exits >= 0)

    words = np.zeros(LINE_WORDS * len(nodes) + trees.n_leaves, np.int32)
    words[LINE_WORDS * len(nodes) :] = payloads[trees.first_leaf[exits[is_payload]]]
    lines = words[: LINE_WORDS * len(nodes)].view(LINE)
    lines["threshold"] = np.where(trees.is_leaf, 0, splits.threshold)[nodes]
    lines["channel"][:, : nodes.shape[1]] = channels.of_nodes(splits).astype(np.uint16)[nodes]
    kinds = (is_payload, 1, LINE_WORDS * len(nodes)), (is_child, LINE_WORDS, LINE_WORDS * trees.n_trees)
    for kind, (is_kind, n_words, start) in enumerate(kinds):
        before = is_kind.cumsum(axis=1, dtype=np.uint8) - is_kind
        lines["exit"] += is_kind * (2 * n_words * before + kind)
        lines["first"][:, kind] = start + n_words * offsets_of(is_kind.sum(axis=1))[:-1]
    return words
