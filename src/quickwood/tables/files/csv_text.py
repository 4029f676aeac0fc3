"""From an Arrow table to the text of CSV. Arrow's own writer quotes every cell of text or none."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from quickwood.errors import InputError

# A spreadsheet runs a cell that starts with one of these, unless the cell is simply a number.
FORMULA = r"^(?s:[=+\-@\t\r].)"
SIGNED_NUMBER = r"^(?i:[+-]((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf))$"


def header_of(names: list[str]) -> bytes:
    return ",".join(_escaped(pa.array(names)).to_pylist()).encode() + b"\n"


def lines_of(table: Any) -> list[Any]:
    """Return buffers that hold a line for each row."""
    if not table.num_rows:
        return []
    cells = [_as_text(*named) for named in zip(table.column_names, table.columns, strict=True)]
    gap = '""' if len(cells) == 1 else ""  # Readers skip a blank line.
    rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace", null_replacement=gap)
    lines = pa.ListArray.from_arrays(np.array([0, len(rows)], np.int32), rows.combine_chunks())
    return [pc.binary_join(lines, "\n")[0].as_buffer(), b"\n"]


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
