"""Seeded random pipelines as converters write them, and onnxruntime's answers where those change."""

import warnings

import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common import shape_calculator
from skl2onnx.sklapi import ReplaceTransformer
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from xgboost import XGBRegressor

from tests.importers.onnx_graphs import session_of
from tests.model.pipeline import random_pipelines

TARGET = random_pipelines.TARGET
TRAINING = random_pipelines.TRAINING.astype(
    {"height": np.float32, "debt": np.float32, "trade": object}
).assign(
    id=lambda rows: rows.id.astype(object),
    income=lambda rows: rows.income.fillna(900),
    region=lambda rows: rows.town.fillna("").astype(object),
    stars=lambda rows: (rows.floor % 4).astype(np.float32),
)

for kind, convert in ((XGBRegressor, convert_xgboost), (LGBMRegressor, convert_lightgbm)):
    shapes = shape_calculator.calculate_linear_regressor_output_shapes
    skl2onnx.update_registered_converter(kind, kind.__name__, shapes, convert)
skl2onnx.update_registered_converter(
    LGBMClassifier,
    "LGBMClassifier",
    shape_calculator.calculate_linear_classifier_output_shapes,
    convert_lightgbm,
    options={"nocl": [False], "zipmap": [True, False]},
)


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _scaler(rng):
    return _pick(
        rng,
        steps.StandardScaler(),
        steps.RobustScaler(),
        steps.MaxAbsScaler(),
        steps.MinMaxScaler(),
        steps.MinMaxScaler((-1, 2), clip=True),
    )


def _bins(rng):
    return steps.KBinsDiscretizer(4, encode=_pick(rng, "ordinal", "onehot-dense"), strategy="uniform")


def _floats(rng):
    union = FeatureUnion([("a", _scaler(rng)), ("b", _bins(rng))], transformer_weights={"a": -3})
    last = _pick(rng, _scaler(rng), _bins(rng), steps.Binarizer(threshold=2.3), union, VarianceThreshold())
    first = _pick(rng, [], [_scaler(rng)], [ReplaceTransformer()])
    return make_pipeline(*first, SimpleImputer(strategy=_pick(rng, "mean", "median")), last)


def _encoder(rng):
    return _pick(
        rng,
        steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        steps.OneHotEncoder(drop="first", sparse_output=False),
        steps.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        steps.TargetEncoder(target_type="continuous"),
    )


def random_steps(seed):
    rng = np.random.default_rng(seed)
    imputer = SimpleImputer(missing_values="", strategy="most_frequent")
    branches = [
        (_floats(rng), ["height", "debt"]),
        (_pick(rng, _scaler(rng), _bins(rng), "passthrough"), _pick(rng, ["floor"], ["rooms", "floor"])),
        (_encoder(rng), _pick(rng, ["town", "trade"], ["trade", "rooms"], ["town"])),
        (_encoder(rng), _pick(rng, ["rooms"], ["stars"])),
        (
            make_pipeline(imputer, steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False)),
            ["region"],
        ),
    ]
    kept = [(f"b{at}", *branch) for at, branch in enumerate(branches) if at == 0 or rng.random() < 0.75]
    last = _pick(
        rng, [], [], [SimpleImputer(), SelectKBest(f_regression, k=2)] * (seed % 4 < 3), [_scaler(rng)]
    )
    if seed % 4 < 2:  # skl2onnx never finishes some of scikit-learn's trees that were trained with gaps.
        kept.append(("gaps", _scaler(rng), ["height"]))
    if seed % 4 == 3:  # Everything then becomes double, which only scikit-learn's trees are converted for.
        kept.append(("double", _pick(rng, _scaler(rng), steps.Binarizer(threshold=20.1)), ["income"]))
    return [ColumnTransformer(kept), *last]


def random_forest(seed):
    small = {"n_estimators": 6, "max_depth": 5, "random_state": seed}
    return [
        XGBRegressor(n_jobs=1, **small),
        LGBMRegressor(n_jobs=1, verbose=-1, min_child_samples=3, **small),
        GradientBoostingRegressor(**small),
        RandomForestRegressor(**small),
    ][seed % 4]


def convert(*parts, rows=TRAINING, target=TARGET, **options):
    with warnings.catch_warnings(action="ignore"):
        fitted = make_pipeline(*parts).fit(rows, target)
        return skl2onnx.to_onnx(fitted, rows[:1], target_opset={"": 18, "ai.onnx.ml": 3}, **options)


@np.errstate(over="ignore", invalid="ignore")
def awkward_cells(model, column, dtype, usual):
    """Return values on and beside each edge that the model has in a column, and others that break models."""
    if dtype.kind == "O":
        return np.array([*dict.fromkeys(usual), "new", "", "nan", None, np.nan], object)
    tables = [pair for stage in model.column_steps for pair in zip(stage.inputs, stage.tables, strict=True)]
    edges = np.concatenate([[0.0], *(table.edges for source, table in tables if source == column)])
    if dtype.kind == "i":
        whole = np.append(edges[abs(edges) < 2**31 - 2], usual).astype(dtype)
        return np.unique([whole - 1, whole, whole + 1])
    near = [np.nextafter(at, to) for at in (edges, edges.astype(dtype)) for to in (-np.inf, np.inf)]
    return np.unique(np.r_[edges, edges.astype(dtype), *near, usual, np.nan, np.inf, -np.inf, 1e300, 1e-46])


def awkward_frame(model):
    """Each row is one of training with one awkward cell. Floats are float64, whatever the graph's inputs."""
    rng, parts = np.random.default_rng(0), []
    for column, name in enumerate(model.encoding.names):
        cells = awkward_cells(model, column, TRAINING[name].dtype, TRAINING[name].to_numpy()[:30]).repeat(3)
        rows = TRAINING.iloc[rng.integers(len(TRAINING), size=len(cells))].reset_index(drop=True)
        parts.append(rows.assign(**{name: pd.Series(cells, dtype=cells.dtype)}))
    return pd.concat(parts, ignore_index=True)


@np.errstate(over="ignore")
def feed_of(rows):
    return {name: rows[[name]].to_numpy(TRAINING[name].dtype) for name in rows}


def answers(graph, feed):
    """Return onnxruntime's first output for the rows that it takes, and which those are."""
    session, found = session_of(graph), {}
    feed = {it.name: feed[it.name] for it in session.get_inputs()}
    spans = [(0, n_rows := len(next(iter(feed.values()))))]
    for start, stop in spans:
        try:
            results = session.run(None, {name: cells[start:stop] for name, cells in feed.items()})[0]
            found |= zip(range(start, stop), results.reshape(stop - start), strict=True)
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
            spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)] * (stop - start > 1)
    return np.array([found[row] for row in sorted(found)]), np.isin(np.arange(n_rows), list(found))
