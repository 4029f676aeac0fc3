"""Which rows a tree is grown on, and with what weights. Weights are integers, so sums are exact."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.native import Native
from quickwood.jit.target import Target, default_target
from quickwood.train.randomness import Purpose, below, draw, draws, subkey
from quickwood.train.stopping import check_stop

MOST_WEIGHT = 2**31 - 1  # Of one bag.
SCALED_WEIGHT = 2**29  # Fractions are scaled to about this total. Rounding adds at most one for each row.
SCALED_CHANCES = 2**48
STRETCH_DRAWS = 2**22  # Between two looks at whether to stop.


@dataclass(frozen=True, eq=False, kw_only=True)
class Bagging:
    """As in scikit-learn, a row's weight is its chance of being drawn; with no drawing, it is its weight."""

    seed: int
    n_rows: int
    n_draws: int | None  # None: every tree takes every row.
    row_weights: Array | None = None  # int64 (n_rows,), from `whole_weights`
    stated_weight: float | None = None  # The sum of the weights, as the user gave them.
    balanced_classes: Array | None = None  # int32 (n_rows,): in each bag, every class weighs the same.

    @cached_property
    def cumulative_weights(self) -> Array | None:
        return None if self.row_weights is None else np.cumsum(self.row_weights, dtype=np.uint64)

    @property
    def most_weight(self) -> int:
        """A bound on the total weight of a bag."""
        if self.balanced_classes is not None:
            return MOST_WEIGHT
        return self.n_draws or (self.n_rows if self.row_weights is None else int(self.row_weights.sum()))

    def key(self, tree: int, purpose: Purpose) -> int:
        return subkey(subkey(self.seed, tree), purpose)

    def weights(self, tree: int) -> Array:
        """Return every row's weight in a tree's bag, as int32: zero for a row that is out of it."""
        if self.n_draws is None:
            return (
                np.ones(self.n_rows, np.int32)
                if self.row_weights is None
                else self.row_weights.astype(np.int32)
            )
        key = self.key(tree, Purpose.BAG)
        if (cumulative := self.cumulative_weights) is None:
            counts = np.zeros(self.n_rows, np.int32)
            for first in range(0, self.n_draws, STRETCH_DRAWS):
                check_stop()
                stop = min(first + STRETCH_DRAWS, self.n_draws)
                _counter(default_target())(key, first, stop, self.n_rows, counts)
        else:
            chances = np.sort(draws(key, self.n_draws) % cumulative[-1])
            check_stop()
            rows = np.searchsorted(cumulative, chances, side="right")
            counts = np.bincount(rows, minlength=self.n_rows).astype(np.int32)
        if self.balanced_classes is None:
            return counts
        drawn = np.bincount(self.balanced_classes, counts).astype(np.int64)
        each = SCALED_WEIGHT // np.count_nonzero(drawn) // np.maximum(drawn, 1)
        weights: Array = counts * np.maximum(each, 1).astype(np.int32)[self.balanced_classes]
        return weights


@cache
def _counter(target: Target) -> Native:
    """Counts a range of a key's draws by row."""
    kernel = Kernel("count_draws", target)
    key, first, stop, n_rows = (kernel.argument(np.uint64) for _ in range(4))
    counts = kernel.pointer_argument(np.int32)
    for counter in kernel.range(first, stop):
        counts[below(draw(key, counter.to(np.uint64)), n_rows)] += 1
    return Native(compiler.load(kernel.finish(n_rows)))


def whole_weights(weights: Array, *, drawn: bool) -> Array:
    """Return integers in proportion to these weights. Only a zero becomes zero."""
    total = SCALED_CHANCES if drawn else SCALED_WEIGHT
    # Chances are always scaled, so that the weights' unit does not change what is drawn.
    if not drawn and np.all(weights == np.floor(weights)) and weights.sum() <= total:
        return weights.astype(np.int64)
    shares = weights / weights.max()
    scaled: Array = np.maximum(np.rint(shares * (total / shares.sum())), weights > 0).astype(np.int64)
    return scaled
