"""Finding a CSV file's separator and header from its first lines alone, where there is no model."""

import re

from quickwood.errors import InputError
from quickwood.tables.files.batch import CsvOptions
from quickwood.tables.files.category_cells import MISSING
from quickwood.tables.files.csv_cells import is_number
from quickwood.tables.files.csv_header import (
    Record,
    column_of,
    count_of,
    header_in_doubt,
    require_unlike_rows,
)
from quickwood.tables.files.csv_layout import Layout, Reading, delimiters_for

FEW_ROWS = 5  # Fewer show too little of a column's range.


def find_own_layout(lines: list[str], options: CsvOptions) -> tuple[Layout, list[str], list[str]]:
    """Return the layout, the name of each of its positions, and what was assumed."""
    readings = [OwnReading(lines, delimiter) for delimiter in delimiters_for(options)]
    if not (readings := [reading for reading in readings if reading.records]):
        raise InputError("the file is empty")
    reading = max(readings, key=lambda reading: (reading.n_regular, reading.share_of_values))
    header, body, notes = reading.split(options.header)
    width = reading.row_width(header.cells if header else None, body)
    if header:
        names = [name.strip() for name in header.cells[:width]]
    else:
        names = [f"column_{number}" for number in range(1, width + 1)]
    # A separator at the end of every line makes no column.
    while names[1:] and not (header and names[-1]) and not any(column_of(body, len(names) - 1)):
        names.pop()
    layout = Layout(
        delimiter=reading.delimiter,
        n_leading_lines=header.end_line if header else body[0].first_line,
        width=width,
        positions=range(len(names)),
        kept=(),
    )
    return layout, names, notes


class OwnReading(Reading):
    @property
    def n_regular(self) -> int:
        """How many records this separator splits into the same number of cells."""
        width = self.usual_width
        return sum(len(record.cells) == width > 1 for record in self.records)

    def split(self, has_header: bool | None) -> tuple[Record | None, list[Record], list[str]]:
        """Return the header if there is one, the records of data, and what was assumed."""
        records, width = self.records, self.usual_width
        at = next((at for at in range(len(records)) if self._starts_table(at, width)), 0)
        first, body = records[at], records[at + 1 :]
        line = f"line {first.first_line + 1}"
        if has_header or (has_header is None and _is_header(first, body)):
            return first, body, []
        # A row that is mostly empty is still a row.
        start = next((start for start in range(at) if self._is_data(records[start], width)), at)
        note = f"{line} is taken as a row, and the columns are named column_1 and so on; pass --header if not"
        return None, records[start:], [note] if has_header is None else []

    def _starts_table(self, at: int, width: int) -> bool:
        """Whether a record is as wide and as full as a header or a row, and so is not a title."""
        record, below = self.records[at], self.records[at + 1 :]
        if len(record.cells) < width and any(column_of(below, width - 1)):
            # Names that are one short are an error to report. "Exported,2024" above a header is not.
            is_short = len(record.cells) == width - 1 > 2 and _names_columns(record, below)
            return is_short and not (below and _heads_numbers(below[0], below[1:]))
        return self._fills(record, width) or (width == 2 and not record.cells[0] and len(record.cells) == 2)


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def _heads_numbers(first: Record, body: list[Record]) -> bool:
    """Whether a record has a word above a column that is mostly numbers."""
    for at, name in enumerate(first.cells):
        cells = [cell for cell in column_of(body, at) if cell.lower() not in MISSING]
        if (
            _is_word(name.strip())
            and name.strip() not in cells
            and 2 * sum(map(_is_word, cells)) < len(cells)
        ):
            return True
    return False


def _names_columns(first: Record, body: list[Record]) -> bool:
    """Whether a record differs from those below as a header does."""
    if _heads_numbers(first, body):
        return True
    names = [name.strip() for name in first.cells]
    if any(map(is_number, names)) or not any(map(_is_word, names)):
        return False
    return 2 * sum(name in column_of(body, at) for at, name in enumerate(names)) <= len(names)


def _is_header(first: Record, body: list[Record]) -> bool:
    """Decide whether the table's first record is its header, or refuse."""
    if _heads_numbers(first, body):
        return True
    names = [name.strip() for name in first.cells]
    recurs = any(_is_word(name) and name in column_of(body, at) for at, name in enumerate(names))
    if _names_columns(first, body):
        if recurs:
            raise header_in_doubt(first)
        return True
    numbers = [at for at, name in enumerate(names) if is_number(name)]
    if len(numbers) > 2 and count_of(first, numbers) is not None:
        require_unlike_rows(first, numbers, body)
        return True
    # Such as wavelengths and "class", above their measurements.
    if len(numbers) > 1 and not recurs and all(_is_far(names[at], column_of(body, at)) for at in numbers):
        raise header_in_doubt(first)
    return False


def _is_far(name: str, cells: list[str]) -> bool:
    """Whether a number lies further from a column's numbers than they do from each other."""
    simple = re.compile(r"-?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
    values = [float(cell.replace(",", ".")) for cell in cells if simple.fullmatch(cell)]
    if len(values) < FEW_ROWS or not simple.fullmatch(name):
        return False
    low, high = min(values), max(values)
    return not 2 * low - high <= float(name.replace(",", ".")) <= 2 * high - low
