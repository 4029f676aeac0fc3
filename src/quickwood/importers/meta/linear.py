"""scikit-learn's linear models, as members of an ensemble.

One that reads the input is a forest with a tree for each score, whose only leaf is linear. A pipeline's
steps can then be put before it, as before any forest.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.forest import (
    Composite,
    Encoding,
    FeatureRule,
    Forest,
    Function,
    Link,
    Output,
    Reduction,
    Trees,
)
from quickwood.forest.arrays import FLOAT64, Array, require
from quickwood.forest.composite import WholeModel
from quickwood.forest.joining import Builder, side_by_side
from quickwood.forest.trees import LinearLeaves
from quickwood.importers.meta.members import Ready, WholeModels, Wrapper, labels_of, origin_of
from quickwood.importers.wrappers import is_kind

# Others, such as the generalised models, have `coef_` too and predict otherwise.
REGRESSORS = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("BayesianRidge", "HuberRegressor", "SGDRegressor", "LinearSVR"),
)
CLASSIFIERS = (
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "RidgeClassifierCV"),
    *("SGDClassifier", "LinearSVC"),
)


def is_linear(source: object) -> bool:
    inner_methods = "_decision_function", "_predict_proba_lr"
    return any(is_kind(source, name, inner_methods) for name in REGRESSORS + CLASSIFIERS)


def is_linear_model(forest: Forest) -> bool:
    return forest.trees.linear is not None and forest.origin.startswith("scikit-learn")


def read(source: Any) -> Wrapper:
    return Wrapper({"": member_of(source, *coefficients(source))}, partial(_join, source))


def coefficients(source: Any) -> tuple[Array, Array]:
    """Return float64 weights (n_scores, n_columns) and intercepts (n_scores,)."""
    require(hasattr(source, "coef_"), f"this {type(source).__name__} is not fitted; call fit first")
    weights = source.coef_.toarray() if hasattr(source.coef_, "toarray") else source.coef_
    weights = np.array(weights, np.float64, ndmin=2)
    return weights, np.zeros(len(weights)) + source.intercept_


def member_of(source: Any, weights: Array, intercepts: Array) -> Ready:
    n_scores, n_columns = weights.shape
    each, none = np.arange(n_scores), np.zeros(n_scores)
    score_of_term, column_of_term = np.nonzero(weights)
    trees = Trees(
        tree_start=np.arange(n_scores + 1),
        tree_output=each,
        feature=none - 1,
        threshold=none,
        missing_left=none,
        category_set=none - 1,
        leaf_value=none[:, None] + np.nan,
        leaf_id=none,
        cover=none + 1,
        linear=LinearLeaves(
            constant=intercepts,
            start=np.searchsorted(score_of_term, np.arange(n_scores + 1)),
            feature=column_of_term,
            weight=weights[score_of_term, column_of_term],
        ),
    )
    names = tuple(map(str, getattr(source, "feature_names_in_", ())))
    encoding = Encoding(
        n_columns=n_columns,
        feature_column=np.arange(n_columns),
        feature_rule=np.full(n_columns, FeatureRule.PLAIN),
        names=names or None,
        allows_missing=False,
        allows_infinity=False,
    )
    origin = origin_of(source)
    return Ready(
        Forest(encoding=encoding, trees=trees, reduction=Reduction(none), link=Link(), origin=origin)
    )


def _join(source: Any, models: WholeModels) -> WholeModel:
    (model,) = models.values()
    if isinstance(model, Forest) and (link := _link_of(source, model.n_outputs)):
        return replace(model, link=link)
    builder, (member,) = side_by_side(models, "linear model")
    return finish(builder, source, member.scores)


def finish(builder: Builder, source: Any, scores: Array, dtype: np.dtype[Any] = FLOAT64) -> Composite:
    """Return the model whose scores are these slots."""
    if link := _link_of(source, len(scores)):
        return builder.finish(scores, link, origin_of(source), dtype=dtype)
    # Each class has a probability of its own, and then they are scaled to add up to 1.
    if getattr(source, "loss", None) == "modified_huber":
        clipped = builder.linked(scores, Link(lowest=-1, highest=1), dtype=dtype)
        shares = builder.scaled(clipped, 0.5, 0.5, dtype)
    else:
        shares = builder.linked(scores, Link(Function.SIGMOID), dtype=dtype)
    labels = labels_of(source, has_decision_function=True)
    deciding = Link(labels=replace(labels, threshold=0.0))
    return builder.finish(
        shares,
        Link(Function.NORMALIZE if len(scores) > 1 else Function.IDENTITY, labels=labels),
        origin_of(source),
        dtype=dtype,
        raw=scores,
        decisions=builder.linked(scores, deciding, Output.CLASS_INDEX, dtype),
    )


def _link_of(source: Any, n_scores: int) -> Link | None:
    """Return None if one link is not enough."""
    if any(is_kind(source, name) for name in REGRESSORS):
        return Link(predicts_a_column=n_scores == 1 and source.coef_.ndim == 2)
    binarizer = getattr(source, "_label_binarizer", None)
    require(
        binarizer is None or not binarizer.y_type_.startswith("multilabel"),
        f"a {type(source).__name__} of several labels is not supported; put it in a OneVsRestClassifier",
    )
    labels = labels_of(source, from_raw=True, threshold=0.0, has_decision_function=True)
    if not hasattr(source, "predict_proba"):
        return Link(labels=replace(labels, has_probabilities=False))
    if getattr(source, "loss", None) == "modified_huber":
        return None
    # Before scikit-learn 1.8, `multi_class` and the solver chose between a softmax and a sigmoid for each.
    scheme = getattr(source, "multi_class", "auto")
    if n_scores == 1:
        return Link(Function.SIGMOID, scale=2 if scheme == "multinomial" else 1, labels=labels)
    is_softmax = is_kind(source, "LogisticRegression") and scheme != "ovr" and source.solver != "liblinear"
    return Link(Function.SOFTMAX, labels=labels) if is_softmax else None
