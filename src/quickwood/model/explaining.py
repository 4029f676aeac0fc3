"""From what a user passes to `explain`, to the rows that an `Explainer` takes and the cells that it shows."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.errors import InputError, OptionError, option
from quickwood.explain import Batch, Explainer, Explanation
from quickwood.forest import Composite, Forest, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.forest import Ensemble
from quickwood.importers.wrappers import output_names
from quickwood.model.pipeline import Steps
from quickwood.model.routing import Route, Router
from quickwood.tables import RowReader


class Explaining:
    def __init__(
        self,
        model: Forest | Composite,
        router: Router,
        steps: Steps | None,
        compiled_steps: Steps | None,
        n_threads: int | None,
    ) -> None:
        self._model, self._router, self._n_threads = model, router, n_threads
        self._steps, self._compiled_steps = steps, compiled_steps
        self._explainers: dict[bool, Explainer] = {}

    def explainer(self, features: str) -> Explainer:
        if not isinstance(features, str) or features not in ("input", "transformed"):
            raise OptionError(option("features") + f" must be 'input' or 'transformed', not {features!r}")
        by_input = features == "input" or not _has_steps(self._model)
        if by_input not in self._explainers:
            self._explainers.setdefault(by_input, Explainer(self._model, self._n_threads, by_input))
        return self._explainers[by_input]

    def explain(
        self, X: Any, background: Any, by_pairs: bool, features: str, memory_limit: int | None
    ) -> Explanation:
        explainer, route = self.explainer(features), self._router.route(X)
        batch = Batch(route.backend.forest, route.read())
        others, base = (
            (None, explainer.expected_scores()) if background is None else self._background(background)
        )
        values, data = explainer.values(batch, others, by_pairs, memory_limit)
        if data is None:
            data = self._input_cells(route) if explainer.by_input else self._transformed_cells(route, values)
        names = self._input_names if explainer.by_input else self._transformed_names
        return Explanation(values, base, data, self._model, explainer.encoding, batch.rows.single, names)

    @property
    def _input_names(self) -> list[str] | None:
        return self._steps.output_names if self._steps else None

    @cached_property
    def _transformed_names(self) -> list[str] | None:
        if not self._compiled_steps:
            return None
        return output_names([*(self._steps.steps if self._steps else ()), *self._compiled_steps.steps])

    def _background(self, background: Any) -> tuple[Batch, Array]:
        """Return the rows, and the mean of their raw scores."""
        try:
            route = self._router.route(background)
            if not (rows := route.read()).n_rows:
                raise InputError("there are no rows; give some, or leave out " + option("background"))
            scores = route.backend.on_cpu.run_rows(Output.RAW, rows, None).reshape(rows.n_rows, -1)
        except InputError as error:
            raise InputError("in the background: " + error.message) from None
        return Batch(route.backend.forest, rows), scores.mean(axis=0, dtype=np.float64)

    def _input_cells(self, route: Route) -> Array:
        """Return the rows from before the compiled steps, where those ran in Python."""
        assert route.input_route
        given, reader = route.input_route.rows, route.input_route.backend.reader
        return _cells_of(self._model, reader.rows_of(given.toarray() if hasattr(given, "tocsr") else given))

    def _transformed_cells(self, route: Route, values: Array) -> Array:
        """Column steps keep only the side of each threshold, so the fitted steps must give the values."""
        forest = self._model.forests[0]
        if self._compiled_steps:
            with suppress(InputError):  # They need the columns that they drop, and the model does not.
                rows = self._compiled_steps.transform(route.rows, forest.encoding.n_columns)[0]
                return _cells_of(forest, RowReader(forest).rows_of(rows))
        return np.full(values.shape[:2], np.nan)


def _has_steps(model: Forest | Composite) -> bool:
    """Whether some forest is given other columns than the input's."""
    columns = np.arange(model.encoding.n_columns)
    return isinstance(model, Composite) and not all(
        np.array_equal(it.inputs, columns) for it in model.members
    )


def _cells_of(model: Ensemble, rows: Rows) -> Array:
    cells = np.full((rows.n_rows, model.encoding.n_columns), np.nan, rows.dtype)
    if rows.n_rows:
        cells[:, model.used_columns if rows.compact else slice(None)] = rows.read(0, rows.n_rows)
    return cells
