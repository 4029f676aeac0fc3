"""From the trees' sums to an output: scaling, the link and the class decision.

Each step is written once, here, over a `Block`. The reference predictor runs it on NumPy arrays, and the
CPU's driver, the GPU's last kernel and the C export are generated from it. To add a step, write its function
and list it in `steps_from_raw`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.blocks import Block, Loops
from quickwood.forest.forest import Output, Scoring
from quickwood.forest.link import Function, Labels, Link, apply_elementwise


@dataclass(frozen=True, eq=False)
class Step:
    """`apply(on, scores, *tables)` changes the scores in place.

    A step with a `width` is `apply(on, scores, out, *tables)`, and fills new rows of that width. Numbers in
    `tables` stay data, so models that differ only in them share their compiled code.
    """

    name: str  # This and the tables' names become identifiers, which must be distinct within a model.
    apply: Callable[..., None]
    tables: dict[str, Array] = field(default_factory=dict)
    width: int | None = None
    dtype: Any = None  # Of the new rows, unless it is that of the scores.


def steps_from_sums(forest: Scoring, output: Output) -> list[Step]:
    """Return the steps that give an output from the combined leaves."""
    if not output.needs_sums:
        return []
    reduction, dtype, steps = forest.reduction, forest.score_dtype, []
    if reduction.divisor != 1:
        steps.append(Step("divide", divide, {"divisor": np.array([reduction.divisor], dtype)}))
    if reduction.scale != 1:
        steps.append(Step("multiply", multiply, {"scale": np.array([reduction.scale], dtype)}))
    if reduction.bias is not None:
        steps.append(Step("add_bias", add_bias, {"bias": reduction.bias}))
    return steps + steps_from_raw(forest, output)


def steps_from_raw(forest: Scoring, output: Output) -> list[Step]:
    """Return the steps that give an output from raw scores."""
    link, width, steps = forest.link, forest.width_of(output), []
    labels = link.labels if output is Output.CLASS_INDEX else None
    if not (output is Output.RAW or link.is_identity or (labels and labels.from_raw)):
        steps.append(Step("link", partial(apply_link, link)))
    if labels and forest.has_binary_scores:
        steps.append(Step("decide", partial(pass_threshold, labels), {}, width, np.int64))
    elif labels and labels.positive_class is not None:
        steps.append(Step("decide", partial(pick_by_threshold, labels), {}, width, np.int64))
    elif labels and width == 1:
        steps.append(Step("decide", pick_highest, {}, width, np.int64))
    elif labels:
        first_class = offsets_of(np.array(labels.n_classes)).astype(np.int32)
        steps.append(Step("decide", pick_highest_of_each, {"first_class": first_class}, width, np.int64))
    elif output is Output.PROBABILITIES and width > forest.n_outputs:
        steps.append(Step("complement", add_complement, {}, width))
    return steps


def are_in_place(steps: Sequence[Step]) -> bool:
    """Whether the sums become the output where they lie."""
    return all(step.width is None for step in steps)


def run_steps(
    steps: Sequence[Step],
    scores: Block,
    out: Any,
    allocate: Callable[[int, Any], Any],
    find_table: Callable[[str, Array], Any] = lambda _, numbers: numbers,
) -> Block:
    """Run or emit the steps, and return the block that holds their result.

    The last new rows are written at the pointer `out`. Earlier ones, or all if it is None, are written at
    `allocate(width, dtype)`. `find_table(name, numbers)` points at the back end's copy of a table.
    """
    for at, step in enumerate(steps):
        blocks = [scores]
        if step.width is not None:
            goes_out = out is not None and are_in_place(steps[at + 1 :])
            start = out if goes_out else allocate(step.width, step.dtype or scores.dtype)
            scores = replace(scores, start=start, width=step.width)
            blocks.append(scores)
        step.apply(scores.on, *blocks, *(find_table(*table) for table in step.tables.items()))
    return scores


# The reduction's scaling


def divide(on: Loops, scores: Block, divisor: Any) -> None:
    scores.map(lambda score: score / divisor[0])


def multiply(on: Loops, scores: Block, scale: Any) -> None:
    scores.map(lambda score: score * scale[0])


def add_bias(on: Loops, scores: Block, bias: Any) -> None:
    for row in scores.rows():
        for at in on.range(0, row.width):
            row[at] += bias[at]


# Links


def apply_link(link: Link, on: Loops, scores: Block) -> None:
    if link.acts_on_each_score:
        scores.map(lambda raw: apply_elementwise(on, link.function, link.argument(on, raw)))
    match link.function:
        case Function.NORMALIZE | Function.NORMALIZE_ZERO:
            normalize(on, scores, keeps_zeros=link.function is Function.NORMALIZE_ZERO)
        case Function.SOFTMAX:
            softmax(on, scores)
        case Function.SOFTMAX_ZERO:
            softmax_zero(on, scores)
        case Function.MEAN_AND_VARIANCE:
            mean_and_variance(on, scores)
        case Function.CUMULATIVE_SOFTPLUS:
            cumulative_softplus(on, scores, link.least_gap)
        case Function.SORT:
            for row in scores.rows():
                row.sort()


def normalize(on: Loops, scores: Block, keeps_zeros: bool) -> None:
    for row in scores.rows():
        total = on.convert(row.sum(), row.dtype)
        if not keeps_zeros:
            row.map(lambda score: on.where(total == 0.0, 1.0, score))  # noqa: B023
        divisor = on.where(total == 0.0, 1.0 if keeps_zeros else on.convert(row.sum(), row.dtype), total)
        row.map(lambda score: score / divisor)  # noqa: B023


def softmax(on: Loops, scores: Block) -> None:
    for row in scores.rows():
        highest = row.max()
        row.map(lambda score: score - highest)  # noqa: B023
    # Outside the loops, so that the CPU's vectors are full however few the classes.
    scores.map(partial(apply_elementwise, on, Function.EXP))
    for row in scores.rows():
        total = on.convert(row.sum(), row.dtype)
        row.map(lambda power: power / total)  # noqa: B023


def softmax_zero(on: Loops, scores: Block) -> None:
    for row in scores.rows():
        any_takes_part = on.variable(False, np.bool_)
        for at in on.range(0, row.width):
            score = row[at]
            any_takes_part.value |= score != 0.0
            row[at] = on.where(score != 0.0, score, -math.inf)
        softmax(on, row)
        row.map(lambda share: on.where(any_takes_part.value, share, 0.0))  # noqa: B023


def mean_and_variance(on: Loops, scores: Block) -> None:
    for row in scores.rows():
        row[row.width - 1] = apply_elementwise(on, Function.EXP, row[row.width - 1] * 2.0)


def cumulative_softplus(on: Loops, scores: Block, least_gap: float) -> None:
    for row in scores.rows():
        row.part(1, row.width).map(lambda score: apply_elementwise(on, Function.SOFTPLUS, score) + least_gap)
        for at in on.range(1, row.width):
            row[at] = row[at - 1] + row[at]


# Classes


def add_complement(on: Loops, scores: Block, out: Block) -> None:
    """Give the probabilities of both classes, from that of the second."""
    for row, pair in scores.rows_with(out):
        second = row[0]
        pair[0], pair[1] = 1.0 - second, second


def pass_threshold(labels: Labels, on: Loops, scores: Block, out: Block) -> None:
    for row, winners in scores.rows_with(out):
        for target in on.range(0, row.width):
            winners[target] = on.convert(_passes(labels, row[target]), np.int64)


def pick_by_threshold(labels: Labels, on: Loops, scores: Block, out: Block) -> None:
    for row, winners in scores.rows_with(out):
        passes = on.convert(_passes(labels, row[labels.positive_class]), np.int64)
        winners[0] = passes if labels.positive_class else 1 - passes


def _passes(labels: Labels, score: Any) -> Any:
    return score >= labels.threshold if labels.threshold_is_inclusive else score > labels.threshold


def pick_highest(on: Loops, scores: Block, out: Block) -> None:
    for row, winners in scores.rows_with(out):
        winners[0] = row.argmax()


def pick_highest_of_each(on: Loops, scores: Block, out: Block, first_class: Any) -> None:
    for row, winners in scores.rows_with(out):
        for target in on.range(0, winners.width):
            winners[target] = row.part(first_class[target], first_class[target + 1]).argmax()
