"""Reading a list of UBJSON objects that are written alike, such as a model's trees, all at once.

Trees differ in the lengths of their arrays, and not in their keys or types. So there is a cursor for each
tree, and one NumPy operation takes them all over the same key. A tree is guessed to start wherever the first
tree's opening bytes recur, and the guesses are right if each tree ends where the next starts. Anything else,
damage included, is left to the reader in `ubjson.py`, which gives the same values and words the errors.
"""

from itertools import repeat
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quickwood.forest.arrays import Array

DTYPES = {marker.encode(): np.dtype(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
LIST_START, OBJECT_START = b"[#L", b"{L"  # XGBoost writes every length as an int64, whose marker is L.
LENGTH = DTYPES[b"L"]
LEAST_OBJECTS = 16  # Fewer are quicker to read one by one.
MAX_NESTING = 2  # A tree, and its parameters.


class _NotAlikeError(Exception):
    pass


def read_objects(data: bytes, position: int) -> tuple[list[Any], int] | None:
    """Return the list at `position` and where it ends, or None if it cannot be read in this way."""
    first = position + len(LIST_START) + LENGTH.itemsize
    count = int.from_bytes(data[first - LENGTH.itemsize : first])
    is_list = data.startswith(LIST_START, position) and data.startswith(OBJECT_START, first)
    if not is_list or count < LEAST_OBJECTS:
        return None
    key = first + len(OBJECT_START) + LENGTH.itemsize
    opening, starts = data[first : key + int.from_bytes(data[key - LENGTH.itemsize : key])], [first]
    while len(starts) < count:
        starts.append(data.find(opening, starts[-1] + len(opening)))
        if starts[-1] < 0:
            return None
    cursors = _Cursors(data, np.array(starts))
    try:
        objects = cursors.values(depth=0)
    except (_NotAlikeError, UnicodeDecodeError):
        return None
    *ends, last_end = cursors.positions.tolist()
    return (objects, last_end) if ends == starts[1:] else None


class _Cursors:
    """None may pass the start of the next, so that a false length costs no time or memory."""

    def __init__(self, data: bytes, starts: Array) -> None:
        self.positions, self._limits = starts, np.append(starts[1:], len(data))
        self._data, self._bytes = data, np.frombuffer(data, np.uint8)

    def values(self, depth: int) -> list[Any]:
        marker = self._next_byte()
        if marker in DTYPES:
            return self._whole_numbers()
        self._same(1)
        if marker == b"S":
            starts = self._advance(self._lengths()).tolist()
            return [
                self._data[at:end].decode() for at, end in zip(starts, self.positions.tolist(), strict=True)
            ]
        if marker == b"[":
            return self._typed_arrays()
        _require(marker == b"{" and depth < MAX_NESTING)
        fields = {}
        while self._next_byte() != b"}":
            lengths = self._lengths()
            _require(np.all(lengths == lengths[0]) and lengths[0])
            key = self._same(lengths[0]).decode()
            fields[key] = self.values(depth + 1)
        _require(self._same(1) and fields)
        return list(map(dict, map(zip, repeat(list(fields)), zip(*fields.values(), strict=True))))

    def _whole_numbers(self) -> list[int]:
        """Each is written in the least type that holds it."""
        markers = self._bytes[self._advance(1)]
        sizes, numbers = np.zeros(len(markers), int), np.zeros(len(markers), np.int64)
        types = [(markers == ord(marker), dtype) for marker, dtype in DTYPES.items() if dtype.kind != "f"]
        for has_type, dtype in types:
            sizes[has_type] = dtype.itemsize
        _require(sizes.all())
        starts = self._advance(sizes)
        for has_type, dtype in types:
            numbers[has_type] = self._windows(starts[has_type], dtype.itemsize).view(dtype)[:, 0]
        return list(numbers.tolist())

    def _typed_arrays(self) -> list[Array]:
        header = self._same(3)
        _require(header[::2] == b"$#" and header[1:2] in DTYPES)
        dtype, counts = DTYPES[header[1:2]], self._lengths()
        starts = self._advance(counts * dtype.itemsize)
        if not counts.any():  # As the four fields of categories mostly are.
            return [np.empty(0, dtype)] * len(counts)
        spans = zip(counts.tolist(), starts.tolist(), strict=True)
        return [np.ndarray(count, dtype, self._data, start) for count, start in spans]

    def _lengths(self) -> Array:
        _require(self._same(1) == b"L")
        lengths = self._windows(self._advance(LENGTH.itemsize), LENGTH.itemsize).view(LENGTH)[:, 0]
        _require(np.all((lengths >= 0) & (lengths <= len(self._data))))
        return lengths.astype(np.int64)

    def _same(self, size: int) -> bytes:
        """Step over bytes that must be the same at every cursor."""
        found = self._windows(self._advance(size), size)
        _require(np.all(found == found[0]))
        return bytes(found[0])

    def _next_byte(self) -> bytes:
        return self._data[self.positions[0] : self.positions[0] + 1]

    def _windows(self, starts: Array, size: int) -> Array:
        windows: Array = sliding_window_view(self._bytes, size)[starts]
        return windows

    def _advance(self, sizes: Array | int) -> Array:
        """Step over so many bytes, and return where they start."""
        starts, self.positions = self.positions, self.positions + sizes
        _require(np.all(self.positions <= self._limits))
        return starts


def _require(condition: object) -> None:
    if not condition:
        raise _NotAlikeError
