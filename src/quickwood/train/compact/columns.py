"""The training table as boosting reads it: bins to split on, and exact values to fit lines to."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit.kernel import Kernel
from quickwood.jit.values import Pointer, Value
from quickwood.train.binning import Bins, bin_table
from quickwood.train.edges import Guide
from quickwood.train.table import Table

LARGEST_SLOPING = 1e100  # Sums of squares of larger values could overflow.
FEATURE = np.dtype(
    [
        ("first_slot", np.int64),  # In a histogram, where the missing bin comes first and then the others.
        ("n_bins", np.int64),
        ("is_nominal", np.int64),
        ("values_row", np.int64),  # -1 if no leaf can slope: the feature is nominal, vast, or has two bins.
        ("lowest", np.float64),
        ("highest", np.float64),
    ]
)


@dataclass(frozen=True, eq=False)
class Columns:
    bins: Bins
    binned: Array  # `bins.values`, made before any thread asks for it.
    features: Array  # FEATURE (n_features,)
    values: Array  # The table's dtype, (n_sloping_features, n_rows)

    @classmethod
    def of_table(cls, table: Table, guide: Guide) -> Self:
        bins = bin_table(table, guide)
        features = np.zeros(table.n_features, FEATURE)
        features["first_slot"], features["n_bins"] = offsets_of(bins.n_bins + 1)[:-1], bins.n_bins
        features["is_nominal"][list(bins.category_bins)] = True
        sloping = np.flatnonzero((bins.n_bins > 2) & (features["is_nominal"] == 0))
        values = np.empty((len(sloping), table.n_rows), table.dtype)
        for begin, block in table.blocks():
            values[:, begin : begin + len(block)] = block[:, sloping].T
        features["values_row"] = -1
        features["values_row"][sloping] = np.arange(len(sloping))
        for feature, own in zip(sloping, values, strict=True):
            lowest, highest = float(np.fmin.reduce(own)), float(np.fmax.reduce(own))
            features["lowest"][feature], features["highest"][feature] = lowest, highest
            if max(-lowest, highest) > LARGEST_SLOPING:
                features["values_row"][feature] = -1
        return cls(bins, bins.values, features, values)

    @property
    def n_rows(self) -> int:
        return len(self.binned)

    @property
    def n_slots(self) -> int:
        return int(self.bins.n_bins.sum()) + len(self.features)

    @property
    def arguments(self) -> tuple[Array | int, ...]:
        """What `NativeColumns` takes."""
        sizes = self.n_rows, len(self.features), self.n_slots
        return *sizes, self.features, self.binned, self.bins.edges, self.values


class NativeColumns:
    """`Columns` inside a kernel, as its next arguments."""

    def __init__(self, kernel: Kernel, value_dtype: np.dtype[Any]) -> None:
        self.n_rows, self.n_features, self.n_slots = (kernel.argument(np.int64) for _ in range(3))
        self._features, self._bins, self._edges, self._values = (
            kernel.pointer_argument(dtype, read_only=True)
            for dtype in (FEATURE, np.uint8, value_dtype, value_dtype)
        )

    def about(self, feature: Value, field: str) -> Value:
        return (self._features + feature).field(field)[0]

    def slot(self, row: Value, feature: Value) -> Value:
        """Return 0 for a missing value, and otherwise one more than its bin."""
        return (self._bins[row * self.n_features + feature] + 1).to(np.int64)

    def upper_edge(self, feature: Value, slot: Value) -> Value:
        return self._edges[feature * 256 + slot - 1].to(np.float64)

    def values(self, feature: Value) -> Pointer:
        return self._values + self.about(feature, "values_row") * self.n_rows
