"""Which input columns hold text, and the list of categories of each.

A column whose categories are all numbers gets no list. It stays a number, and its table picks them out.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest import Categories
from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.forest.encoding import NONE, UNSEEN
from quickwood.importers.steps.flow import Traced, UncompiledStepError
from quickwood.importers.steps.operations import Encoder, Imputer
from quickwood.importers.steps.tabulating import Cells, evaluate


@dataclass(frozen=True)
class Listed:
    categories: Categories
    cells: Array  # Objects: what the steps are given for each code, for any other number, and for missing.
    refused: Array  # Which of those are refused, whatever the steps give.


def listed_columns(
    columns: Sequence[Traced], refuses_unseen: bool, doubted_none: Collection[int] = ()
) -> dict[int, Listed]:
    known: dict[int, dict[Any, None]] = {}
    markers: dict[int, Any] = {}
    for source, operation, position in dict.fromkeys(
        it for column in columns for it in _first_readers(column)
    ):
        if refuses_unseen and isinstance(operation, Encoder) and operation.omits_categories:
            raise UncompiledStepError("an encoder does not record all the categories of training")
        values = [it.item() if isinstance(it, np.generic) else it for it in operation.known_values(position)]
        known.setdefault(source, {}).update(dict.fromkeys(value for value in values if value == value))
        if isinstance(operation, Imputer) and isinstance(operation.marker, str):
            markers[source] = operation.marker
    words = {source: list(values) for source, values in known.items() if not all(map(_is_number, values))}
    if any(not known[source] for source in _untyped(columns)):
        raise UncompiledStepError("no step shows whether one of the columns holds text or numbers")
    for value in (value for values in words.values() for value in values):
        if not isinstance(value, str | int | float | None) or value in (UNSEEN, NONE):
            raise UncompiledStepError(
                f"a step has the category {value!r}, which a compiled model cannot list"
            )

    # What the steps make of an unseen value, of None and of NaN decides how each is read.
    probes, tried = np.array([UNSEEN, None, np.nan], object), dict[int, list[Cells]]()
    for column, cells in evaluate(
        (it for it in columns if it.source in words), dict.fromkeys(words, probes), 0
    ).items():
        tried.setdefault(column.source, []).append(cells)
    return {
        at: _listed(values, tried[at], markers.get(at), refuses_unseen, at in doubted_none)
        for at, values in words.items()
    }


def _first_readers(column: Traced) -> list[tuple[int, Encoder | Imputer, int]]:
    """Return the operations that see the input's own values, up to the first that replaces them all."""
    readers: list[tuple[int, Encoder | Imputer, int]] = []
    for link in column.chain:
        if isinstance(link.operation, Encoder | Imputer):
            readers.append((column.source, link.operation, link.position))
        if not isinstance(link.operation, Imputer) or link.operation.indicates:
            break
    return readers


def _untyped(columns: Sequence[Traced]) -> set[int]:
    """Return the input columns whose own values reach only steps that take any type."""
    typed: set[int] = set()
    for column in columns:
        readers = [operation for _, operation, _ in _first_readers(column)]
        is_replaced = bool(readers) and readers[-1].shape == "levels"
        if not (is_replaced and all(it.takes_any_type for it in readers)):
            typed.add(column.source)
    return {column.source for column in columns} - typed


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < EXACT_INTEGERS)


def _listed(
    known: list[Any], tried: list[Cells], marker: str | None, refuses_unseen: bool, doubts_none: bool
) -> Listed:
    is_refused = np.any([cells.refused for cells in tried], axis=0)
    unseen, none, missing = np.array([cells.values for cells in tried], np.float64).T
    refuses = refuses_unseen or bool(is_refused[0])
    values = [UNSEEN] * (not refuses) + [value for value in known if value is not None]
    # A record's None means that a value is missing, so it becomes whatever meant that in training.
    gap = NONE if None in known else marker
    is_missing = is_refused[1] or (not is_refused[2] and np.array_equal(none, missing, equal_nan=True))
    is_unseen = not refuses and np.array_equal(none, unseen, equal_nan=True)
    none_value = gap or (None if is_missing or refuses else UNSEEN if is_unseen else NONE)
    # If what the source makes of None depends on the batch, no table can say it.
    is_alike = is_refused[1] == is_refused[2] and (is_refused[1] or is_missing)
    refuses_none = doubts_none and not is_alike
    if refuses_none:
        gap, none_value = None, NONE
    values += [NONE] * (none_value == NONE)
    categories = Categories(
        tuple(values),
        "refuse" if refuses else "first",
        numbers_are_codes=False,
        none_code=None if none_value is None else values.index(none_value),
        nulls_are_none=gap is not None,
    )
    cells = [None if value == NONE else value for value in values]
    refused = [refuses_none and cell is None for cell in cells]
    return Listed(
        categories, np.array([*cells, cells[0], np.nan], object), np.array([*refused, False, False])
    )
