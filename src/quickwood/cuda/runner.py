"""Queues one forest's kernels over rows that are on the device."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from quickwood.cuda.device import Device, Memory, Stream
from quickwood.cuda.plan import LaunchSettings, Plan
from quickwood.cuda.programs import Program, finish_program, forest_program
from quickwood.errors import ModelError, option
from quickwood.forest import Forest, Output, Rows, reference
from quickwood.forest.arrays import FLOAT32, FLOAT64, Array
from quickwood.forest.output_steps import are_in_place, steps_from_sums
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import round_up
from quickwood.jit.compiler import BUILD_LOCK

ALIGNMENT = 256
ROW_THREADS = 128


class DeviceRows(NamedTuple):
    address: int
    n_rows: int
    strides: tuple[int, ...]  # In bytes: between rows, and between columns.
    dtype: np.dtype[Any]
    compact: bool = False
    sparse: bool = False


class Addresses(NamedTuple):
    out: int
    scratch: int  # Of `scratch_bytes`, aligned.
    suspect: int  # An int32, zero at first, that a value which may be refused sets.
    margin: int = 0  # (n_rows, n_outputs) scores that replace the start, if not 0.


@dataclass(frozen=True)
class Uploaded:
    kernels: dict[str, Any]
    blob: Memory


class Uploads:
    """Compiles programs and copies their data to the device, each once."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._done: dict[Hashable, Uploaded | None] = {}

    def get(self, key: Hashable, build: Callable[[], Program | None]) -> Uploaded | None:
        if key not in self._done:
            with BUILD_LOCK:
                if key not in self._done:
                    program = build()
                    self._done[key] = None if program is None else self._upload(program)
        return self._done[key]

    def _upload(self, program: Program) -> Uploaded:
        kernels = self._device.compile(program.source, program.kernels)
        blob, stream = self._device.allocate(program.blob.nbytes), self._device.new_stream()
        stream.copy_in(blob.address, program.blob)
        stream.synchronize()  # Any stream may use it from here on.
        return Uploaded(kernels, blob)


def launch_rows(stream: Stream, kernel: Any, count: int, arguments: list[int]) -> None:
    """Launch at least `count` threads of a kernel that does little in each."""
    if count:
        stream.launch(kernel, (-(-count // ROW_THREADS), 1), ROW_THREADS, 0, arguments)


class Runner(Protocol):
    """What queues a forest, or a composite of them."""

    @property
    def plan(self) -> object: ...

    @property
    def may_refuse(self) -> bool: ...

    def scratch_bytes(self, output: Output, n_rows: int) -> int: ...

    def enqueue(self, stream: Stream, output: Output, rows: DeviceRows, to: Addresses) -> None: ...

    def check_values(self, block: Array, rows: Rows, first_row: int) -> None: ...

    def warm_up(self, outputs: Iterable[Output]) -> None: ...


@dataclass(frozen=True)
class _Route:
    """All that it takes to give one output for one type of input."""

    plan: Plan
    trees: Uploaded
    finish: Uploaded | None
    sums_in_scratch: bool


class ForestRunner:
    def __init__(
        self, forest: Forest, device: Device, settings: LaunchSettings, planned: np.dtype[Any] = FLOAT32
    ) -> None:
        """`planned` is the dtype of input that `plan` describes."""
        if part := forest.cpu_only_part:
            raise ModelError(
                f"the model uses {part}, which a GPU does not run; use " + option("device", "cpu")
            )
        self._forest, self._limits, self._settings = forest, device.limits, settings
        self.may_refuse = not (forest.encoding.allows_missing and forest.encoding.allows_infinity)
        self._uploads, self._planned = Uploads(device), planned
        self._splits: dict[np.dtype[Any], Splits] = {}
        self._plans: dict[tuple[np.dtype[Any], bool], Plan] = {}
        self._routes: dict[tuple[Output, np.dtype[Any]], _Route] = {}
        if settings.kernel or len(forest.trees.sets):  # Only these can be refused, and planning takes time.
            self._plan(self._planned, finds_leaves=False)

    @property
    def plan(self) -> Plan:
        return self._plan(self._planned, finds_leaves=False)

    def scratch_bytes(self, output: Output, n_rows: int) -> int:
        """Sums need room of their own unless they become the output where they are."""
        forest = self._forest
        if are_in_place(steps_from_sums(forest, output)):
            return 0
        return round_up(n_rows * forest.n_outputs * forest.score_dtype.itemsize, ALIGNMENT)

    def enqueue(self, stream: Stream, output: Output, rows: DeviceRows, to: Addresses) -> None:
        route, n_rows = self._route(output, rows.dtype), rows.n_rows
        shape, sums = route.plan.shape(n_rows), to.scratch if route.sums_in_scratch else to.out
        flags, row_bits = rows.compact + 2 * rows.sparse, shape.n_rows.bit_length() - 1
        arguments = [route.trees.blob.address, rows.address, *rows.strides, n_rows, flags]
        arguments += [to.margin, sums, to.suspect, row_bits, shape.round_groups, shape.staged_bytes]
        grid = -(-n_rows // shape.n_rows), 1
        stream.launch(
            route.trees.kernels["walk_forest"], grid, shape.n_threads, shape.shared_bytes, arguments
        )
        if finish := route.finish:
            launch_rows(stream, finish.kernels["finish"], n_rows, [finish.blob.address, sums, n_rows, to.out])

    def check_values(self, block: Array, rows: Rows, first_row: int) -> None:
        """Raise if a block that a kernel found suspect holds a refused value."""
        reference.check_values(self._forest, reference.encode(self._forest, block, rows), first_row)

    def warm_up(
        self, outputs: Iterable[Output], dtypes: Sequence[np.dtype[Any]] = (FLOAT32, FLOAT64)
    ) -> None:
        for output in outputs:
            for dtype in dtypes:
                self._route(output, dtype)

    def _route(self, output: Output, dtype: np.dtype[Any]) -> _Route:
        if (route := self._routes.get((output, dtype))) is None:
            plan = self._plan(dtype, finds_leaves=output is Output.LEAVES)
            trees = self._uploads.get((dtype, plan.finds_leaves), lambda: forest_program(plan, dtype))
            finish = self._uploads.get(output, lambda: finish_program(self._forest, output))
            assert trees is not None
            route = _Route(plan, trees, finish, self.scratch_bytes(output, 1) > 0)
            self._routes[output, dtype] = route
        return route

    def _plan(self, input_dtype: np.dtype[Any], finds_leaves: bool) -> Plan:
        if input_dtype.kind != "f":
            input_dtype = FLOAT32 if self._forest.encoding.integer_arrays_are_float32 else FLOAT64
        dtype = comparison_dtype(self._forest, input_dtype)
        if dtype not in self._splits:
            self._splits[dtype] = Splits(self._forest, dtype)
        if (dtype, finds_leaves) not in self._plans:
            self._plans[dtype, finds_leaves] = Plan(
                self._splits[dtype], self._limits, self._settings, finds_leaves
            )
        return self._plans[dtype, finds_leaves]
