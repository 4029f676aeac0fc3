"""The graph's inputs as the model's columns, and the operators that only pick and join columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array, expect, offsets_of
from quickwood.importers.onnx import tensors
from quickwood.importers.onnx.messages import Operator, dtype_of, require_supported
from quickwood.importers.onnx.values import Derived, Input, Table

MAX_PICKED_COLUMNS = 2**22  # Joining a value to itself doubles it, so a small file could fill any memory.
FLOATS = (np.float32, np.float64)


def read_inputs(declared: list[Any]) -> dict[str, Input]:
    """Lay the inputs side by side, in their order."""
    expect(declared, "the graph has no input")
    parts = {each.name: _read_input(each, is_alone=len(declared) == 1) for each in declared}
    expect(len(parts) == len(declared), "the graph has two inputs of one name")
    if len(parts) == 1:
        return parts
    widths = [part.n_columns or 0 for part in parts.values()]
    require_supported(all(widths), "the graph has several inputs, and one leaves its number of columns open")
    require_supported(
        sum(widths) <= MAX_PICKED_COLUMNS, f"the graph's inputs have over {MAX_PICKED_COLUMNS:,} columns"
    )
    expect(all(isinstance(name, str) for name in parts), "the name of an input is not UTF-8")
    starts, dtypes = offsets_of(np.array(widths))[:-1], tuple(part.dtype for part in parts.values())
    table = Table(sum(widths), tuple(parts) if max(widths) == 1 else None, tuple(starts.tolist()), dtypes)
    places = np.split(np.arange(sum(widths)), starts[1:])
    return {
        name: replace(part, table=table, columns=own)
        for (name, part), own in zip(parts.items(), places, strict=True)
    }


def _read_input(declared: Any, is_alone: bool) -> Input:
    what = f"the input {declared.name!r}"
    require_supported(declared.type.HasField("tensor_type"), f"{what} is not a tensor")
    tensor = declared.type.tensor_type
    sizes = [dimension.dim_value for dimension in tensor.shape.dim]  # 0 where it is left open.
    require_supported(len(sizes) <= 2, f"{what} has {len(sizes)} dimensions; expected rows and columns")
    require_supported(is_alone or len(sizes) == 2, f"{what} is one of several, so it needs rows and columns")
    n_columns = sizes[-1] if sizes and sizes[-1] > 0 else None
    dtype = dtype_of(tensor.elem_type, what)
    return Input(table=Table(n_columns, dtypes=(dtype,)), dtype=dtype)


def cast(operator: Operator, rows: Input, dtype: np.dtype[Any]) -> Input | Derived:
    if dtype == rows.dtype:
        return rows
    if dtype in FLOATS and (rows.dtype in FLOATS or rows.dtype.kind in "biu"):
        return replace(rows, dtype=dtype, rounded=rows.rounded or np.float32 in (rows.dtype, dtype))
    return tensors.as_type(operator, tensors.derived_from(operator, rows), dtype)


def join(operator: Operator, *parts: Input) -> Input | Derived:
    if len({(part.dtype, part.is_float32) for part in parts}) > 1:  # A forest rounds all columns or none.
        return tensors.join(operator, *(tensors.derived_from(operator, part) for part in parts))
    operator.require(operator.integer("axis", 0) in (1, -1), "is supported only across columns")
    n_columns = sum(part.n_columns or 0 for part in parts)
    operator.require(n_columns <= MAX_PICKED_COLUMNS, f"gives over {MAX_PICKED_COLUMNS:,} columns")
    return replace(parts[0], columns=np.concatenate([_columns_of(operator, part) for part in parts]))


def pick(operator: Operator, rows: Input, indices: Array) -> Input | Derived:
    if operator.name == "ArrayFeatureExtractor":
        indices = indices.ravel()
    elif indices.ndim != 1:
        return tensors.pick(operator, tensors.derived_from(operator, rows), indices)
    is_across = operator.name == "ArrayFeatureExtractor" or operator.integer("axis", 0) in (1, -1)
    columns = _columns_of(operator, rows)
    is_list = indices.dtype.kind == "i" and len(indices) > 0
    fits = is_list and np.all((indices >= -len(columns)) & (indices < len(columns)))
    operator.require(is_across and fits, "is supported on the input only with a list of its columns")
    return replace(rows, columns=columns[indices])


def reshape(operator: Operator, rows: Input, shape: Array) -> Input | Derived:
    is_same = shape.tolist() in ([-1, rows.n_columns], [0, rows.n_columns], [0, -1])
    if is_same and not (operator.integer("allowzero", 0) and shape[0] == 0):
        return rows
    operator.require(not is_same, tensors.KEEPING_ROWS)
    return tensors.reshape(operator, tensors.derived_from(operator, rows), shape)


def _columns_of(operator: Operator, rows: Input) -> Array:
    n_columns = rows.n_columns or 0
    operator.require(
        0 < n_columns <= MAX_PICKED_COLUMNS,
        f"needs an input that declares its number of columns, of at most {MAX_PICKED_COLUMNS:,}",
    )
    return np.arange(n_columns) if rows.columns is None else rows.columns
