"""Explanations as records and tables: each row's reasons, or all of its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from quickwood.errors import OptionError, option
from quickwood.explain.explanation import (
    Explanation,
    Sign,
    output_names,
    outputs_for,
    position_of,
    strongest,
    subject_of,
    values_for,
)
from quickwood.forest.arrays import Array

MOST_COLUMNS = 100_000


@dataclass(frozen=True)
class Reasons:
    """Which reasons are wanted. The fields are those of `Explanation.top`."""

    k: int
    output: str | None = None
    sign: Sign | None = None

    def of(self, found: Explanation) -> tuple[Array, Array, Array]:
        """Return the output that each row's reasons are for, their features' names, and their values.

        A feature that changes nothing is no reason, so a row's last places may hold None and 0.
        """
        outputs = outputs_for(found, self.output)
        order, values = strongest(values_for(found, outputs), self.k, self.sign)
        names = np.array([*found.feature_names, None], object)
        return outputs, names[np.where(values != 0, order, -1)], values


def listed_reasons(names: Array, values: Array) -> list[list[dict[str, Any]]]:
    return [
        [{"feature": name, "value": value} for name, value in zip(*row, strict=True) if value]
        for row in zip(names.tolist(), values.tolist(), strict=True)
    ]


def reasons_of(
    found: Explanation, raw: Any, first_row: int, positions: Array, kept: dict[str, Any], wanted: Reasons
) -> list[dict[str, Any]]:
    """`positions` count from `first_row`, and those that they skip are empty rows."""
    outputs, names, values = wanted.of(found)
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
            "reasons": reasons,
        }
        for at, (position, reasons) in enumerate(
            zip(outputs.tolist(), listed_reasons(names, values), strict=True)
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
    """The base, and then each reason's feature and value."""

    def __init__(self, empty: Explanation, kept: Sequence[str], wanted: Reasons) -> None:
        self._wanted, k = wanted, wanted.of(empty)[1].shape[1]  # It refuses where an output must be chosen.
        self._subjects = output_names(empty._forest) if len(empty._base) > 1 else []
        pairs = [f"{part}_{number}" for number in range(1, k + 1) for part in ("reason", "shap")]
        self.names = [*kept, *(["for"] if self._subjects else []), "base_value", *pairs]

    def of(self, found: Explanation, kept: Sequence[Any]) -> Any:
        import pyarrow as pa

        outputs, names, values = self._wanted.of(found)
        columns = [*kept, *([pa.array(self._subjects).take(outputs)] if self._subjects else [])]
        columns.append(found._base[outputs])
        for own_names, own_values in zip(names.T, values.T, strict=True):
            columns += [pa.array(own_names, pa.string()), pa.array(own_values, mask=own_values == 0)]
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
