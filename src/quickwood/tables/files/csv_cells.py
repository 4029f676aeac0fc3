"""From a CSV file's text to typed columns. The model gives each column's type; nothing is guessed."""

import math
import re
import reprlib
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.errors import InputError, NotANumberError, at_row, option
from quickwood.tables.fields import CategoryField, Field, ForgottenField, IgnoredField
from quickwood.tables.files.category_cells import MISSING, TRUTH, CategoryReader, category_reader, holds_text
from quickwood.tables.files.decimal_mark import ANY_GROUPED, MARK_NAMES, OTHER_MARK, DecimalMark

NUMBER = re.compile(r"[+\-\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)|true|false", re.IGNORECASE)
GROUPED_NUMBER = re.compile(ANY_GROUPED)
MISSING_WORDS = pa.array(MISSING, pa.string())


class CellReader:
    """Types the columns of one file, a chunk at a time. Errors number the rows within the chunk."""

    def __init__(self, decimal: DecimalMark | None = None) -> None:
        """Without `decimal`, numbers have a point and no thousands separators."""
        self._decimal = decimal
        self._untidy: set[Field] = set()  # Where Arrow's own parser has failed, so it is not tried again.
        self._categories: dict[Field, CategoryReader] = {}

    @property
    def _mark(self) -> str:
        return (self._decimal and self._decimal.mark) or "."

    def read(self, field: Field, cells: Any) -> Any:
        if isinstance(field, IgnoredField):
            return cells
        if not holds_text(field):
            numbers = self._numbers(field, cells)
            return numbers if math.isnan(field.null_code) else without_nan(numbers)
        if field not in self._categories:
            self._categories[field] = category_reader(field)
        return self._categories[field].read(cells)

    def _numbers(self, field: Field, cells: Any) -> Any:
        kind = pa.int64() if _has_wide_integers(field) else pa.float64()
        if field not in self._untidy and self._mark == ".":
            try:
                return cells.cast(kind)
            except pa.ArrowInvalid:
                self._untidy.add(field)
        text = pc.ascii_lower(pc.utf8_trim(cells, ' \t\u00a0\u202f"'))
        text = pc.if_else(pc.is_in(text, MISSING_WORDS), None, text)
        text = self._decimal.ungrouped(text) if self._decimal else text
        if self._mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
        for word, digit in TRUTH.items():
            text = pc.if_else(pc.equal(text, word), digit, text)
        text = pc.replace_substring(text, "\u2212", "-")
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            row = first_failure(text, kind)
            raise self._refusal(field, cells[row].as_py(), row) from None

    def _refusal(self, field: Field, cell: str, row: int) -> InputError:
        if isinstance(field, ForgottenField):
            return field.refusal(cell, row)
        where, other = at_row(row) + f", {field.label} holds {reprlib.repr(cell)}", OTHER_MARK[self._mark]
        if self._decimal and other in cell and is_number(cell.strip()):
            cause = where + f", and the decimal mark is taken to be a {MARK_NAMES[self._mark]}"
            condition = f"the {MARK_NAMES[other]} marks all of the file's decimals"
            return InputError(cause + "; pass " + option("decimal", other) + f" if {condition}")
        return NotANumberError(
            where + ", which is not a number; correct it, or leave the cell empty", field.label
        )


def is_number(word: str) -> bool:
    return bool(NUMBER.fullmatch(word) or GROUPED_NUMBER.match(word))


def without_nan(numbers: Any) -> Any:
    is_nan = pc.is_nan(numbers)
    return pc.if_else(is_nan, None, numbers) if pc.any(is_nan).as_py() else numbers


def _has_wide_integers(field: Field) -> bool:
    """Whether the column's categories are integers that a float64 cannot tell apart."""
    values = field.categories.values if isinstance(field, CategoryField) else ()
    return any(isinstance(value, int) and abs(value) >= 2**53 for value in values)


def _parses(text: Any, kind: Any) -> bool:
    try:
        text.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def first_failure(text: Any, kind: Any) -> int:
    """Bisect for the first cell that is not a number, since Arrow does not say where it is."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _parses(text[low:middle], kind) else (low, middle)
    return low
