"""Cells from one element type to another, and from the user's rows to the types of the graph's inputs."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.forest.column_steps import just_below
from quickwood.importers.onnx.cells import Cell, child_of, combined, monotone, refusing, tested
from quickwood.importers.onnx.messages import require_supported

FLOAT32, FLOAT64, INT64, BOOL, TEXT = map(np.dtype, (np.float32, np.float64, np.int64, np.bool_, object))
NUMERAL = re.compile(r"0|-?[1-9][0-9]{0,18}")
# What x86 makes of NaN, and of any float that int64 cannot hold. ONNX leaves it open.
NO_INTEGER = -(2.0**63)


def input_cell(column: int, dtype: np.dtype[Any]) -> Cell:
    if dtype == TEXT:
        # onnxruntime's Python API spells a gap "nan" or "None", and skl2onnx lists it so among categories.
        return Cell(source=column, function=np.frompyfunc(str, 1, 1))
    given = Cell(source=column)
    if dtype.kind == "f":
        return monotone(given, partial(np.asarray, dtype=dtype))
    low, high = (0, 1) if dtype == BOOL else (float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    held = refusing(given, lambda cells: ~((low <= cells) & (cells <= high)), [just_below(low), high])
    return tested(held, partial(np.asarray, dtype=BOOL), [0]) if dtype == BOOL else monotone(held, np.trunc)


def can_cast(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    if wanted == TEXT:
        return given.kind in "iuO"
    return given == wanted or (given not in (TEXT, np.uint64) and wanted in (FLOAT32, FLOAT64, INT64, BOOL))


def cast(cell: Cell, given: np.dtype[Any], wanted: np.dtype[Any]) -> Cell:
    if given == wanted:
        return cell
    if wanted == TEXT:
        return child_of(cell, function=_spelled, cuts_before=_around_numerals)
    if wanted == BOOL:
        return tested(cell, partial(np.asarray, dtype=BOOL), [0])
    if wanted == INT64 and given.kind == "f":
        fits = tested(cell, lambda values: abs(values) < -NO_INTEGER, [NO_INTEGER, -NO_INTEGER])
        whole = monotone(cell, lambda values: np.trunc(values, dtype=FLOAT64))
        return combined(np.where, [fits, whole, NO_INTEGER])
    if wanted == FLOAT32 and given.kind in "iu":
        cell = replace(refusing(cell, _is_tie), cuts_before=_around_large)
    return monotone(cell, partial(np.asarray, dtype=FLOAT32 if wanted == FLOAT32 else FLOAT64))


def _spelled(numbers: Array) -> Array:
    return np.array([f"{number + 0.0:.0f}" for number in numbers.tolist()], object)


def _around_numerals(words: Array) -> Array:
    numbers = np.array([word for word in words.tolist() if NUMERAL.fullmatch(word)], np.float64)
    require_supported(
        np.all(abs(numbers) < EXACT_INTEGERS), "a category is an integer that float64 cannot hold"
    )
    return np.append(just_below(numbers), numbers)


def _is_tie(integers: Array) -> Array:
    """Rounding a large integer to float64 may put it halfway between two float32, and hide the nearer."""
    dropped_bits = np.ascontiguousarray(integers, FLOAT64).view(np.int64) % 2**29
    is_tie: Array = (abs(integers) > EXACT_INTEGERS) & (dropped_bits == 2**28)
    return is_tie


def _around_large(cuts: Array) -> Array:
    """Only a tie at a cut can change an answer, so only those get a piece of their own."""
    large = cuts[abs(cuts) > EXACT_INTEGERS]
    return np.concatenate([cuts, just_below(large), np.nextafter(large, np.inf)])
