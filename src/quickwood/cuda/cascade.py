"""Queues a cascade's forests one after another, so that its rows stay on the device between layers.

The scratch holds the working rows (see `forest/cascade.py`), the sums, one forest's result, and then that
forest's own scratch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from textwrap import indent
from typing import Any

import numpy as np

from quickwood.cuda.device import Device, Stream
from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.programs import cascade_program, finish_program
from quickwood.cuda.runner import (
    ALIGNMENT,
    FLOAT32,
    FLOAT64,
    Addresses,
    DeviceRows,
    ForestRunner,
    Uploaded,
    Uploads,
    launch_rows,
)
from quickwood.forest import CascadeForest, Member, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.jit.blob import round_up


@dataclass(frozen=True, repr=False)
class CascadePlan:
    runners: dict[Member, ForestRunner]

    def __repr__(self) -> str:
        return "\n".join(
            f"{member.name}: {member.forest.origin}\n{indent(repr(runner.plan), '  ')}"
            for member, runner in self.runners.items()
        )


class CascadeRunner:
    def __init__(self, cascade: CascadeForest, device: Device, settings: LaunchSettings) -> None:
        self._cascade, self._uploads = cascade, Uploads(device)
        self._runners = cascade.map_members(lambda forest: ForestRunner(forest, device, settings))
        self.plan = CascadePlan(self._runners)

    @property
    def may_refuse(self) -> bool:
        return any(runner.may_refuse for runner in self._runners.values())

    def scratch_bytes(self, output: Output, n_rows: int) -> int:
        return self._offsets(output, n_rows)[-1] + max(
            self._runners[member].scratch_bytes(own, n_rows) for member, own in self._cascade.steps(output)
        )

    def enqueue(self, stream: Stream, output: Output, rows: DeviceRows, to: Addresses) -> None:
        cascade, n_rows, dtype = self._cascade, rows.n_rows, self._cascade.working_dtype
        spare_sums, result, scratch = (to.scratch + offset for offset in self._offsets(output, n_rows))
        sums = spare_sums if output is Output.CLASS_INDEX else to.out
        self._gather(stream, rows, to.scratch)
        if output is not Output.LEAVES:
            stream.clear(sums, n_rows * cascade.n_outputs * cascade.score_dtype.itemsize)
        strides = cascade.working_width * dtype.itemsize, dtype.itemsize
        for member, own in cascade.steps(output):
            sparse = rows.sparse and member.is_first_layer
            working = DeviceRows(to.scratch, n_rows, strides, dtype, sparse=sparse)
            self._runners[member].enqueue(stream, own, working, Addresses(result, scratch, to.suspect))
            self._deliver(stream, member, own, result, working, sums)
        if finish := self._finish(output):
            launch_rows(stream, finish.kernels["finish"], n_rows, [finish.blob.address, sums, n_rows, to.out])

    def check_values(self, block: Array, rows: Rows, first_row: int) -> None:
        self._cascade.check_block(block, rows, first_row)

    def warm_up(self, outputs: Iterable[Output]) -> None:
        for dtype in (FLOAT32, FLOAT64):
            self._mover(dtype, self._cascade.working_dtype)
        for output in outputs:
            self._finish(output)
            for member, own in self._cascade.steps(output):
                self._runners[member].warm_up([own], [self._cascade.working_dtype])
                self._mover(member.forest.dtype_of(own), self._delivered_dtype(member, own))

    def _offsets(self, output: Output, n_rows: int) -> list[int]:
        """Return where the sums, the result and a forest's scratch start."""
        cascade = self._cascade
        result_bytes = max(
            member.forest.width_of(own) * member.forest.dtype_of(own).itemsize
            for member, own in cascade.steps(output)
        )
        row_bytes = (
            cascade.working_width * cascade.working_dtype.itemsize,
            cascade.n_outputs * cascade.score_dtype.itemsize * (output is Output.CLASS_INDEX),
            result_bytes,
        )
        return list(accumulate(round_up(n_rows * size, ALIGNMENT) for size in row_bytes))

    def _gather(self, stream: Stream, rows: DeviceRows, working: int) -> None:
        mover, width = self._mover(rows.dtype, self._cascade.working_dtype), len(self._cascade.used_columns)
        count = rows.n_rows * width
        arguments = [mover.blob.address, rows.address, *rows.strides, int(rows.compact)]
        arguments += [count, width, working, self._cascade.working_width]
        launch_rows(stream, mover.kernels["gather_columns"], count, arguments)

    def _deliver(
        self, stream: Stream, member: Member, output: Output, result: int, working: DeviceRows, out: int
    ) -> None:
        """Move a forest's result among the leaves at `out`, onto the sums there, or into the working rows."""
        cascade, dtype, adds = self._cascade, self._delivered_dtype(member, output), False
        if output is Output.LEAVES:
            place = out + member.first_tree * dtype.itemsize, cascade.n_trees
        elif member.first_column is None:
            place, adds = (out, cascade.n_outputs), True
        else:
            place = working.address + member.first_column * dtype.itemsize, cascade.working_width
        width = member.forest.width_of(output)
        count, kernel = (
            working.n_rows * width,
            self._mover(member.forest.dtype_of(output), dtype).kernels["deliver"],
        )
        launch_rows(stream, kernel, count, [result, int(adds), count, width, *place])

    def _delivered_dtype(self, member: Member, output: Output) -> np.dtype[Any]:
        is_appended = output is not Output.LEAVES and member.first_column is not None
        return self._cascade.working_dtype if is_appended else self._cascade.dtype_of(output)

    def _mover(self, source: np.dtype[Any], target: np.dtype[Any]) -> Uploaded:
        mover = self._uploads.get((source, target), lambda: cascade_program(self._cascade, source, target))
        assert mover is not None
        return mover

    def _finish(self, output: Output) -> Uploaded | None:
        if output in (Output.LINKED, Output.PROBABILITIES):
            output = Output.RAW  # The average is all three.
        return self._uploads.get(output, lambda: finish_program(self._cascade, output))
