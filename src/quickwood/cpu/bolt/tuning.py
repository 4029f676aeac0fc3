"""The settings of Bolt that a tuner should try, as in the paper on Bolt's parallelism."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from quickwood.cpu.bolt.options import MAX_PARTS, MAX_THRESHOLD, Bolt

THRESHOLDS = range(2, 11)
SLOT_BITS = 4  # About the most, at these thresholds. Tables of one shape share their slots, and so take less.
# Building Bolt, with room for a slow machine: its kernel, each leaf's path, and each key.
KERNEL_SECONDS, LEAF_SECONDS, KEY_SECONDS = 0.3, 30e-6, 0.1e-6


@dataclass(frozen=True)
class BoltSpace:
    """The candidates for a model of so many leaves. None of them spins."""

    n_leaves: int
    cache_bytes: int
    most_threads: int

    def other_thresholds(self, bolt: Bolt) -> Iterator[Bolt]:
        """Around a given threshold; otherwise first the shortest dictionary whose tables fit the cache."""
        if (given := bolt.cluster_threshold) is not None:
            order = [given + step for step in (1, -1, 2, -2) if 0 <= given + step <= MAX_THRESHOLD]
        else:
            fitting = [n for n in THRESHOLDS if SLOT_BITS * self._n_keys(n) <= 8 * self.cache_bytes]
            order = [*reversed(fitting), *(n for n in THRESHOLDS if n not in fitting)]
        return (replace(bolt, cluster_threshold=threshold, spin=False) for threshold in order)

    def other_parts(self, bolt: Bolt) -> Iterator[Bolt]:
        """Half and twice any given parts, and then every way to share the cores."""
        given = d, t = bolt.dictionary_parts, bolt.table_parts
        counts = [1 << power for power in range(self.most_threads.bit_length())]
        near = [(d // 2, t), (d, t // 2), (2 * d, t), (d, 2 * t)] if d * t > 1 else []
        grid = [(a, b) for a in counts for b in counts if a * b <= self.most_threads]
        for a, b in dict.fromkeys(near + grid):
            if (a, b) != given and 1 <= a * b <= MAX_PARTS:
                yield replace(bolt, dictionary_parts=a, table_parts=b, spin=False)

    def build_seconds(self, bolt: Bolt) -> float:
        return KERNEL_SECONDS + LEAF_SECONDS * self.n_leaves + KEY_SECONDS * self._n_keys(bolt._threshold)

    def _n_keys(self, threshold: int) -> int:
        return -(-self.n_leaves // (threshold + 1)) << threshold


def describe_bolt(bolt: Bolt) -> str:
    threshold = "automatic" if bolt.cluster_threshold is None else bolt.cluster_threshold
    return f"bolt, threshold {threshold}, {bolt.dictionary_parts} x {bolt.table_parts} parts"
