"""The last three levels of each tree, where most of its splits are, for the hybrid QuickScorer.

Each exit of the scan is the root of a *subtree*: up to three levels of numeric splits, padded to be complete.
Its seven channels, seven ranks and eight leaves lie together, and a row reads only one subtree of each tree.
One comparison tests all seven splits, and a table turns their answers into the leaf. That work fills the time
in which each addition of a leaf waits for the one before.
"""

import numpy as np

from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.ranks import TOP_RANK, ranks_of
from quickwood.forest import Trees
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import complete_below
from quickwood.jit.shuffles import look_up_bytes
from quickwood.jit.values import Pointer, Value

LEVELS = 3
LEAVES = 2**LEVELS
TEST_BYTES = 2 * LEAVES


def above_subtrees(trees: Trees) -> Array:
    """Return which nodes must be scanned: those too high for a subtree, or at or above a category set."""
    height = np.where(trees.category_set >= 0, LEVELS + 1, 0)
    for splits in reversed(trees.levels):
        height[splits] += 1 + np.maximum(height[splits + 1], height[trees.right[splits]])
    return height > LEVELS


class Subtrees:
    """An exit is given as its number times `stride`, which is its subtree's place in the array."""

    def __init__(self, context: Context, exits: Array) -> None:
        trees, reducer, self._ranks = context.splits.trees, context.reducer, ranks_of(context.splits)
        self._holds_values = reducer.scalars is not None
        entries = reducer.payloads if reducer.scalars is None else reducer.scalars
        tests, leaves = complete_below(trees, exits, LEVELS)
        fields = [("channel", np.uint8, LEAVES), ("rank", np.uint8, LEAVES), ("leaf", entries.dtype, LEAVES)]
        subtrees = np.zeros(len(exits), fields)
        subtrees["channel"][:, :-1] = self._ranks.channel[tests]
        subtrees["rank"][:, :-1], subtrees["rank"][:, -1] = self._ranks.rank[tests], TOP_RANK
        subtrees["leaf"] = entries[trees.first_leaf[leaves]]
        leaf_places = _leaf_by_answers() + TEST_BYTES // entries.itemsize
        context.blob.add(subtrees=subtrees.view(entries.dtype), leaf_places=leaf_places)
        self.stride = subtrees.itemsize // entries.itemsize

    def payload(self, call: Call, exit: Value, channels: Pointer) -> Value:
        tests = (call.array("subtrees") + exit).cast(np.uint8).load(0, TEST_BYTES)
        everywhere = [lane % TEST_BYTES for lane in range(call.kernel.target.vector_bytes)]
        values = look_up_bytes(self._ranks.load(channels), tests.shuffle(everywhere))
        ranks = tests.shuffle([LEAVES + lane % LEAVES for lane in range(TEST_BYTES)])
        goes_left = values.resize(TEST_BYTES) <= ranks  # Only the first half of the lanes counts.
        # LLVM 15 would convert the mask to a byte through memory, which makes a row five times as slow.
        answers = goes_left.view(np.uint16).to(np.int64) & 0xFF
        place = exit.to(np.int64) + call.array("leaf_places")[answers].to(np.int64)
        return place if self._holds_values else call.array("subtrees")[place]

    def own_values(self, call: Call) -> Pointer | None:
        return call.array("subtrees") if self._holds_values else None


def _leaf_by_answers() -> Array:
    """Return the leaf for each byte of answers, whose bit i is set if split i sends the row left."""
    answers, place = np.arange(256), np.zeros(256, np.int64)
    for level in range(LEVELS):
        place = 2 * place + (~answers >> (2**level - 1 + place) & 1)
    return place.astype(np.uint8)
