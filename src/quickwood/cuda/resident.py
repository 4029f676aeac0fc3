"""Rows that are already on the device: read in place, on their library's stream, into a result that stays."""

from typing import Any

import numpy as np

from quickwood.cuda.device import Device, Resident
from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.programs import labels_program
from quickwood.cuda.runner import ALIGNMENT, Addresses, DeviceRows, Runner, Uploads, launch_rows
from quickwood.cuda.streaming import chunk_rows
from quickwood.errors import InputError
from quickwood.forest import CascadeForest, Ensemble, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.category_numbers import array_refusal
from quickwood.jit.blob import round_up

BYTE = np.dtype(np.uint8)


def check_array(forest: Ensemble, array: Resident) -> None:
    encoding = forest.encoding
    if len(array.shape) not in (1, 2) or array.shape[-1] != encoding.n_columns:
        raise InputError(
            f"the input has shape {array.shape}; the model takes rows of {encoding.n_columns} columns"
        )
    if array.dtype.kind not in "biuf" or array.dtype == np.float16:
        raise InputError(f"an array on the GPU must hold float32, float64 or integers, not {array.dtype}")
    # A misaligned load ends a process's use of the GPU.
    steps = [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]
    if any(offset % array.dtype.itemsize for offset in (array.address, *steps)):
        raise InputError(
            f"the array is not aligned for {array.dtype}: copy its bytes to an array of their own"
        )
    is_wide_integer = array.dtype.kind in "iu" and array.dtype.itemsize > 2
    if is_wide_integer and isinstance(forest, CascadeForest) and forest.rounds_integers:
        raise InputError(f"this cascade's layers would each round {array.dtype} differently; pass floats")
    if refusal := array_refusal(forest):
        raise InputError(refusal)
    if encoding.valued_columns:
        raise InputError("this model looks its categories up on the host; pass the rows from there")


class ResidentRunner:
    def __init__(self, forest: Ensemble, runner: Runner, device: Device, settings: LaunchSettings) -> None:
        self._forest, self._runner, self._settings = forest, runner, settings
        self._uploads = Uploads(device)

    def run(self, output: Output, array: Resident, margin: Array | None, classes: tuple[Array, ...]) -> Any:
        """Return a batch of results or, given `classes`, of the labels that they number."""
        forest, runner, stream = self._forest, self._runner, array.stream
        n_rows, strides = (
            (array.shape[0], array.strides) if len(array.shape) == 2 else (1, (0, *array.strides))
        )
        dtype = _label_dtype(classes) if classes else forest.dtype_of(output)
        width = forest.width_of(output)
        result, out = array.empty((n_rows, *forest.row_shape_of(output)), dtype)
        if not n_rows:
            return result

        index_bytes = 8 * width if classes else 0
        margin_bytes = 0 if margin is None else forest.n_outputs * forest.score_dtype.itemsize
        step = min(
            chunk_rows(runner, output, array.dtype, index_bytes + margin_bytes, self._settings), n_rows
        )
        margin_at = ALIGNMENT + round_up(step * index_bytes, ALIGNMENT)
        scratch_at = margin_at + round_up(step * margin_bytes, ALIGNMENT)
        _workspace, base = array.empty((scratch_at + runner.scratch_bytes(output, array.dtype, step),), BYTE)
        suspect = np.zeros(1, np.int32)
        for begin in range(0, n_rows, step):
            count, results = min(step, n_rows - begin), out + begin * width * dtype.itemsize
            if margin is not None:
                start = np.ascontiguousarray(margin[begin : begin + count], forest.score_dtype)
                stream.copy_in(base + margin_at, start)
                stream.synchronize()
            if runner.may_refuse:
                stream.clear(base, suspect.nbytes)
            to = Addresses(
                base + ALIGNMENT if classes else results,
                base + scratch_at,
                base,
                margin_bytes and base + margin_at,
            )
            runner.enqueue(
                stream,
                output,
                DeviceRows(array.address + begin * strides[0], count, strides, array.dtype),
                to,
            )
            if classes:
                self._name_classes(array, classes, to.out, count * width, results)
            if runner.may_refuse:  # The only reason to wait for the device.
                stream.copy_out(suspect, base)
                stream.synchronize()
                if suspect[0]:
                    self._check_values(array, begin, begin + count)
        return result

    def _check_values(self, array: Resident, begin: int, end: int) -> None:
        n_columns = array.shape[-1]
        step = max(self._settings.chunk_bytes // (8 * n_columns), 1)
        for first in range(begin, end, step):
            bounds = (first, min(first + step, end)) if len(array.shape) == 2 else (0, n_columns)
            block = np.atleast_2d(array.to_host(*bounds))
            self._runner.check_values(block, Rows.of_array(block), first)

    def _name_classes(
        self, array: Resident, classes: tuple[Array, ...], indices: int, count: int, out: int
    ) -> None:
        # A model has at most two sets of classes, which differ in dtype: predict's and predict_label's.
        table = self._uploads.get(_label_dtype(classes), lambda: labels_program(classes))
        assert table is not None
        arguments = [table.blob.address, max(map(len, classes)), len(classes), indices, count, out]
        launch_rows(array.stream, table.kernels["name_classes"], count, arguments)


def _label_dtype(classes: tuple[Array, ...]) -> np.dtype[Any]:
    if any(names.dtype.kind not in "biuf" for names in classes):
        raise InputError(
            "this model's labels are not numbers, so they cannot stay on the GPU; "
            "use predict_proba with classes_, or pass the rows from the host"
        )
    return np.result_type(*classes)
