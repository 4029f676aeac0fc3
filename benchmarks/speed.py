"""The sections that race quickwood against the peers, or against itself, in one process."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal
from unittest import mock

import numpy as np

import quickwood as qw
from benchmarks import builds
from benchmarks.agreement import differ, differ_in_bits
from benchmarks.peers import PEERS, Settings
from benchmarks.timing import Predict, best_seconds
from benchmarks.workloads import Trained
from quickwood.cpu.planner import BANDS
from quickwood.jit.target import AVX2, host_targets

OURS, OURS_AVX2 = "quickwood", "quickwood, AVX2"
ONE_THREAD, TWO_THREADS = "one thread", "two threads"
BATCH_SECONDS, ONE_ROW_SECONDS = 8.0, 4.0
SIZE_SECONDS = 1.0
LARGE_BATCH_REPEATS = 50

# By contender: "ns" a row, and the number of "wrong_rows".
Race = dict[str, dict[str, float]]


def fastest_peer(race: Race) -> str:
    return min((name for name in race if name in PEERS), key=lambda name: race[name]["ns"])


def speed_up(race: Race, ours: str = OURS) -> float:
    return race[fastest_peer(race)]["ns"] / race[ours]["ns"]


@dataclass
class Contest:
    """One workload, with the record of each peer's build."""

    trained: Trained
    records: dict[str, builds.Record]
    _loaded: dict[tuple[Any, ...], Predict] = field(default_factory=dict, init=False)

    @cached_property
    def model(self) -> qw.Model:
        return qw.compile(self.trained.estimator, threads=1)

    @cached_property
    def raw_scores(self) -> np.ndarray:
        return self.trained.raw_scores(self.trained.rows)

    @cached_property
    def outputs(self) -> np.ndarray:
        return self.trained.outputs(self.trained.rows)

    def load_peers(self, calls: Literal["batch", "one-row"]) -> dict[str, Predict]:
        """Return the peers that were built, each with its fastest settings for this kind of call."""
        return {
            name: self._load(name, record["settings"][calls])
            for name, record in self.records.items()
            if "failure" not in record
        }

    def _load(self, name: str, settings: Settings) -> Predict:
        key = name, *settings.items()
        if key not in self._loaded:
            self._loaded[key] = builds.load(PEERS[name], self.trained, settings)
        return self._loaded[key]

    def race(
        self, ours: dict[str, qw.Model], peers: dict[str, Predict], calls: Sequence[Any], seconds: float
    ) -> Race:
        """Check each contender on `calls`, which follow the rows of the batch, and then time it."""
        n_rows = sum(1 if isinstance(rows, dict) else len(rows) for rows in calls)
        contenders = {name: self.trained.public_call(model) for name, model in ours.items()} | peers
        wrong = {}
        for name, predict in contenders.items():
            is_wrong = differ(_gather(predict, calls, n_rows), _repeated(self.outputs, n_rows))
            if name in ours:
                raw_scores = _gather(ours[name].predict_raw, calls, n_rows)
                is_wrong |= differ_in_bits(raw_scores, _repeated(self.raw_scores, n_rows))
            wrong[name] = int(is_wrong.sum())
        best = best_seconds(contenders, calls, seconds=seconds, peers=peers)
        return {name: {"ns": best[name] / n_rows * 1e9, "wrong_rows": wrong[name]} for name in contenders}


def batch(contest: Contest) -> Race:
    ours = {OURS: contest.model}
    if AVX2 in host_targets()[1:]:
        with mock.patch.dict(os.environ, QUICKWOOD_ISA="avx2"):
            ours[OURS_AVX2] = qw.compile(contest.trained.estimator, threads=1)
    return contest.race(ours, contest.load_peers("batch"), contest.trained.batch_calls(), BATCH_SECONDS)


def one_row(contest: Contest) -> Race:
    calls = contest.trained.one_row_calls()
    return contest.race({OURS: contest.model}, contest.load_peers("one-row"), calls, ONE_ROW_SECONDS)


def sizes_to_time(contest: Contest) -> list[int]:
    """Powers of two, and both sides of each size at which the planner changes kernel."""
    for size in (band.stop - 1 for band in BANDS):  # A first call of each size settles the plan.
        contest.model.predict_raw(contest.trained.rows[:size])
    choices = contest.model.backend.cpu_plan.choices
    changes = [later.rows.start for first, later in pairwise(choices) if later.engine != first.engine]
    counts = {2**power for power in range(1, 13)} | {size - before for size in changes for before in (0, 1)}
    return sorted(count for count in counts if 2 <= count <= 2**12)


def calls_of(trained: Trained, size: int) -> list[np.ndarray]:
    return [trained.rows[begin : begin + size] for begin in range(0, max(512, size), size)]


def sizes(contest: Contest) -> dict[int, Race]:
    races = {}
    for size in sizes_to_time(contest):
        peers = contest.load_peers("one-row" if size <= 16 else "batch")
        races[size] = contest.race(
            {OURS: contest.model}, peers, calls_of(contest.trained, size), SIZE_SECONDS
        )
    return races


def labels(contest: Contest) -> dict[str, float]:
    """Return nanoseconds a row, for a batch's probabilities and for its labels."""
    model, rows = contest.model, contest.trained.rows
    if not np.array_equal(
        model.predict_label(rows), model.classes_[model.predict_proba(rows).argmax(axis=1)]
    ):
        raise SystemExit("quickwood's labels are not those of its probabilities")
    contenders = {"probabilities": model.predict_proba, "labels": model.predict_label}
    best = best_seconds(contenders, [rows], seconds=SIZE_SECONDS * 2)
    return {name: seconds / len(rows) * 1e9 for name, seconds in best.items()}


def forms(contest: Contest) -> dict[str, float]:
    """Return nanoseconds a row for each form of the batch."""
    import pandas as pd
    import polars as pl

    rows, predict = contest.trained.rows, contest.trained.public_call(contest.model)
    wide, expected = rows.astype(np.float64), predict(rows)
    names = contest.model.feature_names_in_
    names = [str(at) for at in range(rows.shape[1])] if names is None else names
    given = {"float32": rows, "float64": wide}
    for kind, values in dict(given).items():
        columns = dict(zip(names, np.ascontiguousarray(values.T), strict=True))
        given |= {
            f"pandas {kind}": pd.DataFrame(columns, copy=False),
            f"Polars {kind}": pl.DataFrame(columns),
        }
    if wrong := [name for name, X in given.items() if not np.array_equal(predict(X), expected)]:
        raise SystemExit(f"quickwood's answers depend on the input's form: {', '.join(wrong)}")
    best = best_seconds(
        {name: lambda _, X=X: predict(X) for name, X in given.items()}, [None], seconds=BATCH_SECONDS
    )
    return {name: seconds / len(rows) * 1e9 for name, seconds in best.items()}


def dict_row(contest: Contest) -> Race:
    """No peer takes a dict, so each gets the few lines of Python that its user would write."""
    booster = contest.trained.booster
    features = booster.dump_model(num_iteration=1)["feature_infos"]
    with_text = [name for name in booster.feature_name() if features[name]["values"]]
    categories = dict(zip(with_text, booster.pandas_categorical, strict=True))
    columns = [
        (name, {text: code for code, text in enumerate(categories.get(name, ()))})
        for name in booster.feature_name()
    ]

    def as_dict(values: list[float]) -> dict[str, Any]:
        return {
            name: None if math.isnan(value) else categories[name][int(value)] if codes else value
            for (name, codes), value in zip(columns, values, strict=True)
        }

    def behind_lookup(predict: Predict) -> Predict:
        def predict_dict(row: dict[str, Any]) -> Any:
            values = [codes.get(row[name], math.nan) if codes else row[name] for name, codes in columns]
            return predict(np.array([values], np.float32))

        return predict_dict

    calls = [as_dict(rows[0].tolist()) for rows in contest.trained.one_row_calls()]
    peers = {name: behind_lookup(predict) for name, predict in contest.load_peers("one-row").items()}
    return contest.race({OURS: contest.model}, peers, calls, ONE_ROW_SECONDS)


def threads(contest: Contest) -> Race:
    ours = {ONE_THREAD: contest.model, TWO_THREADS: qw.compile(contest.trained.estimator, threads=2)}
    return contest.race(ours, {}, [np.tile(contest.trained.rows, (LARGE_BATCH_REPEATS, 1))], BATCH_SECONDS)


def _gather(predict: Predict, calls: Sequence[Any], n_rows: int) -> np.ndarray:
    return np.concatenate([np.ravel(predict(rows)) for rows in calls]).reshape(n_rows, -1)


def _repeated(expected: np.ndarray, n_rows: int) -> np.ndarray:
    return expected.reshape(len(expected), -1)[np.arange(n_rows) % len(expected)]
