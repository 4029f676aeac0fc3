"""Step 3: from a tree's test wires to the planes of the code that names each row's leaf.

A shallow, well-filled tree is run as a *complete* one, as in the package's example. Plane d is the test at
depth d, which the planes above it pick from that level's wires, as a multiplexer does. That needs no stores,
and the code is the path itself.

Any other tree is run as *gates*, one for each split. Number the leaves from left to right, and let split i be
the one between leaves i - 1 and i. A row that gets as far as leaf i - 1 passes it if it goes right at split
i, or at any split above that has split i on its left. So `passes[i] = passes[above] | test`, with the nearest
such split. The row's leaf is i or later, `w[i]`, if it passes every leaf before. XOR each w[i] into the plane
that i's trailing zeros number, and the planes are the Gray code of the leaf's number. The package's example:

    row's leaf                      0  1  2  3
    passes[3] = C                   0  1  0  1
    passes[2] = A                   0  0  1  1
    passes[1] = passes[2] | B       0  1  1  1
    w[1] = passes[1]                0  1  1  1
    w[2] = w[1] & passes[2]         0  0  1  1
    w[3] = w[2] & passes[3]         0  0  0  1
    plane 0 = w[1] ^ w[3]           0  1  1  0
    plane 1 = w[2]                  0  0  1  1
    code                            0  1  3  2

Gates run from right to left, so `passes` needs only a stack, with a wire for each left turn on a path. No w
is made either: plane 0 is `passes[1] & ~(passes[2] & passes[3])`, built from the right by Horner's rule.

In a forest of symmetric trees, each level's one test is its plane, unless ranks have two levels.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from quickwood.cpu.bitslice.wires import ZEROS, Wires, gates
from quickwood.cpu.program import Call
from quickwood.forest import Trees
from quickwood.forest.arrays import Array, offsets_of, ranges
from quickwood.jit.blob import Blob
from quickwood.jit.shuffles import select_bits
from quickwood.jit.tables import unpack
from quickwood.jit.values import Pointer, Value

BLOCK, BLOCK_PLANES = 8, 3  # Gates are padded to whole blocks, whose lowest planes have a fixed pattern.
MOST_COMPLETE_DEPTH = 8
# Without AVX-512, an input takes three instructions; or two, given a mask for each path through these levels.
PATH_LEVELS = 3

# A gate, and a tree's loops over its gates, in the inputs of a multiplexer that take as long.
GATE_INPUTS, GATED_TREE_INPUTS = 2.4, 12


@dataclass(frozen=True, eq=False)
class Forms:
    """Which trees are run as complete ones, all to one depth."""

    depth: int
    is_complete: Array
    n_gates: Array  # By tree, with its padding.
    is_symmetric: bool = False

    @property
    def n_multiplexed(self) -> int:
        return 0 if self.is_symmetric else int(self.is_complete.sum()) << self.depth

    def code_bits(self, trees: Trees) -> Array:
        return np.where(self.is_complete, trees.tree_depths, np.frexp(trees.leaf_counts - 1)[1])


def choose_forms(trees: Trees, two_level: bool) -> Forms:
    """Only a gate can take a test of three wires."""
    no_trees = np.zeros(trees.n_trees, bool)
    if trees.is_symmetric and not two_level:
        return Forms(trees.max_depth, ~no_trees, no_trees.astype(np.int64), is_symmetric=True)
    n_gates = BLOCK * -(-(trees.leaf_counts - 1) // BLOCK)
    as_gates = GATED_TREE_INPUTS + GATE_INPUTS * n_gates
    choices = [Forms(0, no_trees, n_gates)]
    for depth in () if two_level else range(1, MOST_COMPLETE_DEPTH + 1):
        is_complete = (trees.tree_depths <= depth) & (2**depth < as_gates)
        choices.append(Forms(depth, is_complete, n_gates * ~is_complete))
    return min(choices, key=lambda forms: forms.n_multiplexed + as_gates[~forms.is_complete].sum())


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
        self._n_turns = np.zeros(trees.n_nodes, np.int32)  # To the left, on the way to each node.
        for level in trees.levels:
            splits = level[~self._is_complete[trees.tree_of_node[level]]]
            self._n_turns[splits + 1] = self._n_turns[splits] + 1
            self._n_turns[trees.right[splits]] = self._n_turns[splits]
        self._stack = wires.take(int(self._n_turns.max(initial=0)) + 1)
        self.code_bits = forms.code_bits(trees)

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
        blob.add(test_start=test_start, tests=self._wires.positions(tests))

        # A gate is its place in the stack and its test. Padding comes first, and lets no row pass.
        self._n_fields, gate_start = 1 + node_wires.shape[1], offsets_of(self._n_gates)
        all_gates = np.full((gate_start[-1], self._n_fields), ZEROS, np.int32)
        all_gates[:, 0] = self._stack[0]
        nodes = np.flatnonzero(~in_complete & ~trees.is_leaf)
        places = gate_start[trees.tree_of_node[nodes] + 1] - self._leaf_number[trees.right[nodes]]
        all_gates[places] = gates(self._stack[self._n_turns[nodes]], *node_wires[nodes].T)
        blob.add(gate_start=gate_start, gates=self._wires.positions(all_gates))
        blob.add(stack=int(self._stack[0]) * self._wires.words)
        blob.reserve("planes", (self.n_planes + 4) * self._wires.words, np.uint64)
        blob.reserve(
            "block_passes", int(self._n_gates.max(initial=0)) // BLOCK * self._wires.words, np.uint64
        )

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
            wires = (call.array("wires") + word).opaque()
            planes: list[Value] = []
            paths = [call.kernel.constant(-1, np.uint64, lanes)]
            for depth in range(self._depth):
                planes.append(_multiplex(wires, tests + 2**depth, planes, paths, lanes))
                call.array("planes")[depth * self._wires.words + word] = planes[-1]
                if depth < PATH_LEVELS and not call.kernel.target.is_avx512:
                    paths = [path & ~planes[-1] for path in paths] + [path & planes[-1] for path in paths]
            for depth in range(self._depth, self.n_planes):
                call.array("planes")[depth * self._wires.words + word] = planes[0] & 0

    def _emit_gates(self, call: Call, first: Value, stop: Value) -> None:
        kernel, wires, planes, words = (
            call.kernel,
            call.array("wires"),
            call.array("planes"),
            self._wires.words,
        )
        wires[call.number("stack")] = zeros = kernel.constant(0, np.uint64, words)
        lowest, n_blocks = [kernel.variable(zeros) for _ in range(BLOCK_PLANES)], (stop - first) // BLOCK
        for block in kernel.range(n_blocks):
            # For each of the lowest planes, the rows that pass all of a run of 1, 2 or 4 leaves.
            runs: list[Value | None] = [None] * BLOCK_PLANES
            for gate in range(BLOCK):
                fields = call.array("gates") + self._n_fields * (first + BLOCK * block + gate)
                place, *inputs = unpack(fields, self._n_fields)
                test, *fine = (wires.load(position, words) for position in inputs)
                passes = wires.load(place, words) | (test | (fine[0] & fine[1]) if fine else test)
                (wires + words)[place] = passes
                for at, plane in enumerate(lowest):
                    earlier, runs[at] = runs[at], None
                    plane.value = passes & (plane.value if earlier is None else ~plane.value)
                    if earlier is None:
                        runs[at] = passes
                        break
                    passes &= earlier
            call.array("block_passes")[(n_blocks - 1 - block) * words] = passes
        for at in range(max(self.n_planes, BLOCK_PLANES)):
            planes[at * words] = lowest[at].value if at < BLOCK_PLANES else zeros
        is_past = kernel.variable(~zeros)
        for block in kernel.range(1, n_blocks + 1):
            is_past.value &= call.array("block_passes").load((block - 1) * words, words)
            position = (block.trailing_zeros() + BLOCK_PLANES) * words
            planes[position] = planes.load(position, words) ^ is_past.value


def _multiplex(wires: Pointer, tests: Pointer, planes: list[Value], paths: list[Value], lanes: int) -> Value:
    """Return, for each row, its bit of the test that the planes number. `paths` stand for the lowest ones."""
    if 1 << len(planes) == len(paths):
        positions = unpack(tests, len(paths))
        return reduce(or_, (path & wires.load(at, lanes) for at, path in zip(positions, paths, strict=True)))
    *lower, top = planes
    left, right = (_multiplex(wires, tests + half, lower, paths, lanes) for half in (0, 2 ** len(lower)))
    return select_bits(top, right, left)
