"""Estimators around other estimators: calibration, thresholds, votes, stacks and transformed targets.

Each is read as a `Wrapper`: its members, and how to join them once they are imported. No reader imports a
member itself, so members may be pipelines or other wrappers. To add a class, give it a reader in `READERS`.
"""

from collections.abc import Callable
from typing import Any

from quickwood.forest.arrays import require
from quickwood.importers.meta import calibration, linear, means, per_target, stacking, thresholds, transformed
from quickwood.importers.meta.members import Stack, Wrapper
from quickwood.importers.wrappers import is_kind

# By scikit-learn's class: the reader, and an attribute that fitting sets.
READERS: dict[str, tuple[Callable[[Any], Wrapper | Stack], str]] = {
    "CalibratedClassifierCV": (calibration.read, "calibrated_classifiers_"),
    "FixedThresholdClassifier": (thresholds.read_fixed, "classes_"),
    "TunedThresholdClassifierCV": (thresholds.read_tuned, "best_threshold_"),
    "VotingClassifier": (means.read_voting_classifier, "estimators_"),
    "VotingRegressor": (means.read_voting_regressor, "estimators_"),
    "StackingClassifier": (stacking.read, "stack_method_"),
    "StackingRegressor": (stacking.read, "stack_method_"),
    "OneVsRestClassifier": (per_target.read_one_vs_rest, "estimators_"),
    "MultiOutputClassifier": (per_target.read_classifiers, "estimators_"),
    "MultiOutputRegressor": (per_target.read_regressors, "estimators_"),
    "TransformedTargetRegressor": (transformed.read, "regressor_"),
}
# What these classes pass their members' answers through.
INNER_METHODS = (
    *("transform", "_transform", "_concatenate_predictions"),
    *("_predict", "_collect_probas", "_get_response_method"),
)


def is_wrapper(source: object) -> bool:
    return _is_folds(source) or any(is_kind(source, name) for name in READERS)


def _is_folds(source: object) -> bool:
    return (type(source).__module__, type(source).__name__) == ("lightgbm.engine", "CVBooster")


def wrapper_of(source: Any) -> Wrapper | Stack | None:
    kind = type(source)
    if _is_folds(source):
        return means.read_folds(source)
    for name, (read, fitted_attribute) in READERS.items():
        if is_kind(source, name, INNER_METHODS):
            require(hasattr(source, fitted_attribute), f"this {kind.__name__} is not fitted; call fit first")
            return read(source)
    return linear.read(source) if linear.is_linear(source) else None
