"""What is measured."""

from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

import quickwood as qw
from benchmarks.explain.contenders import contenders_for
from benchmarks.portability.subjects import Subjects
from benchmarks.results import Results
from benchmarks.timing import best_seconds

WORKLOADS = ("xgb-500x6", "lgb-500x31", "rf-30x12")
N_ROUNDS, SLOW_SECONDS = 3, 15  # A contender that takes longer runs once.
N_CALLS = 20


def batches(subjects: Subjects) -> Results:
    races = {}
    for name in WORKLOADS:
        contenders, runs = contenders_for(subjects.trained(name)), {}
        for _ in range(N_ROUNDS):
            for contender, run in contenders.items():
                if contender not in runs or runs[contender][0]["seconds"] < SLOW_SECONDS:
                    runs.setdefault(contender, []).append(run())
        races[name] = {
            contender: {
                "seconds": min(run["seconds"] for run in own),
                "difference": float(np.abs(own[0]["values"] - runs["quickwood"][0]["values"]).max()),
            }
            for contender, own in runs.items()
        }
    return {"versions": {name: version(name) for name in ("shap", "woodelf-explainer")}, "races": races}


def once_warm(subjects: Subjects) -> Results:
    import shap

    trained = subjects.trained(WORKLOADS[0])
    model, rows = qw.compile(trained.estimator, threads=1), trained.rows
    plain = shap.TreeExplainer(trained.estimator)
    cases = {
        "One row a call": (
            lambda X: model.explain(X).values,
            lambda X: plain.shap_values(X, check_additivity=False),
            trained.one_row_calls()[:N_CALLS],
        ),
        "Interactions": (
            lambda X: model.explain(X, interactions=True).values,
            plain.shap_interaction_values,
            [rows[:16]],
        ),
    }
    races = {}
    with threadpool_limits(1):
        for name, (ours, theirs, calls) in cases.items():
            best = best_seconds({"quickwood": ours, "shap": theirs}, calls, seconds=3)
            races[name] = {
                contender: seconds / sum(map(len, calls)) * 1e6 for contender, seconds in best.items()
            }
            races[name]["difference"] = float(np.abs(ours(calls[0]) - theirs(calls[0])).max())
    return races
