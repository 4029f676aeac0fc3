"""The best split of a node, from a histogram of its rows' gradients and Hessians.

Each feature's occupied slots are put in order, and every cut of that order is tried. A numeric feature's
order is that of its bins, with missing last and then with missing first. A nominal feature's slots, missing
among them, are ordered by their own best constant. The split of the greatest gain less its penalty wins;
ties go to the earlier feature, order and cut.
"""

import math

import numpy as np

from quickwood.jit.kernel import Kernel
from quickwood.jit.values import Pointer, Value
from quickwood.train.compact.columns import NativeColumns
from quickwood.train.compact.nodes import ALL_KNOWN, RIDGE, Node, gain_of, to_float
from quickwood.train.stopping import leave_if_stopped

FEATURES_AT_ONCE = 16  # Their histograms take at most 64 KB.
# Sorting categories of pure noise and cutting them in two seems to gain 2 / pi of a variance for each, and
# on new rows loses as much again.
PENALTY_PER_CATEGORY = 4 / math.pi


def fill_histogram(
    kernel: Kernel,
    columns: NativeColumns,
    node: Node,
    rows: Pointer,
    gradient_pairs: Pointer,
    histogram: Pointer,
    stop_flag: Pointer,
) -> None:
    """Sum the node's rows. The histogram has a gradient pair for each slot."""
    for slot in kernel.range(columns.n_slots):
        histogram[2 * slot] = kernel.constant(0, np.int64, 2)
    for first in kernel.range(0, columns.n_features, FEATURES_AT_ONCE):
        leave_if_stopped(kernel, stop_flag)
        stop = kernel.minimum(first + FEATURES_AT_ONCE, columns.n_features)
        for place in kernel.range(node["begin"], node["end"]):
            row = rows[place].to(np.int64)
            pair = gradient_pairs.load(2 * row, 2)
            for feature in kernel.range(first, stop):
                at = 2 * (columns.about(feature, "first_slot") + columns.slot(row, feature))
                histogram[at] = histogram.load(at, 2) + pair


class SplitSearch:
    """Emits the search for one node, whose rows have these sums and this variance of their responses."""

    def __init__(
        self,
        kernel: Kernel,
        columns: NativeColumns,
        gradient: Value,
        hessian: Value,
        variance: Value,
        penalty: Value,
    ) -> None:
        self._kernel, self._columns = kernel, columns
        self._gradient, self._hessian, self._variance, self._penalty = gradient, hessian, variance, penalty
        self._best = kernel.variable(-math.inf, np.float64)
        self._order = kernel.stack(257, np.int64)  # Starts at 1, so that missing may be put before it.

    def split(self, node: Node, histogram: Pointer) -> None:
        """Write the best split into the node. It stays a leaf if all its rows are in the same bins."""
        kernel, columns = self._kernel, self._columns
        for feature in kernel.range(columns.n_features):
            sums = histogram + 2 * columns.about(feature, "first_slot")
            order, has_missing = self._order + 1, (sums[1] > 0).to(np.int64)
            n_known = kernel.variable(0)
            for slot in kernel.range(1, columns.about(feature, "n_bins") + 1):
                order[n_known.value] = slot
                n_known.value += (sums[2 * slot + 1] > 0).to(np.int64)
            order[n_known.value] = order[-1] = 0
            length, penalty = n_known.value + has_missing, kernel.variable(self._penalty)
            is_nominal = columns.about(feature, "is_nominal") != 0
            with kernel.when(is_nominal):
                self._sort(order, length, sums)
                penalty.value += self._variance * PENALTY_PER_CATEGORY * (length - 2).to(np.float64)
            for turned in kernel.range(kernel.where(is_nominal, 1, 1 + has_missing)):
                self._try_cuts(node, feature, order + -turned, length, sums, penalty.value)

    def _sort(self, order: Pointer, length: Value, sums: Pointer) -> None:
        """Sort slots by their constants, by insertion."""
        kernel = self._kernel
        keys = kernel.stack(257, np.float64) + 1
        keys[-1] = -math.inf
        for n_sorted in kernel.range(length):
            slot, place = order[n_sorted], kernel.variable(n_sorted)
            key = to_float(sums[2 * slot]) / (to_float(sums[2 * slot + 1]) + RIDGE)
            with kernel.loop(lambda place=place, key=key: keys[place.value - 1] > key):  # type: ignore[misc]
                keys[place.value], order[place.value] = keys[place.value - 1], order[place.value - 1]
                place.value -= 1
            keys[place.value], order[place.value] = key, slot

    def _try_cuts(
        self, node: Node, feature: Value, order: Pointer, length: Value, sums: Pointer, penalty: Value
    ) -> None:
        kernel = self._kernel
        gradient, hessian, n_left, left_hessian = (kernel.variable(0) for _ in range(4))
        for place in kernel.range(length - 1):
            gradient.value += sums[2 * order[place]]
            hessian.value += sums[2 * order[place] + 1]
            right_gradient = to_float(self._gradient - gradient.value)
            right = gain_of(right_gradient, to_float(self._hessian - hessian.value))
            gain = gain_of(to_float(gradient.value), to_float(hessian.value)) + right - penalty
            with kernel.when(gain > self._best.value):
                self._best.value, n_left.value, left_hessian.value = gain, place + 1, hessian.value
        with kernel.when(n_left.value > 0):
            node["feature"], node["penalty"] = feature, penalty
            left_is_heavier = left_hessian.value >= self._hessian - left_hessian.value
            self._write_sides(node, order, length, n_left.value, left_is_heavier)

    def _write_sides(
        self, node: Node, order: Pointer, length: Value, n_left: Value, left_is_heavier: Value
    ) -> None:
        """An empty bin of a number goes to the nearer side; any other empty slot, to the heavier."""
        kernel, bits = self._kernel, node.left_bits
        last_left, first_right = order[n_left - 1], order[n_left]
        node["cut"] = cut = kernel.where(first_right == 0, ALL_KNOWN, (last_left + first_right - 1) // 2)
        is_numeric = self._columns.about(node["feature"], "is_nominal") == 0
        sides = kernel.stack(256, np.uint8)
        for slot in kernel.range(256):
            sides[slot] = kernel.where(is_numeric & (slot > 0), slot <= cut, left_is_heavier).to(np.uint8)
        for place in kernel.range(length):
            sides[order[place]] = (place < n_left).to(np.uint8)
        for first in range(0, 256, 64):
            bits.cast(np.uint64)[first // 64] = (sides.load(first, 64) != 0).view(np.uint64)
