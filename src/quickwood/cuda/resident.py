"""Rows that are already on the device: read in place, on their library's stream, into a result that stays."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.cuda.device import Device, Resident
from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.programs import labels_program
from quickwood.cuda.runner import ALIGNMENT, Addresses, DeviceRows, Runner, Uploads, launch_rows
from quickwood.cuda.streaming import chunk_rows
from quickwood.errors import InputError
from quickwood.forest import Composite, Ensemble, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.category_numbers import array_refusal
from quickwood.forest.narrow_marker import narrow_marker
from quickwood.jit.blob import round_up

BYTE, SUSPECT = np.dtype(np.uint8), np.dtype(np.int32)
MOST_LAYOUTS = 256


def why_no_arrays(forest: Ensemble) -> str | None:
    if forest.encoding.valued_columns and not array_refusal(forest):
        return "this model looks its categories up on the host; pass the rows from there"
    return array_refusal(forest)


def check_array(forest: Ensemble, array: Resident) -> None:
    encoding, dtype = forest.encoding, array.dtype
    if len(array.shape) not in (1, 2) or array.shape[-1] != encoding.n_columns:
        raise InputError(
            f"the input has shape {array.shape}; the model takes rows of {encoding.n_columns} columns"
        )
    if dtype.kind not in "biuf" or dtype.char == "e":
        raise InputError(f"an array on the GPU must hold float32, float64 or integers, not {dtype}")
    # A misaligned load ends a process's use of the GPU.
    offsets = array.address
    for stride, length in zip(array.strides, array.shape, strict=True):
        offsets |= stride * (length > 1)
    if offsets % dtype.itemsize:
        raise InputError(f"the array is not aligned for {dtype}: copy its bytes to an array of their own")
    # Such rows have a back end of their own, unless the array's `dtype` attribute did not say what they are.
    if (
        isinstance(forest, Composite)
        and forest.precisions
        and dtype.itemsize < 8
        and _is_narrow(forest, dtype)
    ):
        raise InputError(
            f"the pipeline's steps round otherwise for {dtype}, and this kind of array does not name its "
            "dtype; pass it as a CuPy array or a PyTorch tensor"
        )
    if dtype == np.float32 and isinstance(forest, Composite) and narrow_marker(forest) is not None:
        raise InputError(
            "float32 cannot hold this model's number for missing; pass float64, or an array on the host"
        )
    is_wide_integer = dtype.kind in "iu" and dtype.itemsize > 2
    if is_wide_integer and isinstance(forest, Composite) and forest.rounds_integers_unevenly:
        raise InputError(f"this model's forests would each round {dtype} differently; pass floats")


def _is_narrow(model: Composite, dtype: np.dtype[Any]) -> bool:
    narrow = model.narrow_steps([dtype] * model.encoding.n_columns)
    return narrow is None or any(narrow)


@dataclass(frozen=True)
class _Layout:
    """A call's result, and its workspace: the suspect flag, class positions, margin and scratch."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    width: int
    chunk_rows: int
    margin_at: int
    scratch_at: int
    workspace_bytes: int


class ResidentRunner:
    def __init__(self, forest: Ensemble, runner: Runner, device: Device, settings: LaunchSettings) -> None:
        self._forest, self._runner, self._settings = forest, runner, settings
        self._uploads, self._refusal = Uploads(device), why_no_arrays(forest)
        # Working one out takes about as long as the kernel does for thousands of rows.
        self._layouts: dict[Hashable, _Layout] = {}

    def run(self, output: Output, array: Resident, margin: Array | None, classes: tuple[Array, ...]) -> Any:
        """Return a batch of results or, given `classes`, of the labels that they number."""
        if self._refusal:
            raise InputError(self._refusal)
        runner, stream = self._runner, array.stream
        n_rows, strides = (
            (array.shape[0], array.strides) if len(array.shape) == 2 else (1, (0, *array.strides))
        )
        key = output, n_rows, _label_dtype(classes).str if classes else "", margin is not None
        if (layout := self._layouts.get(key)) is None:
            if len(self._layouts) >= MOST_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[key] = self._lay_out(*key)
        result, out = array.empty(layout.shape, layout.dtype)
        _workspace, base = (
            array.empty((layout.workspace_bytes,), BYTE) if layout.workspace_bytes else (None, 0)
        )
        for begin in range(0, n_rows, layout.chunk_rows):
            count = min(layout.chunk_rows, n_rows - begin)
            results = out + begin * layout.width * layout.dtype.itemsize
            if margin is not None:
                start = np.ascontiguousarray(margin[begin : begin + count], self._forest.score_dtype)
                stream.copy_in(base + layout.margin_at, start)
                stream.synchronize()
            if runner.may_refuse:
                stream.clear(base, SUSPECT.itemsize)
            to = Addresses(
                base + ALIGNMENT if classes else results,
                base + layout.scratch_at,
                base,
                0 if margin is None else base + layout.margin_at,
            )
            rows = DeviceRows(array.address + begin * strides[0], count, strides, array.dtype)
            runner.enqueue(stream, output, rows, to)
            if classes:
                self._name_classes(array, classes, to.out, count * layout.width, results)
            if runner.may_refuse:  # The only reason to wait for the device.
                stream.copy_out(suspect := np.zeros(1, SUSPECT), base)
                stream.synchronize()
                if suspect[0]:
                    self._check_values(array, begin, begin + count)
        return result

    def _lay_out(self, output: Output, n_rows: int, label_dtype: str, has_margin: bool) -> _Layout:
        forest, runner, width = self._forest, self._runner, self._forest.width_of(output)
        index_bytes = 8 * width if label_dtype else 0
        margin_bytes = forest.n_outputs * forest.score_dtype.itemsize * has_margin
        step = min(chunk_rows(runner, output, index_bytes + margin_bytes, self._settings), max(n_rows, 1))
        margin_at = ALIGNMENT + round_up(step * index_bytes, ALIGNMENT)
        scratch_at = margin_at + round_up(step * margin_bytes, ALIGNMENT)
        end = scratch_at + runner.scratch_bytes(output, step)
        return _Layout(
            shape=(n_rows, *forest.row_shape_of(output)),
            dtype=np.dtype(label_dtype or forest.dtype_of(output)),
            width=width,
            chunk_rows=step,
            margin_at=margin_at,
            scratch_at=scratch_at,
            workspace_bytes=end if end > ALIGNMENT or runner.may_refuse else 0,
        )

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
