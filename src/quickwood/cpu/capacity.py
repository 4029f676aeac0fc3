"""Capacity planning: a kernel's working set against the caches. Every time here is an estimate.

A row costs the planner's cycles, plus a wait for each cache line that it touches. The working set is taken
to be touched evenly, so each level serves the share that it holds and the levels before it do not.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from quickwood.cpu.caches import Cache, CoreCaches
from quickwood.cpu.planner import LARGE_BATCH, Plan
from quickwood.forest import Forest, Output
from quickwood.forest.arrays import FLOAT32
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import LINE_BYTES

# The wait for a line, from each level and from memory, with several loads in flight.
LINE_CYCLES, MEMORY_CYCLES = {1: 0.0, 2: 2.0, 3: 6.0, 4: 10.0}, 24.0


def with_last_level(caches: tuple[Cache, ...], n_bytes: int) -> tuple[Cache, ...]:
    """Return the caches of a processor whose largest has this size."""
    smaller = [cache for cache in caches[:-1] if cache.n_bytes < n_bytes]
    level = caches[len(smaller)]
    return (*smaller, Cache(level.level, n_bytes, level.is_shared, "given"))


@dataclass(frozen=True)
class Load:
    """What calls of one size ask of a processor."""

    blob_bytes: int
    scratch_bytes: int  # For each thread.
    lines_per_row: float
    compute_cycles: float
    most_cores: int  # That such a call can keep busy.

    def share_in(self, cache: Cache, cores: int) -> float:
        users = min(cores, self.most_cores) if cache.is_shared else 1
        return min(cache.n_bytes / (self.blob_bytes + users * self.scratch_bytes), 1.0)

    def waiting_cycles(self, caches: tuple[Cache, ...], cores: int) -> float:
        served = cycles = 0.0
        for cache in caches:
            held = max(self.share_in(cache, cores), served)
            served, cycles = held, cycles + (held - served) * LINE_CYCLES[cache.level]
        return self.lines_per_row * (cycles + (1 - served) * MEMORY_CYCLES)

    def speed(self, caches: tuple[Cache, ...], cores: int) -> float:
        return min(cores, self.most_cores) / (self.compute_cycles + self.waiting_cycles(caches, cores))


def plan_capacity(
    forest: Forest, plan: Plan, caches: tuple[Cache, ...], cores: int, dtype: np.dtype[Any] = FLOAT32
) -> dict[str, Any]:
    """Return estimates, as plain data, for calls of one row of this dtype and of many."""
    splits = Splits(forest, comparison_dtype(forest, dtype))
    programs = {
        engine: engine.build(splits, plan.target, dtype, Output.RAW, CoreCaches.of(caches))
        for engine in {plan.choose(n_rows).engine for n_rows in (1, LARGE_BATCH)}
    }
    calls = []
    for n_rows in (1, LARGE_BATCH):
        choice = plan.choose(n_rows)
        program = programs[choice.engine]
        blob, scratch = program.blob.nbytes, program.scratch_bytes(n_rows)
        all_lines = (blob + scratch) / LINE_BYTES / min(choice.cost.tile_rows, n_rows)
        load = Load(
            blob,
            scratch,
            choice.engine.lines_per_row(splits, all_lines),
            choice.cost.cycles(n_rows) / n_rows,
            max(n_rows // plan.least_rows_per_thread(choice), 1),
        )
        calls.append({"n_rows": n_rows, "engine": choice.engine.name, **_estimates(load, caches, cores)})
    return {"cores": cores, "caches": [asdict(cache) for cache in caches], "calls": calls}


def _estimates(load: Load, caches: tuple[Cache, ...], cores: int) -> dict[str, Any]:
    waiting, speed, last = load.waiting_cycles(caches, cores), load.speed(caches, cores), caches[-1].n_bytes
    sizes = sorted({max(last // 16, 1), max(last // 4, 1), last, 4 * last})
    return {
        "blob_bytes": load.blob_bytes,
        "scratch_bytes": load.scratch_bytes,
        "working_set_bytes": load.blob_bytes + load.scratch_bytes,
        "share_in_cache": {f"L{cache.level}": load.share_in(cache, cores) for cache in caches},
        "estimated_compute_cycles": float(load.compute_cycles),
        "estimated_cache_cycles": waiting,
        "estimated_bound": "cache" if waiting > load.compute_cycles else "compute",
        "estimated_speed_by_cores": [
            {"cores": count, "speed": load.speed(caches, count) / speed}
            for count in sorted({1, cores, 2 * cores, 4 * cores})
        ],
        "estimated_speed_by_cache": [
            {"n_bytes": size, "speed": load.speed(with_last_level(caches, size), cores) / speed}
            for size in sizes
        ],
    }
