"""A row as at most 256 bytes, its *channels*, which one byte shuffle can pick from.

A channel is the rank of one feature among up to 255 thresholds, missing values included, so a split is
`channels[channel] > rank`. If x1 has the thresholds 2 and 6, the values 1, 4 and 9 have the ranks 0, 1
and 2, and the split `x1 <= 6` goes right if the channel is above 1.
"""

from functools import reduce
from operator import add
from weakref import WeakKeyDictionary

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest.splits import SortedValues, Splits, distinct
from quickwood.jit.blob import Blob, round_up
from quickwood.jit.shuffles import count_below, load_byte_table
from quickwood.jit.values import Pointer, Value

MAX_CHANNELS = 256
TOP_RANK = 255  # No channel is above it, so a split with this rank sends every row left.
SIGN = 0x80  # Kernels hold ranks with this bit flipped, since AVX2 compares only signed bytes.
FAN_OUT = 16  # A rank is found in two steps, each of which tells so many ranges apart.
LANES = 8


class Ranks:
    """By node, `channel` and `rank` are its test. A leaf and a set test send every row left."""

    def __init__(self, splits: Splits) -> None:
        nodes = splits.numeric_nodes
        feature, missing_left = splits.feature[nodes], splits.trees.missing_left[nodes]
        # Missing takes the rank of a number that goes the same ways. If none does, each way has a channel.
        least_left = np.full(splits.n_features, len(splits.cuts.value))
        np.minimum.at(least_left, feature[missing_left], splits.cuts.number[missing_left])
        is_divided = np.zeros(splits.n_features, bool)
        is_divided[feature[~missing_left & (splits.cuts.number >= least_left[feature])]] = True
        keys = 2 * splits.cuts.number + (missing_left & is_divided[feature])
        is_used = np.bincount(keys, minlength=1) > 0  # So that only distinct tests are sorted again.
        cut, way = np.divmod(np.flatnonzero(is_used), 2)
        cuts = SortedValues.of(
            2 * splits.cuts.group[cut] + way, splits.cuts.value[cut], 2 * splits.n_features
        )
        number = cuts.number[(is_used.cumsum() - 1)[keys]]
        segment, rank = np.divmod(cuts.rank, TOP_RANK)
        first, channel = distinct(cuts.group, segment)

        self.n_channels, self._feature = len(first), cuts.group[first] // 2
        self._cuts = np.full((self.n_channels, FAN_OUT**2), np.inf, splits.dtype)
        self._cuts[channel, rank] = cuts.value
        sends_right = np.flatnonzero(np.bincount(number[~missing_left]))
        self._missing_rank = np.bincount(channel[sends_right], minlength=self.n_channels)
        self.channel = np.zeros(splits.trees.n_nodes, np.uint8)
        self.rank = np.full(splits.trees.n_nodes, TOP_RANK, np.uint8)
        self.channel[nodes], self.rank[nodes] = channel[number], rank[number]

    def store(self, blob: Blob) -> None:
        padded = np.resize(np.arange(self.n_channels), round_up(self.n_channels, LANES))
        pivots = self._cuts[padded, FAN_OUT - 1 : -1 : FAN_OUT].reshape(-1, LANES, FAN_OUT - 1)
        blob.add(
            n_channels=self.n_channels,
            channel_feature=self._feature[padded].astype(np.int32),
            missing_rank=self._missing_rank[padded].astype(np.uint8),
            pivots=pivots.transpose(0, 2, 1),
            cuts=np.append(self._cuts, np.zeros(FAN_OUT, self._cuts.dtype)),
        )
        blob.reserve("ranks_below", len(padded), f"i{self._cuts.itemsize}")

    def fill(self, call: Call, features: Pointer, channels: Pointer) -> None:
        """A vector of channels meets each pivot, and then each channel the thresholds below its own."""
        kernel, below, listed = call.kernel, call.array("ranks_below"), call.array("channel_feature")
        for first in kernel.range(0, call.number("n_channels"), LANES):
            values, pivots = (
                features.gather_listed(listed + first, LANES),
                call.array("pivots") + first * (FAN_OUT - 1),
            )
            passed = ((pivots.load(at * LANES, LANES) < values).to(below.dtype) for at in range(FAN_OUT - 1))
            missing_rank = call.array("missing_rank").load(first, LANES).to(below.dtype)
            # A missing value is above no threshold, so its rank stays.
            below[first] = kernel.where(values != values, missing_rank, reduce(add, passed) * FAN_OUT)
        for channel in kernel.range(call.number("n_channels")):
            cuts = call.array("cuts") + channel * FAN_OUT**2 + below[channel]
            rank = below[channel].to(np.int64) + count_below(cuts, FAN_OUT, features[listed[channel]])
            channels[channel] = rank.to(np.uint8) ^ SIGN

    def load(self, channels: Pointer) -> list[Value]:
        """Return a row's channels as a table for `look_up_bytes`."""
        return load_byte_table(channels, max(self.n_channels, 1))


_known: WeakKeyDictionary[Splits, Ranks] = WeakKeyDictionary()


def ranks_of(splits: Splits) -> Ranks:
    """Limits, costs and layouts all need them."""
    if splits not in _known:
        _known[splits] = Ranks(splits)
    return _known[splits]
