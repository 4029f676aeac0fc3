"""The Bolt kernel: compare, scan the dictionary, look up each match, and add the leaves in order.

With d dictionary parts and t table parts there are d x t parts. Each evaluates the comparisons, scans its
share of the dictionary, and looks up only the keys that hash into its share of the table. Exactly one finds
each tree's leaf, so the results do not depend on the parts.
"""

import numpy as np

from quickwood.cpu.bolt import workers
from quickwood.cpu.bolt.dictionary import Dictionary
from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.bolt.paths import Clusters, Paths
from quickwood.cpu.bolt.table import Table
from quickwood.cpu.channels import Channels
from quickwood.cpu.engine import Context, Emitter
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found
from quickwood.forest.arrays import owners_of
from quickwood.jit.blob import LINE_BYTES, least_width, round_up
from quickwood.jit.values import Pointer, Value

FOUND_BYTES = 64 * 1024  # The leaves of a block of rows, which workers hand to the caller.


class BoltEmitter(Emitter):
    def __init__(self, context: Context, paths: Paths, clusters: Clusters, options: Bolt) -> None:
        splits, target, blob, trees = context.splits, context.target, context.blob, context.splits.trees
        self._dtype, self._reducer = splits.dtype, context.reducer
        self._channels = Channels(splits, target, context.encoder, blob)
        self.dictionary = Dictionary(
            splits, target, self._channels, paths, clusters, options.dictionary_parts, blob
        )
        self.table = Table(paths, clusters, self.dictionary.entry_of_cluster, self.dictionary.n_entries, blob)
        self.pairs = {
            "pair_tree": least_width(owners_of(trees.leaf_counts)[paths.leaves]),
            "pair_payload": least_width(context.reducer.payloads[paths.leaves]),
        }
        self._is_shared = options._n_parts > 1
        self.row_scratch_bytes = round_up(4 * trees.n_trees, LINE_BYTES)
        self.block_rows = max(FOUND_BYTES // max(self.row_scratch_bytes, 1), 1) if self._is_shared else 1
        part_bytes = self._channels.row_bytes + round_up(self.dictionary.bits_bytes, LINE_BYTES)
        blob.add(
            **self.pairs,
            n_parts=options._n_parts,
            table_parts=options.table_parts,
            block_rows=self.block_rows,
        )
        blob.add(part_bytes=part_bytes, found_bytes=self.row_scratch_bytes, mailboxes=0, own_address=0)
        blob.reserve("parts", options._n_parts * part_bytes, np.uint8)
        blob.reserve("found", 0, np.int32)

    def emit(self, call: Call) -> None:
        kernel, block_rows = call.kernel, call.number("block_rows")

        def payload(tree: Value, row: Value) -> Value:
            return call.array("found").skip(row * call.number("found_bytes"))[tree]

        for first_row in kernel.range(0, call.n_rows, block_rows):
            n_rows = kernel.minimum(block_rows, call.n_rows - first_row)
            if self._is_shared:
                self._share(call, first_row, n_rows)
            else:
                self._find(call, kernel.constant(0, np.int64), first_row, kernel.constant(1, np.int64))
            self._reducer.reduce(call, Found(0, call.number("n_trees"), first_row, n_rows, payload))

    def _find(self, call: Call, part: Value, first_row: Value, n_rows: Value) -> None:
        """Write the payloads that one part finds for a block of rows."""
        table_parts = call.number("table_parts") if self._is_shared else call.kernel.constant(1, np.int64)
        channels = (call.array("parts") + part * call.number("part_bytes")).cast(self._dtype)
        bits = channels.skip(call.number("row_bytes")).cast(np.uint32)

        def take_pair(pair: Value) -> None:
            found[call.array("pair_tree")[pair]] = call.array("pair_payload")[pair].to(np.int32)

        def take_key(key: Value) -> None:
            self.table.look_up(call, key, part % table_parts, table_parts, take_pair)

        for row in call.kernel.range(n_rows):
            found = call.array("found").skip(row * call.number("found_bytes"))
            self._channels.fill(call, first_row + row, 1, channels)
            self.dictionary.compare(call, channels, bits)
            self.dictionary.scan(call, part // table_parts, bits, take_key)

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
