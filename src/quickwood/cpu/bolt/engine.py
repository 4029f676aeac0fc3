"""Bolt's limit on memory, what it costs, and how it is divided into parts."""

from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from quickwood.cpu.bolt.comparisons import TILE_ROWS
from quickwood.cpu.bolt.dictionary import divide
from quickwood.cpu.bolt.kernel import BoltEmitter
from quickwood.cpu.bolt.options import DEFAULT_MEMORY_LIMIT, Bolt
from quickwood.cpu.bolt.paths import Cluster, Paths, cluster_paths, enumerate_paths
from quickwood.cpu.bolt.table import table_bytes
from quickwood.cpu.caches import CoreCaches
from quickwood.cpu.costs import Work, cycles_of, lines_read
from quickwood.cpu.engine import Context, Engine
from quickwood.cpu.reducers import adding_work
from quickwood.errors import Message, Placeholder, option
from quickwood.forest.layouts import MAX_SET_BITS, set_bit_starts
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target

HIT, COMPARISON, ENTRY, LITERAL = (f"bolt: {kind}" for kind in ("look-up", "comparison", "entry", "literal"))
LINES_PER_HIT = 2  # The slot and the result.
NUMBER_BYTES = 4  # The most that a number of the dictionary or of a table takes.
ENTRY_NUMBERS, TABLE_NUMBERS = 3, 5  # Beside their lists.
LISTED_LITERAL_BYTES, LISTING_ROOM = 10, 8  # Listing the paths may briefly take this many times the limit.
TOO_LARGE = Placeholder(
    "change them with engine=Bolt(cluster_threshold=..., memory_limit=...)",
    "lower it with --cluster-threshold (for a server, in quickwood compile)",
)


@dataclass(frozen=True, eq=False)
class Compressed:
    paths: Paths
    clusters: list[Cluster]

    @cached_property
    def most_bytes(self) -> int:
        """About the most that the dictionary and the tables take."""
        subtrees = [subtree for cluster in self.clusters for subtree in cluster.subtrees]
        n_numbers = sum(len(it.common) + len(it.uncommon) + ENTRY_NUMBERS for it in self.clusters)
        n_numbers += TABLE_NUMBERS * len(subtrees) + len(self.paths.leaf)
        return NUMBER_BYTES * n_numbers + sum(map(table_bytes, {subtree.shape for subtree in subtrees}))

    @cached_property
    def n_literals(self) -> int:
        return sum(len(cluster.common) for cluster in self.clusters)

    @cached_property
    def n_hits(self) -> float:
        """About how many look-ups a row makes."""
        return sum(map(_hits, self.clusters))


_compressed: WeakKeyDictionary[Splits, dict[int, Compressed]] = WeakKeyDictionary()


def compress(splits: Splits, threshold: int) -> Compressed:
    known = _compressed.setdefault(splits, {})
    if threshold not in known:
        paths = next(iter(known.values())).paths if known else enumerate_paths(splits)
        known[threshold] = Compressed(paths, cluster_paths(paths, threshold))
    return known[threshold]


def _hits(cluster: Cluster) -> float:
    return sum(subtree.hits for subtree in cluster.subtrees)


def _tile_cycles(cluster: Cluster, target: Target) -> float:
    """Return about what an entry adds to the work on a tile."""
    scanning = {ENTRY: 1, LITERAL: len(cluster.common), COMPARISON: len(cluster.uncommon)}
    return cycles_of(scanning | {HIT: TILE_ROWS * _hits(cluster)}, target)


@dataclass(frozen=True)
class BoltEngine(Engine):
    name = "bolt"
    method = "matches rows against a dictionary of clustered paths, and looks their leaves up in tables"
    is_automatic = False  # Listing every path makes it slow to build, and it seldom beats all the others.
    options: Bolt = field(default_factory=Bolt)

    def compressed(self, splits: Splits) -> Compressed:
        return compress(splits, self.options._threshold)

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        if set_bit_starts(splits)[-1] > MAX_SET_BITS:
            return "its category sets are too large"
        limit, trees = self.options.memory_limit or DEFAULT_MEMORY_LIMIT, splits.trees
        needed = LISTED_LITERAL_BYTES * int(trees.depth[trees.is_leaf].sum(dtype=np.int64))
        # A forest far past the limit is not listed. Every leaf takes a result, whatever the threshold.
        if needed <= LISTING_ROOM * max(limit, DEFAULT_MEMORY_LIMIT):
            needed = NUMBER_BYTES * trees.n_leaves
            if needed <= LISTING_ROOM * limit:
                needed = self.compressed(splits).most_bytes
        if needed > limit:
            needs = option("cluster_threshold", self.options._threshold) + f" it needs about {needed:,} bytes"
            return Message("at ", needs, f"; the limit is {limit:,}: ", TOO_LARGE)
        return None

    def work(self, splits: Splits, target: Target, caches: CoreCaches) -> Work:
        compressed = self.compressed(splits)
        per_row = {
            "bolt: line read": lines_read(splits),
            "bolt: feature": splits.n_features,
            HIT: compressed.n_hits,
        }
        per_tile = {
            COMPARISON: len(compressed.paths.comparison_node),
            ENTRY: len(compressed.clusters),
            LITERAL: compressed.n_literals,
        }
        return Work(per_row | adding_work(splits, target), per_tile, TILE_ROWS)

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        """A tile scans the whole dictionary, but a row reads only the tables of its matches."""
        return all_lines + LINES_PER_HIT * self.compressed(splits).n_hits

    def lay_out(self, context: Context) -> BoltEmitter:
        """An entry owns its tables, so table parts divide entries too: by size, and not by work."""
        compressed, options = self.compressed(context.splits), self.options
        sizes = [sum(1 + table_bytes(it.shape) for it in cluster.subtrees) for cluster in compressed.clusters]
        parts = [
            part
            for share in divide(compressed.clusters, sizes, options.table_parts)
            for part in divide(
                share, [_tile_cycles(it, context.target) for it in share], options.dictionary_parts
            )
        ]
        return BoltEmitter(context, compressed.paths, parts)
