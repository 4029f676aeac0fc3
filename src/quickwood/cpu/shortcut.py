"""The native entry point for plain arrays, which skips Python's checks and conversions.

It takes an `ndarray` of the right width, finds a *route* for its dtype and row count,
and returns the finished result. For anything else it returns None, and Python takes over: an unusual
input, a batch worth splitting among threads, a refused value, or a kernel that is not built yet.

Given a native reader of dicts, it also takes a dict, which that reader makes into a float64 row.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from quickwood.cpu.driver import BLOCK_ROWS
from quickwood.cpu.loaded import Loaded
from quickwood.forest import Ensemble, Output
from quickwood.forest.arrays import FLOAT32, FLOAT64, UINT8
from quickwood.forest.category_numbers import takes_arrays_as_they_are
from quickwood.jit import compiler, layout, python
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC
from quickwood.jit.values import Pointer, Value

STACK_BYTES = 16 * 1024  # Scratch up to this size lies on the stack, which spares `malloc`.
ROUTED_DTYPES: tuple[np.dtype[Any], ...] = FLOAT32, FLOAT64, UINT8
MOST_ROUTES = 32  # For each of those.

_ROUTE_FIELDS = (
    "least_rows",
    "most_rows",
    "most_locked_rows",
    "kernel",
    "blob",
    "fixed_bytes",
    "row_bytes",
    "block_rows",
)
_ROUTE = np.dtype([(name, np.int64) for name in _ROUTE_FIELDS])
_HEADER_FIELDS = ("n_columns", "dtype", "row_ndim", "width", "driver", "blob", "fixed_bytes", "row_bytes")
_DICT_FIELDS = ("array_entry_point", "takes_arrays", "read_dict")
_STATE = np.dtype(
    [
        *((name, np.int64) for name in _HEADER_FIELDS + _DICT_FIELDS),
        ("routes", _ROUTE, (len(ROUTED_DTYPES), MOST_ROUTES)),
    ]
)


class Shortcut:
    """Gives one output of a model, or None: `call` for a user's input, `call_converted` for coded rows."""

    def __init__(self, forest: Ensemble, output: Output) -> None:
        self.output = output
        self.call: Callable[[Any], Any] = lambda X: None
        self.call_converted: Callable[[Any], Any] = self.call
        self._forest = forest
        self._state = np.zeros((), _STATE)
        self._in_use: list[object] = []
        self._read_dict: Callable[[Any], Any] | None = None

    def take_dicts(self, read_dict: Callable[[Any], Any] | None) -> None:
        """Serve dicts from now on. `read_dict` returns one's row, or None. The first one given stays."""
        if self._read_dict is None and read_dict is not None:
            with compiler.BUILD_LOCK:
                self._read_dict = self._read_dict or read_dict
                if self._in_use:
                    self._open_to_dicts()

    def add_route(
        self, dtype: np.dtype[Any], rows: range, most_locked_rows: int, driver: Loaded, kernel: Loaded
    ) -> None:
        """Serve calls of so many rows from now on. Larger ones than `most_locked_rows` release the GIL."""
        routes = self._state["routes"][ROUTED_DTYPES.index(dtype)]
        free = np.flatnonzero(routes["kernel"] == 0)
        if not (rows and len(free) and layout.is_known()):
            return
        if not self._in_use:
            self._open(driver)
        self._in_use.append(kernel)
        program = kernel.program
        sizes = program.fixed_scratch_bytes, program.row_scratch_bytes, program.block_rows
        routes[free[0]] = (rows.start, -1, most_locked_rows, kernel.address, kernel.blob_address, *sizes)
        routes["most_rows"][free[0]] = rows.stop - 1  # Last, as another thread may be looking for a route.

    def _open(self, driver: Loaded) -> None:
        forest, dtype = self._forest, self._forest.dtype_of(self.output)
        header = (
            *(
                forest.encoding.n_columns,
                id(dtype),
                len(forest.row_shape_of(self.output)),
                forest.width_of(self.output),
            ),
            *(
                driver.address,
                driver.blob_address,
                driver.program.fixed_scratch_bytes,
                driver.program.row_scratch_bytes,
            ),
        )
        for name, value in zip(_HEADER_FIELDS, header, strict=True):
            self._state[name] = value
        self._state["routes"]["most_rows"] = -1
        self._in_use += [driver, dtype]
        self.call_converted = python.make_builtin(_entry_point(), self._state, self._in_use)
        if takes_arrays_as_they_are(forest):
            self.call = self.call_converted
            self._state["takes_arrays"] = True
        if self._read_dict:
            self._open_to_dicts()

    def _open_to_dicts(self) -> None:
        self._in_use.append(self._read_dict)
        self._state["array_entry_point"], self._state["read_dict"] = _entry_point(), id(self._read_dict)
        self.call = python.make_builtin(_dict_entry_point(), self._state, self._in_use)


@cache
def _dict_entry_point() -> int:
    """Emit and load the function that stands before `_entry_point` once a model takes dicts."""
    kernel = Kernel("dict_shortcut", GENERIC)
    interpreter = python.Interpreter(kernel)
    state, given = interpreter.state.cast(_STATE), interpreter.argument
    entry_point, takes_arrays, read_dict = (state.field(name)[0] for name in _DICT_FIELDS)
    with kernel.when(~interpreter.is_a(given, "dict")):
        interpreter.return_none_if(takes_arrays == 0)
        kernel.leave(kernel.call(entry_point, [interpreter.owner, given], np.int64))
    row = interpreter.call("PyObject_CallOneArg", read_dict, given)
    with kernel.when(row == 0):
        kernel.leave(row)
    result = kernel.call(entry_point, [interpreter.owner, row], np.int64)
    interpreter.call("Py_DecRef", row, returns=None)
    return compiler.load(kernel.finish(result))


@cache
def _entry_point() -> int:
    """Emit and load the function. It is the same for every model, which it knows only as its state."""
    kernel = Kernel("shortcut", GENERIC)
    interpreter = python.Interpreter(kernel)
    state = interpreter.state.cast(_STATE)
    header = {name: state.field(name)[0] for name in _HEADER_FIELDS}

    interpreter.return_none_if(~interpreter.is_a(interpreter.argument, "ndarray"))
    array = python.ArrayObject(kernel, interpreter.argument)
    is_batch, kind = array.ndim == 2, kernel.constant(-1, np.int64)
    for number, dtype in enumerate(ROUTED_DTYPES):
        kind = kernel.where(array.has_dtype(dtype), number, kind)
    interpreter.return_none_if(~(is_batch | (array.ndim == 1)) | (kind < 0))
    interpreter.return_none_if(array.shape[array.ndim - 1] != header["n_columns"])
    n_rows = kernel.where(is_batch, array.shape[0], 1)
    strides = array.strides[0], array.strides[array.ndim - 1]
    routes = state.field("routes").cast(_ROUTE) + kind * MOST_ROUTES
    route = _find_route(kernel, interpreter, routes, n_rows)

    shape = kernel.stack(2, np.int64)
    shape[0], shape[1] = n_rows, header["width"]
    ndim = header["row_ndim"] + is_batch.to(np.int64)
    result = interpreter.new_array(header["dtype"], ndim, shape + (~is_batch).to(np.int64))

    n_bytes = LINE_BYTES + header["fixed_bytes"] + header["row_bytes"] * kernel.minimum(n_rows, BLOCK_ROWS)
    n_bytes += route["fixed_bytes"] + route["row_bytes"] * kernel.minimum(n_rows, route["block_rows"])
    memory, failed = (
        kernel.variable(kernel.stack(STACK_BYTES, np.uint8).address()),
        kernel.variable(1, np.int32),
    )
    with kernel.when(n_bytes > STACK_BYTES):
        memory.value = interpreter.call("PyMem_RawMalloc", n_bytes)
    with kernel.when(memory.value != 0):
        zero = kernel.constant(0, np.int64)
        arguments: list[Value | Pointer] = [
            header["blob"],
            route["kernel"],
            route["blob"],
            array.data,
            *strides,
            n_rows,
            zero,
            zero,
        ]
        arguments += [python.ArrayObject(kernel, result).data, (memory.value + LINE_BYTES - 1) & -LINE_BYTES]
        with interpreter.without_gil(n_rows > route["most_locked_rows"]):
            failed.value = kernel.call(header["driver"], arguments, np.int32)
    with kernel.when(n_bytes > STACK_BYTES):
        interpreter.call("PyMem_RawFree", memory.value, returns=None)
    interpreter.return_none_if(failed.value != 0, dropping=result)
    return compiler.load(kernel.finish(interpreter.call("PyArray_Return", result)))


def _find_route(
    kernel: Kernel, interpreter: python.Interpreter, routes: Pointer, n_rows: Value
) -> dict[str, Value]:
    index = kernel.variable(0)

    def misses() -> Value:
        route = routes + index.value
        return (n_rows < route.field("least_rows")[0]) | (n_rows > route.field("most_rows")[0])

    with kernel.loop(misses):
        index.value += 1
        interpreter.return_none_if(index.value == MOST_ROUTES)
    return {name: (routes + index.value).field(name)[0] for name in _ROUTE_FIELDS}
