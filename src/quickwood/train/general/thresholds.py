"""Thresholds drawn at random, for extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).

A threshold is drawn evenly between the centres of the lowest and highest bins in the node, and the bins with
centres up to it go left. It is kept as drawn unless it falls among the values of a bin, which must not be
divided: then it moves to that bin's end. So where each bin has one value, it is always kept.
"""

from functools import cache
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array, offsets_of, ranges
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import Native
from quickwood.jit.target import Target, default_target
from quickwood.jit.values import Pointer, Value
from quickwood.train.binning import MISSING_BIN, Bins
from quickwood.train.general.workspace import Arguments, Node
from quickwood.train.randomness import draw
from quickwood.train.sparse_levels import sparse_levels


def bin_ranges(bins: Bins, is_counted: Array, by_row: Array | None, places: Array) -> dict[str, Array]:
    """Return the kernel's arrays of each bin's values, among the rows that count. A category's is its rank.

    `by_row` has the bins of a dense table, with each row at its place.
    """
    table, nominal, sizes = bins.table, list(bins.category_bins), bins.n_bins.astype(np.int64)
    sizes[nominal] = 256
    first_bin = offsets_of(sizes)
    least, greatest = (np.full(first_bin[-1] + 256, end, table.dtype) for end in (np.inf, -np.inf))
    if by_row is None:
        _widen_by_stored_cells(bins, is_counted, first_bin, least, greatest)
    else:
        widen = _widening_kernel(default_target(), table.dtype)
        for begin, block in table.blocks():
            own = np.ascontiguousarray(block), places[begin:], is_counted[begin:]
            widen(*own, *block.shape, by_row, first_bin, least, greatest)
    with np.errstate(invalid="ignore"):  # The padding has no values.
        centres = least.astype(np.float64) / 2 + greatest.astype(np.float64) / 2
    centres[ranges(first_bin[nominal], sizes[nominal])] = np.tile(np.arange(256), len(nominal))
    return {
        "first_bin": first_bin,
        "centres": centres,
        "greatest": greatest.astype(np.float64),
        "below_least": np.nextafter(least, table.dtype.type(-np.inf)).astype(np.float64),
    }


def _widen_by_stored_cells(
    bins: Bins, is_counted: Array, first_bin: Array, least: Array, greatest: Array
) -> None:
    for levels in sparse_levels(bins.table.stored(), is_counted):
        features = levels.columns + levels.features.start
        slots = first_bin[features] + bins.of_cells(features, levels.values)
        np.minimum.at(least, slots, levels.values)
        np.maximum.at(greatest, slots, levels.values)


@cache
def _widening_kernel(target: Target, dtype: np.dtype[Any]) -> Native:
    kernel = Kernel("widen_bins", target)
    block, places, is_counted = (
        kernel.pointer_argument(it, read_only=True) for it in (dtype, np.int64, np.uint8)
    )
    n_rows, n_features = kernel.argument(np.int64), kernel.argument(np.int64)
    by_row, first_bin = (kernel.pointer_argument(it, read_only=True) for it in (np.uint8, np.int64))
    least, greatest = kernel.pointer_argument(dtype), kernel.pointer_argument(dtype)
    for row in kernel.range(n_rows):
        values, bins = block + row * n_features, by_row + places[row] * n_features
        for feature in kernel.range(kernel.where(is_counted[row] != 0, n_features, 0)):
            slot, value = first_bin[feature] + bins[feature].to(np.int64), values[feature]
            with kernel.when((value < least[slot]) | (value > greatest[slot])):  # Seldom, and never for NaN.
                least[slot] = kernel.minimum(least[slot], value)
                greatest[slot] = kernel.maximum(greatest[slot], value)
    return Native(compiler.load(kernel.finish(n_rows)))


def draw_shares(given: Arguments, n_views: Value, key: Value) -> Value:
    """Keep one view of each drawn feature, draw a share of its range, and return how many are kept."""
    kernel, features, views = given.kernel, given.array("drawn_features"), given.array("drawn_views")
    turn, position = kernel.variable(0), kernel.variable(0)
    with kernel.loop(lambda: position.value < n_views):
        bits = draw(key, (turn.value + 2).to(np.uint64)).to(np.uint32)
        given.array("drawn_numbers")[turn.value] = (bits >> 1).to(np.float64) * 2.0**-31
        if given.shape.reorders:
            feature, view = features[position.value], views[position.value]
            has_second = given.array("first_view")[feature + 1] - view - 1
            features[turn.value], views[turn.value] = feature, view + (bits.to(np.int32) & has_second)
            position.value += has_second.to(np.int64)
        turn.value, position.value = turn.value + 1, position.value + 1
    return turn.value


def draw_cuts(given: Arguments, node: Node, first: Value, count: Value) -> Value:
    """Turn the drawn shares of the tile's views into thresholds, and return their cuts."""
    kernel, lanes, numbers = given.kernel, given.shape.lanes, given.array("drawn_numbers") + first
    shifts = is_numeric = kernel.constant(0, np.uint8, lanes)
    if given.shape.reorders:
        features = given.array("drawn_features") + first
        first_views = given.array("first_view").gather_listed(features, lanes)
        shifts = (given.array("drawn_views").load(first, lanes) - first_views).to(np.uint8)
        is_numeric = given.array("is_numeric").gather_listed(features, lanes).to(np.uint8)
    low, high = (kernel.variable(kernel.constant(start, np.uint8, lanes)) for start in (MISSING_BIN, 0))
    for start in kernel.range(0, node.n_rows * lanes, lanes):
        bins = given.array("tile").load(start, lanes) - shifts
        low.value = kernel.minimum(low.value, bins)
        high.value = kernel.maximum(high.value, bins + is_numeric)  # The missing bin wraps around to zero.
    lows, highs, found = (kernel.stack(lanes, np.uint8) for _ in range(3))
    lows[0], highs[0], found[0] = low.value, high.value - is_numeric, low.value
    for lane in kernel.range(count):
        centres = (
            given.array("centres") + given.array("first_bin")[given.array("drawn_features")[first + lane]]
        )
        at, last = lows[lane].to(np.int64), highs[lane].to(np.int64)
        threshold = centres[at] * (1 - numbers[lane]) + centres[last] * numbers[lane]
        for step in (128, 64, 32, 16):
            probe = kernel.minimum(at + step, last)
            at = kernel.where(centres[probe] <= threshold, probe, at)
        at += ((centres.load(at + 1, 16) <= threshold) & given.lanes_below(last - at, 16)).count()
        numbers[lane], found[lane] = threshold, at.to(np.uint8)
    # With one bin beside the missing one, this parts the two.
    last = kernel.maximum(highs.load(0, lanes) + shifts, 1) - 1
    return kernel.maximum(kernel.minimum(found.load(0, lanes) + shifts, last), low.value)


def kept_threshold(given: Arguments, position: Value, record: Pointer) -> Value:
    """Return a split's drawn threshold, or the nearest that divides its rows as its cut does."""
    kernel, feature = given.kernel, given.array("drawn_features")[position]
    shift = (given.array("drawn_views")[position] - given.array("first_view")[feature]).to(np.int64)
    low, high = (
        given.array(bound)[
            given.array("first_bin")[feature] + kernel.maximum(record.field(rank)[0].to(np.int64) - shift, 0)
        ]
        for bound, rank in (("greatest", "last_left"), ("below_least", "first_right"))
    )
    return kernel.minimum(kernel.maximum(given.array("drawn_numbers")[position], low), high)
