"""Stage one: how a user's columns become the features that the trees test.

A *column* is what the user passes. A *feature* is a column read under one rule, so a column may give
several. A value passes through these steps in order: rounding to float32, `missing_value`, `zero_band`,
and its feature's rule. Derived columns (see `lookups`) are numbered on from the user's.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from quickwood.forest.arrays import Array, expect, freeze, owners_of, require_within
from quickwood.forest.categories import Category
from quickwood.forest.lookups import Lookup, Part, parts_of

MAX_COLUMNS = 2**31 - 1
NUMERAL = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)\s*")

# In a list of categories, these stand for any value that is not listed, and for None.
UNSEEN, NONE = "<unseen>", "<none>"

CategoryNumbers: TypeAlias = Literal["source", "unstated", "codes", "values"]


class FeatureRule(IntEnum):
    """What is done to a column's value before a tree sees it."""

    PLAIN = 0
    ZERO_IS_MISSING = 1  # Anything within the zero band is missing.
    FLOORED = 2  # For category sets only: -0.5 is category -1.
    TRUNCATED = 3  # For category sets only: -0.5 is category 0.


@dataclass(frozen=True)
class Categories:
    """The values that a column had in training. The trees see `values[i]` as the number i."""

    values: tuple[Category, ...]
    # "first": it counts as `values[0]`. "hash": nothing is listed, and look-ups take the hash.
    # "keep", which no forest has: a pipeline's steps decide. Unhashed and with no values, it is free text.
    unseen: Literal["missing", "refuse", "first", "hash", "keep"]
    numbers_are_codes: bool = True  # Whether a numeric array holds positions in `values`, not values.
    hashed: bool = False  # `values` are the hashes (see `city_hash`) of text, and of integers as text.
    # scikit-learn's steps tell None from NaN. This is the code of a None in an array or column of objects.
    none_code: int | None = None
    nulls_are_none: bool = False  # Training's gaps were None, so a record's None and a null get that code.

    def __post_init__(self) -> None:
        has_code = self.none_code is not None and 0 <= self.none_code < len(self.values)
        expect(has_code or (self.none_code is None and not self.nulls_are_none), "None has no category code")
        if self.hashed or self.unseen == "hash":
            listed = all(type(value) is int for value in self.values) and not self.numbers_are_codes
            expect(self.hashed and listed, "a column's hashed categories are damaged")

    @cached_property
    def real_values(self) -> tuple[Category, ...]:
        """Those that are no placeholders."""
        return tuple(value for value in self.values if value not in (UNSEEN, NONE))

    @cached_property
    def values_look_like_codes(self) -> bool:
        """Whether a number could be taken either way, as 1 could among 1, 2 and 3, or among "1" and "2"."""
        return not self.hashed and any(
            (float(value) if isinstance(value, str) else value) != code
            for code, value in enumerate(self.values)
            if not isinstance(value, str) or NUMERAL.fullmatch(value)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding:
    """The columns of a model, and its source's habits in reading them."""

    n_columns: int
    feature_column: Array  # int32 (n_features,)
    feature_rule: Array  # uint8 (n_features,), of FeatureRule
    names: tuple[str, ...] | None = None
    spaces_are_underscores: bool = False  # The source stored "a b" as "a_b".
    # Columns that a pipeline drops. They may hold anything, and rows with names may leave them out.
    ignored_columns: tuple[int, ...] = ()

    categories: Mapping[int, Categories] = field(default_factory=dict)  # By column.
    # Lists that the source ties to no column: the i-th belongs to a frame's i-th category column.
    positional_categories: tuple[Categories, ...] = ()
    # How a frame's category column is read where the model has no list for it.
    unlisted_categories: Literal["values", "codes", "refuse"] = "values"
    # Columns that held a frame's categories in training, where the source kept only their codes.
    forgotten_categories: tuple[int, ...] = ()
    # Columns for which several forests had different codes, so that an array's numbers have no one meaning.
    merged_categories: tuple[int, ...] = ()
    # What a number means in a category column of an array. "source": what it does to the source, as each
    # list says. "unstated": the same, but rows that could be meant another way are refused.
    category_numbers: CategoryNumbers = "source"

    rounds_to_float32: bool = False
    integer_arrays_are_float32: bool = False  # Even though float64 arrays keep their precision.
    missing_value: float = math.nan  # Missing as well as NaN; compared in the input's precision.
    zero_band: float = 0.0  # A dense value no further than this from zero is zero.
    absent_entries: Literal["zero", "missing", "refuse"] = "zero"  # Of a sparse matrix.
    allows_missing: bool = True
    allows_infinity: bool = True
    lookups: tuple[Lookup, ...] = ()

    def __post_init__(self) -> None:
        expect(0 < self.n_columns <= MAX_COLUMNS, f"the model claims {self.n_columns} columns")
        freeze(self, "feature_column", np.int32, (None,))
        freeze(self, "feature_rule", np.uint8, (self.n_features,))
        require_within(self.feature_column, 0, self.n_columns + self.n_derived, "column")
        require_within(self.feature_rule, 0, len(FeatureRule), "feature rule")
        require_within(np.array(list(self.categories)), 0, self.n_columns, "category column")
        require_within(np.array(self.forgotten_categories), 0, self.n_columns, "category column")
        require_within(np.array(self.merged_categories), 0, self.n_columns, "category column")
        require_within(np.array(self.ignored_columns), 0, self.n_columns, "ignored column")
        expect(0 <= self.zero_band < 1, f"the model's zero band is {self.zero_band}")
        if self.names is not None:
            n_names = len(self.names)
            expect(n_names == self.n_columns, f"the model has {n_names} names for {self.n_columns} columns")
        if any(known.hashed for known in self.categories.values()):
            expect(self.absent_entries == "refuse", "hashed categories cannot be sparse")
        if self.lookups or (self.hash_columns and self.n_features):
            self._check_lookups()

    def _check_lookups(self) -> None:
        is_plain = self.rounds_to_float32 and self.allows_missing and self.allows_infinity
        is_whole = (
            self.lookups and self.hash_columns and not np.isin(self.feature_column, self.hash_columns).any()
        )
        expect(is_plain and is_whole and not self.zero_band, "the model's look-ups do not suit its columns")
        for lookup in self.lookups:
            require_within(lookup.part_column, 0, self.n_columns, "column")

    @cached_property
    def valued_columns(self) -> list[int]:
        """The columns that are looked up by value even in a numeric array."""
        stated = {"codes": False, "values": True}.get(self.category_numbers)
        return [
            column
            for column, known in self.categories.items()
            if known.hashed or (not known.numbers_are_codes if stated is None else stated)
        ]

    @cached_property
    def hash_columns(self) -> list[int]:
        """The columns whose cells reach the back end as hashes, which float32 cannot hold."""
        return sorted(column for column, known in self.categories.items() if known.unseen == "hash")

    def known_hashes(self, column: int) -> Array:
        """Return, ascending, the hashes that the trees tell apart in a column by itself."""
        tabulated = [
            parts_of(table.keys)
            for table in self.lookups
            if table.part_column.tolist() == [column] and table.part_kind[0] == Part.HASH
        ]
        return np.unique(np.concatenate([np.array(self.categories[column].values, np.int64), *tabulated]))

    @cached_property
    def _lookup_of_derived(self) -> Array:
        return owners_of(np.array([lookup.width for lookup in self.lookups], np.int64))

    @property
    def n_derived(self) -> int:
        return len(self._lookup_of_derived)

    def sources_of(self, column: int) -> Array:
        """Return the user's columns that a column comes from: itself, unless it is derived."""
        if column < self.n_columns:
            return np.array([column])
        return np.unique(self.lookups[self._lookup_of_derived[column - self.n_columns]].part_column)

    @property
    def n_features(self) -> int:
        return len(self.feature_column)

    def describe_column(self, column: int) -> str:
        """Return the column as an error message names it."""
        return f"column {self.names[column]!r}" if self.names else f"column {column}"
