"""Steps 1 and 2 for sparse rows: no column is copied, and only stored entries are compared.

A tile's entries are linked into a list for each column. Each of a feature's comparisons first gives the whole
tile the answer for an absent value. Then each entry of its list sets its own row's bit.
"""

from collections.abc import Iterator

import numpy as np

from quickwood.cpu.bitslice.comparisons import Comparisons
from quickwood.cpu.encode import Encoder
from quickwood.cpu.entries import absent_value, read_entries
from quickwood.cpu.program import Call
from quickwood.forest import Forest
from quickwood.jit.blob import Blob
from quickwood.jit.values import Index, Value


class EntryLists:
    """Entries are numbered from 1, so that 0 can end a list. The first list takes the unused columns."""

    def __init__(self, forest: Forest, encoder: Encoder, tile_rows: int, blob: Blob) -> None:
        self._encoder, self._absent, self._words = encoder, absent_value(forest), tile_rows // 64
        n_slots = len(forest.used_columns)
        entry = np.dtype([("next", np.int64), ("row", np.int32), ("value", encoder.input_dtype)], align=True)
        blob.add(n_slots=n_slots, most_entries=n_slots * tile_rows)
        blob.reserve("first_entries", n_slots + 1, np.int64)
        blob.reserve("entries", n_slots * tile_rows + 2, entry)  # Only the pages that are used take memory.

    def link(self, call: Call, first_row: Value, n_rows: Value) -> None:
        kernel, firsts, number = call.kernel, call.array("first_entries"), call.kernel.variable(1)
        for slot in kernel.range(call.number("n_slots") + 1):
            firsts[slot] = 0
        for row in kernel.range(n_rows):
            for slot, value in read_entries(call, first_row + row):
                # Only a matrix that hides duplicate entries could overfill the lists.
                is_kept = (slot >= 0) & (number.value <= call.number("most_entries"))
                first, entry = (
                    firsts + kernel.where(is_kept, slot + 1, 0),
                    call.array("entries") + number.value,
                )
                for name, field in (("next", first[0]), ("row", row.to(np.int32)), ("value", value)):
                    entry.field(name)[0] = field
                first[0] = number.value
                number.value += is_kept.to(np.int64)

    def compare(self, call: Call, comparisons: Comparisons, feature: Value) -> None:
        kernel, rule = call.kernel, call.array("feature_rule")[feature]

        def answers(raw: Value) -> Iterator[tuple[Index, Value]]:
            for wire, answer in comparisons.answers(call, feature, self._encoder.encode(call, raw, rule)):
                yield wire, answer.to(np.uint64)

        for wire, bit in answers(kernel.constant(self._absent, self._encoder.input_dtype)):
            call.array("wires")[wire] = (-bit).spread(self._words)
        number = kernel.variable(call.array("first_entries")[call.array("feature_slot")[feature] + 1])
        with kernel.loop(lambda: number.value != 0):
            entry = call.array("entries") + number.value
            number.value, row = entry.field("next")[0], entry.field("row")[0].to(np.uint64)
            words, place = call.array("wires") + (row >> 6), row & 63
            for wire, bit in answers(entry.field("value")[0]):
                words[wire] = words[wire] & ~(1 << place) | bit << place
