"""A pandas frame of one row as a record, which is many times quicker to read than its columns are.

This reads pandas' private attributes. Should they go, only speed is lost.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from quickwood.tables.native.arrow import KINDS
from quickwood.tables.schema import Positions, Schema

UNUSUAL = object()  # For a cell that would mean something else in a record. No native reader takes it.
ARROW_TEXT = pd.arrays.ArrowStringArray
PLAIN_ARROW_TYPES = frozenset(pa.type_for_alias(name).id for name in KINDS)


def values_of(schema: Schema, frame: Any, positions: Positions) -> tuple[Any, ...]:
    """Return a value for each of the model's columns, or none at all."""
    try:
        manager = frame._mgr
        blocks = [block.values for block in manager.blocks]
        numbers, places = manager.blknos.tolist(), manager.blklocs.tolist()
        values: list[Any] = []
        for at in positions:
            cells: Any = None if at is None else blocks[numbers[at]]
            if (kind := type(cells)) is ARROW_TEXT:
                values.append(cells._pa_array[0].as_py())
            elif kind is np.ndarray and cells.dtype.kind in "biuf":
                values.append(cells.item(places[at], 0))
            elif kind is np.ndarray:
                value = cells.item(places[at], 0) if cells.dtype == object else UNUSUAL
                values.append(UNUSUAL if value is None and schema.tells_none_from_null else value)
            elif (
                kind is pd.Categorical and schema.fields[len(values)].is_numeric
            ):  # It may be read by its codes.
                return ()
            else:
                values.append(None if at is None else _READERS.get(kind, _unusual)(cells, 0))
    except AttributeError:
        return ()
    return tuple(values)


def _unusual(cells: Any, row: int) -> Any:
    return UNUSUAL


def _from_numpy(cells: Any, row: int) -> Any:
    return cells.item(row) if cells.dtype.kind in "biufO" else UNUSUAL


def _from_categorical(cells: Any, row: int) -> Any:
    code, categories = cells._ndarray.item(row), cells._dtype._categories._data
    return None if code < 0 else _READERS.get(type(categories), _unusual)(categories, code)


def _from_python_text(cells: Any, row: int) -> Any:
    return text if isinstance(text := cells._ndarray.item(row), str) else None


def _from_arrow(cells: Any, row: int) -> Any:
    return cells._pa_array[row].as_py() if cells._dtype.pyarrow_dtype.id in PLAIN_ARROW_TYPES else UNUSUAL


def _from_nullable(cells: Any, row: int) -> Any:
    return None if cells._mask.item(row) else cells._data.item(row)


_READERS: dict[type, Callable[[Any, int], Any]] = {
    np.ndarray: _from_numpy,
    pd.Categorical: _from_categorical,
    pd.arrays.StringArray: _from_python_text,
    ARROW_TEXT: lambda cells, row: cells._pa_array[row].as_py(),
    pd.arrays.ArrowExtensionArray: _from_arrow,
    pd.arrays.IntegerArray: _from_nullable,
    pd.arrays.FloatingArray: _from_nullable,
    pd.arrays.BooleanArray: _from_nullable,
}
