"""Bolt's dictionary: an entry for each cluster, tested against a row's comparisons.

The comparisons are evaluated once, into a bit vector. An entry's common literals are a few *terms*, each a
word of that vector with a mask and the value that it must have. Entries lie in vector lanes, sorted by their
number of terms. An entry that matches gives a key: its number, then the bits of its uncommon comparisons.
"""

import heapq
from collections.abc import Callable

import numpy as np

from quickwood.cpu.bolt.paths import Clusters, Paths
from quickwood.cpu.channels import Channels
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.layouts import set_bit_starts, set_bitmap
from quickwood.forest.splits import Splits, distinct
from quickwood.jit.blob import Blob, least_width, round_up
from quickwood.jit.shuffles import TABLE_PADDING, look_up, permute_entries
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

COMPARED_LANES = 16
HIT_CYCLES, TERM_CYCLES = 45.0, 0.7  # Looking a key up, and testing a term of one entry. Tuned by timing.


def expected_hits(paths: Paths, clusters: Clusters) -> Array:
    """Return about what share of rows matches each entry: its paths' share, doubled for other branches."""
    own = np.bincount(owners_of(np.diff(clusters.path_start)), paths.reach, len(clusters))
    return np.where([not prefix for prefix in clusters.common], 1.0, np.minimum(2 * own, 1.0))


def balance(costs: Array, n_parts: int) -> Array:
    """Give each entry, the costliest first, to the part that has least so far."""
    part, loads = np.zeros(len(costs), np.int64), [(0.0, number) for number in range(n_parts)]
    for entry in np.argsort(-costs, kind="stable").tolist() if n_parts > 1 else ():
        load, part[entry] = loads[0]
        heapq.heapreplace(loads, (load + float(costs[entry]), loads[0][1]))
    return part


class Dictionary:
    """`entry_of_cluster` numbers the clusters as the keys do."""

    def __init__(
        self,
        splits: Splits,
        target: Target,
        channels: Channels,
        paths: Paths,
        clusters: Clusters,
        n_parts: int,
        blob: Blob,
    ) -> None:
        self._lanes, self._key_bits = max(target.vector_bytes // 4, 8), clusters.threshold
        # Set tests start a new word, and a last bit that is always 0 pads the shorter keys.
        first_set_bit = round_up(paths.n_numeric, 32)
        bit = np.arange(len(paths.comparison_node))
        bit[paths.n_numeric :] += first_set_bit - paths.n_numeric
        zero_bit = first_set_bit + len(bit) - paths.n_numeric
        self._has_sets = len(bit) > paths.n_numeric
        self._n_words = 1 << (zero_bit // 32).bit_length()
        self.bits_bytes = 4 * max(self._n_words, TABLE_PADDING)
        self._add_comparisons(splits, channels, paths, first_set_bit, blob)

        literal = np.array([literal for prefix in clusters.common for literal in prefix], np.int64)
        cluster, bit_number = (
            owners_of(np.array([len(prefix) for prefix in clusters.common], np.int64)),
            bit[literal >> 1],
        )
        first, term = distinct(cluster, bit_number >> 5)
        sides = np.zeros((2, len(first)), np.uint32)
        np.bitwise_or.at(sides, (literal & 1, term), (1 << (bit_number & 31)).astype(np.uint32))
        n_terms = np.bincount(cluster[first], minlength=len(clusters))
        part = balance(HIT_CYCLES * expected_hits(paths, clusters) + TERM_CYCLES * n_terms, n_parts)

        order, part_sizes = np.lexsort((-n_terms, part)), np.bincount(part, minlength=n_parts)
        group_start = offsets_of(-(-part_sizes // self._lanes))
        self.n_entries = int(group_start[-1]) * self._lanes
        self.entry_of_cluster = np.empty(len(clusters), np.int64)
        self.entry_of_cluster[order] = (
            np.arange(len(order)) + (group_start * self._lanes - offsets_of(part_sizes))[part[order]]
        )
        group, lane = np.divmod(self.entry_of_cluster, self._lanes)
        group_terms, is_live = np.zeros(group_start[-1], np.int64), np.zeros(self.n_entries, bool)
        np.maximum.at(group_terms, group, n_terms)
        is_live[self.entry_of_cluster] = True
        is_impossible = sides[0] & sides[1] != 0  # The term needs a comparison to go both ways.
        is_live[self.entry_of_cluster[cluster[first][is_impossible]]] = False

        term_start, owner = offsets_of(group_terms), cluster[first]
        at = term_start[group[owner]] + np.arange(len(first)) - offsets_of(n_terms)[owner], lane[owner]
        words, masks, values = np.zeros((3, term_start[-1], self._lanes), np.uint32)
        words[at], masks[at], values[at] = bit_number[first] >> 5, sides[0] | sides[1], sides[1]
        # Where many entries match, it is cheaper to extract every lane's key than those of the matches.
        is_often_hit = expected_hits(paths, clusters).sum() * 10 > len(clusters)
        self._extracts_all = is_often_hit and self._n_words <= 4 * permute_entries(target, 4)
        key_bits = np.full((self.n_entries, self._key_bits), zero_bit)
        for entry, comparisons in zip(self.entry_of_cluster.tolist(), clusters.uncommon, strict=True):
            key_bits[entry, : len(comparisons)] = bit[comparisons]
        blob.add(group_start=group_start, group_term_start=term_start, zero_word=zero_bit // 32)
        self.arrays = {
            "live_entries": np.packbits(is_live, bitorder="little"),
            "term_words": least_width(words),
            "term_masks": masks,
            "term_values": values,
            "key_bits": least_width(
                key_bits.reshape(len(group_terms), self._lanes, -1).transpose(0, 2, 1)
                if self._extracts_all and self._key_bits
                else key_bits
            ),
        }
        blob.add(**self.arrays)

    def _add_comparisons(
        self, splits: Splits, channels: Channels, paths: Paths, n_padded: int, blob: Blob
    ) -> None:
        numeric, sets = np.split(paths.comparison_node, [paths.n_numeric])
        channel, padding = channels.of_nodes(splits), (0, n_padded - len(numeric))
        blob.add(
            n_compared=n_padded,
            compared_channel=least_width(np.pad(channel[numeric], padding, constant_values=channels.lowest)),
            compared_threshold=np.pad(splits.threshold[numeric], padding),
            n_set_tests=len(sets),
            set_channel=least_width(channel[sets]),
            set_first_bit=set_bit_starts(splits)[np.searchsorted(splits.set_tests.nodes, sets)],
            set_bitmap=set_bitmap(splits),
        )

    def compare(self, call: Call, channels: Pointer, bits: Pointer) -> None:
        """Set the bit of each comparison that goes right."""
        kernel, n_compared = call.kernel, call.number("n_compared")
        for first in kernel.range(0, n_compared, COMPARED_LANES):
            values = channels.gather(call.array("compared_channel").load(first, COMPARED_LANES).to(np.int32))
            goes_right = ~(values <= call.array("compared_threshold").load(first, COMPARED_LANES))
            bits.cast(np.uint16)[first // COMPARED_LANES] = goes_right.view(np.uint16)
        for word in kernel.range(n_compared // 32, call.number("zero_word") + 1):
            bits[word] = 0
        for test in kernel.range(call.number("n_set_tests")) if self._has_sets else ():
            code = (channels + call.array("set_channel")[test]).cast(np.uint32)[0].to(np.int64)
            goes_right = _bit(
                call.array("set_bitmap").cast(np.uint32), call.array("set_first_bit")[test] + code
            )
            bits[(n_compared + test) // 32] |= goes_right << (test & 31).to(np.uint32)

    def scan(self, call: Call, part: Value, bits: Pointer, take_key: Callable[[Value], None]) -> None:
        """Pass on the key of each entry of this part whose common literals hold."""
        kernel, lanes, term_start = call.kernel, self._lanes, call.array("group_term_start")
        keys = kernel.stack(lanes, np.uint32)
        for group in kernel.range(call.array("group_start")[part], call.array("group_start")[part + 1]):
            wrong = kernel.variable(kernel.constant(0, np.uint32, lanes))
            for term in kernel.range(term_start[group], term_start[group + 1]):
                word, mask, value = (
                    call.array(f"term_{name}").load(term * lanes, lanes)
                    for name in ("words", "masks", "values")
                )
                wrong.value |= (look_up(bits, self._n_words, word.to(np.uint32)) & mask) ^ value
            matching = (wrong.value == 0).view(f"u{lanes // 8}")
            if self._extracts_all:
                keys[0] = self._extract_all(call, group, bits)
            for lane in kernel.set_bits(matching & call.array("live_entries").cast(matching.dtype)[group]):
                entry = group * lanes + lane
                key = keys[lane] if self._extracts_all else self._extract(call, entry, bits)
                take_key(entry << self._key_bits | key.to(np.int64))

    def _extract(self, call: Call, entry: Value, bits: Pointer) -> Value:
        key, numbers = call.kernel.constant(0, np.uint32), call.array("key_bits") + entry * self._key_bits
        for place in range(self._key_bits):
            key |= _bit(bits, numbers[place].to(np.int64)) << place
        return key

    def _extract_all(self, call: Call, group: Value, bits: Pointer) -> Value:
        keys = call.kernel.constant(0, np.uint32, self._lanes)
        for place in range(self._key_bits):
            at = (group * self._key_bits + place) * self._lanes
            numbers = call.array("key_bits").load(at, self._lanes).to(np.uint32)
            keys |= (look_up(bits, self._n_words, numbers >> 5) >> (numbers & 31) & 1) << place
        return keys


def _bit(words: Pointer, number: Value) -> Value:
    return (words[number >> 5] >> (number & 31).to(np.uint32)) & 1
