"""The Bolt kernel: compare, scan the dictionary, look up each match, and add the leaves in order.

Each part takes the three steps for its own entries. Exactly one entry finds each tree's leaf, so the results
do not depend on the parts. They are written to the scratch as [tile][tree][row], where parts seldom share a
cache line, and the caller adds them once a *block* of tiles is done.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from quickwood.cpu.bolt import workers
from quickwood.cpu.bolt.comparisons import TILE_ROWS, Comparisons
from quickwood.cpu.bolt.dictionary import Dictionary
from quickwood.cpu.bolt.paths import Cluster, Paths
from quickwood.cpu.bolt.table import Tables
from quickwood.cpu.engine import Context, Emitter
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found
from quickwood.jit.blob import round_up
from quickwood.jit.values import Pointer, Value

FOUND_BYTES = 64 * 1024  # The results of a block, which workers hand to the caller.


class BoltEmitter(Emitter):
    def __init__(self, context: Context, paths: Paths, parts: Sequence[Sequence[Cluster]]) -> None:
        blob, self._reducer, self._is_shared = context.blob, context.reducer, len(parts) > 1
        self._comparisons = Comparisons(context, paths, parts)
        self.dictionary = Dictionary(parts, self._comparisons, blob)
        self.tables = Tables(self.dictionary.subtrees, context.reducer.payloads, blob)
        self.row_scratch_bytes = context.splits.trees.n_trees * self.tables.result_dtype.itemsize
        shared_rows = round_up(FOUND_BYTES // (self.row_scratch_bytes + 1) + 1, TILE_ROWS)
        self.block_rows = shared_rows if self._is_shared else TILE_ROWS
        blob.add(n_parts=len(parts), block_rows=self.block_rows, mailboxes=0, own_address=0)
        blob.reserve("found", 0, self.tables.result_dtype)

    def emit(self, call: Call) -> None:
        kernel, block_rows = call.kernel, call.number("block_rows")
        for first_row in kernel.range(0, call.n_rows, block_rows):
            n_rows = kernel.minimum(block_rows, call.n_rows - first_row)
            if self._is_shared:
                self._share(call, first_row, n_rows)
            else:
                self._find(call, kernel.constant(0, np.int64), first_row, n_rows)
            for tile in _tiles(call, first_row, n_rows):
                self._reduce(call, *tile)

    def _find(self, call: Call, part: Value, first_row: Value, n_rows: Value) -> None:
        """Write the results that one part finds for a block of rows."""
        for first, count, found in _tiles(call, first_row, n_rows):
            self._comparisons.evaluate(call, part, first, count)
            for table, rows, keys in self.dictionary.scan(call, part, count):
                self.tables.look_up(call, table, rows, keys, found, count)

    def _reduce(self, call: Call, first_row: Value, n_rows: Value, found: Pointer) -> None:
        def payload(tree: Value, row: Value) -> Value:
            return found[tree * n_rows + row].to(np.int32) - 1

        self._reducer.reduce(call, Found(0, call.number("n_trees"), first_row, n_rows, payload))

    def _share(self, call: Call, first_row: Value, n_rows: Value) -> None:
        """As a caller, see all parts done; as a worker, do one and return."""
        kernel, n_parts, given = call.kernel, call.number("n_parts"), (call.flags >> workers.PART_SHIFT) - 1
        is_worker = given >= 0
        address = _claim_mailbox(call, kernel.where(is_worker, 0, call.number("mailboxes")))
        mailbox, has_mailbox = kernel.pointer(address, np.int64), address != 0
        team_size = kernel.variable(1)
        with kernel.when(has_mailbox):
            team_size.value = kernel.maximum((mailbox + workers.TEAM_SIZE).acquire(), 1)
            job = [call.number("own_address"), call.blob.address(), call.row(first_row).address()]
            job += [call.row_stride, call.column_stride, n_rows, call.flags, call.scratch.address()]
            for word, value in enumerate(job):
                mailbox[workers.JOB + word] = value
            for part in kernel.range(n_parts):
                _state(mailbox, part).release(kernel.constant(workers.OPEN, np.int64))

        # Twice over the parts: first the caller's own, then any that no worker has taken.
        for turn in kernel.range(kernel.where(has_mailbox, 2 * n_parts, n_parts)):
            part = turn % n_parts
            is_mine = kernel.variable(~is_worker | (part == given))
            with kernel.when(has_mailbox):
                is_mine.value = 0
                with kernel.when((turn >= n_parts) | (part % team_size.value == 0)):
                    is_mine.value = _state(mailbox, part).exchange_if(workers.OPEN, workers.DONE)
            with kernel.when(is_mine.value):
                self._find(call, part, first_row, n_rows)
        with kernel.when(is_worker):
            kernel.leave(call.refused.value.to(np.int32))

        with kernel.when(has_mailbox):
            for part in kernel.range(n_parts):
                _wait(call, _state(mailbox, part))
            (mailbox + workers.LOCK).release(kernel.constant(0, np.int64))


def _tiles(call: Call, first_row: Value, n_rows: Value) -> Iterator[tuple[Value, Value, Pointer]]:
    """Yield the first row of each tile of a block, its number of rows, and the place of its results."""
    for row in call.kernel.range(0, n_rows, TILE_ROWS):
        found = call.array("found") + row * call.number("n_trees")
        yield first_row + row, call.kernel.minimum(TILE_ROWS, n_rows - row), found


def _state(mailbox: Pointer, part: Value) -> Pointer:
    return mailbox + workers.STATES + part * workers.LINE_WORDS


def _wait(call: Call, state: Pointer) -> None:
    with call.kernel.loop(lambda: state.acquire() == workers.TAKEN):
        pass
    call.refused.value |= state[0] == workers.SUSPECT


def _claim_mailbox(call: Call, first: Value) -> Value:
    """Return the address of a mailbox that has workers and no other caller, or zero."""
    kernel = call.kernel
    candidate, claimed = kernel.variable(first), kernel.variable(0)
    with kernel.loop(lambda: (candidate.value != 0) & (claimed.value == 0)):
        mailbox = kernel.pointer(candidate.value, np.int64)
        has_workers = (mailbox + workers.TEAM_SIZE).acquire() > 1
        with kernel.when(has_workers), kernel.when((mailbox + workers.LOCK).exchange_if(0, 1)):
            claimed.value = candidate.value
        candidate.value = kernel.where(has_workers, candidate.value + 8 * workers.MAILBOX_WORDS, 0)
    return claimed.value
