"""Rows for a composite, less those that its forests would each read differently."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.errors import InputError
from quickwood.forest import Composite, Rows
from quickwood.forest.arrays import FLOAT32, Array
from quickwood.tables.reader import RowReader

EXACT_IN_FLOAT32 = 2**24


class CompositeReader(RowReader):
    def __init__(self, model: Composite) -> None:
        super().__init__(model)
        self._sparse_refusal = model.sparse_refusal
        self._rounds_integers = model.rounds_integers_unevenly

    def convert(self, X: Any) -> Array | Rows:
        if (is_sparse := hasattr(type(X), "tocsr")) and self._sparse_refusal:
            raise InputError(f"{self._sparse_refusal}; pass a dense array")
        rows = super().convert(X)
        if self._rounds_integers and (is_sparse or isinstance(X, np.ndarray)) and X.dtype.kind in "iu":
            values = X.tocsr().data if is_sparse else np.asarray(X)
            if max(int(values.max(initial=0)), -int(values.min(initial=0))) > EXACT_IN_FLOAT32:
                raise InputError(
                    "the input has integers beyond 2**24, which some of the model's forests would round "
                    "and others would not; pass floats"
                )
        marker = self.schema.narrow_marker
        return _with_nan_for(marker, rows) if marker is not None and rows.dtype == FLOAT32 else rows


def _with_nan_for(marker: np.float32, rows: Array | Rows) -> Array | Rows:
    """A composite widens its input before any forest compares it with the marker."""

    def blanked(block: Array) -> Array:
        return np.where(block == marker, np.float32(np.nan), block)

    if not isinstance(rows, Rows):
        return blanked(rows)
    read = rows.read
    return replace(rows, read=lambda *span: blanked(read(*span)), in_place=False, columns=(), entries=None)
