"""How work is divided among warps, and how many trees the device's memory can grow at once."""

from dataclasses import dataclass

from quickwood.errors import DeviceError, option
from quickwood.jit.blob import round_up
from quickwood.train.cuda.job import Job, n_warps
from quickwood.train.cuda.layout import GROUP_BYTES, N_RANKS, QUEUES
from quickwood.train.growth import Growth

USABLE_SHARE = 0.8  # Of the free memory. The rest is for the leaves' sums, whose size is not yet known.
LISTING_BLOCKS_PER_MULTIPROCESSOR = 64
LIST_BYTES = 2**27  # The most for all blocks' lists of features.


@dataclass(frozen=True)
class Sizes:
    """None changes a tree. They come from counting instructions, not from timing."""

    small_rows: int = 48  # The most in a small node: here its cuts cost about what histograms would.
    chunk_rows: int = 512
    span_rows: int = 4096
    huge_rows: int = 16384  # The fewest in a huge node; more if its histograms would pass the next limit.
    dense_spacing: int = 32  # A node that has one row in so many reads columns, where its rows share sectors.
    histogram_bytes_per_row: int = 32
    batch_bytes: int = 2**32  # Also keeps a batch's numbers of nodes and leaves within 31 bits.
    transfer_bytes: int = 2**26  # Of the leaves' sums, in one copy.


class Plan:
    def __init__(self, growth: Growth, job: Job, sizes: Sizes) -> None:
        self._job, self._sizes = job, sizes
        bagging, table = growth.bagging, growth.bins.table
        n_rows, n_features = table.n_rows, table.n_features
        row_bytes, n_nominal = round_up(n_features, GROUP_BYTES), len(growth.bins.category_bins)
        n_groups, n_drawn = row_bytes // GROUP_BYTES, min(growth.n_drawn, n_features)
        bag_rows = min(bagging.n_draws or n_rows, n_rows)
        balanced = None if bagging.n_draws is None else bagging.balanced_classes
        n_balanced = 0 if balanced is None else int(balanced.max()) + 1
        first_channel = -2 if growth.min_leaf_rows > 1 else -1 if growth.is_regression else 0
        self.histogram_length = n_drawn * (growth.n_channels - first_channel) * N_RANKS  # Of a huge node.
        histogram_bytes = job.bytes_of({"histograms": self.histogram_length})
        huge_rows = max(sizes.huge_rows, histogram_bytes // sizes.histogram_bytes_per_row)
        self.numbers = {
            "is_regression": growth.is_regression,
            "n_channels": growth.n_channels,
            "first_channel": first_channel,
            "n_drawn": n_drawn,
            "max_depth": min(growth.max_depth, n_rows),
            "min_rows_to_split": max(growth.min_rows_to_split, 2 * growth.min_leaf_rows),
            "min_leaf_rows": growth.min_leaf_rows,
            "n_features": n_features,
            "row_bytes": row_bytes,
            "dense_rows": n_rows // sizes.dense_spacing,
            "n_nominal": n_nominal,
            "n_balanced": n_balanced,
            "bag_rows": bag_rows,
            "small_rows": sizes.small_rows,
            "chunk_rows": sizes.chunk_rows,
            "span_rows": sizes.span_rows,
            "huge_rows": huge_rows,
        }
        self.n_tiles = n_warps(n_groups)

        n_leaves = min(max(bag_rows // growth.min_leaf_rows, 1), 2 ** min(growth.max_depth, 31))
        n_large, n_huge = (min(bag_rows // rows, n_leaves) for rows in (sizes.small_rows + 1, huge_rows))
        queues = {
            "entries": bag_rows,
            "small": min(bag_rows // 2, n_leaves),
            "large": n_large,
            "chunks": bag_rows // sizes.chunk_rows + n_large,
            "spans": bag_rows // sizes.span_rows + n_huge,
        }
        # The most that one tree can need.
        self._per_tree = {
            **{prefix + name: queues[name] for name in QUEUES for prefix in ("", "next_")},
            "trees": 1,
            "row_counts": n_rows,
            "class_counts": n_balanced,
            "flags": n_warps(n_rows),
            "flags_before": n_warps(n_rows),
            "category_sums": n_nominal * 2 * N_RANKS,
            "category_ranks": n_nominal * N_RANKS,
            "nodes": 2 * n_leaves,
            "large_varying": n_large * n_groups,
            "drawn": n_large * n_drawn,
            "cuts": n_large * n_drawn,
            "histograms": n_huge * self.histogram_length,
            "grown_nodes": 2 * n_leaves,
            "leaf_is_newest": n_leaves,
        }
        most_blocks = job.device.limits.n_multiprocessors * LISTING_BLOCKS_PER_MULTIPROCESSOR
        self.n_listing_blocks = min(max(LIST_BYTES // job.bytes_of({"lists": row_bytes}), 1), most_blocks)
        self._scratch = {
            "lists": self.n_listing_blocks * row_bytes,
            "small_varying": self.n_listing_blocks * n_groups,
            "tally": 1,
        }
        self.table_lengths = {
            "table": n_rows * row_bytes,
            "columns": n_rows * n_features,
            "rows": min(table.block_starts.step, n_rows) * n_features * table.dtype.itemsize,
        }
        self._data = {
            **self.table_lengths,
            "edges": growth.bins.edges.size,
            "features": n_features,
            "targets" if growth.is_regression else "labels": growth.targets.size,
            "balanced_classes": n_rows if n_balanced else 0,
        }

    def batch_size(self, n_trees: int) -> int:
        """Return the size of the fewest, and most even, batches that fit beside the data yet to come."""
        job = self._job
        free, tree_bytes = job.device.free_bytes(), job.bytes_of(self._per_tree)
        fixed_bytes = job.bytes_of(self._data | self._scratch)
        if (room := int(free * USABLE_SHARE) - fixed_bytes) < tree_bytes:
            needed = (fixed_bytes + tree_bytes) / USABLE_SHARE
            raise DeviceError(
                f"training on this data needs {needed / 2**20:,.1f} MiB on {job.device.limits.name}, "
                f"which has {free / 2**20:,.1f} MiB free: "
                "use fewer rows or columns, a lower max_samples, or " + option("device", "cpu")
            )
        most = max(min(room, self._sizes.batch_bytes) // tree_bytes, 1)
        return -(-n_trees // -(-n_trees // most))

    def lengths(self, batch_size: int) -> dict[str, int]:
        """Return the length of every array but the data's."""
        return self._scratch | {name: batch_size * length for name, length in self._per_tree.items()}
