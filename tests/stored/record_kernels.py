"""Stores a model that is tuned to each kernel. It runs on release 0.1.0, which had other names for them.

python tests/stored/record_kernels.py tests/stored/kernels-0.1.0.npz
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import quickwood as qw


def pretend_hardware(monkeypatch):
    """What a tuner found holds only on the same CPU, target and number of cores."""
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "recorded")
    monkeypatch.setenv("QUICKWOOD_ISA", "avx2")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def recorded():
    from sklearn.ensemble import RandomForestRegressor

    from quickwood.cpu.planner import ENGINES, kernel_name
    from quickwood.model import retuned

    rows = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    source = RandomForestRegressor(n_estimators=2, max_depth=3, random_state=0).fit(rows, rows.sum(axis=1))
    model, arrays = qw.compile(source), {}
    for name in filter(lambda name: ":" in name, map(kernel_name, ENGINES)):
        for how, pinned in (
            ("asked", qw.compile(source, engine=name)),
            ("tuned", retuned(model, {"engine": name})),
        ):
            with tempfile.TemporaryDirectory() as folder:
                pinned.save(path := Path(folder, "model.qwf"))
                arrays[f"{name}/{how}.qwf"] = np.fromfile(path, np.uint8)
            arrays[f"{name}/{how}.pickle"] = np.frombuffer(pickle.dumps(pinned), np.uint8)
    return arrays | {"rows": rows, "scores": model.predict(rows)}


if __name__ == "__main__":
    pretend_hardware(pytest.MonkeyPatch())
    np.savez_compressed(sys.argv[1], **recorded())
