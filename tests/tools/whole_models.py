"""Pipelines, and estimators around them, fitted on one table."""

from functools import cache

import lightgbm
import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import quickwood as qw
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING

IS_HIGH = (np.median(TARGET) < TARGET).astype(int)
GRADE = np.array(["low", "mid", "top"])[np.digitize(TARGET, np.quantile(TARGET, [0.3, 0.7]))]
SMALL = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1, "random_state": 0}
# LightGBM does not record which columns had categories, and here "rooms" might have held the codes of some.
UNTIED = TRAINING.drop(columns="id").astype(dict.fromkeys(TEXTS, "category"))
CODED = UNTIED.assign(rooms=UNTIED.rooms + 100)
DENSE = TRAINING[[*NUMBERS, "floor"]].fillna(1.0)


def encoded(*later):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (words, [*TEXTS, "rooms"])), *later)


def gbm(**options):
    return LGBMClassifier(verbose=-1, min_child_samples=3, **SMALL, **options)


def pair():
    return [
        ("boosted", encoded(XGBClassifier(**SMALL))),
        ("bagged", encoded(RandomForestClassifier(**SMALL))),
    ]


def folds():
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 5}
    return lightgbm.cv(settings, lightgbm.Dataset(UNTIED, IS_HIGH), 4, nfold=2, return_cvbooster=True)[
        "cvbooster"
    ]


def hashing():
    steps = make_column_transformer(("passthrough", ["trade"]), (StandardScaler(), NUMBERS))
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return make_pipeline(steps, CatBoostClassifier(6, cat_features=[0], **quiet))


def calibrated(inner, method):
    return CalibratedClassifierCV(inner, method=method, cv=2)


# Each gives a fitted source, and comes with its rows.
SOURCES = {
    "pipeline": (lambda: encoded(gbm()).fit(TRAINING, IS_HIGH), TRAINING),
    "selected": (lambda: encoded(SelectKBest(k=3), XGBClassifier(**SMALL)).fit(TRAINING, IS_HIGH), TRAINING),
    "scaled": (
        lambda: make_pipeline(StandardScaler(), SelectKBest(k=3), gbm()).fit(DENSE.to_numpy(), GRADE),
        DENSE.to_numpy(),
    ),
    "in Python": (lambda: encoded(PCA(4), StandardScaler(), gbm()).fit(TRAINING, GRADE), TRAINING),
    "hashes": (lambda: hashing().fit(TRAINING, IS_HIGH), TRAINING),
    "isotonic": (
        lambda: calibrated(encoded(XGBClassifier(**SMALL)), "isotonic").fit(TRAINING, IS_HIGH),
        TRAINING,
    ),
    "sigmoid": (lambda: calibrated(gbm(), "sigmoid").fit(CODED, GRADE), CODED),
    "threshold": (lambda: FixedThresholdClassifier(gbm(), threshold=0.4).fit(CODED, IS_HIGH), CODED),
    "vote": (lambda: VotingClassifier(pair()).fit(TRAINING, GRADE), TRAINING),
    "stack": (
        lambda: StackingClassifier([*pair(), ("line", encoded(LogisticRegression()))], cv=2).fit(
            TRAINING, IS_HIGH
        ),
        TRAINING,
    ),
    "target": (
        lambda: TransformedTargetRegressor(
            encoded(XGBRegressor(**SMALL)), func=np.log1p, inverse_func=np.expm1
        ).fit(TRAINING, np.abs(TARGET)),
        TRAINING,
    ),
    "blend": (lambda: qw.Blend([it.fit(TRAINING, IS_HIGH) for _, it in pair()], [1, 3]), TRAINING),
    "members in Python": (
        lambda: calibrated(encoded(PCA(4), gbm()), "sigmoid").fit(TRAINING, IS_HIGH),
        TRAINING,
    ),
    "one member in Python": (
        lambda: FixedThresholdClassifier(encoded(PCA(4), gbm()), threshold=0.4).fit(TRAINING, IS_HIGH),
        TRAINING,
    ),
    "bare and encoded": (
        lambda: VotingClassifier([("bare", gbm()), ("encoded", encoded(PCA(4), gbm()))], voting="soft").fit(
            CODED, IS_HIGH
        ),
        CODED,
    ),
    "folds": (folds, UNTIED),
}


@cache
def whole(name):
    make, rows = SOURCES[name]
    return make(), rows
