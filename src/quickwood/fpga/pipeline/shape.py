"""What a pipeline must have to hold a model. The first model's needs become the hardware's shape."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quickwood.fpga.branches import Diagram
from quickwood.fpga.hardware import check_depth
from quickwood.fpga.numbers.twin import Twin
from quickwood.fpga.numbers.words import index_bits

FREE_INDEX_BITS = 9  # A block RAM holds 512 nodes for the price of 32.
FREE_WEIGHT_BITS = 18  # The same for a multiplier.


class Contribution(NamedTuple):
    """What a tree adds to some outputs: lane k in the hardware gets value `k + offset` of a leaf."""

    diagram: Diagram
    offset: int


@dataclass(frozen=True, kw_only=True)
class Shape:
    columns: int
    outputs: int
    rounds: int
    depth: int
    nodes_a_level: int
    terms: int  # Of a linear leaf; 0 if there are none.
    weight_bits: int
    score_bits: int


def contributions_of(
    twin: Twin, diagrams: list[Diagram], leaf_width: int, n_outputs: int
) -> list[list[Contribution]]:
    """Return the work of each of a round's trees, whose leaves are one output wide or else all of them."""
    trees = twin.forest.trees
    contributions: list[list[Contribution]] = [[] for _ in range(n_outputs // leaf_width)]
    for diagram, first in zip(diagrams, trees.tree_output.tolist(), strict=True):
        if leaf_width > 1:
            contributions[0].append(Contribution(diagram, -first))
        else:
            for offset in range(trees.leaf_width):
                contributions[first + offset].append(Contribution(diagram, offset))
    return contributions


def needs_of(twin: Twin, diagrams: list[Diagram], leaf_width: int) -> Shape:
    depth, widest, n_outputs, linear = 0, 1, twin.forest.n_outputs, twin.scores.linear
    for diagram in diagrams:
        level, own_depth = {diagram.root}, 0
        while max(level) >= 0:
            level = {after for target in level for after in diagram.step(target)[-2:]}
            own_depth, widest = own_depth + 1, max(widest, len(level))
            check_depth(own_depth)
        depth = max(depth, own_depth)
    return Shape(
        columns=twin.forest.encoding.n_columns,
        outputs=n_outputs,
        rounds=max(map(len, contributions_of(twin, diagrams, leaf_width, max(n_outputs, leaf_width)))),
        depth=depth,
        nodes_a_level=widest,
        terms=max(1, int(np.diff(linear.start).max())) if linear else 0,
        weight_bits=int(np.abs(linear.weight).max(initial=0)).bit_length() + 1 if linear else 0,
        score_bits=twin.scores.bits,
    )


def with_spare_capacity(needs: Shape) -> Shape:
    bits = max(index_bits(needs.nodes_a_level), min(needs.depth, FREE_INDEX_BITS))
    weight_bits = needs.weight_bits and max(needs.weight_bits, FREE_WEIGHT_BITS)
    return replace(needs, nodes_a_level=1 << bits, weight_bits=weight_bits)
