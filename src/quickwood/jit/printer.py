"""One function of C or CUDA, written by running Python, as `Kernel` writes one in LLVM.

    printer = Printer(C99)
    values, total = printer.pointer("values", np.float32), printer.variable(0.0, np.float32)
    for at in printer.range(0, 10):
        total.value += values[at]
    text = printer.function("total", ["const float *values"], total.value)

Each operation is rounded once, to its own type, so the results have the bits of NumPy's and a kernel's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from quickwood.jit.dialects import Dialect

INDEX = np.dtype(np.int32)
LONGEST_EXPRESSION = 40  # Characters. A longer one gets a variable, so that each use of it stays short.


def _operator(symbol: str, reflected: bool = False) -> Any:
    def apply(self: Expression, other: Any) -> Expression:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        return self.printer.operation(left, symbol, right)

    return apply


@dataclass(frozen=True, eq=False)
class Expression:
    """Text whose value never changes. Python numbers take the other operand's type."""

    printer: Printer
    text: str
    dtype: np.dtype[Any]
    is_compound: bool = False

    __add__ = __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__ = __rmul__ = _operator("*")
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")

    def __neg__(self) -> Expression:
        return self.printer.expression(f"-{self}", self.dtype)

    def __abs__(self) -> Expression:
        return self.printer.expression(self.printer.dialect.absolute.format(self), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("an expression's value is not known while it is printed; use `where`")

    def __str__(self) -> str:
        """Return the text as an operand."""
        return f"({self.text})" if self.is_compound else self.text

    def like(self, other: Any) -> Expression:
        return self.printer.constant(other, self.dtype)


@dataclass(frozen=True, eq=False)
class Pointer:
    printer: Printer
    text: str
    dtype: np.dtype[Any]
    is_narrowed: bool = False  # Its items are stored in a smaller type.

    def __add__(self, index: Expression | int) -> Pointer:
        return replace(self, text=f"({self.text} + {index})")

    def __getitem__(self, index: Expression | int) -> Expression:
        cast = f"({self.printer.dialect.type_name(self.dtype)})" if self.is_narrowed else ""
        return self.printer.declare(cast + self._item(index), self.dtype)

    def __setitem__(self, index: Expression | int, value: Any) -> None:
        self.printer.emit(f"{self._item(index)} = {self.printer.constant(value, self.dtype).text};")

    def _item(self, index: Expression | int) -> str:
        return f"{self.text}[{self.printer.constant(index, INDEX).text}]"


class Variable:
    """A value that loops may change."""

    def __init__(self, initial: Expression) -> None:
        self._own = initial.printer.declare(initial.text, initial.dtype, qualifiers="")

    @property
    def value(self) -> Expression:
        return self._own.printer.declare(self._own.text, self._own.dtype)

    @value.setter
    def value(self, new: Any) -> None:
        self._own.printer.emit(f"{self._own} = {self._own.like(new).text};")


class Printer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._numbers = count(1)
        self._lines: list[str] = []
        self._depth = 1
        self._last_map: tuple[str, int, Expression] | None = None  # Its values, its last line, its index.

    def function(self, name: str, parameters: Sequence[str], result: Expression | None = None) -> str:
        """End the function, and return its text."""
        if result is not None:
            self.emit(f"return {result.text};")
        returns = "void" if result is None else self.dialect.type_name(result.dtype)
        head = f"{self.dialect.function_prefix} {returns} {name}({', '.join(parameters)}) {{"
        return "\n".join([head, *self._lines, "}"])

    # Values

    @np.errstate(over="ignore")
    def constant(self, number: Any, dtype: DTypeLike) -> Expression:
        """Return a Python number in this type, and an expression as it is."""
        if isinstance(number, Expression):
            return number
        dtype = np.dtype(dtype)
        text = str(int(number)) if dtype.kind == "b" else self.dialect.literal(dtype.type(number))
        return Expression(self, text, dtype, is_compound=text.startswith("-"))

    def variable(self, initial: Any, dtype: DTypeLike = np.int64, /) -> Variable:
        return Variable(self.constant(initial, dtype))

    def pointer(self, text: str, dtype: DTypeLike, is_narrowed: bool = False) -> Pointer:
        return Pointer(self, text, np.dtype(dtype), is_narrowed)

    def stack(self, length: int, dtype: DTypeLike) -> Pointer:
        """Return an uninitialised local array."""
        name = f"a{next(self._numbers)}"
        self.emit(f"{self.dialect.type_name(dtype)} {name}[{length}];")
        return self.pointer(name, dtype)

    def operation(self, left: Expression, symbol: str, right: Expression) -> Expression:
        text, dtype = f"{left} {symbol} {right}", left.dtype
        if symbol in ("<", "<=", ">", ">=", "==", "!="):
            return self.expression(text, np.bool_)
        if dtype.kind == "f" and symbol in ("*", "/"):  # A compiler may turn a quotient into a product.
            return self.declare(text, dtype, f"const {self.dialect.unfused}")
        if dtype.kind == "f":  # Repeating its text would repeat its reads of volatile variables.
            return self.declare(text, dtype)
        if dtype == np.int64 and symbol in ("+", "-", "<<"):  # A float's bits may overflow, and must wrap.
            signed, unsigned = map(self.dialect.type_name, (np.int64, np.uint64))
            text = f"({signed})(({unsigned}){left} {symbol} ({unsigned}){right})"
        return self.expression(text, dtype)

    def where(self, condition: Any, if_true: Any, if_false: Any, /) -> Expression:
        model = if_true if isinstance(if_true, Expression) else if_false
        first, second = model.like(if_true), model.like(if_false)
        return self.declare(f"{condition} ? {first} : {second}", np.promote_types(first.dtype, second.dtype))

    def convert(self, value: Any, dtype: Any, /) -> Any:
        cast = f"({self.dialect.type_name(dtype)}){value}"
        return value if value.dtype == dtype else Expression(self, cast, np.dtype(dtype))

    def reinterpret(self, value: Any, dtype: Any, /) -> Expression:
        """Read a float64 as an int64, or the reverse."""
        if casts := self.dialect.bit_casts:
            return self.declare(f"{casts[np.dtype(dtype).kind]}({value.text})", dtype)
        old, new, name = *map(self.dialect.type_name, (value.dtype, dtype)), f"v{next(self._numbers)}"
        self.emit(f"const union {{ {old} from; {new} to; }} {name} = {{{value.text}}};")
        return Expression(self, f"{name}.to", np.dtype(dtype))

    # Loops

    def range(self, first: Expression | int, stop: Expression | int, /) -> Iterator[Expression]:
        at = Expression(self, f"i{next(self._numbers)}", INDEX)
        self.emit(f"for ({self.dialect.type_name(INDEX)} {at} = {first}; {at} < {stop}; {at}++) {{")
        yield from self._body(at)

    def map(self, values: Pointer, count: Expression | int, formula: Callable[[Any], Any], /) -> None:
        """Replace each value by a formula of it. Maps in succession share a loop, and so one pass."""
        span, loop = f"{values.text}[:{count}]", self.range(0, count)
        if self._last_map and self._last_map[:2] == (span, len(self._lines)):
            self._lines.pop()
            loop = self._body(self._last_map[2])
        for at in loop:
            values[at] = formula(values[at])
        self._last_map = span, len(self._lines), at

    def sort(self, values: Pointer, count: Expression | int, /) -> None:
        """Sort by insertion. Equal values keep their order."""
        for newest in self.range(1, count):
            value, items = values[newest], values.text
            self.emit(f"{self.dialect.type_name(INDEX)} at = {newest};")
            self.emit(f"for (; at > 0 && {items}[at - 1] > {value}; at--) {items}[at] = {items}[at - 1];")
            self.emit(f"{items}[at] = {value};")

    def _body(self, index: Expression) -> Iterator[Expression]:
        self._depth += 1
        yield index
        self._depth -= 1
        self.emit("}")

    # Statements

    def emit(self, statement: str) -> None:
        self._lines.append("    " * self._depth + statement)

    def declare(self, text: str, dtype: DTypeLike, qualifiers: str = "const ") -> Expression:
        name = f"v{next(self._numbers)}"
        self.emit(f"{qualifiers}{self.dialect.type_name(dtype)} {name} = {text};")
        return Expression(self, name, np.dtype(dtype))

    def expression(self, text: str, dtype: DTypeLike) -> Expression:
        if len(text) > LONGEST_EXPRESSION:
            return self.declare(text, dtype)
        return Expression(self, text, np.dtype(dtype), is_compound=True)


def print_formula(
    dialect: Dialect, name: str, dtype: np.dtype[Any], body: Callable[..., Any], parameters: Sequence[str]
) -> str:
    """Return a function of numbers of one type, by running `body(printer, *parameters)`."""
    printer = Printer(dialect)
    result = body(printer, *(Expression(printer, parameter, dtype) for parameter in parameters))
    return printer.function(name, [f"{dialect.type_name(dtype)} {it}" for it in parameters], result)
