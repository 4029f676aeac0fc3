"""scikit-learn's fitted estimators. To add one, give it an entry in `READERS`."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from quickwood.errors import ModelError
from quickwood.forest import Forest
from quickwood.forest.arrays import require
from quickwood.importers.options import Rounds
from quickwood.importers.sklearn.adaboost import read_median, read_vote
from quickwood.importers.sklearn.classic import read_bagging, read_boosting, read_forest, read_tree
from quickwood.importers.sklearn.fields import check_attributes
from quickwood.importers.sklearn.histogram import read_histogram_boosting
from quickwood.importers.sklearn.isolation import read_isolation
from quickwood.importers.wrappers import class_names

# Before this, a classifier's leaves hold counts, and histogram boosting has no category encoder.
OLDEST_VERSION = (1, 4)

# By class name: the reader, and an attribute that only a fitted estimator has.
READERS: dict[str, tuple[Callable[[Any, Rounds], Forest], str]] = {
    "DecisionTreeClassifier": (read_tree, "tree_"),
    "DecisionTreeRegressor": (read_tree, "tree_"),
    "ExtraTreeClassifier": (read_tree, "tree_"),
    "ExtraTreeRegressor": (read_tree, "tree_"),
    "ExtraTreesClassifier": (read_forest, "estimators_"),
    "ExtraTreesRegressor": (read_forest, "estimators_"),
    "RandomForestClassifier": (read_forest, "estimators_"),
    "RandomForestRegressor": (read_forest, "estimators_"),
    "GradientBoostingClassifier": (read_boosting, "estimators_"),
    "GradientBoostingRegressor": (read_boosting, "estimators_"),
    "HistGradientBoostingClassifier": (read_histogram_boosting, "_predictors"),
    "HistGradientBoostingRegressor": (read_histogram_boosting, "_predictors"),
    "AdaBoostClassifier": (read_vote, "estimators_"),
    "AdaBoostRegressor": (read_median, "estimators_"),
    "BaggingClassifier": (read_bagging, "estimators_"),
    "BaggingRegressor": (read_bagging, "estimators_"),
    "IsolationForest": (read_isolation, "estimators_"),
}


def read_object(estimator: Any, rounds: Rounds) -> Forest:
    name = type(estimator).__name__
    known = [kind for kind in class_names(estimator) if kind in READERS]
    if not known:
        kinds = dict.fromkeys(re.sub("Classifier|Regressor", "", kind) for kind in READERS)
        raise ModelError(f"scikit-learn's {name} is not supported; {', '.join(kinds)} are")
    read, fitted_attribute = READERS[known[0]]
    require(hasattr(estimator, fitted_attribute), f"this {name} is not fitted; call fit first")
    version = sys.modules["sklearn"].__version__
    release = tuple(int(number) for number in re.findall("[0-9]+", version)[:2])
    require(release >= OLDEST_VERSION, f"scikit-learn {version} is not supported; 1.4 and later are")
    check_attributes([estimator])
    return replace(read(estimator, rounds), origin=f"scikit-learn {version}, {name}")
