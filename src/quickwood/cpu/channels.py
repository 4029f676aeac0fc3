"""A row encoded so that any split is one comparison, or one bit test, with no branch on missing.

A *channel* is one value of the encoded row, and each node reads one. In order, they are:

    each feature, with missing as NaN              for splits that send missing right
    each feature, with missing as minus infinity   for splits that send missing left
    minus infinity                                 for leaves: it goes left at any threshold
    the code of each feature that category sets test

So the row (3, missing) becomes 3, NaN, ..., 3, -inf, ..., -inf. The dots are padding.
"""

import math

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
        self.lowest = 2 * self._encoder.length  # The channel of minus infinity.
        self.count = self.lowest + 1 + len(splits.set_tests.features)
        self.row_bytes = round_up(self.count * splits.dtype.itemsize, LINE_BYTES)
        blob.add(lowest_channel=self.lowest, row_bytes=self.row_bytes)

    def of_nodes(self, splits: Splits) -> Array:
        """Return the channel that each node reads; a leaf's is minus infinity."""
        trees, tests = splits.trees, splits.set_tests
        channel: Array = np.where(
            trees.is_leaf, self.lowest, splits.feature + trees.missing_left * (self.lowest // 2)
        )
        channel[tests.nodes] = self.lowest + 1 + np.searchsorted(tests.features, splits.feature[tests.nodes])
        return channel

    def fill(self, call: Call, first_row: Value, n_rows: Index, area: Pointer) -> None:
        """Write each row's channels, `row_bytes` after those of the last."""
        kernel, lowest, row_bytes = call.kernel, call.number("lowest_channel"), call.number("row_bytes")
        for row, feature, values in self._encoder.read(call, first_row, n_rows):
            channels = area.skip(row * row_bytes)
            channels[feature] = values
            channels[(lowest >> 1) + feature] = kernel.where(values == values, values, -math.inf)
        for row in kernel.range(n_rows):
            channels = area.skip(row * row_bytes)
            channels[lowest] = -math.inf
            if self._coder:
                for coded in kernel.range(call.number("n_coded")):
                    code = self._coder.code(call, channels, coded)
                    channels[lowest + 1 + coded] = code.to(f"u{area.dtype.itemsize}").view(area.dtype)
