"""The race against Woodelf with a background, from 100 to 100,000 rows of it."""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import quickwood as qw
from benchmarks.explain.contenders import N_CHECKED
from benchmarks.portability.subjects import Subjects
from benchmarks.processes import Figures, in_fresh_process
from benchmarks.results import Results
from benchmarks.workloads import Trained

WORKLOADS = ("xgb-500x6", "lgb-500x31")
SIZES = (100, 1_000, 10_000, 100_000)
TOLERANCE = 1e-4  # XGBoost's leaves are float32.
N_ONE_ROW_CALLS = 5


def race(subjects: Subjects) -> Results:
    races: Results = {}
    for name in WORKLOADS:
        trained = subjects.trained(name)
        for size in SIZES:
            ours, theirs = (in_fresh_process(measure, trained, size) for measure in (_quickwood, _woodelf))
            difference = float(np.abs(ours.pop("values") - theirs.pop("values")).max())
            if not difference < TOLERANCE:
                raise SystemExit(f"{name}, {size:,} background rows: the values differ by {difference:.0e}")
            races.setdefault(name, {})[str(size)] = ours | theirs | {"difference": difference}
    return {"versions": {"woodelf-explainer": version("woodelf-explainer")}, "races": races}


def _background(rows: np.ndarray, size: int) -> np.ndarray:
    """The data sets are too small, so each row takes each of its values from one of two of the batch's."""
    random = np.random.default_rng(0)
    first, second = rows[random.integers(len(rows), size=(2, size))]
    return np.where(random.random(first.shape) < 0.5, first, second)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def _quickwood(trained: Trained, size: int) -> Figures:
    estimator, rows, background = trained.estimator, trained.rows, _background(trained.rows, size)
    with threadpool_limits(1):
        compiling, model = _timed(partial(qw.compile, estimator, threads=1))
        explain = partial(model.explain, background=background)
        first, found = _timed(partial(explain, rows))
        return {
            "first_seconds": compiling + first,
            "later_seconds": _timed(partial(explain, rows))[0],
            "one_row_seconds": min(_timed(partial(explain, row))[0] for row in rows[:N_ONE_ROW_CALLS]),
            "values": found.values[:N_CHECKED],
        }


def _woodelf(trained: Trained, size: int) -> Figures:
    from woodelf import WoodelfExplainer

    # Given float32 rows, it misplaces some that lie beside LightGBM's thresholds.
    estimator, dtype = trained.estimator, np.float64 if trained.workload.library == "LightGBM" else np.float32
    rows, background = (
        pd.DataFrame(it, dtype=dtype).add_prefix("f")
        for it in (trained.rows, _background(trained.rows, size))
    )
    with threadpool_limits(1):
        seconds, values = _timed(
            lambda: WoodelfExplainer(estimator, background).shap_values(rows, verbose=False)
        )
    return {"woodelf_seconds": seconds, "values": np.asarray(values[:N_CHECKED])}
