"""A forest as programs for tree engines. `quickwood_engine.v` says what a node does."""

import heapq
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from quickwood.fpga.branches import Diagram, diagrams_of
from quickwood.fpga.numbers.twin import Twin

EXIT = -1  # As a target: whatever follows this routine.


class Node(NamedTuple):
    is_leaf: bool
    missing_right: bool
    column_or_output: int  # Of a split, or of a leaf.
    right: int
    left: int
    value: int


class Routine(NamedTuple):
    """A tree, or one output's bias. Each node comes after its targets, so the last is the first to run."""

    nodes: list[Node]
    most_steps: int

    @property
    def size(self) -> int:
        return len(self.nodes)


def routines_of(twin: Twin) -> list[Routine]:
    trees = zip(diagrams_of(twin), twin.forest.trees.tree_output.tolist(), strict=True)
    biases = enumerate(twin.scores.bias.tolist())
    routines = [_routine(twin, diagram, first_output) for diagram, first_output in trees]
    routines += [Routine([Node(True, False, output, EXIT, EXIT, bias)], 1) for output, bias in biases if bias]
    return [routine for routine in routines if routine.nodes]


def _routine(twin: Twin, diagram: Diagram, first_output: int) -> Routine:
    nodes, steps, placed = list[Node](), {EXIT: 0}, dict[int, int]()

    def append(node: Node) -> int:
        steps[len(nodes)] = 1 + max(steps[node.left], steps[node.right])
        nodes.append(node)
        return len(nodes) - 1

    def place(target: int) -> int:
        """A leaf is a node for each value that is not zero, and so may be none at all."""
        if target not in placed:
            if target < 0:
                following = EXIT
                for output, value in enumerate(twin.scores.leaves[~target].tolist(), first_output):
                    following = (
                        append(Node(True, False, output, EXIT, following, value)) if value else following
                    )
                placed[target] = following
            else:
                column, cut, missing_right, left, right = diagram.branches[target]
                placed[target] = append(Node(False, missing_right, column, place(right), place(left), cut))
        return placed[target]

    for target in diagram.reachable():  # Targets first, so that no chain is followed by recursion.
        place(target)
    return Routine(nodes, steps[place(diagram.root)])


def partition(routines: list[Routine], n_engines: int, nodes_per_engine: int | None) -> list[list[Routine]]:
    """Balance the engines' time if the memories allow it, and otherwise their nodes."""
    by_time = _balanced(routines, n_engines, attrgetter("most_steps"))
    if nodes_per_engine and most_nodes(by_time) <= nodes_per_engine:
        return by_time
    return min(by_time, _balanced(routines, n_engines, attrgetter("size")), key=most_nodes)


def most_nodes(parts: list[list[Routine]]) -> int:
    return max(sum(routine.size for routine in part) for part in parts)


def _balanced(routines: list[Routine], n_engines: int, cost: Callable[[Routine], int]) -> list[list[Routine]]:
    parts: list[list[Routine]] = [[] for _ in range(n_engines)]
    loads = [(0, engine) for engine in range(n_engines)]
    for routine in sorted(routines, key=cost, reverse=True):
        load, engine = loads[0]
        parts[engine].append(routine)
        heapq.heapreplace(loads, (load + cost(routine), engine))
    return parts


def linked(part: list[Routine]) -> Iterator[Node]:
    """Yield an engine's memory from address 0. An engine with no work adds zero once."""
    end = 0
    for routine in part or [Routine([Node(True, False, 0, EXIT, EXIT, 0)], 1)]:
        end += routine.size
        following = 0 if not part or routine is part[-1] else end
        for node in reversed(routine.nodes):
            right, left = (following if it == EXIT else end - 1 - it for it in (node.right, node.left))
            yield node._replace(right=right, left=left)
