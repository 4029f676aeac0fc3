"""Compile a model in several ways, check each bit for bit, and time them against each other."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import quickwood as qw
from benchmarks.agreement import differ_in_bits
from benchmarks.bolt import forests
from benchmarks.timing import best_seconds
from benchmarks.workloads import ONE_ROW_CALLS

BOLT, INTERLEAVED, AUTO = "Bolt", "Interleaved", "auto"
ONE_ROW, BATCH = "one row", "batch"
SECONDS_EACH = 0.2

Times = dict[str, float]  # Nanoseconds a row, by contender.


@dataclass(frozen=True)
class Subject:
    """A model, the rows to predict, and scikit-learn's probabilities for them."""

    name: str
    source: Any
    rows: np.ndarray
    expected: np.ndarray

    def calls(self, batch_size: int) -> list[np.ndarray]:
        starts = range(0, len(self.rows), batch_size)[:ONE_ROW_CALLS]
        return [self.rows[start : start + batch_size] for start in starts]

    def check(self, contender: str, found: np.ndarray) -> None:
        if n_wrong := differ_in_bits(found, self.expected[: len(found)]).sum():
            raise SystemExit(f"{self.name}: {contender} differs from scikit-learn on {n_wrong:,} rows")

    def compile(self, engine: str | qw.Bolt, threads: int = 1) -> qw.Model:
        return qw.compile(self.source, engine=engine, threads=threads)

    def rivals(self) -> dict[str, qw.Model]:
        return {INTERLEAVED: self.compile("walk:interleaved"), AUTO: self.compile(AUTO)}

    def race(
        self,
        models: dict[str, qw.Model],
        batch_size: int | None = None,
        seconds: float | None = None,
        may_leave: Collection[str] = (),
    ) -> Times:
        """Time calls of `batch_size` rows (None: all). Those in `may_leave` stop early if far behind."""
        calls = self.calls(batch_size or len(self.rows))
        contenders = {name: model.predict_proba for name, model in models.items()}
        for name, predict in contenders.items():
            self.check(name, np.concatenate([predict(rows) for rows in calls]))
        seconds = SECONDS_EACH * len(models) if seconds is None else seconds
        best = best_seconds(contenders, calls, seconds=seconds, peers=may_leave)
        return {name: best[name] / sum(map(len, calls)) * 1e9 for name in models}


def name_of(dataset: str, n_trees: int, depth: int) -> str:
    return f"{dataset} {n_trees}x{depth}"


@dataclass
class Subjects:
    """Where the models come from."""

    data: Path | None
    cache: Path
    _loaded: dict[str, forests.Forests] = field(default_factory=dict, init=False)

    def forest(self, dataset: str, n_trees: int, depth: int) -> Subject:
        trained = self._load(dataset)
        forest = trained.forest(n_trees, depth)
        name = name_of(dataset, n_trees, depth)
        return Subject(name, forest, trained.rows, forest.predict_proba(trained.rows))

    def cascade(self, dataset: str) -> Subject:
        trained = self._load(dataset)
        first, second = layers = trained.estimators["cascade"]
        extended = forests.extended(trained.rows, first)
        expected = np.mean([forest.predict_proba(extended) for forest in second], axis=0)
        return Subject(f"{dataset} cascade", qw.Cascade(layers), trained.rows, expected)

    def _load(self, dataset: str) -> forests.Forests:
        if dataset not in self._loaded:
            self._loaded[dataset] = forests.load(dataset, self.data, self.cache)
        return self._loaded[dataset]
