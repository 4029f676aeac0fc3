"""A row encoded so that any split is one comparison, or one bit test, with no branch on missing.

A *channel* is one value of the encoded row, and each node reads one. In order, they are:

    each feature, with missing as the highest key   for splits that send missing right
    each feature, with missing as the lowest key    for splits that send missing left
    the lowest key                                  for leaves: it goes left at any threshold
    the code of each feature that category sets test

A number's *key* is an unsigned integer in the same order, since a comparison of those is quicker and can be
added to a position as a carry. So the row (3, missing) becomes key(3), highest, ..., key(3), 0, ..., 0. The
dots are padding.
"""

from typing import Any

import numpy as np

from quickwood.cpu.encode import CategoryCoder, Encoder, RowEncoder
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob, round_up
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Pointer, Value


class Channels:
    def __init__(self, splits: Splits, target: Target, encoder: Encoder, blob: Blob) -> None:
        self._encoder = RowEncoder(splits, target, encoder, blob)
        self._coder = CategoryCoder(splits, blob) if len(splits.set_tests.nodes) else None
        self._float, self._signed = splits.dtype, np.dtype(f"i{splits.dtype.itemsize}")
        self.dtype, self._sign = np.dtype(f"u{splits.dtype.itemsize}"), int(np.iinfo(self._signed).min)
        self.lowest = 2 * self._encoder.length  # The channel of the lowest key.
        self.count = self.lowest + 1 + len(splits.set_tests.features)
        self.row_bytes = round_up(self.count * splits.dtype.itemsize, LINE_BYTES)
        blob.add(lowest_channel=self.lowest, row_bytes=self.row_bytes)

    def of_nodes(self, splits: Splits) -> Array:
        """Return the channel that each node reads; a leaf's has the lowest key."""
        trees, tests = splits.trees, splits.set_tests
        channel: Array = np.where(
            trees.is_leaf, self.lowest, splits.feature + trees.missing_left * (self.lowest // 2)
        )
        channel[tests.nodes] = self.lowest + 1 + np.searchsorted(tests.features, splits.feature[tests.nodes])
        return channel

    def fill(self, call: Call, first_row: Value, n_rows: Index, block_rows: Index, area: Pointer) -> None:
        """Write each row's channels, `row_bytes` after those of the last."""
        kernel, lowest, row_bytes = call.kernel, call.number("lowest_channel"), call.number("row_bytes")
        for row, feature, values in self._encoder.read(call, first_row, n_rows, block_rows):
            channels, keys = (
                area.skip(row * row_bytes),
                _key(values.view(self._signed), self._sign).view(self.dtype),
            )
            channels[feature] = kernel.where(values == values, keys, -1)
            channels[(lowest >> 1) + feature] = kernel.where(values == values, keys, 0)
        for row in kernel.range(n_rows):
            channels = area.skip(row * row_bytes)
            channels[lowest] = 0
            if self._coder:
                for coded in kernel.range(call.number("n_coded")):
                    key = channels.cast(self._signed)[call.array("coded_feature")[coded]]
                    value = kernel.where(key < 0, key ^ self._sign, ~key).view(
                        self._float
                    )  # The highest is a NaN.
                    channels[lowest + 1 + coded] = self._coder.code_of(call, value, coded).to(self.dtype)


def keys_of(thresholds: Array) -> Array:
    """Minus zero takes the key of zero, so that both zeros go left at it."""
    size = thresholds.itemsize
    keys: Array = _key((thresholds + 0).view(f"i{size}"), np.iinfo(f"i{size}").min).view(f"u{size}")
    return keys


def _key(bits: Any, sign: int) -> Any:
    """Flip a positive float's sign bit, and all of a negative one's bits."""
    return bits ^ ((bits >> 8 * bits.dtype.itemsize - 1) | sign)
