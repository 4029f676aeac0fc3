"""A deep forest (Zhou and Feng, 2017): layers of random forests, each reading the one before.

A forest is grown once for each fold, and the next layer learns from the probabilities that those give the
rows they never saw. Only a layer that raises the out-of-fold accuracy is kept. Its forests are then grown
once more, on all rows, for the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from quickwood.forest import Composite, FeatureRule, Forest, Rows, stack_layers
from quickwood.forest.arrays import Array
from quickwood.forest.cascade import layers_of
from quickwood.model import Cascade, Model, Settings
from quickwood.model.settings import check_device
from quickwood.train.estimator import Classifier
from quickwood.train.folds import deal_folds
from quickwood.train.random_forest import RandomForestClassifier
from quickwood.train.randomness import subkey
from quickwood.train.table import Table

LAYER_MAX_FEATURES = ("sqrt", 1)  # One forest for each. They err on different rows.


class DeepForestClassifier(Classifier):
    """A cascade of random forests, with as many layers as raise its out-of-fold accuracy.

    Args:
        n_estimators: Trees in each forest. A layer has two forests.
        max_layers: The most layers.
        n_folds: Folds for the probabilities that the next layer learns from.
        max_depth: The most splits on any path. None: no limit.
        categorical_features: Nominal columns by name, position or mask, besides a frame's text columns.
        n_jobs: Threads. None is one, and -1 is every core. The model does not depend on it.
        random_state: Seeds the folds and the forests.
        device: "cpu", "cuda" or "cuda:N", for training and prediction.

    Attributes:
        n_layers_: The layers that the model has.
        layer_scores_: The out-of-fold accuracy of each of them, weighted by `sample_weight`.
    """

    n_estimators: int
    max_depth: int | None
    device: str

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_layers: int = 10,
        n_folds: int = 5,
        max_depth: int | None = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        max_layers, n_folds, seed = self._whole("max_layers", 1), self._whole("n_folds", 2), self._seed()
        check_device(self.device)
        table, classes, weights = self._read(X, y, sample_weight)
        weights = np.ones(table.n_rows) if weights is None else weights / weights.max()
        n_trees = count(1)
        trainer = _Trainer(
            settings={name: getattr(self, name) for name in ("n_estimators", "max_depth", "device")},
            n_threads=self._n_threads(),
            labels=self.classes_,
            classes=classes,
            weights=weights,
            folds=deal_folds(classes, weights, n_folds, seed),
            on_tree=lambda *_: self._report(next(n_trees), None),
        )
        layers: list[list[Forest]] = []
        scores: list[float] = []
        inputs = table
        while len(layers) < max_layers and 1 not in scores:
            kinds = [
                (kind, subkey(seed, len(layers) * len(LAYER_MAX_FEATURES) + place))
                for place, kind in enumerate(LAYER_MAX_FEATURES)
            ]
            probabilities = [trainer.out_of_fold(inputs, *kind) for kind in kinds]
            is_right = np.sum(probabilities, axis=0).argmax(axis=1) == classes
            score = float(np.average(is_right, weights=weights))
            if scores and score <= scores[-1]:
                break
            layers.append([trainer.grow(inputs, *kind) for kind in kinds])
            scores.append(score)
            inputs = _with_columns(table, np.hstack(probabilities))
        self._finish(stack_layers(layers), self.device)
        self.n_layers_, self.layer_scores_ = len(layers), np.array(scores)

    @property
    def cascade_(self) -> Cascade:
        """The layers as a `quickwood.Cascade`, with each forest as a `Model` on the CPU."""
        layers = layers_of(self._quickwood_model().forest) or []
        return Cascade([[Model(forest) for forest in layer] for layer in layers])


class _Member(RandomForestClassifier):
    """A random forest of a table that is already read, so that all share its categories and classes."""

    def _read(self, X: Table, y: Array, sample_weight: Array) -> tuple[Table, Array, Array]:
        return X, y, sample_weight

    def _finish(self, forest: Forest | Composite, device: str = "cpu") -> None:
        assert isinstance(forest, Forest)
        self.forest = replace(forest, origin="quickwood RandomForestClassifier")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Trainer:
    settings: dict[str, Any]  # Of every forest.
    n_threads: int
    labels: Array
    classes: Array  # int32 (n_rows,): positions among the labels
    weights: Array
    folds: Array
    on_tree: Callable[[int, int | None], None]

    def grow(self, table: Table, max_features: Any, seed: int, held_out: Array | None = None) -> Forest:
        weights = self.weights if held_out is None else np.where(held_out, 0, self.weights)
        member = _Member(
            max_features=max_features,
            max_samples=int(np.count_nonzero(weights)),
            random_state=seed >> 32,
            n_jobs=self.n_threads,
            **self.settings,
        )
        member.classes_, member._on_progress = self.labels, self.on_tree
        return member.fit(table, self.classes, weights).forest

    def out_of_fold(self, table: Table, max_features: Any, seed: int) -> Array:
        """Return each row's probabilities from a forest that never saw it: (n_rows, n_classes)."""
        probabilities = np.zeros((table.n_rows, len(self.labels)))
        n_folds = self.folds.max() + 1
        for fold in range(n_folds if n_folds > 1 else 0):  # A lone row cannot be held out.
            held_out = np.maximum(self.folds, 0) == fold
            forest = self.grow(table, max_features, subkey(seed, fold), held_out)
            # The table's blocks hold category codes already.
            forest = replace(forest, encoding=replace(forest.encoding, categories={}))
            # It is used once, and the walker is the quickest engine to build. A GPU ignores the choice.
            model = Model(
                forest,
                Settings(
                    engine="walk" if (device := self.settings["device"]) == "cpu" else "auto",
                    device=device,
                    threads=self.n_threads,
                ),
            )
            for begin, block in table.blocks():
                rows = np.flatnonzero(held_out[begin : begin + len(block)])
                probabilities[begin + rows] = model.predict_proba(block[rows])
        return probabilities


def _with_columns(table: Table, appended: Array) -> Table:
    """Return the table with more columns after its own. They are joined a block at a time."""
    n_columns = table.n_features + appended.shape[1]
    encoding = replace(
        table.encoding,
        n_columns=n_columns,
        feature_column=np.arange(n_columns),
        feature_rule=np.full(n_columns, FeatureRule.PLAIN),
        names=None,
    )

    def read(begin: int, end: int) -> Array:
        return np.hstack([table.rows.read(begin, end), appended[begin:end]], dtype=table.dtype)

    return Table(encoding, Rows(n_rows=table.n_rows, dtype=table.dtype, read=read))
