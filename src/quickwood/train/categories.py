"""Which columns are nominal, and the categories of each."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import narwhals
import numpy as np

from quickwood.errors import InputError, OptionError, option
from quickwood.forest import Categories
from quickwood.forest.categories import MISSING_TYPES, Category, category_of
from quickwood.train.cells import spans

NOMINAL_TYPES = (narwhals.String, narwhals.Categorical, narwhals.Enum, narwhals.Object)
CHOSEN = option("categorical_features")


def names_no_column(categorical_features: Any) -> bool:
    """A frame's category columns are nominal whatever is chosen, so "from_dtype" adds nothing."""
    return categorical_features is None or (
        isinstance(categorical_features, str) and categorical_features == "from_dtype"
    )


def chosen_columns(chosen: Any, names: Sequence[str] | None, n_columns: int) -> set[int]:
    if names_no_column(chosen):
        return set()
    if isinstance(chosen, str) or not np.iterable(chosen):
        raise OptionError(CHOSEN + f" must be 'from_dtype' or a list of names or positions, not {chosen!r}")
    listed = list(chosen)
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if len(listed) != n_columns:
            raise OptionError(CHOSEN + f" has {len(listed)} flags for {n_columns} columns; give one for each")
        return set(np.flatnonzero(listed).tolist())
    positions = {name: column for column, name in enumerate(names or ())}
    for item in listed:
        if not (0 <= int(item) < n_columns if isinstance(item, Integral) else item in positions):
            raise OptionError(
                CHOSEN + f" names {item!r}, which is not a column; give a column's name or position"
            )
    return {int(item) if isinstance(item, Integral) else positions[item] for item in listed}


def has_nominal_type(series: Any) -> bool:
    """pandas' `object` column around numbers, which `None` for missing brings about, is not nominal."""
    if series.dtype == narwhals.Object:
        return any(isinstance(cell, str) for cell in _cells_of(series))
    return isinstance(series.dtype, NOMINAL_TYPES)


def categories_of(column: Any, label: str) -> Categories:
    """List the categories of a Narwhals series or a 1-D array."""
    values, is_respelled = set[Category](), False
    for cell in _cells_of(column):
        if (value := cell if type(cell) is str else category_of(cell)) is not None:
            values.add(value)
            is_respelled |= not isinstance(cell, str)
        elif type(cell).__name__ not in MISSING_TYPES and np.all(cell == cell):
            raise InputError(
                f"{label} has a category of type {type(cell).__name__}; turn them into text or numbers"
            )
    kinds = {isinstance(value, str) for value in values}
    if len(kinds) > 1:
        raise InputError(f"{label} mixes text and numbers; turn them all into text")
    listed = tuple(sorted(values))
    # Where the categories are intervals or dates, a number may be a value that was never put in one.
    is_text = kinds == {True} and not is_respelled
    takes_codes = is_text and not _has_other_numbers(listed) and not _has_other_codes(column, listed)
    return Categories(listed, unseen="missing", numbers_are_codes=takes_codes)


def _cells_of(column: Any) -> Iterator[Any]:
    """Yield each value of a column, once or more."""
    for span in spans(len(column)):
        part = column[span]
        if isinstance(part, np.ndarray):
            yield from (part if part.dtype == object else np.unique(part)).tolist()
        else:
            yield from (part if part.dtype == narwhals.Object else part.unique()).to_list()


def _has_other_numbers(texts: Sequence[Category]) -> bool:
    """Among "1", "2" and "3+", the number 1 might mean the first or, as a code, the second."""
    for code, text in enumerate(texts):
        with suppress(ValueError):
            if math.isfinite(number := float(text)) and number != code:
                return True
    return False


def _has_other_codes(column: Any, listed: tuple[Category, ...]) -> bool:
    """Whether the column's own type numbers its categories otherwise, as in "low", "mid" and "high"."""
    if isinstance(column, np.ndarray):
        return False
    if isinstance(column.dtype, narwhals.Enum):
        declared = list(column.dtype.categories)
    elif isinstance(column.dtype, narwhals.Categorical) and not column.implementation.is_polars():
        own = getattr(getattr(column.to_native(), "dtype", None), "categories", None)  # pandas' list.
        declared = column.to_arrow().dictionary.to_pylist() if own is None else own.tolist()
    else:  # Polars' other categories have no fixed codes.
        return False
    return tuple(map(category_of, declared[: len(listed)])) != listed
