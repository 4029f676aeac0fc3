"""How every benchmark here has its contenders take turns."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from quickwood.tools.timing import take_turns, timed_pass

Predict = Callable[[Any], Any]

LEAST_TURN_SECONDS = 0.02


def best_seconds(
    contenders: dict[str, Predict],
    calls: Sequence[Any],
    *,
    seconds: float,
    peers: Collection[str] = (),
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Return each contender's least time for one pass through `calls`. Outclassed peers leave early."""
    passes = {name: timed_pass(predict, calls, clock) for name, predict in contenders.items()}
    return take_turns(passes, seconds, turn_seconds=LEAST_TURN_SECONDS, rivals=peers, clock=clock)
