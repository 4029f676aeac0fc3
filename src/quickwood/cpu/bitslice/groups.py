"""Each output's trees, in their order, cut into groups whose codes are made and then read together."""

from dataclasses import dataclass

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest import Trees
from quickwood.forest.arrays import Array
from quickwood.jit.blob import Blob
from quickwood.jit.values import Pointer, Value


@dataclass(frozen=True, eq=False)
class Group:
    """One group, while a kernel is emitted."""

    number: Value
    first: Value  # How many trees the groups before it hold.
    trees: Pointer
    n_trees: Value
    output: Value


class Groups:
    def __init__(self, trees: Trees, size: int, blob: Blob) -> None:
        self.order: Array = np.argsort(trees.tree_output, kind="stable")
        outputs = trees.tree_output[self.order]
        starts = np.flatnonzero((np.arange(trees.n_trees) - np.searchsorted(outputs, outputs)) % size == 0)
        self.size, self.start, self.output = size, np.append(starts, trees.n_trees), outputs[starts]
        blob.add(n_groups=len(starts), group_start=self.start, group_trees=self.order)
        blob.add(group_output=self.output.astype(np.int64))

    @staticmethod
    def at(call: Call, number: Value) -> Group:
        first, stop = (call.array("group_start")[number + later] for later in (0, 1))
        output = call.array("group_output")[number]
        return Group(number, first, call.array("group_trees") + first, stop - first, output)
