"""Runs a forest on a GPU, for rows on the host or on the device."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from quickwood.cuda.composite import CompositeRunner
from quickwood.cuda.device import Device
from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.resident import ResidentRunner, check_array
from quickwood.cuda.runner import ForestRunner, Runner
from quickwood.cuda.streaming import Streamer
from quickwood.forest import Composite, Forest, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.rows import is_resident
from quickwood.system.threads import granted_cores


def index_of(device: str) -> int:
    """Return the number in "cuda:N". Plain "cuda" is the first."""
    return int(device.partition(":")[2] or 0)


def open_device(index: int) -> Device:
    from quickwood.cuda.cupy_device import open_gpu

    return open_gpu(index)


class CudaBackend:
    def __init__(
        self, forest: Forest | Composite, index: int, settings: LaunchSettings, n_threads: int | None
    ) -> None:
        self._forest, self._device = forest, open_device(index)
        self._runner: Runner
        if isinstance(forest, Composite):
            self._runner = CompositeRunner(forest, self._device, settings)
        else:
            self._runner = ForestRunner(forest, self._device, settings)
        self._streamer = Streamer(forest, self._runner, self._device, settings, n_threads or granted_cores())
        self._resident = ResidentRunner(forest, self._runner, self._device, settings)

    @property
    def plan(self) -> object:
        return self._runner.plan

    def warm_up(self, outputs: Iterable[Output]) -> None:
        with self._device.selected():
            self._runner.warm_up(outputs)

    def run(
        self,
        output: Output,
        rows: Rows,
        margin: Array | None,
        convert: Callable[[Array], Array] | None = None,
    ) -> Array:
        """Return the output for host rows. `convert`, if given, maps each chunk of it to another dtype."""
        empty = np.empty((0, *self._forest.row_shape_of(output)), self._forest.dtype_of(output))
        out = np.empty((rows.n_rows, *empty.shape[1:]), (convert(empty) if convert else empty).dtype)

        def deliver(chunk: slice, results: Array) -> None:
            out[chunk] = convert(results) if convert else results

        if rows.n_rows:
            with self._device.selected():
                self._streamer.run(output, rows, margin, deliver)
        return out

    def run_resident(
        self,
        output: Output,
        X: object,
        read_margin: Callable[[int], Array | None],
        classes: tuple[Array, ...],
    ) -> Any:
        """Return the output, or the labels among `classes`, as an array of the library that `X` is from."""
        with self._device.selected():
            array = self._device.borrow(X)
            check_array(self._forest, array)
            is_batch = len(array.shape) == 2
            result = self._resident.run(
                output, array, read_margin(array.shape[0] if is_batch else 1), classes
            )
            return result if is_batch else result[0]

    def to_host(self, values: Any) -> Any:
        """Return an array that is on the device as NumPy's, and anything else as it is."""
        if values is None or not is_resident(values):
            return values
        with self._device.selected():
            array = self._device.borrow(values)
            return array.to_host(0, array.shape[0]) if array.shape else float(values)
