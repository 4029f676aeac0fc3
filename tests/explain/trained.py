"""A pipeline that makes many features of few columns."""

from functools import cache

from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import quickwood as qw
from tests.model.pipeline.random_pipelines import TARGET, TEXTS, TRAINING


@cache
def one_hot():
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["height", "income"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [*TEXTS, "rooms"]),
    )
    source = make_pipeline(steps, XGBRegressor(n_estimators=12, max_depth=5, n_jobs=1)).fit(TRAINING, TARGET)
    return source, qw.compile(source)
