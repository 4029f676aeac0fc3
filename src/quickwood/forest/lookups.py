"""Columns that are derived from others through a table, as CatBoost's target statistics are."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from quickwood.forest.arrays import Array, expect, freeze, require_within

KEY_FACTOR = 0x4906BA494954CB65


class Part(IntEnum):
    """What a key takes from a column: its category's hash, or 1 or 0 for a test against the part's value."""

    HASH = 0
    EQUAL = 1
    ABOVE = 2
    ABOVE_OR_MISSING = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup:
    """A row's key starts at 0, and each part p makes it `F * (key + F * p)`, modulo 2**64."""

    part_column: Array  # int32 (n_parts,)
    part_kind: Array  # uint8 (n_parts,), of Part
    part_value: Array  # float64 (n_parts,)
    keys: Array  # uint64 (n_keys,), ascending
    values: Array  # float32 (n_keys + 1, width): the derived columns. The last row is for any other key.

    def __post_init__(self) -> None:
        freeze(self, "part_column", np.int32, (None,))
        freeze(self, "part_kind", np.uint8, self.part_column.shape)
        freeze(self, "part_value", np.float64, self.part_column.shape)
        freeze(self, "keys", np.uint64, (None,))
        freeze(self, "values", np.float32, (len(self.keys) + 1, None))
        require_within(self.part_kind, 0, len(Part), "kind of key part")
        expect(len(self.part_column) and self.width, "a look-up table has no key or no values")
        expect(np.all(self.keys[:-1] < self.keys[1:]), "a look-up table's keys are not ascending")

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def values_for(self, cells: Array) -> Array:
        """Return the derived columns of rows, given as each part's cell: (n_rows, n_parts)."""
        above = cells > self.part_value
        choices = np.nan_to_num(cells), cells == self.part_value, above, above | np.isnan(cells)
        parts = np.choose(self.part_kind, choices).clip(-(2**31), 2**31).astype(np.int64)
        values: Array = self.values[self.positions_of(keys_of(parts))]
        return values

    def positions_of(self, keys: Array) -> Array:
        at = np.searchsorted(self.keys, keys)
        return np.where(np.searchsorted(self.keys, keys, side="right") > at, at, len(self.keys))


def parts_of(keys: Array) -> Array:
    """Undo `keys_of` for keys of one part. The factor is odd, so it has an inverse."""
    parts: Array = (keys * np.uint64(pow(KEY_FACTOR, -2, 2**64))).view(np.int64)
    return parts


def keys_of(parts: Array) -> Array:
    """Return the key of each row of int64 parts."""
    keys, factor = np.zeros(len(parts), np.uint64), np.uint64(KEY_FACTOR)
    for part in parts.T.astype(np.uint64):
        keys = factor * (keys + factor * part)
    return keys
