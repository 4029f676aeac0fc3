"""Finding a CSV file's separator, header and columns from its first lines and what the model expects."""

import csv
import difflib
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from quickwood.errors import InputError
from quickwood.tables.files.batch import CsvOptions
from quickwood.tables.files.category_cells import MISSING
from quickwood.tables.files.csv_cells import is_number
from quickwood.tables.files.csv_header import Record, count_of, require_unlike_rows
from quickwood.tables.schema import Schema, loose_name

DELIMITERS = ",;\t|"
INDEX_NAMES = ("", "unnamed: 0")  # What pandas and R call the row numbers that they save.
NUMBERED = re.compile(r"column_([1-9][0-9]{0,8})")  # The names given to a file without a header.


@dataclass(frozen=True, kw_only=True)
class Layout:
    delimiter: str
    n_leading_lines: int  # The title and the header.
    width: int  # Cells in each row.
    positions: Sequence[int]  # Of the model's columns.
    kept: Sequence[int]


def find_layout(schema: Schema, lines: list[str], options: CsvOptions, keep: Sequence[str]) -> Layout:
    is_category = _category_test(schema)
    readings = [ModelReading(schema, lines, delimiter, is_category) for delimiter in delimiters_for(options)]
    reading = max(readings, key=lambda reading: reading.likelihood)
    if not reading.records:
        raise InputError("the file is empty")
    header, body = reading.split(options.header)
    names = None if header is None else header.cells
    width = reading.row_width(names, body)
    kept = [find_column(names, name) for name in keep]
    if names is not None and schema.names is not None:
        positions = schema.locate(names, loosely=True)
    else:
        positions = _by_position(schema, names, body, width, kept, options.header is False)
    return Layout(
        delimiter=reading.delimiter,
        n_leading_lines=header.end_line if header else body[0].first_line,
        width=width,
        positions=positions,
        kept=kept,
    )


def delimiters_for(options: CsvOptions) -> str:
    """Return the separators to try, the likeliest first."""
    return options.delimiter or (";\t|," if options.decimal == "," else DELIMITERS)


def locate_labelled(
    schema: Schema, labels: list[str], kept: Sequence[int], index: Sequence[object] = ()
) -> Sequence[int]:
    """Return the positions of the model's columns in a file that always names its own."""
    if schema.names is not None:
        return schema.locate(labels, loosely=True)
    positions = [at for at, label in enumerate(labels) if label not in index]
    return _without_kept(schema, positions, kept)


def find_column(names: list[str] | None, wanted: str, verb: str = "keep") -> int:
    """Return the position of a column that the user named."""
    if names is None:
        raise InputError(f"cannot {verb} column {wanted!r}: the file has no header")
    found = [at for at, name in enumerate(names) if name == wanted]
    found = found or [at for at, name in enumerate(names) if loose_name(name) == loose_name(wanted)]
    if len(found) != 1:
        problem = f"{len(found)} of that name" if found else reprlib.repr(names)
        if not found and (close := difflib.get_close_matches(wanted, names, 1)):
            problem += f"; did you mean {close[0]!r}?"
        raise InputError(f"cannot {verb} column {wanted!r}: the file has {problem}")
    return found[0]


class Reading:
    """The first lines of a file as one separator would split them."""

    def __init__(
        self, lines: list[str], delimiter: str, is_category: Callable[[str], bool] = lambda _: False
    ) -> None:
        self.delimiter = delimiter
        self._is_category = is_category
        self.records: list[Record] = []
        reader, first_line = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "), 0
        with suppress(csv.Error):  # With the wrong separator, a stray quote can swallow the rest.
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    self.records.append(Record(cells, first_line, reader.line_num))
                first_line = reader.line_num

    @property
    def usual_width(self) -> int:
        return Counter(len(record.cells) for record in reversed(self.records)).most_common(1)[0][0]

    @property
    def share_of_values(self) -> float:
        cells = [cell for record in self.records[-20:] for cell in record.cells]
        return self._count_values(cells) / max(len(cells), 1)

    def row_width(self, names: list[str] | None, body: list[Record]) -> int:
        """Return the cells in a row. The header and the rows may differ by empty ones at the end."""
        if names is None:
            return len(body[0].cells)
        n_cells = len(body[0].cells) if body else len(names)
        if n_cells < len(names) and not any(names[n_cells:]):
            return n_cells
        is_padded = n_cells > len(names) and not any(any(record.cells[len(names) :]) for record in body)
        return n_cells if is_padded and len({len(record.cells) for record in body}) == 1 else len(names)

    def _count_values(self, cells: list[str]) -> int:
        words = (cell.strip() for cell in cells if cell.strip())
        return sum(is_number(word) or word.lower() in MISSING or self._is_category(word) for word in words)

    def _is_data(self, record: Record, width: int) -> bool:
        """Whether a record holds a value, unless it is a note such as "Rows,120" above a wider table."""
        cells = record.cells
        return self._count_values(cells if len(cells) >= width else cells[:1]) > 0

    @staticmethod
    def _fills(record: Record, width: int) -> bool:
        """Whether a record of text is wide enough to be the header, rather than a title."""
        return len(record.cells) >= width - 1 and 2 * sum(map(bool, record.cells)) > min(width, 2 * width - 2)


class ModelReading(Reading):
    """A reading in which the model's names find the header, and its categories count as values."""

    def __init__(
        self, schema: Schema, lines: list[str], delimiter: str, is_category: Callable[[str], bool]
    ) -> None:
        super().__init__(lines, delimiter, is_category)
        self._schema = schema
        self.named_header = self._find_named_header()

    @property
    def likelihood(self) -> tuple[int, bool, float]:
        """Orders the separators. Width comes before values, since the row 30,2000 is also one number."""
        is_wide_enough = bool(self.records) and self.usual_width >= self._schema.n_columns
        return self.named_header[0], is_wide_enough, self.share_of_values

    def split(self, has_header: bool | None) -> tuple[Record | None, list[Record]]:
        """Return the header, if there is one, and the records of data."""
        records = self.records
        n_matched, at = self.named_header
        if has_header is not False and 2 * n_matched >= self._schema.n_columns:
            return records[at], records[at + 1 :]
        width = self.usual_width
        start = next((at for at, record in enumerate(records) if self._is_data(record, width)), len(records))
        filled = [record for record in records[:start] if self._fills(record, width)]
        if has_header is False:
            # A full row of text is then an error in the data, not something to skip.
            return None, records[records.index(filled[0]) if filled else min(start, len(records) - 1) :]
        if filled:
            header = filled[0] if width > 1 else filled[-1]
            return header, records[records.index(header) + 1 :]
        if start == len(records):
            raise InputError(
                f"the file has no header and no rows; it starts {reprlib.repr(records[0].cells)}"
            )
        if has_header or self._numbers_the_columns(records[start], records[start + 1 :]):
            return records[start], records[start + 1 :]
        return None, records[start:]

    def _find_named_header(self) -> tuple[int, int]:
        """Return how many of the model's names the best record holds, and which record that is."""
        wanted, best = {loose_name(name) for name in self._schema.names or ()}, (0, 0)
        for at, record in enumerate(self.records if wanted else ()):
            n_matched = len(wanted.intersection(map(loose_name, record.cells)))
            if n_matched == len(wanted):
                return self._schema.n_columns, at
            if self._count_values(record.cells) >= self._schema.n_columns:
                break  # The data has begun, and whatever follows is not a header.
            if n_matched > best[0]:
                best = n_matched, at
        return best

    def _numbers_the_columns(self, record: Record, body: list[Record]) -> bool:
        """Whether a record is the header 0, 1, 2, ... that pandas gives columns without names."""
        has_index = not record.cells[0] and len(record.cells) > self._schema.n_columns
        positions = list(range(has_index, len(record.cells)))
        if count_of(record, positions) != 0:
            return False
        if not has_index:
            require_unlike_rows(record, positions, body)
        return True


def _category_test(schema: Schema) -> Callable[[str], bool]:
    """Return whether a word is a category of any column."""
    fields = schema.category_fields.values()
    hashed = [field for field in fields if field.categories.hashed]
    listed = {word for field in fields if not field.categories.hashed for word in field.unpadded}
    return cache(lambda word: word in listed or any(field.knows(word) for field in hashed))


def _by_position(
    schema: Schema,
    names: list[str] | None,
    body: list[Record],
    width: int,
    kept: Sequence[int],
    is_stated: bool,
) -> list[int]:
    """Return the positions of the model's columns where names cannot say. `is_stated`: --no-header."""
    if names is not None:
        named = [at for at, name in enumerate(names[:width]) if loose_name(name) not in INDEX_NAMES]
        return _without_kept(schema, named, kept)
    n_columns, numbered = schema.n_columns, _numbered_positions(schema)
    ends_in_separator = width == n_columns + 1 and not any(any(record.cells[-1:]) for record in body)
    if numbered and max(numbered) < width and width > n_columns and not ends_in_separator:
        return numbered
    if width - ends_in_separator != n_columns:
        raise InputError(
            f"the file has {width} columns and the model expects {n_columns}; "
            "they are matched by position, since the file has no header"
        )
    if numbered and ends_in_separator and max(numbered) == n_columns:
        raise InputError(
            "the file has no header, and its last column is empty, so the model's columns could lie in two "
            f"places; add a header with their names: {reprlib.repr(schema.names)}"
        )
    if schema.names is not None and not (numbered or is_stated):
        raise InputError(
            "the file has no header, so nothing shows which column is which; add one, or pass --no-header if "
            f"they are in the model's order: {reprlib.repr(schema.names)}"
        )
    return list(range(n_columns))


def _numbered_positions(schema: Schema) -> list[int]:
    """Return where the columns were, if the model was trained on a file without a header."""
    numbers = [int(found[1]) for name in schema.names or () if (found := NUMBERED.fullmatch(name))]
    return [number - 1 for number in numbers] if len(numbers) == schema.n_columns else []


def _without_kept(schema: Schema, positions: list[int], kept: Sequence[int]) -> list[int]:
    """Return the columns for a model without names. Nothing could show that a kept one is among them."""
    aside = set(kept)
    rest = [at for at in positions if at not in aside]
    if len(rest) == schema.n_columns:
        return rest
    besides, advice = " besides those kept" * bool(kept), ""
    if len(rest) > schema.n_columns:
        advice = "; set extra ones aside with --keep"
    elif kept:
        advice = "; a column named by --keep is never read as a feature, so leave it out if it is one"
    raise InputError(
        f"the file has {len(rest)} columns{besides} and the model expects {schema.n_columns}; "
        f"they are matched by position, since the model has no column names{advice}"
    )
