"""What a pipeline expects of a file: its columns' names and types, in the form that file readers take."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.errors import InputError
from quickwood.forest import Categories, Encoding, Ensemble
from quickwood.forest.arrays import Array
from quickwood.model.pipeline.columns import Column, trace_columns
from quickwood.model.pipeline.steps import Steps


@dataclass(frozen=True, eq=False, kw_only=True)
class PipelineInput(Ensemble):
    last: Ensemble
    # The columns that are taken for numbers because no step says otherwise, with the class that reads each.
    unknown_readers: dict[int, str]

    @property
    def n_trees(self) -> int:
        return self.last.n_trees

    @property
    def used_columns(self) -> Array:
        return np.arange(self.encoding.n_columns)


def input_of(steps: Steps, last: Ensemble) -> PipelineInput:
    if steps.n_columns is None and not hasattr(steps.first, "build_analyzer"):
        raise InputError(
            f"the pipeline's step {steps.steps[0].name!r} does not record its input's columns "
            "(n_features_in_), so it cannot read a file; pass the rows from Python"
        )
    columns, reaching = trace_columns(steps.steps, steps.n_columns or 1)
    positions = {id(column): position for position, column in reaching.items()}
    listed = [_categories_of(column, last, positions.get(id(column))) for column in columns]
    encoding = Encoding(
        n_columns=len(columns),
        feature_column=np.zeros(0, int),
        feature_rule=np.zeros(0, int),
        names=tuple(steps.column_names or ()) or None,
        categories={at: known for at, known in enumerate(listed) if known},
        ignored_columns=tuple(at for at, it in enumerate(columns) if not (it.is_read or id(it) in positions)),
        absent_entries="refuse",
    )
    unknown = {at: it.unknown_reader for at, it in enumerate(columns) if it.unknown_reader and not listed[at]}
    return PipelineInput(
        encoding=encoding, reduction=last.reduction, link=last.link, last=last, unknown_readers=unknown
    )


def _categories_of(column: Column, last: Ensemble, position: int | None) -> Categories | None:
    """`position` is the column's among those of the compiled model, if it gets there."""
    if position is not None and (known := last.encoding.categories.get(position)):
        if known.hashed:
            hashes = tuple(last.known_hashes(position).tolist())
            return Categories(hashes, "keep" if column.is_imputed else "missing", False, hashed=True)
        column.learn(known.values)
        column.integers = tuple(value for value in known.values if type(value) is int)
    if column.words is not None:
        return Categories(tuple(dict.fromkeys(column.words or ())), "keep", numbers_are_codes=False)
    return Categories(column.integers, "keep", numbers_are_codes=False) if column.integers else None


def rows_of_table(steps: Steps, table: Any) -> Any:
    """Return what a model with these steps takes, from an Arrow table of the columns of `input_of`."""
    return table if steps.n_columns else ["" if it is None else it for it in table.column(0).to_pylist()]


def transform_table(steps: Steps, table: Any, n_outputs: int) -> Any:
    """Return what the compiled model takes, from such a table."""
    return steps.transform(rows_of_table(steps, table), n_outputs)[0]
