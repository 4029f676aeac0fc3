"""Which tree is in which lane. A *group* of trees fills two vectors, and a tree's *slot* counts all lanes."""

import numpy as np

from quickwood.forest import Trees
from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit.blob import LINE_BYTES, round_up
from quickwood.jit.target import Target

VECTORS = 2  # In a group. A step waits on the one before, so one leaves the core half idle.
SLOT_STEPS = 1 / 12  # What looking up a tree's slot costs, in steps of one vector.


class Lanes:
    """`order` has the tree in each slot, and `step_start` each group's slice of the steps."""

    def __init__(self, trees: Trees, is_scanned: Array, target: Target) -> None:
        self.count = count = VECTORS * target.vector_bytes
        n_steps = np.bincount(trees.tree_of_node[is_scanned], minlength=trees.n_trees)
        n_steps = trees.tree_depths if trees.is_symmetric else n_steps
        # A group takes the steps of its largest tree, so it can pay to order trees by falling size.
        by_size = np.argsort(-n_steps, kind="stable")
        in_order = np.maximum.reduceat(n_steps, np.arange(0, trees.n_trees, count))
        saved = VECTORS * (in_order.sum() - n_steps[by_size[::count]].sum())
        self.is_sorted = bool(saved > SLOT_STEPS * trees.n_trees)
        self.order = by_size if self.is_sorted else np.arange(trees.n_trees)
        self.step_start = offsets_of(n_steps[by_size[::count]] if self.is_sorted else in_order)
        self.n_steps = int(self.step_start[-1])
        self.bitmap_bytes = round_up(self.n_steps * count // 8, LINE_BYTES)
