"""Record tiny models and their outputs from the installed XGBoost, in a file beside this one.

To add a release, run this in an environment that has it, NumPy, pandas and scikit-learn. Releases before 2.0
were recorded on Python 3.8, with NumPy 1.19, pandas 1.3 and scikit-learn 0.23.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

VERSION = tuple(int(part) for part in xgb.__version__.split(".")[:2])
# The first release that writes each format, and the first that does not.
SPANS = {"json": ((1, 0), (99,)), "ubj": ((1, 6), (99,)), "deprecated": ((0,), (3, 1))}
FORMATS = [name for name, (since, until) in SPANS.items() if since <= VERSION < until]
QUIET = {"silent": 1} if VERSION < (1, 0) else {}

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(300, 2)).round(1), rng.integers(0, 6, size=(300, 2))])
y = X[:, 0] * 2 + X[:, 1] + 3 * np.isin(X[:, 2], [1, 4]) - 2 * (X[:, 3] == 0) + rng.normal(size=300)
X[rng.random(X.shape) < 0.1] = np.nan
rows = np.vstack([X[:40], rng.choice([np.nan, -1, -0.5, -0.0, 1.9, 4, 7, 45, 75, 99, 2**24], size=(40, 4))])
arrays = {"rows": rows}


def frame_of(values):
    frame = pd.DataFrame(values, columns=["a", "b", "word", "number"])
    for name, categories in {"word": list("fedcba"), "number": [10, 20, 30, 40, 50, 60]}.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), categories)
    return frame


def keep(name, model, formats=FORMATS):
    with tempfile.TemporaryDirectory() as folder:
        for suffix in formats:
            path = Path(folder, f"{name}.{suffix}")
            model.save_model(str(path))
            arrays[path.name] = np.fromfile(path, np.uint8)


def first_rounds(booster, matrix, n_rounds, n_parallel):
    if VERSION >= (1, 4):
        return booster.predict(matrix, output_margin=True, iteration_range=(0, n_rounds))
    return booster.predict(matrix, output_margin=True, ntree_limit=n_rounds * n_parallel)


classes, pair = np.digitize(y, [-1, 2]), np.column_stack([y, -(y**2)])
# The first release that has each model, its parameters and its target.
MODELS = {
    "logistic": ((0,), {"objective": "binary:logistic", "base_score": 0.3}, y > 2),
    "logitraw": ((0,), {"objective": "binary:logitraw", "base_score": 0.3}, y > 2),
    "rare": ((1, 2), {"objective": "binary:logistic", "base_score": 1e-8}, y > 2),
    "poisson": ((0,), {"objective": "count:poisson"}, abs(y)),
    "rare_counts": ((3, 4), {"objective": "count:poisson", "base_score": 1e-8}, abs(y)),
    "rare_claims": ((3, 4), {"objective": "reg:tweedie", "base_score": 1e-8}, abs(y)),
    "rare_hazards": ((3, 4), {"objective": "survival:cox", "base_score": 1e-8}, abs(y)),
    "rare_sizes": ((3, 4), {"objective": "reg:gamma", "base_score": 1e-8}, abs(y)),
    "log1p": ((3, 5), {"objective": "reg:squaredlog1perror"}, abs(y) - 0.9),
    "normal": ((3, 5), {"objective": "reg:normal"}, y),
    "ranking": ((0,), {"objective": "rank:pairwise"}, classes),
    "softprob": ((0,), {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}, classes),
    "dart": ((0,), {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}, y),
    "pruned": ((0,), {"tree_method": "exact", "gamma": 150, "max_depth": 4}, y),
    "targets": ((1, 6), {}, pair),
    "categories": ((1, 6), {"max_cat_to_onehot": 1}, y),
    "categories_one_hot": ((1, 6), {"max_cat_to_onehot": 9}, y),
    "categories_many": ((1, 6), {"max_cat_to_onehot": 1}, y),
    "vector": ((2, 0), {"multi_strategy": "multi_output_tree"}, pair),
    "vector_categories": ((3, 4), {"multi_strategy": "multi_output_tree", "max_cat_to_onehot": 1}, pair),
    "vector_dart": ((3, 3), {"multi_strategy": "multi_output_tree", "booster": "dart", "one_drop": 1}, pair),
    "quantiles": ((2, 0), {"objective": "reg:quantileerror", "quantile_alpha": [0.49, 0.5, 0.51]}, y),
    "expectiles": ((3, 3), {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]}, y),
}

for name, (since, parameters, target) in MODELS.items():
    if since > VERSION:
        continue
    if name == "categories_many":  # Codes 0 to 75, in sets of one, two and three words of bits.
        types = ["q", "q", "c", "c"]
        data = xgb.DMatrix(X * [1, 1, 15, 1], target, feature_types=types, enable_categorical=True)
    elif "categories" in name:
        data = xgb.DMatrix(frame_of(X), target, enable_categorical=True)
    else:
        data = xgb.DMatrix(X, target)
    if name == "ranking":
        data.set_group([20] * 15)
    booster = xgb.train({"tree_method": "hist", "max_depth": 3, "nthread": 1, **QUIET, **parameters}, data, 3)
    matrix = xgb.DMatrix(rows, feature_names=data.feature_names, feature_types=data.feature_types)
    fits_binary = "categories" not in name and "vector" not in name
    keep(name, booster, [suffix for suffix in FORMATS if fits_binary or suffix != "deprecated"])
    # Unless it is given a limit, this one drops trees at random even when it predicts.
    limit = {"ntree_limit": 3} if name == "dart" and VERSION < (1, 0) else {}
    arrays[f"{name}.raw"] = booster.predict(matrix, output_margin=True, **limit)
    arrays[f"{name}.raw_of_two_rounds"] = first_rounds(
        booster, matrix, 2, parameters.get("num_parallel_tree", 1)
    )
    arrays[f"{name}.output"] = booster.predict(matrix, **limit)
    arrays[f"{name}.leaves"] = booster.predict(matrix, pred_leaf=True).astype(np.int32)


def stopped_early(kind, target, **parameters):
    stopping, held_out = {"early_stopping_rounds": 2}, [(X[30:], target[30:])]
    at_start, at_fit = (stopping, {}) if VERSION >= (1, 6) else ({}, stopping)
    estimator = kind(n_estimators=30, max_depth=2, learning_rate=1, n_jobs=1, **parameters, **at_start)
    return estimator.fit(X[:30], target[:30], eval_set=held_out, verbose=False, **at_fit)


# Files of objects that stopped early, with what each object predicts.
if VERSION >= (0, 90):
    for name, estimator in {
        "stopped_classifier": stopped_early(xgb.XGBClassifier, classes),
        "stopped_parallel": stopped_early(xgb.XGBRegressor, y, num_parallel_tree=2),
    }.items():
        keep(f"{name}_estimator", estimator)
        keep(f"{name}_booster", estimator.get_booster())
        arrays[f"{name}_estimator.margin"] = estimator.predict(rows, output_margin=True)
        arrays[f"{name}_booster.margin"] = estimator.get_booster().predict(
            xgb.DMatrix(rows), output_margin=True
        )

# Estimators of 1.x store their own settings.
if (1, 0) <= VERSION < (2, 0):
    target = np.array(["low", "middle", "high"])[classes] if VERSION < (1, 6) else classes
    estimator = xgb.XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1, missing=4.0).fit(X, target)
    keep("settings", estimator, ["json"])
    arrays["settings.labels"] = np.array(estimator.predict(rows).tolist())
    arrays["settings.margin"] = estimator.predict(rows, output_margin=True)

# Its one tree gives each category a leaf of its own.
if VERSION >= (1, 6):
    for name, words in {"colours": ["blue", "green", "red"], "accents": ["a", "né", "x", "yy"]}.items():
        frame = pd.DataFrame({"word": pd.Categorical(words * 5)})
        data = xgb.DMatrix(frame, frame["word"].cat.codes * 10, enable_categorical=True)
        booster = xgb.train({"tree_method": "hist", "nthread": 1}, data, 1)
        keep(name, booster, ["ubj"])
        arrays[f"{name}.by_code"] = booster.inplace_predict(np.arange(len(words), dtype=float)[:, None])

np.savez_compressed(Path(__file__).with_name(f"xgboost-{xgb.__version__}.npz"), **arrays)
