"""Stopping a row's walks once the other trees cannot change its label (see `cpu/labels.py`).

A tree can move one class against another by at most its *swing*. From an even start, no vote is won before
half of all the swing is in. From there, the rows' leads are checked every few trees.
"""

import numpy as np

from quickwood.cpu.labels import LabelRule, leaf_ranges
from quickwood.cpu.program import Call
from quickwood.forest import Forest
from quickwood.jit.blob import Blob
from quickwood.jit.values import Pointer, Value

N_CHECKS = 12  # If they were spread over all the trees.
LEAST_WALKS = 48  # Between two checks. With fewer, their cache misses would not overlap.


class Votes:
    def __init__(self, forest: Forest, rule: LabelRule, blob: Blob) -> None:
        self._rule, self._n_outputs, (lowest, highest) = rule, forest.n_outputs, leaf_ranges(forest)
        swings = highest.clip(min=0) - lowest.clip(max=0)
        slack = np.append(swings[::-1].cumsum()[::-1], 0)  # By the number of trees that are in.
        rule.store(slack, blob)
        blob.add(first_check=int(np.argmax(slack <= slack[0] / 2)) + 1)
        blob.add(trees_between_checks=-(-forest.n_trees // N_CHECKS))

    @classmethod
    def of(cls, forest: Forest, blob: Blob) -> "Votes | None":
        """Boosted trees, whose leaves are scalars, could nearly always still change a label."""
        rule = LabelRule.of(forest) if forest.trees.leaf_width > 1 else None
        return cls(forest, rule, blob) if rule else None

    def next_check(self, call: Call, n_done: Value, n_rows: Value) -> Value:
        """Return after how many trees in all to check again."""
        n_between = call.kernel.maximum(call.number("trees_between_checks"), LEAST_WALKS // n_rows)
        return call.kernel.maximum(n_done + n_between, call.number("first_check"))

    def check(self, call: Call, n_done: Value, first_row: Value, rows: Pointer, n_rows: Value) -> Value:
        """Keep only the listed rows whose label is still open, and return how many those are."""
        n_left = call.kernel.variable(0)
        for at in call.kernel.range(n_rows):
            rows[n_left.value] = row = rows[at]
            sums = call.results + (first_row + row.to(np.int64)) * self._n_outputs
            n_left.value += (~self._rule.is_settled(call, sums, n_done)).to(np.int64)
        return n_left.value
