"""Queues a composite's `Schedule`, so that its rows stay on the device between forests.

The scratch holds the working rows, one forest's result, and then that forest's own scratch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quickwood.cuda.device import Device, Stream
from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.programs import columns_program, formula_program, moving_program
from quickwood.cuda.runner import (
    ALIGNMENT,
    Addresses,
    DeviceRows,
    ForestRunner,
    Uploaded,
    Uploads,
    launch_rows,
)
from quickwood.forest import Composite, Member, Output, Rows, composite_reference
from quickwood.forest.arrays import FLOAT32, FLOAT64, Array
from quickwood.forest.schedule import ForestCall, FormulaCall, Schedule
from quickwood.jit.blob import round_up


@dataclass(frozen=True, repr=False)
class CompositePlan:
    notes: list[str]
    runners: dict[Member, ForestRunner]

    def __repr__(self) -> str:
        return "\n".join(
            [*self.notes, *(it.titled(repr(runner.plan)) for it, runner in self.runners.items())]
        )


class CompositeRunner:
    def __init__(self, model: Composite, device: Device, settings: LaunchSettings) -> None:
        self._model, self._schedule, self._uploads = model, Schedule(model), Uploads(device)
        self._runners = self._schedule.map_forests(
            lambda forest: ForestRunner(forest, device, settings, FLOAT64)
        )
        self.plan = CompositePlan(self._schedule.notes, self._runners)
        self.may_refuse = bool(self._schedule.columns.tables) or any(
            it.may_refuse for it in self._runners.values()
        )

    def scratch_bytes(self, output: Output, n_rows: int) -> int:
        own = (self._runners[it.member].scratch_bytes(it.output, n_rows) for it in self._forest_calls(output))
        return self._offsets(output, n_rows)[-1] + max(own)

    def enqueue(self, stream: Stream, output: Output, rows: DeviceRows, to: Addresses) -> None:
        schedule, n_rows = self._schedule, rows.n_rows
        result, scratch = (to.scratch + offset for offset in self._offsets(output, n_rows))
        working = DeviceRows(to.scratch, n_rows, (8 * schedule.width, 8), FLOAT64)
        update = partial(self._update, stream, working, to.suspect)
        self._gather(stream, rows, self._sources(rows.compact), working.address, FLOAT64, schedule.width)
        update(self._columns(), 0)
        for call in schedule.calls_for(output):
            if isinstance(call, FormulaCall):
                update(self._formula(call), call.first)
                continue
            own = working._replace(sparse=rows.sparse and call.takes_sparse)
            self._runners[call.member].enqueue(
                stream, call.output, own, Addresses(result, scratch, to.suspect, to.margin)
            )
            place = (working.address + 8 * call.first, schedule.width)
            if not call.output.needs_sums:
                place = to.out + 4 * call.first, self._model.n_trees
            count = n_rows * call.width
            launch_rows(
                stream, self._deliverer(call).kernels["deliver"], count, [result, count, call.width, *place]
            )
        if output.needs_sums:
            columns = schedule.result_columns(output)
            self._gather(stream, working, columns, to.out, self._model.dtype_of(output), len(columns))

    def check_values(self, block: Array, rows: Rows, first_row: int) -> None:
        composite_reference.check_block(self._model, block, rows, first_row)

    def warm_up(self, outputs: Iterable[Output]) -> None:
        self._columns()
        for dtype in (FLOAT32, FLOAT64):
            self._mover(dtype, FLOAT64, self._sources(False))
        for output in outputs:
            self._mover(FLOAT64, self._model.dtype_of(output), self._schedule.result_columns(output))
            for call in self._schedule.calls_for(output):
                if isinstance(call, FormulaCall):
                    self._formula(call)
                else:
                    self._runners[call.member].warm_up([call.output], [FLOAT64])
                    self._deliverer(call)

    def _forest_calls(self, output: Output) -> list[ForestCall]:
        return [call for call in self._schedule.calls_for(output) if isinstance(call, ForestCall)]

    def _offsets(self, output: Output, n_rows: int) -> tuple[int, int]:
        """Return where the result and a forest's scratch start."""
        result_bytes = max(
            it.width * it.forest.dtype_of(it.output).itemsize for it in self._forest_calls(output)
        )
        working = round_up(n_rows * 8 * self._schedule.width, ALIGNMENT)
        return working, working + round_up(n_rows * result_bytes, ALIGNMENT)

    def _sources(self, is_compact: bool) -> Array:
        sources = self._schedule.columns.sources
        return np.searchsorted(self._model.used_columns, sources) if is_compact else sources

    def _gather(
        self, stream: Stream, rows: DeviceRows, columns: Array, out: int, dtype: np.dtype[Any], out_width: int
    ) -> None:
        mover, count = self._mover(rows.dtype, dtype, columns), rows.n_rows * len(columns)
        arguments = [mover.blob.address, rows.address, *rows.strides, count, len(columns), out, out_width]
        launch_rows(stream, mover.kernels["gather_columns"], count, arguments)

    def _update(
        self, stream: Stream, working: DeviceRows, suspect: int, code: Uploaded | None, first: int
    ) -> None:
        if code:
            arguments = [
                code.blob.address,
                working.address,
                self._schedule.width,
                first,
                working.n_rows,
                suspect,
            ]
            launch_rows(stream, code.kernels["update_rows"], working.n_rows, arguments)

    def _columns(self) -> Uploaded | None:
        return self._uploads.get("columns", lambda: columns_program(self._schedule.columns))

    def _formula(self, call: FormulaCall) -> Uploaded | None:
        return self._uploads.get(call, lambda: formula_program(call.formula))

    def _deliverer(self, call: ForestCall) -> Uploaded:
        dtype = call.forest.dtype_of(call.output)
        return self._mover(dtype, FLOAT64 if call.output.needs_sums else dtype, np.zeros(0, int))

    def _mover(self, source: np.dtype[Any], target: np.dtype[Any], columns: Array) -> Uploaded:
        is_rounded = (
            source.kind != "f" and target.kind == "f" and self._model.encoding.integer_arrays_are_float32
        )
        read = FLOAT32 if is_rounded else source
        mover = self._uploads.get(
            (source, target, columns.tobytes()), lambda: moving_program(source, read, target, columns)
        )
        assert mover is not None
        return mover
