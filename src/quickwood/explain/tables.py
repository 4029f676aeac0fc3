"""Explanations as records and tables: each row's reasons, or all of its values."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from quickwood.errors import OptionError, option
from quickwood.explain.explanation import (
    Explanation,
    output_names,
    outputs_for,
    position_of,
    subject_of,
)
from quickwood.forest.arrays import Array

MOST_COLUMNS = 100_000


def reasons_of(
    found: Explanation,
    raw: Any,
    first_row: int,
    positions: Array,
    kept: dict[str, Any],
    k: int,
    output: str | None,
) -> list[dict[str, Any]]:
    """`positions` count from `first_row`, and those that they skip are empty rows."""
    outputs = outputs_for(found, output)
    scores = raw.reshape(len(outputs), len(found._base))[range(len(outputs)), outputs]
    subjects = {position: subject_of(found._forest, position) for position in set(outputs.tolist())}
    cells = {name: _texts_of(name, column) for name, column in kept.items()}
    empty: dict[str, Any] = {
        "kept": dict.fromkeys(kept),
        "for": None,
        "raw": None,
        "base": None,
        "reasons": [],
    }
    entries = [
        {
            "kept": {name: column[at] for name, column in cells.items()},
            "for": subjects[position],
            "raw": float(scores[at]),
            "base": float(found._base[position]),
            "reasons": [{"feature": name, "value": value} for name, value in reasons if value],
        }
        for at, (position, reasons) in enumerate(
            zip(outputs.tolist(), found.top(k, output=output), strict=True)
        )
    ]
    filled = dict(zip(positions.tolist(), entries, strict=True))
    return [{"row": first_row + at} | filled.get(at, empty) for at in range(positions.max(initial=-1) + 1)]


def _texts_of(name: str, column: Any) -> Any:
    import pyarrow as pa

    try:
        return column.cast("string").to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise OptionError(
            f"column {name!r} holds {column.type}, which is not text; write the results to a .parquet file"
        ) from None


class ReasonTable:
    """The base, and then each reason's feature and value. A feature that changes nothing is no reason."""

    def __init__(self, empty: Explanation, kept: Sequence[str], output: str | None, k: int) -> None:
        outputs_for(empty, output)  # It refuses where an output must be chosen.
        self._output, self._k = output, min(k, len(empty.feature_names))
        self._subjects = output_names(empty._forest) if len(empty._base) > 1 else []
        pairs = [f"{part}_{number}" for number in range(1, self._k + 1) for part in ("reason", "shap")]
        self.names = [*kept, *(["for"] if self._subjects else []), "base_value", *pairs]

    def of(self, found: Explanation, kept: Sequence[Any]) -> Any:
        import pyarrow as pa

        outputs, rows = outputs_for(found, self._output), found.top(self._k, output=self._output)
        columns = [*kept, *([pa.array(self._subjects).take(outputs)] if self._subjects else [])]
        columns.append(found._base[outputs])
        for rank in range(self._k):
            reasons = [row[rank] if row[rank][1] else (None, None) for row in rows]
            columns.append(pa.array([name for name, _ in reasons], pa.string()))
            columns.append(pa.array([value for _, value in reasons], pa.float64()))
        return pa.table(columns, self.names)


class ValueTable:
    """For each output, its base and then a column for each feature or pair."""

    def __init__(self, empty: Explanation, kept: Sequence[str], output: str | None) -> None:
        forest, features = empty._forest, empty.feature_names
        self._outputs = list(range(len(empty._base))) if output is None else [position_of(forest, output)]
        n_columns = len(self._outputs) * len(features) ** (empty._values.ndim - 2)
        if n_columns > MOST_COLUMNS:
            raise OptionError(
                f"the output would have {n_columns:,} columns; the limit is {MOST_COLUMNS:,}. "
                "Ask for the strongest reasons alone, with " + option("top")
            )
        cells = [f"shap_{':'.join(names)}" for names in product(features, repeat=empty._values.ndim - 2)]
        suffixes = [f"_{output_names(forest)[at]}" if len(empty._base) > 1 else "" for at in self._outputs]
        self.names = [*kept, *(name + suffix for suffix in suffixes for name in ("base_value", *cells))]

    def of(self, found: Explanation, kept: Sequence[Any]) -> Any:
        import pyarrow as pa

        n_rows, columns = len(found._values), list(kept)
        for at in self._outputs:
            values = found._values[..., at]
            columns += [
                np.full(n_rows, found._base[at]),
                *values.reshape(n_rows, math.prod(values.shape[1:])).T,
            ]
        return pa.table(columns, self.names)
