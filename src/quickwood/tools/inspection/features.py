"""A model's columns, as `inspect` lists them."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest import Composite, Forest
from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import Outcome, just_below
from quickwood.model.pipeline import Steps
from quickwood.model.pipeline.files import input_of


@dataclass(frozen=True)
class Feature:
    """One column of the input.

    Attributes:
        column: Its position, from 0.
        name: Its name, if the model has names.
        type: "number", "category", or "ignored" for one that no step reads and rows may leave out.
        n_splits: How many splits test it, or anything that a pipeline's steps make of it.
        categories: Those of training, if the model lists them. Where a pipeline encodes numbers, only those
            that the trees tell from an unseen one.
    """

    column: int
    name: str | None
    type: str
    n_splits: int
    categories: list[Any] | None


def describe_features(model: Forest | Composite) -> list[Feature]:
    """Describe every named column. A model without names may have millions, so only those in use."""
    encoding, n_splits, by_set = model.encoding, Counter[int](), set[int]()
    for forest, input_column in _forests_with_inputs(model):
        trees = forest.trees
        columns = forest.encoding.feature_column[trees.feature[~trees.is_leaf]]
        for column, count in zip(*np.unique(columns, return_counts=True), strict=True):
            n_splits.update(
                dict.fromkeys(input_column(forest.encoding.sources_of(column)).tolist(), int(count))
            )
        by_set.update(input_column(np.array(forest.columns_in_sets, int)).tolist())
    listed = _numeric_categories(model) if isinstance(model, Composite) else {}
    listed |= {
        column: [*map(in_json, known.real_values)]
        for column, known in encoding.categories.items()
        if not known.hashed
    }
    types = dict.fromkeys([*by_set, *listed, *encoding.categories], "category")
    types |= dict.fromkeys(encoding.ignored_columns, "ignored")
    return [
        Feature(
            column=column,
            name=encoding.names[column] if encoding.names else None,
            type=types.get(column, "number"),
            n_splits=n_splits[column],
            categories=listed.get(column),
        )
        for column in (range(encoding.n_columns) if encoding.names else model.used_columns.tolist())
    ]


def describe_inputs(steps: Steps, model: Forest | Composite) -> list[Feature] | None:
    """Describe what steps that run in Python take. No split can be traced back through them."""
    if steps.n_columns is None:
        return None
    encoding = input_of(steps, model).encoding
    listed = {at: [*map(in_json, it.values)] for at, it in encoding.categories.items() if not it.hashed}
    types = dict.fromkeys(encoding.categories, "category") | dict.fromkeys(
        encoding.ignored_columns, "ignored"
    )
    return [
        Feature(
            at, encoding.names[at] if encoding.names else None, types.get(at, "number"), 0, listed.get(at)
        )
        for at in range(encoding.n_columns)
    ]


def _forests_with_inputs(model: Forest | Composite) -> list[tuple[Forest, Callable[[Array], Array]]]:
    """Return each forest, with a function from its columns to the input's."""
    if isinstance(model, Forest):
        return [(model, np.asarray)]
    return [(it.forest, model.source_columns[it.inputs].take) for it in model.members]


def _numeric_categories(model: Composite) -> dict[int, list[Any]]:
    """An encoder of numbers leaves no list, but a table that is level except at single values."""
    points, others = dict[int, set[float]](), set[int]()
    for stage in model.column_steps:
        for column, table in zip(stage.inputs.tolist(), stage.tables, strict=True):
            outcomes, is_point = (
                table.outcomes[:-1],
                np.r_[False, table.edges[:-1] == just_below(table.edges[1:]), False][: len(table.edges) + 1],
            )
            is_given = outcomes != Outcome.REFUSED
            if Outcome.KEPT in outcomes or len(np.unique(table.values[:-1][is_given & ~is_point])) > 1:
                others.add(column)
            points.setdefault(column, set()).update(table.edges[(is_given & is_point)[:-1]].tolist())
    return {
        column: [int(it) if it.is_integer() else it for it in sorted(own)]
        for column, own in points.items()
        if own and column not in others
    }


def in_json(value: Any) -> Any:
    """Return a label or a category as something that JSON can hold."""
    fits = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if fits else str(value)
