"""Every operator that is understood, and what it may be applied to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.importers.onnx import arithmetic, ensembles, inputs
from quickwood.importers.onnx.messages import ML_DOMAIN, Operator, dtype_of
from quickwood.importers.onnx.values import Column, Input, Keyed, Positive, Scores, Value, Winner, describe

Constant = np.ndarray
Shaped = Input | Scores | Column | Winner
SHAPED = (Input, Scores, Column, Winner)
FLOATS = (np.float32, np.float64)

KEEPING_ROWS = "is supported only where it leaves each row as it is"


def evaluate(operator: Operator, arguments: list[Value]) -> tuple[Value, ...]:
    """Return what each of the operator's outputs stands for."""
    rules, kinds = RULES[operator.full_name], tuple(map(type, arguments))
    rule = rules.get(kinds) or rules.get((*set(kinds), ...))
    if rule is None:
        given = " and ".join(map(describe, arguments)) or "nothing"
        raise operator.refusal(f"is not supported on {given}")
    results = rule(operator, *arguments)
    operator.require_all_read()
    return results if isinstance(results, tuple) else (results,)


def _identity(operator: Operator, value: Value) -> Value:
    return value


def _constant(operator: Operator) -> Array:
    return operator.tensor("value")


def _cast(operator: Operator, value: Input | Scores | Winner) -> Value:
    dtype = dtype_of(operator.integer("to", 0), "the result of the operator Cast")
    operator.ignore("saturate", "round_mode")  # They are for 8-bit floats.
    problem = f"is not supported from {describe(value)} to {'text' if dtype.kind == 'O' else dtype}"
    if isinstance(value, Winner):
        if dtype.kind == "O" and value.classes.dtype.kind in "iu":
            return replace(value, classes=value.classes.astype(str).astype(object))
        operator.require((dtype.kind == "O") == (value.classes.dtype.kind == "O"), problem)
        return replace(value, classes=value.classes.astype(dtype))
    if isinstance(value, Scores):
        operator.require(dtype in FLOATS, problem)
        return value
    operator.require(dtype in FLOATS and (value.dtype in FLOATS or value.dtype.kind in "biu"), problem)
    return replace(value, dtype=dtype, rounded=value.rounded or np.float32 in (value.dtype, dtype))


def _width_of(value: Shaped) -> int | None:
    return value.n_columns if isinstance(value, Input) else value.width if isinstance(value, Scores) else 1


def _reshape(operator: Operator, value: Shaped, shape: Array) -> Value:
    width = _width_of(value)
    keeping_rows: list[Any] = [[-1, width], *([[-1]] if width == 1 else [])]
    if not operator.integer("allowzero", 0):  # Then 0 stands for the size that the axis had.
        keeping_rows += [[0, width], [0, -1]]
    operator.require(shape.tolist() in keeping_rows, KEEPING_ROWS)
    return value


def _flatten(operator: Operator, value: Shaped) -> Value:
    operator.require(operator.integer("axis", 1) == 1, KEEPING_ROWS)
    return value


def _squeeze(operator: Operator, value: Shaped, axes: Array | None = None) -> Value:
    axes = operator.integers("axes") if axes is None else axes  # An attribute before opset 13.
    operator.require(_width_of(value) == 1 and axes.tolist() in ([], [1], [-1]), KEEPING_ROWS)
    return value


def _slice(operator: Operator, scores: Scores, *bounds: Array) -> Column:
    bounds = bounds or tuple(
        map(operator.integers, ("starts", "ends", "axes"))
    )  # Attributes before opset 10.
    start, end, axis = (bound.tolist() for bound in bounds)
    is_one = any([start, end] == [[at], [at + 1]] for at in range(scores.width))
    operator.require(is_one and axis in ([1], [-1]), "is supported only to take one of each row's scores")
    return Column(scores, int(start[0]))


def _zip_map(operator: Operator, scores: Scores) -> Keyed:
    return Keyed(scores, operator.labels("classlabels"))


def _arg_max(operator: Operator, scores: Scores) -> Winner:
    arithmetic.require_along_rows(operator, scores, default_axis=0)
    operator.require(not operator.integer("select_last_index", 0), "is not supported with select_last_index")
    operator.ignore("keepdims")
    return Winner(scores=scores, classes=np.arange(scores.width, dtype=np.int64), from_raw=scores.is_raw)


def _gather(operator: Operator, labels: Array, winner: Winner) -> Winner:
    index = winner.classes
    is_list = labels.ndim == 1 and operator.integer("axis", 0) in (0, -1)
    fits = is_list and index.dtype.kind == "i" and np.all((index >= 0) & (index < len(labels)))
    operator.require(fits, "is supported only on a list with a label for each class")
    return replace(winner, classes=labels[index])


def _encode_labels(operator: Operator, winner: Winner) -> Winner:
    keys, labels = operator.labels("keys"), operator.labels("values")
    position = {key: at for at, key in enumerate(keys.tolist())}
    fits = len(keys) == len(labels) and position.keys() >= set(winner.classes.tolist())
    operator.require(fits, "is supported only with a key and a value for each class")
    operator.ignore("default_int64", "default_string", "default_float", "default_tensor")
    return replace(winner, classes=labels[[position[key] for key in winner.classes.tolist()]])


def _either_way(rule: Callable[[Operator, Scores, Array], Scores]) -> "Rules":
    return {
        (Scores, Constant): rule,
        (Constant, Scores): lambda operator, constant, scores: rule(operator, scores, constant),
    }


# By the kinds of the operator's inputs. `(kind, ...)` stands for any number of that kind.
Rules = dict[tuple[Any, ...], Callable[..., Any]]

ENSEMBLES: dict[str, Rules] = {
    f"{ML_DOMAIN}.TreeEnsembleRegressor": {(Input,): ensembles.read_regressor},
    f"{ML_DOMAIN}.TreeEnsembleClassifier": {(Input,): ensembles.read_classifier},
    f"{ML_DOMAIN}.TreeEnsemble": {(Input,): ensembles.read_version_5},
}
RULES: dict[str, Rules] = {
    **ENSEMBLES,
    "Constant": {(): _constant},
    "Identity": {(kind,): _identity for kind in (*SHAPED, Positive, Keyed, Constant)},
    "Cast": {(kind,): _cast for kind in (Input, Scores, Winner)},
    "Reshape": {(kind, Constant): _reshape for kind in SHAPED},
    "Flatten": {(kind,): _flatten for kind in (Scores, Column, Winner)},
    "Squeeze": {(kind, *axes): _squeeze for kind in (Scores, Column, Winner) for axes in ((), (Constant,))},
    "Slice": {(Scores,): _slice, (Scores, Constant, Constant, Constant): _slice},
    "Concat": {(Input, ...): inputs.join},
    "Sum": {(Scores, ...): ensembles.add_up},
    "Add": _either_way(arithmetic.add),
    "Sub": {(Scores, Constant): arithmetic.subtract},
    "Mul": _either_way(arithmetic.multiply),
    "Div": {(Scores, Constant): arithmetic.divide},
    "Exp": {(Scores,): arithmetic.exponential},
    "Sigmoid": {(Scores,): arithmetic.sigmoid},
    "Tanh": {(Scores,): arithmetic.tanh},
    "Softmax": {(Scores,): arithmetic.softmax},
    "Greater": {(Scores, Constant): arithmetic.greater},
    "Where": {(Positive, Constant, Constant): arithmetic.where},
    "ArgMax": {(Scores,): _arg_max},
    "Gather": {(Constant, Winner): _gather, (Input, Constant): inputs.pick},
    "GatherND": {(Constant, Winner): _gather},
    f"{ML_DOMAIN}.ArrayFeatureExtractor": {(Constant, Winner): _gather, (Input, Constant): inputs.pick},
    f"{ML_DOMAIN}.LabelEncoder": {(Winner,): _encode_labels},
    f"{ML_DOMAIN}.Normalizer": {(Scores,): arithmetic.normalise},
    f"{ML_DOMAIN}.ZipMap": {(Scores,): _zip_map},
}
