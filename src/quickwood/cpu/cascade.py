"""Runs a cascade on the CPU. Each forest keeps its own plan and kernels, and one kernel calls them all."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from textwrap import indent
from typing import Any

import numpy as np

from quickwood.cpu.backend import Backend, CpuBackend
from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.cascade_kernel import Step, build_cascade
from quickwood.cpu.engine import Cost
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.planner import ANY_ROWS, Choice, Plan
from quickwood.cpu.shortcut import MOST_ROUTES
from quickwood.forest import CascadeForest, Output, Rows
from quickwood.forest.arrays import Array


@dataclass(frozen=True, repr=False)
class CascadePlan(Plan):
    """Its notes are the forests' own plans."""

    def __repr__(self) -> str:
        return "\n".join([self.heading, *self.notes])


class CpuCascade(Backend):
    def __init__(self, cascade: CascadeForest, engine: str | Bolt, n_threads: int | None) -> None:
        self._cascade = cascade
        self._backends = cascade.map_members(lambda forest: CpuBackend(forest, engine, n_threads))
        self._kernels: dict[tuple[range, np.dtype[Any], Output], Loaded] = {}
        plans = [backend.plan for backend in self._backends.values()]
        notes = tuple(
            f"{member.name}: {member.forest.origin}\n" + indent("\n".join(backend.plan.details), "  ")
            for member, backend in self._backends.items()
        )
        pool = next(iter(self._backends.values())).pool
        for backend in self._backends.values():  # The forests run in turn, so they share their workers.
            backend.pool = pool
        planner = partial(CascadePlan, plans[0].target, plans[0].threads, _joint_choices(plans), notes)
        super().__init__(cascade, planner, pool)

    @property
    def counting_cycles(self) -> float:
        return sum(backend.counting_cycles for backend in self._backends.values())

    def kernel(self, choice: Choice, dtype: np.dtype[Any], basis: Output) -> Loaded:
        key = choice.rows, dtype, basis
        if key not in self._kernels:
            steps = []
            for member, output in self._cascade.steps(basis):
                backend = self._backends[member]
                own = backend.plan.choose(choice.rows.start)
                kernel = backend.kernel(own, self._cascade.working_dtype, output.basis)
                steps.append(Step(member, output, backend.driver(output), kernel))
            self._kernels[key] = Loaded(build_cascade(self._cascade, basis, steps, self.plan.target, dtype))
        return self._kernels[key]

    def check_block(self, block: Array, rows: Rows, first_row: int) -> None:
        self._cascade.check_block(block, rows, first_row)


def _joint_choices(plans: list[Plan]) -> tuple[Choice, ...]:
    """Cut the row counts where a forest changes engine, into no more ranges than the shortcut can hold."""
    starts = sorted({choice.rows.start for plan in plans for choice in plan.choices})
    kept = sorted({starts[round(at)] for at in np.linspace(0, len(starts) - 1, MOST_ROUTES)})
    choices = []
    for start, stop in pairwise([*kept, ANY_ROWS]):
        own = [plan.choose(start) for plan in plans]
        tile_rows = max(choice.cost.tile_rows for choice in own)
        per_tile = sum(choice.cost.per_tile * tile_rows / choice.cost.tile_rows for choice in own)
        cost = Cost(sum(choice.cost.per_row for choice in own), per_tile, tile_rows)
        costliest = max(own, key=lambda choice: choice.cost.cycles(tile_rows))
        choices.append(Choice(costliest.engine, cost, range(start, stop)))
    return tuple(choices)
