"""What finds each tree's exit from a row's ranks: a scan of its splits, as the package describes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product

import numpy as np

from quickwood.cpu.encode import CategoryCoder
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.lanes import VECTORS, Lanes
from quickwood.cpu.quickscorer.ranks import SIGN, TOP_RANK, ranks_of
from quickwood.cpu.quickscorer.rows import RowAreas, rows_at_once
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob
from quickwood.jit.shuffles import bits_to_mask, look_up_bytes
from quickwood.jit.values import Value

BYTE_LEVELS = 8  # Of a symmetric tree, whose leaf's number may take two bytes.


class Scan(ABC):
    exits: Array  # The nodes at which it can end, tree after tree, each tree's by their numbers.
    first_exit: Array  # By tree.
    order: Array | None = None  # The tree in each slot, unless that is the slot's own number.
    bits_bytes = 0  # That each row needs for `prepare`.

    def prepare(self, call: Call, areas: RowAreas, row: Value) -> None:  # noqa: B027
        """Take what else it needs from a row, while its features are at hand."""

    @abstractmethod
    def emit(self, call: Call, areas: RowAreas, n_rows: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Yield vectors of exits' numbers, each after its row and its first slot."""


class StepScan(Scan):
    def __init__(self, context: Context, is_scanned: Array) -> None:
        splits, blob, trees = context.splits, context.blob, context.splits.trees
        self._ranks, self._is_symmetric, self._depth = ranks_of(splits), trees.is_symmetric, trees.max_depth
        lanes, nodes = Lanes(trees, is_scanned, context.target), np.flatnonzero(is_scanned)
        is_exit = np.zeros(trees.n_nodes, bool)
        is_exit[np.concatenate([trees.roots, nodes + 1, trees.right[nodes]])] = True
        is_exit[nodes] = False
        exits_before = offsets_of(is_exit)[:-1]
        self.exits, self.first_exit = np.flatnonzero(is_exit), exits_before[trees.roots]
        self.order = lanes.order if lanes.is_sorted else None

        def exit_number(at: Array) -> Array:
            numbers: Array = exits_before[at] - self.first_exit[trees.tree_of_node[at]]
            return numbers

        group, lane = np.divmod(np.argsort(lanes.order)[trees.tree_of_node[nodes]], lanes.count)
        if trees.is_symmetric:  # A shallow tree's first steps go left, and so add leading zeros.
            levels_left = trees.tree_depths[trees.tree_of_node[nodes]] - trees.depth[nodes]
            step = lanes.step_start[group + 1] - levels_left
        else:
            step = lanes.step_start[group] + exit_number(trees.right[nodes]) - 1
        steps = np.zeros((lanes.n_steps, 3, lanes.count), np.uint8)  # Channel, rank and lowest exit.
        steps[:, 1] = TOP_RANK
        for at, values in enumerate(
            (self._ranks.channel[nodes], self._ranks.rank[nodes], exit_number(nodes))
        ):
            steps[step, at, lane] = values
        steps[:, 1:] ^= SIGN
        blob.add(n_groups=len(lanes.step_start) - 1, step_start=lanes.step_start, steps=steps)

        self._coder = CategoryCoder(splits, blob) if len(splits.set_tests.nodes) else None
        if self._coder:
            self.bits_bytes, tested = lanes.bitmap_bytes, np.searchsorted(nodes, splits.set_tests.nodes)
            _lay_out_bitmaps(splits, (step * lanes.count + lane)[tested], lanes.bitmap_bytes, blob)

    def prepare(self, call: Call, areas: RowAreas, row: Value) -> None:
        """Decide every category set."""
        if not self._coder:
            return
        kernel, n_coded, n_bytes = call.kernel, call.number("n_coded"), call.number("bitmap_bytes")
        chosen = call.array("chosen_bitmaps")
        for coded in kernel.range(n_coded):
            code = self._coder.code(call, call.array("features"), coded)
            chosen[coded] = (call.array("first_bitmap")[coded] + code) * n_bytes
        done = kernel.constant(0, np.int64)
        for length in (4 * LINE_BYTES, LINE_BYTES):
            stop = n_bytes & -length
            for at in kernel.range(done, stop, length):
                bits = kernel.variable(kernel.constant(0, np.uint8, length))
                for coded in kernel.range(n_coded):
                    bits.value |= call.array("bitmaps").load(chosen[coded] + at, length)
                areas.set_bits(row)[at] = bits.value
            done = stop

    def emit(self, call: Call, areas: RowAreas, n_rows: Value) -> Iterator[tuple[Value, Value, Value]]:
        kernel, step_start = call.kernel, call.array("step_start")
        for first_row, count in rows_at_once(call, n_rows):
            rows = [first_row + later for later in range(count)]
            for group in kernel.range(call.number("n_groups")):
                first, stop = step_start[group], step_start[group + 1]
                if self._is_symmetric and self._depth > BYTE_LEVELS:
                    middle = kernel.maximum(first, stop - BYTE_LEVELS)
                    high, low = (
                        self._take_steps(call, areas, rows, *it) for it in ((first, middle), (middle, stop))
                    )
                    exits = [
                        a.to(np.uint16) << BYTE_LEVELS | b.to(np.uint16)
                        for a, b in zip(high, low, strict=True)
                    ]
                else:
                    exits = self._take_steps(call, areas, rows, first, stop)
                for (vector, row), found in zip(product(range(VECTORS), rows), exits, strict=True):
                    yield row, (VECTORS * group + vector) * found.lanes, found

    def _take_steps(
        self, call: Call, areas: RowAreas, rows: list[Value], first: Value, stop: Value
    ) -> list[Value]:
        kernel, lanes = call.kernel, call.kernel.target.vector_bytes
        channels = [self._ranks.load(areas.channels(row)) for row in rows]
        set_bits = [areas.set_bits(row).cast(f"u{lanes // 8}") for row in rows]
        places = list(product(range(VECTORS), range(len(rows))))
        zero = kernel.constant(0 if self._is_symmetric else -SIGN, np.int8, lanes)
        split, *leaves = (kernel.variable(zero) for _ in range(1 + len(places)))
        for step in kernel.range(first, stop):
            split.value += 1
            for (vector, row), leaf in zip(places, leaves, strict=True):
                fields = call.array("steps") + (3 * VECTORS * step + vector) * lanes
                channel, rank, lowest = (fields.load(i * VECTORS * lanes, lanes) for i in range(3))
                goes_right = look_up_bytes(channels[row], channel).view(np.int8) > rank.view(np.int8)
                if self._coder:
                    goes_right |= bits_to_mask(set_bits[row][VECTORS * step + vector])
                if self._is_symmetric:
                    leaf.value = leaf.value + leaf.value + goes_right.to(np.int8)
                else:
                    is_ruled_out = goes_right & (leaf.value >= lowest.view(np.int8))
                    leaf.value = kernel.where(is_ruled_out, split.value, leaf.value)
        return [(leaf.value ^ zero).to(np.uint8) for leaf in leaves]


def _lay_out_bitmaps(splits: Splits, test_bit: Array, n_bytes: int, blob: Blob) -> None:
    tests = splits.set_tests
    n_codes = tests.n_codes[tests.features]
    first_bitmap = offsets_of(n_codes)
    coded = np.searchsorted(tests.features, splits.feature[tests.nodes])
    byte, bit = test_bit >> 3, (1 << (test_bit & 7)).astype(np.uint8)
    of_feature = np.zeros((len(n_codes), n_bytes), np.uint8)
    np.bitwise_or.at(of_feature, (coded, byte), bit)
    bitmaps, left = of_feature[owners_of(n_codes)], tests.left_test
    np.bitwise_and.at(bitmaps, (first_bitmap[coded[left]] + tests.left_code, byte[left]), ~bit[left])
    blob.add(bitmap_bytes=n_bytes, first_bitmap=first_bitmap, bitmaps=bitmaps)
    blob.reserve("chosen_bitmaps", len(n_codes), np.int64)
