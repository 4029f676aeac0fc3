"""Telling a header of numbers from a row, by the rows below it."""

import re
from dataclasses import dataclass

from quickwood.errors import InputError

LEAST_LONG_COUNT = 16  # No real row counts 0, 1, 2 and so on this far.
NEAR_YEARS = 200


@dataclass(frozen=True)
class Record:
    cells: list[str]
    first_line: int  # Counted from 0.
    end_line: int


def column_of(records: list[Record], at: int) -> list[str]:
    return [record.cells[at].strip() for record in records if at < len(record.cells)]


def header_in_doubt(record: Record) -> InputError:
    cells = ", ".join(cell[:20] for cell in record.cells[:4]) + ", ..." * (len(record.cells) > 4)
    return InputError(
        f"line {record.first_line + 1} ({cells}) may be a header or a row; pass --header or --no-header"
    )


def count_of(record: Record, positions: list[int]) -> int | None:
    """Return the number from which these cells count up, if it is pandas' 0 or a year."""
    cells = [record.cells[at].strip() for at in positions]
    if not (cells and re.fullmatch("0|[12][0-9]{3}", cells[0])):
        return None
    start = int(cells[0])
    return start if cells == [str(start + step) for step in range(len(cells))] else None


def require_unlike_rows(record: Record, positions: list[int], body: list[Record]) -> None:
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
        raise header_in_doubt(record)
