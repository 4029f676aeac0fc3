"""pandas frames, with NumPy, nullable, category and Arrow-backed columns."""

from typing import Any

import numpy as np
import pandas as pd

from quickwood.forest import Rows
from quickwood.forest.arrays import FLOAT32, FLOAT64, Array
from quickwood.tables.arrow_frames import arrow_column, sliced_column
from quickwood.tables.columns import (
    IGNORED,
    NUMERIC_KINDS,
    Column,
    Converted,
    join,
    join_used,
    may_skip_unused,
    narrowed,
    numpy_column,
    with_gaps,
)
from quickwood.tables.fields import Dictionary, Field
from quickwood.tables.native import objects
from quickwood.tables.pandas_row import values_of
from quickwood.tables.records import RecordReader
from quickwood.tables.schema import Positions, Schema


def read_pandas(schema: Schema, frame: Any, records: RecordReader | None = None) -> Array | Rows:
    positions = schema.locate(_labels_of(frame))
    if records and schema.category_fields and len(frame) == 1:
        row = records.read_usual((values_of(schema, frame, positions),))
        if row is not None:
            return narrowed(row, schema.dtype)
    if isinstance(positions, range) and not schema.has_categories and _is_one_float_block(frame):
        view: Array = frame.to_numpy()
        if view.flags.aligned:
            return view
    if may_skip_unused(schema, len(frame)) and _holds_only_numbers(frame):
        return join_used(schema, _arrays_of(frame, [positions[at] for at in schema.used_columns]), len(frame))
    parts = _arrays_of(frame, positions)
    fields = schema.fields_for(parts, lambda cells: cells.dtype.kind in "OU", _declared_categories)
    columns = [_column(cells, field, schema.dtype) for cells, field in zip(parts, fields, strict=True)]
    return join(schema, columns, len(frame))


# pandas' public ways to ask the next five things cost up to 20 µs for each column and block. The
# private ones have been there since 1.3; should they go, only speed is lost.


def _labels_of(frame: Any) -> list[Any]:
    text = getattr(getattr(frame.columns, "_data", None), "_pa_array", None)
    labels: list[Any] = frame.columns.tolist() if text is None or text.null_count else text.to_pylist()
    return labels


def _is_one_float_block(frame: Any) -> bool:
    blocks: Any = getattr(getattr(frame, "_mgr", None), "blocks", ())
    return (
        len(blocks) == 1 and isinstance(blocks[0].dtype, np.dtype) and blocks[0].dtype in (FLOAT32, FLOAT64)
    )


def _holds_only_numbers(frame: Any) -> bool:
    dtypes = {block.dtype for block in getattr(getattr(frame, "_mgr", None), "blocks", ())}
    return bool(dtypes) and all(isinstance(it, np.dtype) and it.kind in NUMERIC_KINDS for it in dtypes)


def _arrays_of(frame: Any, positions: Positions) -> list[Any]:
    manager: Any = getattr(frame, "_mgr", None)
    if not hasattr(manager, "blklocs"):
        return [IGNORED if at is None else frame.iloc[:, at].values for at in positions]
    blocks = [block.values for block in manager.blocks]
    numbers, places = manager.blknos.tolist(), manager.blklocs.tolist()
    return [
        IGNORED if at is None else cells[places[at]] if (cells := blocks[numbers[at]]).ndim == 2 else cells
        for at in positions
    ]


def _nullable_column(cells: Any, dtype: np.dtype[Any]) -> Column:
    values: Any = getattr(cells, "_data", None)
    mask: Any = getattr(cells, "_mask", None)
    if values is None or mask is None:
        return Converted(lambda span: cells[span].to_numpy(dtype, na_value=np.nan), may_refuse=False)
    if not mask.any():
        return np.asarray(values)
    return Converted(lambda span: with_gaps(values[span], mask[span], dtype), may_refuse=False)


def _declared_categories(cells: Any) -> Any:
    return cells.categories if isinstance(cells, pd.Categorical) else ()


def _column(cells: Any, field: Field, dtype: np.dtype[Any]) -> Column:
    if isinstance(cells, np.ndarray):
        return numpy_column(cells, field)
    if isinstance(cells, pd.Categorical):
        return _category_column(cells, field, dtype)
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        return arrow_column(cells.__arrow_array__(), field, dtype)
    if cells.dtype.kind in NUMERIC_KINDS and field.is_numeric:
        return _nullable_column(cells, dtype)
    if isinstance(cells, pd.arrays.IntegerArray):
        return sliced_column(lambda span: cells[span].__arrow_array__(), field, dtype)
    if isinstance(cells, pd.arrays.StringArray):
        return _python_text_column(cells, field)
    return Converted(lambda span: field.read_objects(cells[span].tolist(), span.start))


def _python_text_column(cells: Any, field: Field) -> Column:
    """Its gaps may be NaN, and are nulls all the same."""

    def read(span: slice) -> Array:
        numbers = objects.read_objects(np.asarray(cells[span]), field.lookup, type(cells.dtype.na_value))
        if numbers is None:
            return field.read_objects(cells[span].to_numpy(object, na_value=None).tolist(), span.start)
        return numbers

    return Converted(read)


def _category_column(cells: Any, field: Field, dtype: np.dtype[Any]) -> Column:
    indices = cells.codes
    if field.takes_codes(cells.categories):
        return Converted(lambda span: with_gaps(indices[span], indices[span] < 0, dtype), may_refuse=False)
    # Frames cut from one another share their dtype, which is immutable.
    remembered = field.last_dictionary
    if remembered is None or remembered[0] is not cells.dtype:
        remembered = field.last_dictionary = cells.dtype, Dictionary(field, cells.categories.tolist())
    dictionary = remembered[1]
    return Converted(lambda span: dictionary.read(indices[span], span.start))
