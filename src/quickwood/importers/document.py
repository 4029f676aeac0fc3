"""Typed access to a model's JSON or UBJSON, so that a wrong or absent field is refused by name."""

import array
import json
import re
from collections.abc import Container, Iterable
from decimal import Decimal
from typing import Any, Self, TypeVar

import numpy as np

from quickwood.errors import DamageError, ModelError
from quickwood.forest.arrays import Array, expect

T = TypeVar("T")
is_count = re.compile("[0-9]{1,18}").fullmatch


def field_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def require_known(fields: Iterable[str], known: Container[str], owner: str) -> None:
    """Refuse a part of a model that has a field of unknown meaning, since it may decide predictions."""
    for field in fields:
        if field not in known:
            raise unknown_field(repr(field[:60]), owner)


def unknown_field(field: str, owner: str) -> ModelError:
    return ModelError(
        f"{owner} has the field {field}, which quickwood does not know and which could change predictions; "
        "upgrade quickwood, or train with an earlier release of the library"
    )


def decode(data: bytes, name: str) -> str:
    """Return a file's text. An editor may have added a byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelError(f"{name} is not UTF-8 text at byte {error.start}; save it as UTF-8") from None


class Section:
    """One JSON object of the model."""

    def __init__(self, fields: object, name: str) -> None:
        if not isinstance(fields, dict):
            raise DamageError(f"{name} is not a JSON object")
        self.fields: dict[str, Any] = fields
        self.name = name

    @classmethod
    def parse(cls, data: bytes | str, name: str = "the model") -> Self:
        text = decode(data, name) if isinstance(data, bytes) else data
        try:
            fields = json.loads(text)
        except ValueError as error:
            raise DamageError(f"the JSON is damaged or truncated: {error}") from None
        except RecursionError:
            raise DamageError("the JSON is damaged: it is nested too deeply") from None
        return cls(fields, name)

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def only(self, known: Container[str]) -> Self:
        """Return the section, unless it has other fields than these."""
        require_known(self.fields, known, self.name)
        return self

    def section(self, key: str) -> "Section":
        return Section(self._get(key, dict, "a JSON object"), key)

    def sections(self, key: str, item_name: str) -> list["Section"]:
        return [Section(item, f"{item_name} {index}") for index, item in enumerate(self.items(key))]

    def text(self, key: str) -> str:
        return self._get(key, str, "text")

    def texts(self, key: str) -> tuple[str, ...]:
        items = self.items(key)
        expect(all(isinstance(item, str) for item in items), self._is_not(key, "a list of text"))
        return tuple(items)

    def count(self, key: str) -> int:
        """Read a parameter. XGBoost stores them all as text."""
        text = self.text(key)
        if not is_count(text):
            raise DamageError(self._is_not(key, "a whole number"))
        return int(text)

    def integer(self, key: str) -> int:
        value = self._get(key, int, "a whole number")
        if abs(value) >= 2**63:
            raise DamageError(self._is_not(key, "a whole number of 64 bits"))
        return value

    def number(self, key: str) -> float:
        return float(Section({key: [self.fields.get(key)]}, self.name)._numbers(key, "d", "a number")[0])

    def items(self, key: str) -> list[Any]:
        return self._get(key, list, "a list")

    def integers(self, key: str) -> Array:
        return self._numbers(key, "q", "a list of whole numbers")

    def floats(self, key: str) -> Array:
        """Read a list as float64, for `to_float32`."""
        return self._numbers(key, "d", "a list of numbers")

    def _numbers(self, key: str, type_code: str, expected: str) -> Array:
        values = self.fields.get(key)
        if isinstance(values, np.ndarray) and np.can_cast(values.dtype, type_code):
            return values.astype(type_code)
        try:
            # Unlike NumPy, `array` refuses text, nested lists and fractions where integers belong.
            return np.asarray(array.array(type_code, self._get(key, list, expected)))
        except (TypeError, OverflowError):
            raise DamageError(self._is_not(key, expected)) from None

    def _get(self, key: str, kind: type[T], expected: str) -> T:
        if key not in self.fields:
            raise DamageError(f"{self.name} has no {key!r}")
        value = self.fields[key]
        if not isinstance(value, kind):
            raise DamageError(self._is_not(key, expected))
        return value

    def _is_not(self, key: str, expected: str) -> str:
        return f"{key!r} of {self.name} is not {expected}"


def to_float32(wide: Array) -> Array:
    """Return the float32 nearest to each short decimal that was parsed as float64.

    A decimal such as 7.038531e-26 lies so near the midpoint of two float32 values that its float64 is that
    midpoint, and rounding again would break a tie that the decimal does not have.
    """
    narrow = wide.astype(np.float32)
    if wide.dtype == np.float32:
        return narrow
    beyond = np.nextafter(narrow, np.where(wide > narrow, np.float32(np.inf), np.float32(-np.inf)))
    for index in np.flatnonzero(wide - narrow == beyond - wide):
        midpoint = float(wide[index])
        if (written := Decimal(repr(midpoint))) != midpoint:
            narrow[index] = (max if written > midpoint else min)(narrow[index], beyond[index])
    return narrow
