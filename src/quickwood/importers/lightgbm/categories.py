"""Tie the category lists of a training frame to their columns.

LightGBM stores one list for each category column of the frame, in order, but not which columns those were.
They need not be the columns that it split by category: an ordered category column is split as a number,
and a column of integers can be declared categorical. So a list may belong to any column that held nothing
but its codes, and the lists are tied only where that leaves one possibility.
"""

import math
import re
import reprlib

import numpy as np

from quickwood.errors import DamageError, ModelError
from quickwood.forest import Categories
from quickwood.forest.arrays import Array, expect
from quickwood.forest.categories import Category, category_of
from quickwood.importers.lightgbm.text import ModelText

MAX_PAIRINGS = 10**7  # Of a list with a column. Bounds the search's memory.
CODE = "[0-9]{1,10}"


def read_lists(
    lists: object, model: ModelText, names: tuple[str, ...]
) -> tuple[dict[int, Categories], tuple[Categories, ...]]:
    """Return the lists of `pandas_categorical` by column or, if the file leaves a doubt, in order."""
    if not isinstance(lists, list) or not all(isinstance(values, list) for values in lists):
        raise DamageError("'pandas_categorical' is not a list of lists")
    columns = _find_columns(list(map(len, lists)), model, len(names)) if lists else []
    if columns:
        return {at: _spelled(it, f"column {names[at]!r}") for at, it in zip(columns, lists, strict=True)}, ()
    return {}, tuple(_spelled(it, f"the frame's category column {at}") for at, it in enumerate(lists))


def _spelled(values: list[object], owner: str) -> Categories:
    spelled: dict[Category, None] = {}
    for value in values:
        category = category_of(tuple(value) if isinstance(value, list) else value)  # JSON has no tuples.
        if category is None or category in spelled:
            raise ModelError(
                f"{owner} has the category {reprlib.repr(value)}, which has no spelling of its own; "
                "train with text or numbers there"
            )
        spelled[category] = None
    return Categories(tuple(spelled), unseen="missing")


def _find_columns(sizes: list[int], model: ModelText, n_columns: int) -> list[int]:
    """Return the column of each list, or nothing if the file leaves a doubt."""
    summaries = model.header.text("feature_infos").split()
    expect(
        len(summaries) == n_columns, f"'feature_infos' has {len(summaries)} values for {n_columns} columns"
    )
    if len(sizes) * n_columns > MAX_PAIRINGS:
        return []
    greatest_code = np.array([_greatest_code(summary) for summary in summaries])[:, None]
    last_code = np.array(sizes) - 1
    fits = greatest_code <= last_code
    ways = _count_pairings(fits)
    if ways[-1, -1] != 1:
        return []
    columns: list[int] = []
    for column in reversed(range(n_columns)):
        last = len(sizes) - len(columns) - 1
        if last >= 0 and fits[column, last] and ways[column, last]:
            columns.insert(0, column)
    return columns


def _greatest_code(summary: str) -> float:
    """Return the greatest category code that a column held; infinity if it held anything but codes."""
    # A column is summed up as "[least:greatest]", as its categories joined by ":", or as "none" if unused.
    if summary.startswith("["):
        words = summary.strip("[]").split(":")
    else:  # Category -1 stands for the missing values.
        words = [word for word in summary.split(":") if word not in ("-1", "none")]
    return max(map(int, words), default=-1) if all(re.fullmatch(CODE, word) for word in words) else math.inf


def _count_pairings(fits: Array) -> Array:
    """Return at [i, j] how many ways, up to two, give the first j lists to the first i columns, in order."""
    n_columns, n_lists = fits.shape
    ways = np.zeros((n_columns + 1, n_lists + 1), np.uint8)
    ways[0, 0] = 1
    for column in range(n_columns):
        total = ways[column].copy()
        total[1:] += ways[column, :-1] * fits[column]
        ways[column + 1] = np.minimum(total, 2)
    return ways
