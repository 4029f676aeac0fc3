"""An ARFF file's attributes: their declarations, and how each turns tokens into an Arrow column."""

import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickwood.errors import InputError, NotANumberError, at_row
from quickwood.tables.files.arff_dates import ISO_8601, DatePattern
from quickwood.tables.files.arff_rows import MISSING, tokens_of, unquoted
from quickwood.tables.files.csv_cells import first_failure, without_nan

OPENING = re.compile(r"\s*@(relation|attribute)(?![^\s'\"])", re.IGNORECASE)
IMPLIED_DATE = "{}"  # No token is spelled so.


@dataclass(frozen=True)
class Attribute:
    """A string attribute, and the base of the others. Errors number the rows within `cells`."""

    name: str

    @property
    def omitted(self) -> str:
        """The token that a sparse row implies."""
        return MISSING

    def read(self, cells: Any) -> Any:
        return self._translate(cells, unquoted, pa.string(), "")

    def _translate(self, cells: Any, translate: Callable[[str], Any], kind: Any, objection: str) -> Any:
        """Translate each distinct token once. None refuses it."""
        encoded = cells.dictionary_encode()
        values = list(map(translate, encoded.dictionary.to_pylist()))
        if None in values:
            row = pc.index(encoded.indices, values.index(None)).as_py()
            raise InputError(self._describe(cells, row, objection))
        return pa.array(values, kind).take(encoded.indices)

    def _describe(self, cells: Any, row: int, objection: str) -> str:
        cell = reprlib.repr(unquoted(cells[row].as_py()))
        return at_row(row) + f", column {self.name!r} holds {cell}, which is {objection}"


@dataclass(frozen=True)
class Numeric(Attribute):
    @property
    def omitted(self) -> str:
        return "0"

    def read(self, cells: Any) -> Any:
        with suppress(pa.ArrowInvalid):
            return without_nan(cells.cast(pa.float64()))
        text = pc.ascii_trim_whitespace(super().read(cells))
        with suppress(pa.ArrowInvalid):
            return without_nan(text.cast(pa.float64()))
        row = first_failure(text, pa.float64())
        raise NotANumberError(self._describe(cells, row, "not a number"), f"column {self.name!r}")


@dataclass(frozen=True)
class Nominal(Attribute):
    values: tuple[str, ...]

    @property
    def omitted(self) -> str:
        return "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", self.values[0])) if self.values else MISSING

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}

    @cached_property
    def _dictionary(self) -> Any:
        return pa.array(self.values, pa.string())

    def read(self, cells: Any) -> Any:
        kind = pa.from_numpy_dtype(np.min_scalar_type(-1 - len(self.values)))
        objection = f"not among its declared values: {reprlib.repr(list(self.values[:7]))}"
        codes = self._translate(cells, lambda token: self._codes.get(unquoted(token)), kind, objection)
        return pa.DictionaryArray.from_arrays(codes, self._dictionary)


@dataclass(frozen=True)
class Date(Attribute):
    pattern: str

    @property
    def omitted(self) -> str:
        return IMPLIED_DATE

    def read(self, cells: Any) -> Any:
        pattern = DatePattern(self.pattern, f"column {self.name!r}")
        return self._translate(
            cells,
            lambda token: 0 if token == IMPLIED_DATE else pattern.milliseconds(unquoted(token)),
            pa.timestamp("ms", "UTC" if pattern.has_zone else None),
            f"not a date of the form {self.pattern!r}",
        )


@dataclass(frozen=True, kw_only=True)
class Header:
    attributes: list[Attribute]
    data_line: int  # The number of the line that says @data.
    rest_of_line: str  # The first row may follow on it.


def is_comment(line: str) -> bool:
    """Whether ARFF sees nothing on this line."""
    return line.lstrip()[:1] in ("", "%")


def read_header(lines: Iterable[str]) -> Header:
    """Take lines up to and with @data."""
    attributes: dict[str, Attribute] = {}
    for number, line in enumerate(lines, 1):
        if line.lstrip().lower().startswith("@relation") or not (tokens := tokens_of(line, number)):
            continue
        keyword = tokens[0].lower()
        if keyword == "@data":
            if not attributes:
                raise InputError(f"line {number} starts the data, and no @attribute comes before it")
            rest = line.partition(tokens[0])[2].rstrip("\r\n")
            return Header(attributes=list(attributes.values()), data_line=number, rest_of_line=rest)
        if keyword != "@attribute":
            raise InputError(f"line {number} should be @attribute or @data: {reprlib.repr(line.strip())}")
        attribute = _declared(tokens[1:], number)
        if attributes.setdefault(attribute.name, attribute) is not attribute:
            raise InputError(
                f"line {number} declares a second attribute named {attribute.name!r}; rename one"
            )
    raise InputError("the ARFF file ends before its @data line; copy it again")


def _declared(tokens: list[str], number: int) -> Attribute:
    if len(tokens) < 2 or tokens[0] in ("{", "}"):
        raise InputError(f"line {number} should give an attribute's name and then its type")
    name, kind, rest = unquoted(tokens[0]), unquoted(tokens[1]).lower(), tokens[2:]
    where = f"line {number}, attribute {name!r}"
    if kind in ("numeric", "real", "integer"):
        return Numeric(name)
    if kind == "string":
        return Attribute(name)
    if kind == "date":
        return Date(name, unquoted(rest[0]) if rest and rest[0] != "{" else ISO_8601)
    if kind == "relational":
        raise InputError(f"{where} is relational, which is not supported; flatten it to plain attributes")
    if kind != "{":
        raise InputError(
            f"{where} has the type {reprlib.repr(tokens[1])}, not numeric, string, date or values in braces; "
            "a name with a space needs quotes"
        )
    if "}" not in rest:
        raise InputError(f"{where} has no brace at the end of its values, which must be on one line")
    values = tuple(map(unquoted, rest[: rest.index("}")]))
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"{where} declares {repeated[0]!r} twice; a value with a space needs quotes")
    return Nominal(name, values)
