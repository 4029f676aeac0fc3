"""Arrow's arrays, read where they lie, through its C data interface.

The interface's structure is fixed: https://arrow.apache.org/docs/format/CDataInterface.html. One export gives
the buffers of every column of a batch, where PyArrow's own objects cost a microsecond for each.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.jit import compiler, python
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC
from quickwood.jit.values import Pointer, Value
from quickwood.tables.native.hash_table import HashTable, Prober
from quickwood.tables.native.lookup import DECLINED, LOOKUP, Lookup, is_available

# The types that are read, by Arrow's names. A column's *kind* is a position in `KINDS`.
NUMBERS: dict[str, np.dtype[Any]] = {np.dtype(it).name: np.dtype(it) for it in "bBhHiIqQ"} | {
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
OFFSETS = {"string": np.int32, "large_string": np.int64}
TEXT = (*OFFSETS, "string_view")
KINDS = ("null", "bool", *NUMBERS, *TEXT)

ITSELF = -1  # In place of a column's position in a batch.
NOT_ENCODED = -1  # In place of the kind of a dictionary's indices.
MOST_TRANSLATED = 2048  # The values of a larger dictionary are looked up for each row.
MOST_LOCKED_CELLS = 4096  # Shorter reads keep the GIL: getting it back can take longer than they do.
VIEW_BYTES, INLINE_BYTES = 16, 12
LANES = 8

_ARRAY_COUNTS = ("length", "null_count", "offset", "n_buffers", "n_children")
_ARRAY = np.dtype([(name, np.int64) for name in (*_ARRAY_COUNTS, "buffers", "children", "dictionary")])
_PLAN_FIELDS = ("position", "kind", "index_kind", "lookup", "table")
_PLAN = np.dtype([(name, np.int64) for name in _PLAN_FIELDS])


@dataclass(frozen=True)
class Source:
    """Where a column is, and how it is read. By default, it is all missing."""

    position: int = ITSELF
    kind: int = KINDS.index("null")
    index_kind: int = NOT_ENCODED
    lookup: Lookup | None = None  # This and the table are None for a column of numbers.
    table: HashTable | None = None


def source_of(arrow_type: Any, lookup: Lookup | None, position: int = ITSELF) -> Source | None:
    """Return None for a column that only Python reads."""
    index_kind = NOT_ENCODED
    if lookup and hasattr(arrow_type, "index_type"):
        index_kind, arrow_type = KINDS.index(str(arrow_type.index_type)), arrow_type.value_type
    if not is_available() or (name := str(arrow_type)) not in KINDS:
        return None
    table = lookup.table if lookup else None
    if table is None and (lookup or name in TEXT):
        return None
    return Source(position, KINDS.index(name), index_kind, lookup, table)


class ArrowReader:
    """Reads arrays, or record batches, of the types that its sources were made for."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._read = sources, _reader()  # The sources own what the plan points at.
        self._plan = np.array(
            [
                (it.position, it.kind, it.index_kind, *(x.address if x else 0 for x in (it.lookup, it.table)))
                for it in sources
            ],
            _PLAN,
        )

    def read(self, cells: Any) -> Array | None:
        """Return float64 (n_sources, n_rows)."""
        return self._read((cells.__arrow_c_array__()[1], self._plan))


def warm_up() -> None:
    _reader()


class _ArrowArray:
    def __init__(self, kernel: Kernel, address: Value) -> None:
        fields = kernel.pointer(address, _ARRAY)
        self.length, self.offset = fields.field("length")[0], fields.field("offset")[0]
        self.n_buffers, self.dictionary = fields.field("n_buffers")[0], fields.field("dictionary")[0]
        self.buffers = kernel.pointer(fields.field("buffers")[0], np.int64)
        self.children = kernel.pointer(fields.field("children")[0], np.int64)
        self.may_have_nulls = fields.field("null_count")[0] != 0


@cache
def _reader() -> Callable[[tuple[Any, Array]], Array | None]:
    kernel = Kernel("read_arrow", GENERIC)
    interpreter = python.Interpreter(kernel)
    arguments = interpreter.items_of(interpreter.argument)
    name = interpreter.call("PyCapsule_GetName", arguments[0])
    address = interpreter.call("PyCapsule_GetPointer", arguments[0], name)
    whole, sources = _ArrowArray(kernel, address), python.ArrayObject(kernel, arguments[1])
    read_values = interpreter.state.cast(np.int64)[0]
    n_rows, n_columns, is_declined = whole.length, sources.shape[0], kernel.variable(0, np.bool_)
    result, block = interpreter.new_floats(n_columns, n_rows, has_rows=kernel.constant(1, np.bool_))

    def read(array: Value, kind: Value, rule: Sequence[Value], begin: Value, n: Value, out: Pointer) -> None:
        is_declined.value |= kernel.call(read_values, [array, kind, *rule, begin, n, out], np.int32) != 0

    with interpreter.without_gil(n_rows * n_columns > MOST_LOCKED_CELLS):
        zero, one = (kernel.constant(it, np.int64) for it in (0, 1))
        for column in kernel.range(kernel.where(n_rows > 0, n_columns, 0)):
            source = sources.data.cast(_PLAN) + column
            position, kind, index_kind, *rule = (source.field(it)[0] for it in _PLAN_FIELDS)
            array, begin, out = kernel.variable(address), kernel.variable(0), block + column * n_rows
            with kernel.when(position != ITSELF):
                array.value, begin.value = whole.children[position], whole.offset
            with kernel.when(index_kind == NOT_ENCODED):
                read(array.value, kind, rule, begin.value, n_rows, out)
            with kernel.when(index_kind != NOT_ENCODED):
                read(array.value, index_kind, (zero, zero), begin.value, n_rows, out)
                values = _ArrowArray(kernel, array.value).dictionary
                n_values = _ArrowArray(kernel, values).length
                null_code = kernel.pointer(rule[0], LOOKUP).field("null")[0]
                is_translated = n_values <= kernel.minimum(n_rows, MOST_TRANSLATED)
                with kernel.when(is_translated):
                    codes = kernel.stack(2 + MOST_TRANSLATED, np.float64)
                    codes[0], codes[1] = null_code, DECLINED
                    with kernel.when(n_values > 0):
                        read(values, kind, rule, zero, n_values, codes + 2)
                    for row in kernel.range(n_rows):
                        out[row] = (codes + 2)[_checked(kernel, out[row], n_values)]
                for row in kernel.range(kernel.where(is_translated, 0, n_rows)):
                    index = _checked(kernel, out[row], n_values)
                    out[row] = kernel.where(index == -2, null_code, DECLINED)
                    with kernel.when(index >= 0):
                        read(values, kind, rule, index, one, out + row)
            # Only now, since a value under a null, or one of a dictionary that no row holds, does not count.
            with kernel.when(rule[0] != 0):
                is_declined.value |= _has_declined(kernel, out, n_rows)
    interpreter.return_none_if(is_declined.value, dropping=result)
    entry_point = compiler.load(kernel.finish(result))
    return python.make_builtin(entry_point, np.array(_value_reader(), np.int64), None)


def _checked(kernel: Kernel, index: Value, n_values: Value) -> Value:
    """Return an index into a dictionary as an integer: -2 for NaN, and -1 if it is out of range."""
    integer = kernel.where(index < 2.0**62, index, -1.0).to(np.int64)  # Converting NaN is undefined.
    is_within = integer.to(np.uint64) < n_values.to(np.uint64)
    return kernel.where(index != index, -2, kernel.where(is_within, integer, -1))


def _has_declined(kernel: Kernel, codes: Pointer, n: Value) -> Value:
    found, n_whole = kernel.variable(kernel.constant(0, np.bool_)), n & -LANES
    for row in kernel.range(0, n_whole, LANES):
        found.value |= (codes.load(row, LANES) == DECLINED).any()
    for row in kernel.range(n_whole, n):
        found.value |= codes[row] == DECLINED
    return found.value


def _value_reader() -> int:
    """Load `int32 (array, kind, lookup, table, begin, n, out)`, which returns 1 if it rounded an integer."""
    kernel = Kernel("read_arrow_values", GENERIC)
    address, kind, lookup, table, begin, n = (kernel.argument(np.int64) for _ in range(6))
    out, rule = kernel.pointer_argument(np.float64), kernel.pointer(lookup, LOOKUP)
    null_code, is_rounded = kernel.variable(math.nan, np.float64), kernel.variable(0, np.bool_)
    with kernel.when(lookup != 0):
        null_code.value = rule.field("null")[0]
    with kernel.when(kind == KINDS.index("null")):  # It has no buffers.
        for row in kernel.range(n):
            out[row] = null_code.value
        kernel.leave(kernel.constant(0, np.int32))

    array = _ArrowArray(kernel, address)
    first, validity, data = array.offset + begin, array.buffers[0], kernel.pointer(array.buffers[1])
    has_nulls = array.may_have_nulls & (validity != 0)
    with kernel.when(kind == KINDS.index("bool")):
        for row in kernel.range(n):
            out[row] = _bit(data, first + row).to(np.float64)
    for name, dtype in NUMBERS.items():
        with kernel.when(kind == KINDS.index(name)):
            for row in kernel.range(n):
                out[row] = number = data.cast(dtype)[first + row].to(np.float64)
                if dtype.kind != "f" and dtype.itemsize == 8:
                    is_rounded.value |= abs(number) >= EXACT_INTEGERS

    with kernel.when(lookup != 0):
        prober, unseen_text = Prober(kernel, table), rule.field("unseen_text")[0]
        with kernel.when(kind < KINDS.index(TEXT[0])):
            for row in kernel.range(n):
                unseen = kernel.where(
                    out[row] != out[row], rule.field("nan")[0], rule.field("unseen_number")[0]
                )
                out[row] = prober.number_code(out[row], unseen)
        for name, offset_type in OFFSETS.items():
            with kernel.when(kind == KINDS.index(name)):
                offsets, text = data.cast(offset_type), kernel.pointer(array.buffers[2])
                end = offsets[array.offset + array.length].to(np.int64)
                for row in kernel.range(n):
                    start, stop = (offsets[first + row + it].to(np.int64) for it in (0, 1))
                    out[row] = prober.text_code(text + start, stop - start, end - start, unseen_text)
        with kernel.when(kind == KINDS.index("string_view")):
            for row in kernel.range(n):
                is_valid = kernel.variable(1, np.bool_)
                with kernel.when(has_nulls):
                    is_valid.value = _bit(kernel.pointer(validity), first + row)
                with kernel.when(is_valid.value):  # The view of a null may point anywhere.
                    out[row] = prober.text_code(*_viewed(kernel, array, data, first + row), unseen_text)

    with kernel.when(has_nulls):
        for byte in kernel.range(first >> 3, (first + n + 7) >> 3):
            for bit in kernel.set_bits(~kernel.pointer(validity)[byte]):
                row = byte * 8 + bit - first
                with kernel.when((row >= 0) & (row < n)):
                    out[row] = null_code.value
    return compiler.load(kernel.finish(is_rounded.value.to(np.int32)))


def _bit(bitmap: Pointer, at: Value) -> Value:
    return (bitmap[at >> 3].to(np.int64) >> (at & 7)) & 1 != 0


def _viewed(kernel: Kernel, array: _ArrowArray, views: Pointer, at: Value) -> tuple[Pointer, Value, Value]:
    """Return a view's text, its length, and how many bytes may be read there, all without a branch.

    A view is a length and then the text itself or, if that is long, a prefix, a buffer and an offset.
    The array's last buffer holds the sizes of those buffers.
    """
    view = views + at * VIEW_BYTES
    length, buffer, start = (view.cast(np.int32)[it].to(np.int64) for it in (0, 2, 3))
    is_inline = length <= INLINE_BYTES

    def unless_inline(place: Pointer) -> Value:
        """An inline view names no buffer, so it loads itself instead."""
        return kernel.pointer(kernel.where(is_inline, view.address(), place.address()), np.int64)[0]

    sizes = kernel.pointer(array.buffers[array.n_buffers - 1], np.int64)
    text = kernel.where(is_inline, (view + 4).address(), unless_inline(array.buffers + (buffer + 2)) + start)
    in_views = (array.offset + array.length - at) * VIEW_BYTES - 4
    n_readable = kernel.where(is_inline, in_views, unless_inline(sizes + buffer) - start)
    return kernel.pointer(text), length, n_readable
