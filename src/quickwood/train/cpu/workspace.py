"""What the tree kernel is specialised to, and the arguments that it takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.jit.kernel import Kernel
from quickwood.jit.target import Target
from quickwood.jit.values import Operand, Pointer, Value
from quickwood.train.costs import Criterion
from quickwood.train.growth import NODE
from quickwood.train.stopping import leave_if_stopped

GROUP_VIEWS = 7  # Searched in one pass over a node's rows: x86 has registers for so many columns.
WORD_VIEWS = 4  # A word holds a row's ranks in so many.
HISTOGRAM_SLOTS = 256 + 16  # The spare ones keep the same rank of each view in another set of the cache.
MOST_PAIRED_CLASSES = 32  # In a node whose classes all have their histograms at once.
N_STATES = 4  # The vectors that are kept for each vector of cuts, between channels.
FEW_ROWS = 64  # The largest node in which comparing all pairs of rows beats scanning 256 bins.

SPARE_ENTRIES = 64  # Loops read so many past a node's last. Each always names some row.
# The entries of one class in a node: where they end, and the weight of all up to there.
RUN = np.dtype([("end", np.int64), ("weight", np.int64), ("label", np.int64)])
# A node that is yet to be visited.
WAITING = np.dtype([("begin", np.int64), ("end", np.int64), ("depth", np.int64), ("key", np.uint64)])
NUMBERS = (
    "n_rows",
    "n_features",
    "n_channels",
    "n_drawn",
    "max_depth",
    "min_rows_to_split",
    "min_leaf_rows",
    "min_leaf_weight",
    "root_key",
    "outgrows_caches",
)
# What `matrix` describes.
DENSE = {
    "fewest_column_rows": int,
    "mark_words": int,
    "by_row": np.uint8,
    "by_column": np.uint8,
    "marks": np.uint64,
    "has_many_bins": np.uint64,
}
SPARSE = {
    "room": int,
    "row_starts": np.int64,
    "cell_features": np.int32,
    "cell_bins": np.uint8,
    "blank_bins": np.uint8,
}


@dataclass(frozen=True)
class Shape:
    target: Target
    criterion: Criterion
    cost_dtype: np.dtype[Any]
    reorders: bool  # Whether any view's ranks differ from its bins.
    counts_rows: bool  # Whether a leaf needs more than one row.
    is_sparse: bool

    @property
    def is_regression(self) -> bool:
        return self.criterion.is_regression

    @property
    def sum_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.is_regression else np.int32)

    @property
    def lanes(self) -> int:
        return max(self.target.vector_bytes // self.cost_dtype.itemsize, 4)

    @property
    def word_lanes(self) -> int:
        return max(self.target.vector_bytes // 4, 8)

    @cached_property
    def places(self) -> dict[str, int]:
        """The inputs and the scratch come as one array of words, in this order."""
        return {name: place for place, name in enumerate([*self.inputs, *self.scratch])}

    @property
    def inputs(self) -> dict[str, Any]:
        """The numbers, as `int`, and the dtypes of the arrays that the kernel only reads."""
        return {
            **dict.fromkeys(NUMBERS, int),
            **(SPARSE if self.is_sparse else DENSE),
            "bit_positions": np.uint8,
            "order": np.uint32,  # The table's row at each of the matrix's.
            "bag_weights": np.int32,  # By the table's rows.
            "class_ends": np.int32,  # Among the matrix's rows, and then padding.
            "targets": np.int64,
            "first_view": np.int32,
            "view_ranks": np.uint8,
            "view_extents": np.int32,  # No cut of the view lies beyond so many ranks.
        }

    @property
    def scratch(self) -> dict[str, Any]:
        """The dtypes of those that it writes. It finds and leaves `histograms` and `states` zero.

        An *entry* is a row of the bag and its weight. A node's entries are consecutive, and ascend by row.
        """
        return {
            **dict.fromkeys(("rows", "weights", "spare_rows", "spare_weights"), np.int32),
            **({"is_stored": np.uint8, "slots": np.int32, "filled": np.uint8} if self.is_sparse else {}),
            "waiting": WAITING,
            "runs": RUN,
            "totals": np.int64,
            "varying": np.int32,
            "drawn_features": np.int32,
            "drawn_views": np.int32,
            "histograms": self.sum_dtype,
            "states": self.cost_dtype,
            "nodes": NODE,
            "leaf_sums": np.int64,
        }


@dataclass(frozen=True)
class Node:
    """The node being visited. Its runs, or for regression its totals, are in the scratch."""

    begin: Value
    end: Value
    weight: Value
    n_runs: Value
    is_pure: Value

    @property
    def n_rows(self) -> Value:
        return self.end - self.begin


class Arguments:
    """The kernel's arguments by name."""

    def __init__(self, kernel: Kernel, shape: Shape) -> None:
        self.kernel, self.shape = kernel, shape
        self._words = kernel.pointer_argument(np.int64, read_only=True)
        self._dtypes = shape.inputs | shape.scratch
        self._stop_flag = kernel.pointer_argument(np.int64)
        self._origin, self._row_step, self._column_step = (kernel.variable(0) for _ in range(3))

    def number(self, name: str) -> Value:
        return self._words[self.shape.places[name]]

    def array(self, name: str) -> Pointer:
        place = self.shape.places[name]
        address = self.kernel.assign(f"load ptr, {self._words + place}, !invariant.load !{{}}")
        return Pointer(self.kernel, address, np.dtype(self._dtypes[name]), name in self.shape.inputs)

    def leave_if_stopped(self) -> None:
        leave_if_stopped(self.kernel, self._stop_flag)

    def read_from(self, origin: Value, row_step: Operand, column_step: Operand) -> None:
        """Say at which address, and how far apart, the node's bins lie."""
        self._origin.value, self._row_step.value, self._column_step.value = origin, row_step, column_step

    def column(self, feature: Value) -> Pointer:
        place = self.array("slots")[feature] if self.shape.is_sparse else feature
        return self.kernel.pointer(
            (self._origin.value + place.to(np.int64) * self._column_step.value).opaque()
        )

    def offset_of(self, index: Value) -> Value:
        """Return where an entry's bin lies in each `column`."""
        return index if self.shape.is_sparse else self.row(index) * self._row_step.value

    def row(self, index: Value) -> Value:
        return self.array("rows")[index].to(np.int64)

    def weight(self, index: Value) -> Value:
        return self.array("weights")[index]

    def drawn(self, position: Value) -> tuple[Pointer, Value]:
        """Return a drawn view's column and number."""
        return self.column(self.array("drawn_features")[position]), self.array("drawn_views")[position]

    def run(self, index: Value, field: str) -> Value:
        return (self.array("runs") + index).field(field)[0]

    def target_of(self, index: Value, channel: Value) -> Value:
        return self.array("targets")[self.row(index) * self.number("n_channels") + channel]

    def rank(self, view: Value, bin_number: Value) -> Value:
        if not self.shape.reorders:
            return bin_number
        return self.array("view_ranks")[view.to(np.int64) * 256 + bin_number.to(np.int64)]

    def lanes_below(self, count: Value, lanes: int) -> Value:
        """Return a mask of the first so many lanes."""
        return self.kernel.constant([*range(lanes)], np.int32) < count.to(np.int32)


def store(record: Pointer, **fields: Operand) -> None:
    for name, value in fields.items():
        field = record.field(name)
        field[0] = value.to(field.dtype) if isinstance(value, Value) else value
