"""What a kernel needs to be a CPython builtin that takes Python's objects and returns NumPy arrays.

Such a call costs tens of nanoseconds, where `ctypes` costs microseconds. Arrays are read through their
fields, and made through NumPy's function table, so nothing here may be used unless `layout.is_known()`.
Objects are handled as int64 addresses, and API functions come from a table, so the code holds none.
"""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from quickwood.jit import layout
from quickwood.jit.kernel import Kernel
from quickwood.jit.values import Pointer, Value

_METH_O = 0x8  # This and the structure below are part of CPython's stable binary interface.
_TYPES = (np.ndarray, np.float64, float, int, bool, str, dict, tuple)
_OBJECTS = {kind.__name__: kind for kind in _TYPES} | {"None": None, "float64 dtype": np.dtype(np.float64)}
_API_NAMES = (*layout.PYTHON_FUNCTIONS, *layout.NUMPY_FUNCTIONS, *_OBJECTS)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def make_builtin(address: int, state: np.ndarray[Any, Any], keep_alive: object) -> Callable[[Any], Any]:
    """Wrap a kernel that began with `Interpreter(kernel)` as a function of one argument."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    builtin: Callable[[Any], Any] = new_function(
        _definition(address), (_api_table(), state, keep_alive), None
    )
    return builtin


@cache
def _definition(address: int) -> int:
    """Return the address of a method definition. It is never freed, as CPython reads it until it exits."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
        ("PyMem_RawCalloc", ctypes.pythonapi)
    )
    memory: int = allocate(1, ctypes.sizeof(_MethodDefinition) + 1)
    definition = _MethodDefinition.from_address(memory)
    definition.name = memory + ctypes.sizeof(_MethodDefinition)  # An empty string.
    definition.function, definition.flags = address, _METH_O
    return memory


@cache
def _api_table() -> np.ndarray[Any, Any]:
    addresses = layout.function_addresses() | {name: id(it) for name, it in _OBJECTS.items()}
    return np.array([addresses[name] for name in _API_NAMES], np.int64)


def data_addresses(arrays: Iterable[np.ndarray[Any, Any]]) -> np.ndarray[Any, Any]:
    """Return where each array's data starts. NumPy's own ways take five times as long."""
    return np.array(
        [ctypes.c_int64.from_address(id(it) + layout.ARRAY_DATA).value for it in arrays], np.int64
    )


class ArrayObject:
    """The fields of an `ndarray`."""

    def __init__(self, kernel: Kernel, address: Value) -> None:
        def field(offset: int, dtype: DTypeLike = np.int64) -> Value:
            return kernel.pointer(address + offset, dtype)[0]

        self.data = kernel.pointer(field(layout.ARRAY_DATA))
        self.ndim = field(layout.ARRAY_NDIM, np.int32).to(np.int64)
        self.shape = kernel.pointer(field(layout.ARRAY_SHAPE), np.int64)
        self.strides = kernel.pointer(field(layout.ARRAY_STRIDES), np.int64)
        self._dtype = kernel.pointer(field(layout.ARRAY_DTYPE))

    def has_dtype(self, dtype: DTypeLike) -> Value:
        order, number = self._dtype[layout.DTYPE_BYTE_ORDER], self._dtype + layout.DTYPE_NUMBER
        is_native = (order == ord("=")) | (order == ord("<")) | (order == ord("|"))
        return is_native & (number.cast(np.int32)[0] == np.dtype(dtype).num)


class Interpreter:
    """The arguments of a builtin, and the calls that it may make."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.owner, self.argument = kernel.argument(np.int64), kernel.argument(np.int64)
        items = self.items_of(self.owner)
        self._table = ArrayObject(kernel, items[0]).data.cast(np.int64)
        self.state = ArrayObject(kernel, items[1]).data

    def call(
        self, name: str, *arguments: Value | Pointer | int, returns: DTypeLike | None = np.int64
    ) -> Value:
        values = [self._kernel.constant(x, np.int64) if isinstance(x, int) else x for x in arguments]
        return self._kernel.call(self._entry(name), values, returns)

    def type_of(self, address: Value) -> Value:
        return self._kernel.pointer(address + layout.TYPE, np.int64)[0]

    def is_a(self, address: Value, name: str, *others: str) -> Value:
        """Whether the object has exactly one of these types; a subclass may mean something else."""
        matches = self.type_of(address) == self._entry(name)
        return matches | self.is_a(address, *others) if others else matches

    def is_none(self, address: Value) -> Value:
        return address == self._entry("None")

    def items_of(self, a_tuple: Value) -> Pointer:
        return self._kernel.pointer(a_tuple + layout.TUPLE_ITEMS, np.int64)

    def item_of(self, a_dict: Value, key: Value) -> Value:
        """Return a borrowed value, or zero with no exception set."""
        item = self.call("PyDict_GetItemWithError", a_dict, key)
        with self._kernel.when(item == 0):
            self.call("PyErr_Clear", returns=None)
        return item

    def float_of(self, a_float: Value) -> Value:
        return self.call("PyFloat_AsDouble", a_float, returns=np.float64)

    def integer_of(self, an_int: Value) -> tuple[Value, Value]:
        """Return it as int64, and whether it is too large for that."""
        overflow = self._kernel.stack(1, np.int32)
        return self.call("PyLong_AsLongLongAndOverflow", an_int, overflow), overflow[0] != 0

    def utf8_of(self, a_str: Value, dropping: Value) -> tuple[Pointer, Value]:
        """Return its bytes and their number. For a lone surrogate, which has none, leave with None."""
        length = self._kernel.stack(1, np.int64)
        text = self.call("PyUnicode_AsUTF8AndSize", a_str, length)
        with self._kernel.when(text == 0):
            self.call("PyErr_Clear", returns=None)
        self.return_none_if(text == 0, dropping)
        return self._kernel.pointer(text), length[0]

    @contextmanager
    def without_gil(self, condition: Value) -> Iterator[None]:
        """Let other threads run during the body, if the condition holds."""
        thread = self._kernel.variable(0)
        with self._kernel.when(condition):
            thread.value = self.call("PyEval_SaveThread")
        yield
        with self._kernel.when(condition):
            self.call("PyEval_RestoreThread", thread.value, returns=None)

    def new_floats(self, n_rows: Value, width: Value, *, has_rows: Value) -> tuple[Value, Pointer]:
        """Return a new float64 array and its data, or leave with an exception. It may be one row alone."""
        kernel, shape = self._kernel, self._kernel.stack(2, np.int64)
        shape[0], shape[1] = n_rows, width
        ndim = 1 + has_rows.to(np.int64)
        array = self.new_array(self._entry("float64 dtype"), ndim, shape + (2 - ndim))
        return array, ArrayObject(kernel, array).data.cast(np.float64)

    def new_array(self, dtype_object: Value, ndim: Value, shape: Pointer) -> Value:
        """Return a new C-ordered array, or leave with an exception."""
        self.call("Py_IncRef", dtype_object, returns=None)
        no_flags = self._kernel.constant(0, np.int32)
        arguments = (self._entry("ndarray"), dtype_object, ndim.to(np.int32), shape)
        array = self.call("PyArray_NewFromDescr", *arguments, 0, 0, no_flags, 0)
        with self._kernel.when(array == 0):
            self._kernel.leave(array)
        return array

    def return_none_if(self, condition: Value, dropping: Value | None = None) -> None:
        """`dropping` is an object that the function owns, and then no longer needs."""
        with self._kernel.when(condition):
            if dropping is not None:
                self.call("Py_DecRef", dropping, returns=None)
            self.call("Py_IncRef", self._entry("None"), returns=None)
            self._kernel.leave(self._entry("None"))

    def _entry(self, name: str) -> Value:
        return self._table[_API_NAMES.index(name)]
