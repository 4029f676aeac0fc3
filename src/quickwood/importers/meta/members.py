"""What every reader of a wrapper needs: its members' answers, as slots of one composite."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from quickwood.forest import Composite, Forest, Labels, Link, Output
from quickwood.forest.arrays import FLOAT64, Array, expect, require
from quickwood.forest.composite import WholeModel
from quickwood.forest.formulas import Interpolation, Linked
from quickwood.forest.joining import Builder, Included

WholeModels: TypeAlias = Mapping[str, WholeModel]

# Under this link, one probability becomes those of both classes.
BOTH_CLASSES = Link(labels=Labels(classes=(np.arange(2),), predict_dtype=None))


@dataclass(frozen=True)
class Wrapper:
    members: Mapping[str, object]  # They read the wrapper's input. Names are for people.
    join: Callable[[WholeModels], WholeModel]


@dataclass(frozen=True)
class Stack:
    """A wrapper that is known only once its final estimator, which reads other members, is imported."""

    final: object
    around: Callable[[WholeModel], Wrapper]


@dataclass(frozen=True)
class Ready:
    """A member that the wrapper's reader has made a forest of. It has no rounds and no categories."""

    forest: Forest


def numbered(attribute: str, estimators: Sequence[object]) -> dict[str, object]:
    return fitted({f"{attribute}[{at}]": estimator for at, estimator in enumerate(estimators)})


def named(source: Any) -> dict[str, object]:
    """Return the members of a vote or a stack, without those that it drops."""
    names = [name for name, estimator in source.estimators if estimator != "drop"]
    return fitted(dict(zip(names, source.estimators_, strict=True)))


def fitted(members: dict[str, object]) -> dict[str, object]:
    """An object that came from a file must not make us open another."""
    are_paths = any(isinstance(it, str | bytes | PathLike) for it in members.values())
    expect(members and not are_paths, "the model's members are damaged")
    return members


def origin_of(source: object) -> str:
    return f"scikit-learn {sys.modules['sklearn'].__version__}, {type(source).__name__}"


def labels_of(source: Any, **options: Any) -> Labels:
    classes = np.array(source.classes_)
    return Labels(classes=(classes,), predict_dtype=classes.dtype, **options)


def first_method(estimator: object, *methods: str) -> str:
    return next((method for method in methods if hasattr(estimator, method)), methods[-1])


def require_method(model: WholeModel, method: str) -> None:
    labels = model.link.labels
    is_given = {
        "predict": True,
        "predict_proba": model.link.has_probabilities,
        "decision_function": model.link.is_classifier and labels and labels.has_decision_function,
    }
    require(
        is_given.get(method),
        f"the {method} of {model.origin} is not supported, and the estimator around it calls that; "
        "fit that one on another method or model",
    )


def response(builder: Builder, member: Included, method: str) -> Array:
    """Return the slots of what a member's method gives. Labels must be numbers."""
    model, labels = member.model, member.model.link.labels
    require_method(model, method)
    if method != "predict":
        return builder.output_of(member, Output.PROBABILITIES if method == "predict_proba" else Output.RAW)
    if labels is None or labels.predict_dtype is None:
        return builder.output_of(member, Output.RAW if labels and labels.predicts_raw else Output.LINKED)
    require(
        all(names.dtype.kind in "biuf" for names in labels.classes),
        f"the labels of {model.origin} are read as numbers, and are not; fit it on numbers",
    )
    targets = zip(builder.output_of(member, Output.CLASS_INDEX), labels.classes, strict=True)
    return np.concatenate([looked_up(builder, slot, names[:, None]) for slot, names in targets])


def response_dtype(model: WholeModel, method: str) -> np.dtype[Any]:
    labels = model.link.labels
    gives_labels = method == "predict" and labels and labels.predict_dtype is not None
    return np.dtype(labels.predict_dtype) if labels and gives_labels else model.score_dtype


def looked_up(builder: Builder, position: int, table: Array) -> Array:
    """Add the row of a table at a class's position."""
    return builder.add(Interpolation(inputs=np.array([position]), x=np.arange(len(table)), y=table))


def mean_raw(
    builder: Builder,
    members: Sequence[Included],
    weights: Sequence[float] | None = None,
    dtype: np.dtype[Any] = FLOAT64,
) -> Array | None:
    """Add the mean of the members' raw scores if they are of one kind, such as log-odds."""
    if len({_raw_kind(member.model) for member in members}) > 1:
        return None
    return members[0].raw if len(members) == 1 else builder.mean([it.raw for it in members], weights, dtype)


def _raw_kind(model: WholeModel) -> object:
    links = [model.link]
    if isinstance(model, Composite) and not np.array_equal(model.raw, model.scores):
        links = [forest.link for forest in model.forests]
        if not model.link.labels:  # A transformed target has other units. A calibrated score has not.
            links += [model.link, *(it.link for it in model.stages if isinstance(it, Linked))]
            return frozenset(link.function for link in links), len(model.raw), "transformed"
    return frozenset((link.function, link.scale) for link in links), model.width_of(Output.RAW)
