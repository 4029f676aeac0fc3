"""What a graph computes from one input column, in a form that can be run forwards and backwards.

A `Cell` is one place in a row of some tensor. Forwards, it gives its values. Backwards, it says which *cuts*
its parents need so that it passes none of its own between two of them (see `steps.operations`). A cell is

    monotone    x * 0.5                   each cut is carried back by bisection
    a test      x < 3, or a look-up       it is *stepped*: level between its own cuts, which it always needs
    a choice    Where(x < 3, x, 0)        its branches need its cuts

Any function of stepped cells is stepped, and needs nothing more. Integers are held as float64, and text as
objects. The cuts of text are the words that it must tell apart.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import just_below
from quickwood.importers.steps.bisection import crossings

Map = Callable[[Array], Array]
NO_CUTS = np.zeros(0)


def unchanged(values: Array) -> Array:
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    source: int  # The input column.
    parents: tuple["Cell", ...] = field(default=(), repr=False)
    depth: int = 0  # More than any parent's.
    function: Callable[..., Array] = unchanged  # Of the parents' values or, with none, of the column's.
    cuts_before: Map = unchanged  # From its own cuts to those of each parent that is not stepped.
    is_stepped: bool = False
    refuses: Map | None = None  # Which of its own values make the whole row an error.
    maps: tuple[Map, ...] = ()  # If it is monotone, what its function applies in turn.
    level: float | None = None  # The one value that it has wherever it is not NaN, if it has only one.
    guards: tuple["Cell", ...] = ()  # Cells of other columns. It is right only in rows that they accept.


def child_of(*parents: Cell, **fields: Any) -> Cell:
    fields.setdefault("is_stepped", all(parent.is_stepped for parent in parents))
    depth = 1 + max(parent.depth for parent in parents)
    return Cell(source=parents[0].source, parents=parents, depth=depth, **fields)


def monotone(parent: Cell, last: Map) -> Cell:
    """`last` only rises or only falls from one infinity to the other, and gives NaN for NaN alone."""
    maps = (*parent.maps, last)  # A run of them takes one bisection.

    def function(values: Array) -> Array:
        return reduce(lambda given, each: each(given), maps, values)

    def cuts_before(cuts: Array) -> Array:
        ends = np.tile([-np.inf, np.inf], (len(cuts), 1))
        return crossings(lambda _, values: function(values), ends, cuts, wavers=False)[1]

    level = None if parent.level is None else float(last(np.array(parent.level)))
    first = parent.parents[0] if parent.maps else parent
    return child_of(first, function=function, cuts_before=cuts_before, maps=maps, level=level)


def tested(parent: Cell, function: Map, values: Sequence[Any]) -> Cell:
    """`function` may change only at these values, which are all numbers or all words."""
    if any(isinstance(value, str) for value in values):
        cuts = np.array(values, object)
    else:
        numbers = np.array(values, np.float64)
        cuts = np.append(just_below(numbers), numbers)
        cuts = cuts[cuts < np.inf]
    return child_of(parent, function=function, cuts_before=lambda _: cuts, is_stepped=True)


def refusing(parent: Cell, refuses: Map, limits: Sequence[Any] = ()) -> Cell:
    """`refuses` may change only just above each of the limits, unless the parent is stepped."""
    return child_of(parent, refuses=refuses, cuts_before=lambda cuts: np.append(cuts, limits))


def combined(function: Callable[..., Array], items: Sequence[Any]) -> Cell:
    """Take constants, and cells of one column. `function` only passes on those that are not stepped."""

    def with_constants(*values: Array) -> Array:
        given = iter(values)
        return function(*(next(given) if isinstance(item, Cell) else item for item in items))

    return child_of(*(item for item in items if isinstance(item, Cell)), function=with_constants)


def guarded(cell: Cell, assumed: Iterable[Cell]) -> Cell:
    """For a cell that was made from the `level` of cells of other columns."""
    return replace(cell, guards=tuple(refusing(other, np.isnan) for other in assumed))


def with_ancestors(cells: Iterable[Cell]) -> list[Cell]:
    """Return each once, after its parents."""
    found = list(dict.fromkeys(cells))
    seen = set(found)
    for cell in found:
        for parent in cell.parents:
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    return sorted(found, key=lambda cell: cell.depth)


def run(cells: Sequence[Cell], column: Array) -> tuple[list[Array], Array]:
    """Return the values of cells of one column, and which rows are refused on the way."""
    values: dict[Cell, Array] = {}
    refused = np.zeros(len(column), bool)
    for cell in with_ancestors(cells):
        values[cell] = cell.function(*[values[parent] for parent in cell.parents] or [column])
        if cell.refuses:
            refused |= cell.refuses(values[cell])
    return [values[cell] for cell in cells], refused


def column_cuts(cuts: Mapping[Cell, Array]) -> Array:
    """Take the cuts of cells of one column, and return those that the column needs."""
    needed, found = {cell: [own] for cell, own in cuts.items()}, [NO_CUTS]
    for cell in reversed(with_ancestors(cuts)):
        own = np.unique(np.concatenate([NO_CUTS, *needed.pop(cell, ())]))
        if not cell.parents:
            found.append(own)
        elif parents := [parent for parent in cell.parents if not parent.is_stepped]:
            before = cell.cuts_before(own)
            for parent in parents:
                needed.setdefault(parent, []).append(before)
    return np.concatenate(found)
