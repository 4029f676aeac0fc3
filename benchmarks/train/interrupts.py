"""How soon Ctrl-C ends a fit of 3 million rows, in any of its phases.

Each fit runs once under a timer, whose signal Python handles exactly when it would handle Ctrl-C. The longest
wait for that handler covers every moment of the fit. Then real interrupts, at even steps through the fit, add
the time that it takes to stop the threads.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType

import numpy as np
import pandas as pd

from benchmarks.processes import Figures
from quickwood.train import (
    CompactForestClassifier,
    DeepForestClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

N_ROWS, N_FEATURES, N_INTERRUPTS = 3_000_000, 10, 5
TICK_SECONDS, IDLE_SECONDS = 0.01, 0.3


def fits(n_rows: int) -> dict[str, Callable[[], object]]:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, N_FEATURES))
    y, weights = X[:, 0] * X[:, 1] + random.normal(size=n_rows), random.random(n_rows)
    towns = np.array([f"town {number}" for number in range(300)], object)[random.integers(300, size=n_rows)]
    frame = pd.DataFrame({"town": towns, "time": 1_700_000_000 + np.arange(n_rows), "x": X[:, 0]})
    words = np.array(["no", "yes"], object)[(y > 0) * 1]
    return {
        "classifier, out of bag": lambda: RandomForestClassifier(2, oob_score=True).fit(X, y > 0),
        "regressor, pruned, two threads": lambda: RandomForestRegressor(2, ccp_alpha=1e-9, n_jobs=2).fit(
            X, y
        ),
        "frame, text labels, weights": lambda: RandomForestClassifier(1).fit(frame, words, weights),
        "compact": lambda: CompactForestClassifier(3, max_depth=None, n_jobs=2).fit(
            X, (y * 2).clip(-2, 2) // 1
        ),
        "deep": lambda: DeepForestClassifier(1, max_layers=1, n_folds=2, max_depth=4).fit(X[:, :3], y > 0),
    }


def measure(_: object) -> Figures:
    for fit in fits(200).values():  # Compiles the kernels.
        fit()
    return {name: measure_fit(fit) for name, fit in fits(N_ROWS).items()}


def measure_fit(fit: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> Figures:
    began = time.perf_counter()
    longest, place = longest_wait(fit, clock)
    seconds = time.perf_counter() - began
    stops = [
        time_to_stop(fit, seconds * (step + 0.5) / (N_INTERRUPTS + 1), clock) for step in range(N_INTERRUPTS)
    ]
    return {
        "fit_seconds": seconds,
        "longest_wait": longest,
        "longest_wait_in": place,
        "longest_stop": max((stop for stop, _ in stops), default=0),
        "busy_after": max((busy for _, busy in stops), default=0),
    }


def longest_wait(fit: Callable[[], object], clock: Callable[[], float]) -> tuple[float, str]:
    """Return the longest time in which no signal was handled, and the line that ended it."""
    last, longest = clock(), (0.0, "")

    def tick(_: int, frame: FrameType) -> None:
        nonlocal last, longest
        now, code = clock(), frame.f_code
        last, longest = now, max(longest, (now - last, f"{Path(code.co_filename).name}: {code.co_name}"))

    previous = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
    try:
        fit()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return longest


def time_to_stop(fit: Callable[[], object], delay: float, clock: Callable[[], float]) -> tuple[float, float]:
    """Return the time from Ctrl-C to the fit's end, and the CPU time that the process then goes on to use."""
    sent: list[float] = []

    def interrupt() -> None:
        sent.append(clock())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(delay, interrupt)
    timer.start()
    try:
        while True:  # In case this run is over sooner than the first.
            fit()
    except KeyboardInterrupt:
        seconds, used = clock() - sent[0], time.process_time()
    time.sleep(IDLE_SECONDS)
    return seconds, time.process_time() - used
