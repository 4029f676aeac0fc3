"""Splitting a CSV file into chunks of whole lines, and those into cells of text.

Cutting the chunks here, not in Arrow's streaming reader, keeps memory bounded (that reader reads far ahead),
works on a pipe, and tells on which line each row is.
"""

import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from quickwood.errors import InputError, option
from quickwood.forest.arrays import Array
from quickwood.tables.files.csv_layout import Layout
from quickwood.tables.files.decimal_mark import may_hold

HEAD_LINES = 60  # The header must be among these.
CHUNK_CHARACTERS = 2**21
NARROW = 2**10  # Each column of a chunk has a fixed cost, so with more columns a chunk grows in proportion.
MOST_CHUNK_CHARACTERS = 2**28  # Arrow counts a block's bytes in 31 bits.
LONGEST_CELL = 2**24


@dataclass(frozen=True)
class Chunk:
    """Consecutive records: the rows that have something in them."""

    columns: list[Any]
    places: Array  # The line on which each starts.
    n_empty_before: Array  # How many empty rows lie between each and the record before it.


def first_lines(head: list[str], text: TextIO) -> list[str]:
    """Add to the lines already taken from `text`, so that the header is among them."""
    head = [*head, *islice(text, max(HEAD_LINES - len(head), 0))]
    if any("\0" in line for line in head):
        cause = "the file is neither Parquet nor text in this encoding"
        raise InputError(f"{cause}; pass " + option("encoding") + " if it is CSV or ARFF")
    return head


def split_cells(head: list[str], text: TextIO, layout: Layout) -> Iterator[Chunk]:
    """Yield at least one chunk. Empty rows before the first record and after the last are not counted."""
    size = min(CHUNK_CHARACTERS * max(layout.width, NARROW) // NARROW, MOST_CHUNK_CHARACTERS)
    line, n_pending, has_begun = layout.n_leading_lines + 1, 0, False
    for part in _chunks("".join(head[layout.n_leading_lines :]), text, layout.delimiter, size):
        columns, places, empty_lines, line = _split(part, layout, line)
        n_empty_before = np.diff(np.searchsorted(empty_lines, places), prepend=0)
        if len(places):
            n_trailing = len(empty_lines) - int(n_empty_before.sum())
            n_empty_before[0] = n_empty_before[0] + n_pending if has_begun else 0
            n_pending, has_begun = n_trailing, True
        else:
            n_pending += len(empty_lines)
        yield Chunk(columns, places, n_empty_before)


def _chunks(start: str, text: TextIO, delimiter: str, size: int) -> Iterator[str]:
    """Yield text that ends at the end of a line and outside quotes."""
    # A quote opens a cell only at the cell's start. Anywhere else it is a character, as in 5" disk.
    within = rf"[^{re.escape(delimiter)}\r\n]"
    closed = re.compile(rf'(?:[^"]++|(?<={within})"|"(?:[^"]++|"")*+")*+')

    def unclosed_end(part: str) -> str:
        found = closed.match(part) if '"' in part else None
        return part[found.end() :] if found else ""

    chunk = start + text.read(size) + text.readline()
    while True:
        parts, pending = [chunk], unclosed_end(chunk)
        while pending:
            line = text.readline()
            if not line or len(pending) > LONGEST_CELL:
                raise InputError(f"a quote is never closed; its cell starts {pending[:40]!r}")
            parts.append(line)
            pending += line
            if '"' in line:
                pending = unclosed_end(pending)
        yield "".join(parts)
        if not (chunk := text.read(size) + text.readline()):
            return


def _split(chunk: str, layout: Layout, first_line: int) -> tuple[list[Any], Array, Array, int]:
    """Return the records' columns and lines, the lines of the empty rows, and the next chunk's line."""
    if not chunk:
        return [pa.array([], pa.string())] * layout.width, np.zeros(0, int), np.zeros(0, int), first_line
    misfits: list[Any] = []

    def skip(row: Any) -> str:
        misfits.append(row)
        return "skip"

    names = [str(at) for at in range(layout.width)]
    if "\r" in chunk:  # Python's csv module ends lines so on Windows, unless it is told otherwise.
        chunk = chunk.replace("\r\r\n", "\r\n")
    encoded = (chunk if chunk.endswith(("\n", "\r")) else chunk + "\n").encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(encoded),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    columns = [cells.combine_chunks() for cells in table.columns]
    fits = np.ones(table.num_rows + len(misfits), bool)
    fits[[row.number - 1 for row in misfits]] = False
    n_lines = np.ones(len(fits), np.int64)
    n_returns = encoded.count(b"\r") - encoded.count(b"\r\n") if b"\r" in encoded else 0
    if encoded.count(b"\n") + n_returns > len(fits):
        broken = (cells for cells in columns if may_hold(cells, "\r\n"))
        n_lines[fits] += sum(pc.count_substring_regex(cells, r"\r\n?|\n").to_numpy() for cells in broken)
    places = first_line + np.cumsum(n_lines) - n_lines
    for row in misfits:
        if row.text.replace('""', "").strip(" \t" + layout.delimiter):
            raise InputError(
                f"line {places[row.number - 1]} should have {layout.width} cells separated by "
                f"{layout.delimiter!r}, and has {row.actual_columns}: {reprlib.repr(row.text)}"
            )
    is_record = fits.copy()
    if (filled := _filled_rows(columns)) is not None:
        columns, is_record[fits] = [cells.filter(filled) for cells in columns], filled
    empty_lines = places[~is_record]
    # With one column, an empty row is saved as a blank line. With more, a blank line is no row.
    if len(empty_lines) and layout.width > 1:
        lines, blanks = encoded.splitlines(), b" \t".replace(layout.delimiter.encode(), b"")
        empty_lines = empty_lines[
            [bool(lines[at].strip(blanks)) for at in (empty_lines - first_line).tolist()]
        ]
    return columns, places[is_record], empty_lines, first_line + int(n_lines.sum())


def _filled_rows(columns: list[Any]) -> Array | None:
    """Return which rows have anything in them, or None if all do."""
    filled = np.zeros(len(columns[0]), bool)
    for cells in columns:
        filled |= pc.binary_length(pc.ascii_trim_whitespace(cells)).to_numpy() > 0
        if filled.all():
            return None
    return filled
