"""What an engine is: a way to find leaves, which knows its limits and its cost."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from quickwood.cpu.encode import Encoder
from quickwood.cpu.program import Call, Program, emit_kernel
from quickwood.cpu.reducers import Reducer, reducer_for
from quickwood.forest import Output
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob
from quickwood.jit.target import Target


@dataclass(frozen=True)
class Cost:
    """An estimate in clock cycles, good enough to rank engines and to decide on threads."""

    per_row: float
    per_tile: float = 0.0  # Paid in full for a tile, however few rows it holds.
    tile_rows: int = 1

    def cycles(self, n_rows: Any) -> Any:
        """Return the cost of a call, for a row count or an array of them."""
        return n_rows * self.per_row + -(-n_rows // self.tile_rows) * self.per_tile


def read_cycles(splits: Splits) -> float:
    """Return about how long a row's used columns take to arrive from the last cache: 6 cycles a line."""
    return 6.0 * len(np.unique(splits.forest.used_columns * splits.dtype.itemsize // LINE_BYTES))


class Engine(ABC):
    """Constructing one lays a forest out in a blob; `emit` then writes the kernel that reads it."""

    name: ClassVar[str]  # As `engine=` names it. Several kernels may share one.
    method: ClassVar[str]
    is_automatic: ClassVar[bool] = True  # Whether the planner may pick it unasked.
    row_scratch_bytes = 0  # Taken, for each row up to `block_rows`, from the last area that was reserved.
    block_rows = 0

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        self.encoder, self.reducer = encoder, reducer

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        return None

    @classmethod
    @abstractmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost: ...

    @abstractmethod
    def emit(self, call: Call) -> None: ...

    @classmethod
    def build(cls, splits: Splits, target: Target, input_dtype: np.dtype[Any], output: Output) -> Program:
        """Return the program that gives the basis of an output."""
        blob = Blob()
        encoder = Encoder(splits, input_dtype, blob)
        reducer = reducer_for(output, splits, encoder, blob)
        engine = cls(splits, target, encoder, reducer, blob)
        return Program(
            source=emit_kernel(
                cls.__name__.lower(), target, blob, (input_dtype, reducer.result_dtype), engine.emit
            ),
            blob=blob.pack(),
            fixed_scratch_bytes=blob.scratch_bytes,
            row_scratch_bytes=engine.row_scratch_bytes,
            block_rows=engine.block_rows,
            header=tuple(blob.names),
            array_words=blob.array_words,
        )
