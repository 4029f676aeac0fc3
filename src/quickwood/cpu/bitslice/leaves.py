"""Step 5: look up each row's leaves by their codes.

Scalar leaves are added there and then, a group of trees at a time: by vectors, or by a load for each row.
Other leaves give their payloads, which go to the reducer a few trees at a time.
"""

from functools import reduce
from operator import or_

import numpy as np

from quickwood.cpu.bitslice.codes import Codes
from quickwood.cpu.bitslice.groups import Group, Groups
from quickwood.cpu.bitslice.narrow import NarrowLeaves, takes_narrow_leaves
from quickwood.cpu.bitslice.tables import IN_MEMORY, Tables, table_capacities
from quickwood.cpu.costs import cycles_of
from quickwood.cpu.engine import Context
from quickwood.cpu.labels import LabelRule
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found
from quickwood.forest.arrays import Array
from quickwood.jit.shuffles import permute_entries
from quickwood.jit.tables import result_order, unpack
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

GROUP_TREES = 16  # Their payloads take 33 KB, within the L1 cache.
LOADED_LEAF = "bitslice: loaded leaf"
LOAD_ROWS = 16  # Their sums fill the registers of AVX2.
GROUP_BYTES = 2**14  # Of the tables and codes that are read together, so that they stay in the L1 cache.


def look_up_work(code_bits: Array, target: Target, itemsize: int, may_load: bool) -> dict[str, float]:
    """Count a row's look-ups, by the cheaper method if there are two."""
    capacity = table_capacities(code_bits, target, itemsize)
    entries_at_once = permute_entries(target, 4) if target.is_avx512 else target.byte_table_entries
    by_vectors = {
        "bitslice: vector of leaves": np.count_nonzero(capacity) * itemsize / target.vector_bytes,
        "bitslice: table shuffle": capacity.sum() / max(entries_at_once, 1) * itemsize / target.vector_bytes,
        "bitslice: gathered leaf": float(np.sum(capacity == IN_MEMORY)),
    }
    methods = [by_vectors, {LOADED_LEAF: float(len(code_bits))}][: 1 + may_load]
    return min(methods, key=lambda counts: cycles_of(counts, target))


class ScalarLeaves:
    def __init__(self, context: Context, codes: Codes, values: Array) -> None:
        forest, target, blob, tile_rows = context.splits.forest, context.target, context.blob, codes.tile_rows
        self._codes, self._n_outputs = codes, forest.n_outputs
        self._by_loads = LOADED_LEAF in look_up_work(
            codes.circuits.code_bits, target, values.itemsize, may_load=True
        )
        self._code_dtype = np.min_scalar_type((1 << codes.circuits.n_planes) - 1)
        self._tree_bytes = tile_rows * self._code_dtype.itemsize  # Of its codes.
        table_bytes = values.itemsize << codes.circuits.n_planes
        groups = Groups(forest.trees, max(GROUP_BYTES // (table_bytes + self._tree_bytes), 2), blob)
        self._tables = Tables(
            "leaves", values, forest.trees, codes, groups.order, None if self._by_loads else target, blob
        )
        order = result_order(target, values.itemsize).ravel()
        blob.add(row_slot=codes.row_slots(np.sort(order) if self._by_loads else order))
        blob.reserve("sums", self._n_outputs * tile_rows, values.dtype)

        self._narrow, n_kept = None, groups.size
        if takes_narrow_leaves(context, codes) and (rule := LabelRule.of(forest)):
            plain = (
                self._tables
                if self._by_loads
                else Tables("plain", values, forest.trees, codes, groups.order, None, blob)
            )
            self._narrow, n_kept = NarrowLeaves(context, rule, codes, groups, plain), forest.n_trees
        blob.reserve("codes", n_kept * self._tree_bytes, np.uint8)

    def emit(self, call: Call, first_row: Value, n_rows: Value) -> None:
        """Run every tree on the tile whose comparisons are ready."""
        kernel, n_outputs, tile_rows = call.kernel, self._n_outputs, self._codes.tile_rows
        sums, results = call.array("sums"), call.results + first_row * n_outputs
        is_narrow = call.gives_labels & (self._narrow is not None)

        def place(row: Value, output: Value) -> Value:
            return output * tile_rows + call.array("row_slot")[row].to(np.int64)

        # Spare slots are cleared too: stale bits could be subnormals, which are slow.
        for slot in kernel.range(
            0, kernel.where(is_narrow | (n_rows < tile_rows), n_outputs * tile_rows, 0), 16
        ):
            sums[slot] = kernel.constant(0, sums.dtype, 16)
        n_exact = kernel.where(is_narrow, 0, n_rows)
        for row in kernel.range(n_exact):
            for output in kernel.range(n_outputs):
                sums[place(row, output)] = results[row * n_outputs + output]
        for number in kernel.range(call.number("n_groups")):
            group = Groups.at(call, number)
            codes = call.array("codes") + kernel.where(is_narrow, group.first * tile_rows, 0)
            for member in kernel.range(group.n_trees):
                self._make_codes(call, group.trees[member], codes + member * self._tree_bytes, n_rows)
            with kernel.when(~is_narrow):
                self._add(call, group, codes, sums + group.output * tile_rows, n_rows)
            if self._narrow:
                with kernel.when(is_narrow):
                    self._narrow.add(call, group, codes, sums + group.output * tile_rows, n_rows)
        for row in kernel.range(n_exact):
            for output in kernel.range(n_outputs):
                results[row * n_outputs + output] = sums[place(row, output)]
        if self._narrow:
            with kernel.when(is_narrow):
                self._narrow.settle(call, call.array("codes"), sums, results, n_rows)

    def _make_codes(self, call: Call, tree: Value, codes: Pointer, n_rows: Value) -> None:
        if not self._by_loads:
            _store_bytes(call, self._codes, tree, codes, n_rows)
            return
        for slot, code in self._codes.of_tree(call, tree, n_rows):
            shifted = (byte.to(self._code_dtype) << 8 * at for at, byte in enumerate(code))
            codes.cast(self._code_dtype)[slot] = reduce(or_, shifted)

    def _add(self, call: Call, group: Group, codes: Pointer, sums: Pointer, n_rows: Value) -> None:
        if self._by_loads:
            for slot in call.kernel.range(0, self._codes.n_slots(n_rows), LOAD_ROWS):

                def read(member: Value, slot: Value = slot) -> list[Value]:
                    own = (codes + member * self._tree_bytes).cast(self._code_dtype)
                    return unpack(own + slot, LOAD_ROWS)

                self._tables.add_by_loads(call, group, read, [sums + slot + row for row in range(LOAD_ROWS)])
            return
        for member in call.kernel.range(group.n_trees):
            own = codes + member * self._tree_bytes
            for slot, leaves in self._tables.look_up(call, group.first + member, own, n_rows):
                sums[slot] = sums.load(slot, leaves.lanes) + leaves


class PayloadLeaves:
    def __init__(self, context: Context, codes: Codes) -> None:
        target, blob, self._reducer, self._codes = context.target, context.blob, context.reducer, codes
        trees = context.splits.trees
        self._stride = codes.tile_rows + 16  # A line more, so that trees fall in different cache sets.
        self._tables = Tables(
            "payloads", self._reducer.payloads, trees, codes, np.arange(trees.n_trees), target, blob
        )
        blob.add(row_slot=codes.row_slots(result_order(target, self._reducer.payloads.itemsize).ravel()))
        blob.reserve("codes", codes.tile_rows * codes.n_bytes, np.uint8)
        blob.reserve("found", GROUP_TREES * self._stride, self._reducer.payloads.dtype)

    def emit(self, call: Call, first_row: Value, n_rows: Value) -> None:
        kernel, codes, payloads = call.kernel, call.array("codes"), call.array("found")

        def payload(tree: Value, row: Value) -> Value:
            return (payloads + call.array("row_slot")[row])[(tree - first_tree) * self._stride]

        for first_tree in kernel.range(0, call.number("n_trees"), GROUP_TREES):
            stop_tree = kernel.minimum(first_tree + GROUP_TREES, call.number("n_trees"))
            for tree in kernel.range(first_tree, stop_tree):
                _store_bytes(call, self._codes, tree, codes, n_rows)
                for slot, found in self._tables.look_up(call, tree, codes, n_rows):
                    (payloads + (tree - first_tree) * self._stride)[slot] = found
            self._reducer.reduce(call, Found(first_tree, stop_tree, first_row, n_rows, payload))


def _store_bytes(call: Call, codes: Codes, tree: Value, area: Pointer, n_rows: Value) -> None:
    for slot, code in codes.of_tree(call, tree, n_rows):
        for at, byte in enumerate(code):
            area[slot + at * codes.tile_rows] = byte
