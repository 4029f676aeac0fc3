"""Which engine takes a call of how many rows, and on how many threads."""

from dataclasses import dataclass, replace

import numpy as np

from quickwood.cpu.bitslice.engine import Bitslice
from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.engine import Cost, Engine
from quickwood.cpu.quickscorer.engine import QuickScorer
from quickwood.cpu.walk.interleaved import InterleavedWalk
from quickwood.cpu.walk.vectorized import VectorizedWalk
from quickwood.errors import Message, ModelError, OptionError, option
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target

ENGINES: tuple[Engine, ...] = (
    Bitslice(),
    Bitslice(tile_rows=256),
    Bitslice(two_level=True),
    QuickScorer(),
    QuickScorer(hybrid=True),
    VectorizedWalk(),
    InterleavedWalk(),
    InterleavedWalk(blocked=True),
    BoltEngine(),
)
# Release 0.1.0's names of kernels. Its tuned files and pickles hold them, and `engine=` takes them.
RELEASED_NAMES = {
    "bitslice:narrow": "bitslice:256-rows",
    "bitslice:digits": "bitslice:two-level",
    "walk:sweep": "walk:quickscorer",
    "walk:twigs": "walk:quickscorer-hybrid",
    "walk:probe": "walk:vectorized",
    "walk:chase": "walk:interleaved",
    "walk:hop": "walk:interleaved-blocked",
}

CYCLES_PER_MICROSECOND = 3000
LARGE_BATCH = 2**14
ANY_ROWS = 2**62
LEAST_SPAN = 1.25  # A kernel that wins over a narrower range of sizes is not worth its memory.
THREAD_MICROSECONDS = 200  # The least work that repays waking a thread.


@dataclass(frozen=True)
class Choice:
    """The engine for calls whose row count is in a range."""

    engine: Engine
    cost: Cost
    rows: range

    def rows_in(self, microseconds: float) -> int:
        """Return about how many rows take this long."""
        return int(microseconds * CYCLES_PER_MICROSECOND * LARGE_BATCH / self.cost.cycles(LARGE_BATCH))


@dataclass(frozen=True, repr=False)
class Plan:
    target: Target
    threads: int
    choices: tuple[Choice, ...]  # By rising row count.
    notes: tuple[str, ...]
    asked: str | Bolt = "auto"  # The engine that the user or the tuner named.

    @property
    def lacks_pinned_kernel(self) -> bool:
        """Whether one kernel was asked for, and others of its engine stand in for it."""
        if isinstance(self.asked, Bolt) or ":" not in self.asked:
            return False
        return kernel_name(self.choices[0].engine) != RELEASED_NAMES.get(self.asked, self.asked)

    def choose(self, n_rows: int) -> Choice:
        return next(choice for choice in self.choices if n_rows in choice.rows)

    def engine_for(self, choice: Choice, splits: Splits) -> Engine:
        """Return the choice's engine, or another if float64 tells more thresholds apart than it can take."""
        if not choice.engine.why_unsupported(splits, self.target):
            return choice.engine
        return make_plan(splits, self.target, self.asked, 1).choose(choice.rows.start).engine

    def least_rows_per_thread(self, choice: Choice) -> int:
        return max(choice.rows_in(THREAD_MICROSECONDS), choice.cost.tile_rows)

    @property
    def heading(self) -> str:
        threads = "one thread"
        if self.threads > 1:
            least_rows = 2 * self.least_rows_per_thread(self.choices[-1])
            threads = f"up to {self.threads} threads, from {least_rows:,} rows a call"
        return f"CPU: {self.target.name}, {threads}"

    @property
    def details(self) -> list[str]:
        lines = []
        for choice in self.choices:
            first, last = max(choice.rows.start, 1), choice.rows.stop - 1
            rows = f"{first:,} to {last:,} rows" if first < last else f"{first:,} row{'s' * (first > 1)}"
            if choice.rows.stop == ANY_ROWS:
                rows = f"{first:,} or more rows"
            lines.append(f"{rows}: {kernel_name(choice.engine)}, which {choice.engine.method}")
        return [*lines, "Why:", *("  " + note for note in self.notes)]

    def __repr__(self) -> str:
        return "\n".join([self.heading, *self.details])


def kernel_name(engine: Engine) -> str:
    """Return the name that pins one of an engine's several kernels, such as "walk:interleaved"."""
    return f"{engine.name}:{engine.variant}" if engine.variant else engine.name


def check_engine(name: object) -> None:
    names = ["auto", *dict.fromkeys(engine.name for engine in ENGINES)]
    if not isinstance(name, Bolt) and name not in [*names, *map(kernel_name, ENGINES), *RELEASED_NAMES]:
        raise OptionError(option("engine") + f" must be one of {', '.join(map(repr, names))}, not {name!r}")


def make_plan(splits: Splits, target: Target, engine_name: str | Bolt, threads: int) -> Plan:
    """Ask each engine whether it takes the forest and what it costs, and pick one for each size of call."""
    costs: dict[Engine, Cost] = {}
    notes = [] if engine_name == "auto" else [f"the engine {engine_name!r} was asked for"]
    refusals = Message()
    for engine in _candidates(engine_name, splits, target):
        label = kernel_name(engine)
        if reason := engine.why_unsupported(splits, target):
            notes.append(f"{label} cannot take this forest: " + reason)
            refusals += notes[-1] + "; "
            continue
        costs[engine] = cost = engine.estimate(splits, target)
        each = cost.cycles(LARGE_BATCH) / LARGE_BATCH
        notes.append(
            f"{label}: an estimated {cost.cycles(1):,.0f} cycles for one row, {each:,.0f} a row for many"
        )
    if not costs:
        raise ModelError(refusals + "choose another " + option("engine"))

    return Plan(target, threads, _cheapest_by_rows(costs), tuple(notes), engine_name)


def _candidates(choice: str | Bolt, splits: Splits, target: Target) -> list[Engine]:
    if isinstance(choice, Bolt):
        return [BoltEngine(choice)]
    choice = RELEASED_NAMES.get(choice, choice)
    for engine in ENGINES:
        if choice == kernel_name(engine) != engine.name and not engine.why_unsupported(splits, target):
            return [engine]
    choice = choice.partition(":")[0]  # A kernel pinned for float32 rows may not take float64 ones.
    return [
        engine for engine in ENGINES if choice == engine.name or (choice == "auto" and engine.is_automatic)
    ]


def _cheapest_by_rows(costs: dict[Engine, Cost]) -> tuple[Choice, ...]:
    """Start with the best for one row, and change whenever an engine that is better for many catches up."""
    sizes = np.arange(1, LARGE_BATCH + 1)
    cycles = {engine: cost.cycles(sizes) for engine, cost in costs.items()}
    current, first = min(costs, key=lambda engine: cycles[engine][0]), 0
    choices: list[Choice] = []
    while rivals := [engine for engine in costs if cycles[engine][-1] < cycles[current][-1]]:
        caught_up = {e: int(sizes[(cycles[e] <= cycles[current]) & (sizes >= first)][0]) for e in rivals}
        successor = min(rivals, key=caught_up.__getitem__)
        if choices and caught_up[successor] < LEAST_SPAN * first:
            choices[-1] = replace(choices[-1], rows=range(choices[-1].rows.start, caught_up[successor]))
        else:
            choices.append(Choice(current, costs[current], range(first, caught_up[successor])))
        current, first = successor, caught_up[successor]
    choices.append(Choice(current, costs[current], range(first, ANY_ROWS)))
    return tuple(choice for choice in choices if choice.rows)
