"""Stepping through the bytes of either binary format."""

import struct
from typing import Any

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest.arrays import Array


class Cursor:
    """Every count is checked against the bytes that are left, so a false one costs no time or memory."""

    def __init__(self, data: bytes, name: str, position: int = 0) -> None:
        self.data, self.position, self._name = data, position, name

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack_from(self.data, self.advance(layout.size))

    def numbers(self, dtype: np.dtype[Any], count: int) -> Array:
        return np.frombuffer(self.data, dtype, count, self.advance(count * dtype.itemsize))

    def text(self, size: int) -> str:
        start = self.advance(size)
        try:
            return self.data[start : self.position].decode()
        except UnicodeDecodeError:
            raise self.damaged("a string is not UTF-8") from None

    def advance(self, size: int) -> int:
        """Step over `size` bytes, and return where they start."""
        start = self.position
        if start + size > len(self.data):
            raise self.damaged("it ends early, so it may be truncated")
        self.position += size
        return start

    def damaged(self, problem: str) -> DamageError:
        return DamageError(f"{self._name} is damaged at byte {self.position}: {problem}")
