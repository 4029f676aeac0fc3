"""A table for each of a forest's columns, from the steps that lead to it."""

from collections.abc import Mapping

import numpy as np

from quickwood.forest import FeatureRule, Forest, reference
from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, NarrowTables, Outcome, just_below
from quickwood.forest.cuts import cuts_of
from quickwood.forest.precision import Precision
from quickwood.importers.steps.categories import Listed
from quickwood.importers.steps.flow import Traced, UncompiledStepError
from quickwood.importers.steps.operations import Encoder
from quickwood.importers.steps.tabulating import Cells, evaluate, pull_back

# A line's slope comes from its values here. The second is so large that no offset cancels its digits.
LINE_POINTS = np.array([0.0, 2.0**100])


class Tabulator:
    """Makes a table for each of some columns of a forest."""

    def __init__(
        self,
        forest: Forest,
        columns: Mapping[int, Traced],
        listed: Mapping[int, Listed],
        is_sparse: bool,
        is_strict: bool,
    ) -> None:
        self._forest, self._columns, self._listed, self._is_sparse = forest, columns, listed, is_sparse
        self._is_strict = is_strict
        self._cuts = dict.fromkeys(columns, np.zeros(0)) | cuts_of(
            forest, zero_is_missing=is_sparse and forest.encoding.absent_entries == "missing"
        )
        linear, feature_column = forest.trees.linear, forest.encoding.feature_column
        valued = set(feature_column[linear.feature].tolist() if linear else ()) & columns.keys()
        self._kept = {at for at in valued if "levels" not in _shapes_of(columns[at])}
        self._by_value = valued | {at for at, column in columns.items() if column.source in listed}
        if any("curve" in _shapes_of(columns[at]) for at in self._kept):
            raise UncompiledStepError("a linear model reads the values of a step that is not linear")
        scaled = {at: columns[at] for at in sorted(self._kept) if "line" in _shapes_of(columns[at])}
        points = evaluate(scaled.values(), {it.source: LINE_POINTS for it in scaled.values()}, 0)
        # The slope and the offset of each column that keeps the input's values, and must then be scaled.
        self.lines = {
            at: (np.diff(points[it].values)[0] / LINE_POINTS[1], points[it].values[0])
            for at, it in scaled.items()
        }

    def column_steps(self) -> ColumnSteps:
        tables = self._tables(list(self._columns), 0)
        position, latest, narrow = {at: place for place, at in enumerate(tables)}, dict(tables), []
        # A step that is given text with its numbers is given objects, and those are never narrow.
        precisions = {
            at: [it for it in column.precisions if self._listed.keys().isdisjoint(it.columns)]
            for at, column in self._columns.items()
        }
        for level in range(max(map(len, precisions.values()), default=0)):
            changed: dict[Precision, dict[int, ColumnTable]] = {}
            for at, table in self._tables(
                [at for at in tables if len(precisions[at]) > level], level + 1
            ).items():
                own = changed.setdefault(precisions[at][level], {})
                if not _are_equal(table, latest[at]):
                    own[position[at]] = latest[at] = table
            narrow += [
                NarrowTables(it, np.array(list(own), int), tuple(own.values())) for it, own in changed.items()
            ]
        sources = np.array([column.source for column in self._columns.values()], int)
        return ColumnSteps(inputs=sources, tables=tuple(tables.values()), narrow=tuple(narrow))

    def _tables(self, chosen: list[int], n_narrow: int) -> dict[int, ColumnTable]:
        columns, wanted = {at: self._columns[at] for at in chosen}, dict[Traced, Array]()
        for at, column in columns.items():
            if column.source not in self._listed:
                wanted[column] = np.append(wanted.get(column, []), self._cuts[at])
        edges = pull_back(wanted, n_narrow)
        given = {source: np.append(own, [np.inf, np.nan]) for source, own in edges.items()}
        given |= {source: listed.cells for source, listed in self._listed.items()}
        found = evaluate(columns.values(), given, n_narrow)
        if self._is_strict:
            found = {it: self._without_unseen(it, own, given, n_narrow) for it, own in found.items()}
        return {at: self._table(at, found[it], edges.get(it.source)) for at, it in columns.items()}

    def _without_unseen(
        self, column: Traced, found: Cells, given: Mapping[int, Array], n_narrow: int
    ) -> Cells:
        """Refuse too the numbers that an encoder does not know. Text is refused as it is read."""
        link = next((it for it in column.chain if isinstance(it.operation, Encoder)), None)
        if not (link and link.parent and link.operation) or column.source in self._listed:
            return found
        cells = evaluate([link.parent], given, n_narrow)[link.parent].values.astype(np.float64)
        known = np.array(
            [it for it in link.operation.known_values(link.position) if not isinstance(it, str)], float
        )
        return Cells(found.values, found.refused | ~(np.isin(cells, known) | np.isnan(cells)))

    def _table(self, at: int, cells: Cells, edges: Array | None) -> ColumnTable:
        encoding, values = self._forest.encoding, cells.values.astype(np.float64)
        if self._is_sparse and encoding.absent_entries == "missing":
            values[values == 0] = np.nan
        elif (
            self._is_sparse
            and encoding.zero_band
            and FeatureRule.ZERO_IS_MISSING not in encoding.feature_rule
        ):
            values[values == -encoding.zero_band] = just_below(-encoding.zero_band)  # The band spares it.
        read = reference.encode_feature(encoding, FeatureRule.PLAIN, values)
        refused = cells.refused | np.isnan(read) & (not encoding.allows_missing)
        refused |= np.isinf(read) & (not encoding.allows_infinity)
        if listed := self._listed.get(self._columns[at].source):
            refused |= listed.refused
        outcomes = np.where(refused, Outcome.REFUSED, Outcome.REPLACED)
        if edges is None:
            return ColumnTable.of_points(np.arange(len(values) - 2.0), outcomes, values)
        if at in self._kept:
            slope, offset = self.lines.get(at, (1.0, 0.0))
            outcomes[:-1][~refused[:-1]] = Outcome.KEPT
            return ColumnTable.of_pieces(edges, outcomes, (values - offset) / (slope or 1.0))
        sides = np.where(np.isnan(values), np.nan, np.searchsorted(self._cuts[at], values))
        return ColumnTable.of_pieces(edges, outcomes, values, None if at in self._by_value else sides)


def _shapes_of(column: Traced) -> set[str]:
    return {link.operation.shape for link in column.chain if link.operation}


def _are_equal(first: ColumnTable, second: ColumnTable) -> bool:
    parts = zip(vars(first).values(), vars(second).values(), strict=True)
    return all(np.array_equal(*pair, equal_nan=True) for pair in parts)
