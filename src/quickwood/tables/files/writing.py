"""Writing Arrow tables as CSV or Parquet, a batch at a time."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from pyarrow import types

from quickwood.errors import InputError, OptionError

# A spreadsheet runs a cell that starts with one of these, unless the cell is simply a number.
FORMULA = r"^(?s:[=+\-@\t\r].)"
SIGNED_NUMBER = r"^(?i:[+-]((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf))$"
ROW_GROUP_BYTES = 2**23

Write = Callable[[Any], None]


def check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(
            f"the output would have two columns named {repeated[0]!r}; "
            "rename one in the input, or do not keep it"
        )


@contextmanager
def table_writer(file: IO[bytes], name: Path | None) -> Iterator[Write]:
    """Yield a function that appends a table to `file`, in the format that `name` ends with."""
    suffix = "" if name is None else name.suffix.lower()
    with ExitStack() as stack:
        if suffix in (".parquet", ".pq"):
            yield stack.enter_context(_parquet_writer(file))
        elif suffix == ".gz":
            yield _csv_writer(stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        else:
            yield _csv_writer(file)


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    writer: Any = None
    waiting: list[Any] = []  # Batches are small, and each row group adds to a footer that stays in memory.

    def write(table: Any) -> None:
        nonlocal writer
        writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(file, table.schema))
        waiting.append(table)
        if sum(part.nbytes for part in waiting) >= ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    with ExitStack() as stack:
        yield write
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _csv_writer(file: Any) -> Write:
    """Arrow's own writer quotes every cell of text or none, so the cells are joined here."""
    needs_header = True

    def write(table: Any) -> None:
        nonlocal needs_header
        if needs_header:
            file.write(",".join(_escaped(pa.array(table.column_names)).to_pylist()).encode() + b"\n")
            needs_header = False
        if table.num_rows:
            cells = [_as_text(*named) for named in zip(table.column_names, table.columns, strict=True)]
            gap = '""' if len(cells) == 1 else ""  # Readers skip a blank line.
            rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace", null_replacement=gap)
            rows = rows.combine_chunks()
            lines = pa.ListArray.from_arrays(np.array([0, len(rows)], np.int32), rows)
            file.write(pc.binary_join(lines, "\n")[0].as_buffer())
            file.write(b"\n")

    return write


def _as_text(name: str, cells: Any) -> Any:
    kind = cells.type
    if types.is_floating(kind):
        # Widened first, so that the text gives the same number whether it is read as float32 or float64.
        return cells.cast(pa.float64()).cast(pa.string())
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"column {name!r} holds {kind}, which CSV cannot; write a .parquet file") from None
    return text if types.is_integer(kind) else _escaped(text)


def _escaped(text: Any) -> Any:
    """Return text as CSV cells: never a formula, and quoted where a reader might split it."""
    is_formula = pc.match_substring_regex(text, FORMULA)
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, SIGNED_NUMBER))
        text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    needs_quotes = pc.match_substring_regex(text, r'[",;\t\r\n]')
    if pc.any(needs_quotes).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(needs_quotes, quoted, text)
    return text
