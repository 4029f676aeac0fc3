"""The columns between two steps: where each comes from, and in what dtype it travels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest.precision import Precision
from quickwood.importers.steps.operations import Imputer, Operation

# What columns travel in, if that may be a Polars frame: the "input" as it was passed, or always "polars".
Frame = Literal["input", "polars"] | None

ALWAYS_FLOAT32 = Precision(with_float32=True)


class UncompiledStepError(ModelError):
    """A step must run in Python. The message says why, as a clause such as "PCA mixes columns"."""

    step: object = None  # The pipeline's step that holds the cause. None: the last.


@dataclass(frozen=True, eq=False)
class Traced:
    """An input column, or one output of an operation on another `Traced`."""

    source: int  # The input column.
    parent: "Traced | None" = None
    operation: Operation | None = None
    output: int = 0
    precision: Precision | None = None  # In which the operation computes. None: always float64.

    @property
    def position(self) -> int:
        """The parent's, among the operation's columns."""
        assert self.operation is not None
        return self.operation.positions[self.output]

    @cached_property
    def chain(self) -> tuple["Traced", ...]:
        """Each operation's output, from the first to this one."""
        return (*self.parent.chain, self) if self.parent else ()

    @property
    def may_hold_none(self) -> bool:
        """Whether a None in the input is still None here."""
        return all(
            isinstance(it, Imputer)
            and it.takes_objects
            and not (it.indicates or it.takes_any_type or it.marker is None)
            for it in (link.operation for link in self.chain)
        )

    @cached_property
    def precisions(self) -> tuple[Precision, ...]:
        """Those on the way here that depend on the input. If one is float32, so are all before it."""
        earlier = self.parent.precisions if self.parent else ()
        if not (self.precision and self.precision.columns) or earlier[-1:] == (self.precision,):
            return earlier
        if earlier and not set(earlier[-1].columns) <= set(self.precision.columns):
            raise UncompiledStepError("a step narrows to float32 what an earlier one computes")
        return (*earlier, self.precision)

    def dtype_at(self, n_narrow: int) -> np.dtype[Any]:
        """Return the operation's dtype, if so many of the first `precisions` are float32."""
        is_narrow = self.precision is not None and (
            len(self.precisions) <= n_narrow if self.precision.columns else self.precision.with_float32
        )
        return np.dtype(np.float32 if is_narrow else np.float64)


@dataclass(frozen=True)
class Flow:
    columns: tuple[Traced, ...]
    precisions: tuple[Precision | None, ...]  # Of each column. None: float64, wide integers or objects.
    is_sparse: bool = False
    frame: Frame = None
    # The input columns whose None a step takes for NaN in some batches, and not in others.
    doubted_none: frozenset[int] = frozenset()

    @classmethod
    def of_input(cls, n_columns: int) -> Self:
        return cls(
            tuple(map(Traced, range(n_columns))),
            tuple(Precision((at,)) for at in range(n_columns)),
            frame="input",
        )

    @classmethod
    def joined(cls, parts: Sequence["Flow"], *, is_sparse: bool = False) -> Self:
        """Put flows side by side, each column in its own dtype, as a frame has them."""
        columns = tuple(column for part in parts for column in part.columns)
        precisions = tuple(precision for part in parts for precision in part.precisions)
        doubted = frozenset(source for part in parts for source in part.doubted_none)
        return cls(columns, precisions, is_sparse, doubted_none=doubted)

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[Traced]:
        return iter(self.columns)

    def take(self, positions: Sequence[int]) -> Self:
        columns = tuple(self.columns[at] for at in positions)
        return replace(self, columns=columns, precisions=tuple(self.precisions[at] for at in positions))

    def doubting_none(self, columns: Iterable[Traced]) -> Self:
        return replace(self, doubted_none=self.doubted_none.union(it.source for it in columns))

    def as_matrix(self) -> Self:
        """Return these columns in the one dtype that holds them all."""
        return replace(self, precisions=(_common(self.precisions),) * len(self))

    def requiring(self, change: Callable[[Precision], Precision]) -> Self:
        """Add a condition without which no table serves."""
        changed = {id(it): it and change(it) for it in {id(it): it for it in self.precisions}.values()}
        return replace(self, precisions=tuple(changed[id(it)] for it in self.precisions))

    def through(self, operation: Operation) -> Self:
        """Return an operation's outputs. It computes each column in that one's dtype, so see `as_matrix`."""
        if len(self) != operation.n_columns:
            raise UncompiledStepError(f"a step takes {operation.n_columns} columns, and is given {len(self)}")
        distinct = {id(precision): precision for precision in self.precisions}
        shared = _common(self.precisions) if self.frame and len(distinct) > 1 else None
        after = {
            key: _after(operation, self._on_polars(operation, it, shared)) for key, it in distinct.items()
        }
        pairs = [after[id(self.precisions[at])] for at in operation.positions]
        columns = (
            Traced(self.columns[at].source, self.columns[at], operation, output, computing)
            for output, (at, (computing, _)) in enumerate(zip(operation.positions, pairs, strict=True))
        )
        precisions = tuple(given for _, given in pairs)
        return type(self)(tuple(columns), precisions, operation.gives_sparse, doubted_none=self.doubted_none)

    def _on_polars(
        self, operation: Operation, own: Precision | None, shared: Precision | None
    ) -> Precision | None:
        """Add what a Polars frame changes. `shared` is that of all columns, unless they have one anyway."""
        if not (self.frame and own):
            return own
        if operation.output_dtypes[0] == np.float64:
            return replace(own, polars_columns=None) if self.frame == "input" else None
        if self.frame == "polars":
            return _common(self.precisions)
        return replace(own, polars_columns=shared.columns) if shared else own


def _common(precisions: Sequence[Precision | None]) -> Precision | None:
    distinct = {id(precision): precision for precision in precisions}.values()
    parts = [precision for precision in distinct if precision]
    if len(parts) < len(distinct):
        return None
    return Precision.common_to(parts)


def _after(operation: Operation, given: Precision | None) -> tuple[Precision | None, Precision | None]:
    """Return the precision in which an operation computes, and that of its outputs."""
    from_integers, from_narrow, from_wide = operation.output_dtypes
    computing = given if operation.computes else None
    if computing and not computing.is_float:
        is_promoting = from_integers == np.float32 and from_wide != np.float32
        if is_promoting and not computing.columns:
            raise UncompiledStepError("a step computes in float16")
        if operation.may_widen_integers:
            computing = replace(computing, unsettled=computing.columns)
        elif is_promoting:
            computing = replace(computing, promoted=(computing.columns,))
        elif from_integers.kind == "f":
            computing = replace(computing, widened=(computing.columns,)) if computing.columns else None
    if computing and operation.on_pandas:
        computing = replace(computing, on_pandas=computing.columns)
    if from_narrow != from_wide:
        return computing, computing
    if from_wide == np.float32:
        return computing, ALWAYS_FLOAT32
    return computing, Precision() if from_wide.kind in "biu" and from_wide.itemsize <= 2 else None
