"""Stores models with the quickwood that is installed, beside the answers that it gives for them.

Run it once for each release: python tests/stored/record.py tests/stored/quickwood-VERSION.npz
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import quickwood as qw

METHODS = "predict", "predict_raw", "apply"


def shops(n_rows=90):
    """Return a frame with numbers for the categories of `store`. To LightGBM, `flag` looks the same."""
    row = np.arange(n_rows)
    frame = pd.DataFrame(
        {
            "store": pd.Categorical.from_codes(row % 3, [1, 2, 3]),
            "colour": pd.Categorical.from_codes(row // 3 % 3, ["blue", "green", "red"]),
            "flag": row // 9 % 2,
            "x": row * 37 % 19 / 4,
        }
    )
    return frame, row % 3 * 10.0 + row // 3 % 3 * 3 + frame["flag"] * 7 + frame["x"]


def inputs():
    frame = shops(20)[0]
    array = frame.assign(colour=frame["colour"].cat.codes).to_numpy(float)
    return {"frame": frame, "records": frame.to_dict("records"), "array": array}


def models():
    import catboost
    import lightgbm
    import xgboost
    from sklearn import ensemble
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame, y = shops()
    array = frame.assign(colour=frame["colour"].cat.codes).to_numpy(float)
    small = {"n_estimators": 3, "max_depth": 3}
    light = {**small, "verbose": -1, "min_child_samples": 3, "min_data_per_group": 3}
    boosted = xgboost.XGBClassifier(**small, enable_categorical=True).fit(frame, y > 15)
    forest = ensemble.RandomForestClassifier(**small, random_state=0)
    sources = {
        "xgboost": boosted,
        "lightgbm": lightgbm.LGBMRegressor(**light).fit(frame, y),
        "lightgbm-on-codes": lightgbm.LGBMRegressor(**light).fit(array, y, categorical_feature=[0, 1]),
        "histogram": ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3).fit(frame, y),
        "catboost": catboost.CatBoostRegressor(**small, verbose=0, allow_writing_files=False).fit(
            frame, y, cat_features=[0, 1]
        ),
        "cascade": qw.Cascade([[boosted, boosted]]),
        "pipeline": make_pipeline(StandardScaler(), forest).fit(array, np.where(y > 15, "high", "low")),
    }
    compiled = {name: qw.compile(source) for name, source in sources.items()}
    return compiled | {"bolt": qw.compile(forest, engine=qw.Bolt(), threads=2)}


def record(name, model):
    arrays = {f"{name}.pickle": np.frombuffer(pickle.dumps(model), np.uint8)}
    if name != "pipeline":
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model.qwf"))
            arrays[f"{name}.qwf"] = np.fromfile(path, np.uint8)
    for form, rows in inputs().items():
        try:
            arrays |= {f"{name}/{form}/{method}": getattr(model, method)(rows) for method in METHODS}
        except qw.QuickwoodError:
            continue  # A later release is free to take these rows.
    return arrays


if __name__ == "__main__":
    recorded = {key: array for item in models().items() for key, array in record(*item).items()}
    np.savez_compressed(sys.argv[1], **recorded)
