"""A model's drivers and kernels for one instruction set, linked into an object's module."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import numpy as np

from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.composite_driver import (
    ADDRESSES_PER_CALL,
    build_composite_driver,
    build_filler,
    build_formula,
)
from quickwood.cpu.driver import build_driver
from quickwood.cpu.planner import ANY_ROWS, make_plan
from quickwood.cpu.program import Program
from quickwood.errors import ModelError, option
from quickwood.export.interface import DOUBLE, FLOAT, Function, Interface
from quickwood.forest import Forest, Output
from quickwood.forest.schedule import ForestCall, FormulaCall, Schedule
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import LINE_BYTES, round_up
from quickwood.jit.kernel import Kernel
from quickwood.jit.linking import Module, address_of
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

MOST_BLOB_BYTES = 2**30  # Code reaches data by 32-bit offsets, and the rest of the program needs room too.


class Version(Protocol):
    address_bytes: int  # What `callees` keeps at the front of the scratch. The driver has the rest.
    details: list[str]  # Its kernels, for people.

    def scratch_bytes(self, n_rows: int) -> int:
        """Return enough for any function, for one row or for `ANY_ROWS`."""

    def callees(self, function: Function, n_rows: Value, scratch: Pointer) -> list[Value]:
        """Emit the choice of a driver, its blob, a kernel and its blob, and return their addresses."""


def link_versions(
    interface: Interface, targets: Iterable[Target], engine: str | Bolt, module: Module
) -> Iterator[Version]:
    model, linker = interface.forest, _Linker(module, engine)
    if isinstance(model, Forest):
        dtypes = interface.row_dtypes
        return (_ForestVersion(model, interface.outputs, dtypes, FLOAT, linker, it) for it in targets)
    return map(
        partial(_CompositeVersion, Schedule(model, folds_deep_forests=False), interface, linker), targets
    )


@dataclass(frozen=True)
class _Linked:
    """A program's symbols in a module, and the scratch that it needs for one row and for any number."""

    code: str
    blob: str
    scratch_bytes: Mapping[int, int]

    def addresses(self, kernel: Kernel) -> list[Value]:
        return [address_of(self.code, kernel), address_of(self.blob, kernel)]


class _Linker:
    """What the versions of one object share."""

    def __init__(self, module: Module, engine: str | Bolt) -> None:
        self.module, self.engine, self._splits = module, engine, cache(Splits)

    def splits(self, forest: Forest, row_dtype: np.dtype[Any]) -> Splits:
        return self._splits(forest, comparison_dtype(forest, row_dtype))

    def link(self, program: Program) -> _Linked:
        module = self.module
        blob = module.add_blob(program.blob, program.array_words)
        if module.data_bytes > MOST_BLOB_BYTES:
            cause = f"the model's tables take at least {module.data_bytes:,} bytes"
            fewer = "One " + option("isa") + " or one " + option("engine") + " needs fewer"
            far_fewer = option("to", "c") + " far fewer"
            raise ModelError(
                f"{cause}; an object's limit is {MOST_BLOB_BYTES:,}. " + fewer + ", and " + far_fewer
            )
        needs = {n_rows: program.scratch_bytes(n_rows) for n_rows in (1, ANY_ROWS)}
        return _Linked(module.add_function(program.source), blob, needs)


class _ForestVersion:
    """A driver for each output, and a kernel for each type of row and choice of the plan."""

    address_bytes = 0

    def __init__(
        self,
        forest: Forest,
        outputs: Sequence[Output],
        row_dtypes: Sequence[np.dtype[Any]],
        planned: np.dtype[Any],
        linker: _Linker,
        target: Target,
    ) -> None:
        plan = make_plan(linker.splits(forest, planned), target, linker.engine, threads=1)
        self.details = plan.kernels
        self._drivers = {it: linker.link(build_driver(forest, it, target)) for it in outputs}
        self._kernels: dict[np.dtype[Any], dict[int, _Linked]] = {}  # By the fewest rows that each serves.
        for dtype in row_dtypes:
            own = linker.splits(forest, dtype)
            engines = {it.rows.start: plan.engine_for(it, own) for it in plan.choices}
            linked = {
                it: linker.link(it.build(own, target, dtype, Output.RAW))
                for it in dict.fromkeys(engines.values())
            }
            self._kernels[dtype] = {fewest: linked[engine] for fewest, engine in engines.items()}

    def scratch_bytes(self, n_rows: int) -> int:
        needs = [
            kernel.scratch_bytes[n_rows]
            for kernels in self._kernels.values()
            for fewest, kernel in kernels.items()
            if fewest <= n_rows
        ]
        return max(needs) + max(it.scratch_bytes[n_rows] for it in self._drivers.values())

    def callees(self, function: Function, n_rows: Value, scratch: Pointer) -> list[Value]:
        return self.callees_for(function.output, function.row_dtype, n_rows)

    def callees_for(self, output: Output, row_dtype: np.dtype[Any], n_rows: Value) -> list[Value]:
        kernel = n_rows.kernel
        code, blob = kernel.variable(0), kernel.variable(0)
        for fewest, own in self._kernels[row_dtype].items():
            with kernel.when(n_rows >= fewest):
                code.value, blob.value = own.addresses(kernel)
        return [*self._drivers[output].addresses(kernel), code.value, blob.value]


class _CompositeVersion:
    """The table of addresses that `composite_driver` reads is filled at each call, in the scratch.

    So the object has no data that a loader must relocate, and each forest picks its own kernel.
    """

    def __init__(self, schedule: Schedule, interface: Interface, linker: _Linker, target: Target) -> None:
        self._calls = {output: schedule.calls_for(output) for output in interface.outputs}
        self._forests = schedule.map_forests(
            lambda forest: _ForestVersion(forest, [Output.RAW], [DOUBLE], DOUBLE, linker, target)
        )
        self._formulas = {
            call: linker.link(build_formula(call.formula, target))
            for call in dict.fromkeys(it for calls in self._calls.values() for it in calls)
            if isinstance(call, FormulaCall)
        }
        self._drivers = {it: linker.link(build_composite_driver(schedule, it, target)) for it in self._calls}
        self._fillers = {
            it: linker.module.add_function(build_filler(schedule, it, target, [()]).source)
            for it in interface.row_dtypes
        }
        self.address_bytes = round_up(
            8 * ADDRESSES_PER_CALL * max(map(len, self._calls.values())), LINE_BYTES
        )
        self.details = [
            f"{member.name}, " * bool(member.name) + line
            for member, own in self._forests.items()
            for line in own.details
        ]

    def scratch_bytes(self, n_rows: int) -> int:
        needs = [it.scratch_bytes(n_rows) for it in self._forests.values()]
        needs += [it.scratch_bytes[n_rows] for it in self._formulas.values()]
        return (
            self.address_bytes + max(needs) + max(it.scratch_bytes[n_rows] for it in self._drivers.values())
        )

    def callees(self, function: Function, n_rows: Value, scratch: Pointer) -> list[Value]:
        kernel, table = n_rows.kernel, scratch.cast(np.int64)
        for index, call in enumerate(self._calls[function.output]):
            if isinstance(call, ForestCall):
                own = self._forests[call.member].callees_for(Output.RAW, DOUBLE, n_rows)
            else:
                own = [*self._formulas[call].addresses(kernel), *kernel.match(0, 0)]
            for at, address in enumerate(own, index * ADDRESSES_PER_CALL):
                table[at] = address
        filler = address_of(self._fillers[function.row_dtype], kernel)
        return [*self._drivers[function.output].addresses(kernel), filler, table.address()]
