"""A row as at most 256 bytes, its *channels*, which one byte shuffle can pick from.

A channel is the rank of one feature among up to 255 thresholds, missing values included, so a split is
`channels[channel] > rank`. If x1 has the thresholds 2 and 6, the values 1, 4 and 9 have the ranks 0, 1
and 2, and the split `x1 <= 6` goes right if the channel is above 1.
"""

from weakref import WeakKeyDictionary

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest.splits import SortedValues, Splits, distinct
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import load_byte_table
from quickwood.jit.values import Pointer, Value

MAX_CHANNELS = 256
TOP_RANK = 255  # No channel is above it, so a split with this rank sends every row left.
FAN_OUT = 16  # A rank is found by two comparisons of this many thresholds.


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
        group = 2 * feature + (missing_left & is_divided[feature])
        cuts = SortedValues.of(group, splits.threshold[nodes], 2 * splits.n_features)
        segment, rank = np.divmod(cuts.rank, TOP_RANK)
        first, channel = distinct(cuts.group, segment)

        self.n_channels, self._feature = len(first), cuts.group[first] // 2
        self._cuts = np.full((self.n_channels, FAN_OUT**2), np.inf, splits.dtype)
        self._cuts[channel, rank] = cuts.value
        sends_right = np.unique(cuts.number[~missing_left])
        self._missing_rank = np.bincount(channel[sends_right], minlength=self.n_channels)
        self.channel = np.zeros(splits.trees.n_nodes, np.uint8)
        self.rank = np.full(splits.trees.n_nodes, TOP_RANK, np.uint8)
        self.channel[nodes], self.rank[nodes] = channel[cuts.number], rank[cuts.number]

    def store(self, blob: Blob) -> None:
        blob.add(
            n_channels=self.n_channels,
            channel_feature=self._feature.astype(np.int32),
            missing_rank=self._missing_rank.astype(np.uint8),
            pivots=self._cuts[:, FAN_OUT - 1 :: FAN_OUT],
            cuts=self._cuts,
        )

    def fill(self, call: Call, features: Pointer, channels: Pointer) -> None:
        for channel in call.kernel.range(call.number("n_channels")):
            value = features[call.array("channel_feature")[channel]]
            below = FAN_OUT * (call.array("pivots").load(channel * FAN_OUT, FAN_OUT) < value).count()
            below += (call.array("cuts").load(channel * FAN_OUT**2 + below, FAN_OUT) < value).count()
            missing_rank = call.array("missing_rank")[channel]
            channels[channel] = call.kernel.where(value != value, missing_rank, below.to(np.uint8))

    def load(self, channels: Pointer) -> list[Value]:
        """Return a row's channels as a table for `look_up_bytes`."""
        return load_byte_table(channels, max(self.n_channels, 1))


_known: WeakKeyDictionary[Splits, Ranks] = WeakKeyDictionary()


def ranks_of(splits: Splits) -> Ranks:
    """Limits, costs and layouts all need them, and they take two sorts."""
    if splits not in _known:
        _known[splits] = Ranks(splits)
    return _known[splits]
