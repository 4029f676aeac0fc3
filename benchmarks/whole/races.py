"""Each contender gives probabilities from raw rows, on one thread, and they take turns."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import quickwood as qw
from benchmarks.results import Results
from benchmarks.timing import best_seconds
from benchmarks.whole import onnx_peer
from benchmarks.whole.models import Whole, forests_of, source_of

FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "pandas": lambda frame: frame,
    "pandas, objects": lambda frame: frame.astype(
        dict.fromkeys(frame.select_dtypes(exclude="number"), object)
    ),
    "Polars": pl.from_pandas,
    "Arrow": partial(pa.Table.from_pandas, preserve_index=False),
}
N_RECORDS, N_SLOW_RECORDS = 500, 10  # scikit-learn takes milliseconds for each.
SECONDS = 8.0

Entry = tuple[Callable[[Any], Any], Sequence[Any]]  # A function, and what it is called with in one pass.


def frames(models: list[Whole]) -> Results:
    results = {}
    for whole in models:
        rows, model = whole.rows, qw.compile(whole.source, threads=1)
        entries = {form: (model.predict_proba, [convert(rows)]) for form, convert in FORMS.items()}
        entries["scikit-learn"] = whole.predict_proba, [rows]
        entries["onnxruntime"] = onnx_peer.load(whole), [onnx_peer.feed_of(rows)]
        results[whole.name] = _race(entries, whole.predict_proba(rows), _bare(whole, lambda table: [table]))
    return results


def records(models: list[Whole]) -> Results:
    results = {}
    for whole in models:
        rows, model = whole.rows[:N_RECORDS], qw.compile(whole.source, threads=1)
        singles = [rows[at : at + 1] for at in range(N_RECORDS)]
        entries = {form: (model.predict_proba, [*map(convert, singles)]) for form, convert in FORMS.items()}
        entries["dict"] = model.predict_proba, rows.to_dict("records")
        entries["scikit-learn"] = whole.predict_proba, singles[:N_SLOW_RECORDS]
        entries["onnxruntime"] = onnx_peer.load(whole), [*map(onnx_peer.feed_of, singles)]
        bare = _bare(whole, lambda table: list(table[:N_RECORDS]))
        results[whole.name] = _race(entries, whole.predict_proba(rows), bare)
    return results


def _bare(whole: Whole, calls_of: Callable[[np.ndarray], list[np.ndarray]]) -> list[Entry]:
    """Return each forest by itself, on arrays of what its steps give."""
    entries: list[Entry] = []
    for pipeline, forest in zip(whole.pipelines, forests_of(whole.pipelines), strict=True):
        table = pipeline[:-1].transform(whole.rows)
        if hasattr(table, "toarray"):  # To XGBoost, what a sparse matrix lacks is missing.
            table = np.where(table.toarray() == 0, np.nan, table.toarray())
        entries.append((qw.compile(forest, threads=1).predict_proba, calls_of(table.astype(np.float32))))
    return entries


def _race(entries: dict[str, Entry], expected: np.ndarray, bare: list[Entry]) -> Results:
    """Return nanoseconds a row, and the largest difference from scikit-learn's probabilities."""

    def answers(entry: Entry) -> np.ndarray:
        return np.vstack([*map(entry[0], entry[1])])

    def one_pass(own: list[Entry], _: None) -> None:
        for predict, calls in own:
            for rows in calls:
                predict(rows)

    found, n_bare = {name: answers(entry) for name, entry in entries.items()}, len(answers(bare[0]))
    passes = {name: partial(one_pass, [entry]) for name, entry in entries.items()}
    best = best_seconds(passes | {"bare": partial(one_pass, bare)}, [None], seconds=SECONDS)
    return {"bare": {"ns": 1e9 * best["bare"] / n_bare}} | {
        name: {"ns": 1e9 * best[name] / len(own), "difference": float(abs(own - expected[: len(own)]).max())}
        for name, own in found.items()
    }


def compiling(models: list[Whole]) -> Results:
    return {
        whole.name: {kind: min(_cold_start(whole, kind) for _ in range(3)) for kind in ("whole", "bare")}
        for whole in models
    }


def _cold_start(whole: Whole, kind: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        whole.rows[:1].to_pickle(row := Path(folder, "row.pkl"))
        command = [sys.executable, "-m", __name__, str(whole.file), str(row), kind]
        return float(subprocess.check_output(command, env=os.environ | {"QUICKWOOD_CACHE_DIR": folder}))


def _time_to_first_prediction(file: str, row_file: str, kind: str) -> float:
    pipelines, row = pd.read_pickle(file), pd.read_pickle(row_file)
    jobs = [(source_of(pipelines), row.iloc[0].to_dict())]
    if kind == "bare":
        forests = forests_of(pipelines)
        jobs = [(forest, np.zeros(forest.n_features_in_)) for forest in forests]
    began = time.perf_counter()
    for source, given in jobs:
        qw.compile(source, threads=1).predict_proba(given)
    return time.perf_counter() - began


if __name__ == "__main__":
    print(_time_to_first_prediction(*sys.argv[1:]))
