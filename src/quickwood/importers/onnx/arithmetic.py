"""Operators on scores. Each is folded into the reduction or the link, or is refused where they have no room.

Those two compute, in order: divisor, scale, bias, the link's scale, the link's function.
"""

from dataclasses import replace

import numpy as np

from quickwood.forest import Function
from quickwood.forest.arrays import Array
from quickwood.importers.onnx.messages import Operator
from quickwood.importers.onnx.values import Positive, Scores

MISPLACED = "is not supported after what the graph has already done to the scores"


def add(operator: Operator, scores: Scores, constant: Array) -> Scores:
    terms = _per_column(operator, scores, constant)
    if not terms.any():
        return scores
    operator.require(scores.is_raw and scores.reduction.bias is None, MISPLACED)
    return replace(scores, reduction=replace(scores.reduction, bias=terms))


def subtract(operator: Operator, scores: Scores, constant: Array) -> Scores:
    return add(operator, scores, -_per_column(operator, scores, constant))


def multiply(operator: Operator, scores: Scores, constant: Array) -> Scores:
    factor, reduction, link = _scalar(operator, scores, constant), scores.reduction, scores.link
    if factor == 1:
        return scores
    if link.function is Function.EXP and link.scale == 1 and factor > 0:
        # XGBoost's base score, under a log link. Its logarithm makes the raw score XGBoost's margin.
        bias = np.zeros(scores.width) if reduction.bias is None else reduction.bias
        return replace(scores, reduction=replace(reduction, bias=bias + np.log(factor)))
    operator.require(scores.is_raw, MISPLACED)
    if reduction.scale == 1 and reduction.bias is None:
        return replace(scores, reduction=replace(reduction, scale=factor))
    return replace(scores, link=replace(link, scale=factor))


def divide(operator: Operator, scores: Scores, constant: Array) -> Scores:
    divisor = _scalar(operator, scores, constant)
    if divisor == 1:
        return scores
    operator.require(divisor > 0, "is supported only with a positive divisor")
    operator.require(scores.is_raw and not scores.reduction.adjusts, MISPLACED)
    return replace(scores, reduction=replace(scores.reduction, divisor=divisor))


def exponential(operator: Operator, scores: Scores) -> Scores:
    return _linked(operator, scores, Function.EXP)


def sigmoid(operator: Operator, scores: Scores) -> Scores:
    return _linked(operator, scores, Function.SIGMOID)


def tanh(operator: Operator, scores: Scores) -> Scores:
    return _linked(operator, scores, Function.TANH)


def softmax(operator: Operator, scores: Scores) -> Scores:
    require_along_rows(operator, scores, default_axis=1)
    return _linked(operator, scores, Function.SOFTMAX)


def normalise(operator: Operator, scores: Scores) -> Scores:
    function = scores.link.function
    add_to_one = function is Function.SOFTMAX or (function is Function.SIGMOID and scores.complemented)
    is_idle = operator.word("norm", "MAX") == "L1" and add_to_one
    operator.require(is_idle, "is supported only as the L1 norm of probabilities that already add up to 1")
    return scores


def greater(operator: Operator, scores: Scores, constant: Array) -> Positive:
    operator.require(_scalar(operator, scores, constant) == 0, "is supported only as a comparison with 0")
    return Positive(scores)


def where(operator: Operator, positive: Positive, if_true: Array, if_false: Array) -> Scores:
    choices = [_scalar(operator, positive.scores, constant) for constant in (if_true, if_false)]
    operator.require(choices == [1, 0], "is supported only as a choice of 1 or 0")
    return _linked(operator, positive.scores, Function.STEP)


def require_along_rows(operator: Operator, scores: Scores, default_axis: int) -> None:
    # A lone score may have been flattened, which would make the last axis that of the batch.
    is_along_rows = operator.integer("axis", default_axis) in (1, -1) and scores.width > 1
    operator.require(is_along_rows, "is supported only across two or more scores of each row")


def _linked(operator: Operator, scores: Scores, function: Function) -> Scores:
    operator.require(scores.link.function is Function.IDENTITY and not scores.complemented, MISPLACED)
    return replace(scores, link=replace(scores.link, function=function))


def _per_column(operator: Operator, scores: Scores, constant: Array) -> Array:
    fits = constant.shape in ((), (1,), (1, 1), (scores.width,), (1, scores.width))
    is_usable = fits and constant.dtype.kind == "f" and np.isfinite(constant).all()
    operator.require(is_usable, "needs a constant of one finite float, or of one for each score")
    return np.broadcast_to(constant.ravel(), scores.width)


def _scalar(operator: Operator, scores: Scores, constant: Array) -> float:
    values = _per_column(operator, scores, constant)
    operator.require(np.all(values == values[0]), "is supported only with the same constant for every score")
    return float(values[0])
