"""A reader for Universal Binary JSON, in which a typed array becomes a NumPy view of the file.

By hand, since a library would be one more dependency, needed for nothing else.
"""

import struct

import numpy as np

from quickwood.importers.xgboost import lockstep
from quickwood.importers.xgboost.cursor import Cursor

MAX_NESTING = 32  # XGBoost nests nine deep.
NUMBERS = {ord(marker): struct.Struct(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
STRING, CHARACTER, ARRAY, OBJECT, COUNT = b"SC[{#"


def parse(data: bytes) -> object:
    reader = _Reader(data, "the UBJSON")
    return reader.value(depth=0)


class _Reader(Cursor):
    _has_met_trees = False

    def value(self, depth: int) -> object:
        marker = self.byte()
        if marker in NUMBERS:
            return self.number(marker)
        if marker == STRING:
            return self.text(self.length())
        if marker == CHARACTER:
            return self.text(1)
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        if marker not in (ARRAY, OBJECT):
            raise self.damaged(f"unknown type marker {marker:#04x}")
        if depth == MAX_NESTING:
            raise self.damaged("it is nested too deeply")
        return self.array(depth + 1) if marker == ARRAY else self.mapping(depth + 1)

    def array(self, depth: int) -> object:
        if self.accept(b"$"):
            layout = NUMBERS.get(self.byte())
            if layout is None or self.byte() != COUNT:
                raise self.damaged("a typed array lacks a number type or a count")
            count = self.length()
            return np.frombuffer(self.data, layout.format, count, self.advance(count * layout.size))
        if self.accept(b"#"):
            return [self.value(depth) for _ in range(self.length())]
        items = []
        while not self.accept(b"]"):
            items.append(self.value(depth))
        return items

    def mapping(self, depth: int) -> object:
        if self.accept(b"#"):
            return {self.text(self.length()): self.value(depth) for _ in range(self.length())}
        fields = {}
        while not self.accept(b"}"):
            key = self.text(self.length())
            fields[key] = self.trees(depth) if key == "trees" else self.value(depth)
        return fields

    def trees(self, depth: int) -> object:
        """An attempt in lockstep may search the whole file, so there is only one."""
        may_try = not self._has_met_trees and depth + lockstep.MAX_NESTING < MAX_NESTING
        self._has_met_trees = True
        if may_try and (found := lockstep.read_objects(self.data, self.position)):
            trees, self.position = found
            return trees
        return self.value(depth)

    def number(self, marker: int) -> object:
        layout = NUMBERS[marker]
        return layout.unpack_from(self.data, self.advance(layout.size))[0]

    def length(self) -> int:
        marker = self.byte()
        length = self.number(marker) if marker in NUMBERS else None
        if not isinstance(length, int) or length < 0:
            raise self.damaged("a length is not a whole number")
        return length

    def byte(self) -> int:
        return self.data[self.advance(1)]

    def accept(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.position)
        self.position += found
        return found
