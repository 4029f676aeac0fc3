"""From a forest and rows to SHAP values: what is refused, what is built at first use, and the threads."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from quickwood.cpu.backend import INPUT_DTYPES
from quickwood.cpu.bitslice.engine import MAX_NODES
from quickwood.cpu.bitslice.wires import TILE_ROWS
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.planner import CYCLES_PER_MICROSECOND, THREAD_MICROSECONDS
from quickwood.errors import InputError, ModelError, OptionError, option
from quickwood.explain.decisions import Decider
from quickwood.explain.games import AgainstBackground, ByCover, Game
from quickwood.explain.interventions import build_interventions
from quickwood.explain.native import WORD_ROWS
from quickwood.explain.players import Players
from quickwood.explain.quadrature import LONE_ROW, build_quadrature, group_rows
from quickwood.explain.schedule import Schedule
from quickwood.forest import Ensemble, Forest, Rows
from quickwood.forest.arrays import FEWER_NODES, Array
from quickwood.jit.blob import round_up
from quickwood.jit.compiler import BUILD_LOCK
from quickwood.jit.target import default_target
from quickwood.system import threads

Built = TypeVar("Built")

MEMORY_LIMIT = 2**32


def why_unexplainable(forest: Ensemble, has_background: bool = False) -> str | None:
    if not isinstance(forest, Forest):
        return "it is a cascade, whose later forests read earlier ones' outputs; explain a first-layer forest"
    trees = forest.trees
    if trees.linear is not None:
        return "it has linear leaves; train it without them"
    if not forest.reduction.is_sum:
        combination = forest.reduction.combination.value
        return f"its score is the {combination} of its trees, not their sum; train another kind of forest"
    if trees.n_nodes > MAX_NODES:
        return f"it has {trees.n_nodes:,} nodes; the limit is {MAX_NODES:,}, so {FEWER_NODES}"
    if not np.isfinite(trees.leaf_value).all():
        return "a leaf's value is not finite; train it again on finite targets"
    if not has_background and (trees.cover is None or not np.all((trees.cover >= 0) & (trees.cover < 1e300))):
        lack = "no cover" if trees.cover is None else "a negative or infinite cover"
        cause = f"it has {lack} (the training weight that reached each node)"
        return f"{cause}; give rows as " + option("background") + " instead"
    return None


def require_explainable(forest: Ensemble, has_background: bool = False) -> None:
    if reason := why_unexplainable(forest, has_background):
        raise ModelError("this model cannot be explained: " + reason)


class Explainer:
    def __init__(self, forest: Ensemble, n_threads: int | None) -> None:
        require_explainable(forest, has_background=True)
        assert isinstance(forest, Forest)
        self._forest, self._players, self._target = forest, Players(forest), default_target()
        self._n_threads = n_threads or threads.granted_cores()
        self._built: dict[Hashable, Any] = {}

    def warm_up(self) -> None:
        for dtype in INPUT_DTYPES:
            self._decider(dtype)
        for n_lanes in (LONE_ROW, group_rows(self._target)):
            self._quadrature(False, n_lanes)

    def expected_scores(self) -> Array:
        """Return the raw scores of a row of which nothing is known."""
        reduction = self._forest.reduction
        return reduction.adjusted(reduction.start + self._schedule().expected)

    def values(
        self, rows: Rows, background: Rows | None, by_pairs: bool, memory_limit: int | None
    ) -> tuple[Array, Array]:
        """Return (n_rows, n_columns[, n_columns], n_outputs), and the rows with NaN for cells not read."""
        forest, n_columns = self._forest, self._forest.encoding.n_columns
        shape = rows.n_rows, *[n_columns] * (1 + by_pairs), forest.n_outputs
        try:
            values, data = np.zeros(shape), np.full(shape[:2], np.nan, rows.dtype)
        except (MemoryError, ValueError):
            size = 8 * np.prod(shape, dtype=float) / 1e9
            raise InputError(f"the values would take {size:,.0f} GB; explain fewer rows at a time") from None
        if not rows.n_rows:
            return values, data
        game, decider = self._game(background, by_pairs), self._decider(rows.dtype)
        step, n_threads = self._fit(game, decider, rows.n_rows, memory_limit)
        task_rows = min(round_up(-(-rows.n_rows // n_threads**2), step), TILE_ROWS)

        def work(starts: Iterator[int]) -> None:
            for begin in starts:
                block = self._read(rows, begin, task_rows)
                data[begin : begin + len(block), forest.used_columns if rows.compact else slice(None)] = block
                decisions = decider.decide(block, rows, begin)
                for first in range(0, len(block), step):
                    n_rows = min(step, len(block) - first)
                    self._place(game.credits(decisions, first, n_rows), values[begin + first :][:n_rows])

        threads.share(work, range(0, rows.n_rows, task_rows), n_threads)
        return values, data

    def _fit(self, game: Game, decider: Decider, n_rows: int, memory_limit: int | None) -> tuple[int, int]:
        """Return how many rows a thread values at once, and how many threads there are."""
        limit = MEMORY_LIMIT if memory_limit is None else memory_limit
        if isinstance(limit, bool) or not isinstance(limit, int | np.integer) or limit < 1:
            raise OptionError(option("memory_limit") + f" must be a positive number of bytes, not {limit!r}")
        n_worthwhile = int(n_rows * game.row_cycles / (2 * THREAD_MICROSECONDS * CYCLES_PER_MICROSECOND))
        n_threads = max(min(self._n_threads, n_worthwhile, n_rows // 16), 1)
        for step in (WORD_ROWS, 16, 1):
            n_bytes = decider.working_bytes + game.working_bytes(min(step, n_rows))
            if (n_fitting := int(limit) // n_bytes) >= (n_threads if step == WORD_ROWS else 1):
                return step, min(n_threads, n_fitting)
        cause = f"explaining one row takes {n_bytes:,} bytes, more than the " + option("memory_limit")
        raise OptionError(cause + f" of {limit:,}; raise it")

    def _read(self, rows: Rows, begin: int, n_rows: int) -> Array:
        return rows.checked_block(self._forest, begin, min(begin + n_rows, rows.n_rows))

    def _place(self, credits: Array, values: Array) -> None:
        players, reduction = self._players, self._forest.reduction
        credits = credits * (reduction.scale / reduction.divisor)
        if values.ndim == 3:
            values[:, players.columns] = players.by_column(credits, 1)
            return
        parts = credits.reshape(len(values), players.count, players.count, self._forest.n_outputs)
        own = np.arange(players.count)
        pairs, main = (parts + parts.swapaxes(1, 2)) / 2, parts[:, own, own]
        pairs[:, own, own] = 0
        for other in own:  # `sum` would add in an order that depends on the number of rows.
            main -= pairs[:, :, other]
        pairs[:, own, own] = main
        values[:, players.columns[:, None], players.columns] = players.by_column(
            players.by_column(pairs, 1), 2
        )

    def _game(self, background: Rows | None, by_pairs: bool) -> Game:
        forest, sizes = self._forest, (self._players.count ** (1 + by_pairs), self._forest.n_outputs)
        if background is None:
            return ByCover(
                *sizes, self._schedule(), group_rows(self._target), partial(self._quadrature, by_pairs)
            )
        n_words, decider = AgainstBackground.n_words(background.n_rows), self._decider(background.dtype)
        kernel = self._once(build_interventions, forest, self._players, self._target, n_words, by_pairs)
        return AgainstBackground(
            *sizes,
            kernel,
            background.n_rows,
            lambda begin: decider.decide(self._read(background, begin, TILE_ROWS), background, begin),
            forest.trees.n_nodes,
        )

    def _decider(self, dtype: np.dtype[Any]) -> Decider:
        return self._once(Decider, self._forest, self._target, dtype)

    def _schedule(self) -> Schedule:
        return self._once(self._checked_schedule)

    def _checked_schedule(self) -> Schedule:
        require_explainable(self._forest)
        return Schedule(self._forest, self._players)

    def _quadrature(self, by_pairs: bool, n_lanes: int) -> Loaded:
        return self._once(build_quadrature, self._schedule(), self._target, n_lanes, by_pairs)

    def _once(self, build: Callable[..., Built], *arguments: Hashable) -> Built:
        if (key := (build, *arguments)) not in self._built:
            with BUILD_LOCK:
                if key not in self._built:
                    self._built[key] = build(*arguments)
        built: Built = self._built[key]
        return built
