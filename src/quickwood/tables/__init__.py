"""From arrays, frames, sparse matrices and files to rows in the model's columns."""

from quickwood.tables.cascade_reader import CascadeReader
from quickwood.tables.dtypes import column_dtypes
from quickwood.tables.reader import RowReader

__all__ = ["CascadeReader", "RowReader", "column_dtypes"]
