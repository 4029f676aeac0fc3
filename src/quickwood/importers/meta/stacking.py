"""`StackingClassifier` and `StackingRegressor`: a final estimator on the members' answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.errors import option
from quickwood.forest import Composite, Forest, Link
from quickwood.forest.arrays import FLOAT64, Array, expect, require
from quickwood.forest.composite import WholeModel
from quickwood.forest.formulas import WeightedSum
from quickwood.forest.joining import Builder, on_one_input
from quickwood.importers.meta import linear
from quickwood.importers.meta.members import (
    Ready,
    Stack,
    WholeModels,
    Wrapper,
    fitted,
    named,
    origin_of,
    response,
    response_dtype,
)
from quickwood.importers.meta.scalers import SCALERS, class_of, unscaling
from quickwood.importers.wrappers import Step, unwrap

FINAL = "final_estimator_"
# With `passthrough`, a last member stands for what the final estimator asks of the input. So any steps
# before the stack are put before that too.
PASSED = "passthrough"


def read(source: Any) -> Wrapper | Stack:
    require(
        not isinstance(getattr(source, "classes_", None), list),
        "a StackingClassifier of several labels is not supported; put it in a OneVsRestClassifier",
    )
    steps, final = unwrap(fitted({FINAL: source.final_estimator_})[FINAL])
    for name, step in steps:
        require(
            class_of(step) in SCALERS and not getattr(step, "clip", False),
            f"the stack's final estimator has the step {name!r} ({type(step).__name__}), and only scalers "
            "that do not clip can act on other models' answers; fit it without that step",
        )
    if not linear.is_linear(final):
        return Stack(final, partial(_around_forest, source, steps))
    weights, intercepts = linear.coefficients(final)
    slopes, offsets = _scaling(steps, weights.shape[1])
    weights, intercepts = weights * slopes, intercepts + weights @ offsets
    members, n_answers = named(source), sum(source._n_feature_outs)
    if source.passthrough:
        members[f"{FINAL}.{PASSED}"] = linear.member_of(final, weights[:, n_answers:], 0 * intercepts)
    return Wrapper(members, partial(_join_linear, source, final, weights[:, :n_answers], intercepts))


def _scaling(steps: Sequence[Step], n_columns: int) -> tuple[Array, Array]:
    """Return the slopes and offsets of scalers, one after another."""
    slopes, offsets = np.ones(n_columns), np.zeros(n_columns)
    for _, scaler in steps:
        scale, centre = unscaling(scaler)
        slopes, offsets = slopes / scale, (offsets - centre) / scale
    return slopes, offsets


def _answers(source: Any, models: WholeModels) -> tuple[Builder, Array, np.dtype[Any], WholeModel | None]:
    """Return a builder, the slots and dtype of the members' answers, and the member for the input."""
    builder, models = on_one_input(models, "stack")
    answers, dtypes = [], []
    for (name, model), method in zip(models.items(), source.stack_method_, strict=False):
        slots = response(builder, builder.include(model, name), method)
        answers.append(slots[1:] if method == "predict_proba" and len(source.classes_) == 2 else slots)
        dtypes.append(response_dtype(model, method))
    expect(list(map(len, answers)) == source._n_feature_outs, "the stack's members give other columns")
    passed = [*models.values()][-1] if source.passthrough else None
    return builder, np.concatenate(answers), np.result_type(np.float32, *dtypes), passed


def _join_linear(
    source: Any, final: Any, weights: Array, intercepts: Array, models: WholeModels
) -> WholeModel:
    builder, answers, dtype, passed = _answers(source, models)
    terms = np.tile(answers, (len(weights), 1))
    if passed:
        terms = np.column_stack([terms, builder.include(passed, FINAL).scores])
        weights = np.column_stack([weights, np.ones(len(weights))])
    scores = builder.add(WeightedSum(inputs=terms.ravel(), weights=weights, bias=intercepts))
    dtype = np.result_type(dtype, final.coef_.dtype, final.intercept_, *[FLOAT64] * source.passthrough)
    return _as_stack(source, linear.finish(builder, final, scores, dtype))


def _around_forest(source: Any, steps: Sequence[Step], final: WholeModel) -> Wrapper:
    require(
        not any(it.encoding.categories for it in (final, *final.forests)),
        "the stack's final estimator has category columns; fit it on numbers alone",
    )
    members = named(source)
    if source.passthrough:
        require(
            isinstance(final, Forest) and not steps,
            "with passthrough=True, a stack's final estimator must be a linear model, or one forest with no "
            "steps before it; fit it with one of those",
        )
        assert isinstance(final, Forest)
        members[f"{FINAL}.{PASSED}"] = Ready(_on_input_alone(final, sum(source._n_feature_outs)))
    return Wrapper(members, partial(_join_forest, source, steps, final))


def _on_input_alone(final: Forest, n_answers: int) -> Forest:
    """Return a forest with the final one's tests of the input. Its other tests go to the first column."""
    own = final.encoding
    encoding = replace(
        own,
        n_columns=own.n_columns - n_answers,
        feature_column=np.maximum(own.feature_column - n_answers, 0),
        names=None,
        # In a sparse matrix, a member's answer of zero would be missing too.
        absent_entries="zero" if own.absent_entries == "zero" else "refuse",
    )
    return replace(final, encoding=encoding)


def _join_forest(source: Any, steps: Sequence[Step], final: WholeModel, models: WholeModels) -> WholeModel:
    builder, inputs, dtype, passed = _answers(source, models)
    for _, scaler in steps:
        scale, centre = unscaling(scaler)
        parts = zip(inputs[:, None], scale, centre[:, None], strict=True)
        inputs = np.concatenate(
            [
                builder.add(
                    WeightedSum(inputs=slot, dtype=dtype, weights=np.ones((1, 1)), bias=-mean, divisor=size)
                )
                for slot, size, mean in parts
            ]
        )
    if passed:
        inputs = np.append(inputs, builder.columns_for(passed))
        require(
            np.array_equal(
                passed.forests[0].encoding.missing_value, final.encoding.missing_value, equal_nan=True
            ),
            option("missing")
            + " would also apply to the members' answers in this stack; put NaN in its place",
        )
    return _as_stack(source, builder.finish_as(builder.include(final, FINAL, inputs)))


def _as_stack(source: Any, model: Composite) -> Composite:
    """The final estimator knows the classes by their positions."""
    link: Link = model.link
    if link.labels:
        classes = source.classes_[link.labels.classes[0].astype(int)]
        labels = replace(
            link.labels, classes=(classes,), predict_dtype=classes.dtype, predicts_a_column=False
        )
        link = replace(link, labels=labels)
    return replace(model, link=link, origin=origin_of(source))
