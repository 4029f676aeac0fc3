"""Step 4: turn a tree's bit planes into bytes, and look up its leaves.

The rows come out shuffled, in the same way for every tree: `row_slot` says where each lands. Scalar leaves
are added there and then: by vectors, or by plain loads for a group of trees. Other leaves give their
payloads, which go to the reducer a few trees at a time.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_

import numpy as np

from quickwood.cpu.bitslice.circuits import Circuits
from quickwood.cpu.bitslice.wires import TILE_ROWS, vectors_per_wire
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.forest import Forest
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.jit import tables
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import masks_to_bytes, planes_to_bytes
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Pointer, Value

GROUP_TREES = 16  # Their payloads take 33 KB, within the L1 cache.
IN_MEMORY = 0
LOAD_ROWS = 16  # Their sums fill the registers of AVX2.
LOAD_GROUP_BYTES = 2**14  # Of the tables and codes that are read together, so that they stay in the L1 cache.

# Looking up one tree's leaves for a tile, tuned by timing.
LOAD_CYCLES = 400  # By a plain load for each row.
GATHER_CYCLES = 450  # By gathered vectors.
PERMUTE_CYCLES, TABLE_BYTES_PER_CYCLE = 30, 2.5  # By permuting 64-byte registers, which hold the table.


def table_capacities(code_bits: Array, target: Target, itemsize: int) -> Array:
    """Return the size of each tree's table in registers, or `IN_MEMORY`."""
    capacities = tables.register_capacities(target, itemsize)
    return np.array([*capacities, IN_MEMORY])[np.searchsorted(capacities, 1 << code_bits.astype(np.int64))]


def look_up_cycles(code_bits: Array, target: Target, itemsize: int) -> float:
    """Return what a tile's look-ups cost by permutes and, for large tables, gathered vectors."""
    capacity = table_capacities(code_bits, target, itemsize)
    permuting = (PERMUTE_CYCLES + capacity * itemsize / TABLE_BYTES_PER_CYCLE) * vectors_per_wire(target)
    return float(np.where(capacity == IN_MEMORY, GATHER_CYCLES, permuting).sum())


def prefers_loads(code_bits: Array, target: Target, itemsize: int) -> bool:
    """Plain loads were 7% faster than AVX2 for 64 or more leaves of float64, and slower for fewer."""
    return LOAD_CYCLES * len(code_bits) < look_up_cycles(code_bits, target, itemsize)


class Leaves:
    def __init__(
        self, forest: Forest, target: Target, circuits: Circuits, reducer: Reducer, tile_rows: int, blob: Blob
    ) -> None:
        self._tile_rows, self._is_in_order = tile_rows, tile_rows < TILE_ROWS
        self._stride = tile_rows + 16  # A line more than a tile, so that trees fall in different cache sets.
        self._circuits, self._reducer, self._n_outputs = circuits, reducer, forest.n_outputs
        entries = reducer.payloads if reducer.scalars is None else reducer.scalars
        self._dtype = entries.dtype
        capacity = table_capacities(circuits.code_bits, target, entries.itemsize)
        self._by_loads = reducer.scalars is not None and prefers_loads(
            circuits.code_bits, target, entries.itemsize
        )
        if self._by_loads:
            capacity[:] = IN_MEMORY
            self._lay_out_groups(forest, blob)
        self._capacities = np.unique(capacity).tolist()
        start = offsets_of(
            np.where(capacity == IN_MEMORY, 1 << circuits.code_bits.astype(np.int64), capacity)
        )
        table = np.zeros(start[-1], entries.dtype)
        table[start[owners_of(forest.trees.leaf_counts)] + circuits.leaf_code] = entries
        for size in set(self._capacities) - {IN_MEMORY}:
            places = start[:-1][capacity == size, None] + np.arange(size)
            table[places] = tables.pack_for_registers(target, table[places]).view(entries.dtype)

        order = tables.result_order(target, entries.itemsize).ravel()
        n_interleaved = 1 if self._is_in_order else 8  # Vectors of codes whose rows alternate.
        part, vector, byte = np.ix_(
            np.arange(0, self._tile_rows, n_interleaved * target.vector_bytes),
            np.arange(n_interleaved),
            np.sort(order) if self._by_loads else order,
        )
        blob.add(table_start=start, table_capacity=capacity.astype(np.int32), tables=table)
        blob.add(row_slot=np.argsort((part + n_interleaved * byte + vector).ravel()).astype(np.uint16))
        blob.reserve("code_bytes", self._tile_rows * -(-circuits.n_planes // 8), np.uint8)
        length = GROUP_TREES * self._stride if reducer.scalars is None else self._n_outputs * self._tile_rows
        blob.reserve("found", length, entries.dtype)

    def _lay_out_groups(self, forest: Forest, blob: Blob) -> None:
        """Divide each output's trees, in their order, into groups."""
        self._code_dtype = np.min_scalar_type((1 << self._circuits.n_planes) - 1)
        tree_bytes = (
            self._dtype.itemsize << self._circuits.n_planes
        ) + self._tile_rows * self._code_dtype.itemsize
        size, order = (
            max(LOAD_GROUP_BYTES // tree_bytes, 2),
            np.argsort(forest.trees.tree_output, kind="stable"),
        )
        outputs = forest.trees.tree_output[order]
        starts = np.flatnonzero((np.arange(len(order)) - np.searchsorted(outputs, outputs)) % size == 0)
        blob.add(n_groups=len(starts), group_start=np.append(starts, len(order)), group_trees=order)
        blob.reserve("group_codes", size * self._tile_rows, self._code_dtype)
        blob.reserve("group_tables", size, np.int64)

    def emit(self, call: Call, first_row: Value, n_rows: Value) -> None:
        """Run every tree on the tile whose comparisons are ready."""
        self._n_slots: Index = n_rows if self._is_in_order else self._tile_rows
        if self._reducer.scalars is None:
            self._reduce_in_groups(call, first_row, n_rows)
        else:
            self._add_scalars(call, first_row, n_rows)

    def _add_scalars(self, call: Call, first_row: Value, n_rows: Value) -> None:
        kernel, n_outputs, sums = call.kernel, self._n_outputs, call.array("found")
        results = call.results + first_row * n_outputs

        def place(row: Value, output: Value) -> Value:
            return output * self._tile_rows + call.array("row_slot")[row].to(np.int64)

        n_stale = kernel.where(n_rows < self._tile_rows, n_outputs * self._tile_rows, 0)
        for slot in kernel.range(0, n_stale, 16):
            sums[slot] = kernel.constant(0, sums.dtype, 16)  # Stale bits could be subnormals, which are slow.
        for row in kernel.range(n_rows):
            for output in kernel.range(n_outputs):
                sums[place(row, output)] = results[row * n_outputs + output]
        if self._by_loads:
            for group in kernel.range(call.number("n_groups")):
                self._add_by_loads(call, group, sums)
        else:
            for tree in kernel.range(call.number("n_trees")):
                self._run_tree(call, tree, sums + call.array("tree_output")[tree] * self._tile_rows, _add)
        for row in kernel.range(n_rows):
            for output in kernel.range(n_outputs):
                results[row * n_outputs + output] = sums[place(row, output)]

    def _add_by_loads(self, call: Call, group: Value, all_sums: Pointer) -> None:
        kernel, first = call.kernel, call.array("group_start")[group]
        trees, n_trees = call.array("group_trees") + first, call.array("group_start")[group + 1] - first
        for member in kernel.range(n_trees):
            call.array("group_tables")[member] = call.array("table_start")[trees[member]]
            for slot, code_bytes in self._codes(call, trees[member]):
                shifted = (byte.to(self._code_dtype) << 8 * at for at, byte in enumerate(code_bytes))
                code = reduce(or_, shifted)
                call.array("group_codes")[member * self._tile_rows + slot] = code
        sums = all_sums + call.array("tree_output")[trees[0]] * self._tile_rows
        for slot in kernel.range(0, self._n_slots, LOAD_ROWS):
            totals = [kernel.variable((sums + slot)[row]) for row in range(LOAD_ROWS)]
            for member in kernel.range(n_trees):
                table = call.array("tables") + call.array("group_tables")[member]
                codes = call.array("group_codes") + (member * self._tile_rows + slot)
                for row, total in enumerate(totals):
                    total.value += table[codes[row].to(np.int64)]
            for row, total in enumerate(totals):
                (sums + slot)[row] = total.value

    def _codes(self, call: Call, tree: Value) -> Iterator[tuple[Value, list[Value]]]:
        """Run a tree's circuit. Yield each vector of slots, as the first and the bytes of their codes."""
        n_planes, width = self._circuits.n_planes, call.kernel.target.vector_bytes
        self._circuits.emit(call, tree)
        places = [self._circuits.plane(call, tree, number) for number in range(n_planes)]
        if self._is_in_order:
            for slot in call.kernel.range(0, self._n_slots, width):
                bits = [place.cast(f"u{width // 8}")[slot // width] for place in places]
                yield slot, [masks_to_bytes(bits[lowest : lowest + 8]) for lowest in range(0, n_planes, 8)]
            return
        for word in call.kernel.range(0, self._tile_rows // 64, width // 8):
            planes = [place.load(word, width // 8) for place in places]
            code_bytes = [planes_to_bytes(planes[lowest : lowest + 8]) for lowest in range(0, n_planes, 8)]
            for vector, code in enumerate(zip(*code_bytes, strict=True)):
                yield 64 * word + vector * width, list(code)

    def _reduce_in_groups(self, call: Call, first_row: Value, n_rows: Value) -> None:
        kernel, payloads = call.kernel, call.array("found")

        def payload(tree: Value, row: Value) -> Value:
            return (payloads + call.array("row_slot")[row])[(tree - first_tree) * self._stride]

        for first_tree in kernel.range(0, call.number("n_trees"), GROUP_TREES):
            stop_tree = kernel.minimum(first_tree + GROUP_TREES, call.number("n_trees"))
            for tree in kernel.range(first_tree, stop_tree):
                self._run_tree(call, tree, payloads + (tree - first_tree) * self._stride, _keep)
            self._reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))

    def _run_tree(
        self, call: Call, tree: Value, slots: Pointer, take: Callable[[Pointer, Value], None]
    ) -> None:
        kernel, n_planes, width = call.kernel, self._circuits.n_planes, call.kernel.target.vector_bytes
        code_bytes = [
            call.array("code_bytes") + lowest // 8 * self._tile_rows for lowest in range(0, n_planes, 8)
        ]
        for slot, code in self._codes(call, tree):
            for byte, values in zip(code_bytes, code, strict=True):
                byte[slot] = values

        table = call.array("tables") + call.array("table_start")[tree]
        for capacity in self._capacities:
            with kernel.when((call.array("table_capacity")[tree] == capacity) | (len(self._capacities) == 1)):
                for slot in kernel.range(0, self._n_slots, width):
                    code = [byte.load(slot, width) for byte in code_bytes]
                    if capacity == IN_MEMORY:
                        found = tables.look_up_in_memory(table, code)
                    else:
                        found = tables.look_up_in_registers(table, capacity, code[0])
                    for vector, entries in enumerate(found):
                        take(slots + slot + vector * entries.lanes, entries)


def _add(sums: Pointer, leaves: Value) -> None:
    sums[0] = sums.load(0, leaves.lanes) + leaves


def _keep(payloads: Pointer, found: Value) -> None:
    payloads[0] = found
