"""What a name in the graph can stand for. Each operator maps these to more of them."""

from bisect import bisect
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from quickwood.forest import Encoding, Function, Link, Reduction, Trees
from quickwood.forest.arrays import Array
from quickwood.importers.onnx.layouts import Nodes, Votes


@dataclass(frozen=True)
class Table:
    """The user's rows: every input of the graph, side by side. Or the rows that steps make of those."""

    n_columns: int | None  # None if the graph leaves it open.
    names: tuple[str, ...] | None = None
    starts: tuple[int, ...] = (0,)  # Each input's first column.
    dtypes: tuple[np.dtype[Any], ...] = ()  # Of each input.
    steps: "Derived | None" = None

    def dtype_at(self, column: int) -> np.dtype[Any]:
        return self.dtypes[bisect(self.starts, column) - 1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Input:
    """Columns of the user's rows."""

    table: Table
    dtype: np.dtype[Any]
    columns: Array | None = None  # Their places in the table. None for all of it.
    rounded: bool = False  # It has been float32 on its way.

    @property
    def n_columns(self) -> int | None:
        return self.table.n_columns if self.columns is None else len(self.columns)

    @property
    def is_float32(self) -> bool:
        """Whether an ensemble that takes this compares float32 values."""
        return self.rounded or self.dtype != np.float64


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived:
    """A tensor that is computed from the user's rows, each place in it from one column."""

    table: Table
    dtype: np.dtype[Any]
    cells: Array  # Of `Cell`, in the shape that the tensor has for one row.


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """The ensemble's result, and what has been done to it so far."""

    encoding: Encoding
    trees: Trees
    reduction: Reduction
    link: Link
    nodes: Nodes  # What `trees` were built from, with columns numbered as in the table.
    votes: Votes
    steps: Derived | None  # What the trees read, unless it is the input.
    complemented: bool = False  # One output p stands for the two columns [1 - p, p].

    @property
    def width(self) -> int:
        return 2 if self.complemented else len(self.reduction.start)

    @property
    def is_raw(self) -> bool:
        """Whether these are still the reduction's own results."""
        return self.link.function is Function.IDENTITY and self.link.scale == 1 and not self.complemented


@dataclass(frozen=True, eq=False)
class Positive:
    """Whether each score is above zero."""

    scores: Scores


@dataclass(frozen=True, eq=False)
class Column:
    """One of each row's scores."""

    scores: Scores
    index: int


@dataclass(frozen=True, eq=False)
class Keyed:
    """Scores as a dictionary for each row."""

    scores: Scores
    keys: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Winner:
    """The label of each row's highest score."""

    scores: Scores
    classes: Array
    from_raw: bool  # The link has no say.
    threshold: float = 0.5  # For complemented scores.


# An array is a constant.
Value: TypeAlias = Input | Derived | Scores | Positive | Column | Keyed | Winner | Array


def describe(value: Value) -> str:
    names = {
        Input: "the input",
        Derived: "transformed columns",
        Scores: "scores",
        Positive: "a comparison",
        Column: "a column of scores",
        Keyed: "a map",
        Winner: "labels",
    }
    return names.get(type(value), "a constant")
