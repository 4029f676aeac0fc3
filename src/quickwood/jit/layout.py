"""Where CPython and NumPy keep the fields that native code reads, and a check that they still do.

The check reads only inside objects that it made, and follows no pointer until it has recognised it, so a
release that moves a field costs the shortcut and no more.
"""

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np

# In bytes from an object's address. The header is longer in some builds, and always ends with the type.
_HEADER = object.__basicsize__
TYPE, TUPLE_ITEMS = _HEADER - 8, tuple.__basicsize__
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE = (_HEADER + it for it in (0, 8, 16, 24, 40))
DTYPE_BYTE_ORDER, DTYPE_NUMBER = _HEADER + 10, _HEADER + 12

PYTHON_FUNCTIONS = (
    "Py_IncRef",
    "Py_DecRef",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyMem_RawMalloc",
    "PyMem_RawCalloc",
    "PyMem_RawFree",
    "PyCFunction_NewEx",
    "PyCapsule_GetName",
    "PyCapsule_GetPointer",
    "PyDict_GetItemWithError",
    "PyErr_Clear",
    "PyFloat_AsDouble",
    "PyLong_AsLongLongAndOverflow",
    "PyObject_CallOneArg",
    "PyTuple_Size",
    "PyUnicode_AsUTF8AndSize",
)
# Positions in NumPy's table, which it changes only with the version of its binary interface.
NUMPY_FUNCTIONS = {"PyArray_Return": 76, "PyArray_NewFromDescr": 94}
NDARRAY_POSITION = 2
NUMPY_INTERFACES = (0x01000009, 0x02000000)


@cache
def is_known() -> bool:
    """Whether native code may read Python's objects. Without the GIL, they could change while it does."""
    if sys.implementation.name != "cpython" or not getattr(sys, "_is_gil_enabled", lambda: True)():
        return False
    block = np.zeros((3, 5, 7))
    arrays = [block[1, 2, 3:], block[1:, ::2, 0], block, *(np.zeros(2, it) for it in ("f4", ">f8", "u1"))]
    items = (block, arrays)
    return (
        all(_field(items, TUPLE_ITEMS + 8 * at) == id(item) for at, item in enumerate(items))
        and all(map(_has_known_fields, arrays))
        and all(map(_has_known_sizes, arrays))
        and bool(function_addresses())
    )


def _field(owner: Any, offset: int, kind: Any = ctypes.c_int64) -> int | None:
    """Return None for a field that would lie outside the object."""
    size = type(owner).__basicsize__ + (type(owner).__itemsize__ and type(owner).__itemsize__ * len(owner))
    if not 0 <= offset <= size - ctypes.sizeof(kind):
        return None
    return int(kind.from_address(id(owner) + offset).value)


def _has_known_fields(array: np.ndarray[Any, Any]) -> bool:
    """The shape and the strides are known by lying end to end."""
    shape, strides = _field(array, ARRAY_SHAPE), _field(array, ARRAY_STRIDES)
    return (
        _field(array, TYPE) == id(np.ndarray)
        and _field(array, ARRAY_DATA) == array.ctypes.data
        and _field(array, ARRAY_NDIM, ctypes.c_int32) == array.ndim
        and _field(array, ARRAY_DTYPE) == id(array.dtype)
        and _field(array.dtype, DTYPE_BYTE_ORDER, ctypes.c_uint8) == ord(array.dtype.byteorder)
        and _field(array.dtype, DTYPE_NUMBER, ctypes.c_int32) == array.dtype.num
        and shape is not None
        and strides == shape + 8 * array.ndim
    )


def _has_known_sizes(array: np.ndarray[Any, Any]) -> bool:
    sizes = (ctypes.c_int64 * (2 * array.ndim)).from_address(_field(array, ARRAY_SHAPE) or 0)
    return list(sizes) == [*array.shape, *array.strides]


def function_addresses() -> dict[str, int]:
    """Return CPython's and NumPy's functions by name, or none if any is in doubt."""
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    try:
        if core is None or core._get_ndarray_c_version() not in NUMPY_INTERFACES:
            return {}
        prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
        table = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(core._ARRAY_API, None)
        found = {
            name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in PYTHON_FUNCTIONS
        }
    except (AttributeError, ValueError):  # A name is gone, or the program that embeds Python hides it.
        return {}
    if table[NDARRAY_POSITION] != id(np.ndarray):
        return {}
    return {name: int(it or 0) for name, it in found.items()} | {
        name: table[at] for name, at in NUMPY_FUNCTIONS.items()
    }
