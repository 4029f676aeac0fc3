"""The stages of a composite that do arithmetic on earlier stages' results: means, calibrators and links.

Each gives output `Step`s, so it is written once for the reference predictor and every back end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from quickwood.forest.arrays import FLOAT32, FLOAT64, Array, expect, freeze
from quickwood.forest.blocks import Block, Loops, count_below, padded_for_search
from quickwood.forest.forest import Output, Scoring
from quickwood.forest.link import Link
from quickwood.forest.output_steps import Step, run_steps, steps_from_raw
from quickwood.forest.reduction import Reduction


@dataclass(frozen=True, eq=False, kw_only=True)
class Formula(ABC):
    inputs: Array  # int32: the slots that it reads
    dtype: np.dtype[Any] = FLOAT64  # They are first rounded to this.

    def __post_init__(self) -> None:
        freeze(self, "inputs", np.int32, (None,))
        expect(len(self.inputs) and self.dtype in (FLOAT32, FLOAT64), "a formula of the model is damaged")

    @property
    @abstractmethod
    def width(self) -> int:
        """How many values it gives."""

    @property
    @abstractmethod
    def steps(self) -> list[Step]: ...

    @property
    def tables(self) -> dict[str, Array]:
        """All the numbers that `emit` finds by name."""
        return {"inputs": self.inputs} | {name: it for step in self.steps for name, it in step.tables.items()}

    def emit(
        self,
        working: Block,
        first: Any,
        allocate: Callable[[int, Any], Any],
        find_table: Callable[[str, Array], Any],
    ) -> None:
        """Read the inputs in working rows, and write the results there from column `first` on.

        The functions are those of `run_steps`.
        """
        on, inputs = working.on, find_table("inputs", self.inputs)
        given = Block(on, allocate(len(self.inputs), self.dtype), len(self.inputs), working.n_rows)
        for row, own in working.rows_with(given):
            for at in on.range(0, given.width):
                own[at] = on.convert(row[inputs[at]], self.dtype)
        results = run_steps(self.steps, given, None, allocate, find_table)
        for row, own in working.rows_with(results):
            for at in on.range(0, self.width):
                row[first + at] = on.convert(own[at], working.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedSum(Formula):
    """Result i is `(bias[i] + weights[i, 0] * x[i, 0] + ...) / divisor`, with x in the shape of `weights`."""

    weights: Array  # (width, n_terms), of `dtype`
    bias: Array  # (width,)
    divisor: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze(self, "weights", self.dtype, (None, None))
        freeze(self, "bias", self.dtype, (self.width,))
        expect(self.weights.size == len(self.inputs), "a weighted sum lacks a weight for each term")

    @property
    def width(self) -> int:
        return len(self.weights)

    @property
    def steps(self) -> list[Step]:
        divisor = np.array([self.divisor], self.dtype)
        tables = {"weights": self.weights.ravel(), "offsets": self.bias, "total_weight": divisor}
        return [Step("weigh", weigh, tables, self.width)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Interpolation(Formula):
    """Straight lines between points, and level beyond the ends, as `numpy.interp`. It has one input."""

    x: Array  # (n_points,), strictly ascending
    y: Array  # (n_points, width)

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze(self, "x", self.dtype, (None,))
        freeze(self, "y", self.dtype, (len(self.x), None))
        is_ordered = np.isfinite(self.x).all() and np.all(self.x[:-1] < self.x[1:])
        expect(len(self.inputs) == 1 and self.y.size and is_ordered, "an interpolation's points are damaged")

    @property
    def width(self) -> int:
        return int(self.y.shape[1])

    @cached_property
    def steps(self) -> list[Step]:
        with np.errstate(all="ignore"):
            slopes = np.diff(self.y, axis=0) / np.diff(self.x)[:, None]
        knots, n_halvings = padded_for_search(self.x)
        tables = {
            "knots": knots,
            "knot_sizes": np.array([n_halvings, len(self.x) - 1], np.int64),
            "heights": self.y.ravel(),
            "slopes": np.append(slopes, np.zeros_like(self.y[0])),
        }
        return [Step("interpolate", interpolate, tables, self.width)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Linked(Formula):
    """What a forest with this link would give, if the inputs were its raw scores."""

    link: Link
    output: Output = Output.LINKED

    def __post_init__(self) -> None:
        super().__post_init__()
        needs_labels = self.output in (Output.PROBABILITIES, Output.CLASS_INDEX)
        expect(self.output.needs_sums and (self.link.labels or not needs_labels), "a link lacks its output")
        self._scoring.check_labels()

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring(reduction=Reduction(np.zeros(len(self.inputs), self.dtype)), link=self.link)

    @property
    def width(self) -> int:
        return self._scoring.width_of(self.output)

    @cached_property
    def steps(self) -> list[Step]:
        return steps_from_raw(self._scoring, self.output)


def weigh(on: Loops, terms: Block, out: Block, weights: Any, offsets: Any, total_weight: Any) -> None:
    n_terms = terms.width // out.width
    for row, sums in terms.rows_with(out):
        for at in on.range(0, out.width):
            total = on.variable(offsets[at])
            for term in on.range(at * n_terms, at * n_terms + n_terms):
                total.value = total.value + row[term] * weights[term]
            sums[at] = total.value / total_weight[0]


def interpolate(
    on: Loops, given: Block, out: Block, knots: Any, knot_sizes: Any, heights: Any, slopes: Any
) -> None:
    search = partial(count_below, on, knots, 0, knot_sizes[0], or_equal=True)
    for row, results in given.rows_with(out):
        lowest, highest, x = knots[0], knots[knot_sizes[1]], row[0]
        x = on.where(x < lowest, lowest, on.where(x > highest, highest, x))
        passed = search(x)
        knot = on.where(passed > 0, passed - 1, passed)  # Only NaN passes none.
        beyond = x - knots[knot]
        for at in on.range(0, out.width):
            place = knot * out.width + at
            results[at] = slopes[place] * beyond + heights[place]
