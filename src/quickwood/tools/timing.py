"""Timing contenders in turn, so that a busy machine slows them all alike. Each keeps its best time."""

import gc
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

Name = TypeVar("Name")
Pass: TypeAlias = Callable[[], float]  # Runs a contender once, and returns the seconds that it took.

OUTCLASSED = 2.5  # A rival this many times slower than the best one takes no more turns.


def timed_pass(
    call: Callable[[Any], object], inputs: Sequence[Any], clock: Callable[[], float] = time.perf_counter
) -> Pass:
    """Return a pass that gives each input to `call`."""

    def run() -> float:
        began = clock()
        for rows in inputs:
            call(rows)
        return clock() - began

    return run


def take_turns(
    passes: Mapping[Name, Pass],
    seconds: float,
    *,
    least_rounds: int = 5,
    most_rounds: float = math.inf,
    turn_seconds: float = 0.0,
    rivals: Collection[Name] = (),
    known: Mapping[Name, float] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[Name, float]:
    """Return each contender's least time for a pass.

    Args:
        passes: The contenders.
        seconds: After `least_rounds`, no turn starts that would end later than this.
        least_rounds: The rounds to run however long they take.
        most_rounds: The rounds after which to stop, even with time left.
        turn_seconds: A contender repeats for this long in its turn, so that it is timed with warm caches too.
        rivals: Those that may leave once they are outclassed by another of them, which takes two timings.
        known: Times from before, which count as a round.
        clock: What tells the time.
    """
    best, deadline = dict(known or dict.fromkeys(passes, math.inf)), clock() + seconds
    running, n_rounds = list(passes), 0
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        while running and n_rounds < most_rounds:
            for name in running.copy():
                if n_rounds >= least_rounds and clock() + best[name] > deadline:
                    running.remove(name)
                    continue
                times = [passes[name]()]
                while sum(times) < turn_seconds:
                    times.append(passes[name]())
                best[name] = min(best[name], *times)
            n_rounds += 1
            if rivals and n_rounds + bool(known) >= 2:
                cut = OUTCLASSED * min(best[name] for name in rivals)
                running = [name for name in running if name not in rivals or best[name] < cut]
    finally:
        if was_collecting:
            gc.enable()
    return best
