"""`quickwood.tune`: measure a model's settings on the user's rows, and keep the fastest.

The search takes one group of settings at a time. Candidates take turns, so that a noisy machine slows them
alike, and each keeps its best time. No setting changes a result.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

from quickwood.cpu.caches import host_core
from quickwood.cpu.costs import CYCLES_PER_MICROSECOND
from quickwood.errors import DeviceError, InputError, ModelError, OptionError, option
from quickwood.forest.rows import is_resident
from quickwood.model import Model, split_steps
from quickwood.model.pipeline import Steps
from quickwood.model.saving import stored_changes
from quickwood.model.settings import Changes, positive_whole
from quickwood.model.variants import retuned
from quickwood.system.progress import status_line
from quickwood.system.reports import Part, Report, Table, duration
from quickwood.system.threads import granted_cores
from quickwood.tools.reading import count_rows, file_of
from quickwood.tools.sources import model_of
from quickwood.tools.timed_rows import TimedModel, default_rows
from quickwood.tools.timing import take_turns
from quickwood.tools.tuning_space import Space, Trial

MOST_CALLS = 64  # Small batches cycle through different rows, as real ones do.
MOST_ROUNDS = 25
NOISE = 1.03  # The settings in hand are kept unless others are this much faster.
STAGE_SHARE = 0.6  # Of the time left. Earlier stages matter more, and pass on the time that they leave.
BUILDING_SHARE = 0.75  # Of a stage's time. The rest is kept for taking turns.


def tune(
    source: object,
    X: Any = None,
    batch_size: int | None = None,
    seconds: float = 30,
    *,
    cores: int | None = None,
    cache_bytes: int | None = None,
) -> Model:
    """Time a model's settings on sample rows, and return the fastest model. No setting changes a result.

    On the CPU it tries, in turn: engines and each of their kernels; Bolt's cluster thresholds; dictionary and
    table parts of the fastest Bolt, if a perfect split could win; thread counts. It never turns spinning on.
    On a GPU it tries kernels, the shape of a block, chunk sizes and streams. The defaults stay unless
    something is 3% faster. What it finds is pickled and saved with the model, and dropped on other hardware.

    Args:
        source: Anything that `quickwood.compile` takes. A `Model` is tuned on its device, and within its
            `engine` and `threads`. Given `Bolt` settings, it tries thresholds within 2 of theirs, and
            half and twice their parts.
        X: A batch of sample rows, or the path of a CSV, ARFF or Parquet file. None: rows made
            from the model's thresholds.
        batch_size: The rows in each call. None: all of a batch, or else about 10,000.
        seconds: About when to stop. The default settings are always built and timed. A candidate that is
            expected to take longer than the time left is skipped.
        cores: The most threads to try. None: this machine's cores.
        cache_bytes: Bolt tables that fit in this are tried first. None: the largest cache of one core.
    """
    return Search(source, X, batch_size, seconds, cores, cache_bytes).run()


@dataclass(frozen=True, repr=False)
class TuningReport(Report):
    batch_size: int
    cores: int
    cache_bytes: int
    trials: list[Trial]  # The default is first.
    winner: Trial
    plan: str

    def to_dict(self) -> dict[str, Any]:
        def plain(trial: Trial) -> dict[str, Any]:
            return {
                "options": stored_changes(trial.changes),
                "seconds": trial.seconds,
                "skipped": trial.skipped,
            }

        return super().to_dict() | {"trials": list(map(plain, self.trials)), "winner": plain(self.winner)}

    def _parts(self) -> Iterable[Part]:
        default = self.trials[0].seconds or 0.0
        rows = [
            (it, duration(it.seconds), f"{default / it.seconds:.2f}x", "")
            if it.seconds
            else (it, "", "", "skipped: " + (it.skipped or ""))
            for it in self.trials
        ]
        yield f"batch size: {self.batch_size:,}; cores: {self.cores}; cache: {self.cache_bytes:,} bytes"
        yield Table(("settings", "a call", "speed", ""), rows, numeric=(1, 2))
        yield from ("", f"Winner: {self.winner}")


class Search:
    def __init__(
        self,
        source: object,
        X: Any,
        batch_size: int | None,
        seconds: Any,
        cores: int | None,
        cache_bytes: int | None,
    ) -> None:
        if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
            raise OptionError(option("seconds") + f" must be a positive number, not {seconds!r}")
        cores = None if cores is None else positive_whole("cores", cores)
        cache_bytes = host_core().l2 if cache_bytes is None else positive_whole("cache_bytes", cache_bytes)
        self._deadline, self._given = time.perf_counter() + float(seconds), model_of(source, {})
        model = self._given
        if X is None or file_of(X):
            usual = default_rows(model.forest)
            batch_size = usual if batch_size is None else positive_whole("batch_size", batch_size)
            timed = TimedModel(model, X, max(batch_size, usual))
            model, X = timed.model, timed.rows
        self._calls = _calls(X, batch_size, model.steps)
        self._n_rows = count_rows(self._calls[0], model.steps)
        steps, model = split_steps(model)
        if steps:  # No setting changes their time, which would only hide the differences.
            self._calls = [steps.transform(rows, model.n_features_in_)[0] for rows in self._calls]
        threads = model.settings.threads or granted_cores()
        most = min(threads, cores or threads)
        self._space = Space(model.forest, model.settings, most, cache_bytes)
        self._stages = self._space.stages(is_resident(X))
        self._winner = Trial(
            Changes(threads=most if most < threads and model.settings.device == "cpu" else None)
        )
        self._best = retuned(model, self._winner.changes)

    def run(self) -> Model:
        with status_line() as show:

            def announce(trial: Trial) -> None:
                self._space.trials.append(trial)
                show(f"tuning, at most {max(self._deadline - time.perf_counter(), 0):.0f} s left: {trial}")

            announce(self._winner)
            self._winner.seconds = self._first_time(self._best)
            for stage in self._stages:
                share = 1.0 if stage is self._stages[-1] else STAGE_SHARE
                self._race(
                    stage(self._winner.changes), share * (self._deadline - time.perf_counter()), announce
                )
        given = self._given
        is_as_timed = given.forest is self._best.forest and not given.steps
        return self._best if is_as_timed else retuned(given, self._winner.changes)

    def report(self) -> TuningReport:
        """Describe a search that has run."""
        space = self._space
        return TuningReport(
            self._n_rows,
            space.most_threads,
            space.cache_bytes,
            space.trials,
            self._winner,
            str(self._best.plan),
        )

    def _race(self, rivals: Iterator[Changes], seconds: float, announce: Callable[[Trial], None]) -> None:
        """Keep the settings in hand, unless a rival is clearly faster."""
        start, models = time.perf_counter(), {self._winner: self._best}
        for trial in map(Trial, rivals):
            announce(trial)
            if model := self._enter(trial, start + BUILDING_SHARE * seconds):
                models[trial] = model
        if len(models) == 1:
            return
        best = take_turns(
            {trial: partial(_time, model, self._calls) for trial, model in models.items()},
            start + seconds - time.perf_counter(),
            least_rounds=0,
            most_rounds=MOST_ROUNDS,
            rivals=models,
            known={trial: (trial.seconds or 0.0) * len(self._calls) for trial in models},
        )
        for trial, least in best.items():
            trial.seconds = least / len(self._calls)
        fastest = min(best, key=best.__getitem__)
        if NOISE * best[fastest] < best[self._winner]:
            self._winner, self._best = fastest, models[fastest]

    def _enter(self, trial: Trial, deadline: float) -> Model | None:
        """Build a candidate and time it once, or note why not."""
        trial.skipped = "too little time was left"
        if time.perf_counter() + self._space.build_seconds(trial.changes) > deadline:
            return None
        try:
            model = retuned(self._best, trial.changes)
            _require_pinned_kernel(model)
            if time.perf_counter() + self._expected_seconds(model) > deadline:
                return None
            trial.seconds, trial.skipped = self._first_time(model), None
        except (ModelError, DeviceError) as error:  # It cannot take the forest, or its chunks do not fit.
            trial.skipped = error.message
            return None
        return model

    def _first_time(self, model: Model) -> float:
        _time(model, self._calls[:1])  # The first call builds the kernel.
        return _time(model, self._calls) / len(self._calls)

    def _expected_seconds(self, model: Model) -> float:
        """Return the planner's guess at a first timing, which cannot be cut short once it has begun."""
        if (plan := model.backend.cpu_plan) is None:
            return 0.0
        choice = plan.choose(self._n_rows)
        threads = max(min(plan.threads, self._n_rows // plan.least_rows_per_thread(choice)), 1)
        cycles = (len(self._calls) + 1) * float(choice.cost.cycles(self._n_rows)) / threads
        return cycles / (1e6 * CYCLES_PER_MICROSECOND)


def _require_pinned_kernel(model: Model) -> None:
    """The time would be that of the kernels that stand in."""
    if (plan := model.backend.cpu_plan) and plan.lacks_pinned_kernel:
        raise ModelError("it cannot take this forest")


def _calls(X: Any, batch_size: int | None, steps: Steps | None) -> list[Any]:
    try:
        n_rows = count_rows(X, steps)
    except InputError:
        n_rows = 0
    if not n_rows:
        raise InputError("tune needs a batch of sample rows; for single rows pass " + option("batch_size", 1))
    if batch_size is None:
        return [X]
    if not isinstance(batch_size, Integral) or not 1 <= batch_size <= n_rows:
        raise OptionError(
            option("batch_size") + f" must be from 1 to the {n_rows:,} rows of X, not {batch_size!r}"
        )
    rows = X.tocsr() if hasattr(X, "tocsr") else X
    return [
        rows[first : first + batch_size]
        for first in range(0, n_rows - batch_size + 1, batch_size)[:MOST_CALLS]
    ]


def _time(model: Model, calls: list[Any]) -> float:
    began = time.perf_counter()
    for rows in calls:
        result = model.predict_raw(rows)
    model.backend.wait_for(result)
    return time.perf_counter() - began
