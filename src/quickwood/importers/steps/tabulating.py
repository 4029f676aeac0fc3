"""Running traced columns' operations: forwards on values, and backwards on cuts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.importers.steps.flow import Traced
from quickwood.importers.steps.operations import Operation


class Cells(NamedTuple):
    values: Array  # Float64, or objects.
    refused: Array  # Whether an operation on the way raises an error.


def evaluate(wanted: Iterable[Traced], given: Mapping[int, Array], n_narrow: int) -> dict[Traced, Cells]:
    """Return what becomes of some values of each input column. `n_narrow` is that of `Traced.dtype_at`."""
    wanted = list(wanted)
    found = {
        it.chain[0].parent if it.chain else it: Cells(given[it.source], np.zeros(len(given[it.source]), bool))
        for it in wanted
    }
    for operation, dtype, outputs in _calls(wanted, n_narrow):
        cells = {it.position: found[it.parent].values for it in outputs}
        results = operation.evaluate(cells, [it.output for it in outputs], dtype)
        for column, (values, refused) in zip(outputs, results, strict=True):
            found[column] = Cells(values, refused | found[column.parent].refused)
    return {column: found[column] for column in wanted}


def pull_back(cuts: Mapping[Traced, Array], n_narrow: int) -> dict[int, Array]:
    """Return each input column's cuts, between which no traced column passes one of its own."""
    needed: dict[Traced | None, list[Array]] = {column: [own] for column, own in cuts.items()}
    for operation, dtype, outputs in reversed(_calls(cuts, n_narrow)):
        before = operation.cuts_before({it.output: _merged(needed.pop(it)) for it in outputs}, dtype)
        for position, parent in {it.position: it.parent for it in outputs}.items():
            needed.setdefault(parent, []).append(before[position])
    by_source: dict[int, list[Array]] = {}
    for column, parts in needed.items():
        assert column is not None
        by_source.setdefault(column.source, []).extend(parts)
    return {source: _merged(parts) for source, parts in by_source.items()}


def _merged(parts: list[Array]) -> Array:
    cuts = np.unique(np.concatenate(parts)) + 0.0  # One zero.
    finite: Array = cuts[cuts < np.inf]
    return finite


def _calls(wanted: Iterable[Traced], n_narrow: int) -> list[tuple[Operation, np.dtype[Any], list[Traced]]]:
    """Group the outputs on the way to these columns, so that each group comes after those that it reads."""
    groups: dict[tuple[int, Operation, np.dtype[Any]], list[Traced]] = {}
    for column in dict.fromkeys(link for it in wanted for link in it.chain):
        assert column.operation is not None
        groups.setdefault((len(column.chain), column.operation, column.dtype_at(n_narrow)), []).append(column)
    return [(key[1], key[2], groups[key]) for key in sorted(groups, key=lambda key: key[0])]
