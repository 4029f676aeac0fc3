"""The order in which the kernels meet a forest's trees."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quickwood.forest import Forest
from quickwood.forest.arrays import Array, offsets_of, ranges


@dataclass(frozen=True, eq=False)
class Groups:
    """Trees in groups of one size, each of which a thread walks together. Blank trees fill the gaps."""

    size: int
    slot: Array  # (n_trees,): tree t is member `slot[t] % size` of group `slot[t] // size`.
    output_end: Array  # int32: for each output, the group after its last.

    @classmethod
    def of(cls, forest: Forest, size: int, by_output: bool) -> Self:
        """Keep the trees in order or, `by_output`, keep each output's together and in order."""
        outputs = forest.trees.tree_output * by_output
        counts = np.bincount(outputs, minlength=forest.n_outputs if by_output else 1)
        n_groups = -(-counts // size)
        n_groups[0] = max(
            n_groups[0], 1
        )  # So that even a forest of no trees has a round, which starts its sums.
        start, slot = offsets_of(n_groups), np.empty(len(outputs), np.int64)
        slot[np.argsort(outputs, kind="stable")] = ranges(start[:-1] * size, counts)
        return cls(size, slot, start[1:].astype(np.int32))

    @property
    def count(self) -> int:
        return int(self.output_end[-1])
