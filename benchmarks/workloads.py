"""The models that are measured, trained once and kept in the cache."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

import quickwood as qw
from benchmarks import datasets
from benchmarks.datasets import ADULT, COVERTYPE, HIGGS, MAGIC, MNIST, REUTERS, Dataset
from quickwood.forest import Output, Rows, reference
from quickwood.model import forest_of

ONE_ROW_CALLS = 1_000


@dataclass(frozen=True)
class Workload:
    name: str
    library: Literal["XGBoost", "LightGBM", "CatBoost", "scikit-learn", "YDF"]
    dataset: Dataset
    settings: dict[str, Any]
    group_size: int | None = None  # A ranker's rows for one query, and so for one call.
    has_categories: bool = False


def _xgboost(name: str, dataset: Dataset, n_rounds: int, group_size: int | None = None) -> Workload:
    settings = {"n_estimators": n_rounds, "max_depth": 6, "learning_rate": 0.05}
    return Workload(name, "XGBoost", dataset, settings, group_size=group_size)


def _lightgbm(name: str, dataset: Dataset, n_trees: int, n_leaves: int) -> Workload:
    settings = {"n_estimators": n_trees, "num_leaves": n_leaves, "learning_rate": 0.05, "verbose": -1}
    return Workload(name, "LightGBM", dataset, settings, has_categories=dataset is ADULT)


def _forest(name: str, dataset: Dataset, n_trees: int, depth: int | None) -> Workload:
    return Workload(name, "scikit-learn", dataset, {"n_estimators": n_trees, "max_depth": depth})


WORKLOADS = {
    workload.name: workload
    for workload in (
        _xgboost("xgb-500x6", HIGGS, 500),
        _lightgbm("lgb-500x31", HIGGS, 500, 31),
        _lightgbm("lgb-200x255", MAGIC, 200, 255),
        _lightgbm("lgb-categorical", ADULT, 500, 31),
        _xgboost("xgb-multiclass", COVERTYPE, 100),
        _xgboost("xgb-ranker", HIGGS, 3000, group_size=200),
        Workload("cat-500x6", "CatBoost", HIGGS, {"n_estimators": 500, "depth": 6, "learning_rate": 0.05}),
        Workload("ydf-300x5", "YDF", HIGGS, {"num_trees": 300}),
        _forest("rf-10x4", MNIST, 10, 4),
        _forest("rf-10x8", MNIST, 10, 8),
        _forest("rf-30x12", MNIST, 30, 12),
        _forest("rf-100-full", MNIST, 100, None),
        _forest("rf-covertype", COVERTYPE, 100, None),
        _forest("rf-text", REUTERS, 10, 5),
    )
}


@dataclass
class Trained:
    """A workload's folder in the cache: the fitted estimator, the batch, and what peers have built."""

    workload: Workload
    cache: Path

    @property
    def folder(self) -> Path:
        return self.cache / self.workload.name

    @cached_property
    def estimator(self) -> Any:
        return pickle.loads((self.folder / "model.pkl").read_bytes())

    @cached_property
    def rows(self) -> np.ndarray:
        return np.load(self.folder / "rows.npy")

    @property
    def booster(self) -> Any:
        """The native model inside a boosting estimator. CatBoost's is the estimator itself."""
        if self.workload.library == "XGBoost":
            return self.estimator.get_booster()
        return getattr(self.estimator, "booster_", self.estimator)

    @cached_property
    def n_nodes(self) -> int:
        match self.workload.library:
            case "XGBoost":
                return sum(tree.count("\n") for tree in self.booster.get_dump())
            case "LightGBM":
                return sum(2 * tree["num_leaves"] - 1 for tree in self.booster.dump_model()["tree_info"])
            case "CatBoost":
                return int((2 * self.booster.get_tree_leaf_counts() - 1).sum())
            case "YDF":
                return self.estimator.num_nodes()
            case _:
                return sum(tree.tree_.node_count for tree in self.estimator.estimators_)

    def batch_calls(self, n_rows: int = datasets.BATCH_ROWS) -> list[np.ndarray]:
        """The batch as it is passed: whole, or to a ranker one group at a time."""
        size = self.workload.group_size or n_rows
        return [self.rows[begin : begin + size] for begin in range(0, n_rows, size)]

    def one_row_calls(self) -> list[np.ndarray]:
        return [self.rows[row : row + 1] for row in range(ONE_ROW_CALLS)]

    def public_call(self, model: Any) -> Any:
        """Return the method of a compiled model that is timed."""
        return model.predict if self.workload.group_size else model.predict_proba

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return the training library's probabilities, or a ranker's scores."""
        if self.workload.library == "LightGBM":
            return self.booster.predict(rows, num_threads=1)
        if self.workload.library == "YDF":
            return self.estimator.predict({"rows": rows}, num_threads=1)
        return (
            self.estimator.predict(rows) if self.workload.group_size else self.estimator.predict_proba(rows)
        )

    def raw_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the training library's scores before the link, which quickwood must equal bit for bit."""
        match self.workload.library:
            case "XGBoost":
                import xgboost

                return self.booster.predict(xgboost.DMatrix(rows), output_margin=True)
            case "LightGBM":
                return self.booster.predict(rows, raw_score=True, num_threads=1)
            case "CatBoost":
                return self.booster.predict(rows, prediction_type="RawFormulaVal")
            case "YDF":  # It gives none, and adds in an order of its own. The plain predictor stands in.
                return reference.predict(
                    forest_of(qw.compile(self.estimator)), Output.RAW, Rows.of_array(rows)
                )
            case _:
                return self.estimator.predict_proba(rows)


def train(workload: Workload, data: Path | None, cache: Path) -> Trained:
    """Train the workload's model and draw its batch, unless the cache holds them."""
    trained = Trained(workload, cache)
    if not (trained.folder / "model.pkl").exists():
        features, classes = datasets.load(workload.dataset, data, cache)
        n_rows = workload.dataset.n_training_rows
        estimator = _fit(workload, features.head(n_rows), classes[:n_rows])
        trained.folder.mkdir(parents=True, exist_ok=True)
        np.save(trained.folder / "rows.npy", datasets.batch_of(features))
        unfinished = trained.folder / "model.part"
        unfinished.write_bytes(pickle.dumps(estimator))
        unfinished.replace(trained.folder / "model.pkl")
    return trained


def _fit(workload: Workload, features: pd.DataFrame, classes: np.ndarray) -> Any:
    settings = {**workload.settings, "random_state": 0, "n_jobs": 1}
    rows = features if workload.has_categories else datasets.as_array(features)
    if workload.library == "scikit-learn":
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(**settings).fit(rows, classes)
    if workload.library == "YDF":
        import ydf

        every_tree = {"early_stopping": "NONE", "validation_ratio": 0.0}
        learner = ydf.GradientBoostedTreesLearner(label="class", **workload.settings, **every_tree)
        return learner.train({"rows": rows, "class": classes}, verbose=0)
    if workload.library == "CatBoost":
        from catboost import CatBoostClassifier

        quiet = {"verbose": 0, "allow_writing_files": False}
        return CatBoostClassifier(**workload.settings, **quiet, random_state=0, thread_count=1).fit(
            rows, classes
        )
    if workload.library == "LightGBM":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**settings).fit(rows, classes)
    from xgboost import XGBClassifier, XGBRanker

    if workload.group_size is None:
        return XGBClassifier(**settings).fit(rows, classes)
    # Sampled pairs and no least leaf weight keep the late trees from shrinking to stumps on so few rows.
    ranker = XGBRanker(
        objective="rank:pairwise", lambdarank_pair_method="mean", min_child_weight=0, **settings
    )
    return ranker.fit(rows, classes, qid=np.arange(len(classes)) // workload.group_size)
