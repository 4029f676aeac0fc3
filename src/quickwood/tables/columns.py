"""Joining a table's columns into blocks of rows.

A column is anything that gives numbers when sliced: a NumPy view of the user's own memory where there
is one, and otherwise a `Converted`, which does its work a slice at a time.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from quickwood.errors import InputError
from quickwood.forest import Rows
from quickwood.forest.arrays import FLOAT32, FLOAT64, Array
from quickwood.tables.fields import Field, IgnoredField
from quickwood.tables.schema import Schema

# Up to this many cells are converted at once, which lets a call take the native entry point.
SMALL = 2**15
NUMERIC_KINDS = "biuf"
IGNORED = np.broadcast_to(np.float32(np.nan), sys.maxsize // 8)  # The column of any ignored field.


@dataclass(slots=True)
class Converted:
    read: Callable[[slice], Array]
    may_refuse: bool = True  # If so it is read even where no tree tests it, so that errors do not hide.

    def __getitem__(self, span: slice) -> Array:
        return self.read(span)


Column: TypeAlias = Array | Converted


def numpy_column(values: Array, field: Field) -> Column:
    """Return a column for a 1-D array of numbers, text or objects."""
    kind = values.dtype.kind
    if isinstance(field, IgnoredField):
        return IGNORED
    if kind == "O":
        return Converted(lambda span: field.read_object_array(values[span], span.start))
    if kind in NUMERIC_KINDS:
        if field.is_numeric:
            return values
        return Converted(lambda span: field.read_numbers(values[span], span.start))
    if kind in "MmS" and not field.is_numeric:  # `tolist` would give nanoseconds as plain integers.
        return Converted(lambda span: field.read_objects(list(values[span]), span.start))
    if kind not in "UT":
        raise InputError(f"{field.label} holds {values.dtype} values, which are not numbers; convert them")
    return Converted(lambda span: field.read_objects(values[span].tolist(), span.start))


def narrowed(block: Array, dtype: np.dtype[Any]) -> Array:
    """Return a float64 block in the dtype that `block_of` would have given it."""
    if dtype == FLOAT64:
        return block
    with np.errstate(over="ignore", under="ignore"):
        return block.astype(dtype)


def with_gaps(values: Array, is_missing: Array, dtype: np.dtype[Any]) -> Array:
    """Return a copy of `values` as floats, with NaN where they are missing."""
    floats = values.astype(FLOAT32 if values.dtype == FLOAT32 else dtype)
    np.copyto(floats, np.nan, where=is_missing)
    return floats


def may_skip_unused(schema: Schema, n_rows: int) -> bool:
    """Whether, in a table of nothing but numbers, the columns that no tree tests may go unseen."""
    is_plain = not (schema.has_categories or schema.ignored_columns)
    return is_plain and n_rows * schema.n_columns > SMALL


def join(schema: Schema, columns: Sequence[Column], n_rows: int) -> Array | Rows:
    """Return the rows of a table that has one column for each of the model's."""
    if n_rows * len(columns) <= SMALL:
        return block_of(schema, columns, slice(0, n_rows), _dtype_of(schema, columns))
    used, unused = ([columns[at] for at in part] for part in (schema.used_columns, schema.unused_columns))
    return join_used(schema, used, n_rows, unused)


def join_used(schema: Schema, used: Sequence[Column], n_rows: int, unused: Sequence[Column] = ()) -> Rows:
    """Return the rows of the columns that trees test."""
    dtype = _dtype_of(schema, [*used, *unused])
    checked = [column for column in unused if isinstance(column, Converted) and column.may_refuse]

    def read(begin: int, end: int) -> Array:
        span = slice(begin, min(end, n_rows))
        for column in checked:
            column.read(span)
        return block_of(schema, used, span, dtype)

    runs = [it for it in used if isinstance(it, np.ndarray) and it.flags.c_contiguous and len(it) == n_rows]
    is_uniform = len(runs) == len(used) and {run.dtype for run in runs} in ({dtype}, {FLOAT64})
    return Rows(
        n_rows=n_rows,
        dtype=dtype,
        read=read,
        compact=True,
        columns=runs if is_uniform and not checked else (),
    )


def _dtype_of(schema: Schema, columns: Sequence[Column]) -> np.dtype[Any]:
    is_narrow = all(isinstance(column, np.ndarray) and column.dtype == FLOAT32 for column in columns)
    return FLOAT32 if is_narrow else schema.dtype


def block_of(schema: Schema, columns: Sequence[Column], span: slice, dtype: np.dtype[Any]) -> Array:
    """Return a slice of these columns in Fortran order."""
    shape = len(columns), span.stop - span.start
    if 0 in shape:
        return np.empty(shape, dtype).T
    # Too large for float32 is infinite, which the model then accepts or refuses.
    with np.errstate(over="ignore", under="ignore"):
        parts = [column[span] for column in columns]
        if (marker := schema.narrow_marker) is not None:
            parts = [np.where(it == marker, np.nan, it) if it.dtype == FLOAT32 else it for it in parts]
        return np.concatenate(parts, dtype=dtype, casting="unsafe").reshape(shape).T
