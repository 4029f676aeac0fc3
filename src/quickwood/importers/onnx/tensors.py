"""Operators that move cells between the places of a row, and compute nothing."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.importers.onnx.casts import FLOAT32, can_cast, cast, input_cell
from quickwood.importers.onnx.cells import Cell
from quickwood.importers.onnx.messages import Operator
from quickwood.importers.onnx.values import Derived, Input

MAX_CELLS = 2**20  # Joining a value to itself doubles it, so a small file could fill any memory.
KEEPING_ROWS = "is supported only where it leaves each row as it is"


def derived_from(operator: Operator, value: Input | Derived) -> Derived:
    if isinstance(value, Derived):
        return value
    n_columns = value.n_columns or 0
    operator.require(n_columns, "needs an input that declares its number of columns")
    require_room(operator, n_columns)

    def cell_of(column: int) -> Cell:
        declared = value.table.dtype_at(column)
        between = FLOAT32 if value.rounded else declared
        return cast(cast(input_cell(column, declared), declared, between), between, value.dtype)

    columns = range(n_columns) if value.columns is None else value.columns.tolist()
    return Derived(table=value.table, dtype=value.dtype, cells=np.array([[*map(cell_of, columns)]], object))


def require_room(operator: Operator, n_cells: int) -> None:
    operator.require(0 < n_cells <= MAX_CELLS, f"must give from 1 to {MAX_CELLS:,} values for a row")


def each_cell(
    operator: Operator, make: Callable[..., Cell], *given: Derived | Array, dtype: np.dtype[Any] | None = None
) -> Derived:
    """Broadcast tensors and constants together, and call `make` with what they hold at each place."""
    tensors = [it for it in given if isinstance(it, Derived)]
    arrays = [it.cells if isinstance(it, Derived) else it for it in given]
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        raise operator.refusal("is given tensors whose shapes do not match") from None
    operator.require(shape[0] == 1 and all(it.cells.ndim == len(shape) for it in tensors), KEEPING_ROWS)
    require_room(operator, prod(shape))
    places = zip(*(np.broadcast_to(array, shape).flat for array in arrays), strict=True)
    cells = np.array([make(*items) for items in places], object).reshape(shape)
    return replace(tensors[0], cells=cells, dtype=tensors[0].dtype if dtype is None else dtype)


def as_type(operator: Operator, tensor: Derived, dtype: np.dtype[Any]) -> Derived:
    given, wanted = ("text" if it.kind == "O" else it for it in (tensor.dtype, dtype))
    operator.require(can_cast(tensor.dtype, dtype), f"is not supported from {given} to {wanted}")
    return each_cell(operator, lambda cell: cast(cell, tensor.dtype, dtype), tensor, dtype=dtype)


def axis_within_rows(operator: Operator, tensor: Derived, axis: int) -> int:
    n_axes = tensor.cells.ndim
    operator.require(0 < abs(axis) < n_axes, "is supported only across columns")
    return axis % n_axes


def join(operator: Operator, *parts: Derived) -> Derived:
    return joined(operator, parts, operator.integer("axis", 0))


def joined(operator: Operator, parts: tuple[Derived, ...], axis: int) -> Derived:
    axis = axis_within_rows(operator, parts[0], axis)
    kinds = {(it.dtype, it.cells.ndim, it.cells.shape[:axis], it.cells.shape[axis + 1 :]) for it in parts}
    operator.require(len(kinds) == 1, "is given tensors whose types or shapes do not match")
    require_room(operator, sum(part.cells.size for part in parts))
    return replace(parts[0], cells=np.concatenate([part.cells for part in parts], axis))


def vectorise(operator: Operator, *parts: Derived) -> Derived:
    shapes = [(1, width) for width in operator.integers("inputdimensions").tolist()]
    operator.require(shapes == [part.cells.shape for part in parts], "may not pad or cut its inputs")
    return joined(operator, tuple(as_type(operator, part, FLOAT32) for part in parts), 1)


def pick(operator: Operator, tensor: Derived, indices: Array) -> Derived:
    is_gather = operator.name == "Gather"
    axis = axis_within_rows(operator, tensor, operator.integer("axis", 0) if is_gather else -1)
    size = tensor.cells.shape[axis]
    fits = indices.dtype.kind == "i" and np.all((indices >= -size) & (indices < size))
    operator.require(fits and indices.ndim <= 2, "is supported only with a list of columns that exist")
    require_room(operator, tensor.cells.size // size * indices.size)
    return replace(tensor, cells=tensor.cells.take(indices if is_gather else indices.ravel(), axis))


def reshape(operator: Operator, tensor: Derived, shape: Array) -> Derived:
    operator.require(shape.ndim == 1 and shape.dtype.kind == "i" and 0 < len(shape) <= 4, KEEPING_ROWS)
    (n_rows, *sizes), n_cells = shape.tolist(), tensor.cells.size
    copies_rows = not operator.integer("allowzero", 0) and n_rows == 0
    if copies_rows and sizes.count(-1) == 1 and (others := -prod(sizes)) > 0:
        sizes[sizes.index(-1)] = n_cells // others
    fits = prod(sizes) == n_cells and all(size > 0 for size in sizes)
    operator.require(fits and (copies_rows or n_rows == -1), KEEPING_ROWS)
    return replace(tensor, cells=tensor.cells.reshape(1, *sizes))


def flatten(operator: Operator, tensor: Derived) -> Derived:
    operator.require(operator.integer("axis", 1) == 1, KEEPING_ROWS)
    return replace(tensor, cells=tensor.cells.reshape(1, -1))
