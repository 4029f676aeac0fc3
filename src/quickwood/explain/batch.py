"""Rows to explain, or a background."""

from typing import NamedTuple

from quickwood.forest import Composite, Forest, Rows
from quickwood.forest.arrays import Array


class Batch(NamedTuple):
    """Rows, and what reads them: the model, its form `with_narrow` tables, or its one forest alone."""

    model: Forest | Composite
    rows: Rows

    def read(self, begin: int, n_rows: int) -> Array:
        return self.rows.checked_block(self.model, begin, min(begin + n_rows, self.rows.n_rows))
