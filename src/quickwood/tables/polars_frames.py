"""Polars frames."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from quickwood.errors import InputError
from quickwood.forest import Rows
from quickwood.forest.arrays import Array
from quickwood.tables.arrow_frames import arrow_column, sliced_column
from quickwood.tables.columns import IGNORED, Column, Converted, join, join_used, may_skip_unused, narrowed
from quickwood.tables.fields import Field
from quickwood.tables.records import RecordReader
from quickwood.tables.schema import Schema

FEW_ROWS = 48  # Up to this many are quicker to read as Python values than as columns.
# Text then comes as Polars holds it, and is not copied. Polars 1.0 lacks the option.
AS_STORED: dict[str, Any] = {"compat_level": pl.CompatLevel.newest()} if hasattr(pl, "CompatLevel") else {}


def read_polars(schema: Schema, records: RecordReader, frame: Any) -> Array | Rows:
    positions = schema.locate(frame.columns)
    is_few = 0 < frame.height <= FEW_ROWS and isinstance(positions, range) and schema.category_fields
    if (is_few or frame.height == 1) and schema.narrow_marker is None:  # Python has no float32.
        rows = (frame.row(0),) if frame.height == 1 else tuple(frame.rows())
        if not isinstance(positions, range):
            rows = (tuple([None if at is None else rows[0][at] for at in positions]),)
        if (block := records.read_usual(rows)) is not None:
            return block if frame.height == 1 else narrowed(block, schema.dtype)
        if frame.height == 1:
            # Whatever Python values cannot express, such as an Enum's codes, is left to the general way.
            with suppress(InputError):
                return records.read_values(rows[0])[None]
    if may_skip_unused(schema, frame.height) and _holds_only_numbers(frame):
        used = [
            _column(frame.to_series(positions[at]), schema.fields[at], schema.dtype)
            for at in schema.used_columns
        ]
        return join_used(schema, used, frame.height)
    series = frame.get_columns()
    parts = [None if at is None else series[at] for at in positions]
    fields = schema.fields_for(parts, lambda cells: _kind_of(cells) in ("String", "Categorical", "Enum"))
    columns = [
        IGNORED if cells is None else _column(cells, field, schema.dtype)
        for cells, field in zip(parts, fields, strict=True)
    ]
    return join(schema, columns, frame.height)


def _kind_of(cells: Any) -> str:
    return type(cells.dtype).__name__


def _is_number(kind: str) -> bool:
    return kind.startswith(("Float", "Int", "UInt")) and not kind.endswith("128")


def _holds_only_numbers(frame: Any) -> bool:
    return all(_is_number(kind.__name__) for kind in set(map(type, frame.dtypes)))


def _column(cells: Any, field: Field, dtype: np.dtype[Any]) -> Column:
    kind = _kind_of(cells)

    def part(span: slice) -> Any:
        return cells.slice(span.start, span.stop - span.start)

    if field.is_numeric and _is_number(kind):
        if cells.n_chunks() == 1 and not cells.null_count():
            view: Array = cells.to_numpy()
            return view
        if kind.startswith("Float"):
            return Converted(lambda span: part(span).to_numpy(), may_refuse=False)
        return sliced_column(lambda span: part(span).to_arrow(), field, dtype, may_refuse=False)
    # Only an Enum fixes its codes. Those of a Categorical depend on what else the process has read.
    if kind in ("Categorical", "Enum") and field.takes_codes(
        cells.dtype.categories if kind == "Enum" else None
    ):
        return Converted(lambda span: part(span).to_physical().to_numpy(), may_refuse=False)
    if kind == "Object" or kind.endswith("128"):
        return Converted(lambda span: field.read_objects(part(span).to_list(), span.start))
    if kind == "String" and AS_STORED and cells.n_chunks() == 1:  # Several chunks would be joined.
        return arrow_column(cells.to_arrow(**AS_STORED), field, dtype)
    return sliced_column(lambda span: part(span).to_arrow(**AS_STORED), field, dtype)
