"""Pickles an estimator of each class with the quickwood that is installed, beside its answers.

Run it once for each release: python -m tests.stored.record_estimators tests/stored/estimators-VERSION.npz
"""

import pickle
import sys

import numpy as np

from quickwood import train
from tests.stored.record import inputs, shops

METHODS = "predict", "predict_proba", "apply"
ATTRIBUTES = "feature_importances_", "oob_score_", "classes_", "n_estimators_", "layer_scores_"


def answers(estimator):
    methods = [method for method in METHODS if hasattr(estimator, method)]
    found = {
        f"{form}/{it}": getattr(estimator, it)(rows)
        for form, rows in inputs().items()
        if form != "records"
        for it in methods
    }
    return found | {it: np.asarray(getattr(estimator, it)) for it in ATTRIBUTES if hasattr(estimator, it)}


def record(name):
    frame, y = shops()
    estimator = getattr(train, name)(3, max_depth=3, random_state=0)
    if name.startswith("RandomForest"):
        estimator.set_params(oob_score=True)
    estimator.fit(frame, y if name.endswith("Regressor") else np.where(y > 15, "high", "low"))
    arrays = {f"{name}/{key}": array for key, array in answers(estimator).items()}
    return arrays | {name: np.frombuffer(pickle.dumps(estimator), np.uint8)}


if __name__ == "__main__":
    np.savez_compressed(
        sys.argv[1], **{key: it for name in train.__all__ for key, it in record(name).items()}
    )
