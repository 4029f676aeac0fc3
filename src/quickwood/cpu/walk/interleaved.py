"""Interleaved traversal: follow many paths in turn, so that their cache misses overlap.

A *walk* is one row in one tree. Alone, it would wait for each node to arrive, and mispredict its branches. So
hundreds are in flight, and each step is arithmetic: `node += jump + goes_right`. A leaf jumps nowhere and
sends every row left, so a walk that has finished stays where it is.

          A: x0 <= 5          node  1  2    3       4       5
       +------+------+              A  B  leaf 2  leaf 0  leaf 1
   B: x1 <= 2      leaf 2     jump  1  2    0       0       0
    +---+---+
  leaf 0  leaf 1              row (x0, x1)   (3, 1)  (4, 9)  (7, 4)
                              start             1       1       1
                              first step        2       2       3
                              second step       4       5       3

A *pass* moves every unfinished walk a few levels down, and lists those that remain for the next. A block has
only as many rows as stay in the L1 cache. For labels, a row leaves it once its vote is won (see `votes`).

The nodes have two layouts. That of `pairs` is the one above, and takes any forest. That of `blocks` is for
numeric forests that outgrow the caches. Trees are interleaved as in Forest Packing (Browne et al., 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from quickwood.cpu.caches import CoreCaches
from quickwood.cpu.channels import Channels
from quickwood.cpu.costs import Work, lines_read
from quickwood.cpu.engine import Context, Emitter, Engine
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, LeafSums, adding_work
from quickwood.cpu.walk.blocks import Blocks
from quickwood.cpu.walk.nodes import Nodes
from quickwood.cpu.walk.pairs import Pairs
from quickwood.cpu.walk.passes import LANES, MOST_BLOCK_BYTES, MOST_WALKS, Passes
from quickwood.cpu.walk.votes import Votes
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

L1_SHARE = 0.5  # For a block of rows' channels.
LEAST_BLOCK_ROWS = 4  # So that a forest of few trees still has many walks in flight.


@dataclass(frozen=True)
class InterleavedWalk(Engine):
    """If `blocked`, three levels of a tree share a cache line, and each walk's next line is prefetched."""

    name = "walk"
    reads_entries, dense_work = True, ("interleaved: line read", "interleaved: vector of features")
    blocked: bool = False

    @property
    def variant(self) -> str:
        return "interleaved-blocked" if self.blocked else "interleaved"

    @property
    def method(self) -> str:
        how = ", three levels to a cache line" if self.blocked else " from their roots"
        return f"follows many trees at once{how}"

    @property
    def _layout(self) -> type[Nodes]:
        return Blocks if self.blocked else Pairs

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        return self._layout.why_unsupported(splits)

    def work(self, splits: Splits, target: Target, caches: CoreCaches) -> Work:
        per_row = {
            "interleaved: row": 1,
            "interleaved: line read": lines_read(splits),
            "interleaved: vector of features": splits.n_features
            * splits.dtype.itemsize
            / target.vector_bytes,
            "interleaved: tree": splits.trees.n_trees,
        }
        walking = self._layout.work(splits, caches)
        return Work({**per_row, **walking.per_row, **adding_work(splits, target)}, per_call=walking.per_call)

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        return min(all_lines, float(splits.reach.sum()))  # A line for each node on its paths.

    def lay_out(self, context: Context) -> Emitter:
        return _Emitter(context, self._layout)


class _Emitter(Emitter):
    def __init__(self, context: Context, layout: type[Nodes]) -> None:
        splits, blob, self._reducer = context.splits, context.blob, context.reducer
        self._channels = Channels(splits, context.target, context.encoder, blob)
        self._nodes = layout(context, self._channels)
        self._passes = Passes(self._nodes, blob)
        self._votes = Votes.of(splits.forest, blob) if isinstance(self._reducer, LeafSums) else None
        row_bytes = self.row_scratch_bytes = self._channels.row_bytes
        fitting = max(int(L1_SHARE * context.caches.l1 / row_bytes), LEAST_BLOCK_ROWS)
        self.block_rows = min(fitting, MOST_WALKS // LANES, -(-MOST_BLOCK_BYTES // row_bytes))
        blob.add(block_rows=self.block_rows)
        blob.reserve("open_rows", self.block_rows, np.uint32)
        blob.reserve("channels", 0, self._channels.dtype)

    def emit(self, call: Call) -> None:
        kernel, block_rows = call.kernel, call.number("block_rows")
        for first_row in kernel.range(0, call.n_rows, block_rows):
            n_rows = kernel.minimum(block_rows, call.n_rows - first_row)
            self._channels.fill(call, first_row, n_rows, block_rows, call.array("channels"))
            self._walk_block(call, first_row, n_rows)

    def _walk_block(self, call: Call, first_row: Value, n_rows: Value) -> None:
        kernel, n_trees, rows = call.kernel, call.number("n_trees"), call.array("open_rows")
        for row in kernel.range(n_rows):
            rows[row] = row.to(np.uint32)
        n_open, n_done = kernel.variable(n_rows), kernel.variable(0)
        with kernel.loop(lambda: (n_done.value < n_trees) & (n_open.value > 0)):
            first, stop = n_done.value, kernel.minimum(n_done.value + MOST_WALKS // n_open.value, n_trees)
            if self._votes:
                next_check = self._votes.next_check(call, first, n_open.value)
                stop = kernel.where(call.gives_labels, kernel.minimum(stop, next_check), stop)
            self._passes.walk(call, first, stop - first, rows, n_open.value)
            for at in kernel.range(n_open.value):
                places = call.array("walk_place") + (at * (stop - first) - first)
                entries, row = partial(self._entries, call, places), first_row + rows[at].to(np.int64)
                self._reducer.reduce(call, Found.of_entries((first, stop), row, 1, entries))
            n_done.value = stop
            if self._votes:
                with kernel.when(call.gives_labels):
                    n_open.value = self._votes.check(call, stop, first_row, rows, n_open.value)

    def _entries(self, call: Call, places: Pointer, trees: Sequence[Value], row: Value) -> list[Value]:
        return [self._nodes.entry(call, places[tree]) for tree in trees]
