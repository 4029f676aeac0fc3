"""Operators that compute on the input's columns, each in its tensor's type, as onnxruntime's kernel does.

Only those are here whose every bit IEEE 754 defines. `Log` and `Pow` differ from one machine to the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.importers.onnx.casts import BOOL, FLOAT32, FLOAT64, INT64, TEXT
from quickwood.importers.onnx.cells import Cell, combined, guarded, monotone, refusing, tested
from quickwood.importers.onnx.messages import Operator
from quickwood.importers.onnx.tensors import as_type, axis_within_rows, each_cell
from quickwood.importers.onnx.values import Derived

Operand = Derived | Array


def require_exact(operator: Operator, constant: Array) -> None:
    is_exact = constant.dtype.kind not in "iu" or np.all(abs(constant.astype(FLOAT64)) < EXACT_INTEGERS)
    operator.require(is_exact, "has an integer that float64 cannot hold")


def _common_type(operator: Operator, operands: Sequence[Operand], kinds: str) -> np.dtype[Any]:
    dtype = operands[0].dtype
    operator.require(all(it.dtype == dtype for it in operands), "is given tensors of different types")
    is_known = dtype.kind in kinds and dtype != np.float16
    operator.require(is_known, f"is not supported on {'text' if dtype == TEXT else dtype}")
    for operand in operands:
        if not isinstance(operand, Derived):
            require_exact(operator, operand)
    return dtype


def _of_one_column(operator: Operator, function: Callable[..., Array], items: Sequence[Any]) -> Cell:
    sources = {item.source for item in items if isinstance(item, Cell)}
    operator.require(len(sources) == 1, "mixes columns, which is not supported")
    return combined(function, items)


def _of_levels(operator: Operator, function: Callable[..., Array], items: Sequence[Any]) -> Cell:
    cell = _of_one_column(operator, function, items)
    operator.require(cell.is_stepped, "is supported on a column's values only together with a constant")
    return cell


def calculate(function: np.ufunc, operator: Operator, first: Operand, second: Operand) -> Derived:
    """`Add`, `Sub`, `Mul` and `Div`."""
    typed = partial(function, dtype=_common_type(operator, (first, second), "f"))

    def make(left: Any, right: Any) -> Cell:
        if isinstance(left, Cell) == isinstance(right, Cell):
            return _of_levels(operator, typed, [left, right])
        cell, constant = (left, right) if isinstance(left, Cell) else (right, left)
        applied = (lambda values: typed(values, right)) if cell is left else partial(typed, left)
        if function is np.multiply and constant == 0:
            return replace(tested(cell, applied, [-np.inf, np.inf]), level=0.0)
        if np.isfinite(constant) and (function is not np.divide or (cell is left and constant != 0)):
            return monotone(cell, applied)
        operator.require(cell.is_stepped, "is supported only with a finite constant, and no divisor of 0")
        return combined(typed, [left, right])

    return each_cell(operator, make, first, second)


def negate(operator: Operator, tensor: Derived) -> Derived:
    _common_type(operator, [tensor], "f")
    return each_cell(operator, lambda cell: monotone(cell, np.negative), tensor)


def clip(operator: Operator, tensor: Derived, *bounds: Array) -> Derived:
    dtype = _common_type(operator, [tensor, *(bound for bound in bounds if bound.size)], "f")
    operator.require(all(bound.size < 2 for bound in bounds), "needs one number for each bound")
    # The bounds are attributes before opset 11.
    ends = [operator.real("min", np.finfo(dtype).min), operator.real("max", np.finfo(dtype).max)]
    for at, bound in enumerate(bounds):
        ends[at] = bound.item() if bound.size else ends[at]
    operator.require(ends[0] <= ends[1], "needs bounds that are in order")
    return each_cell(
        operator, lambda cell: monotone(cell, lambda values: values.clip(ends[0], ends[1])), tensor
    )


def scale(operator: Operator, tensor: Derived) -> Derived:
    _common_type(operator, [tensor], "fi")
    dtype = FLOAT64 if tensor.dtype == FLOAT64 else FLOAT32
    offset, factor = (operator.floats(name).astype(dtype) for name in ("offset", "scale"))
    _require_per_column(operator, tensor, offset, factor)
    centred = calculate(np.subtract, operator, as_type(operator, tensor, dtype), offset)
    return as_type(operator, calculate(np.multiply, operator, centred, factor), FLOAT32)


def impute(operator: Operator, tensor: Derived) -> Derived:
    dtype = _common_type(operator, [tensor], "fi")
    fills = {"f": operator.floats("imputed_value_floats"), "i": operator.integers("imputed_value_int64s")}
    markers = {
        "f": operator.real("replaced_value_float", 0),
        "i": operator.integer("replaced_value_int64", 0),
    }
    fill, marker = fills[dtype.kind].astype(dtype), np.array(markers[dtype.kind]).astype(dtype)
    _require_per_column(operator, tensor, fill)
    is_gap = is_nan(operator, tensor) if np.isnan(marker) else compare(np.equal, operator, tensor, marker)
    return choose(operator, is_gap, fill, tensor)


def _require_per_column(operator: Operator, tensor: Derived, *lists: Array) -> None:
    fits = tensor.cells.ndim == 2 and all(len(it) in (1, tensor.cells.size) for it in lists)
    operator.require(fits, "needs rows and columns, and one value for all columns or for each")


def binarise(operator: Operator, tensor: Derived) -> Derived:
    dtype = _common_type(operator, [tensor], "f")
    numbers = each_cell(operator, lambda cell: refusing(cell, np.isnan), tensor)
    threshold = np.array(operator.real("threshold", 0), dtype)
    return as_type(operator, compare(np.greater, operator, numbers, threshold), dtype)


def compare(function: np.ufunc, operator: Operator, first: Operand, second: Operand) -> Derived:
    _common_type(operator, (first, second), "fiubO" if function is np.equal else "fiu")

    def make(left: Any, right: Any) -> Cell:
        if isinstance(left, Cell) == isinstance(right, Cell):
            return _of_levels(operator, partial(_on_objects, function), [left, right])
        if isinstance(left, Cell):
            return tested(left, lambda values: _on_objects(function, values, right), [right])
        return tested(right, partial(_on_objects, function, left), [left])

    return each_cell(operator, make, first, second, dtype=BOOL)


def _on_objects(function: np.ufunc, left: Any, right: Any) -> Array:
    """NumPy's own strings would lose a word's trailing NUL."""
    result: Array = function(*(np.array(it, object) if isinstance(it, str) else it for it in (left, right)))
    return result


def is_nan(operator: Operator, tensor: Derived) -> Derived:
    _common_type(operator, [tensor], "f")
    return each_cell(operator, lambda cell: tested(cell, np.isnan, []), tensor, dtype=BOOL)


def logical(function: np.ufunc, operator: Operator, *operands: Operand) -> Derived:
    _common_type(operator, operands, "b")
    return each_cell(operator, lambda *items: _of_levels(operator, function, items), *operands)


def choose(operator: Operator, condition: Operand, if_true: Operand, if_false: Operand) -> Derived:
    _common_type(operator, [condition], "b")
    dtype = _common_type(operator, (if_true, if_false), "fiubO")
    held = FLOAT64 if dtype.kind in "iu" else dtype

    def where(is_true: Array, *branches: Any) -> Array:
        return np.where(is_true, *(np.asarray(branch, held) for branch in branches))

    make = partial(_of_one_column, operator, where)
    return each_cell(operator, lambda *items: make(items), condition, if_true, if_false, dtype=dtype)


def arg_max(operator: Operator, tensor: Derived) -> Derived:
    """skl2onnx finds a bin as the first of [x < edge, ..., 1].

    It makes that 1 as `first column * 0 + 1`, so a NaN or an infinity in the first column changes the bins of
    all others. No table can say that, so such a row is refused, as `KBinsDiscretizer` itself does.
    """
    _common_type(operator, [tensor], "fi")
    axis = axis_within_rows(operator, tensor, operator.integer("axis", 0))
    operator.require(not operator.integer("select_last_index", 0), "is not supported with select_last_index")

    def make(row: Array) -> Cell:
        source = next((cell for cell in row if cell.level is None), row[0]).source
        assumed = [cell for cell in row if cell.source != source and cell.level is not None]
        items = [cell.level if cell in assumed else cell for cell in row]
        return guarded(_of_levels(operator, _first_highest, items), assumed)

    rows = np.moveaxis(tensor.cells, axis, -1)
    cells = np.array([make(row) for row in rows.reshape(-1, rows.shape[-1])], object).reshape(rows.shape[:-1])
    is_kept = operator.integer("keepdims", 1)
    return replace(tensor, dtype=INT64, cells=np.expand_dims(cells, axis) if is_kept else cells)


def _first_highest(*candidates: Any) -> Array:
    """Nothing is higher than NaN, and NaN is higher than nothing, so it wins only from the first place."""
    values = np.array(np.broadcast_arrays(*candidates), FLOAT64)
    values[1:][np.isnan(values[1:])] = -np.inf
    highest: Array = values.argmax(axis=0).astype(FLOAT64)
    return highest
