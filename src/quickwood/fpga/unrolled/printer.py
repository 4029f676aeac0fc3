"""What the three printers share: the walk over an expression, and its layout."""

import textwrap
from abc import ABC, abstractmethod
from typing import ClassVar, cast

from quickwood.fpga.hardware import Hardware
from quickwood.fpga.unrolled.graph import (
    Add,
    AtLeast,
    Choice,
    Constant,
    Gate,
    Graph,
    IsMissing,
    Node,
    Port,
    Table,
)


class Printer(ABC):
    """A language's spelling of each operation, as format strings."""

    comment_mark: ClassVar[str] = "//"
    number: ClassVar[str]
    word: ClassVar[str]
    choice: ClassVar[tuple[str, str, str]]  # Before each of the two sides, and after them.
    addition: ClassVar[str]
    negation: ClassVar[str] = "!"
    conjunction: ClassVar[str] = " && "
    disjunction: ClassVar[str] = "|| "

    def __init__(self, graph: Graph, hardware: Hardware, scale: str) -> None:
        self.graph, self.hardware, self.streams = graph, hardware, hardware.streams
        self._values = {"latency": graph.latency, "scale": scale}

    @abstractmethod
    def sources(self) -> dict[str, str]: ...

    @abstractmethod
    def look_up(self, node: Node, codes: dict[str, int]) -> str:
        """Return the read of a node's table, given each code's name and width."""

    def rendered(self, part: str, **values: object) -> dict[str, str]:
        text = self.hardware.render(f"unrolled/{part}", **self._values, **values)
        return {f"{self.hardware.name}_{part}": text}

    def signal(self, node: Node, stage: int) -> str:
        """Return a value's name as a stage reads it: itself, or the register that has carried it there."""
        return node.name if stage == node.stage else f"s{stage - 1}_{node.name}"

    def expression(self, node: Node) -> str:
        def read(operand: Node) -> str:
            return self.signal(operand, node.stage)

        match node.operation:
            case AtLeast(port, word):
                return f"at_least({read(port)}, {self.word.format(bits=port.bits, value=word)})"
            case IsMissing(port):
                return f"is_missing({read(port)})"
            case Gate(terms):
                factors = [[self.negation * (not wanted) + read(it) for it, wanted in term] for term in terms]
                products = [
                    f"({self.conjunction.join(term)})"
                    if min(len(terms), len(term)) > 1
                    else self.conjunction.join(term)
                    for term in factors
                ]
                return (" " if len(terms) < 3 else "\n    ").join(
                    [products[0], *(self.disjunction + product for product in products[1:])]
                )
            case Choice() as choice:
                return self._choice(choice, node)
            case Table(codes, _):
                return self.look_up(node, {read(code): code.bits for code in codes})
            case Add(first, second):
                return self.addition.format(read(first), read(second), bits=node.bits)
            case Constant(value):
                return self.number.format(bits=node.bits, value=value)
        raise AssertionError("a port is not computed")

    def _choice(self, side: Choice | Node | int, node: Node) -> str:
        if isinstance(side, int):
            return self.number.format(bits=node.bits, value=side)
        if isinstance(side, Node):
            return self.signal(side, node.stage)
        opening, middle, closing = self.choice
        opening = opening.format(self.signal(side.condition, node.stage))
        if_true, if_false = self._choice(side.if_true, node), self._choice(side.if_false, node)
        if not any(isinstance(part, Choice) for part in side):
            return f"{opening} {if_true}{middle} {if_false}{closing}"
        return opening + f"\n{if_true}{middle}\n{if_false}{closing}".replace("\n", "\n    ")

    def comment_on(self, node: Node) -> str:
        return f"  {self.comment_mark} {node.comment}" if node.comment else ""

    @property
    def tables(self) -> list[tuple[Node, list[int]]]:
        return [(it, it.operation.values) for it in self.graph.computed if isinstance(it.operation, Table)]

    @property
    def columns(self) -> list[tuple[Node, int]]:
        return [(port, cast(Port, port.operation).column) for port in self.graph.ports]


def indented(lines: list[str], indent: int = 4) -> str:
    return textwrap.indent("\n".join(lines), " " * indent)


def wrapped(items: list[str], a_line: int, separator: str = ", ") -> str:
    """Return items in indented lines of equal counts."""
    lines = (separator.join(items[begin : begin + a_line]) for begin in range(0, len(items), a_line))
    return "    " + f"{separator.rstrip()}\n    ".join(lines)
