"""A reader of raw columns, as a compiled pipeline has: text by value, and columns that it drops."""

from dataclasses import dataclass

import numpy as np

from quickwood.forest import Categories, Encoding, Ensemble, Link, Reduction, Rows
from quickwood.tables import RowReader


@dataclass(frozen=True, eq=False, kw_only=True)
class Raw(Ensemble):
    n_trees = 0

    @property
    def used_columns(self):
        return np.setdiff1d(np.arange(self.encoding.n_columns), self.encoding.ignored_columns)


def listed(*values, unseen="first", **options):
    return Categories(values, unseen, numbers_are_codes=False, **options)


def raw_model(names, categories=None, ignored=(), is_named=True):
    encoding = Encoding(
        n_columns=len(names),
        feature_column=np.zeros(0, int),
        feature_rule=np.zeros(0, int),
        names=tuple(names) if is_named else None,
        categories={names.index(name): known for name, known in (categories or {}).items()},
        ignored_columns=tuple(map(names.index, ignored)),
    )
    return Raw(encoding=encoding, reduction=Reduction(np.zeros(1)), link=Link())


def matrix(model, X):
    """Return every column as the trees would see it."""
    rows = RowReader(model).convert(X)
    if not isinstance(rows, Rows):
        return rows
    blocks = [rows.read(begin, min(begin + 4999, rows.n_rows)) for begin in range(0, rows.n_rows, 4999)]
    whole = np.full((rows.n_rows, model.encoding.n_columns), np.nan)
    whole[:, model.used_columns if rows.compact else slice(None)] = np.concatenate(blocks)
    return whole
