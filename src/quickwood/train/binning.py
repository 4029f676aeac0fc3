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

from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import Target, default_target
from quickwood.jit.values import Pointer, Value
from quickwood.train.edges import Guide, choose_edges
from quickwood.train.native import Native
from quickwood.train.stopping import share_stoppably
from quickwood.train.table import Table

MAX_BINS = MISSING_BIN = 255
PADDING = 64  # Kernels read whole vectors, which may pass the last row's end.


@dataclass(frozen=True, eq=False)
class Bins:
    """How a table's values become bytes."""

    table: Table
    edges: Array  # The table's dtype, (n_features, 256): `x <= edges[f, b]` up to bin b; then infinity
    n_bins: Array  # int32 (n_features,), without the missing bin
    has_missing: Array  # bool (n_features,)
    category_bins: dict[int, Array]  # By nominal feature, uint8 (n_categories,)

    @cached_property
    def values(self) -> Array:
        """uint8 (n_rows, n_features), in C order and followed by padding. A GPU makes its own."""
        table = self.table
        values = np.empty(table.n_rows * table.n_features + PADDING, np.uint8)[:-PADDING]
        values, search = values.reshape(table.n_rows, -1), _search_kernel(default_target(), table.dtype)

        def fill(begin: int) -> None:
            block = np.ascontiguousarray(table.block(begin))
            binned = values[begin : begin + len(block)]
            search(block, len(block), table.n_features, self.edges, binned)
            for feature, bins in self.category_bins.items():
                codes = np.nan_to_num(block[:, feature], nan=-1).astype(np.int32)
                binned[:, feature] = np.append(bins, [MISSING_BIN])[codes]

        table.share_blocks(fill)
        return values

    @cached_property
    def listed_category_bins(self) -> tuple[Array, Array]:
        """Where each feature's slice starts, and all of `category_bins` in one array."""
        counts = np.zeros(len(self.n_bins), np.int64)
        counts[list(self.category_bins)] = [len(bins) for bins in self.category_bins.values()]
        return offsets_of(counts), np.concatenate([np.zeros(0, np.uint8), *self.category_bins.values()])

    def middle_edges(self, features: Array, low_bins: Array, high_bins: Array) -> Array:
        """Return, of the edges between each two bins, the one nearest midway from centre to centre."""
        found = np.empty(len(features), self.edges.dtype)
        kernel = _middle_kernel(default_target(), self.edges.dtype)
        kernel(len(features), features, low_bins, high_bins, self.edges, found)
        return found


def bin_table(table: Table, guide: Guide, max_bins: int = MAX_BINS) -> Bins:
    n_features, categories = table.n_features, table.encoding.categories
    edges = np.full((n_features, 256), np.inf, table.dtype)
    n_bins, has_missing = np.ones(n_features, np.int32), np.zeros(n_features, bool)
    category_bins = dict.fromkeys(categories, np.zeros(0, np.uint8))

    def cut(features: list[int], columns: Array, places: Iterator[int]) -> None:
        for place in places:
            feature, column = features[place], columns[place]
            has_missing[feature] = np.isnan(column.min())
            if feature in categories:
                category_bins[feature] = _bin_categories(column, len(categories[feature].values), max_bins)
                n_bins[feature] = int(category_bins[feature].max(initial=0)) + 1
            else:
                chosen = choose_edges(column, max_bins, guide)
                edges[feature, : len(chosen)], n_bins[feature] = chosen, len(chosen) + 1

    for features, columns in table.columns(np.arange(n_features)):
        share_stoppably(partial(cut, features.tolist(), columns), range(len(features)), table.n_threads)
    return Bins(table, edges, n_bins, has_missing, category_bins)


def _bin_categories(codes: Array, n_categories: int, max_bins: int) -> Array:
    if n_categories <= max_bins:
        return np.arange(n_categories, dtype=np.uint8)
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int32), minlength=n_categories)
    bins: Array = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), max_bins - 1)
    return bins.astype(np.uint8)


@cache
def _middle_kernel(target: Target, dtype: np.dtype[Any]) -> Native:
    kernel = Kernel("middle_edges", target)
    n_splits = kernel.argument(np.int64)
    features, low_bins, high_bins = (kernel.pointer_argument(np.int32, read_only=True) for _ in range(3))
    edges, found = kernel.pointer_argument(dtype, read_only=True), kernel.pointer_argument(dtype)
    for split in kernel.range(n_splits):
        own = edges + features[split].to(np.int64) * 256
        low, high = kernel.variable(kernel.maximum(low_bins[split], 0)), kernel.variable(high_bins[split] - 1)

        # The edges around both bins. The first and last bins have only one.
        beyond = kernel.where(own[high.value + 1] < np.inf, high.value + 1, high.value)
        around = kernel.maximum(low.value - 1, 0), low.value, high.value, beyond
        middle = _mean_edge(own, around)
        with kernel.loop(lambda low=low, high=high: low.value < high.value):  # type: ignore[misc]
            edge = (low.value + high.value) >> 1
            is_below = _mean_edge(own, (edge, edge + 1)) < middle
            low.value = kernel.where(is_below, edge + 1, low.value)
            high.value = kernel.where(is_below, high.value, edge)
        found[split] = own[low.value]
    return Native(compiler.load(kernel.finish(n_splits)))


def _mean_edge(edges: Pointer, places: tuple[Value, ...]) -> Value:
    first, *others = (edges[place].to(np.float64) * (1 / len(places)) for place in places)
    return sum(others, first)


@cache
def _search_kernel(target: Target, dtype: np.dtype[Any]) -> Native:
    kernel = Kernel("bin_values", target)
    block = kernel.pointer_argument(dtype, read_only=True)
    n_rows, n_features = kernel.argument(np.int64), kernel.argument(np.int64)
    edges = kernel.pointer_argument(dtype, read_only=True)
    binned = kernel.pointer_argument()
    lanes = target.vector_bytes // dtype.itemsize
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
    return Native(compiler.load(kernel.finish(n_rows)))
