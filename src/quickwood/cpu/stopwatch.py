"""Timing a kernel alone. A native loop makes the calls, since Python's would hide the cost of a small one."""

import ctypes
import time
from collections.abc import Callable
from functools import cache

import numpy as np

from quickwood.cpu.loaded import Loaded, place_of
from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.blob import aligned_bytes
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC


class Stopwatch:
    """For a kernel of raw scores, and calls of `size` rows."""

    def __init__(self, kernel: Loaded, forest: Forest, size: int) -> None:
        self._kernel, self._size = kernel, size
        self._scratch = aligned_bytes(kernel.program.scratch_bytes(size))
        self._results = np.zeros((size, forest.n_outputs if forest.reduction.is_sum else forest.n_trees))

    def seconds(self, rows: Array) -> float:
        """Return the mean time of a call, over as many as `rows` fill."""
        kernel, n_calls = self._kernel, len(rows) // self._size
        memory = self._results.ctypes.data, self._scratch.ctypes.data
        arguments = kernel.address, kernel.blob_address, *place_of(rows), self._size, n_calls, *memory
        call_each, began = _caller(), time.perf_counter()
        call_each(*arguments)
        return (time.perf_counter() - began) / n_calls


@cache
def _caller() -> Callable[..., int]:
    kernel = Kernel("call_each", GENERIC)
    function, blob, rows, row_stride, column_stride, size, n_calls, results, scratch = (
        kernel.argument(np.int64) for _ in range(9)
    )
    for call in kernel.range(n_calls):
        own, no_flags = rows + call * size * row_stride, kernel.constant(0, np.int64)
        kernel.call(
            function, [blob, own, row_stride, column_stride, size, no_flags, results, scratch], np.int32
        )
    address = compiler.load(kernel.finish(kernel.constant(0, np.int32)))
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 9)(address)
