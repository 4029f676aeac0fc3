"""Step 2: a wire for each distinct test, set in the rows that go right.

A feature with many thresholds is ranked by a binary search in registers, each level's comparison being
one bit plane of the rank. The search tree is then a tree like any other (see `circuits`), whose nodes of one
level all test that level's plane: one gate gives each threshold's wire. A feature with few thresholds is
compared directly.

Where those wires would outgrow the cache, ranks have *two levels*, as in a two-level bitmap index: a coarse
part, the high bits, and a fine part, the low bits. Only each part's values have wires, so 255 thresholds need
15 + 15. A test is then three wires. With 16 fine values, the rank is at least 37 = 2 * 16 + 5 if

    (coarse >= 3) | ((coarse >= 2) & (fine >= 5))

Missing values are replaced by a *fill* that sends them the right way at most splits, and one more gate
corrects each of the others. A category set is the AND of "differs from this member" wires, built as a binary
tree over the codes so that sets share their equal parts.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from quickwood.cpu.bitslice.columns import GROUP_ROWS, Columns
from quickwood.cpu.bitslice.wires import ONES, ZEROS, Wires, gates
from quickwood.cpu.encode import Encoder
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.splits import Splits, distinct
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import TABLE_PADDING, look_up, permute_entries
from quickwood.jit.values import Index, Pointer, Value

MOST_DIRECT = 6  # A level of the search costs about as much as two direct comparisons.
UNROLLED = 4  # On AVX-512, where one comparison is less work than the loop around it.
FILLS = (math.nan, 0.0, math.inf)  # NaN is above no threshold, so it goes left.


def search_levels(splits: Splits) -> Array:
    """Return how many levels each feature's search has; 0 if it is compared directly."""
    counts = splits.cuts.counts
    return np.where(counts > MOST_DIRECT, np.frexp(counts)[1], 0).astype(np.int64)


def fine_bits(splits: Splits) -> Array:
    n_bits: Array = (search_levels(splits) + 1) // 2
    return n_bits


class Comparisons:
    """`node_wires` has each split's wire, or three with two levels. Call `store` once all are taken."""

    def __init__(self, splits: Splits, wires: Wires, two_level: bool) -> None:
        self._splits, self._wires = splits, wires
        self._levels = search_levels(splits)
        self._fine_bits = fine_bits(splits) * two_level
        # These are used again by each feature in turn.
        self._missing, self._present = wires.take(2).tolist()
        self._planes = wires.take(int(self._levels.max(initial=0)) + 1)
        self._member_wire = wires.take(len(splits.set_tests.members.value))
        self._gates = [(np.zeros(0, np.int64), np.zeros((0, 4), np.int64))]  # Each with its feature.
        self.node_wires = np.full((splits.trees.n_nodes, 3 if two_level else 1), ZEROS, np.int32)
        self._cut_wires = self._add_cuts()[:, : self.node_wires.shape[1]]
        self._fill = self._add_numeric_splits()
        self._add_set_splits()

    def store(self, blob: Blob) -> None:
        splits, cuts, members = self._splits, self._splits.cuts, self._splits.set_tests.members
        feature, all_gates = (np.concatenate(parts) for parts in zip(*self._gates, strict=True))
        blob.add(
            fill=self._fill,
            search_levels=self._levels,
            search_start=offsets_of(1 << self._levels),
            search=self._search_trees(),
            cut_start=cuts.start,
            cuts=cuts.value,
            cut_wires=self._wires.positions(self._cut_wires[:, 0]),
            member_start=members.start,
            members=members.value,
            member_wires=self._wires.positions(self._member_wire),
            feature_gate_start=offsets_of(np.bincount(feature, minlength=splits.n_features)),
            feature_gates=self._wires.positions(all_gates[np.argsort(feature, kind="stable")]),
        )
        blob.reserve("values", self._wires.tile_rows, splits.dtype)
        blob.reserve("search_nodes", self._wires.tile_rows, f"i{splits.dtype.itemsize}")

    def _add_cuts(self) -> Array:
        """Return each threshold's three wires. The first suffices where its fine part is zero."""
        cuts, n_fine = self._splits.cuts, 1 << self._fine_bits
        coarse, fine = np.divmod(cuts.rank + 1, n_fine[cuts.group])
        coarse_wire = self._add_part(cuts.counts // n_fine, self._levels - self._fine_bits)
        fine_wire = self._add_part(n_fine - 1, self._levels)
        above, reached = coarse_wire(cuts.group, coarse + (fine > 0)), coarse_wire(cuts.group, coarse)
        return np.column_stack([above, reached, fine_wire(cuts.group, fine)])

    def _add_part(self, most: Array, stop_plane: Array) -> Callable[[Array, Array], Array]:
        """Add wires for "the part is at least 1, 2, ... `most`". Return a look-up by feature and value."""
        start = offsets_of(most)
        wires = np.append(self._wires.take(int(start[-1])), [ZEROS, ONES])

        def at_least(feature: Array, value: Array) -> Array:
            at = np.select([value == 0, value > most[feature]], [-1, -2], start[feature] + value - 1)
            found: Array = wires[at]
            return found

        searched = np.flatnonzero(self._levels[owners_of(most)] > 0)
        feature = owners_of(most)[searched]
        value = searched - start[feature] + 1
        step = value & -value  # How far away its ancestors on either side are.
        plane = stop_plane[feature] - np.frexp(step)[1]
        out, high, low = (at_least(feature, value + away) for away in (0, step, -step))
        order = np.argsort(plane, kind="stable")
        self._gates.append((feature[order], gates(out, high, low, self._planes[plane])[order]))
        return at_least

    def _search_trees(self) -> Array:
        """Return each feature's thresholds, a level of its search after another."""
        cuts, start = self._splits.cuts, offsets_of(1 << self._levels)
        searched = np.flatnonzero(self._levels[cuts.group] > 0)
        feature, number = cuts.group[searched], cuts.rank[searched] + 1
        step = number & -number
        level = self._levels[feature] - np.frexp(step)[1]
        search = np.full(start[-1] + TABLE_PADDING, np.inf, self._splits.dtype)
        search[start[feature] + (1 << level) + number // (2 * step)] = cuts.value[searched]
        return search

    def _add_numeric_splits(self) -> Array:
        """Give each its wire, and return each feature's fill."""
        splits, nodes = self._splits, self._splits.numeric_nodes
        feature, missing_right = splits.feature[nodes], ~splits.trees.missing_left[nodes]
        wrong = np.array([(splits.threshold[nodes] < fill) != missing_right for fill in FILLS])
        choice = np.argmin(
            [np.bincount(feature[misses], minlength=splits.n_features) for misses in wrong], axis=0
        )
        choice[splits.set_tests.features] = 0  # Any other fill could be a member.
        self.node_wires[nodes] = self._cut_wires[splits.cuts.number]

        corrected = np.flatnonzero(wrong[choice[feature], np.arange(len(nodes))])
        for column in self.node_wires.T[:2]:  # The coarse wires alone decide a missing value.
            wire = column[nodes[corrected]]
            first, number = distinct(feature[corrected], wire, missing_right[corrected])
            right, out = missing_right[corrected[first]], self._wires.take(len(first))
            high, low = np.where(right, self._missing, ZEROS), np.where(right, ONES, self._present)
            self._gates.append((feature[corrected[first]], gates(out, high, low, wire[first])))
            column[nodes[corrected]] = out[number]
        fills: Array = np.array(FILLS, splits.dtype)[choice]
        return fills

    def _add_set_splits(self) -> None:
        tests = self._splits.set_tests
        test_feature = self._splits.feature[tests.nodes]
        first, _ = distinct(tests.left_test, tests.left_code)
        test, code = tests.left_test[first], tests.left_code[first]
        is_member = code < tests.members.counts[test_feature[test]]
        wire = np.full(len(test), self._present)
        wire[is_member] = self._member_wire[(tests.members.start[test_feature[test]] + code)[is_member]]
        while code.any():
            code = code >> 1
            pairs = np.flatnonzero((test[1:] == test[:-1]) & (code[1:] == code[:-1]))
            first, number = distinct(wire[pairs], wire[pairs + 1])
            out, at = self._wires.take(len(first)), pairs[first]
            self._gates.append((test_feature[test[at]], gates(out, ZEROS, wire[at], wire[at + 1])))
            wire[pairs] = out[number]
            test, code, wire = (np.delete(array, pairs + 1) for array in (test, code, wire))
        # A set that holds only "missing" needs a copy of a wire that the next feature overwrites.
        alone = np.flatnonzero(wire == self._present)
        wire[alone] = self._wires.take(len(alone))
        self._gates.append((test_feature[test[alone]], gates(wire[alone], ZEROS, ONES, self._present)))
        self.node_wires[tests.nodes, 0] = ONES
        self.node_wires[tests.nodes[test], 0] = wire

    def emit(self, call: Call, columns: Columns, encoder: Encoder, n_rows: Value) -> None:
        kernel, wires, values = call.kernel, call.array("wires"), call.array("values")

        def entries(name: str, feature: Value) -> tuple[Value, Value]:
            return call.array(name)[feature], call.array(name)[feature + 1]

        def compare(wire: Index, test: Callable[[Value], Value]) -> None:
            for row in _unrolled(call, n_rows, GROUP_ROWS):
                _store_mask(wires + wire, row, test(values.load(row, GROUP_ROWS)))

        for feature in kernel.range(call.number("n_features")):
            slot, rule = call.array("feature_slot")[feature], call.array("feature_rule")[feature]
            for row in kernel.range(0, n_rows, GROUP_ROWS):
                encoded = encoder.encode(call, columns.values(call, slot, row), rule)
                _store_mask(wires + self._missing * self._wires.words, row, encoded != encoded)
                values[row] = kernel.where(encoded != encoded, call.array("fill")[feature], encoded)
            n_levels = call.array("search_levels")[feature]
            with kernel.when(n_levels > 0):
                self._emit_search(
                    call, call.array("search") + call.array("search_start")[feature], n_levels, n_rows
                )
            with kernel.when(n_levels == 0):
                for cut in kernel.range(*entries("cut_start", feature)):
                    compare(call.array("cut_wires")[cut], call.array("cuts")[cut].__lt__)
            if len(self._member_wire):
                for member in kernel.range(*entries("member_start", feature)):
                    compare(call.array("member_wires")[member], call.array("members")[member].__ne__)
            wires[self._present * self._wires.words] = ~wires.load(
                self._missing * self._wires.words, self._wires.words
            )
            for gate in kernel.range(*entries("feature_gate_start", feature)):
                self._wires.run_gate(wires, call.array("feature_gates") + 4 * gate)

    def _emit_search(self, call: Call, search: Pointer, n_levels: Value, n_rows: Value) -> None:
        kernel, nodes = call.kernel, call.array("search_nodes")
        itemsize = search.dtype.itemsize
        lanes = max(kernel.target.vector_bytes // itemsize, 8)

        def descend(level: Index) -> None:
            plane = call.array("wires") + (level + int(self._planes[0])) * self._wires.words
            for row in _unrolled(call, n_rows, lanes):
                if isinstance(level, int):
                    node = nodes.load(row, lanes) if level else kernel.constant(0, nodes.dtype, lanes)
                    threshold = look_up(search + (1 << level), 1 << level, node)
                else:
                    threshold = (search + (1 << level)).gather(node := nodes.load(row, lanes))
                above = call.array("values").load(row, lanes) > threshold
                _store_mask(plane, row, above)
                nodes[row] = kernel.where(above, node + node + 1, node + node)

        most_levels = len(self._planes) - 1
        register_levels = min((4 * permute_entries(kernel.target, itemsize)).bit_length(), most_levels)
        for level in range(register_levels):
            with kernel.when(n_levels > level):
                descend(level)
        if most_levels > register_levels:
            for deep_level in kernel.range(register_levels, n_levels):
                descend(deep_level)


def _unrolled(call: Call, n_rows: Value, step: int) -> Iterator[Value]:
    """Loop over a tile's rows, running on past the last, where there are only stale values."""
    copies = UNROLLED if call.kernel.target.is_avx512 else 1
    for first in call.kernel.range(0, n_rows, copies * step):
        yield from (first + copy * step for copy in range(copies))


def _store_mask(wire: Pointer, row: Value, mask: Value) -> None:
    bits = mask.view(f"u{mask.lanes // 8}")
    wire.cast(bits.dtype)[row // mask.lanes] = bits
