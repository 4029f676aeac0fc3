"""A block of rows' scores, as the output steps see it on every back end.

`Block` writes loops through a code generator: the body of a `for` runs once in Python, so the code does not
grow with the number of scores. `NumPyBlock` does the same work at once, with an array over the rows wherever
a generator has one row's number.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Protocol, Self

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.forest.elementary import Arithmetic, NumPyArithmetic

Formula = Callable[[Any], Any]


class Loops(Arithmetic, Protocol):
    """`Arithmetic` with loops and memory. A pointer can be indexed, and has a `dtype`."""

    def range(self, first: Any, stop: Any, /) -> Iterable[Any]: ...

    def variable(self, initial: Any, dtype: Any = ..., /) -> Any:
        """Return something whose `value` a loop may change. `dtype` is that of a Python number."""

    def map(self, pointer: Any, count: Any, formula: Formula, /) -> None:
        """Replace each value by a formula of it, in any order."""

    def sort(self, pointer: Any, count: Any, /) -> None:
        """Equal values keep their order."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of `width` numbers, one after another. Sizes are integers, or the generator's values."""

    on: Loops
    start: Any  # A pointer.
    width: Any
    n_rows: Any = None  # None for one row, which needs no loop.

    @property
    def dtype(self) -> Any:
        return self.start.dtype

    def map(self, formula: Formula) -> None:
        """Replace every score by a formula of it. The CPU takes a vector at a time, across rows."""
        self.on.map(self.start, self.width if self.n_rows is None else self.n_rows * self.width, formula)

    def rows(self) -> Iterator[Self]:
        return (row for row, _ in self.rows_with(self))

    def rows_with(self, other: Self) -> Iterator[tuple[Self, Self]]:
        """Loop over the rows of two blocks together."""
        if self.n_rows is None:
            yield self, other
            return
        for at in self.on.range(0, self.n_rows):
            yield self._row(at), other._row(at)

    def _row(self, at: Any) -> Self:
        return replace(self, start=self.start + at * self.width, n_rows=None)

    # The rest is for one row.

    def __getitem__(self, at: Any) -> Any:
        return self.start[at]

    def __setitem__(self, at: Any, value: Any) -> None:
        self.start[at] = value

    def part(self, first: Any, stop: Any) -> Self:
        return replace(self, start=self.start + first, width=stop - first)

    def sort(self) -> None:
        self.on.sort(self.start, self.width)

    def sum(self) -> Any:
        """Add from left to right, in float64."""
        total = self.on.variable(0.0, np.float64)
        for at in self.on.range(0, self.width):
            total.value += self.on.convert(self[at], np.float64)
        return total.value

    def max(self) -> Any:
        highest = self.on.variable(self[0])
        for at in self.on.range(1, self.width):
            score, so_far = self[at], highest.value
            highest.value = self.on.where(score > so_far, score, so_far)
        return highest.value

    def argmax(self) -> Any:
        """The first of equals wins."""
        winner, highest = self.on.variable(0, np.int64), self.on.variable(self[0])
        for at in self.on.range(1, self.width):
            score, so_far = self[at], highest.value
            wins = score > so_far
            # As two choices by one test, LLVM would branch, and mispredict on most rows.
            winner.value += (at - winner.value) * self.on.convert(wins, np.int64)
            highest.value = self.on.where(wins, score, so_far)
        return winner.value


def padded_for_search(ascending: Array) -> tuple[Array, int]:
    """Return numbers as `count_below` takes them, and how often it halves them."""
    n_halvings = len(ascending).bit_length()
    return np.pad(ascending, (0, 2**n_halvings - 1 - len(ascending)), constant_values=np.inf), n_halvings


def count_below(on: Loops, table: Any, first: Any, n_halvings: Any, x: Any, or_equal: bool = False) -> Any:
    """Return how many of the padded numbers from `table[first]` on are below x. It has no branch on x."""
    count, half = on.variable(0, np.int64), on.variable(1, np.int64)
    half.value = half.value << n_halvings
    for _ in on.range(0, n_halvings):
        half.value = half.value >> 1
        so_far = count.value
        further = so_far + half.value
        number = table[further + first - 1]
        count.value = on.where(number <= x if or_equal else number < x, further, so_far)
    return count.value


class NumPyLoops(NumPyArithmetic):
    """`Loops` on arrays of shape (width, n_rows), which stand for pointers."""

    def range(self, first: Any, stop: Any, /) -> Iterable[Any]:
        return range(first, stop)

    def variable(self, initial: Any, dtype: Any = None, /) -> Any:
        return SimpleNamespace(value=np.array(initial, dtype)[()])

    def map(self, pointer: Any, count: Any, formula: Formula, /) -> None:
        pointer[:] = formula(pointer)

    def sort(self, pointer: Any, count: Any, /) -> None:
        pointer.sort(axis=0, kind="stable")


class NumPyBlock(Block):
    """It reduces with NumPy's own functions, which are faster than Python's loops and check those above."""

    @classmethod
    def copy_of(cls, rows: Array) -> Self:
        return cls(NumPyLoops(), rows.T.copy(), rows.shape[1])

    def __getitem__(self, at: Any) -> Any:
        return self.start[at].copy()  # A later store must not change it.

    def part(self, first: Any, stop: Any) -> Self:
        return replace(self, start=self.start[first:stop], width=stop - first)

    def sum(self) -> Any:
        return np.cumsum(self.start, axis=0, dtype=np.float64)[-1]  # `np.sum` may add in pairs.

    def max(self) -> Any:
        return self.start.max(axis=0)

    def argmax(self) -> Any:
        return self.start.argmax(axis=0)
