"""Each tree's leaves, listed by code, and read either by vectors or by a load for each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from quickwood.cpu.bitslice.codes import Codes
from quickwood.cpu.bitslice.groups import Group
from quickwood.cpu.program import Call
from quickwood.forest import Trees
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.jit import tables
from quickwood.jit.blob import LINE_BYTES, Blob
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

IN_MEMORY = 0


def table_capacities(code_bits: Array, target: Target, itemsize: int) -> Array:
    """Return the size of each tree's table in registers, or `IN_MEMORY`."""
    capacities = tables.register_capacities(target, itemsize)
    return np.array([*capacities, IN_MEMORY])[np.searchsorted(capacities, 1 << code_bits.astype(np.int64))]


class Tables:
    """`entries` has a number for each leaf. Without a `target`, the tables are plain arrays.

    A kernel names a tree by its position in `order`.
    """

    def __init__(
        self,
        name: str,
        entries: Array,
        trees: Trees,
        codes: Codes,
        order: Array,
        target: Target | None,
        blob: Blob,
    ) -> None:
        self._name, self._codes, circuits = name, codes, codes.circuits
        capacity = np.full(trees.n_trees, IN_MEMORY)
        if target:
            capacity = table_capacities(circuits.code_bits, target, entries.itemsize)
        self._capacities = np.unique(capacity).tolist()
        start = offsets_of(
            np.where(capacity == IN_MEMORY, 1 << circuits.code_bits.astype(np.int64), capacity)
        )
        table = np.zeros(start[-1] + LINE_BYTES // entries.itemsize, entries.dtype)  # Whole vectors are read.
        table[start[owners_of(trees.leaf_counts)] + circuits.leaf_code] = entries
        for size in set(self._capacities) - {IN_MEMORY}:
            assert target
            places = start[:-1][capacity == size, None] + np.arange(size)
            table[places] = tables.pack_for_registers(target, table[places]).view(entries.dtype)
        blob.add(**{name: table, f"{name}_start": start[order], f"{name}_capacity": capacity[order]})

    def _at(self, call: Call, tree: Value) -> Pointer:
        return call.array(self._name) + call.array(f"{self._name}_start")[tree]

    def look_up(
        self, call: Call, tree: Value, codes: Pointer, n_rows: Value
    ) -> Iterator[tuple[Value, Value]]:
        """Yield vectors of entries, each after its first slot. `codes` has a tile for each of their bytes."""
        kernel, width = call.kernel, call.kernel.target.vector_bytes
        table = replace(self._at(call, tree), read_only=False)  # Or LLVM loads it all first, and spills it.
        for capacity in self._capacities:
            is_its_size = call.array(f"{self._name}_capacity")[tree] == capacity
            with kernel.when(is_its_size | (len(self._capacities) == 1)):
                for slot in kernel.range(0, self._codes.n_slots(n_rows), width):
                    code = [
                        codes.load(slot + byte * self._codes.tile_rows, width)
                        for byte in range(self._codes.n_bytes)
                    ]
                    if capacity == IN_MEMORY:
                        found = tables.look_up_in_memory(table, code)
                    else:
                        found = tables.look_up_in_registers(table, capacity, code[0])
                    for vector, entries in enumerate(found):
                        yield slot + vector * entries.lanes, entries

    def add_by_loads(
        self, call: Call, group: Group, codes: Callable[[Value], Sequence[Value]], sums: Sequence[Pointer]
    ) -> None:
        """Add a group's leaves to a few rows' sums. `codes` gives those rows' codes in one of its trees."""
        totals = [call.kernel.variable(place[0]) for place in sums]
        for member in call.kernel.range(group.n_trees):
            table = self._at(call, group.first + member)
            for code, total in zip(codes(member), totals, strict=True):
                total.value += table[code.to(np.int64)]
        for place, total in zip(sums, totals, strict=True):
            place[0] = total.value
