"""The Bolt kernel: compare, scan the dictionary, look up each match, and add the leaves in order.

With d dictionary parts and t table parts there are d x t parts. Each evaluates the comparisons, scans its
share of the dictionary, and looks up only the keys that hash into its share of the table. Exactly one finds
each tree's leaf, so the results do not depend on the parts.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from quickwood.cpu.bolt import crew
from quickwood.cpu.bolt.dictionary import HIT_CYCLES, TERM_CYCLES, Dictionary, expected_hits
from quickwood.cpu.bolt.options import DEFAULT_MEMORY_LIMIT, Bolt
from quickwood.cpu.bolt.paths import Clusters, Paths, cluster_paths, enumerate_paths
from quickwood.cpu.bolt.table import Table, slot_bits
from quickwood.cpu.channels import Channels
from quickwood.cpu.encode import Encoder
from quickwood.cpu.engine import Cost, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.forest.arrays import owners_of
from quickwood.forest.layouts import MAX_SET_BITS, set_bit_starts
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob, least_width, round_up
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

CACHED_TABLE_BYTES = 2**20
DEFAULT_THRESHOLDS = (7, 6, 5, 4, 3)
SLOT_BYTES, TERM_BYTES = 6, 10  # The most that they take in a table of up to 2^32 results.
FOUND_BYTES = 64 * 1024  # The leaves of a block of rows, which workers hand to the caller.


@dataclass(frozen=True, eq=False)
class Compressed:
    paths: Paths
    clusters: Clusters

    @property
    def most_bytes(self) -> int:
        """About the most that the dictionary and the table take."""
        clusters = self.clusters
        entries = TERM_BYTES * sum(map(len, clusters.common)) + 4 * clusters.threshold * len(clusters)
        return entries + (SLOT_BYTES << slot_bits(clusters.n_keys)) + 12 * len(self.paths.leaves)


_compressed: WeakKeyDictionary[Splits, dict[int, Compressed]] = WeakKeyDictionary()


def compress(splits: Splits, threshold: int) -> Compressed:
    known = _compressed.setdefault(splits, {})
    if threshold not in known:
        paths = next(iter(known.values())).paths if known else enumerate_paths(splits)
        known[threshold] = Compressed(paths, cluster_paths(paths, threshold))
    return known[threshold]


def _rough_bytes(splits: Splits, threshold: int) -> tuple[int, int]:
    """Return the sizes of the dictionary and the table, as if each cluster were a full subtree."""
    trees = splits.trees
    n_clusters = -(-trees.n_leaves // (threshold + 1))
    mean_depth = trees.depth[trees.is_leaf].sum(dtype=np.int64) / max(trees.n_leaves, 1)
    return int(n_clusters * mean_depth * TERM_BYTES), SLOT_BYTES * n_clusters << min(threshold, trees.n_nodes)


class BoltEngine(Engine):
    name = "bolt"
    method = "matches each row against a dictionary of clustered paths, and looks its leaves up in a table"
    is_automatic = False  # It has not been measured to beat the others on any forest.
    options: ClassVar[Bolt] = Bolt()

    @classmethod
    def threshold(cls, splits: Splits) -> int:
        if cls.options.cluster_threshold is not None:
            return cls.options.cluster_threshold
        room = min(CACHED_TABLE_BYTES, (cls.options.memory_limit or DEFAULT_MEMORY_LIMIT) // 8)
        return next(
            (n for n in DEFAULT_THRESHOLDS if _rough_bytes(splits, n)[1] <= room), DEFAULT_THRESHOLDS[-1]
        )

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        if set_bit_starts(splits)[-1] > MAX_SET_BITS:
            return "its category sets are too large"
        limit, threshold = cls.options.memory_limit or DEFAULT_MEMORY_LIMIT, cls.threshold(splits)
        # Listing the paths takes time and memory too, so a forest far past the limit is not listed.
        needed = sum(_rough_bytes(splits, threshold))
        if needed <= 8 * limit and _rough_bytes(splits, 0)[0] <= 8 * max(limit, DEFAULT_MEMORY_LIMIT):
            needed = compress(splits, threshold).most_bytes
        else:
            needed = max(needed, _rough_bytes(splits, 0)[0])
        if needed > limit:
            return (
                f"at cluster_threshold={threshold} it needs about {needed:,} bytes; the limit is {limit:,}: "
                "change them with engine=Bolt(cluster_threshold=..., memory_limit=...)"
            )
        return None

    @classmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost:
        compressed = compress(splits, cls.threshold(splits))
        paths, clusters, options = compressed.paths, compressed.clusters, cls.options
        comparing = (len(paths.comparison_node) + splits.n_features) * options._n_parts
        scanning = (
            TERM_CYCLES * sum(map(len, clusters.common)) + HIT_CYCLES * expected_hits(paths, clusters).sum()
        )
        return Cost(per_row=comparing + float(scanning) * options.table_parts + read_cycles(splits) + 40)

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        compressed, options, trees = compress(splits, self.threshold(splits)), self.options, splits.trees
        paths, clusters = compressed.paths, compressed.clusters
        self._channels = Channels(splits, target, encoder, blob)
        self.dictionary = Dictionary(
            splits, target, self._channels, paths, clusters, options.dictionary_parts, blob
        )
        self.table = Table(paths, clusters, self.dictionary.entry_of_cluster, self.dictionary.n_entries, blob)
        self.pairs = {
            "pair_tree": least_width(owners_of(trees.leaf_counts)[paths.leaves]),
            "pair_payload": least_width(reducer.payloads[paths.leaves]),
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
        blob.add(part_bytes=part_bytes, found_bytes=self.row_scratch_bytes, boards=0, own_address=0)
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
            self.reducer.reduce(call, Found(0, call.number("n_trees"), first_row, n_rows, payload))

    def _find(self, call: Call, part: Value, first_row: Value, n_rows: Value) -> None:
        """Write the payloads that one part finds for a block of rows."""
        table_parts = call.number("table_parts") if self._is_shared else call.kernel.constant(1, np.int64)
        channels = (call.array("parts") + part * call.number("part_bytes")).cast(self.encoder.dtype)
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
        kernel, n_parts, given = call.kernel, call.number("n_parts"), (call.flags >> crew.PART_SHIFT) - 1
        is_worker = given >= 0
        address = _claim_board(call, kernel.where(is_worker, 0, call.number("boards")))
        board, has_board = kernel.pointer(address, np.int64), address != 0
        team_size = kernel.variable(1)
        with kernel.when(has_board):
            team_size.value = kernel.maximum((board + crew.TEAM_SIZE).acquire(), 1)
            job = [call.number("own_address"), call.blob.address(), call.row(first_row).address()]
            job += [call.row_stride, call.column_stride, n_rows, call.flags, call.scratch.address()]
            for word, value in enumerate(job):
                board[crew.JOB + word] = value
            for part in kernel.range(n_parts):
                _state(board, part).release(kernel.constant(crew.OPEN, np.int64))

        # Twice over the parts: first the caller's own, then any that no worker has taken.
        for turn in kernel.range(kernel.where(has_board, 2 * n_parts, n_parts)):
            part = turn % n_parts
            is_mine = kernel.variable(~is_worker | (part == given))
            with kernel.when(has_board):
                is_mine.value = 0
                with kernel.when((turn >= n_parts) | (part % team_size.value == 0)):
                    is_mine.value = _state(board, part).exchange_if(crew.OPEN, crew.DONE)
            with kernel.when(is_mine.value):
                self._find(call, part, first_row, n_rows)
        with kernel.when(is_worker):
            kernel.leave(call.refused.value.to(np.int32))

        with kernel.when(has_board):
            for part in kernel.range(n_parts):
                _wait(call, _state(board, part))
            (board + crew.LOCK).release(kernel.constant(0, np.int64))


def _state(board: Pointer, part: Value) -> Pointer:
    return board + crew.STATES + part * crew.LINE_WORDS


def _wait(call: Call, state: Pointer) -> None:
    with call.kernel.loop(lambda: state.acquire() == crew.TAKEN):
        pass
    call.refused.value |= state[0] == crew.SUSPECT


def _claim_board(call: Call, first: Value) -> Value:
    """Return the address of a board that has workers and no other caller, or zero."""
    kernel = call.kernel
    candidate, claimed = kernel.variable(first), kernel.variable(0)
    with kernel.loop(lambda: (candidate.value != 0) & (claimed.value == 0)):
        board = kernel.pointer(candidate.value, np.int64)
        is_staffed = (board + crew.TEAM_SIZE).acquire() > 1
        with kernel.when(is_staffed), kernel.when((board + crew.LOCK).exchange_if(0, 1)):
            claimed.value = candidate.value
        candidate.value = kernel.where(is_staffed, candidate.value + 8 * crew.BOARD_WORDS, 0)
    return claimed.value


def bolt_engine(options: Bolt) -> type[BoltEngine]:
    """Return the engine that has these options."""
    return _engine_class(replace(options, spin=False))


@cache
def _engine_class(options: Bolt) -> type[BoltEngine]:
    return type(BoltEngine.__name__, (BoltEngine,), {"options": options})
