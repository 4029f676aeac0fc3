"""Putting traced columns before a forest, as one composite."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.forest import Categories, Composite, Encoding, Forest
from quickwood.forest.arrays import Array
from quickwood.forest.formulas import WeightedSum
from quickwood.forest.joining import Builder
from quickwood.importers.steps.categories import Listed, listed_columns
from quickwood.importers.steps.column_tables import Tabulator
from quickwood.importers.steps.flow import Flow, Traced, UncompiledStepError
from quickwood.importers.steps.operations import Encoder
from quickwood.importers.steps.tracing import trace, trying_steps
from quickwood.importers.wrappers import Step, first_of, output_names

SPARSE_REFUSAL = (
    "a pipeline's steps compute otherwise on a sparse matrix, and this model has only their dense form"
)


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
    hashed = {at for at, known in own.categories.items() if known.hashed}
    direct = set(range(len(flow))) if is_selection else hashed  # These need no table.
    lists = {flow.columns[at].source: _by_value(own.categories[at]) for at in direct & own.categories.keys()}
    if any(it.chain or at not in direct for at, it in enumerate(flow) if it.source in lists):
        raise UncompiledStepError("a step changes a column whose categories the forest hashes")
    columns = {at: _as_code(it, own, at) for at, it in enumerate(flow) if at not in direct}
    with trying_steps():
        listed = listed_columns(list(columns.values()), refuses_unseen, flow.doubted_none)
        used = {at: columns[at] for at in [*forest.used_columns.tolist(), *checked] if at in columns}
        used |= _guards(columns, used, listed, refuses_unseen)
        tabulator = Tabulator(forest, used, listed, flow.is_sparse, refuses_unseen)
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
    inputs = np.array([it.source for it in flow])  # One that no tree reads still says where it comes from.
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
