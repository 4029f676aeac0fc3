"""Step 3: from a tree's test wires to the planes of the code that names each row's leaf.

A shallow, well-filled tree is run as a *complete* one, as in the package's example. Plane d is the test at
depth d, which the planes above it pick from that level's wires, as a multiplexer does. That needs no stores,
and the code is the path itself.

Any other tree is run as *gates*, one for each split. Number the leaves from left to right, and give the split
between leaves i - 1 and i the wire w[i], "the row's leaf is i or later". If the leaves under the split are
those from a to b - 1, then `w[i] = w[b] | (w[a] & test)`: the row is already past them, or it is among them
and goes right. These two are the gate's `high` and `low`. Each is an ancestor's wire, all ones for the first
leaf, or all zeros past the last. XOR each w[i] into the plane that i's trailing zeros number, and the planes
are the Gray code of the leaf's number. The package's example, as gates:

    row's leaf                      0  1  2  3
    w[2] = zeros | (ones & A)       0  0  1  1
    w[1] = w[2]  | (ones & B)       0  1  1  1
    w[3] = zeros | (w[2] & C)       0  0  0  1
    plane 0 = w[1] ^ w[3]           0  1  1  0
    plane 1 = w[2]                  0  0  1  1
    code                            0  1  3  2

In a forest of symmetric trees, each level's one test is its plane, unless ranks have two levels.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from quickwood.cpu.bitslice.wires import ONES, ZEROS, Wires, gates
from quickwood.cpu.program import Call
from quickwood.forest import Trees
from quickwood.forest.arrays import Array, offsets_of, owners_of, ranges
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import select_bits
from quickwood.jit.values import Pointer, Value

BLOCK = 8  # Gates are padded to blocks of this many, whose three lowest planes have a fixed pattern.
MOST_COMPLETE_DEPTH = 8
NEAR_LEAVES = 256  # A large tree's gates run in stretches of this many, whose wires stay in the L1 cache.

# For a tile, tuned by timing.
SYMMETRIC_LEVEL_CYCLES = 2.0
GATED_TREE_CYCLES, GATE_CYCLES, TWO_LEVEL_GATE_CYCLES = 30, 4.5, 7.0
COMPLETE_LEAF_CYCLES = 1.5  # For each real leaf, beside one cycle for each leaf of the padded tree.


@dataclass(frozen=True, eq=False)
class Forms:
    """Which trees are run as complete ones, all to one depth, and what the circuits then cost for a tile."""

    depth: int
    is_complete: Array
    n_gates: Array  # By tree, with its padding.
    cycles: float


def choose_forms(trees: Trees, two_level: bool) -> Forms:
    """Only a gate can take a test of three wires."""
    if trees.is_symmetric and not two_level:
        no_gates = np.zeros(trees.n_trees, np.int64)
        cycles = SYMMETRIC_LEVEL_CYCLES * trees.n_trees * trees.max_depth
        return Forms(trees.max_depth, no_gates == 0, no_gates, cycles)
    n_gates = BLOCK * -(-(trees.leaf_counts - 1) // BLOCK)
    gate_cycles = GATED_TREE_CYCLES + (TWO_LEVEL_GATE_CYCLES if two_level else GATE_CYCLES) * n_gates
    best = Forms(0, np.zeros(trees.n_trees, bool), n_gates, float(gate_cycles.sum()))
    for depth in () if two_level else range(1, MOST_COMPLETE_DEPTH + 1):
        complete_cycles = 2**depth + COMPLETE_LEAF_CYCLES * trees.leaf_counts
        is_complete = (trees.tree_depths <= depth) & (complete_cycles < gate_cycles)
        if (total := float(np.where(is_complete, complete_cycles, gate_cycles).sum())) < best.cycles:
            best = Forms(depth, is_complete, n_gates * ~is_complete, total)
    return best


def circuits_of(trees: Trees, wires: Wires, two_level: bool) -> "Circuits":
    if trees.is_symmetric and not two_level:
        return LevelCircuits(trees, wires)
    return NodeCircuits(trees, wires, choose_forms(trees, two_level))


class Circuits(ABC):
    leaf_code: Array  # Below 2 to its tree's `code_bits`.
    code_bits: Array

    @property
    def n_planes(self) -> int:
        return max(int(self.code_bits.max(initial=0)), 1)

    @abstractmethod
    def store(self, node_wires: Array, blob: Blob) -> None: ...

    @abstractmethod
    def emit(self, call: Call, tree: Value) -> None:
        """Make the tree's planes."""

    @abstractmethod
    def plane(self, call: Call, tree: Value, number: int) -> Pointer: ...


class LevelCircuits(Circuits):
    """The code is the leaf's number, so the deepest test is the lowest plane."""

    def __init__(self, trees: Trees, wires: Wires) -> None:
        self._trees, self._wires, self.code_bits = trees, wires, trees.tree_depths
        self.leaf_code = ranges(np.zeros(trees.n_trees, np.int64), trees.leaf_counts)

    def store(self, node_wires: Array, blob: Blob) -> None:
        level = self.code_bits[:, None] - 1 - np.arange(self.n_planes)
        tests = np.where(level < 0, ZEROS, node_wires[self._trees.roots[:, None] + level.clip(min=0), 0])
        blob.add(tests=self._wires.positions(tests))

    def emit(self, call: Call, tree: Value) -> None:
        pass

    def plane(self, call: Call, tree: Value, number: int) -> Pointer:
        return call.array("wires") + call.array("tests")[tree * self.n_planes + number]


class NodeCircuits(Circuits):
    def __init__(self, trees: Trees, wires: Wires, forms: Forms) -> None:
        self._trees, self._wires = trees, wires
        self._depth, self._is_complete, self._n_gates = forms.depth, forms.is_complete, forms.n_gates
        self._first_wire = wires.count - 1  # Split i's wire is i after this; each tree in turn uses them.
        wires.take(int(self._n_gates.max(initial=0)))
        self.code_bits = np.where(self._is_complete, trees.tree_depths, np.frexp(trees.leaf_counts - 1)[1])

        self._path = np.zeros(trees.n_nodes, np.int32)  # Bit d is set if the path goes right at depth d.
        for depth, splits in enumerate(trees.levels[: self._depth]):
            self._path[splits + 1] = self._path[splits]
            self._path[trees.right[splits]] = self._path[splits] | 1 << depth
        self._leaf_number = trees.first_leaf - trees.first_leaf[trees.roots][trees.tree_of_node]
        gray = self._leaf_number ^ (self._leaf_number >> 1)
        self.leaf_code = np.where(self._is_complete[trees.tree_of_node], self._path, gray)[trees.is_leaf]

    def store(self, node_wires: Array, blob: Blob) -> None:
        trees, is_complete = self._trees, self._is_complete
        in_complete = is_complete[trees.tree_of_node]
        test_start = offsets_of(is_complete.astype(np.int64) << self._depth)
        tests = np.full(test_start[-1], ZEROS)
        nodes = np.flatnonzero(in_complete & ~trees.is_leaf)
        tests[test_start[trees.tree_of_node[nodes]] + (1 << trees.depth[nodes]) + self._path[nodes]] = (
            node_wires[nodes, 0]
        )
        self._n_fields = 3 + node_wires.shape[1]
        blob.add(test_start=test_start, tests=self._wires.positions(tests))
        blob.add(
            gate_start=offsets_of(self._n_gates),
            gates=self._wires.positions(self._gates(node_wires, in_complete)),
        )
        blob.add(first_tree_wire=self._first_wire)
        blob.reserve("planes", (self.n_planes + 4) * self._wires.words, np.uint64)

    def _gates(self, node_wires: Array, in_complete: Array) -> Array:
        """Return each tree's gates, a level after another, so that neighbours do not wait for each other."""
        trees = self._trees
        out = (self._first_wire + self._leaf_number[trees.right]).astype(np.int32)
        low, high = np.full(trees.n_nodes, ONES, np.int32), np.full(trees.n_nodes, ZEROS, np.int32)
        for splits in trees.levels:
            left, right = splits + 1, trees.right[splits]
            low[left], high[left] = low[splits], out[splits]
            low[right], high[right] = out[splits], high[splits]
        nodes = np.concatenate([np.zeros(0, np.int32), *trees.levels])
        nodes = nodes[~in_complete[nodes]]
        nodes = nodes[np.lexsort((self._leaf_number[nodes] // NEAR_LEAVES, trees.tree_of_node[nodes]))]
        start = offsets_of(self._n_gates)
        number = np.arange(start[-1]) - start[owners_of(self._n_gates)] + 1
        all_gates = gates((self._first_wire + number).astype(np.int32), *[ZEROS] * (self._n_fields - 1))
        real = ranges(start[:-1], np.where(self._is_complete, 0, trees.leaf_counts - 1))
        all_gates[real] = gates(out[nodes], high[nodes], low[nodes], *node_wires[nodes].T)
        return all_gates

    def plane(self, call: Call, tree: Value, number: int) -> Pointer:
        return call.array("planes") + number * self._wires.words

    def emit(self, call: Call, tree: Value) -> None:
        kernel, test_start = call.kernel, call.array("test_start")
        is_complete = test_start[tree + 1] > test_start[tree]
        if self._is_complete.any():
            with kernel.when(is_complete | bool(self._is_complete.all())):
                self._emit_complete(call, call.array("tests") + test_start[tree])
        if not self._is_complete.all():
            with kernel.when(~is_complete | (not self._is_complete.any())):
                self._emit_gates(call, call.array("gate_start")[tree], call.array("gate_start")[tree + 1])

    def _emit_complete(self, call: Call, tests: Pointer) -> None:
        lanes = min(call.kernel.target.vector_bytes // 8, self._wires.words)
        tests = replace(tests, read_only=False)  # Or LLVM loads them all before the loop, and spills them.
        for word in call.kernel.range(0, self._wires.words, lanes):
            planes: list[Value] = []
            for depth in range(self.n_planes):
                if depth < self._depth:
                    planes.append(_multiplex(call.array("wires") + word, tests + 2**depth, planes, lanes))
                call.array("planes")[depth * self._wires.words + word] = (
                    planes[-1] if depth < self._depth else planes[0] & 0
                )

    def _emit_gates(self, call: Call, first: Value, stop: Value) -> None:
        kernel, wires, planes = call.kernel, call.array("wires"), call.array("planes")
        for gate in kernel.range(first, stop, BLOCK):
            block = call.array("gates") + self._n_fields * gate
            for i in range(BLOCK):
                self._wires.run_gate(wires, block + self._n_fields * i, self._n_fields)
        zeros = kernel.constant(0, np.uint64, self._wires.words)
        lowest = [kernel.variable(zeros) for _ in range(3)]
        for plane in range(3, self.n_planes):
            planes[plane * self._wires.words] = zeros
        for before in kernel.range(0, stop - first, BLOCK):
            block = wires + (before + call.number("first_tree_wire")) * self._wires.words
            for i in range(1, BLOCK):
                lowest[(i & -i).bit_length() - 1].value ^= block.load(
                    i * self._wires.words, self._wires.words
                )
            last = before + BLOCK
            position = last.trailing_zeros() * self._wires.words
            planes[position] = planes.load(position, self._wires.words) ^ block.load(
                BLOCK * self._wires.words, self._wires.words
            )
        for plane, bits in enumerate(lowest):
            planes[plane * self._wires.words] = bits.value


def _multiplex(wires: Pointer, tests: Pointer, planes: list[Value], lanes: int) -> Value:
    """Return, for each row, its bit of the test that the planes number."""
    if not planes:
        return wires.load(tests[0], lanes)
    *lower, top = planes
    left, right = (
        _multiplex(wires, tests, lower, lanes),
        _multiplex(wires, tests + 2 ** len(lower), lower, lanes),
    )
    return select_bits(top, right, left)
