"""The start of a composite's working row: copies of input columns, then what tables are left for them.

`emit` is written once for every back end, as output steps are.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.blocks import Block, count_below, padded_for_search
from quickwood.forest.column_steps import ColumnTable, Outcome
from quickwood.forest.folding import Column

AS_IT_IS = ColumnTable(np.zeros(0), np.full(2, Outcome.KEPT), np.zeros(2))


class InputColumns:
    """Those that need a table come first. The others are only held within limits, which is quicker."""

    def __init__(self, columns: Sequence[Column]) -> None:
        tabled: dict[object, Column] = {}
        limited: dict[int, tuple[float, float, bool]] = {}
        for column in columns:
            if own := _limits_of(column.table):
                lowest, highest, refuses_missing = limited.get(column.source, own)
                limited[column.source] = max(lowest, own[0]), min(highest, own[1]), refuses_missing or own[2]
            else:
                tabled[column.key] = column
        self.tabled, limited = list(tabled.values()), dict(sorted(limited.items()))
        self._position = {key: at for at, key in enumerate([*tabled, *limited])}
        self.sources = np.array([*(it.source for it in self.tabled), *limited], np.int64)  # Of each column.
        self._has_limits = any(own != _limits_of(AS_IT_IS) for own in limited.values())
        self.tables = _search_tables([it.table for it in self.tabled]) if tabled else {}
        if self._has_limits:
            lows, highs, refusing = map(np.array, zip(*limited.values(), strict=True))
            self.tables |= {
                "lowest": lows,
                "highest": highs,
                "refuses_missing": refusing.astype(np.uint8),
            }
        if self.tables:
            self.tables["column_counts"] = np.array([len(tabled), len(limited)], np.int64)

    def position_of(self, column: Column) -> int:
        return self._position.get(column.key, self._position.get(column.source, -1))

    def emit(self, working: Block, find_table: Callable[[str, Array], Any]) -> Any:
        """Pass the copies through their tables, in place. Return whether a value is refused."""
        on, table = working.on, {name: find_table(name, numbers) for name, numbers in self.tables.items()}
        refused = on.variable(False, np.bool_)
        for at in on.range(0, table["column_counts"][0]) if self.tabled else ():
            first, n_halvings, gap = table["first_edge"][at], table["n_halvings"][at], table["gap_piece"][at]
            for row in working.rows():
                cell = row[at]
                piece = on.where(
                    cell != cell, gap, first + count_below(on, table["edges"], first, n_halvings, cell)
                )
                outcome = table["outcomes"][piece]
                refused.value |= outcome == Outcome.REFUSED.value
                row[at] = on.where(outcome == Outcome.KEPT.value, cell, table["replacements"][piece])
        for row in working.rows() if self._has_limits else ():
            first = table["column_counts"][0]
            for at in on.range(0, table["column_counts"][1]):
                cell = row[first + at]
                is_outside = (cell < table["lowest"][at]) | (cell > table["highest"][at])
                refused.value |= is_outside | (cell != cell) & (table["refuses_missing"][at] != 0)
        return refused.value


def _limits_of(table: ColumnTable) -> tuple[float, float, bool] | None:
    """Return the range that a table keeps and whether it refuses missing, if it does no more."""
    kept = np.flatnonzero(table.outcomes[:-1] == Outcome.KEPT)
    if len(kept) != 1 or Outcome.REPLACED in table.outcomes:
        return None
    bounds = np.r_[-np.inf, table.edges, np.inf]
    lowest = np.nextafter(bounds[kept[0]], np.inf) if kept[0] else -np.inf
    return float(lowest), float(bounds[kept[0] + 1]), bool(table.outcomes[-1] == Outcome.REFUSED)


def _search_tables(tables: Sequence[ColumnTable]) -> dict[str, Array]:
    """Lay the tables end to end. A piece has the position of its upper edge, and missing comes last."""
    padded = [padded_for_search(table.edges) for table in tables]
    start = offsets_of(np.array([len(edges) + 2 for edges, _ in padded]))
    edges, outcomes, values = np.full(start[-1], np.inf), np.zeros(start[-1], np.uint8), np.zeros(start[-1])
    for first, table in zip(start, tables, strict=False):
        edges[first:][: len(table.edges)] = table.edges
        outcomes[first:][: len(table.outcomes)], values[first:][: len(table.values)] = (
            table.outcomes,
            table.values,
        )
    return {
        "first_edge": start[:-1],
        "n_halvings": np.array([n_halvings for _, n_halvings in padded], np.int64),
        "gap_piece": start[:-1] + [len(table.edges) + 1 for table in tables],
        "edges": edges,
        "outcomes": outcomes,
        "replacements": values,
    }
