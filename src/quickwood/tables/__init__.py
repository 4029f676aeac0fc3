"""From arrays, frames, sparse matrices and files to rows in the model's columns."""

from quickwood.tables.composite_reader import CompositeReader
from quickwood.tables.dtypes import column_dtypes
from quickwood.tables.reader import RowReader

__all__ = ["CompositeReader", "RowReader", "column_dtypes"]
