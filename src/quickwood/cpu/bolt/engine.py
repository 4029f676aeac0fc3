"""Bolt's choice of threshold, its limit on memory, and what it costs."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from quickwood.cpu.bolt.dictionary import HIT_CYCLES, TERM_CYCLES, expected_hits
from quickwood.cpu.bolt.kernel import BoltEmitter
from quickwood.cpu.bolt.options import DEFAULT_MEMORY_LIMIT, Bolt
from quickwood.cpu.bolt.paths import Clusters, Paths, cluster_paths, enumerate_paths
from quickwood.cpu.bolt.table import slot_bits
from quickwood.cpu.engine import Context, Cost, Engine, read_cycles
from quickwood.errors import Message, Placeholder, option
from quickwood.forest.layouts import MAX_SET_BITS, set_bit_starts
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.target import Target

CACHED_TABLE_BYTES = 2**20
DEFAULT_THRESHOLDS = (7, 6, 5, 4, 3)
SLOT_BYTES, TERM_BYTES = 6, 10  # The most that they take in a table of up to 2^32 results.
LINES_PER_LOOKUP = 3  # The filter, the tags and the result.
ROW_CYCLES = 40  # Tuned by timing, beside one cycle for each comparison and feature.
TOO_LARGE = Placeholder(
    "change them with engine=Bolt(cluster_threshold=..., memory_limit=...)",
    "lower it with --cluster-threshold (for a server, in quickwood compile)",
)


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


@dataclass(frozen=True)
class BoltEngine(Engine):
    name = "bolt"
    method = "matches each row against a dictionary of clustered paths, and looks its leaves up in a table"
    is_automatic = False  # It has not been measured to beat the others on any forest.
    options: Bolt = field(default_factory=Bolt)

    def threshold(self, splits: Splits) -> int:
        if self.options.cluster_threshold is not None:
            return self.options.cluster_threshold
        room = min(CACHED_TABLE_BYTES, (self.options.memory_limit or DEFAULT_MEMORY_LIMIT) // 8)
        return next(
            (n for n in DEFAULT_THRESHOLDS if _rough_bytes(splits, n)[1] <= room), DEFAULT_THRESHOLDS[-1]
        )

    def compressed(self, splits: Splits) -> Compressed:
        return compress(splits, self.threshold(splits))

    def why_unsupported(self, splits: Splits, target: Target) -> str | None:
        if set_bit_starts(splits)[-1] > MAX_SET_BITS:
            return "its category sets are too large"
        limit, threshold = self.options.memory_limit or DEFAULT_MEMORY_LIMIT, self.threshold(splits)
        # Listing the paths takes time and memory too, so a forest far past the limit is not listed.
        needed = sum(_rough_bytes(splits, threshold))
        if needed <= 8 * limit and _rough_bytes(splits, 0)[0] <= 8 * max(limit, DEFAULT_MEMORY_LIMIT):
            needed = compress(splits, threshold).most_bytes
        else:
            needed = max(needed, _rough_bytes(splits, 0)[0])
        if needed > limit:
            needs = option("cluster_threshold", threshold) + f" it needs about {needed:,} bytes"
            return Message("at ", needs, f"; the limit is {limit:,}: ", TOO_LARGE)
        return None

    def estimate(self, splits: Splits, target: Target) -> Cost:
        compressed = self.compressed(splits)
        paths, clusters, options = compressed.paths, compressed.clusters, self.options
        comparing = (len(paths.comparison_node) + splits.n_features) * options._n_parts
        scanning = (
            TERM_CYCLES * sum(map(len, clusters.common)) + HIT_CYCLES * expected_hits(paths, clusters).sum()
        )
        return Cost(
            per_row=comparing + float(scanning) * options.table_parts + read_cycles(splits) + ROW_CYCLES
        )

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        """It scans the whole dictionary, but reads the table only where an entry matches."""
        compressed = self.compressed(splits)
        n_terms = sum(map(len, compressed.clusters.common))
        n_hits = float(expected_hits(compressed.paths, compressed.clusters).sum())
        return TERM_BYTES * n_terms / LINE_BYTES + LINES_PER_LOOKUP * n_hits

    def lay_out(self, context: Context) -> BoltEmitter:
        compressed = self.compressed(context.splits)
        return BoltEmitter(context, compressed.paths, compressed.clusters, self.options)
