"""Tables of 1-, 4- or 8-byte entries, indexed by a vector of bytes.

A small table is held in registers: as planes of 32-bit words on AVX-512, and otherwise as planes of bytes.
Any other is read by loads. Results come out in the order that is cheapest for the target, which
`result_order` gives; it is the same for every size of table.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quickwood.jit.shuffles import (
    chain_byte_tables,
    interleave_order,
    load_byte_table,
    look_up,
    look_up_bytes,
)
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value


def register_capacities(target: Target, itemsize: int) -> tuple[int, ...]:
    """Return the sizes of table that are faster in registers than through loads."""
    if itemsize == 1:
        return (16, 32, 64, 128, 256)
    if target.is_avx512:
        return (32, 64, 128) if itemsize == 4 else (32, 64)
    if target.name == "neon":
        return (32, 64)
    return (16, 32, 64) if target.byte_table_entries else ()


def pack_for_registers(target: Target, tables: NDArray[Any]) -> NDArray[np.uint8]:
    """Lay out tables of shape (n_tables, capacity) for `look_up_in_registers`, one a row."""
    unit = np.dtype(np.uint32 if target.is_avx512 and tables.itemsize > 1 else np.uint8)
    planes = tables.view(unit).reshape(*tables.shape, tables.itemsize // unit.itemsize).transpose(0, 2, 1)
    planes = chain_byte_tables(target, planes) if unit.itemsize == 1 else planes
    return np.ascontiguousarray(planes).view(np.uint8).reshape(len(tables), tables.shape[1] * tables.itemsize)


def result_order(target: Target, itemsize: int) -> NDArray[np.int64]:
    """Return each result's lane of the indices, with a row for each vector. Entries of a byte keep theirs."""
    lanes = np.arange(target.vector_bytes)
    if target.is_avx512:
        vectors, unit = [lanes[byte::4] for byte in range(4)], 4
    elif target.byte_table_entries:
        vectors, unit = [lanes], 1
    else:
        return lanes.reshape(itemsize, -1)
    while unit < itemsize:
        picks = [interleave_order(len(vectors[0]), unit, 1, upper)[::2] for upper in (False, True)]
        vectors, unit = [vector[pick] for vector in vectors for pick in picks], 2 * unit
    return np.array(vectors)


def look_up_in_registers(table: Pointer, capacity: int, indices: Value) -> list[Value]:
    """Look up a vector of bytes in a packed table."""
    itemsize = table.dtype.itemsize
    if indices.kernel.target.is_avx512 and itemsize > 1:
        planes = [table.cast(np.uint32) + plane * capacity for plane in range(itemsize // 4)]
        words = [indices.view(np.uint32) >> 8 * byte for byte in range(4)]
        found = [[look_up(plane, capacity, word) for plane in planes] for word in words]
    else:
        planes = [table.cast(np.uint8) + plane * capacity for plane in range(itemsize)]
        found = [
            [look_up_bytes(load_byte_table(plane, capacity, is_chained=True), indices) for plane in planes]
        ]
    return [joined.view(table.dtype) for pieces in found for joined in _join(pieces)]


def look_up_in_memory(table: Pointer, index_bytes: list[Value]) -> list[Value]:
    """Look up indices, given as vectors of their bytes with the lowest first, in a plain array."""
    kernel, itemsize = table.kernel, table.dtype.itemsize
    results = []
    for lanes in result_order(kernel.target, itemsize):
        indices = kernel.constant(0, f"i{itemsize}")
        for place, digits in enumerate(index_bytes):
            indices |= digits.shuffle(lanes.tolist()).to(indices.dtype) << 8 * place
        results.append(table.gather(indices))
    return results


def _join(pieces: list[Value]) -> list[Value]:
    """Interleave vectors of the entries' lowest to highest parts into vectors of whole entries."""
    if len(pieces) == 1:
        return pieces
    lanes, unit = pieces[0].lanes, pieces[0].dtype.itemsize
    joined: list[Value] = []
    for upper in (False, True):
        order = interleave_order(lanes, unit, 1, upper)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        joined += _join([low.shuffle(order, high).view(f"u{2 * unit}") for low, high in pairs])
    return joined


def unpack(numbers: Pointer, count: int) -> list[Value]:
    """Return adjacent unsigned numbers as int64. Narrow ones share a load, as loads bound most kernels."""
    per_word = 4 // numbers.dtype.itemsize
    if per_word < 2 or count % per_word:
        return [numbers[at].to(np.int64) for at in range(count)]
    words = [numbers.cast(np.uint32)[at].to(np.int64) for at in range(count // per_word)]
    if per_word == 2:
        return [it for word in words for it in (word & 0xFFFF, (word >> 16).opaque())]
    # x86 can name the second byte of a register, and LLVM would shift the whole word again for the third.
    halves = [(word, (word >> 16).opaque()) for word in words]
    return [it for low, high in halves for it in (low & 255, low >> 8 & 255, high & 255, high >> 8)]
