"""The distinct values of a sparse matrix's columns, many columns at a time: there may be millions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from quickwood.forest.arrays import Array, owners_of

GROUP_CELLS = 2**15  # Sorted at a time, counting one zero for each column.


@dataclass(frozen=True, eq=False)
class SparseLevels:
    """The distinct values of some consecutive columns, numbered from zero here. NaN is left out."""

    features: slice  # Their place in the matrix.
    cells: csc_matrix
    columns: Array  # Ascending: each value's.
    values: Array  # Ascending within a column.

    @property
    def gaps(self) -> Array:
        """The places of the values that a greater one follows in the same column."""
        return np.flatnonzero(self.columns[1:] == self.columns[:-1])

    @property
    def with_missing(self) -> Array:
        """The columns that have a missing cell."""
        return np.searchsorted(self.cells.indptr, np.flatnonzero(np.isnan(self.cells.data)), side="right") - 1

    def values_of(self, column: int) -> Array:
        return self.values[slice(*np.searchsorted(self.columns, [column, column + 1]))]

    def filled(self, column: int) -> Array:
        """Return a column's value in every row."""
        values: Array = self.cells[:, [column]].toarray().ravel()
        return values


def sparse_levels(matrix: csr_matrix, is_counted: Array | None = None) -> Iterator[SparseLevels]:
    """Yield those of all columns in turn, among the rows that count."""
    by_column = matrix.tocsc()
    n_counted = matrix.shape[0] if is_counted is None else np.count_nonzero(is_counted)
    sizes = by_column.indptr + np.arange(len(by_column.indptr))
    firsts = np.searchsorted(sizes, np.arange(0, sizes[-1], GROUP_CELLS))
    for first, stop in pairwise(np.unique([*firsts, matrix.shape[1]]).tolist()):
        cells = by_column[:, first:stop]
        columns, values = owners_of(np.diff(cells.indptr)), cells.data
        if is_counted is not None:
            columns, values = (it[is_counted[cells.indices]] for it in (columns, values))
        with_zero = np.flatnonzero(np.bincount(columns, minlength=stop - first) < n_counted)
        columns = np.concatenate([columns, with_zero])
        values = np.concatenate([values, np.zeros(len(with_zero), values.dtype)])
        order = np.lexsort((values, columns))
        columns, values = columns[order], values[order]
        is_kept = ~np.isnan(values)
        is_kept[1:] &= (columns[1:] != columns[:-1]) | (values[1:] != values[:-1])
        yield SparseLevels(slice(first, stop), cells, columns[is_kept], values[is_kept])
