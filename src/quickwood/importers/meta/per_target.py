"""A member for each class or target: `OneVsRestClassifier`, and the two `MultiOutput` estimators."""

from functools import partial
from typing import Any

import numpy as np

from quickwood.forest import Composite, Function, Labels, Link, Output
from quickwood.forest.arrays import Array, require
from quickwood.forest.joining import Builder, Included, side_by_side
from quickwood.importers.meta.members import WholeModels, Wrapper, labels_of, numbered, origin_of, response
from quickwood.importers.wrappers import is_kind


def read_regressors(source: Any) -> Wrapper:
    return Wrapper(numbered("estimators_", source.estimators_), partial(_join_regressors, source))


def _join_regressors(source: Any, models: WholeModels) -> Composite:
    builder, members = side_by_side(models, "multi-output regressor")
    return builder.finish(
        np.concatenate([response(builder, member, "predict") for member in members]),
        Link(predicts_a_column=len(members) == 1),
        origin_of(source),
        dtype=_common_dtype(models),
        raw=np.concatenate([member.raw for member in members]),
    )


def read_classifiers(source: Any) -> Wrapper:
    require(
        len(source.estimators_) > 1,
        "a MultiOutputClassifier of one target is not supported; compile its estimators_[0]",
    )
    return Wrapper(numbered("estimators_", source.estimators_), partial(_join_classifiers, source))


def _join_classifiers(source: Any, models: WholeModels) -> Composite:
    builder, members = side_by_side(models, "multi-output classifier")
    own = [model.link.labels for model in models.values() if model.link.labels]
    dtypes = [it.predict_dtype for it in own if it.predict_dtype is not None and not it.predicts_a_column]
    require(
        len(dtypes) == len(members),
        "a member of this MultiOutputClassifier does not predict a flat array of labels, so the whole "
        "predicts no table of them; compile each of its estimators_",
    )
    labels = Labels(
        classes=tuple(map(np.array, source.classes_)),
        predict_dtype=np.result_type(*dtypes),
        has_probabilities=all(it.has_probabilities for it in own),
    )
    return builder.finish(
        np.concatenate([builder.output_of(member, Output.PROBABILITIES) for member in members]),
        Link(labels=labels),
        origin_of(source),
        dtype=_common_dtype(models),
        raw=np.concatenate([member.raw for member in members]),
        decisions=np.concatenate([builder.output_of(member, Output.CLASS_INDEX) for member in members]),
    )


def read_one_vs_rest(source: Any) -> Wrapper:
    require(
        not source.label_binarizer_.sparse_input_,
        "this OneVsRestClassifier was fitted on sparse labels, and so predicts a sparse matrix; "
        "fit it on y.toarray()",
    )
    members = numbered("estimators_", source.estimators_)
    varying = {name: it for name, it in members.items() if not _is_constant(it)}
    require(varying, "this OneVsRestClassifier predicts constants; fit it on labels that vary")
    return Wrapper(varying, partial(_join_one_vs_rest, source))


def _is_constant(estimator: object) -> bool:
    """A label that was always or never present in training has no model."""
    return is_kind(estimator, "_ConstantPredictor")


def _join_one_vs_rest(source: Any, models: WholeModels) -> Composite:
    builder, members = side_by_side(models, "one-vs-rest classifier")
    varying = [it for it in source.estimators_ if not _is_constant(it)]
    has_decisions, has_probabilities = (
        all(hasattr(it, method) for it in varying) for method in ("decision_function", "predict_proba")
    )
    require(
        has_decisions or not any(hasattr(it, "decision_function") for it in varying),
        "only some members of this OneVsRestClassifier have a decision_function; fit them all alike",
    )
    gather = partial(_gather, builder, source.estimators_, members)
    shares = gather("predict_proba") if has_probabilities else None
    deciding = (
        gather("decision_function") if has_decisions else gather("predict") if shares is None else shares
    )
    options: dict[str, Any] = {
        "has_probabilities": has_probabilities,
        "has_decision_function": has_decisions,
        "threshold": 0.0 if has_decisions and not _is_constant(source.estimators_[0]) else 0.5,
    }
    if source.multilabel_:
        labels = Labels(classes=(np.arange(2),) * len(deciding), predict_dtype=np.dtype(int), **options)
    else:
        labels = labels_of(source, **options)
    is_shared = has_probabilities and len(deciding) > 1 and not source.multilabel_
    # Without a decision function, raw scores are the members' own, for the class that each looks for.
    raw = deciding if has_decisions else gather("raw")
    return builder.finish(
        deciding if shares is None else shares,
        Link(Function.NORMALIZE_ZERO if is_shared else Function.IDENTITY, labels=labels),
        origin_of(source),
        dtype=_common_dtype(models) if len(varying) == len(deciding) else np.dtype(np.float64),
        raw=raw,
        decisions=builder.linked(deciding, Link(labels=labels), Output.CLASS_INDEX),
    )


def _gather(builder: Builder, estimators: list[Any], members: list[Included], method: str) -> Array:
    """Return a slot for each estimator: what its method gives for "yes"."""
    found = [(it.raw if method == "raw" else response(builder, it, method))[-1:] for it in members]
    remaining = iter(found)
    return np.concatenate(
        [builder.scaled(found[0], 0, it.y_) if _is_constant(it) else next(remaining) for it in estimators]
    )


def _common_dtype(models: WholeModels) -> np.dtype[Any]:
    return np.result_type(*(model.score_dtype for model in models.values()))
