"""Which engine takes a call of how many rows, and on how many threads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise, starmap

import numpy as np

from quickwood.cpu.bitslice.engine import Bitslice
from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.caches import TYPICAL_CORE, CoreCaches
from quickwood.cpu.costs import CYCLES_PER_MICROSECOND, Cost
from quickwood.cpu.engine import Engine
from quickwood.cpu.quickscorer.engine import QuickScorer
from quickwood.cpu.walk.interleaved import InterleavedWalk
from quickwood.cpu.walk.vectorized import VectorizedWalk
from quickwood.errors import Message, ModelError, OptionError, option
from quickwood.forest.arrays import Array
from quickwood.forest.splits import Splits
from quickwood.jit.target import Target

ENGINES: tuple[Engine, ...] = (
    Bitslice(),
    Bitslice(tile_rows=256),
    Bitslice(two_level=True),
    QuickScorer(),
    QuickScorer("hybrid"),
    QuickScorer("complete"),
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

LARGE_BATCH = 2**14
ANY_ROWS = 2**62
SIZES = np.arange(LARGE_BATCH + 1)
LARGE_CALL = 2048  # From here on, a tile that is partly empty matters too little to change kernel for.
BANDS = tuple(starmap(range, pairwise([0, 2, 8, 32, 128, 512, LARGE_CALL, ANY_ROWS])))  # See `races`.
LEAST_GAIN = 1.06  # A kernel that never wins by this much is not worth its memory, or a change to it.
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
    costs: Mapping[Engine, Cost] = field(default_factory=dict)  # Of each engine that could be chosen.
    caches: CoreCaches = TYPICAL_CORE
    untimed: tuple[range, ...] = ()  # The bands whose choices a race may still change.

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
        return make_plan(splits, self.target, self.asked, 1, self.caches).choose(choice.rows.start).engine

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
    def kernels(self) -> list[str]:
        """A line for each run of sizes that has one kernel."""
        runs = ([*run] for _, run in groupby(self.choices, lambda choice: choice.engine))
        return [
            f"{describe_rows(range(first.rows.start, last.rows.stop))}: {kernel_name(first.engine)}, "
            f"which {first.engine.method}"
            for first, last in ((run[0], run[-1]) for run in runs)
        ]

    @property
    def details(self) -> list[str]:
        notes = [*self.notes]
        if self.untimed:
            edges = sorted({it.start for it in self.untimed} ^ {it.stop for it in self.untimed})
            spans = "; ".join(map(describe_rows, map(range, edges[::2], edges[1::2])))
            notes.append(f"estimates are close for {spans}: a first call decides, by new or cached times")
        return [*self.kernels, "Why:", *("  " + note for note in notes)]

    def __repr__(self) -> str:
        return "\n".join([self.heading, *self.details])


def kernel_name(engine: Engine) -> str:
    """Return the name that pins one of an engine's several kernels, such as "walk:interleaved"."""
    return f"{engine.name}:{engine.variant}" if engine.variant else engine.name


def check_engine(name: object) -> None:
    names = ["auto", *dict.fromkeys(engine.name for engine in ENGINES)]
    if not isinstance(name, Bolt) and name not in [*names, *map(kernel_name, ENGINES), *RELEASED_NAMES]:
        raise OptionError(option("engine") + f" must be one of {', '.join(map(repr, names))}, not {name!r}")


def make_plan(
    splits: Splits, target: Target, engine_name: str | Bolt, threads: int, caches: CoreCaches = TYPICAL_CORE
) -> Plan:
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
        costs[engine] = cost = engine.work(splits, target, caches).cost(target)
        each = cost.cycles(LARGE_BATCH) / LARGE_BATCH
        notes.append(
            f"{label}: an estimated {cost.cycles(1):,.0f} cycles for one row, {each:,.0f} a row for many"
        )
    if not costs:
        raise ModelError(refusals + "choose another " + option("engine"))

    return Plan(target, threads, cheapest(costs), tuple(notes), engine_name, costs, caches)


def plan_for_entries(plan: Plan, splits: Splits) -> Plan | None:
    """Return the plan for sparse rows, or None if no kernel that it may choose reads their entries."""
    costs = {}
    for engine in plan.costs:
        if engine.reads_entries and not engine.why_unsupported(splits, plan.target):
            work = engine.work(splits, plan.target, plan.caches)
            per_row = {kind: count for kind, count in work.per_row.items() if kind not in engine.dense_work}
            costs[engine] = replace(work, per_row=per_row).cost(plan.target)
    return replace(plan, choices=cheapest(costs), untimed=()) if costs else None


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


def cheapest(
    costs: Mapping[Engine, Cost], rows: range = range(ANY_ROWS), factors: Mapping[Engine, Array] | None = None
) -> tuple[Choice, ...]:
    """Divide a range of row counts among engines. `factors` name those, and correct each one's estimates."""
    sizes = SIZES[rows.start : rows.stop].clip(min=1)
    cycles = {it: costs[it].cycles(sizes) * (factors[it] if factors else 1) for it in factors or costs}
    # The last column stands for all large calls.
    cycles = _without_spares(
        {it: np.append(own[:-1][: LARGE_CALL - rows.start], own[-1]) for it, own in cycles.items()}
    )
    engines, table = list(cycles), np.array(list(cycles.values()))

    # Once an engine is clearly behind the best, that one takes over from where it had drawn level.
    best, is_behind = table.argmin(axis=0), table > LEAST_GAIN * table.min(axis=0)
    is_behind[:, -1] |= np.arange(len(engines)) != best[-1]
    starts, chosen, at = [0], [int(best[0])], 0
    while (behind := is_behind[chosen[-1], at:]).any():
        at += int(behind.argmax())
        was_ahead = table[chosen[-1], starts[-1] : at] <= table[best[at], starts[-1] : at]
        starts.append(starts[-1] + 1 + int(np.flatnonzero(was_ahead).max(initial=0)))
        chosen.append(int(best[at]))
    spans = starmap(range, pairwise([*(rows.start + it for it in starts), rows.stop]))
    return tuple(
        Choice(engines[it], costs[engines[it]], span) for it, span in zip(chosen, spans, strict=True)
    )


def _without_spares(cycles: dict[Engine, Array]) -> dict[Engine, Array]:
    """Leave out engines, the least missed first, while no size of call becomes clearly slower."""
    least = np.min(list(cycles.values()), axis=0)

    def loss_without(engine: Engine) -> float:
        return float((np.min([own for it, own in cycles.items() if it != engine], axis=0) / least).max())

    while len(cycles) > 1 and loss_without(spare := min(cycles, key=loss_without)) < LEAST_GAIN:
        del cycles[spare]
    return cycles


def cut_at(choices: tuple[Choice, ...], edges: Iterable[int]) -> tuple[Choice, ...]:
    """Return the same choices, divided so that one starts at each of these row counts."""
    spans = starmap(range, pairwise(sorted({*edges, *(choice.rows.start for choice in choices), ANY_ROWS})))
    return tuple(replace(next(it for it in choices if span.start in it.rows), rows=span) for span in spans)


def describe_rows(rows: range) -> str:
    first, last = max(rows.start, 1), rows.stop - 1
    if rows.stop == ANY_ROWS:
        return f"{first:,} or more rows"
    return f"{first:,} to {last:,} rows" if first < last else f"{first:,} row{'s' * (first > 1)}"
