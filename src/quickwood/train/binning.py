"""Every value becomes one byte, once, before any tree is grown.

A numeric feature is cut at quantiles, midway between neighbouring values; one with few distinct values
keeps them all apart. A nominal feature has a bin for each category, and its rarest share the last. Missing
values have a bin of their own.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from quickwood.errors import InputError
from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import Target, default_target
from quickwood.train.native import Native
from quickwood.train.table import Table

MAX_BINS = MISSING_BIN = 255
MAX_ROWS = 2**30
MAX_CELLS = 2**36
SAMPLED_ROWS = 2**17  # Quantiles of this many rows are within a third of a bin.
SAMPLED_CELLS = 2**23  # The most that are sorted at once.
PADDING = 64  # Kernels read whole vectors, which may pass the last row's end.


@dataclass(frozen=True, eq=False)
class Bins:
    """A table as bytes."""

    values: Array  # uint8 (n_rows, n_features), in C order and followed by padding
    edges: Array  # float32 (n_features, 256): `x <= edges[f, b]` if x is in bin b or lower; then infinity
    n_bins: Array  # int32 (n_features,), without the missing bin
    has_missing: Array  # bool (n_features,)
    category_bins: dict[int, Array]  # By nominal feature, uint8 (n_categories,)

    @cached_property
    def listed_category_bins(self) -> tuple[Array, Array]:
        """Where each feature's slice starts, and all of `category_bins` in one array."""
        counts = np.zeros(len(self.n_bins), np.int64)
        counts[list(self.category_bins)] = [len(bins) for bins in self.category_bins.values()]
        return offsets_of(counts), np.concatenate([np.zeros(0, np.uint8), *self.category_bins.values()])


def bin_table(table: Table, max_bins: int = MAX_BINS) -> Bins:
    n_rows, n_features = table.n_rows, table.n_features
    if n_rows > MAX_ROWS or n_rows * n_features > MAX_CELLS:
        raise InputError(
            f"the input has {n_rows:,} rows of {n_features:,} columns; "
            f"the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells"
        )
    edges = np.full((n_features, 256), np.inf, np.float32)
    n_bins = np.ones(n_features, np.int32)
    stride = -(-n_rows // SAMPLED_ROWS)
    n_together = max(SAMPLED_CELLS * stride // n_rows, -(-n_features // 8))  # At most eight passes.
    for first in range(0, n_features, n_together):
        for feature, ascending in enumerate(_sorted_sample(table, first, first + n_together, stride), first):
            cuts = _cuts(ascending, max_bins)
            edges[feature, : len(cuts)], n_bins[feature] = cuts, len(cuts) + 1
    category_bins = _bin_categories(table, max_bins)
    for feature, bins in category_bins.items():
        n_bins[feature] = int(bins.max(initial=0)) + 1

    values = np.empty(n_rows * n_features + PADDING, np.uint8)[:-PADDING].reshape(n_rows, n_features)
    has_missing = np.zeros(n_features, bool)
    search = _search_kernel(default_target())
    for begin, block in table.blocks():
        _refuse_infinity(table, block, begin)
        block, binned = np.ascontiguousarray(block), values[begin : begin + len(block)]
        search(block, len(block), n_features, edges, binned, has_missing)
        for feature, bins in category_bins.items():
            codes = np.nan_to_num(block[:, feature], nan=-1).astype(np.int32)
            binned[:, feature] = np.append(bins, [MISSING_BIN])[codes]
    return Bins(values, edges, n_bins, has_missing, category_bins)


def _sorted_sample(table: Table, first: int, stop: int, stride: int) -> Array:
    """Return these features of one row in every `stride`, each feature's values ascending in a row."""
    # A random row of each stretch, since a fixed step could fall in with a period of the data.
    n_sampled = -(-table.n_rows // stride)
    jitter = np.random.default_rng(0).integers(stride, size=n_sampled)
    rows = np.minimum(np.arange(n_sampled) * stride + jitter, table.n_rows - 1)
    sample = np.empty((min(stop, table.n_features) - first, n_sampled), np.float32)
    for begin, block in table.blocks():
        low, high = np.searchsorted(rows, [begin, begin + len(block)])
        sample[:, low:high] = block[rows[low:high] - begin, first:stop].T
    sample.sort()
    return sample


def _cuts(ascending: Array, max_bins: int) -> Array:
    known = ascending[: np.searchsorted(ascending, np.inf)]
    starts = np.flatnonzero(known[1:] != known[:-1]) + 1
    if len(starts) >= max_bins:
        # A value that fills many bins' worth of rows counts as one bin, which leaves the rest for others.
        counts: Array = np.diff(starts, prepend=0, append=len(known))
        for _ in range(4):
            counts = np.minimum(counts, counts.sum() / max_bins)
        filled = np.cumsum(counts)
        wanted = filled[-1] * np.arange(1, max_bins) / max_bins
        starts = starts[np.unique(np.minimum(np.searchsorted(filled, wanted), len(starts) - 1))]
    below, above = known[starts - 1], known[starts]
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _bin_categories(table: Table, max_bins: int) -> dict[int, Array]:
    counts = {f: np.zeros(len(listed.values), np.int64) for f, listed in table.encoding.categories.items()}
    crowded = [feature for feature, count in counts.items() if len(count) > max_bins]
    for _, block in table.blocks() if crowded else ():
        for feature in crowded:
            codes = block[:, feature]
            np.add.at(counts[feature], codes[~np.isnan(codes)].astype(np.int32), 1)
    return {
        feature: np.minimum(np.argsort(np.argsort(-count, kind="stable")), max_bins - 1).astype(np.uint8)
        for feature, count in counts.items()
    }


def _refuse_infinity(table: Table, block: Array, first_row: int) -> None:
    if (infinite := np.isinf(block)).any():
        row, column = divmod(int(infinite.argmax()), table.n_features)
        where = f"row {first_row + row}, {table.encoding.describe_column(column)}"
        raise InputError(f"{where} holds infinity or a value too large for float32")


@cache
def _search_kernel(target: Target) -> Native:
    kernel = Kernel("bin_values", target)
    block = kernel.pointer_argument(np.float32, read_only=True)
    n_rows, n_features = kernel.argument(np.int64), kernel.argument(np.int64)
    edges = kernel.pointer_argument(np.float32, read_only=True)
    binned, has_missing = kernel.pointer_argument(), kernel.pointer_argument()
    lanes = target.vector_bytes // 4
    # Sixteen features at a time: a cache line of each row, and edges that stay in the first cache.
    for first in kernel.range(0, n_features, 16):
        for row in kernel.range(n_rows):
            for feature in kernel.range(first, kernel.minimum(first + 16, n_features)):
                cell, own_edges = row * n_features + feature, edges + feature * 256
                value, found, step = block[cell], kernel.constant(0, np.int64), 128
                while step >= max(lanes, 8):
                    found += kernel.where(value > own_edges[found + (step - 1)], step, 0)
                    step //= 2
                found += (own_edges.load(found, 2 * step) < value).count()
                binned[cell] = kernel.where(value != value, MISSING_BIN, found).to(np.uint8)
                with kernel.when(value != value):
                    has_missing[feature] = 1
    return Native(compiler.load(kernel.finish(n_rows)))
