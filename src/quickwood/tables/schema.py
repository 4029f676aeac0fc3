"""The model's columns: finding them among the input's, and how each is read."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from quickwood.errors import CATEGORY_LISTS, InputError
from quickwood.forest import Ensemble
from quickwood.forest.arrays import FLOAT32, FLOAT64
from quickwood.forest.category_numbers import array_refusal, forgotten_columns
from quickwood.forest.narrow_marker import narrow_marker
from quickwood.tables.fields import CategoryField, Field, ForgottenField, IgnoredField
from quickwood.tables.hashed import HashedField

Positions: TypeAlias = Sequence[int | None]


class Schema:
    """What a model expects of a table. Whatever grows with the columns is built at first use."""

    def __init__(self, forest: Ensemble) -> None:
        self.forest = forest
        self.encoding = encoding = forest.encoding
        self.n_columns = encoding.n_columns
        self.names = None if encoding.names is None else list(encoding.names)
        # Rounding straight to float32 halves the copy, and rounds a large integer once, as the source does.
        self.dtype: np.dtype[Any] = (
            FLOAT32 if encoding.rounds_to_float32 and not encoding.lookups else FLOAT64
        )
        self.narrow_marker = narrow_marker(forest)
        self.refuses_doubts = encoding.category_numbers == "unstated"
        self.forgotten_columns = forgotten_columns(forest) if self.refuses_doubts else []
        self.has_categories = bool(
            encoding.categories or encoding.positional_categories or self.forgotten_columns
        )
        self.has_hashes = any(known.hashed for known in encoding.categories.values())
        self.valued_columns = encoding.valued_columns
        self.ignored_columns = frozenset(encoding.ignored_columns)
        self.supplied_columns: frozenset[int] = frozenset()  # Of those, the ones that a file's path gives.
        self.minds_all_integers = forest.minds_all_integers
        self.n_required = self.n_columns - (len(self.ignored_columns) if self.names else 0)
        self._tied_fields: dict[tuple[int, int], CategoryField] = {}  # By column and list.
        self._last_located: tuple[list[str], Positions] | None = None
        # An Arrow schema, with its dtypes if any is narrow. Asking Arrow for each type is slow.
        self.last_arrow_types: tuple[Any, list[np.dtype[Any]] | None] | None = None
        self._array_refusal = array_refusal(forest)

    @cached_property
    def category_fields(self) -> dict[int, CategoryField]:
        listed = sorted(self.encoding.categories.items())
        return {
            column: HashedField(self.forest, column, known)
            if known.hashed
            else CategoryField(self.encoding, column, known)
            for column, known in listed
            if column not in self.ignored_columns
        }

    @cached_property
    def fields(self) -> list[Field]:
        """How each column is read where categories come as values."""
        special: dict[int, Field] = {at: ForgottenField(self.encoding, at) for at in self.forgotten_columns}
        special |= self.category_fields | {at: IgnoredField(self.encoding, at) for at in self.ignored_columns}
        used = set(self.used_columns)
        return [
            special.get(at) or Field(self.encoding, at, is_used=at in used) for at in range(self.n_columns)
        ]

    @cached_property
    def array_fields(self) -> list[Field]:
        """How each column of a numeric array is read."""
        self.require_unambiguous_numbers()
        kept = self.ignored_columns.union(self.valued_columns)
        return [
            field if field.is_numeric or column in kept else Field(self.encoding, column)
            for column, field in enumerate(self.fields)
        ]

    @cached_property
    def has_text(self) -> bool:
        """Whether any column's categories are text."""
        lists = (*self.encoding.categories.values(), *self.encoding.positional_categories)
        return self.has_hashes or any(isinstance(value, str) for known in lists for value in known.values)

    @cached_property
    def tells_none_from_null(self) -> bool:
        lists = self.encoding.categories.values()
        return any(known.none_code is not None and not known.nulls_are_none for known in lists)

    @cached_property
    def used_columns(self) -> list[int]:
        return [int(column) for column in self.forest.used_columns]

    @cached_property
    def unused_columns(self) -> list[int]:
        return sorted(set(range(self.n_columns)).difference(self.used_columns))

    def dtype_for(self, given: np.dtype[Any]) -> np.dtype[Any]:
        """Return the float type that a numeric array or sparse matrix is read in."""
        if given.kind in "iu" and self.encoding.integer_arrays_are_float32:
            return FLOAT32
        return FLOAT32 if np.can_cast(given, FLOAT32) else self.dtype

    def fields_for(
        self,
        columns: Sequence[Any],
        is_category: Callable[[Any], bool],
        declared_categories: Callable[[Any], Iterable[Any]] = lambda _: (),
    ) -> list[Field]:
        """Return the fields of a table, giving its category columns the lists that belong to no column."""
        lists = self.encoding.positional_categories
        if not lists:
            return self.fields
        fields = list(self.fields)
        found = [at for at, field in enumerate(fields) if field.is_numeric and is_category(columns[at])]
        if len(found) != len(lists):
            raise self._untied(f"the input has {len(found)}")
        for column, known in zip(found, lists, strict=True):
            # Text shows that a column has categories. Numbers do so only with the very dtype of training.
            has_numbers = known.values_look_like_codes and not all(type(it) is str for it in known.values)
            is_in_doubt = self.refuses_doubts and has_numbers
            if is_in_doubt and tuple(declared_categories(columns[column])) != known.values:
                raise self._untied(f"{fields[column].label} does not list its categories as any of them did")
            if (column, id(known)) not in self._tied_fields:
                self._tied_fields[column, id(known)] = CategoryField(self.encoding, column, known)
            fields[column] = self._tied_fields[column, id(known)]
        return fields

    def _untied(self, problem: str) -> InputError:
        lists = [list(known.values) for known in self.encoding.positional_categories]
        return InputError(
            f"the model was trained on {len(lists)} category columns without recording which, and {problem}; "
            f"pass a frame with the column types of training, or give each of {reprlib.repr(lists)} to its "
            "column by compiling with " + CATEGORY_LISTS
        )

    def require_unambiguous_numbers(self) -> None:
        """Refuse input of nothing but numbers, where one could be a category's value or its code."""
        if self._array_refusal:
            raise InputError(self._array_refusal)

    def require_width(self, n_columns: int) -> None:
        if n_columns != self.n_columns:
            raise InputError(f"the input has {n_columns} columns; the model expects {self.n_columns}")

    def locate(self, labels: list[Any], *, loosely: bool = False) -> Positions:
        """Return where each of the model's columns is among these labels: a range if they are in order.

        An ignored column has None, whether or not it is there. Only a model without names requires it.
        `loosely` disregards letter case and spacing for a name that has no exact match.
        """
        if self.names is None or labels == self.names:
            self.require_width(len(labels))
            return self._in_order
        if loosely:
            return self._search(self.names, labels, loosely)
        if (last := self._last_located) is not None and last[0] == labels:
            return last[1]
        positions = self._search(self.names, labels, loosely)
        if all(type(label) is str for label in labels):  # 1 equals 1.0, which is spelled otherwise.
            self._last_located = list(labels), positions
        return positions

    def without_ignored(self, positions: Sequence[int]) -> Positions:
        """Return a position for each column as `locate` would."""
        if not self.ignored_columns:
            return positions
        return [None if column in self.ignored_columns else at for column, at in enumerate(positions)]

    def with_ignored(self, positions: Positions, labels: Sequence[Any]) -> Positions:
        """Add to what `locate` gave the ignored columns that are there. Their types still count."""
        if self.names is None:
            return range(self.n_columns)
        places = {label: at for at, label in enumerate(labels)}
        return [
            places.get(name) if at is None else at for name, at in zip(self.names, positions, strict=True)
        ]

    @cached_property
    def _in_order(self) -> Positions:
        return self.without_ignored(range(self.n_columns))

    def _search(self, names: list[str], labels: list[Any], loosely: bool) -> Positions:
        wanted = [name for column, name in enumerate(names) if column not in self.ignored_columns]
        spellings: list[Callable[[Any], str]] = [self._spelling, *([loose_name] if loosely else [])]
        positions: dict[str, int] = {}
        dropped = set(names).difference(wanted)  # "Age" must not loosely stand in for "age".
        for spell in spellings:
            taken = set(positions.values())
            free = (
                (at, spell(label))
                for at, label in enumerate(labels)
                if at not in taken and self._spelling(label) not in dropped
            )
            positions |= _match([name for name in wanted if name not in positions], free, spell)
        if absent := [name for name in wanted if name not in positions]:
            listed = ", ".join(map(repr, absent[:5])) + (f" and {len(absent) - 5} more" if absent[5:] else "")
            noun = "column" if len(absent) == 1 else "columns"
            raise InputError(f"the input is missing {noun} {listed}; it has {reprlib.repr(labels)}")
        if len(set(positions.values())) < len(wanted):
            raise InputError("the model has columns of one name, so pass them in the order of training")
        return self.without_ignored([positions.get(name, 0) for name in names])

    def _spelling(self, label: Any) -> str:
        """Return a label as the source would have stored it."""
        name = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
        return name.replace(" ", "_") if self.encoding.spaces_are_underscores else name


def loose_name(label: Any) -> str:
    """Return a name without the differences that people overlook: case, padding, space or underscore."""
    return " ".join(str(label).replace("_", " ").casefold().split())


def _match(
    names: list[str], labels: Iterable[tuple[int, str]], spell: Callable[[Any], str]
) -> dict[str, int]:
    places: dict[str, list[int]] = {}
    for at, label in labels:
        places.setdefault(label, []).append(at)
    found = {name: places[key] for name in names if (key := spell(name)) in places}
    for name, positions in found.items():
        if len(positions) > 1:
            raise InputError(f"the input has {len(positions)} columns named {name!r}; keep only one")
    return {name: positions[0] for name, positions in found.items()}
