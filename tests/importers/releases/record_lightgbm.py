"""Record tiny models and their outputs from the installed LightGBM, in a file beside this one.

To add a release, run this in an environment that has it and NumPy. These were recorded on Python 3.8.
"""

import tempfile
from pathlib import Path

import lightgbm as lgb
import numpy as np

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(300, 2)).round(1), rng.integers(0, 6, size=(300, 2))])
y = X[:, 0] * 2 + X[:, 1] + 3 * np.isin(X[:, 2], [0, 4]) - 2 * (X[:, 3] == 0) + rng.normal(size=300)
X[:, 1:3][rng.random((300, 2)) < 0.1] = np.nan
odd = [np.nan, -1, -0.5, -0.0, 1e-36, 1e-25, -1e-25, 1.9, 4, 99]
rows = np.vstack([X[:40], rng.choice(odd, size=(60, 4))])

SMALL = {"num_leaves": 6, "min_data_in_leaf": 5, "min_data_per_group": 5, "num_threads": 1, "verbose": -1}
FOREST = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1, "feature_fraction": 0.9}
MODELS = {
    "regression": ({"objective": "regression"}, y),
    "zero_as_missing": ({"objective": "regression", "zero_as_missing": True}, y),
    "categories": ({"objective": "regression"}, y),
    "binary": ({"objective": "binary"}, y > 2),
    "multiclass": ({"objective": "multiclass", "num_class": 3}, np.digitize(y, [-1, 2])),
    "poisson": ({"objective": "poisson"}, abs(y)),
    "xentropy": ({"objective": "xentropy"}, y > 2),
    "xentlambda": ({"objective": "xentlambda"}, y > 2),
    "forest": ({"objective": "regression", **FOREST}, y),
    "binary_forest": ({"objective": "binary", **FOREST}, y > 2),
}

arrays = {"rows": rows}
for name, (parameters, target) in MODELS.items():
    categorical = [2, 3] if name == "categories" else "auto"
    data = lgb.Dataset(X, target.astype(float), categorical_feature=categorical)
    booster = lgb.train({**SMALL, **parameters}, data, 3)
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(str(Path(folder, "model")))
        arrays[f"{name}.txt"] = np.fromfile(Path(folder, "model"), np.uint8)
    arrays[f"{name}.raw"] = booster.predict(rows, raw_score=True)
    arrays[f"{name}.output"] = booster.predict(rows)
    arrays[f"{name}.leaves"] = booster.predict(rows, pred_leaf=True)
np.savez_compressed(Path(__file__).with_name(f"lightgbm-{lgb.__version__}.npz"), **arrays)
