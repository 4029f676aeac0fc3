"""The types of value in a .qwf header: how each becomes JSON, and is checked on the way back.

Bulk data stays out of the JSON. It is appended to a list of arrays, and the header holds its position.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest.arrays import Array, expect, require

# NumPy's codes without a byte order. Widths are bounded, and long double is left out as not portable.
FIXED_WIDTH = re.compile(r"b1|[iu][1248]|f[248]|[US][1-9][0-9]{0,3}|[Mm]8\[[0-9]{0,4}[a-zA-Z]{1,2}\]")
NOT_FINITE = ("nan", "inf", "-inf")


def of_type(stored: Any, kind: type, where: str) -> Any:
    expect(type(stored) is kind, f"{where} has the wrong type")
    return stored


def refuse_unknown(stored: Mapping[str, Any], known: Any, where: str) -> None:
    """Ignoring a field that a later release added could give wrong answers."""
    for name in stored:
        require(name in known, f"the .qwf data has {name[:40]!r} in {where}, which needs a newer quickwood")


@dataclass(frozen=True)
class Codec:
    write: Callable[[Any, list[Array]], Any]  # (value, the arrays so far) -> JSON
    read: Callable[[Any, dict[int, Array], str], Any]  # (JSON, the arrays not yet used, its path) -> value


def _plain(kind: type) -> Codec:
    return Codec(lambda value, _: kind(value), lambda stored, _, where: of_type(stored, kind, where))


BOOLEAN, INTEGER, TEXT = _plain(bool), _plain(int), _plain(str)
FLOAT = Codec(
    lambda value, _: float(value) if math.isfinite(value) else str(float(value)),
    lambda stored, _, where: float(stored) if stored in NOT_FINITE else of_type(stored, float, where),
)


def choice(options: Mapping[str, Any]) -> Codec:
    """One of several values, stored by name."""
    names = {value: name for name, value in options.items()}

    def read(stored: Any, _: dict[int, Array], where: str) -> Any:
        refuse_unknown({of_type(stored, str, where): None}, options, where)
        return options[stored]

    return Codec(lambda value, _: names[value], read)


def optional(inner: Codec) -> Codec:
    return Codec(
        lambda value, arrays: None if value is None else inner.write(value, arrays),
        lambda stored, arrays, where: None if stored is None else inner.read(stored, arrays, where),
    )


def sequence(item: Codec) -> Codec:
    return Codec(
        lambda values, arrays: [item.write(value, arrays) for value in values],
        lambda stored, arrays, where: tuple(
            item.read(one, arrays, where) for one in of_type(stored, list, where)
        ),
    )


def by_number(item: Codec) -> Codec:
    """A mapping whose keys are whole numbers."""

    def read(stored: Any, arrays: dict[int, Array], where: str) -> dict[int, Any]:
        numbered = all(re.fullmatch("0|[1-9][0-9]{0,9}", key) for key in of_type(stored, dict, where))
        expect(numbered, f"{where} has a key that is not a number")
        return {int(key): item.read(value, arrays, where) for key, value in stored.items()}

    return Codec(lambda items, arrays: {str(key): item.write(items[key], arrays) for key in items}, read)


def record(kind: type, /, **codecs: Codec) -> Codec:
    """A dataclass. A field that the file lacks, because it is older than the field, takes its default."""
    required = [field.name for field in fields(kind) if field.default is field.default_factory is MISSING]

    def write(value: Any, arrays: list[Array]) -> dict[str, Any]:
        return {name: codec.write(getattr(value, name), arrays) for name, codec in codecs.items()}

    def read(stored: Any, arrays: dict[int, Array], where: str) -> Any:
        refuse_unknown(of_type(stored, dict, where), codecs, where)
        for name in required:
            expect(name in stored, f"{where} lacks {name}")
        return kind(**{name: codecs[name].read(stored[name], arrays, f"{where}.{name}") for name in stored})

    return Codec(write, read)


def one_of(kinds: Mapping[str, tuple[type, dict[str, Codec]]]) -> Codec:
    """One of several dataclasses, as an object whose only key says which."""
    records = {name: record(kind, **codecs) for name, (kind, codecs) in kinds.items()}
    names = {kind: name for name, (kind, _) in kinds.items()}

    def read(stored: Any, arrays: dict[int, Array], where: str) -> Any:
        refuse_unknown(of_type(stored, dict, where), records, where)
        expect(len(stored) == 1, f"{where} must be of one kind")
        ((name, fields),) = stored.items()
        return records[name].read(fields, arrays, f"{where}.{name}")

    return Codec(lambda it, arrays: {names[type(it)]: records[names[type(it)]].write(it, arrays)}, read)


def code_of(dtype: np.dtype[Any]) -> str:
    code = dtype.kind if dtype.kind in "OT" else dtype.str[1:]
    require(
        dtype.kind in "OT" or FIXED_WIDTH.fullmatch(code),
        f"values of type {dtype} cannot be saved; train with text or numbers as labels",
    )
    return code


def dtype_of(code: Any, where: str) -> np.dtype[Any]:
    known = of_type(code, str, where) in ("O", "T") or FIXED_WIDTH.fullmatch(code)
    expect(known, f"{where} has an unknown element type")
    try:
        dtype: np.dtype[Any] = np.dtype(code)
    except TypeError:
        raise DamageError(f"{where} has an unknown element type") from None
    return dtype


DTYPE = Codec(lambda dtype, _: code_of(np.dtype(dtype)), lambda stored, _, where: dtype_of(stored, where))


def array(*codes: str) -> Codec:
    """An array whose element type is one of `codes`, or any of fixed width if there are none."""

    def write(values: Array, arrays: list[Array]) -> int:
        arrays.append(values)
        return len(arrays) - 1

    def read(stored: Any, arrays: dict[int, Array], where: str) -> Array:
        # An array serves one field, so that a small file cannot unfold into a large model.
        expect(of_type(stored, int, where) in arrays, f"{where} names an array that is absent or taken")
        values = arrays.pop(stored)
        expect(not codes or code_of(values.dtype) in codes, f"{where} has the wrong element type")
        return values

    return Codec(write, read)


_ANY_ARRAY = array()


def _write_scalar(value: Any, arrays: list[Array]) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if type(value) is bytes:
        return {"bytes": value.decode("latin-1")}
    require(
        isinstance(value, np.generic),
        f"a label or category of type {type(value).__name__} cannot be saved; "
        "train with text or numbers there",
    )
    return {"numpy": _ANY_ARRAY.write(np.array([value]), arrays)}


def _read_scalar(stored: Any, arrays: dict[int, Array], where: str) -> Any:
    match stored:
        case None | bool() | int() | float() | str():
            return stored
        case {"float": name}:
            return FLOAT.read(name, arrays, where)
        case {"bytes": str(text)} if max(text, default="") <= "\xff":
            return text.encode("latin-1")
        case {"numpy": position} if (values := _ANY_ARRAY.read(position, arrays, where)).shape == (1,):
            return values[0]
    raise DamageError(f"{where} holds something that is not a label or a category")


SCALARS = sequence(Codec(_write_scalar, _read_scalar))


def _write_labels(labels: Array, arrays: list[Array]) -> Any:
    if labels.dtype.kind in "OT":
        return {"dtype": code_of(labels.dtype), "values": SCALARS.write(labels, arrays)}
    return _ANY_ARRAY.write(labels, arrays)


def _read_labels(stored: Any, arrays: dict[int, Array], where: str) -> Any:
    match stored:
        case {"dtype": "O" | "T" as code, "values": values}:
            return np.array(SCALARS.read(values, arrays, where), dtype_of(code, where))
    return _ANY_ARRAY.read(stored, arrays, where)


LABEL_ARRAY = Codec(_write_labels, _read_labels)
