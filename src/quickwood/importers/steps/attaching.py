"""Putting traced columns before a forest, as one composite."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.forest import Categories, Composite, Encoding, FeatureRule, Forest, reference
from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import (
    ColumnSteps,
    ColumnTable,
    NarrowTables,
    Outcome,
    Precision,
    just_below,
)
from quickwood.forest.composite import UNREAD
from quickwood.forest.cuts import cuts_of
from quickwood.forest.formulas import WeightedSum
from quickwood.forest.joining import Builder
from quickwood.importers.steps.categories import Listed, listed_columns
from quickwood.importers.steps.flow import Flow, Traced, UncompiledStepError
from quickwood.importers.steps.operations import Encoder
from quickwood.importers.steps.tabulating import Cells, evaluate, pull_back
from quickwood.importers.steps.tracing import trace, trying_steps
from quickwood.importers.wrappers import Step, first_of, output_names

SPARSE_REFUSAL = (
    "a pipeline's steps compute otherwise on a sparse matrix, and this model has only their dense form"
)
LINE_POINTS = np.array([0.0, 2.0**20])  # Far apart, so that a large offset does not hide a slope.


def attach_steps(forest: Forest, steps: Sequence[Step], **options: Any) -> Composite:
    """Return a model of what the first of a pipeline's steps takes. The options are those of `attach`."""
    flow, first = trace(steps), first_of(steps[0].transformer)
    if forest.encoding.names is None and len(names := output_names(steps) or ()) == forest.encoding.n_columns:
        forest = replace(forest, encoding=replace(forest.encoding, names=tuple(names)))
    return attach(
        forest, flow, first.n_features_in_, [*map(str, getattr(first, "feature_names_in_", ()))], **options
    )


def attach(
    forest: Forest,
    flow: Flow,
    n_columns: int,
    names: Sequence[str] | None,
    *,
    refuses_unseen: bool = False,
    keeps_bits: bool = True,
    checked: Sequence[int] = (),
) -> Composite:
    """Return a model of the input's `n_columns`, where `flow` is what the steps give the forest.

    Linear leaves need a scaler's values, and not only its order. Those are had only to rounding, so they are
    refused if the forest `keeps_bits`. Its `checked` columns refuse values though no tree reads them.
    """
    own = forest.encoding
    if len(flow) != own.n_columns:
        raise UncompiledStepError(f"the steps give {len(flow)} columns, and the forest takes {own.n_columns}")
    if own.positional_categories or own.forgotten_categories:
        raise UncompiledStepError("the forest does not record the categories of each of its columns")
    is_selection = not flow.is_sparse and not any(column.chain for column in flow)
    direct = {at for at, known in own.categories.items() if known.hashed} | set(
        range(len(flow) * is_selection)
    )
    lists = {flow.columns[at].source: _by_value(own.categories[at]) for at in direct & own.categories.keys()}
    if any(it.chain or at not in direct for at, it in enumerate(flow) if it.source in lists):
        raise UncompiledStepError("a step changes a column whose categories the forest hashes")
    columns = {at: _as_code(it, own, at) for at, it in enumerate(flow) if at not in direct}
    with trying_steps():
        listed = listed_columns(list(columns.values()), refuses_unseen, flow.doubted_none)
        used = {at: columns[at] for at in [*forest.used_columns.tolist(), *checked] if at in columns}
        used |= _guards(columns, used, listed, refuses_unseen)
        tabulator = _Tabulator(forest, used, listed, flow.is_sparse, refuses_unseen)
        steps, lines = tabulator.column_steps(), tabulator.lines
    if lines and keeps_bits:
        raise UncompiledStepError("the forest's linear leaves read scaled values")

    encoding = Encoding(
        n_columns=n_columns,
        feature_column=np.zeros(0, int),
        feature_rule=np.zeros(0, int),
        names=tuple(names or ()) or None,
        ignored_columns=tuple(sorted(set(range(n_columns)).difference(it.source for it in flow))),
        categories=dict(sorted((lists | {source: it.categories for source, it in listed.items()}).items())),
        category_numbers="codes" if own.category_numbers == "codes" else "source",
        integer_arrays_are_float32=is_selection and own.integer_arrays_are_float32,
        absent_entries="refuse",
    )
    builder = Builder(encoding, SPARSE_REFUSAL)
    inputs = np.array([it.source if at in direct else UNREAD for at, it in enumerate(flow)])
    if used:
        inputs[list(used)] = builder.add(steps)
    if lines:
        slopes, offsets = np.array(list(lines.values())).T
        inputs[list(lines)] = builder.add(
            WeightedSum(inputs=inputs[list(lines)], weights=slopes[:, None], bias=offsets)
        )
    scores = builder.include(forest, "", inputs).scores
    return builder.finish(scores, forest.link, forest.origin, dtype=forest.score_dtype)


def _guards(
    columns: Mapping[int, Traced], used: Mapping[int, Traced], listed: Mapping[int, Listed], is_strict: bool
) -> dict[int, Traced]:
    """Return a column from each encoder of numbers that refuses unseen ones, where no tree reads any."""
    guards: dict[object, int] = {}
    for at in [*used, *columns]:
        link = next((it for it in columns[at].chain if isinstance(it.operation, Encoder)), None)
        if (
            link
            and link.source not in listed
            and (is_strict or getattr(link.operation, "refuses_unseen", False))
        ):
            guards.setdefault((link.operation, link.position), at)
    return {at: columns[at] for at in guards.values()}


def _by_value(known: Categories) -> Categories:
    return replace(known, numbers_are_codes=False)


def _as_code(column: Traced, encoding: Encoding, at: int) -> Traced:
    """A forest's own list of categories is one more encoder."""
    if (known := encoding.categories.get(at)) is None:
        return column
    if encoding.missing_value in known.values and not encoding.rounds_to_float32:
        raise UncompiledStepError("one of the forest's categories means missing")
    codes: dict[Any, float] = {None: np.nan} | {value: code for code, value in enumerate(known.values)}
    other = 0 if known.unseen == "first" else np.nan
    encoder = _ListEncoder(
        transform=np.vectorize(lambda cell: codes.get(cell, other) if cell == cell else np.nan, [float]),
        n_columns=1,
        positions=[0],
        takes_objects=True,
        categories=[known.values[known.unseen == "first" :]],
        refuses_unseen=known.unseen == "refuse",
    )
    return Traced(column.source, column, encoder)


class _ListEncoder(Encoder):
    def refuses(self, position: int, cells: Array) -> Array:
        is_gap = np.array([cell is None or cell != cell for cell in cells.tolist()], bool)
        refused: Array = super().refuses(position, cells) & ~is_gap
        return refused


class _Tabulator:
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
