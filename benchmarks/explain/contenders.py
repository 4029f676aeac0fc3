"""Each contender explains a batch in a process of its own, and is timed from its model to its values."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import quickwood as qw
from benchmarks.processes import Figures, in_fresh_process
from benchmarks.workloads import Trained

FIND_PYTHON = Path(__file__).parents[2] / ".ci/find-python"
N_CHECKED = 200
NEWER_XGBOOST = """
import sys, time, numpy, xgboost
booster, rows = xgboost.Booster({"nthread": 1}, model_file="model.ubj"), numpy.load("rows.npy")
began = time.perf_counter()
values = booster.predict(xgboost.DMatrix(rows, nthread=1), pred_contribs=True)
numpy.savez("result", seconds=time.perf_counter() - began, values=values[:, :-1])
"""


def _quickwood(trained: Trained) -> Callable[[], Any]:
    return lambda: qw.compile(trained.estimator, threads=1).explain(trained.rows).values


def _shap(trained: Trained) -> Callable[[], Any]:
    import shap

    return lambda: shap.TreeExplainer(trained.estimator).shap_values(trained.rows, check_additivity=False)


def _woodelf(trained: Trained) -> Callable[[], Any]:
    from woodelf import WoodelfExplainer

    frame = pd.DataFrame(trained.rows).add_prefix("f")
    return lambda: WoodelfExplainer(trained.estimator).shap_values(frame, verbose=False)


def _library(trained: Trained) -> Callable[[], Any]:
    import xgboost

    if trained.workload.library == "LightGBM":
        return lambda: trained.booster.predict(trained.rows, pred_contrib=True, num_threads=1)[:, :-1]
    return lambda: trained.booster.predict(xgboost.DMatrix(trained.rows, nthread=1), pred_contribs=True)[
        :, :-1
    ]


def _timed(prepare: Callable[[Trained], Callable[[], Any]], trained: Trained) -> Figures:
    explain, _, _ = prepare(trained), trained.estimator, trained.rows
    with threadpool_limits(1):
        began = time.perf_counter()
        values = explain()
        return {"seconds": time.perf_counter() - began, "values": np.asarray(values[:N_CHECKED])}


def _newer_xgboost(python: Path, trained: Trained) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        trained.booster.save_model(Path(folder, "model.ubj"))
        np.save(Path(folder, "rows.npy"), trained.rows)
        subprocess.run([python, "-c", NEWER_XGBOOST], cwd=folder, check=True)
        result = np.load(Path(folder, "result.npz"))
        return {"seconds": float(result["seconds"]), "values": result["values"][:N_CHECKED]}


def _newer_python(cache: Path) -> Path:
    """XGBoost 3.3 needs Python 3.12 or later."""
    python = cache / "newer-xgboost/bin/python"
    if not python.exists():
        base = subprocess.check_output([FIND_PYTHON, "3.13"], text=True).strip()
        subprocess.run([base, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "xgboost-cpu>=3.3"], check=True)
    return python


def contenders_for(trained: Trained) -> dict[str, Callable[[], Figures]]:
    library, ways = trained.workload.library, {"quickwood": _quickwood, "shap": _shap}
    if library != "scikit-learn":  # Woodelf gives one output, and this forest has ten.
        ways |= {library: _library, "Woodelf": _woodelf}
    named = {name: partial(in_fresh_process, _timed, way, trained) for name, way in ways.items()}
    if library == "XGBoost":
        python = _newer_python(trained.cache)
        version = subprocess.check_output(
            [python, "-c", "import xgboost; print(xgboost.__version__)"], text=True
        )
        named[f"XGBoost {version.strip()}"] = partial(_newer_xgboost, python, trained)
    return named
