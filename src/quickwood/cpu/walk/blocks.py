"""Nodes for the interleaved walk, in blocks of one cache line, for forests that outgrow the caches.

A cache line holds three levels of a tree, padded to be complete. Each pass takes every unfinished walk
through one line, and prefetches the next, which has the rest of the pass to arrive. So no walk waits.

The blob's `words` are the lines and then the reducer's entries. A line's children are adjacent, as are the
entries of the leaves that end in it. Each of its eight *exits* has, in its lowest bit, whether another line
follows, and in the others how many words that line or entry lies after the first. A full-grown classifier has
so few distinct leaves that an exit holds the payload itself.
"""

from collections.abc import Iterator

import numpy as np

from quickwood.cpu.caches import CoreCaches, share_beyond
from quickwood.cpu.channels import Channels, keys_of
from quickwood.cpu.costs import Work
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.walk.nodes import Nodes, expected_passes
from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.layouts import complete_below
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.values import Pointer, Value

LEVELS = 3
LINE_WORDS = LINE_BYTES // 4
MAX_FEATURES = 2**15 - 64  # Their channels are numbered in 16 bits.
MAX_NODES = 2**28  # Words are numbered in 32 bits.
MOST_DIRECT = 127
LINE = np.dtype(
    [
        ("threshold", np.uint32, 7),
        ("channel", np.uint16, 10),
        ("exit", np.uint8, 8),
        ("first", np.uint32, 2),  # The words of the first entry and the first child.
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
    def work(splits: Splits, caches: CoreCaches) -> Work:
        trees, n_lines = splits.trees, expected_passes(splits, LEVELS)
        n_bytes = LINE_BYTES * sum(map(len, trees.levels[::LEVELS])) + 4 * trees.n_leaves
        per_row = {
            "blocks: line": n_lines,
            "blocks: line beyond L2": n_lines * share_beyond(caches.l2, n_bytes),
        }
        return Work(per_row, per_call={"blocks: level": trees.max_depth})

    def __init__(self, context: Context, channels: Channels) -> None:
        entries = context.reducer.entries
        self._is_direct = entries.dtype.kind == "i" and bool(entries.max(initial=0) <= MOST_DIRECT)
        self._dtype, n_trees = entries.dtype, context.splits.trees.n_trees
        self.roots = LINE_WORDS * np.arange(1, n_trees + 1)
        context.blob.add(words=_lay_out_lines(context.splits, entries, self._is_direct, channels))

    def advance(self, call: Call, places: list[Value], rows: list[Pointer]) -> Iterator[tuple[Value, Value]]:
        kernel, words = call.kernel, call.array("words")
        lines = [(words + place).cast(LINE).opaque() for place in places]
        nodes = [kernel.constant(0, np.int64) for _ in lines]
        for level in range(LEVELS):
            for at, (line, row, node) in enumerate(zip(lines, rows, nodes, strict=True)):
                threshold, channel = (
                    (line.field(it) + (2**level - 1))[node] for it in ("threshold", "channel")
                )
                nodes[at] = node + (node.opaque() if level else 0) + (threshold < row[channel]).to(np.int64)
        for line, node in zip(lines, nodes, strict=True):
            exit = line.field("exit")[node].to(np.uint32)
            word = line.field("first")[exit & 1] + (exit >> 1)
            (words + word).prefetch()
            yield word, exit & 1

    def entry(self, call: Call, place: Value) -> Value:
        return (
            place.to(self._dtype) if self._is_direct else (call.array("words") + place).cast(self._dtype)[0]
        )


def _lay_out_lines(splits: Splits, entries: Array, is_direct: bool, channels: Channels) -> Array:
    """Return the words. An empty line comes first, then the roots' lines, their children's, and so on."""
    trees, heads = splits.trees, splits.trees.roots
    inside, below = [np.zeros((0, 2**LEVELS - 1), np.int32)], [np.zeros((0, 2**LEVELS), np.int32)]
    while len(heads):
        nodes, exits = complete_below(trees, heads, LEVELS)
        inside.append(nodes)
        below.append(exits)
        heads = exits[~trees.is_leaf[exits]]
    nodes, exits = np.concatenate(inside), np.concatenate(below)
    is_child = ~trees.is_leaf[exits]
    is_entry = ~is_child & (exits >= 0)

    in_order, n_line_words = entries[trees.first_leaf[exits[is_entry]]], LINE_WORDS * (1 + len(nodes))
    words = np.concatenate(
        [np.zeros(n_line_words, np.int32), in_order[: 0 if is_direct else None].view(np.int32)]
    )
    lines = words[LINE_WORDS:n_line_words].view(LINE)
    lines["threshold"] = keys_of(splits.threshold)[nodes]
    lines["channel"][:, : nodes.shape[1]] = channels.of_nodes(splits).astype(np.uint16)[nodes]
    kinds = (
        (is_entry, entries.itemsize // 4, n_line_words),
        (is_child, LINE_WORDS, LINE_WORDS * (1 + trees.n_trees)),
    )
    for kind, (is_kind, n_words, start) in enumerate(kinds):
        if is_direct and is_kind is is_entry:
            lines["exit"][is_entry] = 2 * in_order
            continue
        before = is_kind.cumsum(axis=1, dtype=np.uint8) - is_kind
        lines["exit"] += is_kind * (2 * n_words * before + kind)
        lines["first"][:, kind] = start + n_words * offsets_of(is_kind.sum(axis=1))[:-1]
    return words
