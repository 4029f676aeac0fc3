"""The protobuf wire format, for many messages at once.

Each step of the scan reads the next field of every message. A million nodes therefore take as many NumPy
steps as the longest of them has fields. By hand, since `protobuf` would be one more dependency.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest.arrays import Array, expect, owners_of, ranges
from quickwood.importers.document import unknown_field

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
LONGEST_VARINT = 10


class Messages:
    """Messages of one type, ascending slices of `data`. An absent message reads as an empty one."""

    def __init__(self, data: Array, start: Array, end: Array, name: str) -> None:
        self._data, self._bounds, self._name = data, (start, end), name
        # For each field that was found: its message, its number and wire type, and its content's slice.
        self._owner, self._key, self._start, self._end = self._scan(start, end)

    @classmethod
    def one(cls, data: bytes, name: str) -> Self:
        return cls(np.frombuffer(data, np.uint8), np.array([0]), np.array([len(data)]), name)

    def __len__(self) -> int:
        return len(self._bounds[0])

    def take(self, indices: Array) -> "Messages":
        start, end = self._bounds
        return Messages(self._data, start[indices], end[indices], self._name)

    def only(self, known: Iterable[int], owner: str) -> Self:
        """Return the messages, unless one has a field with another number than these."""
        numbers = self._key >> 3
        if len(unknown := numbers[~np.isin(numbers, list(known))]):
            raise unknown_field(f"number {unknown[0]}", owner)
        return self

    def has(self, number: int) -> Array:
        return np.bincount(self._owner[self._key >> 3 == number], minlength=len(self)) > 0

    def integer(self, number: int, default: int = 0) -> Array:
        """Return an int64 for each message."""
        found = self._find(number, VARINT)
        values = np.full(len(self), default, np.int64)
        values[self._owner[found]] = self._varints(self._start[found], self._end[found])[0]
        return values

    def real(self, number: int, dtype: type[np.floating]) -> Array:
        """Return a float32 or a float64 for each message."""
        found = self._find(number, FIXED32 if dtype is np.float32 else FIXED64)
        values = np.zeros(len(self), dtype)
        values[self._owner[found]] = self._content(found).view(dtype)
        return values

    def blob(self, number: int) -> list[bytes]:
        return [self._data[start:end].tobytes() for start, end in zip(*self._slices(number), strict=True)]

    def text(self, number: int) -> list[str]:
        try:
            return [blob.decode() for blob in self.blob(number)]
        except UnicodeDecodeError as error:
            raise ModelError(
                f"{self._name} holds the name or category {error.object[:60]!r}, which is not UTF-8; "
                "decode the training data's text, and train again"
            ) from None

    def message(self, number: int) -> "Messages":
        return Messages(self._data, *self._slices(number), self._name)

    # A repeated field gives all the messages' items in order, and the message that each belongs to.

    def messages(self, number: int) -> tuple["Messages", Array]:
        found = self._find(number, BYTES)
        return Messages(self._data, self._start[found], self._end[found], self._name), self._owner[found]

    def integers(self, number: int) -> tuple[Array, Array]:
        found = self._find(number, VARINT, BYTES)
        sizes = self._end[found] - self._start[found]
        self._require(np.all(self._data[self._end[found][sizes > 0] - 1] < 0x80), "a number ends early")
        places = ranges(self._start[found], sizes)
        is_first = np.roll(self._data[places] < 0x80, 1)
        owners = owners_of(sizes)[is_first]
        return self._varints(places[is_first], self._end[found][owners])[0], self._owner[found][owners]

    def items(self, number: int, dtype: type[np.generic]) -> tuple[Array, Array]:
        """Read floats, or the bytes of a string."""
        size = np.dtype(dtype).itemsize
        found = self._find(number, BYTES, {4: FIXED32, 8: FIXED64}.get(size, BYTES))
        counts, spare = np.divmod(self._end[found] - self._start[found], size)
        self._require(not spare.any(), "a number ends early")
        return self._content(found).view(dtype), np.repeat(self._owner[found], counts)

    def _scan(self, start: Array, end: Array) -> Array:
        owner, at = np.arange(len(start)), start
        steps = [np.zeros((4, 0), np.int64)]
        while (is_open := at < end).any():
            owner, at, end = owner[is_open], at[is_open], end[is_open]
            key, at = self._varints(at, end)
            kind = key & 7
            size = np.array([0, 8, 0, -1, -1, 4, -1, -1])[kind]
            self._require((size >= 0).all() and (key >= 8).all(), "a field has an unknown type")
            varying = np.flatnonzero(size == 0)
            value, after = self._varints(at[varying], end[varying])
            is_length = kind[varying] == BYTES
            size[varying] = np.where(is_length, value, after - at[varying])
            at[varying[is_length]] = after[is_length]
            self._require(((size >= 0) & (size <= end - at)).all(), "a field ends early")
            steps.append(np.array([owner, key, at, at := at + size]))
        return np.concatenate(steps, axis=1)

    def _varints(self, at: Array, end: Array) -> tuple[Array, Array]:
        """Return the number at each place, and the place after it."""
        values, at, unfinished = np.zeros(len(at), np.int64), at.copy(), np.arange(len(at))
        shift = 0
        while len(unfinished):
            places = at[unfinished]
            self._require((places < end[unfinished]).all(), "a number ends early")
            self._require(shift < 7 * LONGEST_VARINT, "a number is too long")
            byte = self._data[places].astype(np.int64)
            values[unfinished] |= (byte & 0x7F) << shift
            at[unfinished] = places + 1
            unfinished, shift = unfinished[byte >= 0x80], shift + 7
        return values, at

    def _find(self, number: int, *kinds: int) -> Array:
        """Return where a field occurs, in the order of the data."""
        found = np.flatnonzero(self._key >> 3 == number)
        self._require(np.isin(self._key[found] & 7, kinds).all(), f"field {number} has the wrong type")
        in_order: Array = found[np.argsort(self._owner[found], kind="stable")]
        return in_order

    def _slices(self, number: int) -> tuple[Array, Array]:
        found = self._find(number, BYTES)
        start, end = np.zeros((2, len(self)), np.int64)
        start[self._owner[found]], end[self._owner[found]] = self._start[found], self._end[found]
        return start, end

    def _content(self, found: Array) -> Array:
        """Return these fields' bytes, joined. A mask over the data is far smaller than a list of places."""
        edges = np.stack([self._start[found], self._end[found]], axis=1).ravel()
        runs = np.diff(edges, prepend=0, append=len(self._data))
        content: Array = self._data[np.repeat(np.arange(len(runs)) % 2 == 1, runs)]
        return content

    def _require(self, condition: object, problem: str) -> None:
        expect(condition, f"{self._name} is damaged or truncated: {problem}")
