"""Following each column through a pipeline's steps.

Only classes that are known to act on one column at a time are followed: nothing is inferred from samples of
a step, and a subclass may do anything. To add a class, give its library's module in `LIBRARIES` a reader.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import mul
from typing import Any

import numpy as np

from quickwood.errors import QuickwoodError
from quickwood.importers.steps.flow import Flow, UncompiledStepError
from quickwood.importers.steps.operations import Monotone
from quickwood.importers.wrappers import Step, first_of, is_skipped, transforming_steps
from quickwood.system.silence import silenced

# Each library's module here has `READERS`, from a class's name to a function like `through`.
LIBRARIES = {
    "sklearn": "scikit_learn",
    "category_encoders": "category_encoders",
    "feature_engine": "feature_engine",
}
MOST_COLUMNS = 2**16  # A wider table is nearly always sparse, and then the steps run in Python anyway.


@contextmanager
def trying_steps() -> Iterator[None]:
    """Steps are called on extreme values. One that fails in a way that was not foreseen stays in Python."""
    with silenced(), np.errstate(all="ignore"):
        try:
            yield
        except QuickwoodError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise UncompiledStepError(f"it fails on a trial value, with {error!r:.200}") from error


def trace(steps: Sequence[Step]) -> Flow:
    """Return the columns that the last step gives, or raise for the last step that cannot be followed."""
    flow, failure = None, None
    for step in steps:
        try:
            with trying_steps():
                flow = through(step.transformer, flow or _input_of(step.transformer))
        except UncompiledStepError as error:
            flow, failure, error.step = None, error, step
    if failure:
        raise failure
    assert flow is not None
    return flow


def _input_of(transformer: Any) -> Flow:
    if not hasattr(first := first_of(transformer), "n_features_in_"):
        raise UncompiledStepError(f"{type(first).__name__} does not take a table")
    if first.n_features_in_ > MOST_COLUMNS:
        raise UncompiledStepError(f"{type(first).__name__} takes more than {MOST_COLUMNS:,} columns")
    return Flow.of_input(first.n_features_in_)


def through(transformer: Any, flow: Flow) -> Flow:
    if is_skipped(transformer):
        return flow
    kind = type(transformer)
    library, reader = kind.__module__.partition(".")[0], None
    if library in ("sklearn", "imblearn"):
        reader = next((CONTAINERS[it.__name__] for it in kind.__mro__ if it.__name__ in CONTAINERS), None)
    if library in LIBRARIES:
        reader = reader or import_module(f"{__package__}.{LIBRARIES[library]}").READERS.get(kind.__name__)
    if reader is None or "transform" in vars(transformer):
        raise UncompiledStepError(f"{kind.__name__} is not known to act on one column at a time")
    given = reader(transformer, flow)
    return replace(given, frame="polars") if _output_of(transformer) == "polars" else given


def _pipeline(pipeline: Any, flow: Flow) -> Flow:
    for _, transformer in transforming_steps(pipeline, pipeline.steps):
        flow = through(transformer, flow)
    return flow


def _column_transformer(transformer: Any, flow: Flow) -> Flow:
    parts = {
        name: through(branch, flow.take(taken))
        for name, branch, _ in transformer.transformers_
        if branch != "drop" and len(taken := transformer._transformer_to_input_indices.get(name, ()))
    }
    return _joined(transformer, parts, transformer.sparse_output_)


def _feature_union(union: Any, flow: Flow) -> Flow:
    parts = {name: through(branch, flow) for name, branch in union.transformer_list if branch != "drop"}
    return _joined(union, parts, any(part.is_sparse for part in parts.values()))


def _joined(container: Any, parts: dict[str, Flow], is_sparse: bool) -> Flow:
    for name, weight in (container.transformer_weights or {}).items():
        if part := parts.get(name):
            if part.frame:
                raise UncompiledStepError(f"the weight of {name!r} multiplies a frame")
            sizes: dict[str, Any] = {"n_columns": len(part), "positions": range(len(part))}
            weighing = Monotone(
                transform=partial(mul, weight), graph="line", takes_sparse=part.is_sparse, **sizes
            )
            parts[name] = part.through(weighing)
    return _as_given(container, Flow.joined(list(parts.values()), is_sparse=is_sparse))


def _selector(selector: Any, flow: Flow) -> Flow:
    return _as_given(selector, flow).take(selector.get_support(indices=True).tolist())


def _as_given(transformer: Any, flow: Flow) -> Flow:
    """A frame keeps each column's dtype, and an array does not."""
    return replace(flow.as_matrix() if _output_of(transformer) == "default" else flow, frame=None)


def _output_of(transformer: Any) -> str:
    """Return what `set_output` has chosen."""
    from sklearn.utils._set_output import _get_output_config

    return str(_get_output_config("transform", transformer)["dense"])


# scikit-learn's classes that only route columns, by their name or a base's.
CONTAINERS: dict[str, Callable[[Any, Flow], Flow]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    "FrozenEstimator": lambda frozen, flow: through(frozen.estimator, flow),
    "SelectorMixin": _selector,
}
