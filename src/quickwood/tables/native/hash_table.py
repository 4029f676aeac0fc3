"""A hash table from text and numbers to category codes.

A *key* is a length and four words: a text's first 32 bytes padded with zeros, or a number's bits. Text of up
to 32 bytes is therefore hashed and compared with no branch on its length, which could not be predicted.
The rest of a longer text is hashed and compared in a loop, so a match is always exact.

Slots are probed in turn, and hold the numbers of entries. They are mostly empty, and of several seeds the
one with the fewest collisions is kept, so the first probe nearly always decides.
"""

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from quickwood.forest.arrays import EXACT_INTEGERS, offsets_of
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC
from quickwood.jit.values import Pointer, Value

HEAD_WORDS, HEAD_BYTES = 4, 32
NUMBER_LENGTH, NO_LENGTH = -1, -2  # In place of a text's length. Empty slots lead to an entry with none.
FEW_ENTRIES, MOST_SEEDS = 512, 16  # A table of so few gets more slots, and a choice of seeds.
FACTORS = (0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x05EBCA77C2B2AE63)

_ENTRY = np.dtype(
    [("words", np.int64, HEAD_WORDS), ("length", np.int64), ("text", np.int64), ("code", np.float64)]
)
_HEADER = np.dtype(
    [
        *((name, np.int64) for name in ("entries", "slots", "shift", "seed")),
        ("masks", np.uint8, 2 * HEAD_BYTES),  # Ones, then zeros: a window on them masks any length.
    ]
)


class HashTable:
    def __init__(self, codes: Mapping[Any, float]) -> None:
        texts = {it.encode(errors="surrogatepass"): code for it, code in codes.items() if isinstance(it, str)}
        numbers = {
            float(it) + 0.0: code
            for it, code in codes.items()
            if not isinstance(it, str | None) and abs(it) < EXACT_INTEGERS
        }
        lengths = np.array([len(text) for text in texts], np.int64)
        self._text = np.frombuffer(b"".join(texts) + bytes(HEAD_BYTES), np.uint8)
        self._entries = entries = np.zeros(1 + len(texts) + len(numbers), _ENTRY)
        entries["code"][1:] = [*texts.values(), *numbers.values()]
        entries["length"] = np.concatenate([[NO_LENGTH], lengths, np.full(len(numbers), NUMBER_LENGTH)])
        entries["text"][1 : 1 + len(texts)] = self._text.ctypes.data + offsets_of(lengths)[:-1]
        entries["words"][1 + len(texts) :, 0] = np.array(list(numbers), np.float64).view(np.int64)

        is_small = len(entries) <= FEW_ENTRIES
        n_bits = len(entries).bit_length() + (4 if is_small else 1)
        self._slots = np.zeros(2**n_bits, np.int32)
        masks = [255] * HEAD_BYTES + [0] * HEAD_BYTES
        self._header = np.array(
            (entries.ctypes.data, self._slots.ctypes.data, 64 - n_bits, 0, masks), _HEADER
        )
        self.address: int = self._header.ctypes.data
        self._fill(min(range(MOST_SEEDS), key=self._fill) if is_small else 0)

    def _fill(self, attempt: int) -> int:
        """Put every entry in a slot, and return how many collided."""
        self._slots[:] = 0
        self._header["seed"] = FACTORS[0] * (2 * attempt + 1) % 2**63
        return _filler()(self.address, len(self._entries))


@dataclass(frozen=True)
class Key:
    words: list[Value]
    length: Value
    text: Pointer | None = None  # None if the words hold it all.


class Prober:
    """Emits searches of the table at an address."""

    def __init__(self, kernel: Kernel, address: Value) -> None:
        self._kernel, header = kernel, kernel.pointer(address, _HEADER)
        self.entries = kernel.pointer(header.field("entries")[0], _ENTRY)
        self.slots = kernel.pointer(header.field("slots")[0], np.int32)
        self._shift, self._seed = header.field("shift")[0].to(np.uint64), header.field("seed")[0]
        self._masks = header.field("masks")

    def number_code(self, number: Value, if_unseen: Value) -> Value:
        zero, length = (self._kernel.constant(it, np.int64) for it in (0, NUMBER_LENGTH))
        bits = (number + 0.0).view(np.int64)  # The sum makes -0.0 into 0.0.
        return self._code_of(Key([bits, *[zero] * (HEAD_WORDS - 1)], length), if_unseen)

    def text_code(self, text: Pointer, length: Value, n_readable: Value, if_unseen: Value) -> Value:
        """`n_readable` bytes may be read from `text` on, which is at least its length."""
        kernel = self._kernel
        code, is_found = kernel.variable(if_unseen), kernel.variable(0, np.bool_)
        # Apart from the general search, the usual case has the registers to itself.
        with kernel.when(_usually((length <= HEAD_BYTES) & (n_readable >= HEAD_BYTES))):
            key = Key(self._head(text, length), length)
            entry = self.entries + self.slots[self.first_slot(key)]
            code.value, is_found.value = entry.field("code")[0], ~self._differs(entry, key)
        with kernel.when(~_usually(is_found.value)):
            code.value = self._code_of(self.text_key(text, length, n_readable), if_unseen)
        return code.value

    def text_key(self, text: Pointer, length: Value, n_readable: Value) -> Key:
        kernel, head = self._kernel, self._kernel.variable(text.address())
        with kernel.when(n_readable < HEAD_BYTES):
            copy = kernel.stack(HEAD_BYTES, np.uint8)
            copy[0] = kernel.constant(0, np.uint8, HEAD_BYTES)
            for at in kernel.range(length):
                copy[at] = text[at]
            head.value = copy.address()
        return Key(self._head(kernel.pointer(head.value), kernel.minimum(length, HEAD_BYTES)), length, text)

    def _head(self, text: Pointer, n_bytes: Value) -> list[Value]:
        words, masks = text.cast(np.int64), (self._masks + (HEAD_BYTES - n_bytes)).cast(np.int64)
        return [words[at] & masks[at] for at in range(HEAD_WORDS)]

    def first_slot(self, key: Key) -> Value:
        kernel = self._kernel
        terms = (word * factor for word, factor in zip(key.words, FACTORS, strict=True))
        total = kernel.variable(sum(terms, key.length))
        if key.text is not None:
            for at in kernel.range(HEAD_BYTES, key.length, 8):
                total.value = _folded(total.value) * FACTORS[1] + self._word(key.text, at, key.length)
        return ((_folded(total.value) * self._seed).to(np.uint64) >> self._shift).to(np.int64)

    def next_slot(self, slot: Value) -> Value:
        last = self._kernel.constant(-1, np.uint64) >> self._shift
        return (slot + 1) & last.to(np.int64)

    def _code_of(self, key: Key, if_unseen: Value) -> Value:
        kernel = self._kernel
        slot = kernel.variable(self.first_slot(key))

        def misses() -> Value:
            number = self.slots[slot.value]
            return self._differs(self.entries + number, key) & (number != 0)

        with kernel.loop(misses):
            slot.value = self.next_slot(slot.value)
        number = self.slots[slot.value]
        return kernel.where(number == 0, if_unseen, (self.entries + number).field("code")[0])

    def _differs(self, entry: Pointer, key: Key) -> Value:
        kernel = self._kernel
        difference = kernel.variable(entry.field("length")[0] ^ key.length)
        for at, word in enumerate(key.words):
            difference.value |= entry.field("words")[at] ^ word
        if key.text is not None:
            with kernel.when(key.length > HEAD_BYTES), kernel.when(difference.value == 0):
                known = kernel.pointer(entry.field("text")[0])
                for start in kernel.range(HEAD_BYTES, key.length, 8):
                    given = self._word(key.text, start, key.length)
                    difference.value |= self._word(known, start, key.length) ^ given
        return difference.value != 0

    def _word(self, text: Pointer, start: Value, length: Value) -> Value:
        """The last word overlaps the one before it, so as not to pass the end."""
        return (text + self._kernel.minimum(start, length - 8)).cast(np.int64)[0]


def _usually(condition: Value) -> Value:
    return condition.kernel.intrinsic("llvm.expect.i1", [condition, "i1 true"], np.bool_)


def _folded(word: Value) -> Value:
    """A product's high bits are its best mixed, and the next product would lose them."""
    return word ^ (word.to(np.uint64) >> 32).to(np.int64)


@cache
def _filler() -> Callable[[int, int], int]:
    kernel = Kernel("fill_hash_table", GENERIC)
    address, n_entries = kernel.argument(np.int64), kernel.argument(np.int64)
    table, n_collisions = Prober(kernel, address), kernel.variable(0)
    for number in kernel.range(1, n_entries):
        entry = table.entries + number
        words, length, text = entry.field("words"), entry.field("length")[0], entry.field("text")[0]
        with kernel.when(length >= 0):
            key = table.text_key(kernel.pointer(text), length, length + HEAD_BYTES)
            for at, word in enumerate(key.words):
                words[at] = word
        stored = Key([words[at] for at in range(HEAD_WORDS)], length, kernel.pointer(text))
        slot = kernel.variable(table.first_slot(stored))
        with kernel.loop(lambda: table.slots[slot.value] != 0):  # noqa: B023
            slot.value = table.next_slot(slot.value)
            n_collisions.value += 1
        table.slots[slot.value] = number.to(np.int32)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
    return prototype(compiler.load(kernel.finish(n_collisions.value)))
