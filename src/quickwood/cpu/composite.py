"""Runs a composite on the CPU. Each forest keeps its own plan and kernels, and one driver calls them all."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from quickwood.cpu.backend import INPUT_DTYPES, Backend, CpuBackend
from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.composite_driver import (
    ADDRESSES_PER_CALL,
    build_composite_driver,
    build_filler,
    build_formula,
)
from quickwood.cpu.costs import Cost
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.planner import ANY_ROWS, BANDS, Choice, Plan
from quickwood.cpu.shortcut import MOST_ROUTES
from quickwood.forest import Composite, Output, Rows, composite_reference
from quickwood.forest.arrays import FLOAT64, Array
from quickwood.forest.narrow_marker import narrow_marker
from quickwood.forest.schedule import ForestCall, FormulaCall, Schedule


@dataclass(frozen=True, repr=False)
class CompositePlan(Plan):
    """Its notes are the forests' own plans."""

    def __repr__(self) -> str:
        return "\n".join([self.heading, *self.notes])


class CpuComposite(Backend):
    def __init__(self, model: Composite, engine: str | Bolt, n_threads: int | None) -> None:
        self._model, self._schedule = model, Schedule(model, folds_deep_forests=False)
        self._backends = self._schedule.map_forests(
            lambda forest: CpuBackend(forest, engine, n_threads, FLOAT64)
        )
        self._formulas: dict[FormulaCall, Loaded] = {}
        self._kernels: dict[tuple[range, np.dtype[Any], Output], Loaded] = {}
        pool = next(iter(self._backends.values())).pool
        for backend in self._backends.values():  # The forests run in turn, so they share their workers.
            backend.pool = pool
        super().__init__(model, self._joint_plan, pool)
        # These are the answers for float64. For float32, Python finds another back end, or the missing cells.
        widens_exactly = not model.precisions and narrow_marker(model) is None
        self.shortcut_dtypes = INPUT_DTYPES if widens_exactly else (FLOAT64,)

    def _joint_plan(self) -> Plan:
        plans = {member: backend.plan for member, backend in self._backends.items()}
        notes = [member.titled("\n".join(plan.details)) for member, plan in plans.items()]
        first, choices = next(iter(plans.values())), _joint_choices(list(plans.values()))
        untimed = tuple(band for band in BANDS if any(band in plan.untimed for plan in plans.values()))
        return CompositePlan(
            first.target,
            first.threads,
            choices,
            (*self._schedule.notes, *notes),
            first.asked,
            untimed=untimed,
        )

    def _raced(self, band: range, dtype: np.dtype[Any]) -> Plan:
        for backend in self._backends.values():
            backend.timed_plan(band.start, FLOAT64)
        return self._joint_plan()

    @property
    def counting_cycles(self) -> float:
        return sum(backend.counting_cycles for backend in self._backends.values())

    def driver(self, output: Output) -> Loaded:
        if output not in self._drivers:
            self._drivers[output] = Loaded(build_composite_driver(self._schedule, output, self.plan.target))
        return self._drivers[output]

    def kernel(self, choice: Choice, dtype: np.dtype[Any], output: Output) -> Loaded:
        key = choice.rows, dtype, output
        if key not in self._kernels:
            callees = [self._callees(call, choice.rows.start) for call in self._schedule.calls_for(output)]
            programs = [[it.program for it in own] for own in callees]
            filler = build_filler(self._schedule, dtype, self.plan.target, programs)
            for row, own in zip(
                filler.blob.view(np.int64).reshape(-1, ADDRESSES_PER_CALL), callees, strict=True
            ):
                row[: 2 * len(own)] = [address for it in own for address in (it.address, it.blob_address)]
            self._kernels[key] = Loaded(filler, keeps_alive=callees)
        return self._kernels[key]

    def _callees(self, call: ForestCall | FormulaCall, n_rows: int) -> list[Loaded]:
        if isinstance(call, ForestCall):
            backend = self._backends[call.member]
            return [
                backend.driver(call.output),
                backend.kernel(backend.plan.choose(n_rows), FLOAT64, call.output),
            ]
        if call not in self._formulas:
            self._formulas[call] = Loaded(build_formula(call.formula, self.plan.target))
        return [self._formulas[call]]

    def check_block(self, block: Array, rows: Rows, first_row: int) -> None:
        composite_reference.check_block(self._model, block, rows, first_row)


def _joint_choices(plans: list[Plan]) -> tuple[Choice, ...]:
    """Cut the row counts where a forest changes engine, into no more ranges than the shortcut can hold."""
    starts, kept = sorted({choice.rows.start for plan in plans for choice in plan.choices}), set()
    for band in BANDS:  # Each apart, so that a race in one moves no cut in another.
        if own_starts := [start for start in starts if start in band]:
            spread = np.linspace(0, len(own_starts) - 1, MOST_ROUTES // len(BANDS))
            kept |= {own_starts[round(at)] for at in spread}
    choices = []
    for start, stop in pairwise([*sorted(kept), ANY_ROWS]):
        own = [plan.choose(start) for plan in plans]
        tile_rows = max(choice.cost.tile_rows for choice in own)
        per_tile = sum(choice.cost.per_tile * tile_rows / choice.cost.tile_rows for choice in own)
        cost = Cost(
            sum(choice.cost.per_row for choice in own),
            per_tile,
            tile_rows,
            sum(it.cost.per_call for it in own),
        )
        costliest = max(own, key=lambda choice: choice.cost.cycles(tile_rows))
        choices.append(Choice(costliest.engine, cost, range(start, stop)))
    return tuple(choices)
