"""Input as the back ends take it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quickwood.errors import InputError
from quickwood.forest.arrays import Array
from quickwood.forest.forest import Ensemble


@dataclass(frozen=True, eq=False)
class Entries:
    """A sparse matrix's rows, as it stores them."""

    # Gives rows [begin, end) as in CSR: int64 starts that rise from 0, int32 columns, and values of `dtype`.
    read: Callable[[int, int], tuple[Array, Array, Array]]
    slots: Array  # int32: by column, one more than its place among the used ones, or else 0, as the last is.
    count: int


@dataclass(frozen=True, kw_only=True)
class Rows:
    """A batch that is converted a block at a time, so that memory does not grow with it."""

    n_rows: int
    dtype: np.dtype[Any]  # float32 or float64; or uint8, for a back end that reads bytes
    # Gives rows [begin, end) as a 2-D array of `dtype`, with any strides. Threads may call it at once.
    read: Callable[[int, int], Array]
    compact: bool = False  # Blocks hold only `Forest.used_columns`, in that order.
    sparse: bool = False  # The values were stored in a sparse matrix, so the zero band spares them.
    in_place: bool = False  # Blocks are views, so their size costs no memory.
    single: bool = False  # The user passed one row without a batch axis.
    columns: Sequence[Array] = ()  # The used columns, if each is one run, and all of `dtype` or float64.
    entries: Entries | None = None  # The same rows, for a back end that need not fill them in.

    @classmethod
    def of_array(cls, array: Array) -> Self:
        """Wrap one row or a batch that already holds every column as float32 or float64."""
        batch = np.atleast_2d(array)
        return cls(
            n_rows=len(batch),
            dtype=array.dtype,
            read=lambda begin, end: batch[begin:end],
            in_place=True,
            single=array.ndim == 1,
        )

    def width_for(self, forest: Ensemble) -> int:
        return len(forest.used_columns) if self.compact else forest.encoding.n_columns

    def checked_block(self, forest: Ensemble, begin: int, end: int) -> Array:
        """Read a block for native code, which trusts its shape."""
        block = self.read(begin, end)
        if block.shape != (end - begin, self.width_for(forest)) or block.dtype != self.dtype:
            raise InputError(
                "the input changed its shape or type while it was being read; "
                "pass a copy that no other thread changes"
            )
        return block


CUDA_DLPACK_TYPES = (2, 13)  # Device memory, and managed memory.


def is_resident(array: Any) -> bool:
    """Whether this is an array in a GPU's memory."""
    if isinstance(array, np.ndarray):
        return False
    if not hasattr(type(array), "__dlpack_device__"):
        return hasattr(array, "__cuda_array_interface__")
    try:
        return array.__dlpack_device__()[0] in CUDA_DLPACK_TYPES
    except (TypeError, ValueError):  # Arrow raises for types that DLPack lacks; they are on the host.
        return False
