"""Step 3: from a key to a leaf.

An entry has a table for each tree that has paths in it, and the key is the index. The paper hashes all tables
into one, behind a Bloom filter, and checks a byte of the entry's number, which a false match can pass. An
index needs none of that, and is certain.

Results are packed, as in the paper's section 5. A *slot* holds its leaf's position among the table's few
leaves, in just the bits that this table needs: three, for a subtree of eight leaves. The slots then depend
only on the table's `Shape`, so tables of one shape share them. For a split A whose left child is a split B:

    key (B, A)   00  01  10  11        results of one such table   leaf 5  leaf 6  leaf 7
    slot          0   2   1   2        results of another          leaf 9  leaf 10 leaf 11

A result is the leaf's payload plus one. Zero follows the results of a table with gaps, and means no leaf.
"""

from collections.abc import Sequence

import numpy as np

from quickwood.cpu.bolt.paths import Shape, Subtree
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit.blob import Blob, least_width
from quickwood.jit.values import Pointer, Value

SLOT_WORD = np.dtype(np.uint32)  # A slot is read within one, from the byte in which it starts.


def slot_bits(shape: Shape) -> int:
    return (len(shape.patterns) + shape.has_gaps - 1).bit_length()


def table_bytes(shape: Shape) -> int:
    return -(-(slot_bits(shape) << shape.key_bits) // 8)


def pack_slots(shape: Shape) -> Array:
    slots = np.full((2,) * shape.key_bits, len(shape.patterns))
    axes = range(shape.key_bits)[::-1]
    for position, (tested, required) in enumerate(shape.patterns):
        slots[tuple(required >> bit & 1 if tested >> bit & 1 else slice(None) for bit in axes)] = position
    return np.packbits(slots.reshape(-1, 1) >> np.arange(slot_bits(shape)) & 1, bitorder="little")


class Tables:
    def __init__(self, subtrees: Sequence[Subtree], payloads: Array, blob: Blob) -> None:
        shapes = dict.fromkeys(subtree.shape for subtree in subtrees)
        starts = dict(zip(shapes, offsets_of(np.array([*map(table_bytes, shapes)])).tolist(), strict=False))
        leaves = [subtree.leaves + [-1] * subtree.shape.has_gaps for subtree in subtrees]
        results = np.append(payloads.astype(np.int64) + 1, 0)[[leaf for own in leaves for leaf in own]]
        numbers = {
            "table_tree": [subtree.tree for subtree in subtrees],
            "table_start": [starts[subtree.shape] for subtree in subtrees],
            "slot_bits": [slot_bits(subtree.shape) for subtree in subtrees],
            "result_start": offsets_of(np.array([*map(len, leaves)])),
            "results": results,
        }
        self.arrays = {name: least_width(np.array(values, np.int64)) for name, values in numbers.items()}
        self.arrays["slots"] = np.concatenate(
            [*map(pack_slots, shapes), np.zeros(SLOT_WORD.itemsize, np.uint8)]
        )
        self.result_dtype = self.arrays["results"].dtype
        blob.add(**self.arrays)

    def look_up(
        self, call: Call, table: Value, rows: Value, keys: Pointer, found: Pointer, n_rows: Value
    ) -> None:
        """Write the result of each row whose bit is set in `rows`. `found` has `n_rows` for each tree."""
        kernel, width = call.kernel, call.array("slot_bits")[table].to(np.int64)
        slots = call.array("slots") + call.array("table_start")[table]
        results = call.array("results") + call.array("result_start")[table]
        places = found + call.array("table_tree")[table].to(np.int64) * n_rows
        nowhere = kernel.stack(1, self.result_dtype).address().opaque()
        for row in kernel.set_bits(rows):
            bit = keys[row].to(np.int64) * width
            word = (slots + (bit >> 3)).cast(SLOT_WORD)[0].to(np.int64)
            result = results[word >> (bit & 7) & (1 << width) - 1]
            # A gap must not erase what another entry, perhaps on another core, found for this tree.
            # If LLVM saw where the address comes from, it would branch around the store.
            place = kernel.where(result != 0, (places + row).address(), nowhere).opaque()
            kernel.pointer(place, self.result_dtype)[0] = result
