"""Three models as teams deploy them, fitted on Adult."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier

import quickwood as qw
from benchmarks.datasets import ADULT, BATCH_ROWS, load

N_TREES = 300


@dataclass(frozen=True)
class Whole:
    name: str
    pipelines: list[Pipeline]  # Several are blended.
    rows: pd.DataFrame  # Held out. Text has pandas' default dtype, and numbers are int64.
    file: Path  # A pickle of the pipelines.

    @property
    def source(self) -> Any:
        return source_of(self.pipelines)

    def predict_proba(self, rows: Any) -> np.ndarray:
        return np.mean([pipeline.predict_proba(rows) for pipeline in self.pipelines], axis=0)


def source_of(pipelines: list[Pipeline]) -> Any:
    return pipelines[0] if len(pipelines) == 1 else qw.Blend(pipelines)


def forests_of(pipelines: list[Pipeline]) -> list[Any]:
    """Return the bare forests, each of which reads its pipeline's last step but one."""
    lasts = [pipeline[-1] for pipeline in pipelines]
    return [it.calibrated_classifiers_[0].estimator if hasattr(it, "method") else it for it in lasts]


def train_all(data: Path | None, cache: Path) -> list[Whole]:
    features, classes = load(ADULT, data, cache)
    texts = list(features.select_dtypes(exclude="number"))
    # The set marks a missing text with "?". ONNX has no missing text, so that stays a category.
    features = features.astype(dict.fromkeys(texts, object)).fillna("?")
    features = features.astype({name: "str" if name in texts else "int64" for name in features})
    X, y = features[: ADULT.n_training_rows], classes[: ADULT.n_training_rows]

    def pipeline(encoder: Any, last: Any) -> Pipeline:
        numbers = (
            "numbers",
            make_pipeline(SimpleImputer(), StandardScaler()),
            list(X.columns.difference(texts)),
        )
        return make_pipeline(ColumnTransformer([numbers, ("texts", encoder, texts)]), last)

    def lightgbm() -> LGBMClassifier:
        return LGBMClassifier(n_estimators=N_TREES, learning_rate=0.05, n_jobs=1, verbose=-1, random_state=0)

    xgboost = XGBClassifier(n_estimators=N_TREES, learning_rate=0.1, n_jobs=1)
    calibrated = CalibratedClassifierCV(lightgbm(), method="sigmoid", cv=3, ensemble=False)
    target, folds = TargetEncoder(cv=KFold(5)), [rows for rows, _ in KFold(5).split(X)]
    ordinal = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    recipes = {
        "one-hot, XGBoost": lambda: [pipeline(OneHotEncoder(handle_unknown="ignore"), xgboost).fit(X, y)],
        "target encoding, calibrated LightGBM": lambda: [pipeline(target, calibrated).fit(X, y)],
        "blend of five folds": lambda: [
            pipeline(OrdinalEncoder(**ordinal), lightgbm()).fit(X.iloc[rows], y[rows]) for rows in folds
        ],
    }
    rows, models = features[ADULT.n_training_rows :][:BATCH_ROWS].reset_index(drop=True), []
    cache.mkdir(parents=True, exist_ok=True)
    for at, (name, fit) in enumerate(recipes.items()):
        if not (file := cache / f"whole-{at}.pkl").exists():
            file.write_bytes(pickle.dumps(fit()))
        models.append(Whole(name, pickle.loads(file.read_bytes()), rows, file))
    return models
