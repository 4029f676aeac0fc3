"""Pipelines that make several features of one column."""

from functools import cache

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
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


@cache
def on_numbers():
    X = TRAINING[["debt", "floor", "rooms"]].to_numpy() * np.pi
    steps = make_union(MaxAbsScaler(), StandardScaler(with_mean=False))
    source = make_pipeline(steps, RandomForestRegressor(3, max_depth=6, random_state=0)).fit(X, TARGET)
    return source, qw.compile(source), X


def rows_on_edges(model):
    """Return float32 rows for `on_numbers`, beside the thresholds that hold for float64."""
    rng, edges = np.random.default_rng(0), [it.edges for it in model.forest.column_steps[0].tables[:3]]
    return np.stack([rng.choice(it[abs(it) < 1e3], 400) for it in edges], axis=1).astype(np.float32)
