"""What is done with the leaves that an engine finds.

A reducer gives each leaf an int32 *payload*. An engine finds the payloads for a range of trees and rows,
in any order, and hands them over; the reducer then takes the trees in order. That is why every engine
gives the same bits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.cpu import selection
from quickwood.cpu.encode import Encoder
from quickwood.cpu.program import Call
from quickwood.forest import Forest, Output, Trees
from quickwood.forest.arrays import Array
from quickwood.forest.layouts import merge_equal_rows
from quickwood.forest.splits import Splits
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Pointer, Value

MOST_REGISTER_OUTPUTS = 32  # Wider leaves are added in memory, this many at a time.
UNROLLED = 4  # Trees in one turn of the loop over scalar leaves.
ANCESTOR_CYCLES = 5  # For each split on a counted path: its load waits for the one before.


@dataclass(frozen=True, eq=False)
class Found:
    """Leaves that an engine has found. `payload` takes a tree, and a row counted from `first_row`."""

    first_tree: Index
    stop_tree: Value
    first_row: Value
    n_rows: Index
    payload: Callable[[Value, Value], Value]
    # Takes a few trees and a row, and gives their leaves' `Reducer.entries`, if the engine holds those.
    entries: Callable[[Sequence[Value], Value], list[Value]] | None = None

    @classmethod
    def of_entries(
        cls, trees: tuple[Value, Value], first_row: Value, n_rows: int, entries: Callable[..., list[Value]]
    ) -> "Found":
        return cls(*trees, first_row, n_rows, lambda tree, row: entries([tree], row)[0], entries)


class Reducer(ABC):
    result_dtype: np.dtype[Any]
    payloads: Array  # int32 (n_leaves,), none negative
    # Where each leaf simply adds one number, those numbers: an engine may then add them itself.
    scalars: Array | None = None

    @property
    def entries(self) -> Array:
        """By leaf, the payload or, to spare a load, the scalar."""
        return self.payloads if self.scalars is None else self.scalars

    @abstractmethod
    def reduce(self, call: Call, found: Found) -> None: ...


class LeafNumbers(Reducer):
    """Writes a number for each tree's leaf."""

    def __init__(self, splits: Splits, numbers: Array, blob: Blob) -> None:
        self.result_dtype, self.payloads = np.dtype(np.int32), numbers
        blob.add(n_trees=splits.trees.n_trees)

    def reduce(self, call: Call, found: Found) -> None:
        for row in call.kernel.range(found.n_rows):
            numbers = call.results + (found.first_row + row) * call.number("n_trees")
            for tree in call.kernel.range(found.first_tree, found.stop_tree):
                numbers[tree] = found.payload(tree, row)


class ColumnCounts(Reducer):
    """Follows each leaf's parents to the root, adding one to the row's count of each split's column.

    Splits are numbered from 1, so that 0 can stand above a root. A leaf's payload is its parent.
    """

    def __init__(self, splits: Splits, blob: Blob) -> None:
        trees, encoding = splits.trees, splits.forest.encoding
        nodes, parent = np.flatnonzero(~trees.is_leaf), np.zeros(trees.n_nodes, np.int32)
        parent[nodes + 1] = parent[trees.right[nodes]] = np.arange(1, len(nodes) + 1)
        self.result_dtype, self.payloads = np.dtype(np.int32), parent[trees.is_leaf]
        records = np.zeros((len(nodes) + 1, 2), np.int32)
        records[1:, 0], records[1:, 1] = encoding.feature_column[trees.feature[nodes]], parent[nodes]
        blob.add(n_trees=trees.n_trees, n_counts=encoding.n_columns, column_and_parent=records)

    @staticmethod
    def row_cycles(forest: Forest) -> float:
        """Return about what counting a row's paths costs, if a tree's leaves are equally likely."""
        trees = forest.trees
        steps = trees.depth[trees.is_leaf] / trees.leaf_counts[trees.tree_of_node[trees.is_leaf]]
        return ANCESTOR_CYCLES * float(steps.sum())

    def reduce(self, call: Call, found: Found) -> None:
        kernel = call.kernel
        for row in kernel.range(found.n_rows):
            counts = call.results + (found.first_row + row) * call.number("n_counts")
            for tree in kernel.range(found.first_tree, found.stop_tree):
                self._count_path(call, found.payload(tree, row), counts)

    def _count_path(self, call: Call, payload: Value, counts: Pointer) -> None:
        records, split = call.array("column_and_parent"), call.kernel.variable(payload.to(np.int64))
        with call.kernel.loop(lambda: split.value != 0):
            counts[records[2 * split.value]] += 1
            split.value = records[2 * split.value + 1].to(np.int64)


class LeafSums(Reducer):
    """Adds scalar, vector or linear leaves to each row's running sums."""

    def __init__(self, splits: Splits, encoder: Encoder, blob: Blob) -> None:
        trees = splits.trees
        self.result_dtype = trees.leaf_value.dtype
        self._encoder, self._is_linear = encoder, trees.linear is not None
        self._width, self._n_outputs = trees.leaf_width, splits.forest.n_outputs
        values, self.payloads = trees.leaf_value, np.arange(trees.n_leaves, dtype=np.int32)
        if self._width > 1:
            values, self.payloads = merge_equal_rows(values)
            padding = -self._width % (4 if self._width % 4 == 3 else 2)  # An odd width takes more loads.
            values = np.pad(values, ((0, 0), (0, padding)))
        elif linear := trees.linear:
            blob.add(
                linear_constant=linear.constant,
                term_start=linear.start,
                term_feature=splits.renumber(linear.feature),
                term_weight=linear.weight,
            )
        else:
            self.scalars = values[:, 0]
        self._stride = values.shape[1]
        self._outputs_take_turns = np.array_equal(
            trees.tree_output, np.arange(trees.n_trees) % self._n_outputs
        )
        blob.add(n_trees=trees.n_trees, leaf_values=values, tree_output=trees.tree_output)

    def reduce(self, call: Call, found: Found) -> None:
        if isinstance(found.n_rows, int) and self.scalars is not None and self._outputs_take_turns:
            self._add_scalars(call, found, found.n_rows)
            return
        if self.scalars is not None and found.entries:
            for row in call.kernel.range(found.n_rows):
                for tree in call.kernel.range(found.first_tree, found.stop_tree):
                    output = self._sums(call, found, row) + call.array("tree_output")[tree]
                    output[0] += found.entries([tree], row)[0]
            return
        fits = self._width == self._n_outputs <= MOST_REGISTER_OUTPUTS
        for row in call.kernel.range(found.n_rows):
            (self._add_in_registers if fits else self._add_in_memory)(call, found, row)

    def _sums(self, call: Call, found: Found, row: Value) -> Pointer:
        return call.results + (found.first_row + row) * self._n_outputs

    def _scalars(self, call: Call, found: Found, trees: list[Value], row: Value) -> list[Value]:
        if found.entries:
            return found.entries(trees, row)
        return [call.array("leaf_values")[found.payload(tree, row)] for tree in trees]

    def _add_scalars(self, call: Call, found: Found, n_rows: int) -> None:
        """Add one output's trees at a time. Each addition waits for the last, so the rows take turns."""
        kernel, stride = call.kernel, self._n_outputs
        rows = [kernel.constant(row, np.int64) for row in range(n_rows)]
        for first in kernel.range(
            found.first_tree, kernel.minimum(found.first_tree + stride, found.stop_tree)
        ):
            sums = [self._sums(call, found, row) + call.array("tree_output")[first] for row in rows]
            totals, done = [kernel.variable(place[0]) for place in sums], kernel.variable(first)
            for n_trees in (UNROLLED, 1):
                for tree in kernel.range(
                    done.value, found.stop_tree - (n_trees - 1) * stride, n_trees * stride
                ):
                    trees = [tree + later * stride for later in range(n_trees)]
                    for row, total in zip(rows, totals, strict=True):
                        for leaf in self._scalars(call, found, trees, row):
                            total.value += leaf
                    done.value = tree + n_trees * stride
            for place, total in zip(sums, totals, strict=True):
                place[0] = total.value

    def _add_in_memory(self, call: Call, found: Found, row: Value) -> None:
        kernel, width = call.kernel, self._width
        whole = width - width % MOST_REGISTER_OUTPUTS
        for tree in kernel.range(found.first_tree, found.stop_tree):
            outputs = self._sums(call, found, row) + call.array("tree_output")[tree]
            payload = found.payload(tree, row)
            for begin, end, lanes in ((0, whole, MOST_REGISTER_OUTPUTS), (whole, width, width - whole)):
                for at in kernel.range(begin, end, lanes) if end > begin else ():
                    outputs[at] = outputs.load(at, lanes) + self._leaf(call, found, row, payload, at, lanes)

    def _add_in_registers(self, call: Call, found: Found, row: Value) -> None:
        kernel, most_lanes = call.kernel, call.kernel.target.vector_bytes // self.result_dtype.itemsize
        sums, pieces, at = self._sums(call, found, row), [], 0
        while at < self._width:  # Powers of two: LLVM takes any other vector apart between iterations.
            lanes = min(most_lanes, 1 << (self._stride - at).bit_length() - 1)
            used = min(lanes, self._width - at)
            pieces.append((at, used, lanes, kernel.variable(sums.load(at, used).resize(lanes))))
            at += lanes
        for tree in kernel.range(found.first_tree, found.stop_tree):
            payload = found.payload(tree, row)
            for at, _, lanes, total in pieces:
                total.value += self._leaf(call, found, row, payload, at, lanes)
        for at, used, _, total in pieces:
            sums[at] = total.value.resize(used)

    def _leaf(self, call: Call, found: Found, row: Value, payload: Value, first: Index, lanes: int) -> Value:
        kernel, leaf = call.kernel, payload.to(np.int64)
        plain = call.array("leaf_values").load(leaf * self._stride + first, lanes)
        if not self._is_linear:
            return plain
        total, any_missing = (
            kernel.variable(call.array("linear_constant")[leaf]),
            kernel.variable(0, np.bool_),
        )
        for term in kernel.range(call.array("term_start")[leaf], call.array("term_start")[leaf + 1]):
            feature = call.array("term_feature")[term]
            value = self._encoder.read(call, call.row(found.first_row + row), feature)
            total.value += call.array("term_weight")[term] * value.to(np.float64)
            any_missing.value |= value != value
        return kernel.where(any_missing.value, plain, total.value)


def adds_scalars(trees: Trees) -> bool:
    return trees.leaf_width == 1 and trees.linear is None


def adding_work(splits: Splits, target: Target) -> dict[str, float]:
    """Count a row's work in `LeafSums`."""
    trees = splits.trees
    if trees.linear:  # A term is read and then added.
        n_terms = float(splits.reach[trees.is_leaf] @ np.diff(trees.linear.start))
        return {"leaves: scalar": trees.n_trees + 2 * n_terms}
    if trees.leaf_width == 1:
        return {"leaves: scalar": trees.n_trees}
    n_vectors = -(-trees.leaf_width * trees.leaf_value.itemsize // target.vector_bytes)
    return {"leaves: vector": trees.n_trees * n_vectors}


def reducer_for(output: Output, splits: Splits, encoder: Encoder, blob: Blob) -> Reducer:
    if output is Output.LEAVES:
        return LeafNumbers(splits, splits.trees.leaf_id, blob)
    if output is Output.TEST_COUNTS:
        return ColumnCounts(splits, blob)
    if not splits.forest.reduction.is_sum:
        return LeafNumbers(splits, selection.payloads_of(splits.forest), blob)
    return LeafSums(splits, encoder, blob)
