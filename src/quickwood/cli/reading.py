"""A file's rows as a forest takes them, and as float64 matrices of every column with categories as codes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from quickwood.errors import InputError
from quickwood.forest import Ensemble
from quickwood.forest.arrays import Array
from quickwood.forest.probes import hashed_columns
from quickwood.pipeline import Steps
from quickwood.pipeline.files import PipelineInput, input_of, transform_table
from quickwood.pipeline.unknown_types import UnknownTypes
from quickwood.tables.schema import Schema

CELLS_AT_ONCE = 2**21


@contextmanager
def open_rows(
    data: Path,
    steps: Steps | None,
    forest: Ensemble,
    csv: Any,
    keep: Sequence[str] = (),
    other_kind: str | None = None,
) -> Iterator[Any]:
    """As `open_table`, but a batch's features have been through any steps, and may be of any type.

    `other_kind` is that of another file for which the CSV options may be meant.
    """
    n_columns = forest.encoding.n_columns
    with _open_input(data, steps, forest, csv, keep) as table:
        csv.require_used_by(min(table.kind, other_kind or table.kind, key=["CSV", "ARFF", "Parquet"].index))
        if steps:
            batches = (
                replace(it, features=transform_table(steps, it.features, n_columns)) for it in table.batches
            )
            yield replace(table, batches=batches)
        else:
            yield table


@contextmanager
def _open_input(
    data: Path, steps: Steps | None, forest: Ensemble, csv: Any, keep: Sequence[str] = ()
) -> Iterator[Any]:
    """Open a file in the columns that the first step takes or, without steps, the forest."""
    from quickwood.tables.files import open_table

    expected = input_of(steps, forest) if steps else forest
    with open_table(data, expected, csv, keep) as table:
        if steps and isinstance(expected, PipelineInput) and table.kind != "Parquet":
            yield replace(table, batches=UnknownTypes(steps, expected).checked(table.batches))
        else:
            yield table


def cut_batches(table: Any, most_rows: int) -> Iterator[Any]:
    for batch in table.batches:
        for first in range(0, max(len(batch.places), 1), most_rows):
            yield batch.part(slice(first, first + most_rows))


def all_rows(data: Path, steps: Steps | None, forest: Ensemble, csv: Any) -> tuple[Any, str]:
    """Return a whole file as the forest takes it, and the file's kind."""
    import pyarrow as pa

    try:
        with _open_input(data, steps, forest, csv) as table:
            rows = pa.concat_tables([batch.features for batch in table.batches], promote_options="permissive")
    except InputError as error:
        raise InputError(f"in {data}: {error}") from None
    return transform_table(steps, rows, forest.encoding.n_columns) if steps else rows, table.kind


class _Numbering(dict[Any, float]):
    """Codes for a column whose model lists no words, given out as the words arrive."""

    def __missing__(self, word: Any) -> float:
        if not isinstance(word, str | int):
            raise KeyError(word)
        return self.setdefault(word, float(len(self)))


class Codebook:
    """Turns rows into matrices, and matrices into what both a model and its library take."""

    def __init__(self, forest: Ensemble) -> None:
        self._forest, self._schema = forest, Schema(forest)
        self._numberings = {at: _Numbering({"": 0.0}) for at in hashed_columns(forest)}
        for column, numbering in self._numberings.items():
            self._schema.category_fields[column].codes = numbering

    def matrices(self, table: Any) -> Iterator[tuple[Any, Array]]:
        """Yield batches, each with its matrix. They are cut small, as a step's output may be sparse."""
        from quickwood.tables.arrow_frames import matrix_of

        for batch in cut_batches(table, max(CELLS_AT_ONCE // self._schema.n_columns, 1)):
            if len(batch.places):
                part = replace(batch, features=self._as_table(batch.features))
                with part.placing_errors():
                    matrix = matrix_of(self._schema, part.features)
                yield part, matrix

    def read(self, data: Path, steps: Steps | None, csv: Any, most: int) -> Array:
        """Return the first rows of a file."""
        parts, n_read = [], 0
        with open_rows(data, steps, self._forest, csv) as table:
            for _, matrix in self.matrices(table):
                parts.append(matrix)
                if (n_read := n_read + len(matrix)) >= most:
                    break
        if not n_read:
            raise InputError("the file has no rows")
        return np.concatenate(parts)[:most]

    def as_input(self, rows: Array) -> Array:
        """Return rows as the source takes an array, and so as `restated(model, "source")` does."""
        valued = {at: it for at, it in self._forest.encoding.categories.items() if not it.numbers_are_codes}
        if not valued:
            return rows
        objects = rows.astype(object)
        for column, known in valued.items():
            # A model that refuses unseen values has learnt None as a category, and NaN would be unseen.
            gap = None if known.unseen == "refuse" else np.nan
            values = np.array([*self._numberings.get(column, known.values), gap], object)
            objects[:, column] = values[np.nan_to_num(rows[:, column], nan=-1).astype(int)]
        return objects

    def _as_table(self, rows: Any) -> Any:
        import pyarrow as pa

        if hasattr(rows, "column_names"):
            return rows
        if hasattr(rows, "columns"):
            return pa.table({str(name): pa.array(rows[name], from_pandas=True) for name in rows.columns})
        dense = rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
        names = self._schema.names or [str(at) for at in range(dense.shape[1])]
        return pa.table([pa.array(column, from_pandas=True) for column in dense.T], names)
