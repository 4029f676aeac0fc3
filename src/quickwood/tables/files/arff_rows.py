"""Splitting ARFF text into tokens, and its data lines into the cells of each attribute.

As in Weka, commas and white space both separate, `%` starts a comment, and either quote encloses text with
backslash escapes. Arrow splits the ordinary lines, which have one comma between cells and nothing else of
note. Sparse rows, weights and the rest go through the full tokeniser. It is by hand, since an ARFF library
would be one more dependency.
"""

import math
import re
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickwood.errors import InputError
from quickwood.forest.arrays import Array

WORD = r"""[^\x00-\x20,%'"{}]+"""
TOKEN = re.compile(rf"""{WORD}|'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|%.*|[{{}}'"]""")
PLAIN_CELL = rf"""[ \t]*(?:{WORD}|'[^'\\,]*'|"[^"\\,]*")[ \t]*"""
PLAIN_LINE = rf"^{PLAIN_CELL}(?:,{PLAIN_CELL})*$"
ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
MISSING = "?"  # But '?' in quotes is text.

# Sparse rows grow when they are filled in, so a chunk of text may give several blocks.
BLOCK_CELLS = 2**22
LEAST_BLOCK_ROWS = 256


def tokens_of(line: str, number: int) -> list[str]:
    """Return a line's words, quoted texts and braces, as they are written."""
    tokens: list[str] = TOKEN.findall(line)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    if "'" in tokens or '"' in tokens:
        raise InputError(f"line {number} has a quote that is never closed: {reprlib.repr(line.strip())}")
    return tokens


def unquoted(token: str) -> str:
    return ESCAPE.sub(_unescaped, token[1:-1]) if token[0] in "'\"" else token


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 8)) if found[1][0] in "01234567" else CONTROLS.get(found[1], found[1])


@dataclass(frozen=True, kw_only=True)
class Block:
    """Consecutive rows, as tokens."""

    tokens: Any  # An Arrow array of text, still quoted, with nulls for missing values.
    cells: Array  # (n_attributes, n_rows): positions in `tokens`.
    places: Array  # The line of each row.
    weights: Array  # NaN where a row states none.

    def column(self, attribute: int) -> Any:
        return self.tokens.take(self.cells[attribute])


def split_rows(lines: list[str], first_line: int, omitted: Sequence[str]) -> Iterator[Block]:
    """Yield at least one block. `omitted` has the token that a sparse row implies for each attribute."""
    width = len(omitted)
    step = max(BLOCK_CELLS // width, LEAST_BLOCK_ROWS)
    for begin in range(0, max(len(lines), 1), step):
        yield _block(lines[begin : begin + step], first_line + begin, omitted)


def _block(lines: list[str], first_line: int, omitted: Sequence[str]) -> Block:
    width = len(omitted)
    is_row, plain_tokens = _split_plain(pa.array(lines, pa.string()), width)
    cells = np.empty((len(lines), width), np.int32)
    cells[is_row] = np.arange(len(plain_tokens), dtype=np.int32).reshape(-1, width)
    weights = np.full(len(lines), np.nan)
    others = list(omitted)
    implied = np.arange(len(plain_tokens), len(plain_tokens) + width, dtype=np.int32)
    for at in np.flatnonzero(~is_row).tolist():
        if not (tokens := tokens_of(lines[at], first_line + at)):
            continue
        try:
            attributes, values, weights[at] = _parse(tokens, width)
        except InputError as error:
            raise InputError(f"line {first_line + at} {error}: {reprlib.repr(lines[at].strip())}") from None
        start = len(plain_tokens) + len(others)
        is_row[at], cells[at] = True, implied
        cells[at, attributes] = np.arange(start, start + len(values))
        others += values
    written = pa.concat_arrays([plain_tokens, pa.array(others, pa.string())])
    return Block(
        tokens=pc.if_else(pc.equal(written, MISSING), None, written),
        cells=np.ascontiguousarray(cells[is_row].T),
        places=first_line + np.flatnonzero(is_row),
        weights=weights[is_row],
    )


def _split_plain(lines: Any, width: int) -> tuple[Array, Any]:
    """Return which lines are ordinary rows, and the tokens of those."""
    is_plain = pc.match_substring_regex(lines, PLAIN_LINE).to_numpy(zero_copy_only=False).copy()
    rows = pc.split_pattern(lines.filter(pa.array(is_plain)), ",")
    fits = pc.list_value_length(rows).to_numpy() == width
    is_plain[is_plain] = fits
    return is_plain, pc.ascii_trim((rows if fits.all() else rows.filter(pa.array(fits))).flatten(), " \t")


def _parse(tokens: list[str], width: int) -> tuple[slice | list[int], list[str], float]:
    """Return the attributes that a row gives, their tokens and its weight. Errors complete "line 7 ..."."""
    weight = math.nan
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        tokens, weight = tokens[:-3], _weight(tokens[-2])
    is_sparse = tokens[0] == "{"
    if is_sparse and tokens[-1] != "}":
        raise InputError("starts a sparse row, and does not end with its closing brace")
    tokens = tokens[1:-1] if is_sparse else tokens
    if "{" in tokens or "}" in tokens:
        raise InputError("has a brace that is out of place; put such a value in quotes")
    if is_sparse:
        return _indices(tokens, width), tokens[1::2], weight
    if len(tokens) != width:
        advice = (
            "one with a space or a comma needs quotes" if len(tokens) > width else "? marks a missing one"
        )
        raise InputError(f"should have {width} values, and has {len(tokens)} ({advice})")
    return slice(None), tokens, weight


def _indices(tokens: list[str], width: int) -> list[int]:
    try:
        indices = list(map(int, tokens[::2]))
    except ValueError:
        indices = []
    if 2 * len(indices) != len(tokens):
        raise InputError("is a sparse row, so it should hold pairs of an index and a value")
    if indices != sorted(set(indices)):
        raise InputError("is a sparse row whose indices do not ascend")
    if indices and (indices[0] < 0 or indices[-1] >= width):
        raise InputError(f"has an index outside 0 to {width - 1}")
    return indices


def _weight(token: str) -> float:
    try:
        weight = float(unquoted(token))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"has the weight {reprlib.repr(token)}, which is not a number of 0 or more")
    return weight
