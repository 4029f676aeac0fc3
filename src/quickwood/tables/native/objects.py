"""Python's own values, in records and in columns of objects.

A record's keys and categories are found in Python's dicts, since a `str` remembers its hash. A column's text
is found in the hash table, and an object that recurs is known by its address. Only exact types are taken:
a subclass may compare or convert in its own way.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.jit import compiler, python
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC
from quickwood.jit.values import Value
from quickwood.tables.native.hash_table import FACTORS, Prober
from quickwood.tables.native.lookup import DECLINED, LOOKUP, Lookup, is_available

NUMBERS, IGNORED = 0, -1  # In place of the address of a column's `Lookup`.
REMEMBERED = 256  # Objects of a column, by address. A column of text often repeats a few objects.
PAGE_BYTES = 4096  # The least on any system.

_STATE = np.dtype([(name, np.int64) for name in ("n_columns", "keys", "lookups")])


class RecordPicker:
    """`read` makes a dict into a row, and a tuple of dicts or of tuples into a batch."""

    def __init__(self, lookups: Sequence[Lookup | None], ignored: Sequence[int]) -> None:
        self._keys = np.full(len(lookups), object())  # Which no dict has.
        addresses = np.array([it.address if it else NUMBERS for it in lookups], np.int64)
        addresses[list(ignored)] = IGNORED
        state = np.array((len(lookups), self._keys.ctypes.data, addresses.ctypes.data), _STATE)
        self.read: Callable[[Any], Array | None] = python.make_builtin(
            _record_reader(), state, (self._keys, addresses, list(lookups))
        )

    def use_keys(self, keys: Sequence[Any]) -> None:
        """Pick these from dicts. Interned, they match the keys of a program's literals by identity."""
        interned = (sys.intern(key) if type(key) is str else key for key in keys)
        self._keys[:] = np.fromiter(interned, object, len(keys))


def read_objects(cells: Array, lookup: Lookup | None, null_type: type | None = None) -> Array | None:
    """Return the numbers for a 1-D array of objects, in which any of `null_type` is a null."""
    if not is_available():
        return None
    table = lookup.table if lookup else None
    addresses = lookup.address if lookup else NUMBERS, table.address if table else 0
    return _column_reader()((cells, *addresses, null_type))


def warm_up() -> None:
    _column_reader()


@cache
def _record_reader() -> int:
    kernel = Kernel("read_records", GENERIC)
    interpreter = python.Interpreter(kernel)
    state, given = interpreter.state.cast(_STATE), interpreter.argument
    n_columns = state.field("n_columns")[0]
    keys, lookups = (kernel.pointer(state.field(name)[0], np.int64) for name in ("keys", "lookups"))

    is_batch, alone = interpreter.is_a(given, "tuple"), kernel.stack(1, np.int64)
    alone[0] = given
    records = kernel.pointer(
        kernel.where(is_batch, interpreter.items_of(given).address(), alone.address()), np.int64
    )
    n_rows = kernel.variable(1)
    with kernel.when(is_batch):
        n_rows.value = interpreter.call("PyTuple_Size", given)
    result, out = interpreter.new_floats(n_rows.value, n_columns, has_rows=is_batch)

    for row in kernel.range(n_rows.value):
        record = records[row]
        is_dict, is_tuple = interpreter.is_a(record, "dict"), interpreter.is_a(record, "tuple")
        is_like_first = interpreter.type_of(record) == interpreter.type_of(records[0])
        interpreter.return_none_if(~((is_dict | is_tuple) & is_like_first), dropping=result)
        with kernel.when(is_tuple):
            interpreter.return_none_if(interpreter.call("PyTuple_Size", record) != n_columns, dropping=result)
        for column in kernel.range(n_columns):
            number, cell = kernel.variable(math.nan, np.float64), kernel.variable(0)
            with kernel.when(lookups[column] != IGNORED):
                with kernel.when(is_dict):
                    cell.value = interpreter.item_of(record, keys[column])
                with kernel.when(is_tuple):
                    cell.value = interpreter.items_of(record)[column]
                interpreter.return_none_if(cell.value == 0, dropping=result)
                number.value = _number_of(kernel, interpreter, cell.value, lookups[column], "null", result)
            out[row * n_columns + column] = number.value
    return compiler.load(kernel.finish(result))


@cache
def _column_reader() -> Callable[[tuple[Array, int, int, type | None]], Array | None]:
    kernel = Kernel("read_objects", GENERIC)
    interpreter = python.Interpreter(kernel)
    arguments = interpreter.items_of(interpreter.argument)
    cells, null_type = python.ArrayObject(kernel, arguments[0]), arguments[3]
    lookup, table = (interpreter.integer_of(arguments[at])[0] for at in (1, 2))
    n_rows, stride, rule = cells.shape[0], cells.strides[0], kernel.pointer(lookup, LOOKUP)
    result, out = interpreter.new_floats(n_rows, n_rows, has_rows=kernel.constant(0, np.bool_))

    def number_of(cell: Value) -> Value:
        interpreter.return_none_if(cell == 0, dropping=result)
        number, is_null = kernel.variable(math.nan, np.float64), interpreter.type_of(cell) == null_type
        is_in_table = (table != 0) & interpreter.is_a(cell, "str")
        with kernel.when(is_in_table):
            text, length = interpreter.utf8_of(cell, dropping=result)
            # The bytes after a text are masked away, and reading them cannot fault within its page.
            n_readable = kernel.maximum(length, PAGE_BYTES - (text.address() & (PAGE_BYTES - 1)))
            number.value = Prober(kernel, table).text_code(
                text, length, n_readable, rule.field("unseen_text")[0]
            )
        with kernel.when(is_null & (lookup != NUMBERS)):
            number.value = rule.field("null")[0]
        with kernel.when(~(is_in_table | is_null)):
            number.value = _number_of(kernel, interpreter, cell, lookup, "none", result)
        interpreter.return_none_if((lookup != NUMBERS) & (number.value == DECLINED), dropping=result)
        return number.value

    # No Python code runs in the loop, so an address stays that of one object.
    addresses, numbers = kernel.stack(REMEMBERED, np.int64), kernel.stack(REMEMBERED, np.float64)
    for slot in kernel.range(REMEMBERED):
        addresses[slot] = -1
    for row in kernel.range(n_rows):
        cell = cells.data.skip(row * stride).cast(np.int64)[0]
        slot = (cell * FACTORS[0] >> 48) & (REMEMBERED - 1)
        with kernel.when(addresses[slot] != cell):
            addresses[slot], numbers[slot] = cell, number_of(cell)
        out[row] = numbers[slot]
    return python.make_builtin(compiler.load(kernel.finish(result)), np.zeros(()), None)


def _number_of(
    kernel: Kernel, interpreter: python.Interpreter, cell: Value, lookup: Value, none_is: str, result: Value
) -> Value:
    """Return what the trees see for an object, or else drop `result` and leave the function."""
    is_none, is_text = interpreter.is_none(cell), interpreter.is_a(cell, "str")
    is_float, is_integer = interpreter.is_a(cell, "float", "float64"), interpreter.is_a(cell, "int", "bool")
    is_category, rule = lookup != NUMBERS, kernel.pointer(lookup, LOOKUP)
    interpreter.return_none_if(~(is_none | is_float | is_integer | (is_text & is_category)), dropping=result)

    number, code = kernel.variable(math.nan, np.float64), kernel.variable(0)
    with kernel.when(is_category & ~is_none):
        code.value = interpreter.item_of(rule.field("dict")[0], cell)
    with kernel.when(code.value != 0):
        number.value = interpreter.float_of(code.value)
    with kernel.when(code.value == 0):
        with kernel.when(is_float):
            number.value = interpreter.float_of(cell)
        with kernel.when(is_integer):
            integer, overflows = interpreter.integer_of(cell)
            number.value = integer.to(np.float64)
            interpreter.return_none_if(overflows | (abs(number.value) >= EXACT_INTEGERS), dropping=result)
        with kernel.when(is_category):
            other = kernel.where(
                number.value != number.value, rule.field("nan")[0], rule.field("unseen_number")[0]
            )
            other = kernel.where(is_text, rule.field("unseen_text")[0], other)
            number.value = kernel.where(is_none, rule.field(none_is)[0], other)
            interpreter.return_none_if(number.value == DECLINED, dropping=result)
    return number.value
