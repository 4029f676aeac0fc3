"""Finding a CSV file's separator and header from its first lines.

The lines are split at each separator in turn, and the likeliest split is kept. Titles are skipped, and the
table's first record is then taken as the header or as a row. Where there is a model, its names, width and
categories are evidence at each step. Otherwise there is only the file itself.

`csv.Sniffer` would not do: it knows neither titles nor the model, and guesses where a file must be refused.
"""

import csv
import reprlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property

from quickwood.errors import InputError
from quickwood.tables.files.batch import CsvOptions
from quickwood.tables.files.csv_header import (
    Record,
    column_of,
    heads_numbers,
    is_header,
    is_word,
    names_columns,
    numbers_the_columns,
)
from quickwood.tables.schema import Schema, loose_name

DELIMITERS = ",;\t|"  # The first wins a tie.


@dataclass(frozen=True, kw_only=True)
class Layout:
    delimiter: str
    n_leading_lines: int  # The titles and the header.
    width: int  # Cells in each row.
    header: list[str] | None = None
    first_rows: list[Record] = field(default_factory=list)
    first_full_line: int = 0  # From 0: the header's, or that of the row that could have been one.


def find_layout(lines: list[str], options: CsvOptions, schema: Schema | None = None) -> Layout:
    delimiters = options.delimiter or (DELIMITERS[1:] + "," if options.decimal == "," else DELIMITERS)
    is_value = _value_test(schema)
    splits = (_Split(lines, delimiter, schema, is_value) for delimiter in delimiters)
    split = max(splits, key=lambda split: split.likelihood)
    if not split.records:
        raise InputError("the file is empty; give one that has rows")
    first, has_header, rows = split.header_and_rows(options.header)
    return Layout(
        delimiter=split.delimiter,
        n_leading_lines=first.end_line if has_header else rows[0].first_line,
        width=_row_width(first.cells, rows) if has_header else len(rows[0].cells),
        header=first.cells if has_header else None,
        first_rows=rows,
        first_full_line=first.first_line,
    )


class _Split:
    """The first lines of a file as one separator splits them."""

    def __init__(
        self, lines: list[str], delimiter: str, schema: Schema | None, is_value: Callable[[str], bool]
    ) -> None:
        self.delimiter, self._schema, self._is_value = delimiter, schema, is_value
        self.records: list[Record] = []
        reader, first_line = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "), 0
        with suppress(csv.Error):  # With the wrong separator, a stray quote can swallow the rest.
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    self.records.append(Record(cells, first_line, reader.line_num))
                first_line = reader.line_num
        self._widths = Counter(len(record.cells) for record in reversed(self.records))
        self._width = max(self._widths, key=self._widths.__getitem__, default=0)  # The usual one.

    @property
    def likelihood(self) -> tuple[int, int, float]:
        """Orders the separators. Width comes before values, since the row 30,2000 is also one number."""
        if self._schema:
            width_score = int(self._width >= self._schema.n_required)
        else:
            width_score = self._widths[self._width] if self._width > 1 else 0
        cells = [cell for record in self.records[-20:] for cell in record.cells]
        return self._named_header[0], width_score, self._count_values(cells) / max(len(cells), 1)

    def header_and_rows(self, has_header: bool | None) -> tuple[Record, bool, list[Record]]:
        """Return the first record after the titles, whether it is the header, and the rows."""
        records, (n_named, at) = self.records, self._named_header
        if self._schema and has_header is not False and 2 * n_named >= self._schema.n_required:
            return records[at], True, records[at + 1 :]
        at = self._table_start(may_have_header=has_header is not False)
        first, below = records[at], records[at + 1 :]
        if has_header or (has_header is None and self._is_header(first, below)):
            return first, True, below
        # A row that is mostly empty is still a row.
        start = next((start for start in range(at) if self._is_data(records[start])), at)
        return first, False, records[start:]

    @cached_property
    def _named_header(self) -> tuple[int, int]:
        """How many of the model's names the best record holds, and which record that is."""
        best = 0, 0
        if not (self._schema and self._schema.names):
            return best
        ignored = self._schema.ignored_columns
        wanted = {loose_name(name) for at, name in enumerate(self._schema.names) if at not in ignored}
        for at, record in enumerate(self.records):
            n_matched = len(wanted.intersection(map(loose_name, record.cells)))
            if n_matched == len(wanted):
                return self._schema.n_columns, at
            if self._count_values(record.cells) >= self._schema.n_required:
                break  # The data has begun, and whatever follows is not a header.
            if n_matched > best[0]:
                best = n_matched, at
        return best

    def _table_start(self, may_have_header: bool) -> int:
        """Return the place of the first record that is not a title."""
        records = self.records
        start = next((at for at in range(len(records)) if self._starts_table(at)), None)
        if self._schema is None:
            return start or 0
        if start is None:
            raise InputError(
                f"the file has no header and no rows; it starts {reprlib.repr(records[0].cells)}"
            )
        # Above a single column a title is as wide as the header, which is then the last line with no value.
        if may_have_header and self._width == 1:
            end = next((at for at, record in enumerate(records) if self._is_data(record)), len(records))
            return max(start, end - 1)
        return start

    def _starts_table(self, at: int) -> bool:
        """Whether a record is as wide and as full as a header or a row. With a model, a value will do."""
        record, below, width = self.records[at], self.records[at + 1 :], self._width
        cells = record.cells
        if self._schema:
            if self._is_data(record):
                return True
        elif len(cells) < width and any(column_of(below, width - 1)):
            # Names that are one short are an error to report. "Exported,2024" above a header is not.
            is_short = len(cells) == width - 1 > 2 and names_columns(record, below)
            return is_short and not (below and heads_numbers(below[0], below[1:]))
        if len(cells) == width == 2 and not cells[0]:  # An index and one name.
            return True
        return len(cells) >= width - 1 and 2 * sum(map(bool, cells)) > min(width, 2 * width - 2)

    def _is_header(self, first: Record, below: list[Record]) -> bool:
        """A model knows its values, so to it a word among numbers is an error to report, and not a name."""
        if self._schema is None:
            return is_header(first, below)
        return not self._is_data(first) or numbers_the_columns(first, below, self._schema.n_columns)

    def _is_data(self, record: Record) -> bool:
        """Whether a record holds a value, unless it is a note such as "Rows,120" above a wider table."""
        cells = record.cells
        return self._count_values(cells if len(cells) >= self._width else cells[:1]) > 0

    def _count_values(self, cells: list[str]) -> int:
        return sum(self._is_value(word) for cell in cells if (word := cell.strip()))


def _value_test(schema: Schema | None) -> Callable[[str], bool]:
    """Return whether a cell is a number, a missing value, or a category of any of the model's columns."""
    fields = list(schema.category_fields.values()) if schema else []
    hashed = [it for it in fields if it.categories.hashed]
    listed = {word for it in fields if not it.categories.hashed for word in it.unpadded}
    return cache(lambda cell: not is_word(cell) or cell in listed or any(it.knows(cell) for it in hashed))


def _row_width(names: list[str], rows: list[Record]) -> int:
    """Return the cells in a row. The header and the rows may differ by empty ones at the end."""
    n_cells = len(rows[0].cells) if rows else len(names)
    if n_cells < len(names) and not any(names[n_cells:]):
        return n_cells
    is_padded = n_cells > len(names) and not any(any(row.cells[len(names) :]) for row in rows)
    return n_cells if is_padded and len({len(row.cells) for row in rows}) == 1 else len(names)
