"""What a step can do to a column: encode it, fill its gaps, bin or cap it, or rise or fall with it.

A *cut* parts the values at or below it from those above. An operation says what cuts its input needs, so
that between two of them its output stays between two of the output's cuts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from quickwood.forest.arrays import FLOAT64, Array, offsets_of, owners_of
from quickwood.forest.column_steps import just_below
from quickwood.forest.cuts import LARGEST
from quickwood.forest.splits import round_down
from quickwood.importers.steps.bisection import crossings

LEAST = 5e-324  # In a sparse matrix, where zero is absent, it also stands for a zero that is stored.
EVERYWHERE, POSITIVE, NOT_NEGATIVE = ((-LARGEST, LARGEST),), ((LEAST, LARGEST),), ((0.0, LARGEST),)

Range = tuple[float, float]  # With both ends.


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation(ABC):
    transform: Callable[[Any], Any]  # The fitted step itself, from a matrix to a matrix or a frame.
    n_columns: int
    positions: Sequence[int]  # For each output, the one column that it comes from.
    takes_sparse: bool = False
    takes_objects: bool = False  # It was fitted on them.
    on_pandas: bool = False  # It computes in pandas' own dtypes, such as Float32.
    takes_any_type: bool = False  # Only by pandas' own rules, so its gaps include None.

    @property
    def computes(self) -> bool:
        """Whether its results depend on the dtype that it is given."""
        return not self.takes_objects

    @property
    @abstractmethod
    def examples(self) -> Sequence[Any]:
        """A value that it takes, for each column."""

    @property
    @abstractmethod
    def shape(self) -> Literal["identity", "line", "levels", "curve"]:
        """Its graph. With "levels" it gives one value between any two of its own cuts."""

    @property
    def may_widen_integers(self) -> bool:
        """Whether it makes floats of them in some batches, and not in others."""
        return False

    @abstractmethod
    def cuts_before(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        """Take the cuts of some outputs, and return those of the columns that they come from."""

    def known_values(self, position: int) -> Sequence[Any]:
        """Return the values of a column that it treats apart from all others."""
        return ()

    def refuses(self, position: int, cells: Array) -> Array:
        """Return which cells the step raises an error for."""
        is_gap, is_infinite = cells != cells, (cells == np.inf) | (cells == -np.inf)
        refused: Array = is_gap & (not self._takes_missing) | is_infinite & (not self._takes_infinity)
        return refused

    def evaluate(
        self, cells: Mapping[int, Array], outputs: Sequence[int], dtype: np.dtype[Any]
    ) -> list[tuple[Array, Array]]:
        """Take cells for some columns. Return each output's values, and which of them are refused."""
        matrix, refused = self._example_rows(max(map(len, cells.values())), dtype), {}
        for position, given in cells.items():
            is_numeric = given.dtype != object or not self.takes_objects
            own = round_down(given.astype(np.float64), dtype) if is_numeric else given
            own = np.where(abs(given) == LEAST, given, own) if self.takes_sparse else own
            refused[position] = self.refuses(position, own)
            taken = np.flatnonzero(~refused[position])
            matrix[taken, position] = own[taken]
        results = zip(
            (self.positions[at] for at in outputs), self._call(matrix, outputs, dtype).T, strict=True
        )
        return [(values[: len(cells[position])], refused[position]) for position, values in results]

    @cached_property
    def example_results(self) -> tuple[Any, ...]:
        """What it gives for a row of int16, or None if it refuses that, of float32 and of float64."""
        if not self.computes:
            return (self._example_result(FLOAT64),) * 3
        narrow, wide = (self._example_result(np.dtype(it)) for it in (np.float32, np.float64))
        try:
            return self._example_result(np.dtype(np.int16)), narrow, wide
        except (ValueError, TypeError, OverflowError):  # Then so does the pipeline.
            return None, narrow, wide

    @cached_property
    def output_dtypes(self) -> tuple[np.dtype[Any], ...]:
        return tuple(np.dtype(np.int16) if it is None else _dtype_of(it) for it in self.example_results)

    @property
    def gives_sparse(self) -> bool:
        return hasattr(self.example_results[-1], "tocsc")

    @cached_property
    def _takes_missing(self) -> bool:
        return self._takes(np.nan)

    @cached_property
    def _takes_infinity(self) -> bool:
        return self._takes(np.inf)

    def _takes(self, value: float) -> bool:
        try:
            self._call(
                np.full((1, self.n_columns), value, object if self.takes_objects else float), [], FLOAT64
            )
        except ValueError:
            return False
        return True

    def _example_rows(self, n_rows: int, dtype: np.dtype[Any]) -> Array:
        # Float64 holds `LEAST`, so a sparse matrix is narrowed last.
        own = object if self.takes_objects else FLOAT64 if self.takes_sparse else dtype
        return np.tile(np.array([self.examples], own), (n_rows, 1))

    def _example_result(self, dtype: np.dtype[Any]) -> Any:
        return self.transform(self._as_given(self._example_rows(1, dtype), dtype))

    def _as_given(self, matrix: Array, dtype: np.dtype[Any]) -> Any:
        if not self.takes_sparse:
            return matrix
        from scipy.sparse import csr_matrix

        sparse = csr_matrix(matrix)
        sparse.data = np.where(abs(sparse.data) == LEAST, 0, sparse.data).astype(dtype)
        return sparse

    def _call(self, matrix: Array, outputs: Sequence[int] | Array, dtype: np.dtype[Any]) -> Array:
        result = self.transform(self._as_given(matrix, dtype))
        if not hasattr(result, "tocsc"):
            dense: Array = np.asarray(result)[:, outputs]
            return dense if dense.dtype == object else dense.astype(np.float64)
        sparse = result.tocsc()[:, outputs].astype(np.float64)
        sparse.data = np.where(sparse.data == 0, np.copysign(LEAST, sparse.data), sparse.data)
        return np.asarray(sparse.toarray())


def _dtype_of(result: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = result.dtype if hasattr(result, "dtype") else np.asarray(result).dtype
    return dtype


def _around(values: Sequence[Any]) -> Array:
    """Return the cuts that set apart each number among these, and the infinities."""
    numbers = np.array(
        [it for it in values if isinstance(it, int | float | np.number | np.bool_)], np.float64
    )
    numbers = numbers[np.isfinite(numbers)]
    return np.concatenate([just_below(numbers), numbers, [-np.inf, LARGEST]])


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder(Operation):
    """It treats all values of a column alike, but for its categories and missing."""

    categories: Sequence[Sequence[Any]]  # For each column.
    refuses_unseen: bool = False
    omits_categories: bool = False  # It may treat some of training's as unseen, and keeps no list of those.

    computes = False
    shape = "levels"

    @cached_property
    def examples(self) -> Sequence[Any]:
        return [next(iter(known), 1.0) for known in self.categories]

    def known_values(self, position: int) -> Sequence[Any]:
        return self.categories[position]

    def refuses(self, position: int, cells: Array) -> Array:
        if not self.refuses_unseen:
            return super().refuses(position, cells)
        known = self.categories[position]
        listed, lists_missing = set(known), any(value != value for value in known)
        return np.array(
            [not (cell in listed if cell == cell else lists_missing) for cell in cells.tolist()], bool
        )

    def cuts_before(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        return {at: _around(self.categories[at]) for at in {self.positions[output] for output in cuts}}


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputer(Operation):
    """It fills the cells that hold `marker`, or if it `indicates`, it says which those are."""

    marker: Any = np.nan
    indicates: bool = False

    @property
    def computes(self) -> bool:
        is_rounded = isinstance(self.marker, float) and abs(float(np.float32(self.marker)) - self.marker) > 0
        return super().computes and (is_rounded or not self.indicates)

    @property
    def shape(self) -> Literal["identity", "levels", "curve"]:
        return "levels" if self.indicates else "identity" if self.marker != self.marker else "curve"

    @cached_property
    def examples(self) -> Sequence[Any]:
        return [2.0 if self.marker == 1 else 1.0] * self.n_columns

    def known_values(self, position: int) -> Sequence[Any]:
        return [self.marker]

    def refuses(self, position: int, cells: Array) -> Array:
        is_gap = cells != cells if self.marker != self.marker else cells == self.marker
        refused: Array = super().refuses(position, cells) & ~is_gap
        return refused

    def cuts_before(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        own = _around([self.marker, *[0.0] * self.takes_sparse])
        own = np.append(own, _around(list(own[:-2].astype(dtype))))  # It compares in that dtype.
        return {self.positions[at]: own if self.indicates else np.append(own, it) for at, it in cuts.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Piecewise(Operation):
    """Between two `edges` it gives one value, as bins do, or if it `keeps_values`, perhaps its input."""

    edges: Sequence[Sequence[float]]  # For each column.
    keeps_values: bool = False
    refuses_outside: bool = False  # Beyond the first and the last edge.

    @property
    def computes(self) -> bool:
        return self.keeps_values

    @property
    def may_widen_integers(self) -> bool:
        return self.keeps_values

    @property
    def shape(self) -> Literal["levels", "curve"]:
        return "curve" if self.keeps_values else "levels"

    @cached_property
    def examples(self) -> Sequence[Any]:
        if not self.refuses_outside:
            return [1.0] * self.n_columns
        return [float(np.clip(1.0, min(own), max(own))) for own in self.edges]

    def refuses(self, position: int, cells: Array) -> Array:
        refused, own = super().refuses(position, cells), self.edges[position]
        return refused | (cells < min(own)) | (cells > max(own)) if self.refuses_outside else refused

    def cuts_before(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        before: dict[int, Array] = {}
        for output, wanted in cuts.items():
            own = np.array(self.edges[at := self.positions[output]], np.float64)
            kept = wanted if self.keeps_values else wanted[:0]
            before[at] = np.r_[before.get(at, []), _around([*own, *own.astype(dtype)]), kept]
        return before


@dataclass(frozen=True, eq=False, kw_only=True)
class Monotone(Operation):
    """Within each range it only rises or only falls. Between them it gives NaN, or refuses."""

    graph: Literal["line", "levels", "curve"] = "curve"
    ranges: Sequence[Sequence[Range]] | None = None  # For each column; by default, `EVERYWHERE`.
    refuses_outside: bool = False
    levels: Sequence[float] = ()  # All that it gives, if its graph is "levels".
    # Whether rounding may turn it back for a few floats, as it may in anything but +, -, * and /.
    wavers: bool = False
    # Gives the `transform` of some columns alone, so that those which no tree reads cost nothing.
    transform_for: Callable[[list[int]], Callable[[Any], Any]] | None = None
    # The same cuts are asked for again with each dtype of the steps before it.
    _found: dict[tuple[Any, ...], dict[int, Array]] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> Literal["line", "levels", "curve"]:
        return self.graph

    @cached_property
    def examples(self) -> Sequence[Any]:
        inside = [own[-1] for own in self.ranges or [EVERYWHERE] * self.n_columns]
        return [min(max(1.0, np.floor(low) + 1), high) for low, high in inside]

    def refuses(self, position: int, cells: Array) -> Array:
        refused = super().refuses(position, cells)
        if self.refuses_outside:
            cells = cells.astype(np.float64)
            inside = [(low <= cells) & (cells <= high) for low, high in self._ranges_of(position, FLOAT64)]
            refused |= ~np.any(inside, axis=0) & (cells == cells) & (cells != np.inf)
        return refused

    def evaluate(
        self, cells: Mapping[int, Array], outputs: Sequence[int], dtype: np.dtype[Any]
    ) -> list[tuple[Array, Array]]:
        if fewer := self._only(outputs):
            return fewer.evaluate(dict(enumerate(cells[at] for at in outputs)), range(len(outputs)), dtype)
        return super().evaluate(cells, outputs, dtype)

    def cuts_before(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        key = (dtype, *((output, wanted.tobytes()) for output, wanted in cuts.items()))
        if key not in self._found:
            self._found[key] = self._search(cuts, dtype)
        return self._found[key]

    def _search(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        if fewer := self._only(list(cuts)):
            return dict(
                zip(cuts, fewer.cuts_before(dict(enumerate(cuts.values())), dtype).values(), strict=True)
            )
        searches = [
            (output, own, np.append(wanted, self.levels))
            for output, wanted in cuts.items()
            for own in self._ranges_of(self.positions[output], dtype)
        ]
        owner = owners_of(np.array([len(wanted) for _, _, wanted in searches]))
        outputs, ends, wanted = zip(*searches, strict=True)
        images = partial(self._images, np.array(outputs)[owner], dtype)
        which, found = crossings(images, np.array(ends, dtype)[owner], np.concatenate(wanted), self.wavers)
        order = np.argsort(which, kind="stable")
        parts = np.split(found[order], np.searchsorted(owner[which[order]], np.arange(1, len(searches))))
        before: dict[int, Array] = {}
        for output, (low, high), part in zip(outputs, ends, parts, strict=True):
            position = self.positions[output]
            before[position] = np.r_[before.get(position, [-np.inf, LARGEST]), just_below(low), high, part]
        return before

    def _only(self, columns: Sequence[int]) -> "Monotone | None":
        if self.transform_for is None or 2 * len(columns) > self.n_columns:
            return None
        return replace(
            self,
            transform=self.transform_for(list(columns)),
            n_columns=len(columns),
            positions=range(len(columns)),
            ranges=self.ranges and [self.ranges[at] for at in columns],
            transform_for=None,
        )

    def _ranges_of(self, position: int, dtype: np.dtype[Any]) -> list[Range]:
        """Return them with ends of this dtype. A sparse matrix's zeros pass by, so they part a range."""
        ranges = np.array(self.ranges[position] if self.ranges else EVERYWHERE)
        if self.takes_sparse:
            ranges = np.r_[np.minimum(ranges, [np.inf, -2 * LEAST]), np.maximum(ranges, [2 * LEAST, -np.inf])]
        lows, highs = -round_down(-ranges[:, 0], dtype), round_down(ranges[:, 1], dtype)
        return [(low, high) for low, high in zip(lows.tolist(), highs.tolist(), strict=True) if low <= high]

    def _images(self, outputs: Array, dtype: np.dtype[Any], which: Array, values: Array) -> Array:
        """Return, for ascending `which`, what `outputs[which]` is for each value."""
        own = outputs[which]
        starts = np.flatnonzero(np.r_[True, own[1:] != own[:-1]])
        counts = np.diff(starts, append=len(own))
        column = owners_of(counts)
        row = np.arange(len(own)) - offsets_of(counts)[column]
        matrix = self._example_rows(int(counts.max()), dtype)
        matrix[row, np.asarray(self.positions)[own]] = values
        images: Array = self._call(matrix, own[starts], dtype)[row, column].astype(np.float64)
        return images
