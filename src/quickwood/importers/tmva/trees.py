"""TMVA's nested <Node> elements as node arrays."""

from collections.abc import Callable
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.tmva.elements import number, require_only, single

NODE_ATTRIBUTES = frozenset(
    {"pos", "NCoef", "IVar", "Cut", "cType", "nType", "res", "purity", "nS", "nB"}
    | {"depth", "Seq", "rms", "nEv", "nSuw", "nBuw", "nEvuw", "sepI", "sepG", "CC"}  # Records of training.
)


class Tree(NamedTuple):
    """Arrays with an entry for each <Node>, in the file's order."""

    below: Array  # The child for a value below the cut; -1 at a leaf.
    above: Array
    column: Array
    cut: Array  # float32
    value: Array  # float64


def response(leaf: Element) -> float:
    return float(single(leaf, "res"))


def vote(leaf: Element) -> float:
    return number(leaf, "nType", int)


def purity(leaf: Element) -> float:
    if "purity" in leaf.attrib or "nS" not in leaf.attrib:
        return float(single(leaf, "purity"))
    signal = single(leaf, "nS")
    return float(signal / (signal + single(leaf, "nB")))


def read_tree(member: Element, value_of: Callable[[Element], float]) -> Tree:
    require_only(member, ("type", "boostWeight", "itree"), children=("Node",))
    expect(len(member) == 1, "it does not have one root <Node>")
    nodes = list(member[0].iter())
    position = {node: index for index, node in enumerate(nodes)}
    below, above, column = np.full((3, len(nodes)), -1)
    cut, value = np.zeros(len(nodes), np.float32), np.zeros(len(nodes))
    for index, node in enumerate(nodes):
        is_leaf = number(node, "nType", int) != 0  # Even if it has children.
        n_coefficients = number(node, "NCoef", int) if "NCoef" in node.attrib else 0
        require(
            n_coefficients == 0,
            "Fisher cuts are oblique splits, which are not supported; train without UseFisherCuts",
        )
        require_only(node, NODE_ATTRIBUTES, children=("Node",))
        if is_leaf:
            value[index] = value_of(node)
            continue
        sides = {child.get("pos"): position[child] for child in node}
        expect(len(node) == 2 and set(sides) == {"l", "r"}, f"node {index} lacks a left or a right child")
        below[index], above[index] = (sides[side] for side in ("lr" if number(node, "cType", int) else "rl"))
        column[index], cut[index] = number(node, "IVar", int), single(node, "Cut")
    return Tree(below, above, column, cut, value)
