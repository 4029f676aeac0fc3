"""Seeded random pipelines, and rows that lie where their answers change."""

import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from xgboost import XGBRegressor

NUMBERS, WHOLE, TEXTS = ["height", "income", "debt"], ["rooms", "floor"], ["town", "trade"]
TOWNS = ["Oslo", "Lima", "007", "Köln", "Pune", "rare"]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return np.where(rng.random(n_rows) < 0.1, np.nan, values)

    towns = rng.choice(np.array([*TOWNS, np.nan], object), n_rows, p=[0.3, 0.2, 0.15, 0.12, 0.1, 0.03, 0.1])
    return pd.DataFrame(
        {
            "id": [f"n{at}" for at in range(n_rows)],
            "height": with_gaps(rng.normal(170, 9, n_rows).round(1)),
            "town": pd.Series(towns, dtype=object),
            "income": with_gaps(rng.lognormal(3, 1.2, n_rows)),
            "rooms": rng.integers(1, 7, n_rows),
            "debt": rng.exponential(5, n_rows) * (rng.random(n_rows) < 0.6),
            "trade": rng.choice(list("abcdefgh"), n_rows),
            "floor": rng.integers(0, 30, n_rows),
        }
    )


TRAINING = table(300, 0)
TARGET = (
    np.sin(TRAINING.height.fillna(150) / 4)
    + np.log(TRAINING.income.fillna(900))
    + TRAINING.town.map(dict(zip(TOWNS, [0, 2, -1, 1, 3, 5], strict=True))).fillna(-3).astype(float)
    + TRAINING.rooms % 3
    + (TRAINING.debt == 0) * 2
    + TRAINING.debt / 5
    + TRAINING.trade.isin(["b", "e"]) * 2
    + TRAINING.floor / 10
).to_numpy()


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _imputer(rng):
    strategy = _pick(rng, "mean", "median", "most_frequent", "constant")
    return SimpleImputer(strategy=strategy, fill_value=3, add_indicator=rng.random() < 0.3)


def _scaler(rng):
    return _pick(
        rng,
        steps.StandardScaler(),
        steps.MinMaxScaler(clip=rng.random() < 0.5),
        steps.MaxAbsScaler(),
        steps.RobustScaler(),
        steps.PowerTransformer(standardize=rng.random() < 0.7),
        steps.QuantileTransformer(n_quantiles=40, output_distribution=_pick(rng, "uniform", "normal")),
    )


def _for_numbers(rng):
    function = steps.FunctionTransformer(_pick(rng, np.log1p, np.sqrt, np.negative, np.arcsinh, np.floor))
    bins = steps.KBinsDiscretizer(
        4, encode=_pick(rng, "ordinal", "onehot", "onehot-dense"), strategy="uniform"
    )
    return _pick(
        rng,
        "passthrough",
        _scaler(rng),
        make_pipeline(_imputer(rng), _scaler(rng)),
        make_pipeline(_scaler(rng), _imputer(rng)),
        make_pipeline(function, _imputer(rng), _scaler(rng)),
        make_pipeline(_imputer(rng), function),
        make_pipeline(_imputer(rng), bins),
        make_pipeline(_imputer(rng), steps.StandardScaler(), steps.Binarizer(threshold=0.2)),
        make_pipeline(SimpleImputer(), SimpleImputer(missing_values=0, strategy="median")),
        make_pipeline(SimpleImputer(), steps.MinMaxScaler((1, 9)), steps.PowerTransformer("box-cox")),
        FeatureUnion(
            [("value", _scaler(rng)), ("gap", MissingIndicator(features="all"))],
            transformer_weights={"value": -3},
        ),
    )


def _for_categories(rng):
    rare = _pick(rng, {}, {"min_frequency": 25}, {"max_categories": 4})
    encoder = _pick(
        rng,
        steps.OneHotEncoder(
            handle_unknown=_pick(rng, "ignore", "infrequent_if_exist", "error"),
            drop=_pick(rng, None, "first", "if_binary"),
            sparse_output=rng.random() < 0.6,
            dtype=_pick(rng, np.float64, np.float32, np.int8),
            **rare,
        ),
        steps.OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=_pick(rng, -1, np.nan),
            encoded_missing_value=_pick(rng, -2, np.nan),
            dtype=_pick(rng, np.float64, np.float32),
            **rare,
        ),
        steps.TargetEncoder(target_type="continuous"),
    )
    return _pick(
        rng, encoder, make_pipeline(SimpleImputer(strategy=_pick(rng, "most_frequent", "constant")), encoder)
    )


def _forest(rng):
    return _pick(
        rng,
        XGBRegressor(n_estimators=12, max_depth=5, n_jobs=1),
        XGBRegressor(n_estimators=12, max_depth=5, n_jobs=1, missing=_pick(rng, 0.0, -1.0)),
        LGBMRegressor(
            n_estimators=12, min_child_samples=3, verbose=-1, n_jobs=1, zero_as_missing=rng.random() < 0.3
        ),
        RandomForestRegressor(4, max_depth=7, random_state=0),
        GradientBoostingRegressor(n_estimators=10, max_depth=4, random_state=0),
        HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3),
        CatBoostRegressor(12, verbose=0, allow_writing_files=False, thread_count=1),
    )


def _pipeline(rng):
    order = rng.permutation(NUMBERS).tolist()
    branches = [
        ("first", _for_numbers(rng), order[:2]),
        ("second", _for_numbers(rng), [order[2], "floor"]),
        ("texts", _for_categories(rng), TEXTS),
        ("rooms", _pick(rng, _for_categories, _for_numbers)(rng), ["rooms"]),
    ]
    later = _pick(
        rng,
        [],
        [],
        [VarianceThreshold(0.02)],
        [steps.MaxAbsScaler()],
        [SimpleImputer(), steps.StandardScaler(with_mean=False), SelectKBest(f_regression, k=7)],
    )
    columns = ColumnTransformer(branches, sparse_threshold=_pick(rng, 0, 1))
    pipeline = make_pipeline(columns, *later, _forest(rng))
    frames = (
        ["pandas"] if "weights={" in repr(branches) else ["pandas", "polars"]
    )  # Such a one is not compiled.
    return pipeline.set_output(transform=_pick(rng, "default", "default", "default", *frames))


def random_pipeline(seed):
    """Return a fitted pipeline. Many that are drawn do not fit, as when a forest refuses their gaps."""
    rng = np.random.default_rng(seed)
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):
                pipeline = _pipeline(rng).fit(TRAINING, TARGET)
                pipeline.predict(TRAINING)
                return pipeline
        except (ValueError, TypeError):
            continue


def edge_rows(model, dtypes, seed):
    """Return rows with values on and beside the edges of the tables, and with unseen and missing ones."""
    rng, rows = np.random.default_rng(seed), pd.concat([TRAINING] * 5, ignore_index=True)
    later = np.arange(len(TRAINING), len(rows))
    for name, dtype in dtypes.items():
        own = [
            table.edges
            for stage in model.forest.column_steps
            for positions, tables in [
                (slice(None), stage.tables),
                *((it.positions, it.tables) for it in stage.narrow),
            ]
            for column, table in zip(stage.inputs[positions], tables, strict=True)
            if model.feature_names_in_[column] == name
        ]
        edges = np.concatenate([[0.0], *own])
        is_inside = (edges >= 0) & (edges <= TRAINING[name].max())  # Most steps take these.
        values = rng.choice(edges[is_inside], len(later))
        values[:10] = rng.choice(edges[abs(edges) < 1e30], 10)
        values = values.astype(dtype)
        for _ in range(2):
            values = np.nextafter(values, values + rng.choice([-np.inf, 0, np.inf], len(later)).astype(dtype))
        column = rows[name].to_numpy(dtype, copy=True)
        is_moved = rng.random(len(later)) < 0.5
        column[later[is_moved]] = values[is_moved]
        rows[name] = column
    for name, odd in {"town": ["new", None, np.nan], "trade": ["z"]}.items():
        rows.loc[rng.choice(later, 9), name] = np.resize(np.array(odd, object), 9)
    rows.loc[rng.choice(later, 5), "debt"] = np.nan
    return rows
