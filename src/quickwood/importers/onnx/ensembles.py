"""The three tree operators: their aggregates, base values, transforms and classes."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from quickwood.forest import Combination, Encoding, Function, Link, Reduction
from quickwood.forest.arrays import Array, expect, require_within
from quickwood.forest.reduction import MAX_OUTPUTS
from quickwood.importers.nodes import spread
from quickwood.importers.onnx.layouts import Mode, Nodes, Votes, concatenated, read_by_id, read_by_position
from quickwood.importers.onnx.messages import Operator, require_supported
from quickwood.importers.onnx.trees import NEUTRAL, build_trees
from quickwood.importers.onnx.values import Input, Scores, Table, Winner

T = TypeVar("T")

# Both are in the order of their codes in version 5.
AGGREGATES = {
    "AVERAGE": Combination.SUM,
    "SUM": Combination.SUM,
    "MIN": Combination.MINIMUM,
    "MAX": Combination.MAXIMUM,
}
TRANSFORMS = {
    "NONE": Function.IDENTITY,
    "SOFTMAX": Function.SOFTMAX,
    "LOGISTIC": Function.SIGMOID,
    "SOFTMAX_ZERO": Function.SOFTMAX_ZERO,
    "PROBIT": Function.PROBIT,
}
INPUT_TYPES = ("float32", "float64", "int32", "int64")


def read_regressor(operator: Operator, rows: Input) -> Scores:
    nodes, votes = read_by_id(operator, "target")
    aggregate = operator.word("aggregate_function", "SUM")
    operator.require(aggregate in AGGREGATES, f"has the unknown aggregate_function {aggregate!r}")
    n_targets, base = _count_targets(operator, votes), operator.floats("base_values")
    return _scores(rows, nodes, votes, n_targets, base, _transform(operator), aggregate)


def read_version_5(operator: Operator, rows: Input) -> Scores:
    nodes, votes = read_by_position(operator)
    aggregate = _coded(operator, "aggregate_function", list(AGGREGATES), default=1)
    function = _coded(operator, "post_transform", list(TRANSFORMS.values()), default=0)
    return _scores(rows, nodes, votes, _count_targets(operator, votes), np.zeros(0), function, aggregate)


def read_classifier(operator: Operator, rows: Input) -> tuple[Winner, Scores]:
    nodes, votes = read_by_id(operator, "class")
    classes, base, function = (
        operator.labels("classlabels"),
        operator.floats("base_values"),
        _transform(operator),
    )
    require_within(votes.output, 0, len(classes), "class")
    if len(classes) == 2 and len(np.unique(votes.output)) == 1:
        base = base[votes.output[:1]] if len(base) == 2 else base
        scores = _binary_scores(rows, nodes, votes, base, function)
    else:
        scores = _scores(rows, nodes, votes, len(classes), base, function)
    # Every other transform keeps the order of the scores, and would only add ties by saturating.
    from_raw = function is not Function.SOFTMAX_ZERO
    threshold = 0.0 if function is Function.SIGMOID else 0.5
    return Winner(scores=scores, classes=classes, from_raw=from_raw, threshold=threshold), scores


def add_up(operator: Operator, *parts: Scores) -> Scores:
    """onnxmltools' `split=` spreads one forest over several operators, to add their sums as doubles."""
    are_plain = all(part.is_raw and part.reduction.is_sum and not part.reduction.adjusts for part in parts)
    are_alike = len({(part.width, part.encoding.rounds_to_float32, part.steps) for part in parts}) == 1
    are_distinct = len({id(part.nodes) for part in parts}) == len(parts)
    operator.require(
        are_plain and are_alike and are_distinct,
        "is supported only on the plain sums of several ensembles that read and give the same",
    )
    first = parts[0].encoding
    table = Table(max(part.encoding.n_columns for part in parts), first.names, steps=parts[0].steps)
    rows = Input(table=table, dtype=np.dtype(np.float64), rounded=first.rounds_to_float32)
    nodes, votes = concatenated([(part.nodes, part.votes) for part in parts])
    return _scores(rows, nodes, votes, parts[0].width, np.zeros(0), Function.IDENTITY)


def _binary_scores(rows: Input, nodes: Nodes, votes: Votes, base: Array, function: Function) -> Scores:
    """Converters give two classes one score s. Whichever class they file it under, it is the second's."""
    expect(len(base) <= 1, f"the model has {len(base)} base values for 2 outputs")
    is_share = function is Function.IDENTITY and np.all(votes.weight >= 0)
    if is_share or function is Function.SIGMOID:
        lone = replace(votes, output=np.zeros_like(votes.output))
        return replace(_scores(rows, nodes, lone, 1, base, function), complemented=True)
    # The first class gets -s, or 1 - s where the transform takes probabilities.
    both = Votes(
        node=np.tile(votes.node, 2),
        output=np.repeat([0, 1], len(votes.node)),
        weight=np.concatenate([-votes.weight, votes.weight]),
    )
    second = base.sum()
    first = 1 - second if function is Function.PROBIT else -second
    return _scores(rows, nodes, both, 2, np.array([first, second]), function)


def _scores(
    rows: Input,
    nodes: Nodes,
    votes: Votes,
    n_outputs: int,
    base: Array,
    function: Function,
    aggregate: str = "SUM",
) -> Scores:
    require_supported(
        rows.dtype.name in INPUT_TYPES, f"a tree ensemble with {rows.dtype} input is not supported"
    )
    require_supported(
        0 < n_outputs <= MAX_OUTPUTS, f"the model has {n_outputs} outputs; the limit is {MAX_OUTPUTS:,}"
    )
    expect(len(base) in (0, n_outputs), f"the model has {len(base)} base values for {n_outputs} outputs")
    dtype: Any = np.float64 if np.float64 in (rows.dtype, votes.weight.dtype) else np.float32
    tested = nodes.column[is_split := nodes.mode != Mode.LEAF]
    n_columns = rows.table.n_columns or int(tested.max(initial=0)) + 1
    if rows.columns is not None:
        require_within(tested, 0, len(rows.columns), "feature")
        nodes = replace(nodes, column=spread(rows.columns[tested], is_split))
    combination = AGGREGATES[aggregate]
    votes = replace(votes, weight=votes.weight.astype(dtype))
    trees, features = build_trees(nodes, votes, combination, n_columns, n_outputs)
    encoding = Encoding(
        n_columns=n_columns,
        feature_column=features.column,
        feature_rule=features.rule,
        names=rows.table.names,
        spaces_are_underscores=rows.table.names is not None,  # As skl2onnx writes them.
        rounds_to_float32=rows.is_float32,
    )
    reduction = Reduction(
        np.full(n_outputs, NEUTRAL[combination], dtype),
        divisor=trees.n_trees if aggregate == "AVERAGE" else 1.0,
        bias=base if base.any() else None,
        combination=combination,
    )
    return Scores(
        encoding=encoding,
        trees=trees,
        reduction=reduction,
        link=Link(function),
        nodes=nodes,
        votes=votes,
        steps=rows.table.steps,
    )


def _count_targets(operator: Operator, votes: Votes) -> int:
    return operator.integer("n_targets", int(votes.output.max(initial=0)) + 1)


def _transform(operator: Operator) -> Function:
    name = operator.word("post_transform", "NONE")
    operator.require(name in TRANSFORMS, f"has the unknown post_transform {name!r}")
    return TRANSFORMS[name]


def _coded(operator: Operator, name: str, choices: list[T], default: int) -> T:
    code = operator.integer(name, default)
    operator.require(0 <= code < len(choices), f"has the unknown {name} {code}")
    return choices[code]
