"""Where kernels' estimates are close, this machine decides between them.

Calls are divided by size into bands. When the first call of a band arrives, the kernels that are close in it
take turns on made-up rows for a few milliseconds, at both of its ends. Each estimate is then scaled to agree
with those two times. The findings are kept beside the generated code, so later processes build only the
winners. No kernel changes a result.
"""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np

from quickwood.cpu.caches import host_core
from quickwood.cpu.costs import CALL_CYCLES, CYCLES_PER_MICROSECOND, coefficients, is_fitted
from quickwood.cpu.engine import Engine
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.planner import ANY_ROWS, BANDS, SIZES, Plan, cheapest, cut_at, describe_rows, kernel_name
from quickwood.cpu.stopwatch import Stopwatch
from quickwood.cpu.walk.interleaved import InterleavedWalk
from quickwood.forest import Rows, reference
from quickwood.forest.arrays import Array
from quickwood.forest.probes import random_rows
from quickwood.forest.splits import Splits
from quickwood.jit.target import host_cpu
from quickwood.system import cache

# How far above the lowest estimate a kernel may be, and still be timed; and so for a borrowed table.
CLOSE, LOOSELY_CLOSE = 1.15, 1.35
# A rival's code takes longer to build than a small forest to compile, and a large forest's layout seconds.
RACED_NODES = range(2**12, 2**19)
MOST_COLUMNS = 2048  # So that the made-up rows take at most 16 MB.
MOST_ROWS = 1024
TURN_MICROSECONDS, N_TURNS = 150, 5
N_TRACED = 8
KEY_STEP = 1.1  # Forests whose estimates agree this well share their findings, as a retrained model's do.


def with_races(plan: Plan, splits: Splits) -> Plan:
    """Mark the bands that are to be timed. No choice then reaches across the edge of one."""
    if splits.trees.n_nodes not in RACED_NODES or splits.forest.encoding.n_columns > MOST_COLUMNS:
        return plan
    untimed = tuple(band for band in BANDS if len(_close_in(plan, band)) > 1)
    edges = {edge for band in untimed for edge in (band.start, band.stop)}
    return replace(plan, choices=cut_at(plan.choices, edges), untimed=untimed)


def race(
    plan: Plan, band: range, splits: Splits, dtype: np.dtype[Any], build: Callable[[Engine], Loaded]
) -> Plan:
    """Return the plan with this band decided. `build` gives a kernel of raw scores, for rows of `dtype`."""
    engines, untimed = _close_in(plan, band), tuple(it for it in plan.untimed if it != band)
    if any(engine.why_unsupported(splits, plan.target) for engine in engines):  # It takes only float32.
        return replace(plan, untimed=untimed)
    ends = np.unique(np.clip([band.start, band.stop - 1], 1, MOST_ROWS)).tolist()
    estimates = np.array([plan.costs[engine].cycles(np.array(ends)) for engine in engines])
    rough = np.rint(np.log(estimates) / math.log(KEY_STEP)).tolist()
    facts = host_cpu(), host_core(), plan.target, str(dtype), [*map(kernel_name, engines)], ends, rough
    # A release that changes a kernel fits the table again.
    key = "race-" + sha256(repr((facts, coefficients(plan.target))).encode()).hexdigest()
    if (found := cache.read(key)) is None:
        times = _cycles({it: build(it) for it in engines}, ends, estimates.min(axis=0), splits, dtype)
        cache.write(key, found := json.dumps((times / estimates).tolist()).encode())

    sizes, factors = SIZES[band.start : band.stop], np.array(json.loads(found))
    by_size = {engine: np.interp(sizes, ends, own) for engine, own in zip(engines, factors, strict=True)}
    others = [choice for choice in plan.choices if choice.rows.start not in band]
    choices = sorted([*others, *cheapest(plan.costs, band, by_size)], key=lambda choice: choice.rows.start)
    size, each = ends[-1], (factors * estimates)[:, -1] / ends[-1]
    timed = ", ".join(f"{kernel_name(it)} {own:,.0f}" for it, own in zip(engines, each, strict=True))
    return replace(
        plan,
        choices=tuple(choices),
        untimed=untimed,
        notes=(
            *plan.notes,
            f"timed on this machine for {describe_rows(band)}, in cycles a row at {size:,}: {timed}",
        ),
    )


def _close_in(plan: Plan, band: range) -> list[Engine]:
    sizes = SIZES[max(band.start, 1) : band.stop]
    cycles = np.array([cost.cycles(sizes) for cost in plan.costs.values()])
    excess = cycles / cycles.min(axis=0)
    # Of the largest calls, some leave most of a tile empty. That alone is no reason for another kernel.
    excess = excess.min(axis=1) if band.stop < ANY_ROWS else excess[:, -1]
    limit = CLOSE if is_fitted(plan.target) else LOOSELY_CLOSE
    chosen = {
        choice.engine
        for choice in plan.choices
        if choice.rows.start < band.stop and band.start < choice.rows.stop
    }
    return [it for it, least in zip(plan.costs, excess, strict=True) if least <= limit or it in chosen]


def _cycles(
    kernels: dict[Engine, Loaded], sizes: list[int], expected: Array, splits: Splits, dtype: np.dtype[Any]
) -> Array:
    """Return each kernel's least time for a call of each size."""
    counts = (TURN_MICROSECONDS * CYCLES_PER_MICROSECOND // expected).clip(1, MOST_ROWS // np.array(sizes))
    n_rows = min(N_TURNS * int((counts * sizes).max()), MOST_ROWS)
    rows = random_rows(splits.forest, n_rows, np.random.default_rng(0)).astype(dtype)
    best = np.full((len(kernels), len(sizes)), math.inf)
    for end, (size, count) in enumerate(zip(sizes, counts.astype(int).tolist(), strict=True)):
        watches = [Stopwatch(kernel, splits.forest, size) for kernel in kernels.values()]
        for turn in range(N_TURNS):
            first = turn % (n_rows // (size * count)) * size * count  # New rows take new paths.
            for at, watch in enumerate(watches):
                watch.seconds(rows[-size:])  # The other kernels have taken its place in the caches.
                best[at, end] = min(best[at, end], watch.seconds(rows[first : first + size * count]))
    if any(follows_paths := [isinstance(engine, InterleavedWalk) for engine in kernels]):
        best[follows_paths] *= _path_factor(splits, rows[:N_TRACED])
    cycles: Array = best * 1e6 * CYCLES_PER_MICROSECOND + CALL_CYCLES
    return cycles


def _path_factor(splits: Splits, rows: Array) -> float:
    """Return how much longer the training rows' paths were than these rows' are. It can be twice."""
    forest, trees = splits.forest, splits.trees
    if trees.cover is None or len(trees.sets):  # The reference predictor takes a set at a time.
        return 1.0
    leaves = reference.find_leaves(trees, reference.encode(forest, rows, Rows.of_array(rows)))
    n_nodes = (trees.depth[trees.is_leaf][leaves] + 1).sum() / len(rows)
    return float(splits.reach.sum() / n_nodes)
