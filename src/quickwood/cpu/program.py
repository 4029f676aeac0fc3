"""The contract that every engine's kernel keeps.

    int32 kernel(blob, rows, row_stride, column_stride, n_rows, flags, results, scratch)

It adds each tree's leaf, in order, to the running sums in `results` (another reducer writes the leaf's
number there, or counts the tests above it), and returns nonzero if it read a value that the model may refuse.
Strides are in bytes. The blob and the scratch start on a cache line. The flag `LABELS` allows rougher sums,
and a kernel for sparse rows reads its arguments as `entries` says.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit.blob import Blob
from quickwood.jit.kernel import Kernel, Source
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

COMPACT = 1  # The rows hold only the columns that the forest uses.
SPARSE = 2  # The values come from a sparse matrix.
SCATTERED = 4  # Compact columns lie apart, and `column_stride` is the address of their offsets from `rows`.
LABELS = 8  # The sums hold the forest's own start, and any that give the right label will do (see `labels`).


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    """A kernel's code and the data that it runs on."""

    source: Source
    blob: Array
    fixed_scratch_bytes: int
    row_scratch_bytes: int = 0  # Needed for each row of a call, up to `block_rows`.
    block_rows: int = 0
    header: tuple[str, ...] = ()  # The names of the blob's first words.
    array_words: tuple[int, ...] = ()  # Which of them are offsets of arrays.

    def scratch_bytes(self, n_rows: int) -> int:
        return self.fixed_scratch_bytes + self.row_scratch_bytes * min(n_rows, self.block_rows)


class Call:
    """A kernel's arguments, while its body is being emitted."""

    def __init__(
        self, kernel: Kernel, blob: Blob, input_dtype: np.dtype[Any], result_dtype: np.dtype[Any]
    ) -> None:
        self.kernel = kernel
        self.blob = kernel.pointer_argument(read_only=True)
        self.rows = kernel.pointer_argument(input_dtype, read_only=True)
        self.row_stride, self.column_stride, self.n_rows, self.flags = (
            kernel.argument(np.int64) for _ in range(4)
        )
        self.results = kernel.pointer_argument(result_dtype)
        self.scratch = kernel.pointer_argument()
        bound = blob.bind(self.blob, self.scratch)
        self.number, self.array = bound.number, bound.array
        self.is_compact, self.is_sparse = (self.flags & COMPACT) != 0, (self.flags & SPARSE) != 0
        self.gives_labels = (self.flags & LABELS) != 0
        self.refused = kernel.variable(0, np.bool_)

    @property
    def is_row_major(self) -> Value:
        """Whether each row has all its columns, side by side."""
        return (self.column_stride == self.rows.dtype.itemsize) & ~self.is_compact

    def column_offset(self, column: Value) -> Value:
        """Return how many bytes from a row's start a column lies, or each of a vector of them."""
        offset = self.kernel.variable(column.to(np.int64) * self.column_stride)
        with self.kernel.when((self.flags & SCATTERED) != 0):
            offset.value = self.kernel.pointer(self.column_stride, np.int64).gather(column)
        return offset.value

    def row(self, index: Value) -> Pointer:
        return self.rows.skip(index * self.row_stride)


def emit_kernel(
    name: str,
    target: Target,
    blob: Blob,
    dtypes: tuple[np.dtype[Any], np.dtype[Any]],
    body: Callable[[Call], None],
) -> Source:
    """Emit a kernel, given its input and result dtypes."""
    call = Call(Kernel(name, target), blob, *dtypes)
    body(call)
    return call.kernel.finish(call.refused.value.to(np.int32))
