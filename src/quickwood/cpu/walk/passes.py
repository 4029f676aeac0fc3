"""The walks in flight: starting them, and taking passes until all have finished.

By walk, the scratch has `walk_place`. `unfinished` lists the walks that go on, each as two 16-bit numbers:
its own, and where its row's `Channels` lie.
"""

import numpy as np

from quickwood.cpu.program import Call
from quickwood.cpu.walk.nodes import Nodes
from quickwood.jit.blob import LINE_BYTES, Blob
from quickwood.jit.shuffles import look_up
from quickwood.jit.values import Pointer, Value

MOST_WALKS = 384  # A cache line for each stays in the L1 cache.
INTERLEAVED = 4  # Walks whose steps alternate; more would not fit x86's registers.
LANES = 8  # Lists are written a vector at a time, and padded with as many.
MOST_BLOCK_BYTES = LINE_BYTES << 16  # Of the channels before a block's last row.


class Passes:
    def __init__(self, nodes: Nodes, blob: Blob) -> None:
        self._nodes = nodes
        is_clear = ~np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1
        blob.add(roots=np.pad(nodes.roots, (0, LANES)).astype(np.uint32))
        blob.add(set_bits=np.argsort(is_clear, axis=1, kind="stable").astype(np.uint8))  # Of each byte.
        for name in ("walk_place", "unfinished", "goes_on"):
            blob.reserve(name, MOST_WALKS + 2 * LANES, np.uint32)

    def walk(self, call: Call, first_tree: Value, n_trees: Value, rows: Pointer, n_rows: Value) -> None:
        """Take each of the listed rows to its leaves. `walk_place` then has them, a row after another."""
        kernel, counting = call.kernel, call.kernel.constant(list(range(LANES)), np.uint32)
        for at in kernel.range(n_rows):  # Each row overwrites the last one's excess.
            row = rows[at] * (call.number("row_bytes") // LINE_BYTES).to(np.uint32)
            for tree in kernel.range(0, n_trees, LANES):
                walk = at * n_trees + tree
                call.array("walk_place")[walk] = call.array("roots").load(first_tree + tree, LANES)
                call.array("unfinished")[walk] = counting + (row << 16 | walk.to(np.uint32))
        n_walks = kernel.variable(n_rows * n_trees)
        with kernel.loop(lambda: n_walks.value > 0):
            self._advance(call, n_walks.value)
            n_walks.value = self._drop_finished(call, n_walks.value)

    def _advance(self, call: Call, n_walks: Value) -> None:
        kernel, places, unfinished = call.kernel, call.array("walk_place"), call.array("unfinished")
        places[MOST_WALKS] = 0  # A finished walk, to fill the last group.
        unfinished[n_walks] = kernel.constant(MOST_WALKS, np.uint32, LANES)
        call.array("goes_on")[n_walks] = kernel.constant(0, np.uint32, LANES)
        for first in kernel.range(0, n_walks, INTERLEAVED):
            walks = [(unfinished + first + at).cast(np.uint16) for at in range(INTERLEAVED)]
            starts = [places[walk[0]].to(np.int64) for walk in walks]
            rows = [call.array("channels").skip(walk[1].to(np.int64) * LINE_BYTES).opaque() for walk in walks]
            for at, (place, goes_on) in enumerate(self._nodes.advance(call, starts, rows)):
                places[walks[at][0]] = place.to(np.uint32)
                call.array("goes_on")[first + at] = goes_on.to(np.uint32)

    def _drop_finished(self, call: Call, n_walks: Value) -> Value:
        """This is apart from the steps, since a store to a place not yet known would hold up their loads."""
        unfinished, n_left = call.array("unfinished"), call.kernel.variable(0)
        for first in call.kernel.range(0, n_walks, LANES):
            goes_on = call.array("goes_on").load(first, LANES) != 0
            kept = call.array("set_bits").load(goes_on.view(np.uint8).to(np.int64) * LANES, LANES)
            unfinished[n_left.value] = look_up(unfinished + first, LANES, kept.to(np.uint32))
            n_left.value += goes_on.count()
        return n_left.value
