"""The native function around an engine's kernel: it starts the sums, and turns them into an output.

    int32 driver(blob, kernel, kernel_blob, rows, row_stride, column_stride, n_rows, flags,
                 margin, out, scratch)

Rows go through the kernel a block at a time, so the sums stay in cache and need no memory that grows with
the batch. `margin` is null, or replaces the start. The scratch holds a block's sums, whatever `lookups` and
`selection` need, and then the kernel's own.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from quickwood.cpu import lookups, selection
from quickwood.cpu.program import Program
from quickwood.forest import Ensemble, Forest, Function, Labels, Link, Output
from quickwood.forest.arrays import offsets_of
from quickwood.forest.link import apply_elementwise
from quickwood.jit.blob import LINE_BYTES, Blob, BoundBlob
from quickwood.jit.kernel import Kernel
from quickwood.jit.sorting import insertion_sort
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

BLOCK_ROWS = 512


def build_driver(forest: Ensemble, output: Output, target: Target) -> Program:
    """The blob is the same for every output."""
    single = forest if isinstance(forest, Forest) else None
    deriving = single if forest.encoding.lookups else None
    selecting = single if output.needs_sums and not forest.reduction.is_sum else None
    blob, kernel = _blob_of(forest), Kernel("driver", target)
    base, engine, engine_blob = (
        kernel.pointer_argument(read_only=True),
        kernel.argument(np.int64),
        kernel.pointer_argument(),
    )
    rows = kernel.pointer_argument()
    row_stride, column_stride, n_rows, flags = (kernel.argument(np.int64) for _ in range(4))
    margin, out = (
        kernel.pointer_argument(forest.score_dtype),
        kernel.pointer_argument(forest.dtype_of(output)),
    )
    scratch = _Scratch(kernel.pointer_argument(), kernel.minimum(n_rows, BLOCK_ROWS))
    bound = blob.bind(base, scratch.rest)
    widths = {Output.LEAVES: "n_trees", Output.TEST_COUNTS: "n_columns"}
    width = forest.width_of(output) if output.needs_sums else bound.number(widths[output])
    in_place = not output.needs_sums or (output is not Output.CLASS_INDEX and width == forest.n_outputs)
    own_sums = scratch.take(forest.n_outputs, forest.score_dtype)
    if deriving:
        working = scratch.take(lookups.working_width(deriving), np.float64)
        counted = scratch.take(lookups.working_width(deriving) * (output is Output.TEST_COUNTS), np.int32)
    if selecting:
        found = scratch.take(forest.n_trees, np.int32)

    suspect = kernel.variable(0, np.int32)
    for first in kernel.range(0, n_rows, BLOCK_ROWS):
        count, results = kernel.minimum(n_rows - first, BLOCK_ROWS), out + first * width
        sums = written = results if in_place else own_sums
        block, strides, block_flags = rows + first * row_stride, [row_stride, column_stride], flags
        if deriving:
            lookups.fill(kernel, bound, block, strides, count, flags, working)
            block, block_flags = working, flags & 0
            strides = [bound.number("working_width") * 8, kernel.constant(8, np.int64)]
        if output.needs_sums:
            _start(kernel, bound, sums, margin, first, count, forest.n_outputs)
            written = found if selecting else sums
        elif output is Output.TEST_COUNTS:
            _clear(kernel, results, count * width)
            if deriving:
                _clear(kernel, written := counted, count * bound.number("working_width"))
        suspect.value |= kernel.call(
            engine, [engine_blob, block, *strides, count, block_flags, written, scratch.rest], np.int32
        )
        if selecting:
            selection.select(kernel, bound, selecting, found, count, sums)
        if output.needs_sums:
            _finish(kernel, bound, forest, output, sums, results, count)
        elif deriving and output is Output.TEST_COUNTS:
            lookups.credit_counts(kernel, bound, counted, count, results)
    return Program(
        source=kernel.finish(suspect.value),
        blob=blob.pack(),
        fixed_scratch_bytes=scratch.fixed_bytes,
        row_scratch_bytes=scratch.row_bytes,
        block_rows=BLOCK_ROWS,
        array_words=blob.array_words,
    )


def _blob_of(forest: Ensemble) -> Blob:
    blob, labels, reduction = Blob(), forest.link.labels, forest.reduction
    blob.add(start=reduction.start, n_trees=forest.n_trees, n_columns=forest.encoding.n_columns)
    blob.add(divisor=np.array([reduction.divisor], forest.score_dtype))
    blob.add(scale=np.array([reduction.scale], forest.score_dtype))
    blob.add(class_start=offsets_of(np.array(labels.n_classes if labels else [0])))
    if reduction.bias is not None:
        blob.add(bias=reduction.bias)
    if isinstance(forest, Forest) and forest.encoding.lookups:
        lookups.store(forest, blob)
    if isinstance(forest, Forest) and not reduction.is_sum:
        selection.store(forest, blob)
    return blob


class _Scratch:
    """Cuts areas, each with so many items for each row of a block, from the front of the scratch."""

    def __init__(self, start: Pointer, n_rows: Value) -> None:
        self.rest, self._n_rows = start, n_rows
        self.fixed_bytes = self.row_bytes = 0

    def take(self, n_items: int, dtype: DTypeLike) -> Pointer:
        area, n_bytes = self.rest.cast(dtype), n_items * np.dtype(dtype).itemsize
        self.rest += (self._n_rows * n_bytes + LINE_BYTES - 1) & -LINE_BYTES
        self.fixed_bytes, self.row_bytes = self.fixed_bytes + LINE_BYTES, self.row_bytes + n_bytes
        return area


def _start(
    kernel: Kernel, blob: BoundBlob, sums: Pointer, margin: Pointer, first: Value, n_rows: Value, width: int
) -> None:
    has_margin = margin.address() != 0
    source = kernel.where(has_margin, (margin + first * width).address(), blob.array("start").address())
    stride = kernel.where(has_margin, width, 0)
    for row in kernel.range(n_rows):
        for output in kernel.range(width):
            sums[row * width + output] = kernel.pointer(source, sums.dtype)[row * stride + output]


def _clear(kernel: Kernel, counts: Pointer, n_counts: Value) -> None:
    _map(kernel, counts, n_counts, lambda count: count & 0)


def _finish(
    kernel: Kernel,
    blob: BoundBlob,
    forest: Ensemble,
    output: Output,
    sums: Pointer,
    results: Pointer,
    n_rows: Value,
) -> None:
    labels, width = forest.link.labels, forest.n_outputs
    if forest.reduction.divisor != 1:
        _map(kernel, sums, n_rows * width, lambda total: total / blob.array("divisor")[0])
    if forest.reduction.scale != 1:
        _map(kernel, sums, n_rows * width, lambda total: total * blob.array("scale")[0])
    if forest.reduction.bias is not None:
        for first in kernel.range(0, n_rows * width, width):
            for at in kernel.range(width):
                sums[first + at] += blob.array("bias")[at]
    if output is not Output.RAW and not (output is Output.CLASS_INDEX and labels and labels.from_raw):
        _link(kernel, forest.link, sums, n_rows, width)
    if output is Output.CLASS_INDEX and labels:
        _decide(kernel, blob, labels, sums, results, n_rows, width)
    elif forest.width_of(output) > width:
        for row in kernel.range(n_rows):
            results[2 * row], results[2 * row + 1] = 1.0 - sums[row], sums[row]


def _map(kernel: Kernel, scores: Pointer, count: Value, function: Callable[[Value], Value]) -> None:
    lanes = kernel.target.vector_bytes // 8
    whole = count & -lanes
    for begin, end, step in ((0, whole, lanes), (whole, count, 1)):
        for at in kernel.range(begin, end, step):
            scores[at] = function(scores.load(at, step))


def _link(kernel: Kernel, link: Link, scores: Pointer, n_rows: Value, width: int) -> None:
    _map(
        kernel,
        scores,
        n_rows * width,
        lambda raw: apply_elementwise(kernel, link.function, link.argument(kernel, raw)),
    )
    if link.function is Function.SOFTMAX:
        _softmax(kernel, scores, n_rows, width)
    elif link.function is Function.SOFTMAX_ZERO:
        for row in kernel.range(n_rows):
            _softmax_zero(kernel, scores + row * width, width)
    elif link.function is Function.MEAN_AND_VARIANCE:
        for at in kernel.range(width - 1, n_rows * width, width):
            scores[at] = apply_elementwise(kernel, Function.EXP, scores[at] * 2.0)
    elif link.function is Function.SORT:
        for row in kernel.range(n_rows):
            insertion_sort(kernel, scores + row * width, width)
    elif link.function is Function.CUMULATIVE_SOFTPLUS:
        for row in kernel.range(n_rows):
            for at in kernel.range(row * width + 1, (row + 1) * width):
                gap = apply_elementwise(kernel, Function.SOFTPLUS, scores[at]) + link.least_gap
                scores[at] = scores[at - 1] + gap


def _softmax(kernel: Kernel, scores: Pointer, n_rows: Value, width: int) -> None:
    for first in kernel.range(0, n_rows * width, width):
        highest = kernel.variable(scores[first])
        for at in kernel.range(first + 1, first + width):
            highest.value = kernel.maximum(highest.value, scores[at])
        for at in kernel.range(first, first + width):
            scores[at] -= highest.value
    _map(kernel, scores, n_rows * width, lambda x: apply_elementwise(kernel, Function.EXP, x))
    for first in kernel.range(0, n_rows * width, width):
        total = kernel.variable(0.0, np.float64)
        for at in kernel.range(first, first + width):
            total.value += scores[at].to(np.float64)
        divisor = total.value.to(scores.dtype)
        _map(kernel, scores + first, kernel.constant(width, np.int64), divisor.__rtruediv__)


def _softmax_zero(kernel: Kernel, scores: Pointer, width: int) -> None:
    any_takes_part = kernel.variable(0, np.bool_)
    for at in kernel.range(width):
        any_takes_part.value |= scores[at] != 0
        scores[at] = kernel.where(scores[at] != 0, scores[at], -math.inf)
    _softmax(kernel, scores, kernel.constant(1, np.int64), width)
    for at in kernel.range(width):
        scores[at] = kernel.where(any_takes_part.value, scores[at], 0.0)


def _decide(
    kernel: Kernel,
    blob: BoundBlob,
    labels: Labels,
    scores: Pointer,
    indices: Pointer,
    n_rows: Value,
    width: int,
) -> None:
    if width != sum(labels.n_classes):
        for at in kernel.range(n_rows * width):
            second = (
                scores[at] >= labels.threshold
                if labels.threshold_is_inclusive
                else scores[at] > labels.threshold
            )
            indices[at] = second.to(np.int64)
        return
    n_targets, class_start = len(labels.classes), blob.array("class_start")
    for row in kernel.range(n_rows):
        for target in kernel.range(n_targets):
            own = scores + row * width + class_start[target]
            winner, highest = kernel.variable(0), kernel.variable(own[0])
            for rival in kernel.range(1, class_start[target + 1] - class_start[target]):
                winner.value = kernel.where(own[rival] > highest.value, rival, winner.value)
                highest.value = kernel.maximum(highest.value, own[rival])
            indices[row * n_targets + target] = winner.value
