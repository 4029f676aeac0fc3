"""The sweep that stops three levels above the leaves, where most of a tree's splits are.

Below each tip hangs a *twig*: up to three levels of numeric splits, padded to be complete. Its seven
channels, seven ranks and eight leaves lie together, and a row reads only one twig of each tree. One
comparison tests all seven splits, and a table turns their answers into the leaf. That work fills the time
in which each addition waits for the one before.
"""

import numpy as np

from quickwood.cpu.program import Call
from quickwood.cpu.walk.ranks import TOP_RANK
from quickwood.cpu.walk.sweep import Sweep
from quickwood.forest import Trees
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import complete_below
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import look_up_bytes
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

LEVELS = 3
EXITS = 2**LEVELS
TEST_BYTES = 2 * EXITS
MAX_LEAVES = 2**24  # Twigs are placed by 32-bit offsets.


class Twigs(Sweep):
    method = "tests the upper splits of many small trees at once, and then three levels of each"
    tip_cycles = 1.9

    @classmethod
    def swept_nodes(cls, trees: Trees) -> Array:
        height = np.where(trees.category_set >= 0, LEVELS + 1, 0)
        for splits in reversed(trees.levels):
            height[splits] += 1 + np.maximum(height[splits + 1], height[trees.right[splits]])
        return height > LEVELS

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        if splits.trees.is_symmetric:
            return "a symmetric tree has only one split a level"
        if splits.trees.n_leaves > MAX_LEAVES:
            return f"it has {splits.trees.n_leaves:,} leaves; the limit is {MAX_LEAVES:,}"
        return super().why_unsupported(splits, target)

    def lay_out_tips(self, trees: Trees, tips: Array, blob: Blob) -> int:
        entries = self.reducer.payloads if self.reducer.scalars is None else self.reducer.scalars
        tests, exits = complete_below(trees, tips, LEVELS)
        fields = [("channel", np.uint8, EXITS), ("rank", np.uint8, EXITS), ("leaf", entries.dtype, EXITS)]
        twigs = np.zeros(len(tips), fields)
        twigs["channel"][:, :-1] = self._ranks.channel[tests]
        twigs["rank"][:, :-1], twigs["rank"][:, -1] = self._ranks.rank[tests], TOP_RANK
        twigs["leaf"] = entries[trees.first_leaf[exits]]
        blob.add(twigs=twigs.view(entries.dtype), exits=_exits() + TEST_BYTES // entries.itemsize)
        return twigs.itemsize // entries.itemsize

    def payload(self, call: Call, tip: Value, channels: Pointer) -> Value:
        tests = (call.array("twigs") + tip).cast(np.uint8).load(0, TEST_BYTES)
        everywhere = [lane % TEST_BYTES for lane in range(call.kernel.target.vector_bytes)]
        values = look_up_bytes(self.load_channels(channels), tests.shuffle(everywhere))
        ranks = tests.shuffle([EXITS + lane % EXITS for lane in range(TEST_BYTES)])
        goes_left = values.resize(TEST_BYTES) <= ranks  # Only the first half of the lanes counts.
        # LLVM 15 would convert the mask to a byte through memory, which makes a row five times as slow.
        answers = goes_left.view(np.uint16).to(np.int64) & 0xFF
        place = tip.to(np.int64) + call.array("exits")[answers].to(np.int64)
        return call.array("twigs")[place] if self.reducer.scalars is None else place

    def own_values(self, call: Call) -> Pointer | None:
        return None if self.reducer.scalars is None else call.array("twigs")


def _exits() -> Array:
    """Return the exit for each byte of answers, whose bit i is set if split i sends the row left."""
    answers, place = np.arange(256), np.zeros(256, np.int64)
    for level in range(LEVELS):
        place = 2 * place + (~answers >> (2**level - 1 + place) & 1)
    return place.astype(np.uint8)
