"""A forest of 100 trees fitted to MNIST, and the CudaRF paper's sweep. Each has a process of its own."""

import io
import json
import lzma
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble

from benchmarks.gpu import cases, peers
from benchmarks.gpu.card import Card
from quickwood.forest import qwf
from quickwood.model import forest_of
from quickwood.train import RandomForestClassifier

NAME, ALL_ROWS, HELD_OUT_ROWS = "mnist-training", 60_000, 2_000
OURS, GROWTH, CPU = "quickwood", "quickwood, growth alone", "quickwood, CPU"
SCIKIT_LEARN, XGBOOST = "scikit-learn", "XGBoost"
TARGET = 20.0  # Over scikit-learn on all cores.
N_TREES, WARMING_ROWS, MOST_FITS, ENOUGH_SECONDS = 100, 500, 3, 4.0
XGBOOST_DEPTH = 16
# The paper's own table has 996 rows of 1,265 columns.
SWEEP, SWEEP_ROWS, SWEEP_TREES = "sweep", 1_000, (1, 4, 16, 64, 256)
SWEEP_FEATURES = range(1, 22, 5)

# A contender's name and its best "seconds" so far, with its "accuracy" and whether it "is_wrong".
Findings = Iterator[tuple[str, dict[str, Any]]]


@dataclass(frozen=True)
class Digits:
    rows: np.ndarray  # float32 (n_rows, 784)
    labels: np.ndarray
    held_out_rows: np.ndarray
    held_out_labels: np.ndarray


def save(digits: Digits, folder: Path) -> Path:
    archive = io.BytesIO()
    np.savez(archive, **{name: array.astype(np.uint8) for name, array in vars(digits).items()})
    folder.mkdir(parents=True, exist_ok=True)
    path = cases.path_of(NAME, folder)
    path.write_bytes(lzma.compress(archive.getbuffer()))
    return path


def load(folder: Path) -> Digits:
    with np.load(io.BytesIO(lzma.decompress(cases.path_of(NAME, folder).read_bytes()))) as archive:
        return Digits(
            **{name: array.astype(np.float32 if "rows" in name else int) for name, array in archive.items()}
        )


def _timed(call: Callable[[], Any]) -> Iterator[tuple[float, Any]]:
    """Yield the least time so far, and the result, after each call."""
    least, total = math.inf, 0.0
    for _ in range(MOST_FITS):
        began = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - began
        least, total = min(least, seconds), total + seconds
        yield least, result
        if total > ENOUGH_SECONDS:
            return


def _fits(digits: Digits, estimator: Any) -> Iterator[dict[str, Any]]:
    estimator.fit(digits.rows[:WARMING_ROWS], digits.labels[:WARMING_ROWS])  # Loads libraries and kernels.
    for seconds, _ in _timed(lambda: estimator.fit(digits.rows, digits.labels)):
        yield {"seconds": seconds, "accuracy": estimator.score(digits.held_out_rows, digits.held_out_labels)}


def _stored(estimator: RandomForestClassifier) -> bytes:
    return qwf.dumps(forest_of(estimator._model))


def _ours(digits: Digits, _: str) -> Findings:
    class KeepsGrower(RandomForestClassifier):
        def _grower(self, growth: Any) -> Any:
            self.grower = super()._grower(growth)
            return self.grower

    on_cpu, on_gpu = (
        KeepsGrower(N_TREES, n_jobs=-1, random_state=0, device=name) for name in ("cpu", "cuda")
    )
    for figures in _fits(digits, on_cpu):
        yield CPU, figures
    expected, is_wrong = _stored(on_cpu), False
    for figures in _fits(digits, on_gpu):
        is_wrong |= _stored(on_gpu) != expected
        yield OURS, figures | {"is_wrong": is_wrong}
    for seconds, _ in _timed(lambda: on_gpu.grower.grow(range(N_TREES), lambda *_: None)):
        yield GROWTH, {"seconds": seconds, "is_wrong": is_wrong}


def _scikit_learn(digits: Digits, _: str) -> Findings:
    for figures in _fits(digits, ensemble.RandomForestClassifier(N_TREES, n_jobs=-1, random_state=0)):
        yield SCIKIT_LEARN, figures


def _xgboost(digits: Digits, device: str) -> Findings:
    """Its forest mode: one round of parallel trees. A tree scores one class, so classes share the 100."""
    import xgboost

    estimator = xgboost.XGBClassifier(
        n_estimators=1,
        num_parallel_tree=max(N_TREES // len(np.unique(digits.labels)), 1),
        learning_rate=1,
        subsample=1 - 1 / math.e,  # As many distinct rows as a bag has.
        colsample_bynode=digits.rows.shape[1] ** -0.5,
        max_depth=XGBOOST_DEPTH,
        reg_lambda=1e-5,
        device=device,
        random_state=0,
    )
    for figures in _fits(digits, estimator):
        peers.require_device(estimator.get_booster(), device)
        yield XGBOOST, figures


def _sweep(digits: Digits, _: str) -> Findings:
    """Vary the features a split and the trees, with the paper's entropy and majority vote."""
    rows, labels = digits.rows[:SWEEP_ROWS], digits.labels[:SWEEP_ROWS]
    options = {"criterion": "entropy", "voting": "hard", "n_jobs": -1, "random_state": 0}
    for n_features, n_trees in product(SWEEP_FEATURES, SWEEP_TREES):
        point, stored = {"n_features": n_features}, set()
        for device in ("cuda", "cpu"):
            forest = RandomForestClassifier(n_trees, max_features=n_features, device=device, **options)
            *_, (point[device], _) = _timed(partial(forest.fit, rows, labels))
            stored.add(_stored(forest))
        yield f"{n_features} features, {n_trees} trees", point | {"is_wrong": len(stored) > 1}


LIBRARIES = {OURS: _ours, SWEEP: _sweep, SCIKIT_LEARN: _scikit_learn, XGBOOST: _xgboost}


def main(card: Card, library: str, folder: str, result_file: str) -> None:
    """Rewrite `result` after every fit, so that running out of time loses only the repeats."""
    digits, result = load(Path(folder)), Path(result_file)
    digits = replace(digits, rows=digits.rows[:ALL_ROWS], labels=digits.labels[:ALL_ROWS])
    record: dict[str, Any] = {"n_rows": len(digits.rows), "figures": {}}
    for name, figures in LIBRARIES[library](digits, card.peer_device):
        print(name, figures, flush=True)
        record["figures"][name] = figures
        result.with_suffix(".new").write_text(json.dumps(record))
        result.with_suffix(".new").replace(result)


if __name__ == "__main__":
    main(Card(), *sys.argv[1:])
