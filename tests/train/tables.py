"""Seeded tables to train on, and ways to look at what was grown."""

import numpy as np
import pandas as pd

import quickwood as qw
from quickwood.model import forest_of

NOMINAL = [2, 3]


def awkward_rows(seed, n_classes, n_rows=300):
    """Numbers with a long tail and far from zero, categories, a flag and a constant; some missing."""
    random = np.random.default_rng(seed)
    X = np.column_stack(
        [
            np.round(random.normal(size=n_rows), 1),
            2.0 ** random.integers(14, size=n_rows),
            random.integers(7, size=n_rows),
            random.integers(3, size=n_rows),
            random.integers(2, size=n_rows),
            np.full(n_rows, 5),
            1e6 + random.integers(12, size=n_rows),
        ]
    ).astype(np.float32)
    signal = np.sin(2 * X[:, 0]) + (X[:, 2] % 3 == 0) + X[:, 4] * (X[:, 6] - 1e6) / 6 - np.log2(X[:, 1]) / 8
    for column in (0, 2, 6):
        X[random.random(n_rows) < 0.15, column] = np.nan
    signal += random.normal(size=n_rows) / 3 + seed % 2 * np.isnan(X[:, 6])
    classes = (signal.argsort().argsort() * n_classes // n_rows).astype(np.int32)
    return X, classes, random.uniform(0.2, 3, n_rows)


DRAWN = "weights are chances of being drawn, as in scikit-learn's forest"


def trees_of(estimator):
    return forest_of(qw.compile(estimator)).trees


def mixed_frame(n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    town = random.integers(20, size=n_rows)
    size = np.where(random.random(n_rows) < 0.2, np.nan, random.normal(size=n_rows))
    frame = pd.DataFrame(
        {"town": [f"t{code}" for code in town], "size": size, "noise": random.random(n_rows)}
    )
    return frame, np.where((town % 3 == 0) ^ np.isnan(size), "yes", "no")
