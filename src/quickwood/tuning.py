"""`quickwood.tune`: measure a model's settings on the user's rows, and keep the fastest.

The search takes one group of settings at a time. Candidates take turns, so that a noisy machine slows them
alike, and each keeps its best time. No setting changes a result.
"""

import math
import shutil
import sys
import time
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

from quickwood.compiler import compile
from quickwood.cpu.capacity import core_cache_bytes
from quickwood.cpu.planner import CYCLES_PER_MICROSECOND, kernel_name
from quickwood.errors import DeviceError, InputError, ModelError, OptionError
from quickwood.forest.rows import is_resident
from quickwood.model import Model, cpu_plan_of, ensemble_of, options_of, retuned, wait_for
from quickwood.pipeline import split_steps, with_steps
from quickwood.system.threads import granted_cores
from quickwood.tuning_space import Options, Space, Trial, describe

MOST_CALLS = 64  # Small batches cycle through different rows, as real ones do.
MOST_ROUNDS = 25
OUTCLASSED = 2.0  # A candidate this many times slower than the best takes no more turns.
NOISE = 1.03  # The settings in hand are kept unless others are this much faster.
BUILDING_SHARE = 0.75  # Of a stage's time. The rest is kept for taking turns.


def tune(
    source: object,
    X: Any,
    batch_size: int | None = None,
    seconds: float = 30,
    *,
    cores: int | None = None,
    cache_bytes: int | None = None,
) -> Model:
    """Return the fastest model for calls of `batch_size` rows like those of `X` (None: all of `X`).

    `source` is anything that `compile` takes. Pass a `Model` to tune on its device, within its engine and
    threads, and around its `Bolt` settings. The search ends after about `seconds`. It uses at most `cores`,
    and first tries Bolt tables that fit in `cache_bytes`; both are detected by default. What it finds is
    pickled and saved with the model, and dropped on other hardware.
    """
    return Search(source, X, batch_size, seconds, cores, cache_bytes).run()


class Search:
    """After `run`, `trials` holds every candidate, the default first, and `winner` is one of them."""

    def __init__(
        self,
        source: object,
        X: Any,
        batch_size: int | None,
        seconds: float,
        cores: int | None,
        cache_bytes: int | None,
    ) -> None:
        _check_limits(seconds, cores, cache_bytes)
        self._deadline, self._calls = time.perf_counter() + seconds, _calls(X, batch_size)
        self._n_rows: int = len(self._calls[0]) if isinstance(X, list | tuple) else self._calls[0].shape[0]
        self._steps, model = split_steps(source if isinstance(source, Model) else compile(source))
        if self._steps:  # No setting changes their time.
            self._calls = [self._steps.transform(rows, model.n_features_in_)[0] for rows in self._calls]
        asked = options_of(model)
        threads = asked["threads"] or granted_cores()
        most = min(threads, int(cores or threads))
        forest = ensemble_of(model)
        self.space = Space(forest, asked, most, int(cache_bytes or core_cache_bytes()))
        self.trials, self._stages = self.space.trials, self.space.stages(is_resident(X))
        self.winner = Trial({"threads": most} if most < threads and asked["device"] == "cpu" else {})
        self._best = retuned(model, self.winner.options)

    def run(self) -> Model:
        try:
            self._announce(self.winner)
            self.winner.seconds = _warm_time(self._best, self._calls) / len(self._calls)
            for number, variations in enumerate(self._stages, 1):
                now = time.perf_counter()
                # Earlier stages matter more, and pass on the time that they leave.
                share = 1.0 if number == len(self._stages) else 0.6
                self._race(variations(self.winner.options), now, share * (self._deadline - now))
        finally:
            _show_progress("")
        return with_steps(self._steps, self._best)

    def _race(self, rivals: Iterator[Options], start: float, seconds: float) -> None:
        """Keep the settings in hand, unless a rival is clearly faster."""
        entrants = [(self.winner, self._best)]
        for trial in map(Trial, rivals):
            self._announce(trial)
            if model := self._enter(trial, start + BUILDING_SHARE * seconds):
                entrants.append((trial, model))
        times, n_calls = [trial.seconds or 0.0 for trial, _ in entrants], len(self._calls)
        for _ in range(MOST_ROUNDS * (len(entrants) > 1)):
            for index, (trial, model) in enumerate(entrants):
                has_time = time.perf_counter() + n_calls * times[index] < start + seconds
                if has_time and times[index] < OUTCLASSED * min(times):
                    trial.seconds = times[index] = min(times[index], _time(model, self._calls) / n_calls)
        if NOISE * min(times) < times[0]:
            self.winner, self._best = entrants[times.index(min(times))]

    def _enter(self, trial: Trial, deadline: float) -> Model | None:
        """Build a candidate and time it once, or note why not."""
        trial.skipped = "too little time was left"
        if time.perf_counter() + self.space.build_seconds(trial.options) > deadline:
            return None
        try:
            model = retuned(self._best, trial.options)
            _require_pinned_kernel(model, trial.options.get("engine"))
            if time.perf_counter() + self._expected_seconds(model) > deadline:
                return None
            trial.seconds, trial.skipped = _warm_time(model, self._calls) / len(self._calls), None
        except (ModelError, DeviceError) as error:  # It cannot take the forest, or its chunks do not fit.
            trial.skipped = str(error)
            return None
        return model

    def _expected_seconds(self, model: Model) -> float:
        """Return the planner's guess at a first timing, which cannot be cut short once it has begun."""
        if (plan := cpu_plan_of(model)) is None:
            return 0.0
        choice = plan.choose(self._n_rows)
        threads = max(min(plan.threads, self._n_rows // plan.least_rows_per_thread(choice)), 1)
        cycles = (len(self._calls) + 1) * float(choice.cost.cycles(self._n_rows)) / threads
        return cycles / (1e6 * CYCLES_PER_MICROSECOND)

    def _announce(self, trial: Trial) -> None:
        self.trials.append(trial)
        left = max(self._deadline - time.perf_counter(), 0)
        _show_progress(f"tuning, at most {left:.0f} s left: {describe(trial.options)}")


def _require_pinned_kernel(model: Model, engine: object) -> None:
    """The planner replaces a pinned kernel that cannot take the forest, and the time would be another's."""
    plan, is_pinned = cpu_plan_of(model), isinstance(engine, str) and ":" in engine
    if plan and is_pinned and all(kernel_name(choice.engine) != engine for choice in plan.choices):
        raise ModelError("it cannot take this forest")


def _show_progress(text: str) -> None:
    """Rewrite one line of a terminal."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True
        )


def _check_limits(seconds: Any, cores: Any, cache_bytes: Any) -> None:
    if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise OptionError(f"seconds must be a positive number, not {seconds!r}")
    for name, value in (("cores", cores), ("cache_bytes", cache_bytes)):
        if value is not None and (not isinstance(value, Integral) or int(value) < 1):
            raise OptionError(f"{name} must be a positive whole number or None, not {value!r}")


def _calls(X: Any, batch_size: int | None) -> list[Any]:
    shape: Any = getattr(X, "shape", None) or ((len(X), None) if isinstance(X, list | tuple) else ())
    if len(shape) != 2 or not shape[0]:
        raise InputError("tune needs a batch of sample rows; for single rows pass batch_size=1")
    if batch_size is None:
        return [X]
    if not isinstance(batch_size, Integral) or not 1 <= batch_size <= shape[0]:
        raise OptionError(f"batch_size must be from 1 to the {shape[0]:,} rows of X, not {batch_size!r}")
    rows = X.tocsr() if hasattr(X, "tocsr") else X
    return [
        rows[first : first + batch_size]
        for first in range(0, shape[0] - batch_size + 1, batch_size)[:MOST_CALLS]
    ]


def _warm_time(model: Model, calls: list[Any]) -> float:
    _time(model, calls[:1])  # The first call builds the kernel.
    return _time(model, calls)


def _time(model: Model, calls: list[Any]) -> float:
    began = time.perf_counter()
    for rows in calls:
        result = model.predict_raw(rows)
    wait_for(model, result)
    return time.perf_counter() - began
