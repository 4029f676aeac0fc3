"""The columns that a model is trained on: which are nominal, and their values as numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral
from typing import Any

import narwhals
import numpy as np

from quickwood.errors import InputError
from quickwood.forest import Categories, Encoding, Ensemble, FeatureRule, Link, Reduction, Rows
from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.tables import RowReader
from quickwood.train.categories import categories_of, chosen_columns, has_nominal_type
from quickwood.train.precision import float64_merges, is_exact_in_float32, needs_float64

MAX_ROWS = 2**30
MAX_CELLS = 2**36
BLOCK_CELLS = 2**20
COLUMN_CELLS = 2**23  # Whole columns are held this many cells at a time, or else an eighth of the table.


@dataclass(frozen=True)
class Table:
    """Training rows. Every column is a feature; a nominal one holds positions among its categories."""

    encoding: Encoding
    rows: Rows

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

    def stored_blocks(self) -> Iterator[tuple[int, Array]]:
        """Yield each block's first row and its values, in the input's precision."""
        step = max(BLOCK_CELLS // self.n_features, 1)
        for begin in range(0, self.n_rows, step):
            yield begin, self.rows.read(begin, min(begin + step, self.n_rows))

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """The same, as the model will read them."""
        return ((begin, np.asarray(block, self.dtype)) for begin, block in self.stored_blocks())

    def numeric_columns(self) -> Iterator[tuple[Array, Array]]:
        """Yield some of the numeric features at a time, with all their values: (n_some, n_rows)."""
        numeric = np.setdiff1d(np.arange(self.n_features), list(self.encoding.categories))
        n_together = max(COLUMN_CELLS // self.n_rows, -(-len(numeric) // 8), 1)
        columns = np.empty((min(n_together, len(numeric)), self.n_rows), self.dtype)
        for first in range(0, len(numeric), n_together):
            features = numeric[first : first + n_together]
            is_run = features[-1] - features[0] < len(features)
            chosen = slice(features[0], features[-1] + 1) if is_run else features
            for begin, block in self.blocks():
                columns[: len(features), begin : begin + len(block)] = block[:, chosen].T
            yield features, columns[: len(features)]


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


def read_training_table(X: Any, names: Sequence[str] | None, categorical_features: Any) -> Table:
    """Describe a frame, a 2-D array or a sparse matrix. A frame's text and category columns are nominal."""
    series = list(narwhals.from_native(X, eager_only=True).iter_columns()) if is_frame(X) else []
    n_rows, n_columns = X.shape
    if n_rows > MAX_ROWS or n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"the input has {n_rows:,} rows of {n_columns:,} columns; "
            f"the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells"
        )
    nominal = chosen_columns(categorical_features, names, n_columns)
    labels = [f"column {name!r}" for name in names or range(n_columns)]
    for column, cells in enumerate(series):
        if cells.dtype.is_temporal():
            raise InputError(f"{labels[column]} holds dates or times; drop it, or turn it into numbers")
        if has_nominal_type(cells):
            nominal.add(column)

    def cells_of(column: int) -> Any:
        return series[column] if series else _array_column(X, column)

    categories = {column: categories_of(cells_of(column), labels[column]) for column in sorted(nominal)}
    encoding = Encoding(
        n_columns=n_columns,
        feature_column=np.arange(n_columns),
        feature_rule=np.full(n_columns, FeatureRule.PLAIN),
        names=None if names is None else tuple(names),
        categories=categories,
        unlisted_categories="refuse",
    )
    untrained = _Untrained(encoding=encoding, reduction=Reduction(np.zeros(1)), link=Link())
    exact = Table(encoding, RowReader(untrained).rows_of(X))
    largest, is_float32 = _survey(exact)
    for column in np.flatnonzero(largest >= EXACT_INTEGERS).tolist():
        _refuse_merged_integers(cells_of(column), labels[column])
    # A sparse matrix is rounded before its categories are looked up.
    has_fine_categories = not all(map(_survives_float32, categories.values()))
    if has_fine_categories or not (is_float32 or _may_round(exact)):
        return exact
    return replace(exact, encoding=replace(encoding, rounds_to_float32=True))


def _survey(table: Table) -> tuple[Array, bool]:
    """Refuse infinity. Return each column's largest size if that is vast, and whether all is float32."""
    largest, is_float32 = np.zeros(table.n_features), True
    for begin, block in table.stored_blocks():
        if np.fmax.reduce(sizes := np.abs(block), axis=None) >= EXACT_INTEGERS:
            if (infinite := np.isinf(block)).any():
                row, column = divmod(int(infinite.argmax()), table.n_features)
                where = f"row {begin + row}, {table.encoding.describe_column(column)}"
                raise InputError(f"{where} holds infinity; replace it with a number, or with NaN for missing")
            largest = np.fmax(largest, np.fmax.reduce(sizes))
        if is_float32 and block.dtype != np.float32:
            is_float32 = is_exact_in_float32(block)
    return largest, is_float32


def _may_round(table: Table) -> bool:
    return not any(needs_float64(column) for _, columns in table.numeric_columns() for column in columns)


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
