"""Every operator that is understood, and what it may be applied to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.importers.onnx import arithmetic, encoders, ensembles, inputs, preprocessing, tensors
from quickwood.importers.onnx.messages import ML_DOMAIN, Operator, dtype_of
from quickwood.importers.onnx.tensors import KEEPING_ROWS
from quickwood.importers.onnx.values import (
    Column,
    Derived,
    Input,
    Keyed,
    Positive,
    Scores,
    Table,
    Value,
    Winner,
    describe,
)

Constant = np.ndarray
Shaped = Scores | Column | Winner
SHAPED = (Scores, Column, Winner)


def evaluate(operator: Operator, arguments: list[Value]) -> tuple[Value, ...]:
    """Return what each of the operator's outputs stands for."""
    kinds = tuple(map(type, arguments))
    if (rule := _rule_for(operator, kinds)) is None:
        # An `Input` needs no tables, so it stays one until an operator computes on it.
        if (rule := _rule_for(operator, tuple(Derived if kind is Input else kind for kind in kinds))) is None:
            given = " and ".join(map(describe, arguments)) or "nothing"
            raise operator.refusal(f"is not supported on {given}")
        arguments = [tensors.derived_from(operator, it) if isinstance(it, Input) else it for it in arguments]
    results = rule(operator, *arguments)
    operator.require_all_read()
    return results if isinstance(results, tuple) else (results,)


def _rule_for(operator: Operator, kinds: tuple[type, ...]) -> Callable[..., Any] | None:
    rules = RULES[operator.full_name]
    return rules.get(kinds) or rules.get((*set(kinds), ...))


def _identity(operator: Operator, value: Value) -> Value:
    return value


def _constant(operator: Operator) -> Array:
    return operator.tensor("value")


def _cast(operator: Operator, value: Input | Derived | Scores | Winner) -> Value:
    dtype = dtype_of(operator.integer("to", 0), "the result of the operator Cast")
    operator.ignore("saturate", "round_mode")  # They are for 8-bit floats.
    if isinstance(value, Input):
        return inputs.cast(operator, value, dtype)
    if isinstance(value, Derived):
        return tensors.as_type(operator, value, dtype)
    problem = f"is not supported from {describe(value)} to {'text' if dtype.kind == 'O' else dtype}"
    if isinstance(value, Winner):
        if dtype.kind == "O" and value.classes.dtype.kind in "iu":
            return replace(value, classes=value.classes.astype(str).astype(object))
        operator.require((dtype.kind == "O") == (value.classes.dtype.kind == "O"), problem)
        return replace(value, classes=value.classes.astype(dtype))
    operator.require(dtype in inputs.FLOATS, problem)
    return value


def _width_of(value: Shaped) -> int:
    return value.width if isinstance(value, Scores) else 1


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


def _on_columns(rule: Callable[..., Derived], *leading: Any, n_inputs: int = 2) -> "Rules":
    """For an operator whose inputs may each be a constant, so long as one is not."""
    every = product((Derived, Constant), repeat=n_inputs)
    return {kinds: partial(rule, *leading) for kinds in every if Derived in kinds}


def _ensemble(read: Callable[[Operator, Input], Any]) -> "Rules":
    def after_steps(operator: Operator, given: Derived) -> Any:
        operator.require(given.cells.ndim == 2, "is supported only on rows and columns")
        return read(operator, Input(table=Table(given.cells.size, steps=given), dtype=given.dtype))

    return {(Input,): read, (Derived,): after_steps}


# By the kinds of the operator's inputs. `(kind, ...)` stands for any number of that kind.
Rules = dict[tuple[Any, ...], Callable[..., Any]]

ENSEMBLES: dict[str, Rules] = {
    f"{ML_DOMAIN}.TreeEnsembleRegressor": _ensemble(ensembles.read_regressor),
    f"{ML_DOMAIN}.TreeEnsembleClassifier": _ensemble(ensembles.read_classifier),
    f"{ML_DOMAIN}.TreeEnsemble": _ensemble(ensembles.read_version_5),
}
PICKING: Rules = {
    (Constant, Winner): _gather,
    (Input, Constant): inputs.pick,
    (Derived, Constant): tensors.pick,
}
RULES: dict[str, Rules] = {
    **ENSEMBLES,
    "Constant": {(): _constant},
    "Identity": {(kind,): _identity for kind in (*SHAPED, Input, Derived, Positive, Keyed, Constant)},
    "Cast": {(kind,): _cast for kind in (Input, Derived, Scores, Winner)},
    "Reshape": {(kind, Constant): _reshape for kind in SHAPED}
    | {(Input, Constant): inputs.reshape, (Derived, Constant): tensors.reshape},
    "Flatten": {(kind,): _flatten for kind in SHAPED} | {(Derived,): tensors.flatten},
    "Squeeze": {(kind, *axes): _squeeze for kind in SHAPED for axes in ((), (Constant,))},
    "Slice": {(Scores,): _slice, (Scores, Constant, Constant, Constant): _slice},
    "Concat": {(Input, ...): inputs.join, (Derived, ...): tensors.join},
    "Sum": {(Scores, ...): ensembles.add_up},
    "Add": _either_way(arithmetic.add) | _on_columns(preprocessing.calculate, np.add),
    "Sub": {(Scores, Constant): arithmetic.subtract} | _on_columns(preprocessing.calculate, np.subtract),
    "Mul": _either_way(arithmetic.multiply) | _on_columns(preprocessing.calculate, np.multiply),
    "Div": {(Scores, Constant): arithmetic.divide} | _on_columns(preprocessing.calculate, np.divide),
    "Neg": {(Derived,): preprocessing.negate},
    "Clip": {(Derived, *[Constant] * n_bounds): preprocessing.clip for n_bounds in range(3)},
    "Exp": {(Scores,): arithmetic.exponential},
    "Sigmoid": {(Scores,): arithmetic.sigmoid},
    "Tanh": {(Scores,): arithmetic.tanh},
    "Softmax": {(Scores,): arithmetic.softmax},
    "Greater": {(Scores, Constant): arithmetic.greater} | _on_columns(preprocessing.compare, np.greater),
    "GreaterOrEqual": _on_columns(preprocessing.compare, np.greater_equal),
    "Less": _on_columns(preprocessing.compare, np.less),
    "LessOrEqual": _on_columns(preprocessing.compare, np.less_equal),
    "Equal": _on_columns(preprocessing.compare, np.equal),
    "IsNaN": {(Derived,): preprocessing.is_nan},
    "Not": _on_columns(preprocessing.logical, np.logical_not, n_inputs=1),
    "And": _on_columns(preprocessing.logical, np.logical_and),
    "Or": _on_columns(preprocessing.logical, np.logical_or),
    "Where": {(Positive, Constant, Constant): arithmetic.where}
    | _on_columns(preprocessing.choose, n_inputs=3),
    "ArgMax": {(Scores,): _arg_max, (Derived,): preprocessing.arg_max},
    "Gather": PICKING,
    "GatherND": {(Constant, Winner): _gather},
    f"{ML_DOMAIN}.ArrayFeatureExtractor": PICKING,
    f"{ML_DOMAIN}.LabelEncoder": {
        (Winner,): _encode_labels,
        (Derived,): encoders.encode_labels,
        (Constant,): encoders.encode_labels,
    },
    f"{ML_DOMAIN}.OneHotEncoder": {(Derived,): encoders.encode_one_hot},
    f"{ML_DOMAIN}.Scaler": {(Derived,): preprocessing.scale},
    f"{ML_DOMAIN}.Imputer": {(Derived,): preprocessing.impute},
    f"{ML_DOMAIN}.Binarizer": {(Derived,): preprocessing.binarise},
    f"{ML_DOMAIN}.FeatureVectorizer": {(Derived, ...): tensors.vectorise},
    f"{ML_DOMAIN}.Normalizer": {(Scores,): arithmetic.normalise},
    f"{ML_DOMAIN}.ZipMap": {(Scores,): _zip_map},
}
