"""Labels from leaves of one byte, which take a quarter or an eighth of the shuffles of the real ones.

A leaf is rounded to a whole number of *steps* above its tree's lowest, and a group of trees shares one step.
With a step of 0.01, the leaves -0.500, 0.123 and 2.05 become 0, 62 and 255. The bytes add up exactly, so the
sum's error is at most that of each tree's worst leaf, here 0.003, summed over the trees. That is the slack
of `cpu/labels.py`. The tile's codes are kept, and rows that stay in doubt read their real leaves by them.

A vector of bytes is added as 16-bit words, once whole and once shifted down. The second sum is that of the
odd bytes, and taking it from the first leaves that of the even ones.
"""

import numpy as np

from quickwood.cpu.bitslice.codes import Codes
from quickwood.cpu.bitslice.groups import Group, Groups
from quickwood.cpu.bitslice.tables import Tables
from quickwood.cpu.engine import Context
from quickwood.cpu.labels import LabelRule, leaf_ranges
from quickwood.cpu.program import Call
from quickwood.forest.arrays import owners_of
from quickwood.jit.values import Pointer, Value

MOST_STEPS = 255
# Beyond so many, the error outgrows most leads, and a tile's codes would take over 2 MB.
MOST_TREES = 4096
LEAST_TREES = 8  # For each output. With fewer, checking the leads costs more than is saved.
DOUBTS_AT_ONCE = 8


def takes_narrow_leaves(context: Context, codes: Codes) -> bool:
    forest = context.splits.forest
    is_in_range = LEAST_TREES * forest.n_outputs <= forest.n_trees <= MOST_TREES
    return is_in_range and codes.n_bytes == 1 and context.target.byte_table_entries > 0


class NarrowLeaves:
    def __init__(
        self, context: Context, rule: LabelRule, codes: Codes, groups: Groups, plain: Tables
    ) -> None:
        """`plain` has the real leaves."""
        forest, target, blob = context.splits.forest, context.target, context.blob
        self._rule, self._codes, self._plain, self._n_outputs = rule, codes, plain, forest.n_outputs
        trees, (lowest, highest) = forest.trees, leaf_ranges(forest)
        widest = np.maximum.reduceat((highest - lowest)[groups.order], groups.start[:-1])
        least_step = np.finfo(np.float32).tiny
        group_step = np.maximum(widest / MOST_STEPS, least_step).astype(forest.score_dtype)
        step = np.empty(trees.n_trees)
        step[groups.order] = group_step.repeat(np.diff(groups.start))
        tree = owners_of(trees.leaf_counts)
        above = trees.leaf_value[:, 0] - lowest[tree]
        narrow = np.rint(above / step[tree]).clip(max=MOST_STEPS)
        worst = np.zeros(trees.n_trees)
        np.maximum.at(worst, tree, np.abs(above - narrow * step[tree]))
        errors, base = (np.bincount(trees.tree_output, it, forest.n_outputs) for it in (worst, lowest))
        rule.store(np.sort(errors)[-1 if rule.is_binary else -2 :].sum(keepdims=True), blob)

        self._tables = Tables(
            "narrow_leaves", narrow.astype(np.uint8), trees, codes, groups.order, target, blob
        )
        assert groups.size * MOST_STEPS < 2**16
        # A row's slot among the codes; and among the rough sums, which have a vector's even bytes first.
        lanes = np.arange(target.vector_bytes)
        blob.add(group_step=group_step, start=rule.start, base=(rule.start + base).astype(forest.score_dtype))
        blob.add(code_slot=codes.row_slots(lanes), rough_slot=codes.row_slots(np.r_[lanes[::2], lanes[1::2]]))
        blob.reserve("byte_sums", codes.tile_rows, np.uint16)
        blob.reserve("doubtful", codes.tile_rows + DOUBTS_AT_ONCE, np.int64)

    def add(self, call: Call, group: Group, codes: Pointer, sums: Pointer, n_rows: Value) -> None:
        """Add a group's leaves to an output's `sums`, which start from zero."""
        kernel, words, lanes = call.kernel, call.array("byte_sums"), call.kernel.target.vector_bytes // 2
        for slot in kernel.range(0, self._codes.n_slots(n_rows), 2 * lanes):
            words[slot] = kernel.constant(0, np.uint16, 2 * lanes)
        for member in kernel.range(group.n_trees):
            own = codes + member * self._codes.tile_rows
            for slot, found in self._tables.look_up(call, group.first + member, own, n_rows):
                pairs = found.view(np.uint16)
                for at, addend in ((slot, pairs), (slot + lanes, pairs >> 8)):
                    words[at] = words.load(at, lanes) + addend
        step = call.array("group_step")[group.number]
        for slot in kernel.range(0, self._codes.n_slots(n_rows), 2 * lanes):
            odd = words.load(slot + lanes, lanes)
            for at, n_steps in ((slot, words.load(slot, lanes) - (odd << 8)), (slot + lanes, odd)):
                sums[at] = sums.load(at, lanes) + n_steps.to(np.int32).to(sums.dtype) * step

    def settle(self, call: Call, codes: Pointer, sums: Pointer, results: Pointer, n_rows: Value) -> None:
        """Give each row its rough sums if they decide its label, and otherwise its exact ones."""
        kernel, n_outputs, tile_rows = call.kernel, self._n_outputs, self._codes.tile_rows
        doubtful, n_doubtful = call.array("doubtful"), kernel.variable(0)
        for row in kernel.range(n_rows):
            own, rough = results + row * n_outputs, sums + call.array("rough_slot")[row]
            for output in kernel.range(n_outputs):
                own[output] = rough[output * tile_rows] + call.array("base")[output]
            doubtful[n_doubtful.value] = row
            n_doubtful.value += (~self._rule.is_settled(call, own, 0)).to(np.int64)
        with kernel.when(n_doubtful.value > 0):
            # The last row fills its turn. Each copy finds the same sum.
            doubtful[n_doubtful.value] = doubtful[n_doubtful.value - 1].spread(DOUBTS_AT_ONCE)
            for at in kernel.range(n_doubtful.value):
                for output in kernel.range(n_outputs):
                    results[doubtful[at] * n_outputs + output] = call.array("start")[output]
            for number in kernel.range(call.number("n_groups")):
                group = Groups.at(call, number)
                for at in kernel.range(0, n_doubtful.value, DOUBTS_AT_ONCE):
                    self._add_exact(
                        call, group, [doubtful[at + it] for it in range(DOUBTS_AT_ONCE)], codes, results
                    )

    def _add_exact(
        self, call: Call, group: Group, rows: list[Value], codes: Pointer, results: Pointer
    ) -> None:
        tile_rows = self._codes.tile_rows
        firsts = [codes + group.first * tile_rows + call.array("code_slot")[row] for row in rows]
        sums = [results + (row * self._n_outputs + group.output) for row in rows]
        self._plain.add_by_loads(call, group, lambda member: [it[member * tile_rows] for it in firsts], sums)
