"""Memory that a kernel reads or borrows, laid out by name.

A blob is a header of int64 words, then 64-byte-aligned arrays. Each word is a number or an array's
offset, so a blob holds no address, and a kernel depends only on its names and dtypes. A kernel
reads no further than the cache line in which an array ends, so an export can store the arrays apart.
"""

import contextlib
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from quickwood.jit.values import Pointer, Value

LINE_BYTES = 64
HUGE_PAGE_BYTES = 2**21


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def least_width(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return numbers that are not negative in the narrowest dtype that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def aligned_bytes(n_bytes: int) -> NDArray[np.uint8]:
    """Return uninitialised memory that starts on a cache line."""
    spare = np.empty(n_bytes + LINE_BYTES, np.uint8)
    start = -spare.ctypes.data % LINE_BYTES
    return spare[start : start + n_bytes]


def _zeros(n_bytes: int) -> NDArray[np.uint8]:
    """Put large tables on huge pages, where Linux can: a walk would wait for address translation."""
    if n_bytes < HUGE_PAGE_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        memory = aligned_bytes(n_bytes)
        memory[:] = 0
        return memory
    pages = mmap.mmap(-1, n_bytes + HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # The kernel may be built without them.
        pages.madvise(mmap.MADV_HUGEPAGE)
    spare = np.frombuffer(pages, np.uint8)
    start = -spare.ctypes.data % HUGE_PAGE_BYTES
    return spare[start : start + n_bytes]


class Blob:
    """Collects a kernel's numbers, arrays and scratch areas, and then packs them."""

    def __init__(self) -> None:
        self.scratch_bytes = 0
        self._fields: dict[str, int | NDArray[Any]] = {}
        self._scratch_dtypes: dict[str, np.dtype[Any]] = {}

    @property
    def names(self) -> list[str]:
        """The words of the header, in order."""
        return list(self._fields)

    @property
    def array_words(self) -> tuple[int, ...]:
        """The positions of the words that are offsets of arrays."""
        return tuple(at for at, field in enumerate(self._fields.values()) if isinstance(field, np.ndarray))

    def add(self, **fields: int | NDArray[Any]) -> None:
        assert not fields.keys() & self._fields.keys()
        self._fields.update(fields)

    def reserve(self, name: str, length: int, dtype: DTypeLike) -> None:
        """Set aside an area of the caller's scratch memory."""
        self.add(**{name: self.scratch_bytes})
        self._scratch_dtypes[name] = np.dtype(dtype)
        self.scratch_bytes += round_up(length * np.dtype(dtype).itemsize, LINE_BYTES)

    def pack(self) -> NDArray[np.uint8]:
        size = round_up(8 * len(self._fields), LINE_BYTES)
        header = []
        for field in self._fields.values():
            header.append(size if isinstance(field, np.ndarray) else field)
            size += round_up(field.nbytes, LINE_BYTES) if isinstance(field, np.ndarray) else 0
        packed = _zeros(size)
        packed[: 8 * len(header)].view(np.int64)[:] = header
        for offset, field in zip(header, self._fields.values(), strict=True):
            if isinstance(field, np.ndarray):
                packed[offset : offset + field.nbytes] = np.ascontiguousarray(field).ravel().view(np.uint8)
        return packed

    def bind(self, base: Pointer, scratch: Pointer) -> "BoundBlob":
        return BoundBlob(self, base, scratch)


class BoundBlob:
    """A blob as a kernel sees it."""

    def __init__(self, blob: Blob, base: Pointer, scratch: Pointer) -> None:
        self._blob, self._base, self._scratch = blob, base, scratch

    def number(self, name: str) -> Value:
        return self._base.cast(np.int64)[self._blob.names.index(name)]

    def array(self, name: str) -> Pointer:
        """Point at an array of the blob, or at an area of scratch."""
        field = self._blob._fields[name]
        if isinstance(field, np.ndarray):
            return (self._base + self.number(name)).cast(field.dtype)
        return (self._scratch + self.number(name)).cast(self._blob._scratch_dtypes[name])
