"""Error on heavy tails and rare labels, against scikit-learn's, which tries every cut, on made-up rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.metrics import f1_score, mean_squared_error

from benchmarks.processes import Figures
from quickwood import train

N_ROWS, N_FEATURES, N_TREES, N_SEEDS = 20_000, 3, 30, 3
RARE = 0.002

Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
FEATURES: dict[str, Draw] = {
    "normal": lambda random, size: random.normal(size=size),
    "lognormal": lambda random, size: random.lognormal(0, 1.5, size),
    "Pareto": lambda random, size: random.pareto(1.5, size),
    "Cauchy": lambda random, size: random.standard_cauchy(size),
    "Student's t": lambda random, size: random.standard_t(3, size),
    "zero-inflated": lambda random, size: random.lognormal(0, 1.5, size) * (random.random(size) < 0.1),
    "mixture": lambda random, size: random.normal(
        random.choice([0, 30, 1000], size, p=[0.97, 0.025, 0.005]), 3
    ),
}


def _rank(X: np.ndarray, feature: int = 0) -> np.ndarray:
    return X[:, feature].argsort().argsort() / len(X)


def _top(values: np.ndarray) -> np.ndarray:
    return values > np.quantile(values, 1 - RARE)


Target = Callable[[np.random.Generator, np.ndarray], np.ndarray]
TARGETS: dict[str, Target] = {
    "sum": lambda random, X: X @ [1, 0.5, 0] + random.normal(size=len(X)),
    "root of sum": lambda random, X: np.sqrt(np.abs(X[:, 0] + X[:, 1])) + random.normal(0, 0.1, len(X)),
    "product": lambda random, X: X[:, 0] * np.tanh(X[:, 1]) + random.normal(0, 0.3, len(X)),
    "weighted sum": lambda random, X: X @ [1, 0.5, 0] + random.normal(size=len(X)),
    "rare jump": lambda random, X: 50 * _top(X[:, 0]) + random.normal(size=len(X)),
    "top": lambda _, X: _top(X[:, 0]),
    "both ends": lambda _, X: _top(np.abs(_rank(X) - 0.5)),
    "band": lambda _, X: _top(-np.abs(_rank(X) - 0.6)),
    "top of a sum": lambda _, X: _top(X[:, 0] + X[:, 1]),
    "band and side": lambda _, X: (np.abs(_rank(X) - 0.6) < 2 * RARE) & (_rank(X, 1) > 0.6),
    "noisy top": lambda random, X: _top(X[:, 0]) ^ (random.random(len(X)) < RARE / 4),
    "weighted top": lambda _, X: _top(X[:, 0]),
}
CASES = [
    *((features, "sum") for features in FEATURES),
    *((features, "root of sum") for features in ("lognormal", "Cauchy")),
    *(("lognormal", target) for target in TARGETS if "sum" not in target),
    ("lognormal", "weighted sum"),
    *((features, "top") for features in ("Cauchy", "zero-inflated", "mixture")),
    *((features, "top of a sum") for features in ("normal", "Pareto")),
]


def measure(_: object) -> Figures:
    return {
        f"{features}: {target}": {
            name: scores(library, features, target)
            for name, library in (("quickwood", train), ("scikit-learn", ensemble))
        }
        for features, target in CASES
    }


def scores(library: Any, features: str, target: str) -> Figures:
    """Return the mean F1 or squared error over the seeds, on the training rows and on four times as many."""
    found = []
    for seed in range(N_SEEDS):
        random = np.random.default_rng(seed)
        X = FEATURES[features](random, (5 * N_ROWS, N_FEATURES))
        y = TARGETS[target](random, X)
        weights = np.ones(len(y))
        if target.startswith("weighted"):  # A twentieth of the rows have most of the weight.
            weights[np.abs(_rank(X, 1) - 0.8) < 0.025] = 50
        is_label = y.dtype == bool
        kind = library.RandomForestClassifier if is_label else library.RandomForestRegressor
        forest = kind(N_TREES, random_state=seed).fit(X[:N_ROWS], y[:N_ROWS], weights[:N_ROWS])
        score, predicted = f1_score if is_label else mean_squared_error, forest.predict(X)
        parts = slice(N_ROWS), slice(N_ROWS, None)
        found.append([score(y[part], predicted[part], sample_weight=weights[part]) for part in parts])
    training, held_out = np.mean(found, axis=0).tolist()
    return {"is_f1": bool(is_label), "training": training, "held_out": held_out}
