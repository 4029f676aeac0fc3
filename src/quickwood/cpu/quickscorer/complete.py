"""The scan of shallow trees that are padded to be complete: one test for each level, and not for each split.

Each lane picks its own tree's node in a level, by a multiplexer on the answers so far, and then tests only
that. With the package's tree in a lane, the answer at A picks the channel and rank of B or of C. A pick is
one instruction where a step is seven, and the answers spell the exit's number.

The blob's `levels` are [vector][node][field][lane], with each level's nodes from left to right. The two
fields are a split's channel and rank. Padding sends every row left.
"""

from collections.abc import Iterator

import numpy as np

from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.ranks import SIGN, ranks_of
from quickwood.cpu.quickscorer.rows import RowAreas
from quickwood.cpu.quickscorer.scans import Scan
from quickwood.forest.layouts import complete_below
from quickwood.jit.blob import round_up
from quickwood.jit.shuffles import look_up_bytes
from quickwood.jit.values import Pointer, Value

MAX_DEPTH = 7


class CompleteScan(Scan):
    def __init__(self, context: Context) -> None:
        trees, lanes, self._ranks = (
            context.splits.trees,
            context.target.vector_bytes,
            ranks_of(context.splits),
        )
        self._depth, n_vectors = max(trees.max_depth, 1), round_up(trees.n_trees, lanes) // lanes
        nodes, exits = complete_below(trees, trees.roots, self._depth)
        self.exits, self.first_exit = exits.ravel(), np.arange(trees.n_trees) << self._depth
        nodes = np.resize(nodes, (n_vectors, lanes, 2**self._depth - 1)).transpose(0, 2, 1)
        fields = self._ranks.channel[nodes], self._ranks.rank[nodes] ^ SIGN
        context.blob.add(n_slots=n_vectors * lanes, levels=np.stack(fields, axis=2))

    def emit(self, call: Call, areas: RowAreas, n_rows: Value) -> Iterator[tuple[Value, Value, Value]]:
        kernel, lanes = call.kernel, call.kernel.target.vector_bytes
        for slot in kernel.range(0, call.number("n_slots"), lanes):
            for row in kernel.range(n_rows):
                # Or LLVM would load every node before the loop, and spill them.
                nodes = kernel.pointer((call.array("levels") + slot * 2 * (2**self._depth - 1)).address())
                channels, exit = self._ranks.load(areas.channels(row)), kernel.constant(0, np.uint8, lanes)
                answers: list[Value] = []
                for level in range(self._depth):
                    first = nodes + 2 * lanes * (2**level - 1)
                    channel, rank = (_pick(first + field * lanes, 2 * lanes, answers) for field in range(2))
                    answers.append(look_up_bytes(channels, channel).view(np.int8) > rank.view(np.int8))
                    exit = exit + exit + answers[-1].to(np.uint8)
                yield row, slot, exit


def _pick(first: Pointer, stride: int, answers: list[Value]) -> Value:
    """The last answer chooses last, so most of the choices need not wait for it."""
    if not answers:
        return first.load(0, first.kernel.target.vector_bytes)
    left, right = (_pick(first + side, 2 * stride, answers[:-1]) for side in (0, stride))
    return first.kernel.where(answers[-1], right, left)
