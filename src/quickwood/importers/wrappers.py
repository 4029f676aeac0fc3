"""Pipelines, searches and frozen estimators: what they finally predict with, and the steps before that."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, NamedTuple

from quickwood.errors import ModelError
from quickwood.forest.arrays import expect, require

PREDICTING_METHODS = ("predict", "predict_proba", "decision_function", "score_samples")
# What scikit-learn's estimators pass their rows or their scores through.
INNER_METHODS = ("_validate_X_predict", "_preprocess_X", "_check_X", "_raw_predict", "_score_samples")


class Step(NamedTuple):
    name: str
    transformer: Any


def unwrap(source: Any) -> tuple[list[Step], Any]:
    name = type(source).__name__
    if is_kind(source, "BaseSearchCV"):
        require(hasattr(source, "cv_results_"), f"this {name} is not fitted; call fit first")
        require(
            hasattr(source, "best_estimator_"),
            f"this {name} kept no model, since it has refit=False; fit one with its best_params_",
        )
        expect(not isinstance(source.best_estimator_, str | PathLike), f"this {name} is damaged")
        return unwrap(source.best_estimator_)
    if is_kind(source, "FrozenEstimator"):
        expect(not isinstance(source.estimator, str | PathLike), f"this {name} is damaged")
        return unwrap(source.estimator)
    if not is_pipeline(source):
        return [], source
    require(source.steps, "the pipeline has no steps; end it with a model")
    *earlier, (last_name, last) = source.steps
    require(
        not isinstance(last, str | PathLike | None),
        f"the pipeline's last step, {last_name!r}, is no model; end it with one",
    )
    inner, model = unwrap(last)
    return transforming_steps(source, earlier) + inner, model


def is_pipeline(source: object) -> bool:
    return _is_resampling(source) or is_kind(source, "Pipeline")


def _is_resampling(source: object) -> bool:
    """Whether this is imbalanced-learn's pipeline, which predicts as scikit-learn's does."""
    return (type(source).__module__, type(source).__name__) == ("imblearn.pipeline", "Pipeline")


def transforming_steps(pipeline: object, steps: Iterable[tuple[str, Any]]) -> list[Step]:
    """Return those that act at prediction, which a sampler does not."""
    acting = (Step(*step) for step in steps if not is_skipped(step[1]))
    return [it for it in acting if not (_is_resampling(pipeline) and hasattr(it.transformer, "fit_resample"))]


def first_of(transformer: Any) -> Any:
    """Return the step that first sees the rows. A nested pipeline may begin with one that is skipped."""
    inner = transforming_steps(transformer, transformer.steps) if is_pipeline(transformer) else ()
    return next((first_of(step) for _, step in inner), transformer)


def output_names(steps: Iterable[Step]) -> list[str] | None:
    """Return what the steps call the columns that they give, if every one of them says."""
    names = None
    try:
        for _, transformer in steps:
            names = transformer.get_feature_names_out(names)
    except (AttributeError, ValueError):
        return None
    return None if names is None else [str(name) for name in names]


def is_skipped(transformer: object) -> bool:
    return transformer is None or (isinstance(transformer, str) and transformer == "passthrough")


def is_kind(source: object, name: str, methods: tuple[str, ...] = ()) -> bool:
    """Whether this is of scikit-learn's class of that name.

    A subclass must predict as that class does, which passes through these `methods` as well as the usual.
    """
    ancestors = type(source).__mro__
    for position, ancestor in enumerate(ancestors):
        if ancestor.__name__ == name and ancestor.__module__.startswith("sklearn."):
            refuse_own_methods(source, ancestors[:position], methods)
            return True
    return False


def refuse_own_methods(source: object, subclasses: tuple[type, ...], methods: tuple[str, ...] = ()) -> None:
    """Refuse code of the user's on the way to a prediction, in a subclass or set on the object itself."""
    for method in PREDICTING_METHODS + INNER_METHODS + methods:
        is_replaced = method in getattr(source, "__dict__", ()) and hasattr(type(source), method)
        if is_replaced or any(method in vars(subclass) for subclass in subclasses):
            raise ModelError(
                f"{type(source).__name__} is not supported: it defines its own {method}, which quickwood "
                "cannot follow; compile the library's own class, and run that code around the model"
            )


def class_names(model: object) -> list[str]:
    """Return the names of an object's class and its bases, to tell its kind without an import."""
    return [ancestor.__name__ for ancestor in type(model).__mro__]
