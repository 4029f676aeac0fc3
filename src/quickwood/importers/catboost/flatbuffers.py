"""Enough of FlatBuffers to read a model, with every offset checked.

By hand, since the `flatbuffers` package would be one more dependency, and has no verifier in Python.
"""

import struct
from typing import Any, Self

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest.arrays import Array, expect
from quickwood.importers.document import unknown_field

DAMAGED = "the file is truncated or damaged"
MOST_READS = 8  # Of each byte. Offsets may share data, which must not unfold a small file into a large model.


def decode(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise ModelError(
            f"the name {text[:60]!r} is not UTF-8; if the file is whole, rename it with set_feature_names"
        ) from None


class Buffer:
    def __init__(self, data: memoryview) -> None:
        self._data, self._allowance = data, MOST_READS * len(data)

    def take(self, start: int, size: int) -> memoryview:
        self._allowance -= size
        expect(start >= 0 and start + size <= len(self._data) and self._allowance >= 0, DAMAGED)
        return self._data[start : start + size]

    def number(self, code: str, start: int) -> Any:
        return struct.unpack(f"<{code}", self.take(start, struct.calcsize(f"<{code}")))[0]

    def table_at(self, pointer: int) -> "Table":
        return Table(self, pointer + self.number("I", pointer))


class Table:
    """Fields are named by their position in the schema. One that is absent has its default."""

    def __init__(self, buffer: Buffer, start: int) -> None:
        self._buffer, self._start = buffer, start
        self._layout = start - buffer.number("i", start)
        self._n_fields = buffer.number("H", self._layout) // 2 - 2

    def only(self, n_known: int, name: str) -> Self:
        """Return the table, unless it sets a field that a later schema added."""
        for field in range(n_known, self._n_fields):
            if self._place(field):
                raise unknown_field(f"number {field}", name)
        return self

    def number(self, field: int, code: str, default: float = 0) -> Any:
        return self._buffer.number(code, at) if (at := self._place(field)) else default

    def table(self, field: int) -> "Table":
        expect(at := self._place(field), DAMAGED)
        return self._buffer.table_at(at)

    def array(self, field: int, dtype: Any) -> Array:
        start, count = self._vector(field)
        return np.frombuffer(self._buffer.take(start, count * np.dtype(dtype).itemsize), dtype)

    def text(self, field: int) -> str:
        return decode(self.blob(field))

    def blob(self, field: int) -> bytes:
        return self.array(field, np.uint8).tobytes()

    def tables(self, field: int) -> list["Table"]:
        start, count = self._vector(field)
        return [self._buffer.table_at(at) for at in range(start, start + 4 * count, 4)]

    def texts(self, field: int) -> list[str]:
        start, count = self._vector(field)
        return [
            decode(bytes(self._buffer.take(*self._follow(at)))) for at in range(start, start + 4 * count, 4)
        ]

    def _place(self, field: int) -> int:
        offset: int = self._buffer.number("H", self._layout + 4 + 2 * field) if field < self._n_fields else 0
        return offset and self._start + offset

    def _vector(self, field: int) -> tuple[int, int]:
        return self._follow(at) if (at := self._place(field)) else (0, 0)

    def _follow(self, pointer: int) -> tuple[int, int]:
        start = pointer + self._buffer.number("I", pointer)
        return start + 4, self._buffer.number("I", start)
