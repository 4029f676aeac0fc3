"""Refit the planner's table of coefficients on this machine, for its instruction set.

It trains forests of many shapes on generated data, times every kernel on each at several sizes of call, and
finds the cycles for each kind of work that make the least relative error. No workload of the benchmark is
among those forests, so its `regret` section tests the table on others.
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import quickwood as qw
from benchmarks.results import describe_machine
from quickwood.cpu.caches import host_core
from quickwood.cpu.costs import COEFFICIENTS, CYCLES_PER_MICROSECOND, Work, coefficients
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.cpu.stopwatch import Stopwatch
from quickwood.forest import Forest, Output
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.target import default_target
from quickwood.model import forest_of
from quickwood.tools.timing import take_turns

N_FORESTS, N_ROWS = 96, 4096
SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 4096)
PASS_MICROSECONDS = 1000
MOST_BOLT_LEAVES = 30_000  # Listing the paths of more takes seconds.
CONTENDING, OUTCLASSED_WEIGHT = 2.0, 0.2  # An error matters little where a kernel is far behind the best.


@dataclass(frozen=True)
class Timing:
    forest: int
    kernel: str
    size: int
    counts: dict[str, float]
    cycles: float


def train(seed: int) -> tuple[Forest, np.ndarray]:
    """Return a forest of a random shape, and rows that it has not seen."""
    import catboost
    import lightgbm
    import xgboost
    from sklearn import datasets, ensemble

    random = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[random.integers(len(choices))]

    n_columns, n_classes, n_fitted = (
        pick(6, 12, 20, 35, 60, 150, 600),
        pick(2, 2, 2, 3, 8),
        pick(2000, 20_000),
    )
    rows, classes = datasets.make_classification(
        n_fitted + N_ROWS,
        n_columns,
        n_informative=max(min(n_columns // 2, 40), 4),
        n_classes=n_classes,
        flip_y=0.05,
        random_state=seed,
    )
    n_coarse = pick(0, n_columns // 3, n_columns - 2)  # Real tables have many columns of few values.
    rows[:, :n_coarse] = np.rint(rows[:, :n_coarse] * pick(0.3, 2)).clip(-10, 10) + 10
    rows = rows.astype(pick(np.float32, np.float32, np.float64))
    n_rounds, settings = max(pick(30, 100, 300, 1500) // (n_classes - 1), 1), {}
    if seed % 4 == 0:
        n_trees, depth = pick(10, 40, 120), pick(4, 7, 11, None, None)
        model = ensemble.RandomForestClassifier(n_trees, max_depth=depth, random_state=seed, n_jobs=-1)
        if not pick(0, 1, 1):
            model = ensemble.RandomForestRegressor(
                n_trees, max_depth=depth, max_features="sqrt", random_state=seed
            )
    elif seed % 8 == 7:
        quiet = {"verbose": 0, "allow_writing_files": False}
        model = catboost.CatBoostClassifier(
            min(n_rounds, 600), depth=pick(4, 6, 8), rsm=6 / n_columns, **quiet
        )
    elif seed % 8 in (1, 3, 5):
        shape = {"max_depth": pick(3, 4, 5, 6, 7, 9), "colsample_bytree": min(20 / n_columns, 1)}
        model = xgboost.XGBClassifier(n_estimators=n_rounds, learning_rate=0.03, **shape)
    else:
        shape = {"num_leaves": pick(15, 31, 63, 200), "colsample_bytree": min(20 / n_columns, 1)}
        model = lightgbm.LGBMClassifier(
            n_estimators=min(n_rounds, 700), learning_rate=0.03, verbose=-1, **shape
        )
        settings = {"categorical_feature": list(range(min(n_coarse, pick(0, 4, 12))))}
    model.fit(rows[:n_fitted], classes[:n_fitted], **settings)
    return forest_of(qw.compile(model)), rows[n_fitted:]


def counts_for(work: Work, size: int) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for own, times in ((work.per_call, 1), (work.per_row, size), (work.per_tile, -(-size // work.tile_rows))):
        counts.update({kind: float(count) * times for kind, count in own.items()})
    return dict(counts)


def time_kernels(number: int, forest: Forest, rows: np.ndarray) -> list[Timing]:
    splits, target, caches = (
        Splits(forest, comparison_dtype(forest, rows.dtype)),
        default_target(),
        host_core(),
    )
    engines = [
        engine
        for engine in ENGINES
        if (engine.is_automatic or forest.trees.n_leaves <= MOST_BOLT_LEAVES)
        and not engine.why_unsupported(splits, target)
    ]
    kernels = {it: Loaded(it.build(splits, target, rows.dtype, Output.RAW, caches)) for it in engines}
    works, timings = {it: it.work(splits, target, caches) for it in engines}, []
    for size in SIZES:
        passes = {}
        for engine, kernel in kernels.items():
            watch = Stopwatch(kernel, forest, size)
            n_calls = int(np.clip(PASS_MICROSECONDS / 1e6 // watch.seconds(rows[:size]), 1, N_ROWS // size))
            passes[engine] = partial(_next_pass, watch, rows, size * n_calls, [0])
        for engine, seconds in take_turns(passes, 0).items():
            cycles = seconds * 1e6 * CYCLES_PER_MICROSECOND
            timings.append(Timing(number, kernel_name(engine), size, counts_for(works[engine], size), cycles))
    return timings


def _next_pass(watch: Stopwatch, rows: np.ndarray, n_rows: int, first: list[int]) -> float:
    """Time new rows, after others have filled the caches as earlier calls would."""
    for _ in range(2):
        first[0] = first[0] + n_rows if first[0] + 2 * n_rows <= len(rows) else 0
        seconds = watch.seconds(rows[first[0] : first[0] + n_rows])
    return seconds


def fit(timings: list[Timing]) -> dict[str, float]:
    """Return the cycles, none negative, of each kind of work that was seen."""
    from scipy.optimize import nnls

    kinds = sorted({kind for it in timings for kind, count in it.counts.items() if count})
    best: dict[tuple[int, int], float] = {}
    for it in timings:
        best[it.forest, it.size] = min(best.get((it.forest, it.size), it.cycles), it.cycles)
    weights = np.array(
        [1 if it.cycles < CONTENDING * best[it.forest, it.size] else OUTCLASSED_WEIGHT for it in timings]
    )
    shares = np.array([[it.counts.get(kind, 0) / it.cycles for kind in kinds] for it in timings])
    cycles, _ = nnls(shares * weights[:, None], weights)
    return {kind: float(f"{own:.3g}") for kind, own in zip(kinds, cycles, strict=True)}


def summary(timings: list[Timing], cycles: dict[str, float]) -> str:
    """Describe each kernel's errors and its best lead, and the regret of choosing by estimates alone."""
    errors: dict[str, list[float]] = {}
    races: dict[tuple[int, int], list[tuple[float, float, str]]] = {}
    for it in timings:
        estimate = sum(count * cycles[kind] for kind, count in it.counts.items())
        errors.setdefault(it.kernel, []).append(max(estimate / it.cycles, it.cycles / estimate))
        races.setdefault((it.forest, it.size), []).append((it.cycles, estimate, it.kernel))
    leads, regrets = dict.fromkeys(errors, 0.0), []
    for race in races.values():
        automatic = [entry for entry in race if entry[2] != "bolt"]
        regrets.append(min(automatic, key=lambda entry: entry[1])[0] / min(automatic)[0])
        for own, _, kernel in race:
            leads[kernel] = max(leads[kernel], min(it[0] for it in automatic if it[2] != kernel) / own)
    lines = [
        f"{kernel}: median error {np.median(own):.2f}x; at best {leads[kernel]:.2f}x the next kernel"
        for kernel, own in errors.items()
    ]
    median, high, worst = np.percentile(regrets, [50, 95, 100])
    return "\n".join(
        [*lines, f"Regret: median {median:.2f}x, 95th percentile {high:.2f}x, worst {worst:.2f}x"]
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.planner", description=__doc__)
    parser.add_argument("--forests", type=int, default=N_FORESTS, metavar="N", help="how many to train")
    parser.add_argument("--table", type=Path, default=COEFFICIENTS, metavar="FILE", help="where to write")
    options, target, timings = parser.parse_args(), default_target(), []
    for number in range(options.forests):
        print(f"forest {number + 1} of {options.forests}", file=sys.stderr)
        timings += time_kernels(number, *train(number))
    cycles = coefficients(target) | fit(timings)
    column = {target.name: {"cpu": describe_machine()["cpu"], "cycles": dict(sorted(cycles.items()))}}
    options.table.write_text(json.dumps(json.loads(COEFFICIENTS.read_text()) | column, indent=1) + "\n")
    print(summary(timings, cycles))


if __name__ == "__main__":
    main()
