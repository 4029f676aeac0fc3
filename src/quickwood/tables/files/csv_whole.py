"""Reading a whole CSV file where no model gives the types. Each column's type comes from all of its cells."""

import math
from contextlib import suppress
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickwood.errors import InputError, option
from quickwood.forest import Encoding, FeatureRule
from quickwood.forest.arrays import Array
from quickwood.tables.fields import Field
from quickwood.tables.files.batch import Choose, CsvOptions, WholeTable, placing_errors
from quickwood.tables.files.category_cells import MISSING, TRUTH
from quickwood.tables.files.csv_cells import NUMBER, CellReader, without_nan
from quickwood.tables.files.csv_chunks import first_lines, split_cells
from quickwood.tables.files.csv_header import column_of
from quickwood.tables.files.csv_layout import Layout, find_layout
from quickwood.tables.files.decimal_mark import ANY_GROUPED, DecimalMark, matching

USUAL_GAPS = pa.array(["", "?", "NA"])
TEXT_GAPS = MISSING - {"none", "na"}  # Among words, "none" is an answer and "Na" is sodium.
WHOLE = r"^[+\-\x{2212}]?\d+$"
PADDED = r"^0\d+$"
ANY_NUMBER = "(?i)^(?:{})$|{}".format(NUMBER.pattern.replace(r"\u2212", r"\x{2212}"), ANY_GROUPED)
TOTALS = ("total", "totals", "grand total", "sum")
FEW_CODES = 10  # So many numbers among words, as in 2, 3, 4, "5more", are categories.


def read_whole_csv(head: list[str], text: TextIO, options: CsvOptions, choose: Choose) -> WholeTable:
    head = first_lines(head, text)
    layout = find_layout(head, options)
    labels, notes = _column_names(layout), list[str]()
    if layout.header is None and options.header is None:
        notes.append(
            f"line {layout.first_full_line + 1} is taken as a row, and the columns are named column_1 and so "
            "on; pass " + option("header", True) + " if not"
        )
    chosen = choose(labels, ())
    chunks: list[list[Any]] = [[] for _ in chosen]
    lines, n_empty_before, last_label = [], [], ""
    for chunk in split_cells(head, text, layout):
        lines.append(chunk.places)
        n_empty_before.append(chunk.n_empty_before)
        last_label = chunk.columns[0][-1].as_py() if len(chunk.places) else last_label
        for parts, at in zip(chunks, chosen, strict=True):
            cells = chunk.columns[at]
            parts.append(pc.if_else(pc.is_in(cells, USUAL_GAPS), None, cells))
    names, places = [labels[at] for at in chosen], np.concatenate(lines)
    columns = [pa.chunked_array(parts) for parts in chunks]
    chunks.clear()  # So that each column's text is freed once it is typed.
    fields, decimal = fields_named(names), DecimalMark(layout.delimiter, options.decimal)
    marked = (pair for pair in zip(fields, columns, strict=True) if decimal.may_learn_from(*pair))
    decimal.learn((pair for pair in marked if _is_numeric(pair[1])), places)
    decimal.settle()
    doubts = {}
    for at, field in enumerate(fields):
        columns[at], doubt = _typed(decimal, field, columns[at], places)
        if doubt:
            doubts[at] = doubt
    if last_label.strip(" :").lower() in TOTALS:
        where = f"line {places[-1]} starts with {last_label!r}"
        if any(map(_ends_in_sum, columns)):
            raise InputError(f"{where} and adds up the rows above, so it is no record; delete that line")
        notes.append(f"{where}, and is read as a row like any other")
    return WholeTable(
        table=pa.table(columns, names),
        kind="CSV",
        places=places,
        unit="line",
        n_empty_before=np.concatenate(n_empty_before),
        notes=notes,
        doubts=doubts,
    )


def _column_names(layout: Layout) -> list[str]:
    if layout.header:
        names = [name.strip() for name in layout.header[: layout.width]]
    else:
        names = [f"column_{number}" for number in range(1, layout.width + 1)]
    # A separator at the end of every line makes no column.
    while names[1:] and not (layout.header and names[-1]):
        if any(column_of(layout.first_rows, len(names) - 1)):
            break
        names.pop()
    return names


def _ends_in_sum(cells: Any) -> bool:
    if cells.type not in (pa.int64(), pa.float64()) or len(cells) < 3:
        return False
    last, above = cells[-1].as_py(), cells[:-1].cast(pa.float64(), safe=False)
    if not last or pc.sum(pc.not_equal(above, 0), min_count=0).as_py() < 2:
        return False
    return math.isclose(pc.sum(above).as_py(), last, rel_tol=1e-3)  # A sheet shows its total rounded.


def fields_named(names: list[str]) -> list[Field]:
    """Return numeric columns of these names."""
    n_columns = len(names)
    encoding = Encoding(
        n_columns=n_columns,
        feature_column=np.arange(n_columns),
        feature_rule=np.full(n_columns, FeatureRule.PLAIN),
        names=tuple(names),
    )
    return [Field(encoding, column) for column in range(n_columns)]


def _typed(decimal: DecimalMark, field: Field, cells: Any, places: Array) -> tuple[Any, str | None]:
    """Return a column as numbers, booleans or text, and what kept it from being numbers if it nearly is."""
    reader = CellReader(decimal)
    if decimal.mark == ".":
        with suppress(pa.ArrowInvalid):  # The usual column of measurements needs no closer look.
            sample = cells[:100].cast(pa.float64())
            if pc.any(pc.greater(sample, pc.floor(sample))).as_py():
                return without_nan(cells.cast(pa.float64())), None
    words = _words(pc.unique(cells))
    if not len(words):
        text = _text(cells)
        return text.cast(pa.float64()) if text.null_count == len(text) else text, None
    if _all(_among(pc.ascii_lower(words), TRUTH)):
        return reader.read(field, cells).cast(pa.bool_()), None
    if _all(matching(decimal.ungrouped(words), WHOLE)):
        return _whole_numbers(cells, words, decimal.ungrouped(words)), None
    if _all(matching(words, ANY_NUMBER)) or _is_mostly_numeric(cells, words):
        try:
            with placing_errors(places, "line"):
                return without_nan(reader.read(field, cells)), None
        except InputError as error:
            return _text(cells), error.message
    return _text(cells), None


def _whole_numbers(cells: Any, words: Any, digits: Any) -> Any:
    """Return integers, or text for identifiers that a number would spoil: 007, or too many digits."""
    if not pc.any(matching(words, PADDED)).as_py():
        with suppress(pa.ArrowInvalid):
            numbers = pc.replace_substring(pc.utf8_ltrim(digits, "+"), "\u2212", "-").cast(pa.int64())
            return numbers.take(pc.index_in(_trimmed(cells), words))
    return _text(cells)


def _is_numeric(cells: Any) -> bool:
    with suppress(pa.ArrowInvalid):
        if cells[:100].cast(pa.float64()).null_count < min(len(cells), 100):
            return True
    words = _words(pc.unique(cells))
    return _all(matching(words, ANY_NUMBER)) or _is_mostly_numeric(cells, words)


def _is_mostly_numeric(cells: Any, words: Any) -> bool:
    """Whether the cells that are not numbers look like slips, and not like the column's other categories."""
    numbers = words.filter(matching(words, ANY_NUMBER))
    if not len(numbers):
        return False
    filled = _words(cells)
    share = pc.mean(pc.is_in(filled, numbers)).as_py()
    are_codes = len(numbers) <= FEW_CODES and _all(matching(numbers, WHOLE))
    return bool(share > (0.9 if are_codes else 0.5))


def _words(cells: Any) -> Any:
    """Return the cells that would not be missing in a column of numbers."""
    words = _trimmed(cells).drop_null()
    return words.filter(pc.invert(_among(pc.ascii_lower(words), MISSING)))


def _text(cells: Any) -> Any:
    words = _trimmed(cells)
    is_gap = pc.or_(pc.is_in(words, USUAL_GAPS), _among(pc.ascii_lower(words), TEXT_GAPS))
    return pc.if_else(is_gap, None, words)


def _trimmed(cells: Any) -> Any:
    if pc.any(pc.starts_with(cells, " ")).as_py():  # Arrow sees no quotes after a space.
        cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(cells)


def _among(cells: Any, words: Any) -> Any:
    return pc.is_in(cells, pa.array(list(words), pa.string()))


def _all(flags: Any) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())
