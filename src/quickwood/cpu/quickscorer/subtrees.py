"""The last three levels of each tree, where most of its splits are, for the hybrid QuickScorer.

Each exit of the scan is the root of a *subtree*: up to three levels of numeric splits, padded to be complete.
Its seven channels, seven ranks and eight leaves lie together, and a row reads only one subtree of each tree.
One comparison tests the splits of up to four subtrees, and a table turns each one's answers into its leaf.
That work fills the time in which each addition of a leaf waits for the one before.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.ranks import SIGN, TOP_RANK, ranks_of
from quickwood.cpu.quickscorer.scans import Scan
from quickwood.forest import Trees
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import complete_below
from quickwood.jit.shuffles import interleave_order, look_up_bytes
from quickwood.jit.values import Pointer, Value

LEVELS = 3
LEAVES = 2**LEVELS
TEST_BYTES = 2 * LEAVES
MOST_AT_ONCE = 4  # Subtrees in one comparison.


def above_subtrees(trees: Trees) -> Array:
    """Return which nodes must be scanned: those too high for a subtree, or at or above a category set."""
    height = np.where(trees.category_set >= 0, LEVELS + 1, 0)
    for splits in reversed(trees.levels):
        height[splits] += 1 + np.maximum(height[splits + 1], height[trees.right[splits]])
    return height > LEVELS


class Subtrees:
    """An exit is stored as its subtree's place in the array."""

    dtype: np.dtype[Any] = np.dtype(np.int32)

    def __init__(self, context: Context, scan: Scan, n_slots: int) -> None:
        trees, entries, self._ranks = context.splits.trees, context.reducer.entries, ranks_of(context.splits)
        tests, leaves = complete_below(trees, scan.exits, LEVELS)
        fields = [("channel", np.uint8, LEAVES), ("rank", np.uint8, LEAVES), ("leaf", entries.dtype, LEAVES)]
        subtrees = np.zeros(len(scan.exits), fields)
        subtrees["channel"][:, :-1] = self._ranks.channel[tests]
        subtrees["rank"][:, :-1], subtrees["rank"][:, -1] = self._ranks.rank[tests] ^ SIGN, TOP_RANK ^ SIGN
        subtrees["leaf"] = entries[trees.first_leaf[leaves]]
        leaf_places = _leaf_by_answers() + TEST_BYTES // entries.itemsize
        context.blob.add(subtrees=subtrees.view(entries.dtype), leaf_places=leaf_places)
        self.n_bytes, self._stride = subtrees.nbytes, subtrees.itemsize // entries.itemsize
        first_exit = scan.first_exit if scan.order is None else scan.first_exit[scan.order]
        context.blob.add(first_exit=np.resize(first_exit, n_slots).astype(self.dtype))

    def to_store(self, call: Call, slot: Value, exits: Value) -> Value:
        return (exits.to(self.dtype) + call.array("first_exit").load(slot, exits.lanes)) * self._stride

    def entries(
        self, call: Call, trees: Sequence[Value], exits: Sequence[Value], channels: Pointer
    ) -> list[Value]:
        """Return one row's entry in each of some trees."""
        lanes, found = call.kernel.target.vector_bytes, []
        per_vector = min(lanes // LEAVES, MOST_AT_ONCE)
        for first in range(0, len(exits), per_vector):
            own = exits[first : first + per_vector]
            tests = [(call.array("subtrees") + exit).cast(np.uint64).load(0, 2) for exit in own]
            tests += tests[:1] * (per_vector - len(own))
            even, odd = (
                it[0].shuffle(range(4), it[1]) if it[1:] else it[0] for it in (tests[::2], tests[1::2])
            )
            channel, rank = (
                even.shuffle(interleave_order(per_vector, 8, 1, upper), odd).view(np.uint8)
                for upper in (False, True)
            )
            everywhere = [lane % channel.lanes for lane in range(lanes)]
            values = look_up_bytes(self._ranks.load(channels), channel.shuffle(everywhere)).resize(rank.lanes)
            answers = (values.view(np.int8) > rank.view(np.int8)).view(f"u{per_vector}").to(np.int64)
            for at, exit in enumerate(own):
                place = exit.to(np.int64) + call.array("leaf_places")[answers >> 8 * at & 0xFF].to(np.int64)
                found.append(call.array("subtrees")[place])
        return found


def _leaf_by_answers() -> Array:
    """Return the leaf for each byte of answers, whose bit i is set if split i sends the row right."""
    answers, place = np.arange(256), np.zeros(256, np.int64)
    for level in range(LEVELS):
        place = 2 * place + (answers >> (2**level - 1 + place) & 1)
    return place.astype(np.uint8)
