"""The columns that a model is trained on: which are nominal, and their values as numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from numbers import Integral
from typing import Any

import narwhals
import numpy as np
from scipy.sparse import csr_matrix, issparse

from quickwood.errors import InputError, at_row
from quickwood.forest import Categories, Encoding, Ensemble, FeatureRule, Link, Reduction, Rows
from quickwood.forest.arrays import EXACT_INTEGERS, Array, owners_of
from quickwood.tables import RowReader
from quickwood.train.categories import categories_of, chosen_columns, has_nominal_type
from quickwood.train.precision import float64_merges, is_exact_in_float32, needs_float64, spoilt_by_float32
from quickwood.train.sparse_levels import sparse_levels
from quickwood.train.stopping import share_each
from quickwood.train.transposing import transpose

MAX_ROWS = 2**30
MAX_CELLS = 2**36  # Unless they are sparse, and stay so.
MAX_SPARSE_COLUMNS = 2**24
SPARSE_SHARE = 1 / 8  # With more of its cells stored, a matrix is larger than a byte for every cell.
BLOCK_CELLS = 2**20
COLUMN_CELLS = 2**23  # Whole columns are held this many cells at a time, or else an eighth of the table.


@dataclass(frozen=True)
class Table:
    """Training rows. Every column is a feature; a nominal one holds positions among its categories."""

    encoding: Encoding
    rows: Rows
    n_threads: int = 1  # That may read it at once.

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @property
    def n_features(self) -> int:
        return self.encoding.n_columns

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision in which the model will compare values."""
        return np.dtype(np.float32 if self.encoding.rounds_to_float32 else np.float64)

    @property
    def is_sparse(self) -> bool:
        """Whether it is read by its stored cells, and not filled in."""
        entries, n_cells = self.rows.entries, self.n_rows * self.n_features
        return entries is not None and not self.encoding.categories and entries.count < SPARSE_SHARE * n_cells

    def stored(self) -> csr_matrix:
        """Return the cells of a table that `is_sparse`, as the model will read them."""
        assert self.rows.entries is not None
        starts, columns, values = self.rows.entries.read(0, self.n_rows)
        return csr_matrix((np.asarray(values, self.dtype), columns, starts), (self.n_rows, self.n_features))

    @property
    def block_starts(self) -> range:
        return range(0, self.n_rows, max(BLOCK_CELLS // self.n_features, 1))

    def stored_block(self, begin: int) -> Array:
        """Return the block that starts at this row, in the input's precision."""
        return self.rows.read(begin, min(begin + self.block_starts.step, self.n_rows))

    def block(self, begin: int) -> Array:
        """The same, as the model will read it."""
        return np.asarray(self.stored_block(begin), self.dtype)

    def blocks(self) -> Iterator[tuple[int, Array]]:
        return ((begin, self.block(begin)) for begin in self.block_starts)

    def share_blocks(self, visit: Callable[[int], None]) -> None:
        """Call `visit` with each block's first row, in any order and from any thread."""
        share_each(visit, self.block_starts, self.n_threads)

    def columns(self, features: Array) -> Iterator[tuple[Array, Array]]:
        """Yield some of these ascending features at a time, with all their values: (n_some, n_rows)."""
        n_together = max(COLUMN_CELLS // self.n_rows, -(-len(features) // 8), 1)
        columns = np.empty((min(n_together, len(features)), self.n_rows), self.dtype)

        def copy(some: Array, begin: int) -> None:
            is_run = some[-1] - some[0] < len(some)
            block = self.stored_block(begin)[:, slice(some[0], some[-1] + 1) if is_run else some]
            transpose(block, columns[: len(some), begin : begin + len(block)])

        for first in range(0, len(features), n_together):
            some = features[first : first + n_together]
            self.share_blocks(partial(copy, some))
            yield some, columns[: len(some)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Untrained(Ensemble):
    """Lets training read its rows exactly as the finished model will."""

    @property
    def n_trees(self) -> int:
        return 0

    @property
    def used_columns(self) -> Array:
        return np.arange(self.encoding.n_columns)


def is_frame(X: object) -> bool:
    return bool(narwhals.dependencies.is_into_dataframe(X))


def read_training_table(
    X: Any, names: Sequence[str] | None, categorical_features: Any, n_threads: int = 1
) -> Table:
    """Describe a frame, a 2-D array or a sparse matrix. A frame's text and category columns are nominal."""
    series = list(narwhals.from_native(X, eager_only=True).iter_columns()) if is_frame(X) else []
    n_rows, n_columns = X.shape
    nominal = chosen_columns(categorical_features, names, n_columns)
    require_size(n_rows, n_columns, is_filled=bool(nominal) or not issparse(X))

    def label_of(column: int) -> str:
        return f"column {names[column] if names else column!r}"

    for column, cells in enumerate(series):
        if cells.dtype.is_temporal():
            raise InputError(f"{label_of(column)} holds dates or times; drop it, or turn it into numbers")
        if has_nominal_type(cells):
            nominal.add(column)

    def cells_of(column: int) -> Any:
        return series[column] if series else _array_column(X, column)

    categories = {column: categories_of(cells_of(column), label_of(column)) for column in sorted(nominal)}
    encoding = Encoding(
        n_columns=n_columns,
        feature_column=np.arange(n_columns),
        feature_rule=np.full(n_columns, FeatureRule.PLAIN),
        names=None if names is None else tuple(names),
        categories=categories,
        unlisted_categories="refuse",
    )
    untrained = _Untrained(encoding=encoding, reduction=Reduction(np.zeros(1)), link=Link())
    exact = Table(encoding, RowReader(untrained).rows_of(X), n_threads)
    largest, is_float32 = _survey(exact)
    for column in np.flatnonzero(largest >= EXACT_INTEGERS).tolist():
        _refuse_merged_integers(cells_of(column), label_of(column))
    # A sparse matrix is rounded before its categories are looked up.
    has_fine_categories = not all(map(_survives_float32, categories.values()))
    if has_fine_categories or not (is_float32 or _may_round(exact)):
        return exact
    return replace(exact, encoding=replace(encoding, rounds_to_float32=True))


def require_size(n_rows: int, n_columns: int, *, is_filled: bool) -> None:
    if not is_filled and n_columns > MAX_SPARSE_COLUMNS:
        raise InputError(
            f"the input has {n_columns:,} columns, and the limit is {MAX_SPARSE_COLUMNS:,}; "
            "drop the empty and the rarest ones"
        )
    if n_rows > MAX_ROWS or (is_filled and n_rows * n_columns > MAX_CELLS):
        raise InputError(
            f"the input has {n_rows:,} rows of {n_columns:,} columns; "
            f"the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells, so train on a sample"
        )


def _survey(table: Table) -> tuple[Array, bool]:
    """Refuse infinity. Return each column's largest size if that is vast, and whether all is float32."""
    largest, vast_blocks, is_float32 = np.zeros(table.n_features), set[int](), True
    entries, step = table.rows.entries if table.is_sparse else None, table.block_starts.step
    # The rows of one glance. A sparse matrix may be so wide that a block is one row of a few cells.
    span = max(BLOCK_CELLS * table.n_rows // (entries.count + table.n_rows), 1) if entries else step

    def glance(begin: int) -> None:
        nonlocal is_float32
        if entries:
            starts, _, cells = entries.read(begin, min(begin + span, table.n_rows))
        else:
            cells = table.stored_block(begin)
        if (
            np.fmax.reduce(cells, axis=None, initial=0) >= EXACT_INTEGERS
            or np.fmin.reduce(cells, axis=None, initial=0) <= -EXACT_INTEGERS
        ):
            if entries:
                rows = begin + owners_of(np.diff(starts))[np.abs(cells) >= EXACT_INTEGERS]
                vast_blocks.update((rows - rows % step).tolist())
            else:
                vast_blocks.add(begin)
        if is_float32 and cells.dtype != np.float32 and not is_exact_in_float32(cells):
            is_float32 = False

    share_each(glance, range(0, table.n_rows, span), table.n_threads)
    for begin in sorted(vast_blocks):
        if (infinite := np.isinf(block := table.stored_block(begin))).any():
            row, column = divmod(int(infinite.argmax()), table.n_features)
            where = at_row(begin + row) + f", {table.encoding.describe_column(column)}"
            raise InputError(where + " holds infinity; replace it with a number, or with NaN for missing")
        largest = np.fmax(largest, np.fmax.reduce(np.abs(block)))
    return largest, is_float32


def _may_round(table: Table) -> bool:
    if table.is_sparse:
        return not any(
            needs_float64(levels.values_of(column))
            for levels in sparse_levels(table.stored())
            for column in np.unique(levels.columns[spoilt_by_float32(levels.values)])
        )
    numeric = np.setdiff1d(np.arange(table.n_features), list(table.encoding.categories))
    return not any(needs_float64(column) for _, columns in table.columns(numeric) for column in columns)


def _survives_float32(categories: Categories) -> bool:
    numbers = [value for value in categories.values if not isinstance(value, str)]
    return is_exact_in_float32(np.array(numbers, np.float64))


def _refuse_merged_integers(cells: Any, label: str) -> None:
    values = cells if isinstance(cells, np.ndarray) else cells.drop_nulls().to_numpy()
    if values.dtype == object:
        values = np.array([int(cell) for cell in values if isinstance(cell, Integral | Decimal)], object)
    if values.dtype.kind != "f" and float64_merges(values):
        raise InputError(
            f"{label} holds integers that differ only beyond float64's digits, such as {values.max()}; "
            "subtract a constant from it, use a coarser unit, or make it nominal"
        )


def _array_column(X: Any, column: int) -> Array:
    values: Array = X[:, column] if isinstance(X, np.ndarray) else X[:, [column]].toarray().ravel()
    return values
