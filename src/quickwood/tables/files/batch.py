"""What the file readers take and give."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from quickwood.errors import InputError, OptionError
from quickwood.forest.arrays import Array

# From a file's column names, and those of them that are a pandas index, to the positions worth reading.
Choose = Callable[[list[str], Sequence[object]], Sequence[int]]


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """What the user said about a CSV file. None: work it out from the file and the model."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not re.fullmatch(r'(?!["\w])[\t -~]', self.delimiter):
            raise OptionError(f"--delimiter must be 'tab' or one punctuation mark, not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        try:
            codecs.lookup(self.encoding)
            "a".encode(self.encoding)
        except LookupError:
            raise OptionError(f"--encoding {self.encoding!r} is not a known text encoding") from None


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Consecutive rows of a file."""

    features: Any  # An Arrow table of the model's columns, in its order and under its names.
    kept: Sequence[Any]  # An Arrow column for each name that the caller asked to keep.
    places: Array  # Where each row is in the file, counted from 1.
    unit: str  # What `places` counts: "line" or "row".

    def part(self, span: slice) -> "Batch":
        rows = self.features.tocsr() if hasattr(self.features, "tocsr") else self.features  # After any steps.
        return replace(
            self, features=rows[span], kept=[cells[span] for cells in self.kept], places=self.places[span]
        )

    def placing_errors(self) -> AbstractContextManager[None]:
        return placing_errors(self.places, self.unit)


@dataclass(frozen=True, kw_only=True)
class WholeTable:
    """Every row of a file, in the file's own types."""

    table: Any
    places: Array
    unit: str
    weights: Array | None = None  # Of each row, if the file states any.
    notes: Sequence[str] = ()  # What was assumed, for the user to hear.
    # By position, for text columns that look meant as numbers: the cell that stands in the way.
    doubts: Mapping[int, str] = field(default_factory=dict)


@contextmanager
def placing_errors(places: Array, unit: str) -> Iterator[None]:
    """Restate an error about a row of a batch as one about a place in the file."""
    try:
        yield
    except InputError as error:
        if found := re.match(r"row (\d+)", str(error)):
            raise InputError(f"{unit} {places[int(found[1])]}{str(error)[found.end() :]}") from None
        raise
