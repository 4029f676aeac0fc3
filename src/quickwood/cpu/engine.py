"""What every CPU engine has: limits, counts of its work, and a kernel that finds leaves.

An `Engine` is an algorithm with its parameters chosen, and holds no forest. To build a program it makes an
`Emitter`, which lays one forest out in a blob and then writes the kernel that reads it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from quickwood.cpu.caches import TYPICAL_CORE, CoreCaches
from quickwood.cpu.costs import Work
from quickwood.cpu.encode import Encoder
from quickwood.cpu.program import Call, Program, emit_kernel
from quickwood.cpu.reducers import Reducer, reducer_for
from quickwood.forest import Output
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target


@dataclass(frozen=True, eq=False)
class Context:
    """What one kernel is built from, and the blob that takes its data."""

    splits: Splits
    target: Target
    caches: CoreCaches
    encoder: Encoder
    reducer: Reducer
    blob: Blob


class Emitter(ABC):
    row_scratch_bytes = 0  # Taken, for each row up to `block_rows`, from the last area that was reserved.
    block_rows = 0

    @abstractmethod
    def emit(self, call: Call) -> None: ...


class Engine(ABC):
    """A subclass is a frozen dataclass, whose fields are the algorithm's parameters."""

    name: ClassVar[str]  # As `engine=` names it. Several kernels may share one.
    is_automatic: ClassVar[bool] = True  # Whether the planner may pick it unasked.
    reads_entries: ClassVar[bool] = False  # Whether it can be built for sparse rows (see `entries`).
    dense_work: ClassVar[tuple[str, ...]] = ()  # The kinds of work that those spare it.

    @property
    def variant(self) -> str:
        """What tells it from the other kernels of its name. One of them may have none."""
        return ""

    @property
    @abstractmethod
    def method(self) -> str:
        """What it does, as a printed plan says after "which"."""

    @abstractmethod
    def why_unsupported(self, splits: Splits, target: Target) -> str | None: ...

    @abstractmethod
    def work(self, splits: Splits, target: Target, caches: CoreCaches) -> Work: ...

    @abstractmethod
    def lay_out(self, context: Context) -> Emitter: ...

    def lines_per_row(self, splits: Splits, all_lines: float) -> float:
        """Return about how many cache lines a row touches, given its share of a pass over all the data."""
        return all_lines

    def build(
        self,
        splits: Splits,
        target: Target,
        input_dtype: np.dtype[Any],
        output: Output,
        caches: CoreCaches = TYPICAL_CORE,
    ) -> Program:
        """Return the program that gives the basis of an output."""
        blob = Blob()
        encoder = Encoder(splits, input_dtype, blob)
        reducer = reducer_for(output, splits, encoder, blob)
        emitter = self.lay_out(Context(splits, target, caches, encoder, reducer, blob))
        dtypes = encoder.input_dtype, reducer.result_dtype
        return Program(
            source=emit_kernel(type(self).__name__.lower(), target, blob, dtypes, emitter.emit),
            blob=blob.pack(),
            fixed_scratch_bytes=blob.scratch_bytes,
            row_scratch_bytes=emitter.row_scratch_bytes,
            block_rows=emitter.block_rows,
            header=tuple(blob.names),
            array_words=blob.array_words,
        )
