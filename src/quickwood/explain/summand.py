"""One forest's part of a model's SHAP values, and the kernels that it builds at first use."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from quickwood.cpu.backend import INPUT_DTYPES
from quickwood.cpu.bitslice.wires import TILE_ROWS
from quickwood.cpu.loaded import Loaded
from quickwood.explain.column_steps import MemberDecider
from quickwood.explain.decisions import Decider
from quickwood.explain.games import AgainstBackground, ByCover, Game
from quickwood.explain.interventions import build_interventions
from quickwood.explain.players import Players
from quickwood.explain.quadrature import LONE_ROW, build_quadrature, group_rows
from quickwood.explain.schedule import Schedule
from quickwood.explain.terms import Term
from quickwood.forest import Composite, Forest, Rows
from quickwood.forest.arrays import Array
from quickwood.jit.compiler import BUILD_LOCK
from quickwood.jit.target import default_target

Built = TypeVar("Built")


class Batch(NamedTuple):
    """Rows, and what reads them: the model, its form `with_narrow` tables, or its one forest alone."""

    model: Forest | Composite
    rows: Rows

    def read(self, begin: int, n_rows: int) -> Array:
        return self.rows.checked_block(self.model, begin, min(begin + n_rows, self.rows.n_rows))


class Summand:
    def __init__(self, term: Term, players: Players, n_scores: int) -> None:
        self._term, self._forest, self._players, self._n_scores = term, term.forest, players, n_scores
        self._factors = term.weights * (term.forest.reduction.scale / term.forest.reduction.divisor)
        self._keeps_outputs = (
            term.sources.tolist() == term.targets.tolist() == [*range(term.forest.n_outputs)]
        )
        self._keeps_outputs &= term.forest.n_outputs == n_scores
        self._target, self._built = default_target(), dict[Hashable, Any]()

    def warm_up(self, model: Forest | Composite) -> None:
        for dtype in INPUT_DTYPES:
            self.decider(model, dtype)
        for n_lanes in (LONE_ROW, group_rows(self._target)):
            self._quadrature(False, n_lanes)

    def expected_scores(self) -> Array:
        reduction = self._forest.reduction
        return self._weighed(
            reduction.adjusted(reduction.start + self._schedule().expected), self._term.weights
        )

    def decider(self, model: Forest | Composite, dtype: np.dtype[Any]) -> Decider | MemberDecider:
        if isinstance(model, Composite):
            return self._once(MemberDecider, model, self._term.member, self._target)
        return self._once(Decider, self._forest, self._target, dtype)

    def game(self, background: Batch | None, by_pairs: bool) -> Game:
        forest, sizes = self._forest, (self._players.count ** (1 + by_pairs), self._forest.n_outputs)
        if background is None:
            return ByCover(
                *sizes, self._schedule(), group_rows(self._target), partial(self._quadrature, by_pairs)
            )
        model, rows = background
        n_words, decider = AgainstBackground.n_words(rows.n_rows), self.decider(model, rows.dtype)
        kernel = self._once(build_interventions, forest, self._players, self._target, n_words, by_pairs)
        return AgainstBackground(
            *sizes,
            kernel,
            rows.n_rows,
            lambda begin: decider.decide(background.read(begin, TILE_ROWS), rows, begin),
            forest.trees.n_nodes,
        )

    def add(self, credits: Array, values: Array) -> None:
        """Add what a game gives to (n_rows, n_columns[, n_columns], n_scores)."""
        players, credits = self._players, self._weighed(credits, self._factors)
        if values.ndim == 3:
            is_all = len(players.columns) == values.shape[1]
            values[:, slice(None) if is_all else players.columns] += players.by_column(credits, 1)
            return
        parts = credits.reshape(len(values), players.count, players.count, self._n_scores)
        own = np.arange(players.count)
        pairs, main = (parts + parts.swapaxes(1, 2)) / 2, parts[:, own, own]
        pairs[:, own, own] = 0
        for other in own:  # `sum` would add in an order that depends on the number of rows.
            main -= pairs[:, :, other]
        pairs[:, own, own] = main
        values[:, players.columns[:, None], players.columns] += players.by_column(
            players.by_column(pairs, 1), 2
        )

    def _weighed(self, numbers: Array, weights: Array) -> Array:
        """Turn a last axis of the forest's outputs into one of the model's raw scores."""
        if self._keeps_outputs:
            return np.asarray(numbers * weights)
        scores = np.zeros((*numbers.shape[:-1], self._n_scores))
        for source, target, weight in zip(self._term.sources, self._term.targets, weights, strict=True):
            scores[..., target] += numbers[..., source] * weight
        return scores

    def _schedule(self) -> Schedule:
        return self._once(Schedule, self._forest, self._players)

    def _quadrature(self, by_pairs: bool, n_lanes: int) -> Loaded:
        return self._once(build_quadrature, self._schedule(), self._target, n_lanes, by_pairs)

    def _once(self, build: Callable[..., Built], *arguments: Hashable) -> Built:
        if (key := (build, *arguments)) not in self._built:
            with BUILD_LOCK:
                if key not in self._built:
                    self._built[key] = build(*arguments)
        built: Built = self._built[key]
        return built
