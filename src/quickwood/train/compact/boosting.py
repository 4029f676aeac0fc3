"""LogitBoost (Friedman, Hastie and Tibshirani), with the number of rounds found by cross-validation.

The model on all rows and one for each fold advance together, a round at a time. Every tree of a round is
grown by one thread from scores that the round does not change, so threads cannot alter the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit.target import default_target
from quickwood.train.compact.columns import Columns
from quickwood.train.compact.scores import score_kernels
from quickwood.train.compact.tree import TreeGrower
from quickwood.train.folds import deal_folds
from quickwood.train.stopping import share_stoppably, stop_flag

N_FOLDS = 5
ENOUGH_HELD_OUT = 5000  # Rows. Folds beyond those that hold so many are not run.
MAX_ROUNDS = 1000
PATIENCE = 10  # Rounds past the best before the search ends.
LEAST_FALL = 1e-3  # The share of the held-out loss that a round must remove to be gain its trees.
NORMALISED_CELLS = 2**21  # Of one native call, so that Ctrl-C is noticed.
RAREST_SHARE = 1e-12  # Of a class whose rows weigh nothing, so that its score is finite.


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    columns: Columns
    classes: Array  # int32 (n_rows,)
    n_classes: int
    weights: Array  # float64 (n_rows,), as the user gave them
    max_depth: int
    learning_rate: float
    penalty: float

    @cached_property
    def scaled_weights(self) -> Array:
        """Those that are not zero have a mean of one, so that the user's unit changes nothing."""
        shares = self.weights / self.weights.max()
        scaled: Array = shares * (np.count_nonzero(shares) / shares.sum())
        return scaled

    @property
    def scored_classes(self) -> range:
        """The classes that get a tree in each round."""
        return range(1 if self.n_classes == 2 else 0, self.n_classes)

    @cached_property
    def start(self) -> Array:
        """Each class's first score, from its share of the weight."""
        totals = np.bincount(self.classes, self.scaled_weights, self.n_classes)
        scores: Array = np.log(np.maximum(totals / totals.sum(), RAREST_SHARE))
        return scores - scores[0] if self.n_classes == 2 else scores

    @property
    def shrinkage(self) -> float:
        return self.learning_rate * (1 if self.n_classes == 2 else 1 - 1 / self.n_classes)


class Booster:
    """The scores of every row under a model that never sees the held-out ones."""

    def __init__(self, problem: Problem, is_held_out: Array) -> None:
        self._problem, self._kernels = problem, score_kernels(default_target(), problem.columns.values.dtype)
        self._rows = np.flatnonzero(~is_held_out & (problem.scaled_weights > 0))
        self._held_out = np.flatnonzero(is_held_out)
        self.scores = np.repeat(problem.start[:, None], len(is_held_out), axis=1)
        self._normalisers = np.empty(len(is_held_out))
        self.end_round()

    def add_tree(self, own_class: int, grower: TreeGrower) -> Array:
        problem, scores = self._problem, self.scores[own_class]
        given = problem.classes, problem.scaled_weights, scores, self._normalisers
        self._kernels.respond(own_class, len(scores), *given, grower.gradient_pairs)
        nodes = grower.grow(self._rows, problem.weights)
        for field in ("value", "constant", "slope"):
            nodes[field] *= problem.shrinkage
        self._kernels.add_tree(*problem.columns.arguments, nodes, scores, stop_flag())
        return nodes

    def end_round(self) -> None:
        n_classes, n_rows = self.scores.shape
        step = max(NORMALISED_CELLS // n_classes, 1)
        for begin in range(0, n_rows, step):
            end = min(begin + step, n_rows)
            self._kernels.normalise(n_classes, n_rows, self.scores, self._normalisers, begin, end)

    def held_out_loss(self) -> float:
        problem, rows = self._problem, self._held_out
        losses = self._normalisers[rows] - self.scores[problem.classes[rows], rows]
        return float(np.sum(losses * problem.scaled_weights[rows]))


def boost(
    problem: Problem,
    n_rounds: int | None,
    seed: int,
    n_threads: int,
    report: Callable[[int, int | None], None],
) -> list[list[Array]]:
    """Return each round's trees. With no `n_rounds`, they end where the held-out loss stops falling."""
    whole = Booster(problem, np.zeros(len(problem.classes), bool))
    folds = [] if n_rounds else [Booster(problem, rows) for rows in _held_out_sets(problem, seed)]
    rounds: list[list[Array]] = []
    losses = [sum(fold.held_out_loss() for fold in folds)]
    while len(rounds) < (n_rounds or MAX_ROUNDS):
        rounds.append(_run_round(problem, [whole, *folds], n_threads))
        report(len(rounds), n_rounds)
        losses.append(sum(fold.held_out_loss() for fold in folds))
        if not n_rounds and len(rounds) - best_round(losses) >= PATIENCE:
            break
    return rounds[: n_rounds or best_round(losses)]


def best_round(losses: list[float]) -> int:
    """Return the number of rounds of least loss, when each is charged a little. `losses[0]` has none."""
    charged = np.array(losses) * (1 + LEAST_FALL) ** np.arange(len(losses))
    return int(charged[1:].argmin()) + 1


def _held_out_sets(problem: Problem, seed: int) -> list[Array]:
    folds = deal_folds(problem.classes, problem.scaled_weights, N_FOLDS, seed)
    # With a class's only row held out, the loss would rise for no fault of the rounds.
    is_alone = np.bincount(problem.classes[folds >= 0], minlength=problem.n_classes) < 2
    folds[is_alone[problem.classes]] = -1
    sizes = np.bincount(folds[folds >= 0])
    return [folds == fold for fold, size in enumerate(sizes) if size and sizes[:fold].sum() < ENOUGH_HELD_OUT]


def _run_round(problem: Problem, boosters: list[Booster], n_threads: int) -> list[Array]:
    """Add a tree for each class to each booster, and return the first booster's."""
    jobs = [(booster, own_class) for booster in boosters for own_class in problem.scored_classes]
    trees: dict[int, Array] = {}

    def work(tasks: Iterator[int]) -> None:
        grower = TreeGrower(problem.columns, problem.max_depth, problem.penalty)
        for task in tasks:
            booster, own_class = jobs[task]
            trees[task] = booster.add_tree(own_class, grower)

    share_stoppably(work, range(len(jobs)), n_threads)
    for booster in boosters:
        booster.end_round()
    return [trees[task] for task in range(len(problem.scored_classes))]
