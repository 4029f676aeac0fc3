"""Refusing an estimator whose predictions rest on something that these readers do not know.

An estimator has many attributes that record its training, and users add their own. One matters only if
scikit-learn's class both sets it and names it on the way from a predicting method, which its bytecode shows.
"""

import dis
import inspect
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType
from typing import Any

from quickwood.importers.document import require_known, unknown_field
from quickwood.importers.wrappers import PREDICTING_METHODS

# All that the predicting methods of releases 1.4 to 1.10 name.
ATTRIBUTES = {
    *("feature_names_in_", "n_features_in_", "n_outputs_", "classes_", "n_classes_", "tree_"),
    *("n_jobs", "verbose", "random_state", "monotonic_cst", "allow_nan", "algorithm", "n_estimators"),
    *("estimator", "estimator_", "estimators_", "estimators_features_", "estimator_weights_"),
    *("categorical_features", "is_categorical_", "_categorical_counts", "_categorical_encoder"),
    *("_preprocessor", "init_", "learning_rate", "_loss", "offset_", "_max_features", "_max_samples"),
    *("_average_path_length_per_tree", "_decision_path_lengths", "_predictors", "_baseline_prediction"),
    *("_bin_mapper", "_in_fit", "_is_categorical_remapped", "max_bins", "n_trees_per_iteration_"),
    *("nodes", "raw_left_cat_bitsets"),
}
TREE_STATE = {"max_depth", "node_count", "nodes", "values"}
TREE_ARGUMENTS = 4  # The counts of features, classes, outputs and categories.
TREE_NODE = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left", "split_kind"),
    *("left_cat_bitset", "impurity", "n_node_samples", "weighted_n_node_samples"),
}
HISTOGRAM_NODE = {
    *("left", "right", "is_leaf", "feature_idx", "num_threshold", "missing_go_to_left", "is_categorical"),
    *("bitset_idx", "value", "count", "gain", "depth", "bin_threshold"),
}


def check_attributes(parts: Iterable[Any]) -> None:
    """Take estimators, or histogram boosting's predictors. An attribute of None is a feature not in use."""
    for part in parts:
        kind: type = type(part)
        for name in _unknown_names(kind).intersection(vars(part)):
            if vars(part)[name] is not None and name in _names_set_by(kind):
                raise unknown_field(repr(name), f"this {kind.__name__}")


def check_tree(tree: Any) -> None:
    """Take the `tree_` of an estimator. What it pickles is all that it holds."""
    _, arguments, state = tree.__reduce__()
    if len(arguments) > TREE_ARGUMENTS:
        raise unknown_field(f"number {TREE_ARGUMENTS + 1}", "a tree's constructor")
    require_known(state, TREE_STATE, "a tree")
    require_known(state["nodes"].dtype.names, TREE_NODE, "a node")


def check_predictors(predictors: list[Any]) -> None:
    check_attributes(predictors)
    for dtype in {predictor.nodes.dtype for predictor in predictors}:
        require_known(dtype.names, HISTOGRAM_NODE, "a node")


@cache
def _unknown_names(kind: type) -> frozenset[str]:
    """Return the names that predicting mentions, through any chain of methods, less the known ones."""
    methods, names, waiting = _methods_of(kind), set(), list(PREDICTING_METHODS)
    while waiting:
        name = waiting.pop()
        # Tags only say what input is allowed.
        if name not in names and not name.endswith(("_tags", "_tags__")):
            names.add(name)
            for code in methods.get(name, ()):
                waiting += [*code.co_names, *(text for text in code.co_consts if isinstance(text, str))]
    return frozenset(names - ATTRIBUTES)


@cache
def _names_set_by(kind: type) -> frozenset[str]:
    codes = (code for own in _methods_of(kind).values() for code in own)
    steps = (step for code in codes for step in dis.get_instructions(code))
    return frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")


def _methods_of(kind: type) -> dict[str, list[CodeType]]:
    """Return the code of the methods and properties that a class has from scikit-learn."""
    methods: dict[str, list[CodeType]] = {}
    for ancestor in kind.__mro__:
        if ancestor.__module__.startswith("sklearn."):
            for name, member in vars(ancestor).items():
                function = inspect.unwrap(getattr(member, "fget", member))
                if inspect.isfunction(function):
                    methods.setdefault(name, []).extend(_with_inner(function.__code__))
    return methods


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
