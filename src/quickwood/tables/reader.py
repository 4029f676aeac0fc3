"""The one entry point for rows in memory, which picks a reader by the input's type."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from quickwood.errors import InputError, option
from quickwood.forest import Ensemble, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.rows import is_resident
from quickwood.tables.arrays import read_array
from quickwood.tables.native.lookup import is_available
from quickwood.tables.records import RecordReader, is_labelled
from quickwood.tables.schema import Schema
from quickwood.tables.sparse import SparseReader

Reader: TypeAlias = Callable[[Any], Array | Rows]


class RowReader:
    """Turns whatever a user passes into the model's columns. It may be called from many threads at once."""

    def __init__(self, forest: Ensemble) -> None:
        self.schema = Schema(forest)
        self._readers: dict[type, Reader] = {}

    def convert(self, X: object) -> Array | Rows:
        """Return a float array of every column if `X` is one or is small; otherwise `Rows`.

        An array is aligned and in native byte order, with one axis for one row and two for a batch.
        """
        reader = self._readers.get(type(X))
        if reader is None:
            reader = self._readers[type(X)] = self._choose(X)
        return reader(X)

    def rows_of(self, X: object) -> Rows:
        rows = self.convert(X)
        return rows if isinstance(rows, Rows) else Rows.of_array(rows)

    @cached_property
    def native_dict_reader(self) -> Callable[[Any], Array | None] | None:
        """A builtin that makes a dict a float64 row, or returns None for one that needs `convert`."""
        native = self._records.native if self.schema.names else None
        return native.read if native else None

    def warm_up(self) -> None:
        """Build now the native code and tables that reading would build at first use."""
        from quickwood.tables.native import arrow, objects

        if not is_available():
            return
        _ = self.native_dict_reader
        objects.warm_up()
        if self.schema.has_categories:
            arrow.warm_up()
            _ = self._records.native
            for field in self.schema.category_fields.values():
                _ = field.lookup and field.lookup.table

    @cached_property
    def _records(self) -> RecordReader:
        return RecordReader(self.schema)

    def _choose(self, X: object) -> Reader:
        schema = self.schema
        if isinstance(X, np.ndarray):
            return partial(read_array, schema)
        if _is_from(X, "scipy.sparse", "spmatrix", "sparray"):  # First, since a DOK matrix is a dict.
            return SparseReader(schema).read
        if type(X) is dict:
            return self._records.read_dict
        if isinstance(X, Mapping):  # A copy, so that a defaultdict invents no values.
            return lambda record: self._records.read_dict(dict(record))
        if is_labelled(type(X)):
            return self._records.read_labelled
        if isinstance(X, memoryview):
            return lambda view: read_array(schema, np.asarray(view))
        if isinstance(X, Sequence) and not isinstance(X, str | bytes):
            return self._records.read_list
        if _is_from(X, "pandas", "DataFrame"):
            from quickwood.tables.pandas_frames import read_pandas

            return partial(read_pandas, schema, records=self._records)
        if _is_from(X, "polars", "DataFrame"):
            from quickwood.tables.polars_frames import read_polars

            return partial(read_polars, schema, self._records)
        if _is_from(X, "pyarrow", "Table", "RecordBatch"):
            from quickwood.tables.arrow_frames import TableReader

            return TableReader(schema).read
        return self._read_other

    def _read_other(self, X: Any) -> Array | Rows:
        """Take any other frame that Narwhals knows, or any array. It costs too much a call for the rest."""
        if is_resident(X):
            raise InputError(
                "the input is on a GPU; compile with " + option("device", "cuda") + ", or move it to the host"
            )
        import narwhals

        frame = narwhals.from_native(X, pass_through=True)
        if isinstance(frame, narwhals.LazyFrame):
            raise InputError("the input is a lazy frame; collect it first")
        if isinstance(frame, narwhals.DataFrame):
            is_wrapped = frame is X
            return self.convert(frame.to_native() if is_wrapped else frame.to_arrow())
        if hasattr(X, "__array__") and not isinstance(X, np.generic):
            return read_array(self.schema, np.asarray(X))
        raise InputError(
            f"the input is a {type(X).__name__}; expected an array, list, dict, frame or sparse matrix"
            + ". Read a file with quickwood.read_table" * isinstance(X, str | os.PathLike)
        )


def _is_from(X: object, module: str, *classes: str) -> bool:
    """Test for a library's types without importing it: if `X` is one, it is imported already."""
    library = sys.modules.get(module)
    return isinstance(X, tuple(getattr(library, name) for name in classes if hasattr(library, name)))
