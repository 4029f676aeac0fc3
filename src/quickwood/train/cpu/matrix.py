"""A table's bins, laid out for the tree kernel. The rows are sorted by class.

Reading bins is most of the work in a large table, and it goes by cache lines. A small node touches the
fewest in a copy that is kept `by_row`, and a large one in a copy `by_column`, where it reads only the drawn
features. A table with many blanks also gets `marks`: a bit for each cell that is not in its feature's usual
bin. A sparse matrix keeps only its cells that are not in the bin of zero, row by row.
"""

from functools import cache
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.blob import round_up
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import PADDING, Native, aligned_zeros
from quickwood.jit.target import Target, default_target
from quickwood.train.binning import Bins
from quickwood.train.cpu.dense import MARK_WORDS
from quickwood.train.cpu.workspace import WORD_VIEWS
from quickwood.train.transposing import transpose

LINE_BYTES, CACHE_BYTES = 64, 2**20  # A core's own cache holds one copy of so small a table, but not two.
CACHED_BYTES = 2**23  # Beyond these, fetching every column ahead repays its instructions.
COLUMN_LINE_COST = 0.3  # Against a row's line, as measured on MNIST: a column's are read in order.
SAMPLED_ROWS = 255


def dense_matrix(bins: Bins, places: Array, n_drawn: int) -> dict[str, Any]:
    """Return the kernel's arguments. `places` has the matrix's row for each of the table's."""
    n_rows, n_features = len(places), bins.table.n_features
    by_row = bins.values_at(places)
    row_lines = min(1 + n_features / LINE_BYTES, n_drawn)
    fewest_column_rows = int(COLUMN_LINE_COST * n_drawn * n_rows / LINE_BYTES / row_lines)
    if by_row.size <= CACHE_BYTES:
        fewest_column_rows = 0
    has_columns = 2 * n_drawn < n_features  # Otherwise a node reads most of each row anyway.
    by_column = aligned_zeros(has_columns * by_row.size, np.uint8).reshape(n_features, -1)
    usual = _usual_bins(by_row)
    mark_words = 0 if usual is None else _mark_words(n_features)
    marks, step = aligned_zeros(n_rows * mark_words + MARK_WORDS, np.uint64), bins.table.block_starts.step

    def copy(begin: int) -> None:
        block = by_row[begin : begin + step]
        if has_columns:
            transpose(block, by_column[:, begin : begin + step])
        if usual is not None:
            _marker(default_target())(block, *block.shape, usual, marks[begin * mark_words :], mark_words)

    bins.table.share_blocks(copy)
    # With two bins, the marks tell all.
    has_many_bins = np.zeros(round_up(n_features, 64), bool)
    has_many_bins[:n_features] = bins.n_bins + bins.has_missing > (2 if mark_words else 1)
    return {
        "fewest_column_rows": fewest_column_rows if has_columns else n_rows + 1,
        "outgrows_caches": int(by_row.size > CACHED_BYTES),
        "mark_words": mark_words,
        "by_row": by_row,
        "by_column": by_column,
        "marks": marks,
        "has_many_bins": np.packbits(has_many_bins, bitorder="little").view(np.uint64),
    }


def _usual_bins(by_row: Array) -> Array | None:
    """Return each feature's median bin and then padding; or None, if no feature has half its rows there."""
    sample = np.sort(by_row[:: max(len(by_row) // SAMPLED_ROWS, 1)].T, kind="stable")
    usual = sample[:, sample.shape[1] // 2]
    return np.pad(usual, (0, PADDING)) if (sample == usual[:, None]).mean(axis=1).max() >= 0.5 else None


def _mark_words(n_features: int) -> int:
    """Return the words of a row's marks: so many that it straddles no more cache lines than it must."""
    n_words = -(-n_features // 64)
    return round_up(n_words, min(1 << (n_words - 1).bit_length(), LINE_BYTES // 8))


@cache
def _marker(target: Target) -> Native:
    kernel = Kernel("mark_cells", target)
    block, n_rows, n_features = (
        kernel.pointer_argument(),
        kernel.argument(np.int64),
        kernel.argument(np.int64),
    )
    usual, marks = kernel.pointer_argument(), kernel.pointer_argument(np.uint64)
    mark_words = kernel.argument(np.int64)
    for row in kernel.range(n_rows):
        for first in kernel.range(0, n_features, 64):
            bits = (block.load(row * n_features + first, 64) != usual.load(first, 64)).view(np.uint64)
            n_beyond = kernel.maximum(first + 64 - n_features, 0).to(np.uint64)
            marks[row * mark_words + (first >> 6)] = bits << n_beyond >> n_beyond
    return Native(compiler.load(kernel.finish(n_rows)))


def sparse_matrix(bins: Bins, order: Array) -> dict[str, Any]:
    """The same, for a table that `is_sparse`. `order` has its row for each of the matrix's."""
    blank_bins, cells = bins.stored_values()
    cells = cells[order]
    return {
        # Filling in four cells costs less than another pass over one that is stored.
        "room": max(4 * cells.nnz, (WORD_VIEWS + 1) * len(order)),
        "row_starts": cells.indptr.astype(np.int64),
        "cell_features": np.append(cells.indices.astype(np.int32, copy=False), np.int32(0)),
        "cell_bins": np.append(cells.data, np.uint8(0)),
        "blank_bins": blank_bins,
    }
