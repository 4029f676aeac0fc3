"""Run a graph on descriptions of its values, and turn the description of its outputs into a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Composite, Forest, Labels
from quickwood.forest.arrays import expect
from quickwood.importers.onnx.inputs import read_inputs
from quickwood.importers.onnx.messages import ML_DOMAIN, WAY_OUT, Operator, read_tensor, require_supported
from quickwood.importers.onnx.operators import ENSEMBLES, RULES, evaluate
from quickwood.importers.onnx.subgraphs import attach_subgraphs
from quickwood.importers.onnx.values import (
    Column,
    Derived,
    Input,
    Keyed,
    Positive,
    Scores,
    Value,
    Winner,
    describe,
)
from quickwood.importers.onnx.versions import check_versions

# skl2onnx can add these, from copies of the trees. They are no part of the prediction.
TRACES = ("decision_leaf", "decision_path")
TEXT = 8  # In `TensorProto.DataType`.


def read_graph(model: Any) -> Forest | Composite:
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    operators, wanted = _needed(model)
    ensemble = _first_ensemble(operators)
    check_versions(model, operators)
    read = {name for operator in operators for name in operator.inputs}
    values: dict[str, Value] = {
        name: read_tensor(tensor, f"the tensor {name!r}")
        for name, tensor in constants.items()
        if name in read
    }
    values |= read_inputs(_column_inputs(graph, read))
    values[""] = np.zeros(0)  # An optional input that is left out.

    def look_up(name: str) -> Value:
        expect(name in values, f"the graph uses the value {name!r} before anything makes it")
        return values[name]

    for operator in operators:
        results = evaluate(operator, [look_up(name) for name in operator.inputs])
        n_outputs = len(operator.outputs)
        operator.require(n_outputs == len(results), f"has {n_outputs} outputs; expected {len(results)}")
        for name, result in zip(operator.outputs, results, strict=True):
            expect(name not in values, f"the graph makes the value {name!r} twice")
            values[name] = result

    scores, labels = _read_outputs(list(map(look_up, wanted)), values[ensemble.outputs[0]])
    producer = f"ONNX from {model.producer_name}" if model.producer_name else "ONNX"
    forest = Forest(
        encoding=scores.encoding,
        trees=scores.trees,
        reduction=scores.reduction,
        link=replace(scores.link, labels=labels),
        origin=f"{producer}, {ensemble.name}",
    )
    return attach_subgraphs(forest, scores.steps) if scores.steps else forest


def column_inputs(model: Any) -> list[str]:
    """Return the names of the inputs that the model's columns come from, in their order."""
    read = {name for operator in _needed(model)[0] for name in operator.inputs}
    return [declared.name for declared in _column_inputs(model.graph, read)]


def _column_inputs(graph: Any, read: set[str]) -> list[Any]:
    """An input of text that no operator reads is left out."""
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [declared for declared in graph.input if declared.name not in constants]
    return [it for it in inputs if it.name in read or it.type.tensor_type.elem_type != TEXT]


def _needed(model: Any) -> tuple[list[Operator], list[str]]:
    """Return the operators that predictions need, and the outputs that are predictions.

    An output that is the same for every row, such as the list of classes, is none.
    """
    operators, outputs = list(map(Operator, model.graph.node)), [it.name for it in model.graph.output]
    if model.producer_name == "skl2onnx":
        outputs = outputs[:1] + [name for name in outputs[1:] if name not in TRACES]
    fixed = {tensor.name for tensor in model.graph.initializer}
    for operator in operators:
        # An unknown operator, such as If, may read values that it does not list.
        is_plain = operator.full_name in RULES and operator.full_name not in ENSEMBLES
        if is_plain and fixed.issuperset(operator.inputs):
            fixed.update(operator.outputs)
    outputs = [name for name in outputs if name not in fixed]
    require_supported(outputs, "no output of the graph comes from its trees")
    needed, kept = set(outputs), []
    for operator in reversed(operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    return kept[::-1], outputs


def _first_ensemble(operators: list[Operator]) -> Operator:
    names = dict.fromkeys(operator.full_name for operator in operators if operator.full_name not in RULES)
    if unknown := [repr(name.removeprefix(f"{ML_DOMAIN}.")) for name in names]:
        subject = f"operators {', '.join(unknown)} are" if unknown[1:] else f"operator {unknown[0]} is"
        raise ModelError(f"the {subject} not supported; {WAY_OUT}")
    found = [operator for operator in operators if operator.full_name in ENSEMBLES]
    require_supported(found, "the graph has 0 tree ensembles; expected one")
    is_sum = any(it.name == "Sum" for it in operators) and all(len(it.outputs) == 1 for it in found)
    require_supported(
        len(found) == 1 or is_sum,
        f"the graph has {len(found)} tree ensembles that it does not sum",
    )
    return found[0]


def _read_outputs(outputs: list[Value], of_ensemble: Value) -> tuple[Scores, Labels | None]:
    for output in outputs:
        require_supported(
            not isinstance(output, Input | Derived | Positive),
            f"{describe(output)} as an output is not supported",
        )
    maps = [output for output in outputs if isinstance(output, Keyed)]
    given = {output for output in outputs if isinstance(output, Scores)} | {keyed.scores for keyed in maps}
    if columns := [output for output in outputs if isinstance(output, Column)]:
        is_whole = [column.index for column in columns] == list(range(columns[0].scores.width))
        require_supported(is_whole, "the graph gives only some of its scores, or gives them out of order")
        given |= {column.scores for column in columns}
    winners = {output for output in outputs if isinstance(output, Winner)}
    require_supported(given or winners, "no output of the graph comes from its trees")
    require_supported(
        len(given) < 2 and len(winners) < 2, "the graph gives two sets of scores or of labels; expected one"
    )

    # A classifier keeps its labels even if the graph does not give them out.
    winner = winners.pop() if winners else of_ensemble
    if not isinstance(winner, Winner):
        require_supported(not maps, "the operator ZipMap is supported only in a classifier")
        return given.pop(), None

    scores = given.pop() if given else winner.scores
    # A forest picks its label from its own raw scores or its own outputs.
    agree = scores.reduction is winner.scores.reduction if winner.from_raw else scores is winner.scores
    require_supported(
        agree, "the graph changes its scores after it has picked the label, which is not supported"
    )
    for keyed in maps:
        require_supported(
            keyed.keys.tolist() == winner.classes.tolist(), "the keys of ZipMap are not the model's classes"
        )
    return scores, Labels(
        classes=(winner.classes,),
        predict_dtype=winner.classes.dtype,
        from_raw=winner.from_raw,
        threshold=winner.threshold,
    )
