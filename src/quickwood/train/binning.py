"""Every value becomes one byte, once, before any tree is grown.

A numeric feature is cut midway between neighbouring values: between all of them if they are few, and
otherwise where `edges` chooses. A nominal feature has a bin for each category, and its rarest share the last.
Missing values have a bin of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import Native, aligned_zeros
from quickwood.jit.shuffles import count_below
from quickwood.jit.target import Target, default_target
from quickwood.jit.values import Pointer, Value
from quickwood.train.edges import Guide, choose_edges, choose_sparse_edges
from quickwood.train.sparse_levels import sparse_levels
from quickwood.train.stopping import share_stoppably
from quickwood.train.table import Table, require_size

MAX_BINS = MISSING_BIN = 255
ROWS_AHEAD = 16


@dataclass(frozen=True, eq=False)
class Bins:
    """How a table's values become bytes."""

    table: Table
    # In the table's dtype, the upper edge of each bin of each feature: `x <= edge` holds up to that bin. A
    # feature's last is infinity. Padding follows, as kernels read past a feature's edges and discard that.
    listed_edges: Array
    n_bins: Array  # int32 (n_features,), without the missing bin
    has_missing: Array  # bool (n_features,)
    category_bins: dict[int, Array]  # By nominal feature, uint8 (n_categories,)

    @cached_property
    def first_edge(self) -> Array:
        """Where each feature's `listed_edges` start, and then where the last end."""
        return offsets_of(self.n_bins)

    @cached_property
    def edges(self) -> Array:
        """The same as (n_features, 256), padded with infinity. A sparse table may be too wide for this."""
        edges = np.full((len(self.n_bins), 256), np.inf, self.listed_edges.dtype)
        edges[np.arange(256) < self.n_bins[:, None]] = self.listed_edges[: self.first_edge[-1]]
        return edges

    @cached_property
    def values(self) -> Array:
        """uint8 (n_rows, n_features), in C order and followed by padding. A GPU makes its own."""
        return self.values_at(np.arange(self.table.n_rows))

    def values_at(self, places: Array) -> Array:
        """The same, with each row at its place, which is an int64."""
        table, search = self.table, _search_kernel(default_target(), self.table.dtype)
        require_size(table.n_rows, table.n_features, is_filled=True)
        values = aligned_zeros(table.n_rows * table.n_features, np.uint8).reshape(table.n_rows, -1)

        edges = self.edges

        def fill(begin: int) -> None:
            block = np.ascontiguousarray(table.block(begin))
            own = places[begin : begin + len(block)]
            search(block, len(block), table.n_features, edges, values, own)
            for feature, bins in self.category_bins.items():
                codes = np.nan_to_num(block[:, feature], nan=-1).astype(np.int32)
                values[own, feature] = np.append(bins, [MISSING_BIN])[codes]

        table.share_blocks(fill)
        return values

    def of_cells(self, features: Array, values: Array) -> Array:
        """Return the bin of each of these values of numeric features."""
        found, search = np.empty(len(values), np.uint8), _cell_kernel(default_target(), self.table.dtype)
        features, values = (
            np.ascontiguousarray(features, np.int32),
            np.ascontiguousarray(values, self.table.dtype),
        )
        search(features, values, len(values), self.listed_edges, self.first_edge, found)
        return found

    def stored_values(self) -> tuple[Array, csr_matrix]:
        """For a table that `is_sparse`, return each feature's bin of zero, and the cells in other bins."""
        cells = self.table.stored()
        blank_bins = self.of_cells(np.arange(cells.shape[1]), np.zeros(cells.shape[1], cells.dtype))
        found, blanks = self.of_cells(cells.indices, cells.data), blank_bins[cells.indices]
        if np.all(found != blanks):
            return blank_bins, csr_matrix((found, cells.indices, cells.indptr), cells.shape)
        cells = csr_matrix((found ^ blanks, cells.indices, cells.indptr), cells.shape, copy=True)
        cells.eliminate_zeros()
        cells.data ^= blank_bins[cells.indices]
        return blank_bins, cells

    @cached_property
    def listed_category_bins(self) -> tuple[Array, Array]:
        """Where each feature's slice starts, and all of `category_bins` in one array."""
        counts = np.zeros(len(self.n_bins), np.int64)
        counts[list(self.category_bins)] = [len(bins) for bins in self.category_bins.values()]
        return offsets_of(counts), np.concatenate([np.zeros(0, np.uint8), *self.category_bins.values()])


def bin_table(table: Table, guide: Guide, max_bins: int = MAX_BINS) -> Bins:
    n_features, categories = table.n_features, table.encoding.categories
    n_bins, has_missing = np.ones(n_features, np.int32), np.zeros(n_features, bool)
    category_bins = dict.fromkeys(categories, np.zeros(0, np.uint8))
    inner_edges: dict[int, Array] = {}  # All but each feature's last. A sparse table's come in groups.

    def cut(features: list[int], columns: Array, places: Iterator[int]) -> None:
        for place in places:
            feature, column = features[place], columns[place]
            has_missing[feature] = np.isnan(column.min())
            if feature in categories:
                category_bins[feature] = _bin_categories(column, len(categories[feature].values), max_bins)
                inner_edges[feature] = np.full(category_bins[feature].max(initial=0), np.inf, table.dtype)
            else:
                inner_edges[feature] = choose_edges(column, max_bins, guide)
            n_bins[feature] += len(inner_edges[feature])

    if table.is_sparse:
        for levels in sparse_levels(table.stored(), guide.is_counted):
            has_missing[levels.features][levels.with_missing] = True
            counts, inner_edges[levels.features.start] = choose_sparse_edges(levels, max_bins, guide)
            n_bins[levels.features] += counts
    else:
        for features, columns in table.columns(np.arange(n_features)):
            share_stoppably(partial(cut, features.tolist(), columns), range(len(features)), table.n_threads)
    listed = np.insert(
        np.concatenate([inner_edges[it] for it in sorted(inner_edges)]), np.cumsum(n_bins - 1), np.inf
    )
    return Bins(table, np.pad(listed, (0, 256), constant_values=np.inf), n_bins, has_missing, category_bins)


def _bin_categories(codes: Array, n_categories: int, max_bins: int) -> Array:
    if n_categories <= max_bins:
        return np.arange(n_categories, dtype=np.uint8)
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int32), minlength=n_categories)
    bins: Array = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), max_bins - 1)
    return bins.astype(np.uint8)


@cache
def _search_kernel(target: Target, dtype: np.dtype[Any]) -> Native:
    kernel = Kernel("bin_values", target)
    block = kernel.pointer_argument(dtype, read_only=True)
    n_rows, n_features = kernel.argument(np.int64), kernel.argument(np.int64)
    edges = kernel.pointer_argument(dtype, read_only=True)
    binned, places = kernel.pointer_argument(), kernel.pointer_argument(np.int64, read_only=True)
    # Sixteen features at a time: a cache line of each row, and edges that stay in the first cache.
    block_ends = kernel.stack(16 * 16, dtype)  # Of each feature's edges, every sixteenth.
    for first in kernel.range(0, n_features, 16):
        count = kernel.minimum(n_features - first, 16)
        for place in kernel.range(16 * count):
            block_ends[place] = edges[first * 256 + place * 16 + 15]
        for row in kernel.range(n_rows):
            values, found = block + row * n_features, binned + places[row] * n_features
            (values + (ROWS_AHEAD * n_features + first + 15)).prefetch()
            (binned + (places[kernel.minimum(row + ROWS_AHEAD, n_rows - 1)] * n_features + first)).prefetch()
            for step in kernel.range(count):
                value = values[first + step]
                start = 16 * count_below(block_ends + 16 * step, 16, value)
                own = start + count_below(edges + ((first + step) * 256 + start), 16, value)
                found[first + step] = kernel.where(value != value, MISSING_BIN, own).to(np.uint8)
    return Native(compiler.load(kernel.finish(n_rows)))


@cache
def _cell_kernel(target: Target, dtype: np.dtype[Any]) -> Native:
    kernel = Kernel("bin_cells", target)
    features, values = (kernel.pointer_argument(kind, read_only=True) for kind in (np.int32, dtype))
    n_cells, edges = kernel.argument(np.int64), kernel.pointer_argument(dtype, read_only=True)
    first_edge, found = kernel.pointer_argument(np.int64, read_only=True), kernel.pointer_argument()
    for cell in kernel.range(n_cells):
        found[cell] = bin_of(values[cell], *edges_of(features[cell], edges, first_edge))
    return Native(compiler.load(kernel.finish(n_cells)))


def edges_of(feature: Value, listed_edges: Pointer, first_edge: Pointer) -> tuple[Pointer, Value]:
    """Return a feature's edges, and the place of the last among them."""
    return listed_edges + first_edge[feature], first_edge[feature + 1] - first_edge[feature] - 1


def bin_of(value: Value, edges: Pointer, last: Value) -> Value:
    """Search one feature's edges."""
    kernel = value.kernel
    found, step = kernel.constant(0, np.int64), 128
    while step >= max(kernel.target.vector_bytes // value.dtype.itemsize, 8):
        found += kernel.where(value > edges[kernel.minimum(found + (step - 1), last)], step, 0)
        step //= 2
    is_own = kernel.constant([*range(2 * step)], np.int32) < (last - found).to(np.int32)
    found += (is_own & (edges.load(found, 2 * step) < value)).count()
    return kernel.where(value != value, MISSING_BIN, found).to(np.uint8)
