"""`CompactForestClassifier`."""

from typing import Any

import numpy as np

from quickwood.errors import OptionError, option
from quickwood.forest.trees import MAX_DEPTH
from quickwood.train.compact.assembly import assemble_forest
from quickwood.train.compact.boosting import Problem, boost
from quickwood.train.compact.columns import Columns
from quickwood.train.edges import Guide
from quickwood.train.estimator import Classifier


class CompactForestClassifier(Classifier):
    """A few shallow trees with linear leaves, boosted to about the accuracy of a large random forest.

    Args:
        n_estimators: Rounds of boosting. None: cross-validation picks from 1 to 1,000. A round is one
            tree for two classes, and otherwise one for each class.
        max_depth: The most splits on any path. None: no limit.
        learning_rate: The share of each tree's step that is taken, up to 1. More gives fewer trees.
        complexity_penalty: What a split must gain to be kept. More gives smaller trees.
        categorical_features: Nominal columns by name, position or mask, besides a frame's text columns.
        n_jobs: Threads. None is one, and -1 is every core. The model does not depend on it. They share
            out classes and folds, so two classes with a fixed `n_estimators` train on one.
        random_state: Deals the folds that pick the number of rounds. Nothing else is random.

    Attributes:
        n_estimators_: The rounds that the model has.
    """

    n_estimators: int | None
    max_depth: int | None

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        max_depth: int | None = 6,
        learning_rate: float = 0.3,
        complexity_penalty: float = 0.5,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        n_rounds = None if self.n_estimators is None else self._whole("n_estimators", 1)
        max_depth = MAX_DEPTH if self.max_depth is None else self._whole("max_depth", 1, MAX_DEPTH)
        learning_rate, penalty = self._real("learning_rate", 0, 1), self._real("complexity_penalty", 0)
        if learning_rate == 0:
            raise OptionError(option("learning_rate") + " must be above 0")
        n_threads, seed = self._n_threads(), self._seed()
        table, classes, weights = self._read(X, y, sample_weight)
        problem = Problem(
            columns=Columns.of_table(table, Guide.of(classes, weights)),
            classes=classes,
            n_classes=len(self.classes_),
            weights=np.ones(table.n_rows) if weights is None else np.ascontiguousarray(weights),
            max_depth=max_depth,
            learning_rate=learning_rate,
            penalty=penalty,
        )
        rounds = boost(problem, n_rounds, seed, n_threads, self._report)
        self._finish(assemble_forest(problem, rounds, table.encoding, self._labels()))
        self.n_estimators_ = len(rounds)
