"""Columns of a text file that go to a step of the user's own, whose type nothing records.

They are read as floats. But a cell such as 7 may have been an integer or text in training, and `astype(str)`
or a look-up would tell these apart. So the steps are tried on each reading, and a difference is refused.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.errors import InputError
from quickwood.forest.arrays import Array
from quickwood.pipeline.files import PipelineInput, transform_table
from quickwood.pipeline.steps import Steps

TRIED_ROWS = 256
MOST_TRIED_AS_TEXT = 32  # Each takes a pass through the steps. Codes are among those with the fewest values.
GAP = -1e300  # Stands for NaN, which would differ from itself.
WAY_OUT = "use a Parquet file, with the column types of training"


class UnknownTypes:
    def __init__(self, steps: Steps, expected: PipelineInput) -> None:
        self._steps, self._expected = steps, expected
        self._untried = set(expected.unknown_readers)

    def checked(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Yield the batches. A column is tried in the first one where it has any value."""
        try:
            for batch in batches:
                if self._untried:
                    self._check(batch.features)
                yield batch
        except InputError as error:
            labels = map(self._expected.encoding.describe_column, self._expected.unknown_readers)
            if str(error).endswith("not a number") and any(
                f", {label} holds" in str(error) for label in labels
            ):
                raise InputError(f"{error}; if the pipeline takes it as text, {WAY_OUT}") from None
            raise

    def _check(self, table: Any) -> None:
        filled = [at for at in sorted(self._untried) if table.column(at).null_count < table.num_rows]
        self._untried.difference_update(filled)
        if not (whole := [at for at in filled if _is_whole(table.column(at).drop_null().to_numpy())]):
            return
        table = table[:TRIED_ROWS]
        if (usual := self._outputs(table, [], "")) is None:
            return  # The steps will say why.
        # All at once, and one at a time only to name a culprit.
        if _changed(usual, self._outputs(table, whole, "int64")).any():
            culprits = (at for at in whole if _changed(usual, self._outputs(table, [at], "int64")).any())
            raise self._refusal(next(culprits, whole[0]), "integers")
        for at in sorted(whole, key=lambda at: len(table.column(at).unique()))[:MOST_TRIED_AS_TEXT]:
            # Arithmetic on text gives nonsense. It is a look-up of text that finds nothing for any float.
            if _changed(usual, self._outputs(table, [at], "string"), only_constant=True).any():
                raise self._refusal(at, "text")

    def _outputs(self, table: Any, columns: list[int], kind: str) -> Any:
        """Return what the steps give with these columns retyped, or None if they refuse them."""
        import pyarrow as pa

        parts = table.columns
        for at in columns:
            parts[at] = parts[at].cast("int64").cast(kind)
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = pa.table(parts, table.column_names)
                return transform_table(self._steps, rows, self._expected.last.encoding.n_columns)
        except Exception:  # The user's code may raise anything for a type that it was not written for.
            return None

    def _refusal(self, column: int, other: str) -> InputError:
        label, reader = (
            self._expected.encoding.describe_column(column),
            self._expected.unknown_readers[column],
        )
        return InputError(
            f"the pipeline's {reader} gives other results for {label} as {other} than as floats, and the "
            f"file does not say which it holds; {WAY_OUT}"
        )


def _is_whole(values: Array) -> bool:
    return bool(np.all((values == np.floor(values)) & (np.abs(values) <= 2**53)))


def _changed(usual: Any, other: Any, *, only_constant: bool = False) -> Array:
    """Return which outputs differ; with `only_constant`, of those that do not vary in `usual`."""
    if other is None or np.shape(usual) != np.shape(other):
        return np.zeros(0, bool)
    if hasattr(usual, "tocsr") and hasattr(other, "tocsr"):
        usual, other = usual.tocsr(), other.tocsr()
        filled = np.union1d(usual.indices, other.indices)
        usual, other = usual[:, filled].toarray(), other[:, filled].toarray()
    first, second = _comparable(usual), _comparable(other)
    changed: Array = (first != second).any(axis=0)
    return changed & (first == first[:1]).all(axis=0) if only_constant else changed


def _comparable(rows: Any) -> Array:
    """Return cells such that gaps are equal, and text that spells a number is that number."""

    def plain(cell: Any) -> Any:
        try:
            return GAP if np.isnan(number := float(cell)) else number
        except (TypeError, ValueError):
            return cell if isinstance(cell, str) else GAP

    cells: Array = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
    if cells.dtype.kind in "biuf":
        return np.nan_to_num(cells.astype(np.float64), nan=GAP)
    return np.asarray(np.frompyfunc(plain, 1, 1)(cells))
