"""The JIT's drivers, kernels and blobs as one object file, behind the functions of `interface`.

Each function picks the best instruction set that the CPU has, and then a kernel by the number of rows, as
that set's plan does, and calls its output's driver.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.cpu.bolt.options import Bolt, without_parts
from quickwood.cpu.driver import build_driver
from quickwood.cpu.planner import ANY_ROWS, make_plan
from quickwood.cpu.program import Program
from quickwood.errors import ModelError, option
from quickwood.export.folder import Export
from quickwood.export.interface import FLOAT, Function, Interface, Status
from quickwood.export.platforms import Platform
from quickwood.export.text import template
from quickwood.forest import Forest, Output
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.compiler import object_code
from quickwood.jit.cpuid import build_chooser
from quickwood.jit.kernel import Kernel, Source
from quickwood.jit.linking import Module, address_of
from quickwood.jit.target import Target

MOST_BLOB_BYTES = 2**30  # Code reaches data by 32-bit offsets, and the rest of the program needs room too.


def as_object(forest: Forest, name: str, platform: Platform, engine: str | Bolt) -> Export:
    interface = Interface(forest, name, takes_scratch=True)
    module = Module(name, platform.baseline, platform.is_elf)
    engine = without_parts(engine)  # An object has no workers.
    compared = {comparison_dtype(forest, dtype) for dtype in (FLOAT, *interface.row_dtypes)}
    splits = {dtype: Splits(forest, dtype) for dtype in compared}
    # The weakest target is linked first, so that stronger ones can share its code.
    versions = [_Version(interface, splits, it, engine, module) for it in reversed(platform.targets)][::-1]

    chooser = module.add_function(build_chooser(module, platform.targets, platform.is_macos))
    many, one = (max(version.scratch_bytes(n_rows) for version in versions) for n_rows in (ANY_ROWS, 1))
    for function in interface.functions:
        module.export(_entry(function, forest, versions, chooser, module.target, many, one))
    module.export(_isa_function(module, platform.targets, chooser))

    sizes = {"scratch_bytes": many, "row_scratch_bytes": one}
    isa, features = ", ".join(target.name for target in platform.targets), platform.targets[-1].features
    values = {
        "heading": interface.heading,
        "triple": platform.triple,
        "isa": isa,
        "has_choice": len(versions) > 1,
        "checks_cpu": platform.targets[-1] != platform.baseline,
        "features": " ".join(features),
        "declarations": interface.declarations(**sizes),
    }
    header, code = template("object.h", name, values), object_code(module.source, platform.triple)
    report = {
        "functions": [function.symbol for function in interface.functions],
        "table_bytes": module.data_bytes,
        "target": platform.triple,
        "isa": isa,
        "cpu_features": list(features),
        "kernels": [
            f"{version.plan.target.name}, " * (len(versions) > 1) + line
            for version in versions
            for line in version.plan.details[: len(version.plan.choices)]
        ],
    }
    return Export({f"{name}.h": f"{header}\n".encode(), f"{name}.o": code}, report | sizes)


@dataclass(frozen=True)
class _Linked:
    """A program's symbols in a module, and the scratch that it needs for one row and for any number."""

    code: str
    blob: str
    scratch_bytes: Mapping[int, int]


def _link(program: Program, module: Module) -> _Linked:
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


class _Version:
    """For one target: a driver for each output, and a kernel for each type of row and choice of the plan."""

    def __init__(
        self,
        interface: Interface,
        splits: Mapping[np.dtype[Any], Splits],
        target: Target,
        engine: str | Bolt,
        module: Module,
    ) -> None:
        forest = interface.forest
        self.plan = plan = make_plan(splits[FLOAT], target, engine, threads=1)
        self.drivers = {it: _link(build_driver(forest, it, target), module) for it in interface.outputs}
        self.kernels: dict[np.dtype[Any], list[_Linked]] = {}
        for dtype in interface.row_dtypes:
            own = splits[comparison_dtype(forest, dtype)]
            engines = (plan.engine_for(choice, own) for choice in plan.choices)
            self.kernels[dtype] = [_link(it.build(own, target, dtype, Output.RAW), module) for it in engines]

    def scratch_bytes(self, n_rows: int) -> int:
        """Return enough for any function, up to this many rows, at any alignment."""
        needs = [
            kernel.scratch_bytes[n_rows]
            for kernels in self.kernels.values()
            for choice, kernel in zip(self.plan.choices, kernels, strict=True)
            if choice.rows.start <= n_rows
        ]
        return LINE_BYTES + max(needs) + max(it.scratch_bytes[n_rows] for it in self.drivers.values())


def _entry(
    function: Function,
    forest: Forest,
    versions: list[_Version],
    chooser: str,
    baseline: Target,
    scratch_bytes: int,
    row_scratch_bytes: int,
) -> Source:
    kernel = Kernel(function.symbol, baseline)
    rows, n_rows, out = kernel.pointer_argument(), kernel.argument(np.uint64), kernel.pointer_argument()
    scratch, n_bytes = kernel.pointer_argument(), kernel.argument(np.uint64)
    with kernel.when(n_bytes < kernel.where(n_rows > 1, scratch_bytes, row_scratch_bytes).to(np.uint64)):
        kernel.leave(kernel.constant(Status.SCRATCH_TOO_SMALL, np.int32))
    chosen = kernel.call(address_of(chooser, kernel), [], np.int64)
    with kernel.when(chosen < 0):
        kernel.leave(kernel.constant(Status.UNSUPPORTED_CPU, np.int32))

    driver, driver_blob, code, blob = (kernel.variable(0) for _ in range(4))
    for position, version in enumerate(versions):
        with kernel.when(chosen == position):
            own = version.drivers[function.output]
            driver.value, driver_blob.value = address_of(own.code, kernel), address_of(own.blob, kernel)
            for choice, own in zip(version.plan.choices, version.kernels[function.row_dtype], strict=True):
                with kernel.when(n_rows >= choice.rows.start):
                    code.value, blob.value = address_of(own.code, kernel), address_of(own.blob, kernel)
    cell_bytes = function.row_dtype.itemsize
    row_stride, column_stride, no_flags = kernel.match(forest.encoding.n_columns * cell_bytes, cell_bytes, 0)
    aligned = (scratch.address() + LINE_BYTES - 1) & -LINE_BYTES
    refused = kernel.call(
        driver.value,
        [
            *(kernel.pointer(driver_blob.value), code.value, kernel.pointer(blob.value)),
            *(rows, row_stride, column_stride, n_rows, no_flags),
            *(kernel.pointer(kernel.constant(0, np.int64)), out, kernel.pointer(aligned)),
        ],
        np.int32,
    )
    return kernel.finish(kernel.where(refused != 0, Status.REFUSED, Status.SUCCESS).to(np.int32))


def _isa_function(module: Module, targets: tuple[Target, ...], chooser: str) -> Source:
    kernel = Kernel(f"{module.name}_isa", module.target)
    chosen, name = kernel.call(address_of(chooser, kernel), [], np.int64), kernel.variable(0)
    for position, target in enumerate(targets):
        with kernel.when(chosen == position):
            name.value = address_of(module.add_bytes(f"{target.name}\0".encode()), kernel)
    return kernel.finish(name.value)
