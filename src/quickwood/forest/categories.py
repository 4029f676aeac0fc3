"""Categories of any type as the text and numbers that a model stores.

Training's categories and the input's pass through the same function, so values that are equal in Python, such
as a date as NumPy and as pandas hold it, get one spelling. It is pandas' own where that is unambiguous.
"""

import datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

Category: TypeAlias = str | int | float | bool
# By name, so that pandas is not imported.
MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})


def category_of(value: Any) -> Category | None:
    """Return a value as a model stores it, or None if it is missing or has no stable spelling."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        return None if np.isnat(value) else category_of(coarse.item()) if coarse == value else str(value)
    value = value.item() if isinstance(value, np.generic) else value
    kind = type(value).__name__
    if kind in MISSING_TYPES:
        return None
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, whatever a subclass prints.
    if isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float | Decimal | Fraction):
        return None if value != value else float(value) if isinstance(value, float) else _number(value)
    if isinstance(value, bytes):
        return _text(value)
    if isinstance(value, datetime.datetime):
        return _moment(value)
    if isinstance(value, datetime.timedelta):
        return _duration(value)
    if isinstance(value, datetime.date | datetime.time | Enum) or kind in ("Period", "UUID"):
        return str(value)
    if kind == "Interval":
        left, right = _part(value.left), _part(value.right)
        return f"{'[' if value.closed_left else '('}{left}, {right}{']' if value.closed_right else ')'}"
    if isinstance(value, tuple):
        parts = tuple(map(_part, value))
        return None if None in parts else str(parts)
    return None


def _number(value: Any) -> int | float:
    return int(value) if float(value).is_integer() and value == int(value) else float(value)


def _part(value: Any) -> Category | None:
    """Within text, 10.0 must be spelled as 10 is."""
    part = category_of(value)
    return _number(part) if isinstance(part, float) else part


def _text(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def _moment(value: datetime.datetime) -> str:
    in_utc = value.astimezone(datetime.UTC) if value.tzinfo else value
    return in_utc.isoformat(" ").removesuffix(" 00:00:00")


def _duration(value: datetime.timedelta) -> str:
    minutes, seconds = divmod(value.seconds, 60)
    fraction = f".{value.microseconds:06}{getattr(value, 'nanoseconds', 0):03}".rstrip("0").rstrip(".")
    clock = f" {minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"
    return f"{value.days} days{clock}".removesuffix(" 00:00:00")
