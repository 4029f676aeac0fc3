"""How much slower the default plan is than the best kernel, at each size of call."""

from unittest import mock

import quickwood as qw
from benchmarks.results import Results
from benchmarks.speed import Contest, calls_of, sizes_to_time
from benchmarks.timing import best_seconds
from quickwood.cpu import planner
from quickwood.cpu.planner import kernel_name

SECONDS = 0.4
ODD_SIZES = {1, 3, 12, 24, 48, 100, 200, 300, 600, 10_000}  # Most leave a tile partly empty.


def measure(contest: Contest) -> dict[int, Results]:
    """Return, by size, the default's kernel, the best one, and the ratio of their times."""
    default, trained = contest.model, contest.trained
    pinned = {}
    for engine in default.backend.cpu_plan.costs:
        with mock.patch.object(planner, "ENGINES", (engine,)):  # "bitslice" alone names all its kernels.
            pinned[kernel_name(engine)] = qw.compile(default, engine=kernel_name(engine), threads=1)
    regrets = {}
    for size in sorted({*sizes_to_time(contest), *ODD_SIZES}):
        calls, chosen = calls_of(trained, size), kernel_name(default.backend.cpu_plan.choose(size).engine)
        contenders = {name: trained.public_call(model) for name, model in pinned.items()}
        best = best_seconds(contenders, calls, seconds=SECONDS, peers=contenders)
        fastest = min(best, key=best.__getitem__)
        regrets[size] = {"chosen": chosen, "best": fastest, "regret": best[chosen] / best[fastest]}
    return regrets
