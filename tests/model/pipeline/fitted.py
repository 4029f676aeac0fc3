"""Pipelines as people write them, and a table for them."""

from functools import cache

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier


def table(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"n{at}" for at in range(n_rows)],
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(40, 9, n_rows)),
            "town": pd.Series(rng.choice(np.array(["Oslo", "007", "Lima", np.nan], object), n_rows)),
            "grade": rng.integers(1, 4, n_rows),
            "remark": rng.choice(["none", "very good", "not good at all", "good, 12"], n_rows),
        }
    )


TRAINING = table()
TARGET = (
    (TRAINING.age > 40) ^ (TRAINING.town == "007") ^ (TRAINING.grade == 2) | (TRAINING.remark == "none")
).astype(int)
FOREST = {"n_estimators": 5, "max_depth": 5, "random_state": 0, "n_jobs": 1}


def _encoder(**options):
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), ["age"]),
            ("town", text, ["town"]),
            ("grade", OneHotEncoder(), ["grade"]),
            ("remark", TfidfVectorizer(), "remark"),
        ],
        **options,
    )


def _passing(columns):
    keep = ColumnTransformer([("keep", "passthrough", columns)], verbose_feature_names_out=False)
    return keep.set_output(transform="pandas")


PIPELINES = {
    "forest": lambda: Pipeline([("encode", _encoder()), ("model", RandomForestClassifier(**FOREST))]),
    "sparse": lambda: make_pipeline(_encoder(sparse_threshold=1), XGBClassifier(**FOREST)),
    "nested": lambda: Pipeline(
        [
            ("encode", _encoder(sparse_threshold=0)),
            ("nothing", "passthrough"),
            ("rest", make_pipeline(PCA(4), LGBMClassifier(**FOREST, verbose=-1, min_child_samples=3))),
        ]
    ),
    "search": lambda: GridSearchCV(
        make_pipeline(
            ColumnTransformer(
                [
                    ("words", OrdinalEncoder(), ["town", "remark"]),
                    ("numbers", "passthrough", make_column_selector(dtype_include="number")),
                ]
            ),
            RandomForestClassifier(**FOREST),
        ),
        {"randomforestclassifier__max_depth": [1, 5]},
        scoring="roc_auc",
        cv=StratifiedKFold(2),
    ),
    "categories": lambda: make_pipeline(
        _passing(["town", "age", "grade"]),
        HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3, categorical_features=["town"]),
    ),
    "hashes": lambda: make_pipeline(
        _passing(["remark", "age"]),
        CatBoostClassifier(8, cat_features=["remark"], verbose=0, allow_writing_files=False, thread_count=1),
    ),
}


@cache
def fitted(name):
    return PIPELINES[name]().fit(TRAINING, TARGET)
