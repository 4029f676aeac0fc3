"""The `OrdinalEncoder` that an estimator with `categorical_features` fits for itself.

It numbers each column's values in sorted order, and makes an unseen value missing. Here a set holds the
values themselves where they are numbers, so such a column needs no encoding at all. Any other column gets a
list, and its sets hold positions in that.
"""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Categories
from quickwood.forest.arrays import EXACT_INTEGERS, Array, expect, offsets_of, require
from quickwood.forest.categories import MISSING_TYPES, Category, category_of
from quickwood.forest.encoding import UNSEEN
from quickwood.importers.sklearn.conventions import label_of


@dataclass(frozen=True)
class Codes:
    """What the codes of some encoded columns stand for. Several encoders may share a column."""

    start: Array  # (n_encoded + 1,): each encoded column's slice of `member`
    member: Array  # What a set holds for each code, or NaN for the code of a gap.
    none_code: Array  # (n_encoded,): the code of None, which the encoder takes for a category; or -1
    lists: dict[int, Categories]  # By the user's column.


def categories_of(encoder: Any, n_columns: int) -> list[Array]:
    """Return the values of each of an encoder's columns, by code."""
    is_plain = (
        type(encoder).__name__ == "OrdinalEncoder"
        and not encoder._infrequent_enabled
        and encoder.handle_unknown == "use_encoded_value"
        and np.isnan([encoder.unknown_value, encoder.encoded_missing_value]).all()
    )
    require(is_plain, "the model encodes its categories in a way that quickwood does not know; upgrade it")
    expect(len(encoder.categories_) == n_columns, "the model's category lists do not match its columns")
    return list(encoder.categories_)


def read_codes(estimator: Any, encoded: Sequence[tuple[int, Array]], *, allows_missing: bool = True) -> Codes:
    """Take a column of the user's, and its values by code, for each encoded column."""
    by_column: dict[int, list[int]] = {}
    for position, (column, _) in enumerate(encoded):
        by_column.setdefault(column, []).append(position)
    start = offsets_of(np.array([len(known) for _, known in encoded], np.int64))
    codes = Codes(start, np.full(start[-1], np.nan), np.full(len(encoded), -1), {})
    for column, positions in sorted(by_column.items()):
        label = label_of(estimator, column)
        listed, members = _read_column(
            [encoded[position][1] for position in positions], label, allows_missing
        )
        if listed:
            codes.lists[column] = listed
        for position, own in zip(positions, members, strict=True):
            codes.member[start[position] : start[position + 1]] = own
            codes.none_code[position] = _none_code(encoded[position][1])
    return codes


def _read_column(
    encoded: list[Array], label: str, allows_missing: bool
) -> tuple[Categories | None, list[Array]]:
    """Return the column's list if it needs one, and for each encoder what a set holds for each code."""
    if all(map(_are_exact_floats, encoded)):
        return None, encoded
    spelled = [_spell(known, label) for known in encoded]
    values = tuple(dict.fromkeys(value for own in spelled for value in own if value is not None))
    has_none = any(_none_code(known) >= 0 for known in encoded)
    require(
        not has_none
        or all(own.count(None) == (_none_code(it) >= 0) for own, it in zip(spelled, encoded, strict=True)),
        f"{label} held both None and NaN in training, which scikit-learn takes for two categories; "
        "replace one with the other, as fillna(numpy.nan) does, and fit again",
    )
    if not has_none and all(map(_is_exact_float, values)):
        return None, [np.array(own, np.float64) for own in spelled]
    if has_none or not allows_missing:  # Missing cannot stand for an unseen value, so a code in no set does.
        require(UNSEEN not in values, f"{label} has the category {UNSEEN!r}, which is reserved; rename it")
        listed = Categories((UNSEEN, *values), unseen="first", numbers_are_codes=False)
    else:
        listed = Categories(values, unseen="missing", numbers_are_codes=False)
    position: dict[Category | None, int] = {value: code for code, value in enumerate(listed.values)}
    return listed, [np.array([position.get(value, np.nan) for value in own]) for own in spelled]


def _spell(known: Array, label: str) -> list[Category | None]:
    """Return the values as a model stores them, with None for a gap."""
    spelled = list(map(category_of, known))
    seen: dict[Category, Any] = {}
    for value, spelling in zip(known, spelled, strict=True):
        if spelling is None:
            if _is_gap(value):
                continue
            problem = f"the category {reprlib.repr(value)}, a {type(value).__name__}, which cannot be stored"
        elif seen.setdefault(spelling, value) is value:
            continue
        else:
            problem = f"the categories {seen[spelling]!r} and {value!r}, which would be stored as one"
        raise ModelError(f"{label} has {problem}; convert the column to text and fit again")
    return spelled


def _none_code(known: Array) -> int:
    """The encoder finds these by identity. NaN, and NumPy's NaT, are missing to it."""
    gaps = (code for code, value in enumerate(known) if _is_none(value))
    return next(gaps, -1) if known.dtype == object else -1


def _is_none(value: object) -> bool:
    return type(value).__name__ in MISSING_TYPES


def _is_gap(value: object) -> bool:
    return _is_none(value) or bool(value != value)


def _are_exact_floats(known: Array) -> bool:
    if known.dtype.kind in "iu":
        return bool(np.all(np.abs(known.astype(np.float64)) < EXACT_INTEGERS))
    return known.dtype.kind in "bf"


def _is_exact_float(value: Category) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and abs(value) < EXACT_INTEGERS
