"""Telling a header from a row, by the rows below it."""

import re
from dataclasses import dataclass

from quickwood.errors import InputError, option
from quickwood.tables.files.category_cells import MISSING
from quickwood.tables.files.csv_cells import is_number

LEAST_LONG_COUNT = 16  # No real row counts 0, 1, 2 and so on this far.
NEAR_YEARS = 200
FEW_ROWS = 5  # Fewer show too little of a column's range.


@dataclass(frozen=True)
class Record:
    cells: list[str]
    first_line: int  # Counted from 0.
    end_line: int


def column_of(records: list[Record], at: int) -> list[str]:
    return [record.cells[at].strip() for record in records if at < len(record.cells)]


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def is_header(first: Record, body: list[Record]) -> bool:
    """Decide whether the table's first record is its header, or refuse."""
    if heads_numbers(first, body):
        return True
    names = [name.strip() for name in first.cells]
    recurs = any(is_word(name) and name in column_of(body, at) for at, name in enumerate(names))
    if names_columns(first, body):
        if recurs:
            raise _header_in_doubt(first)
        return True
    numbers = [at for at, name in enumerate(names) if is_number(name)]
    if len(numbers) > 2 and _count_of(first, numbers) is not None:
        _require_unlike_rows(first, numbers, body)
        return True
    # Such as wavelengths and "class", above their measurements.
    if len(numbers) > 1 and not recurs and all(_is_far(names[at], column_of(body, at)) for at in numbers):
        raise _header_in_doubt(first)
    return False


def names_columns(first: Record, body: list[Record]) -> bool:
    """Whether a record differs from those below as a header does."""
    if heads_numbers(first, body):
        return True
    names = [name.strip() for name in first.cells]
    if any(map(is_number, names)) or not any(map(is_word, names)):
        return False
    return 2 * sum(name in column_of(body, at) for at, name in enumerate(names)) <= len(names)


def heads_numbers(first: Record, body: list[Record]) -> bool:
    """Whether a record has a word above a column that is mostly numbers."""
    for at, name in enumerate(first.cells):
        cells = [cell for cell in column_of(body, at) if cell.lower() not in MISSING]
        if is_word(name.strip()) and name.strip() not in cells and 2 * sum(map(is_word, cells)) < len(cells):
            return True
    return False


def numbers_the_columns(first: Record, body: list[Record], n_columns: int) -> bool:
    """Whether a record is the header 0, 1, 2, ... that pandas gives columns without names."""
    has_index = not first.cells[0] and len(first.cells) > n_columns
    positions = list(range(has_index, len(first.cells)))
    if _count_of(first, positions) != 0:
        return False
    if not has_index:
        _require_unlike_rows(first, positions, body)
    return True


def _header_in_doubt(record: Record) -> InputError:
    cells = ", ".join(cell[:20] for cell in record.cells[:4]) + ", ..." * (len(record.cells) > 4)
    either = option("header", True) + " or " + option("header", False)
    return InputError(f"line {record.first_line + 1} ({cells}) may be a header or a row; pass " + either)


def _count_of(record: Record, positions: list[int]) -> int | None:
    """Return the number from which these cells count up, if it is pandas' 0 or a year."""
    cells = [record.cells[at].strip() for at in positions]
    if not (cells and re.fullmatch("0|[12][0-9]{3}", cells[0])):
        return None
    start = int(cells[0])
    return start if cells == [str(start + step) for step in range(len(cells))] else None


def _require_unlike_rows(record: Record, positions: list[int], body: list[Record]) -> None:
    """Refuse to take cells that count up as names, unless the rows below could not hold them."""
    start, n_unlike = int(record.cells[positions[0]]), 0
    for at in positions[:LEAST_LONG_COUNT]:
        cells = [cell for cell in column_of(body, at) if cell]
        whole = [int(cell) for cell in cells if re.fullmatch("[+-]?[0-9]{1,18}", cell)]
        is_far = start and cells and all(abs(number - start) > NEAR_YEARS for number in whole)
        n_unlike += bool(is_far or 2 * len(whole) < len(cells))
    is_continued = column_of(body[:1], positions[0]) == [str(start + len(positions))]  # As from `arange`.
    is_long = len(positions) >= LEAST_LONG_COUNT and not is_continued
    if not (is_long or (len(positions) > 2 and 2 * n_unlike >= len(positions))):
        raise _header_in_doubt(record)


def _is_far(name: str, cells: list[str]) -> bool:
    """Whether a number lies further from a column's numbers than they do from each other."""
    simple = re.compile(r"-?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
    values = [float(cell.replace(",", ".")) for cell in cells if simple.fullmatch(cell)]
    if len(values) < FEW_ROWS or not simple.fullmatch(name):
        return False
    low, high = min(values), max(values)
    return not 2 * low - high <= float(name.replace(",", ".")) <= 2 * high - low
