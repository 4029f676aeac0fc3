"""The dtypes of an input's columns, which decide the precision that a pipeline's steps compute in."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from quickwood.forest.arrays import FLOAT32, FLOAT64
from quickwood.forest.precision import NARROW_EXTENSION, SPARSE_COLUMN
from quickwood.forest.rows import is_resident
from quickwood.tables.schema import Schema

Dtypes: TypeAlias = tuple[np.dtype[Any], ...]

OBJECT, ABSENT = np.dtype(object), np.dtype(bool)
# As `dtype.char` spells float16, float32, integers of 8 and 16 bits, and the two kinds of pandas' own.
NARROW = frozenset("efbBhHV")
NARROW_OR_UNSIGNED = NARROW | frozenset("?ILQ")
NARROW_IN_POLARS = frozenset({"f16", "f32", "i8", "u8", "i16", "u16"})


def column_dtypes(schema: Schema, X: Any) -> Dtypes | None:
    """Return the dtype of each of the model's columns, or None if none that is read is narrow.

    Text and categories are objects. pandas' nullable and Arrow-backed numbers are float64, to which
    scikit-learn converts them, but narrow and sparse ones are marked. An ignored column still widens those
    that travel with it until it is dropped; one that is absent is Boolean, which widens nothing.

    A Polars or Arrow column has the dtype that `np.asarray` gives it. Beware that scikit-learn does not look
    at such a frame's dtypes: a step that asks for floats, as a scaler does, makes even float32 float64.
    """
    return _finder_for(type(X))(schema, X)  # type: ignore[arg-type]


@lru_cache(256)
def _finder_for(kind: type) -> Callable[[Schema, Any], Dtypes | None]:
    def is_from(module: str, *names: str) -> bool:
        library = sys.modules.get(module)
        return issubclass(kind, tuple(getattr(library, name) for name in names if hasattr(library, name)))

    if issubclass(kind, np.ndarray) or is_from("scipy.sparse", "spmatrix", "sparray"):
        return _of_array
    if issubclass(kind, memoryview):
        return lambda schema, view: _of_array(schema, np.asarray(view))
    if is_from("pandas", "Series"):
        return _of_row
    if issubclass(kind, list | tuple):
        return _of_list
    if issubclass(kind, Mapping | Sequence | np.generic):
        return lambda schema, record: None
    if is_from("pandas", "DataFrame"):
        return _of_pandas
    if is_from("polars", "DataFrame"):
        return _of_polars
    return _of_arrow if is_from("pyarrow", "Table", "RecordBatch") else _of_other


def _narrow_for(schema: Schema) -> frozenset[str]:
    return NARROW_OR_UNSIGNED if schema.minds_all_integers else NARROW


def _if_narrow(schema: Schema, labels: list[Any], dtype_at: Callable[[int], np.dtype[Any]]) -> Dtypes | None:
    positions = schema.locate(labels)
    if not any(at is not None and dtype_at(at).char in _narrow_for(schema) for at in positions):
        return None
    found = schema.with_ignored(positions, labels)
    return tuple(ABSENT if at is None else dtype_at(at) for at in found)


def _uniform(schema: Schema, dtype: np.dtype[Any]) -> Dtypes | None:
    return (dtype,) * schema.n_columns if dtype.char in _narrow_for(schema) and dtype.kind != "V" else None


def _number_or_object(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind in "biuf" else OBJECT


def _of_array(schema: Schema, array: Any) -> Dtypes | None:
    dtype = array.dtype
    if dtype.names is None:
        return _uniform(schema, dtype)
    return _if_narrow(schema, list(dtype.names), lambda at: _number_or_object(dtype[at]))


def _of_row(schema: Schema, row: Any) -> Dtypes | None:
    """A row that was cut from a frame of float32 gets the frame's answer."""
    return _uniform(schema, row.dtype) if isinstance(row.dtype, np.dtype) else None


def _of_list(schema: Schema, rows: Any) -> Dtypes | None:
    if not (rows and getattr(rows[0], "ndim", 0) == 1):
        return None
    is_uniform = all(getattr(row, "dtype", None) is rows[0].dtype for row in rows)
    return _of_row(schema, rows[0]) if is_uniform else None


def _of_pandas(schema: Schema, frame: Any) -> Dtypes | None:
    # `frame.dtypes` costs tens of microseconds. Should the private blocks go, only speed is lost.
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", None)
    if blocks is None:
        given = list(frame.dtypes)
    else:
        narrow, numbers = _narrow_for(schema), _pandas_numbers()
        for block in blocks:
            if (kind := type(cells := block.values)) is np.ndarray:
                if cells.dtype.char in narrow:
                    break
            elif kind in numbers and _is_narrow_in_pandas(schema, cells.dtype):
                break
        else:
            return None
        given = list(frame._mgr.get_dtypes())

    def dtype_at(at: int) -> np.dtype[Any]:
        if isinstance(dtype := given[at], np.dtype):
            return _number_or_object(dtype)
        if type(dtype).__name__ == "SparseDtype":
            return SPARSE_COLUMN
        return (
            NARROW_EXTENSION
            if _is_narrow_in_pandas(schema, dtype)
            else FLOAT64
            if dtype.kind in "biuf"
            else OBJECT
        )

    return _if_narrow(schema, frame.columns.tolist(), dtype_at)


@cache
def _pandas_numbers() -> frozenset[type]:
    arrays = sys.modules["pandas"].arrays
    return frozenset(
        {arrays.IntegerArray, arrays.FloatingArray, arrays.ArrowExtensionArray, arrays.SparseArray}
    )


def _is_narrow_in_pandas(schema: Schema, dtype: Any) -> bool:
    own = dtype if isinstance(dtype, np.dtype) else getattr(dtype, "numpy_dtype", OBJECT)
    return own.char in _narrow_for(schema) or type(dtype).__name__ == "SparseDtype"


def _of_polars(schema: Schema, frame: Any) -> Dtypes | None:
    # `frame.dtypes` builds each Enum's categories. Should the private way go, only speed is lost.
    spell = getattr(getattr(frame, "_df", None), "dtype_strings", None)
    if spell and not schema.minds_all_integers and NARROW_IN_POLARS.isdisjoint(spell()):
        return None
    kinds = [type(dtype).__name__ for dtype in frame.dtypes]

    def dtype_at(at: int) -> np.dtype[Any]:
        dtype = _dtype_named(kinds[at].lower().removesuffix("ean"))
        if dtype.kind in "fO" or not frame.to_series(at).null_count():
            return dtype
        return OBJECT if dtype.kind == "b" else np.promote_types(dtype, FLOAT32)

    return _if_narrow(schema, frame.columns, dtype_at)


def _of_arrow(schema: Schema, table: Any) -> Dtypes | None:
    given, last = table.schema, schema.last_arrow_types
    if last is None or not given.equals(last[0]):
        names = {"halffloat": "float16", "float": "float32", "double": "float64"}
        dtypes = [_dtype_named(names.get(name, name)) for name in map(str, given.types)]
        is_narrow = _if_narrow(schema, given.names, dtypes.__getitem__) is not None
        last = schema.last_arrow_types = given, dtypes if is_narrow else None
    if (declared := last[1]) is None:
        return None

    def dtype_at(at: int) -> np.dtype[Any]:
        if declared[at].kind in "fO" or not table.column(at).null_count:
            return declared[at]
        return OBJECT if declared[at].kind == "b" else FLOAT64

    return _if_narrow(schema, given.names, dtype_at)


def _of_other(schema: Schema, X: Any) -> Dtypes | None:
    if is_resident(X):
        if not hasattr(X, "dtype"):
            interface = getattr(X, "__cuda_array_interface__", None)
            return interface and _uniform(schema, np.dtype(interface["typestr"]))
        return _uniform(schema, _dtype_named(str(X.dtype).removeprefix("torch.")))
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        return column_dtypes(schema, frame.to_native() if frame is X else frame.to_arrow())
    is_array = hasattr(X, "__array__") and not isinstance(frame, narwhals.LazyFrame)
    return _of_array(schema, np.asarray(X)) if is_array else None


def _dtype_named(name: str) -> np.dtype[Any]:
    return _NUMBERS.get(name, OBJECT)


_NUMBERS = {np.dtype(char).name: np.dtype(char) for char in "?bBhHiIqQefd"}
