"""Rank a tile's values among one feature's thresholds, giving a wire for each bit of the rank.

The thresholds are a binary search tree, stored a level after another from entry 1. A vector of values
descends it together, and each level's comparison is the next plane. Levels that fit a few registers are read
by permutes, and deeper ones by gathers.

AVX2 has only short permutes and slow gathers. There a search of 6 to 8 levels ends in *blocks*: five levels
pick a block of eight thresholds, and one comparison counts how many of those a value is above.
"""

from collections.abc import Iterator

import numpy as np

from quickwood.cpu.bitslice.wires import Wires
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import TABLE_PADDING, count_each, look_up, pack_bytes, permute_entries
from quickwood.jit.target import AVX2, Target
from quickwood.jit.values import Index, Pointer, Value

MOST_DIRECT = 6  # A level of the search costs about as much as two direct comparisons.
UNROLLED = 4  # On AVX-512, where one comparison is less work than the loop around it.
BLOCK, BLOCK_LEVELS, UPPER_LEVELS = 8, 3, 5


def search_levels(splits: Splits) -> Array:
    """Return how many levels each feature's search has; 0 if it is compared directly."""
    counts = splits.cuts.counts
    return np.where(counts > MOST_DIRECT, np.frexp(counts)[1], 0).astype(np.int64)


def ends_in_blocks(splits: Splits, target: Target) -> Array:
    levels = search_levels(splits)
    takes_blocks = target is AVX2 and splits.dtype == np.float32
    return takes_blocks & (levels > UPPER_LEVELS) & (levels <= UPPER_LEVELS + BLOCK_LEVELS)


def register_levels(splits: Splits, target: Target) -> int:
    return (4 * permute_entries(target, splits.dtype.itemsize)).bit_length()


class Search:
    def __init__(self, splits: Splits, target: Target, wires: Wires) -> None:
        self._splits, self._wires, self.levels = splits, wires, search_levels(splits)
        self._has_blocks, self._register_levels = (
            ends_in_blocks(splits, target),
            register_levels(splits, target),
        )
        self.planes = wires.take(int(self.levels.max(initial=0)) + 1)  # Used again by each feature in turn.

    def store(self, blob: Blob) -> None:
        cuts, has_blocks = self._splits.cuts, self._has_blocks
        # Blocks follow a tree of the upper levels, and hold all the thresholds in order.
        levels = np.where(has_blocks, UPPER_LEVELS + BLOCK_LEVELS, self.levels)
        start = offsets_of((1 << levels) + (has_blocks << UPPER_LEVELS))
        search = np.full(start[-1] + TABLE_PADDING, np.inf, self._splits.dtype)
        number = cuts.rank + 1
        step = number & -number
        in_blocks, first = has_blocks[cuts.group], start[cuts.group]
        in_tree = (levels[cuts.group] > 0) & ~(in_blocks & (step < BLOCK))
        level = (levels[cuts.group] - np.frexp(step)[1]).clip(min=0)
        search[(first + (1 << level) + number // (2 * step))[in_tree]] = cuts.value[in_tree]
        search[(first + 2**UPPER_LEVELS + cuts.rank)[in_blocks]] = cuts.value[in_blocks]
        blob.add(search=search, search_start=start, search_levels=self.levels, has_blocks=has_blocks)
        blob.reserve("search_nodes", self._wires.tile_rows, f"i{self._splits.dtype.itemsize}")

    def emit(self, call: Call, feature: Value, values: Pointer, n_rows: Value) -> None:
        search, n_levels = (
            call.array("search") + call.array("search_start")[feature],
            call.array("search_levels")[feature],
        )
        has_blocks = call.array("has_blocks").cast(np.uint8)[feature] != 0
        if self._has_blocks.any():
            with call.kernel.when(has_blocks):
                self._emit_blocks(call, search, n_levels, values, n_rows)
        with call.kernel.when(~has_blocks):
            self._emit_levels(call, search, n_levels, values, n_rows)

    def answers(self, call: Call, feature: Value, value: Value) -> Iterator[tuple[Value, Value]]:
        """Search for one value, as `emit` does for many. Yield the position of each plane, and its bit."""
        kernel, first = call.kernel, call.array("cut_start")[feature]
        n_cuts, n_levels = call.array("cut_start")[feature + 1] - first, call.array("search_levels")[feature]
        rank = kernel.variable(0)
        for level in kernel.range(n_levels):
            trial = rank.value + (1 << n_levels - 1 - level)
            above = (trial <= n_cuts) & (
                value > call.array("cuts")[first + kernel.minimum(trial, n_cuts) - 1]
            )
            rank.value = kernel.where(above, trial, rank.value)
            yield (level + int(self.planes[0])) * self._wires.words, above

    def _plane(self, call: Call, level: Index) -> Pointer:
        return call.array("wires") + (level + int(self.planes[0])) * self._wires.words

    def _emit_levels(
        self, call: Call, search: Pointer, n_levels: Value, values: Pointer, n_rows: Value
    ) -> None:
        kernel, nodes = call.kernel, call.array("search_nodes")
        lanes = max(kernel.target.vector_bytes // search.dtype.itemsize, 8)

        def descend(level: Index) -> None:
            for row in unrolled_rows(call, n_rows, lanes):
                if isinstance(level, int):
                    node = nodes.load(row, lanes) if level else kernel.constant(0, nodes.dtype, lanes)
                    threshold = look_up(search + (1 << level), 1 << level, node)
                else:
                    threshold = (search + (1 << level)).gather(node := nodes.load(row, lanes))
                above = values.load(row, lanes) > threshold
                store_mask(self._plane(call, level), row, above)
                nodes[row] = kernel.where(above, node + node + 1, node + node)

        most_levels = int(self.levels[~self._has_blocks].max(initial=0))
        for level in range(min(self._register_levels, most_levels)):
            with kernel.when(n_levels > level):
                descend(level)
        if most_levels > self._register_levels:
            for deep_level in kernel.range(self._register_levels, n_levels):
                descend(deep_level)

    def _emit_blocks(
        self, call: Call, search: Pointer, n_levels: Value, values: Pointer, n_rows: Value
    ) -> None:
        kernel, nodes, width = call.kernel, call.array("search_nodes"), call.kernel.target.vector_bytes
        stop = (n_rows + width - 1) & -width
        for row in kernel.range(0, stop, BLOCK):
            node, value = kernel.constant(0, nodes.dtype, BLOCK), values.load(row, BLOCK)
            for level in range(UPPER_LEVELS):
                above = value > look_up(search + (1 << level), 1 << level, node)
                node = kernel.where(above, node + node + 1, node + node)
            nodes[row] = node * BLOCK
        blocks = search + 2**UPPER_LEVELS
        for row in kernel.range(0, stop, BLOCK):
            masks = [blocks.load((nodes + row)[at], BLOCK) < (values + row)[at] for at in range(BLOCK)]
            nodes[row] = nodes.load(row, BLOCK) + count_each(masks)
        for row in kernel.range(0, stop, width):
            ranks = pack_bytes([nodes.load(row + at, BLOCK) for at in range(0, width, BLOCK)])
            for bit in range(UPPER_LEVELS + BLOCK_LEVELS):
                # A shorter search has fewer planes. Its top bits are zero, and go to a spare wire.
                plane = self._plane(
                    call, kernel.where(n_levels > bit, n_levels - 1 - bit, len(self.planes) - 1)
                )
                store_mask(plane, row, (ranks << 7 - bit).view(np.int8) < 0)


def unrolled_rows(call: Call, n_rows: Value, step: int) -> Iterator[Value]:
    """Loop over a tile's rows, running on past the last, where there are only stale values."""
    copies = UNROLLED if call.kernel.target.is_avx512 else 1
    for first in call.kernel.range(0, n_rows, copies * step):
        yield from (first + copy * step for copy in range(copies))


def store_mask(wire: Pointer, row: Value, mask: Value) -> None:
    bits = mask.view(f"u{mask.lanes // 8}")
    wire.cast(bits.dtype)[row // mask.lanes] = bits
