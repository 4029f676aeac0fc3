"""From what a user passes to `explain`, to the rows that an `Explainer` takes and the cells that it shows."""

from contextlib import suppress
from typing import Any, Literal, get_args

import numpy as np

from quickwood.errors import InputError, OptionError, option
from quickwood.explain import Batch, Explainer, Explanation, shared_features
from quickwood.forest import Composite, Forest, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.forest import Ensemble
from quickwood.importers.wrappers import output_names
from quickwood.model.pipeline import Steps
from quickwood.model.routing import Route, Router
from quickwood.tables import RowReader

Features = Literal["input", "transformed"]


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
        self._prepared: dict[Features, tuple[Explainer, list[str]]] = {}

    def warm_up(self) -> None:
        self._prepare("input")[0].warm_up()

    def explain(
        self, X: Any, background: Any, by_pairs: bool, features: Features, memory_limit: int | None
    ) -> Explanation:
        (explainer, names), route = self._prepare(features), self._router.route(X)
        batch = Batch(route.backend.forest, route.read())
        others, base = (
            (None, explainer.expected_scores()) if background is None else self._background(background)
        )
        values, data = explainer.values(batch, others, by_pairs, memory_limit)
        if data is None:
            data = self._input_cells(route) if explainer.by_input else self._transformed_cells(route, values)
        return Explanation(values, base, data, self._model, explainer.encoding, batch.rows.single, names)

    def _prepare(self, features: Features) -> tuple[Explainer, list[str]]:
        if not isinstance(features, str) or features not in get_args(Features):
            raise OptionError(option("features") + f" must be 'input' or 'transformed', not {features!r}")
        if features not in self._prepared:
            explainer = Explainer(self._model, self._n_threads, _is_by_input(self._model, features))
            names = feature_names(self._model, self._steps, self._compiled_steps, features)
            self._prepared.setdefault(features, (explainer, names))
        return self._prepared[features]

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


def feature_names(
    model: Forest | Composite, steps: Steps | None, compiled_steps: Steps | None, features: Features
) -> list[str]:
    if _is_by_input(model, features):
        encoding, names = model.encoding, steps.output_names if steps else None
    else:
        every = [*(steps.steps if steps else ()), *compiled_steps.steps] if compiled_steps else []
        encoding, names = shared_features(model), output_names(every) if every else None
    return list(names or encoding.names or (f"f{at}" for at in range(encoding.n_columns)))


def _is_by_input(model: Forest | Composite, features: Features) -> bool:
    """Without compiled steps, the two kinds of features are the same."""
    if features == "input" or isinstance(model, Forest):
        return True
    return all(np.array_equal(it.inputs, np.arange(model.encoding.n_columns)) for it in model.members)


def _cells_of(model: Ensemble, rows: Rows) -> Array:
    cells = np.full((rows.n_rows, model.encoding.n_columns), np.nan, rows.dtype)
    if rows.n_rows:
        cells[:, model.used_columns if rows.compact else slice(None)] = rows.read(0, rows.n_rows)
    return cells
