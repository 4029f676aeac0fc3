"""Where a feature with more distinct values than bins is cut.

Quantiles alone would put the top 0.4% of the rows in one bin, however far apart their values or targets are.
So each gap between neighbouring values gets a claim to a cut from several measures, and cuts are dealt in
proportion to the claims, at most one to a gap:

- rows: the rows beside the gap. Alone, this gives quantiles.
- tails: the same, divided by the rows beyond the gap, so that bins shrink to single values at both ends.
- width: the gap's own, for far values, and the space between clusters.
- emphasis: the rarity of the targets beside it, and the rows' weights.

Take 1,000 rows from 0 to 1 and one at 50, with 254 cuts to deal. Quantiles cut every fourth gap, and
put the 50 in one bin with 0.999. The last gap has the greatest claim by both tails and width, so it is cut.

A gap where the target steps is cut for certain. Targets and weights count only along a feature where they are
clearly not in random order: cuts that followed noise would flatter out-of-bag scores.

Only correctly rounded arithmetic is used, in a fixed order, so that every CPU chooses the same cuts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Self

import numpy as np

from quickwood.forest.arrays import Array, offsets_of
from quickwood.train.levels import Levels, stable_order
from quickwood.train.sparse_levels import SparseLevels
from quickwood.train.stopping import check_stop

# Parts of the cuts. `python -m benchmarks.train --section tails` measures them.
ROWS_PARTS, TAILS_PARTS, WIDTH_PARTS, EMPHASIS_PARTS = 3, 1, 2, 2
UNEVEN = 4  # An emphasis whose greatest is under this many times its mean adds nothing to quantiles.
N_STRETCHES = 256
CLUSTERED = 1.5  # Sums over the stretches vary this many times more than chance: 5 standard deviations.
STEP_SHARE = 1 / 64  # A gap with this much of a target's squared changes is a step.


@dataclass(frozen=True, eq=False)
class Guide:
    """What the targets and weights say of the rows that bins are chosen for."""

    is_counted: Array | None  # Which weigh anything, unless all do. The arrays below have an entry for each.
    targets: list[Array]
    emphases: list[Array]  # Each has a mean of one.

    @classmethod
    def of(cls, y: Array, weights: Array | None) -> Self:
        """`y` is each row's class, or for regression (n_rows, n_targets) in fixed point."""
        is_counted = None if weights is None or weights.all() else weights > 0
        rows = slice(None) if is_counted is None else is_counted
        y = y[rows]
        weights = np.ones(len(y)) if weights is None else weights[rows] / weights.max()
        if y.ndim == 1:
            rarity = 1 / np.bincount(y)[y]
            # Between two common classes, noise would hide the steps of a rare one.
            targets = [y.astype(np.float64), *([rarity] if y.max() > 1 else [])]
        else:
            targets = [column.astype(np.float64) for column in y.T]
            rarity = np.zeros(len(y))
            for target in targets:
                rarity += np.square(target - target.mean())
        uneven = [it for it in (rarity * weights, weights) if it.max() > UNEVEN * it.mean()]
        return cls(is_counted, targets, [it / it.mean() for it in uneven])


def choose_edges(values: Array, max_bins: int, guide: Guide) -> Array:
    """Return at most `max_bins - 1` edges, ascending, for one feature of every row."""
    values = values if guide.is_counted is None else values[guide.is_counted]
    levels = Levels.of(values)
    if len(levels.values) <= max_bins:
        return _midway(levels.values[:-1], levels.values[1:])
    gaps = _deal(_claims(values, levels, max_bins - 1, guide), max_bins - 1)
    return _midway(levels.values[gaps], levels.values[gaps + 1])


def choose_sparse_edges(levels: SparseLevels, max_bins: int, guide: Guide) -> tuple[Array, Array]:
    """The same for many features. Return how many edges each has, and all of them end to end."""
    gaps = levels.gaps
    counts = np.bincount(levels.columns[gaps], minlength=levels.cells.shape[1])
    edges, start = _midway(levels.values[gaps], levels.values[gaps + 1]), offsets_of(counts)
    pieces, taken = [], 0
    for column in np.flatnonzero(counts >= max_bins).tolist():
        pieces += [edges[taken : start[column]], choose_edges(levels.filled(column), max_bins, guide)]
        counts[column], taken = len(pieces[-1]), start[column + 1]
    return counts, np.concatenate([*pieces, edges[taken:]])


def _midway(below: Array, above: Array) -> Array:
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _claims(column: Array, levels: Levels, n_cuts: int, guide: Guide) -> Array:
    """Return each gap's chance of being cut. They add up to `n_cuts`."""
    emphasised = list(_emphasised(column, levels, guide))
    n_parts = ROWS_PARTS + TAILS_PARTS + WIDTH_PARTS + EMPHASIS_PARTS * len(emphasised)
    claims = np.zeros(len(levels.values) - 1)
    for parts, measure in chain(_plain_measures(levels), zip(repeat(EMPHASIS_PARTS), emphasised)):
        check_stop()
        claims += _chances(measure, n_cuts * parts / n_parts)
    for target in guide.targets:
        check_stop()
        claims[_steps(target.take(levels.first_rows), n_cuts)] += n_cuts
    return _chances(claims, n_cuts)


def _plain_measures(levels: Levels) -> Iterator[tuple[int, Array]]:
    """Each is written over the last. On a long column, fresh memory costs more than the arithmetic."""
    bounds, starts = levels.bounds, levels.bounds[1:-1]
    measure = np.subtract(bounds[2:], bounds[:-2], dtype=np.float64)
    yield ROWS_PARTS, measure
    spare = np.subtract(bounds[-1], bounds[:-1], dtype=np.float64)
    np.subtract(bounds[2:], bounds[:-2], out=measure)  # Again, since the caller has scaled it in place.
    measure /= np.minimum(starts, spare[1:], out=spare[1:])
    yield TAILS_PARTS, measure
    halves = np.divide(levels.values, 2, out=spare, dtype=np.float64)
    # Bins of equal sums of this give the least error in the value itself.
    yield WIDTH_PARTS, np.sqrt(np.subtract(halves[1:], halves[:-1], out=measure), out=measure)


def _emphasised(column: Array, levels: Levels, guide: Guide) -> Iterator[Array]:
    """Yield a measure for each emphasis that is not in random order along the feature."""
    firsts, order = levels.bounds[:-1], levels.order
    for emphasis in guide.emphases:
        check_stop()
        order = stable_order(column) if order is None else order
        if _is_clustered(in_order := emphasis[order], firsts):
            sums = np.add.reduceat(in_order, firsts)
            yield np.maximum(sums[1:], sums[:-1])


def _is_clustered(amounts: Array, firsts: Array) -> bool:
    """Whether great amounts lie together along the feature, more than they would by chance."""
    deviations = amounts - amounts.mean()
    sums = np.add.reduceat(deviations, firsts[:: max(len(firsts) // N_STRETCHES, 1)])
    return bool(np.square(sums).sum() > CLUSTERED * np.square(deviations).sum())


def _steps(target: Array, n_cuts: int) -> Array:
    """Return the gaps where a target steps, given one row's for each distinct value."""
    spread, changes = target.var() * len(target), np.diff(target)
    total = np.square(changes, out=changes).sum()
    if total >= spread:  # In random order it would be twice that.
        return np.zeros(0, np.intp)
    return np.flatnonzero(changes > (0 if np.count_nonzero(changes) <= n_cuts else total * STEP_SHARE))


def _chances(measure: Array, n_cuts: float) -> Array:
    """Scale a measure to this sum, in place. What a gap has beyond one cut goes to the others."""
    total, unit = measure.sum(), measure.max()
    if unit * n_cuts > total:
        n_top = int(np.ceil(n_cuts))
        top = np.sort(np.partition(measure, -n_top)[-n_top:])
        # With the k greatest cut for certain, this much of the rest earns a cut.
        rest = np.minimum(measure, top[0]).sum() - top[0] * n_top + np.cumsum(top)
        unit = (rest[::-1] / (n_cuts - np.arange(n_top))).min()
        if unit <= 0:
            return (measure > 0).astype(np.float64)
        np.minimum(measure, unit, out=measure)
        measure /= unit
    elif total:
        measure /= total
        measure *= n_cuts
    return measure


def _deal(chances: Array, n_cuts: int) -> Array:
    """Return the gaps at which the chances so far pass another half."""
    return np.unique(np.searchsorted(np.cumsum(chances, out=chances), np.arange(n_cuts) + 0.5))
