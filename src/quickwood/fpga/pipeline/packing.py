"""A model as a pipeline's memories, laid out as `quickwood_tree.v` and `quickwood_linear.v` say."""

from collections.abc import Iterator
from dataclasses import dataclass

from quickwood.fpga.branches import Diagram
from quickwood.fpga.image import packed
from quickwood.fpga.numbers.twin import Twin
from quickwood.fpga.numbers.words import index_bits
from quickwood.fpga.pipeline.shape import Contribution, Shape, contributions_of

EXPONENT_BITS = 8
EXPONENT_OF_ONE = 127


@dataclass(frozen=True)
class Layout:
    shape: Shape
    leaf_width: int
    key_bits: int
    operand_bits: int

    @property
    def column_bits(self) -> int:
        return index_bits(self.shape.columns)

    @property
    def pointer_bits(self) -> int:
        return index_bits(self.shape.nodes_a_level)

    @property
    def leaf_bits(self) -> int:
        shape = self.shape
        if not shape.terms:
            return self.leaf_width * shape.score_bits
        term = EXPONENT_BITS + self.column_bits + shape.weight_bits
        return shape.terms * term + 2 * shape.score_bits + self.operand_bits - 1

    @property
    def entry_bits(self) -> int:
        pointers = 2 * self.pointer_bits * (self.shape.depth > self.pointer_bits)
        return max(self.leaf_bits, pointers + self.column_bits + 1 + self.key_bits)

    def records(self, twin: Twin, diagrams: list[Diagram]) -> Iterator[tuple[int, int, int]]:
        """The first round's leaves carry the bias. A tree that the model does not need adds nothing."""
        shape, width = self.shape, self.leaf_width
        by_slot = contributions_of(twin, diagrams, width, shape.outputs)
        bias = twin.scores.bias.tolist() + [0] * shape.outputs
        for tree in range(shape.rounds * len(by_slot)):
            round_, slot = divmod(tree, len(by_slot))
            contribution = by_slot[slot][round_] if round_ < len(by_slot[slot]) else None
            diagram = contribution.diagram if contribution else Diagram(root=~0)
            unit, level = tree * (shape.depth + 1), {0: diagram.root}
            for depth in range(shape.depth):
                entries, level = self._splits(diagram, level, doubles=depth < self.pointer_bits)
                yield from ((unit + depth, address, entry) for address, entry in entries.items())
            starts = bias[slot * width : (slot + 1) * width] if round_ == 0 else [0] * width
            for address, target in level.items():
                yield unit + shape.depth, address, self._leaf(twin, contribution, ~target, starts)

    def _splits(
        self, diagram: Diagram, level: dict[int, int], doubles: bool
    ) -> tuple[dict[int, int], dict[int, int]]:
        """Return a level's entries, and what the next level holds, both by address."""
        entries, below, addresses = {}, {}, dict[int, int]()
        for address, target in level.items():
            column, cut, missing_right, left, right = diagram.step(target)
            pointers = []
            if not doubles:
                pointers = [
                    (addresses.setdefault(it, len(addresses)), self.pointer_bits) for it in (right, left)
                ]
            else:
                below[2 * address + 1] = right
                if target >= 0:
                    below[2 * address] = left
            entries[address] = packed(
                *pointers, (column, self.column_bits), (missing_right, 1), (cut, self.key_bits)
            )
        return entries, below or {address: target for target, address in addresses.items()}

    def _leaf(self, twin: Twin, contribution: Contribution | None, leaf: int, starts: list[int]) -> int:
        shape, guard = self.shape, self.operand_bits - 1
        values = (
            dict(enumerate(twin.scores.leaves[leaf].tolist(), -contribution.offset)) if contribution else {}
        )
        lanes = [start + values.get(lane, 0) for lane, start in enumerate(starts)]
        if not shape.terms:
            return packed(*((value, shape.score_bits) for value in reversed(lanes)))

        plain, constant, terms = lanes[0], lanes[0] << guard, []
        if contribution and (linear := twin.scores.linear):
            constant, own = (
                int(linear.constant[leaf]) + (starts[0] << guard),
                slice(*linear.start[leaf : leaf + 2]),
            )
            tops = EXPONENT_OF_ONE + guard - 1 - linear.operands.fraction_bits[linear.column[own]]
            terms = list(
                zip(tops.tolist(), linear.column[own].tolist(), linear.weight[own].tolist(), strict=True)
            )
        if not terms:  # Spare terms then read a column that is not the leaf's, and it may be missing.
            plain = constant >> guard
        terms += [(0, terms[0][1] if terms else 0, 0)] * (shape.terms - len(terms))
        bits = EXPONENT_BITS, self.column_bits, shape.weight_bits
        fields = [field for term in terms for field in zip(term, bits, strict=True)]
        return packed(*fields, (constant, shape.score_bits + guard), (plain, shape.score_bits))
