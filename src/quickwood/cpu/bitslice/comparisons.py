"""Step 2: a wire for each distinct test, set in the rows that go right.

A feature with many thresholds is ranked by a binary `search`, which gives a wire for each bit of the rank.
One gate then gives each threshold's wire from two coarser ones: the rank is at least 6 if it is at least 8,
or if it is at least 4 and has the bit of 2. A feature with few thresholds is compared directly.

A long rank is split, as in a two-level bitmap index, into a coarse part, the high bits, and a fine part, the
low bits. Only each part's values need such gates, and a test is three of their wires.
With 16 fine values, the rank is at least 37 = 2 * 16 + 5 if

    (coarse >= 3) | ((coarse >= 2) & (fine >= 5))

Usually a *fan* of gates that share their coarse wires then gives each threshold a wire of its own. Where
those would outgrow the cache, ranks keep *two levels*, and the trees' gates read all three wires.

Missing values are replaced by a *fill* that sends them the right way at most splits, and one more gate
corrects each of the others. A category set is the AND of "differs from this member" wires, built as a binary
tree over the codes so that sets share their equal parts.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from quickwood.cpu.bitslice.columns import GROUP_ROWS, Columns
from quickwood.cpu.bitslice.search import Search, search_levels, store_mask, unrolled_rows
from quickwood.cpu.bitslice.wires import ONES, ZEROS, Wires, gates
from quickwood.cpu.encode import Encoder
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.splits import Splits, distinct
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Value

FAN, FAN_BITS = 8, 3
GATE_LISTS = "rank_gates", "fans", "other_gates"  # In the order in which a feature runs them.
FILLS = (math.nan, 0.0, math.inf)  # NaN is above no threshold, so it goes left.


def fine_bits(splits: Splits, two_level: bool) -> Array:
    levels = search_levels(splits)
    return (levels + 1) // 2 if two_level else np.where(levels > FAN_BITS + 1, FAN_BITS, 0)


class Comparisons:
    """`node_wires` has each split's wire, or three with two levels. Call `store` once all are taken."""

    def __init__(self, splits: Splits, target: Target, wires: Wires, two_level: bool) -> None:
        self._splits, self._wires = splits, wires
        self._levels = search_levels(splits)
        self._fine_bits = fine_bits(splits, two_level)
        # These two are used again by each feature in turn.
        self._missing, self._present = wires.take(2).tolist()
        self._search = Search(splits, target, wires)
        self._member_wire = wires.take(len(splits.set_tests.members.value))
        self._gates = [(np.zeros(0, np.int64), np.zeros((0, 4), np.int64))]  # Each with its feature.
        self.node_wires = np.full((splits.trees.n_nodes, 3 if two_level else 1), ZEROS, np.int32)
        self._cut_wires = self._add_cuts()
        self._rank_gates, self._gates = self._gates, self._gates[:1]
        self._fans = self._gates[:1]
        if not two_level:
            self._cut_wires = self._add_fans(*self._cut_wires.T)[:, None]
        self._fill = self._add_numeric_splits()
        self._add_set_splits()

    def store(self, blob: Blob) -> None:
        splits, cuts, members = self._splits, self._splits.cuts, self._splits.set_tests.members
        for name, lists in zip(GATE_LISTS, (self._rank_gates, self._fans, self._gates), strict=True):
            feature, own = (np.concatenate(parts) for parts in zip(*lists, strict=True))
            blob.add(**{name: self._wires.positions(own[np.argsort(feature, kind="stable")])})
            blob.add(**{f"{name}_start": offsets_of(np.bincount(feature, minlength=splits.n_features))})
        blob.add(
            fill=self._fill,
            cut_start=cuts.start,
            cuts=cuts.value,
            cut_wires=self._wires.positions(self._cut_wires[:, 0]),
            member_start=members.start,
            members=members.value,
            member_wires=self._wires.positions(self._member_wire),
        )
        blob.reserve("values", self._wires.tile_rows, splits.dtype)
        self._search.store(blob)

    def _add_cuts(self) -> Array:
        """Return each threshold's three wires. The first suffices where its fine part is zero."""
        cuts, n_fine = self._splits.cuts, 1 << self._fine_bits
        coarse, fine = np.divmod(cuts.rank + 1, n_fine[cuts.group])
        coarse_wire = self._add_part(cuts.counts // n_fine, self._levels - self._fine_bits)
        fine_wire = self._add_part(n_fine - 1, self._levels)
        above, reached = coarse_wire(cuts.group, coarse + (fine > 0)), coarse_wire(cuts.group, coarse)
        return np.column_stack([above, reached, fine_wire(cuts.group, fine)])

    def _add_fans(self, above: Array, reached: Array, fine: Array) -> Array:
        """Return one wire for each threshold, from its three."""
        cuts = self._splits.cuts
        fanned = np.flatnonzero((self._fine_bits[cuts.group] > 0) & ((cuts.rank + 1) % FAN > 0))
        is_first = cuts.rank[fanned] % FAN == 0
        first, out = fanned[is_first], self._wires.take((FAN - 1) * int(is_first.sum()))[:: FAN - 1]
        self._fans.append((cuts.group[first], gates(out, above[first], reached[first], fine[first])))
        wires = above.copy()
        wires[fanned] = out[is_first.cumsum() - 1] + cuts.rank[fanned] % FAN
        return wires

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
        self._gates.append((feature[order], gates(out, high, low, self._search.planes[plane])[order]))
        return at_least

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

    def features(self, call: Call) -> Iterator[Value]:
        """Loop over the features. The body sets one's `answers`, and gates then make its other wires."""
        wires, words = call.array("wires"), self._wires.words
        for feature in call.kernel.range(call.number("n_features")):
            yield feature
            wires[self._present * words] = ~wires.load(self._missing * words, words)
            for name in GATE_LISTS:
                for gate in _slice_of(call, f"{name}_start", feature):
                    self._wires.run_gate(wires, call.array(name) + 4 * gate, FAN - 1 if name == "fans" else 1)

    def answers(self, call: Call, feature: Value, encoded: Value) -> Iterator[tuple[Index, Value]]:
        """Yield the position of each wire that a feature's comparisons give, with its bit for one value.

        This serves sparse rows, and must agree with `emit`.
        """
        yield self._missing * self._wires.words, encoded != encoded
        value = self._filled(call, feature, encoded)
        yield from self._search.answers(call, feature, value)
        yield from ((wire, test(value)) for wire, test in self._direct_tests(call, feature))

    def emit(self, call: Call, columns: Columns, encoder: Encoder, n_rows: Value) -> None:
        """Set the wires for a tile's rows, a vector of them at a time."""
        wires, values = call.array("wires"), call.array("values")
        for feature in self.features(call):
            slot, rule = call.array("feature_slot")[feature], call.array("feature_rule")[feature]
            for row in call.kernel.range(0, n_rows, GROUP_ROWS):
                encoded = encoder.encode(call, columns.values(call, slot, row), rule)
                store_mask(wires + self._missing * self._wires.words, row, encoded != encoded)
                values[row] = self._filled(call, feature, encoded)
            self._search.emit(call, feature, values, n_rows)
            for wire, test in self._direct_tests(call, feature):
                for row in unrolled_rows(call, n_rows, GROUP_ROWS):
                    store_mask(wires + wire, row, test(values.load(row, GROUP_ROWS)))

    def _filled(self, call: Call, feature: Value, encoded: Value) -> Value:
        return call.kernel.where(encoded != encoded, call.array("fill")[feature], encoded)

    def _direct_tests(self, call: Call, feature: Value) -> Iterator[tuple[Value, Callable[[Value], Value]]]:
        with call.kernel.when(call.array("search_levels")[feature] == 0):
            for cut in _slice_of(call, "cut_start", feature):
                yield call.array("cut_wires")[cut], call.array("cuts")[cut].__lt__
        for member in _slice_of(call, "member_start", feature) if len(self._member_wire) else ():
            yield call.array("member_wires")[member], call.array("members")[member].__ne__


def _slice_of(call: Call, starts: str, feature: Value) -> Iterator[Value]:
    return call.kernel.range(call.array(starts)[feature], call.array(starts)[feature + 1])
