"""Each decision as a Boolean in the graph. A comparison is built once, however many trees make it."""

from collections import Counter

import numpy as np

from quickwood.fpga.numbers.decisions import Decision
from quickwood.fpga.numbers.twin import Twin
from quickwood.fpga.text import column_title, identifiers
from quickwood.fpga.unrolled.graph import AtLeast, Builder, Gate, IsMissing, Node, Port, levels_for

COMPARISON_DELAY = 3  # Two levels, and the way to them from an input that many comparisons read.


class Conditions:
    def __init__(self, twin: Twin, builder: Builder) -> None:
        self._builder, self._inputs, self._encoding = builder, twin.inputs, twin.source.encoding
        self._stems, self._counts = identifiers(self._encoding), Counter[tuple[str, int]]()
        self._ports = {column: self._port(column) for column in twin.source.used_columns.tolist()}
        self._comparisons: dict[tuple[int, int], Node] = {}
        self._missing: dict[int, Node] = {}
        self._gates: dict[Gate, Node] = {}

    def of(self, decision: Decision) -> Node | None:
        """Return whether a row goes the other way than the least value does; None if no row can."""
        column, starts_right, cuts, missing_right = decision
        edges = [(self._at_least(column, cut), index % 2 == 0) for index, cut in enumerate(cuts)]
        terms = [tuple(edges[index : index + 2]) for index in range(0, len(edges), 2)]
        missing_turns = missing_right not in (None, starts_right)
        if missing_turns:
            terms.append(((self._is_missing(column), True),))
        elif missing_right is not None and self._inputs.word.is_float:  # In fixed point it is the least word.
            terms = [(*term, (self._is_missing(column), False)) for term in terms]
        n_factors = sum(map(len, terms))
        if n_factors <= 1:
            return terms[0][0][0] if terms else None
        if (gate := Gate(tuple(terms))) not in self._gates:
            delay = levels_for(n_factors) if n_factors > 2 else 0  # It joins the comparison's last level.
            self._gates[gate] = self._builder.add(self._name("test", column), gate, None, delay)
        return self._gates[gate]

    def _port(self, column: int) -> Node:
        comment = f"{column_title(self._encoding, column)}: {self._inputs.type_of(column)}"
        high = (1 << self._inputs.word.bits) - 1
        return self._builder.add(f"x_{self._stems[column]}", Port(column), high, 0, comment)

    def _at_least(self, column: int, cut: int) -> Node:
        if (column, cut) not in self._comparisons:
            word = self._inputs.word.words_of(np.array(cut))
            value = self._inputs.values_of(word, np.array(column))
            operation = AtLeast(self._ports[column], int(word) % (1 << self._inputs.word.bits))
            self._comparisons[column, cut] = self._builder.add(
                self._name("ge", column), operation, None, COMPARISON_DELAY, f">= {value:.9g}"
            )
        return self._comparisons[column, cut]

    def _is_missing(self, column: int) -> Node:
        if column not in self._missing:
            name, operation = f"missing_{self._stems[column]}", IsMissing(self._ports[column])
            self._missing[column] = self._builder.add(name, operation, None, COMPARISON_DELAY)
        return self._missing[column]

    def _name(self, kind: str, column: int) -> str:
        self._counts[kind, column] += 1
        return f"{kind}{self._counts[kind, column]}_{self._stems[column]}"
