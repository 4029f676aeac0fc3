"""Real models for hardware, and a way to play words through a simulator."""

from functools import cache

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import datasets, ensemble

from quickwood.fpga import bench
from quickwood.fpga.vectors import edge_words
from quickwood.train import CompactForestClassifier
from tests.system_tools import require_tool
from tests.tables.trained import on_people, people

SIMULATORS = {"verilog": "iverilog", "vhdl": "ghdl", "hls": "g++"}
TARGETS = [
    ("unrolled", "verilog"),
    ("unrolled", "vhdl"),
    ("unrolled", "hls"),
    ("engines", "verilog"),
    ("engines", "hls"),
    ("pipeline", "verilog"),
]
CLOCKED = [target for target in TARGETS if target[1] != "hls"]
LOADED = [target for target in TARGETS if target[0] != "unrolled"]


def on_each(targets):
    cases = [pytest.param(*it, marks=pytest.mark.extended if it[1] == "hls" else ()) for it in targets]
    return pytest.mark.parametrize(("architecture", "language"), cases)


@cache
def trained(name):
    """Return a fitted estimator and rows for it."""
    if name.endswith("people"):  # Categories and missing values.
        return on_people(name.removesuffix("-people"))[0], people(120, seed=3)
    X, y = (datasets.load_wine if name.endswith("wine") else datasets.load_breast_cancer)(return_X_y=True)
    X = X[:, :13].astype(np.float32)
    quiet = {"n_jobs": 1, "verbose": -1}
    estimator = {
        "xgboost-cancer": xgboost.XGBClassifier(n_estimators=12, max_depth=4, n_jobs=1),
        "xgboost-wine": xgboost.XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1),
        "forest-wine": ensemble.RandomForestClassifier(6, random_state=0),
        "boosting-cancer": ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
        "linear-cancer": lightgbm.LGBMClassifier(n_estimators=4, num_leaves=6, linear_tree=True, **quiet),
        "compact-cancer": CompactForestClassifier(max_depth=3, random_state=0),
    }[name]
    return estimator.fit(X, y), X


def script_for(design):
    return bench.Script(design._hardware.streams).load(design._program.image or b"")


def send(script, design, n_rows, seed=0):
    """Add a packet of rows that lie on thresholds, and return the bytes that the twin gives for it."""
    streams, words = design._hardware.streams, edge_words(design._twin, n_rows, seed)
    results = streams.pack_scores(design._twin.sums_of(words))
    script.send(streams.pack(words), results)
    return results


def play(design, language, script, stalls=False):
    require_tool(SIMULATORS[language])
    return bench.play(design._hardware, language, script, stalls)


def assert_matches_twin(design, language, n_rows=120, stalls=True):
    script = script_for(design)
    expected = send(script, design, n_rows)
    trace = play(design, language, script.wait(), stalls)
    assert trace.results == expected
    assert trace.verdict.startswith("PASS")
