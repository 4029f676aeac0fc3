"""What scikit-learn's estimators have in common: names, classes and the links of their losses."""

from dataclasses import replace
from typing import Any

from quickwood.forest import Function, Labels, Link
from quickwood.forest.arrays import require

LINKS = {
    "IdentityLink": Link(),
    "LogLink": Link(Function.EXP),
    "LogitLink": Link(Function.SIGMOID),
    "HalfLogitLink": Link(Function.SIGMOID, scale=2.0),
    "MultinomialLogit": Link(Function.SOFTMAX),
}


def names_of(estimator: Any) -> tuple[str, ...] | None:
    return tuple(map(str, getattr(estimator, "feature_names_in_", ()))) or None


def label_of(estimator: Any, column: int) -> str:
    """Return a column as an error message names it."""
    return f"column {names[column]!r}" if (names := names_of(estimator)) else f"column {column}"


def labels_of(estimator: Any) -> Labels | None:
    """Return the labels of a classifier that picks the most probable class; None for a regressor."""
    if not hasattr(estimator, "classes_"):
        return None
    classes = estimator.classes_ if isinstance(estimator.classes_, list) else [estimator.classes_]
    return Labels(classes=tuple(names.copy() for names in classes), predict_dtype=classes[0].dtype)


def boosting_link(estimator: Any, *, zero_is_second_class: bool) -> Link:
    """Return the link of a boosted model, whose labels come from its raw scores."""
    name = type(estimator._loss.link).__name__
    require(
        name in LINKS,
        f"a loss with the link {name} is not supported; fit with one of scikit-learn's named losses",
    )
    if labels := labels_of(estimator):
        # Its predict_proba would have a column for a class that does not exist.
        require(
            labels.n_classes != (1,),
            f"this {type(estimator).__name__} was fitted on one class; fit it on two or more",
        )
        labels = replace(
            labels,
            from_raw=True,
            threshold=0.0,
            threshold_is_inclusive=zero_is_second_class,
            has_decision_function=True,
        )
    return replace(LINKS[name], labels=labels)
