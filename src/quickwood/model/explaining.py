"""From what a user passes to `explain`, to the rows that an `Explainer` takes and the cells that it shows."""

from contextlib import suppress
from typing import Any, Literal, get_args

import numpy as np

from quickwood.errors import InputError, OptionError, option
from quickwood.explain import Batch, Explained, Explainer, Explanation
from quickwood.forest import Composite, Encoding, Forest, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.forest.forest import Ensemble
from quickwood.importers.wrappers import output_names
from quickwood.model.pipeline import Steps
from quickwood.model.pipeline.branches import Branches
from quickwood.model.routing import Route, Router
from quickwood.tables import RowReader

Features = Literal["input", "transformed"]


class Explaining:
    def __init__(
        self,
        model: Forest | Composite,
        router: Router,
        steps: Steps | None,
        fallback_steps: Steps | None,
        n_threads: int | None,
    ) -> None:
        self._model, self._router, self._n_threads = model, router, n_threads
        self._steps, self._fallback_steps = steps, fallback_steps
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
            data = self._cells(explainer.features, route, batch.rows.n_rows)
        return Explanation(
            values, base, data, self._model, explainer.features.encoding, batch.rows.single, names
        )

    def _prepare(self, features: Features) -> tuple[Explainer, list[str]]:
        if not isinstance(features, str) or features not in get_args(Features):
            raise OptionError(option("features") + f" must be 'input' or 'transformed', not {features!r}")
        if features not in self._prepared:
            explainer = Explainer(
                self._model, _explained(self._model, self._steps, features), self._n_threads
            )
            names = feature_names(self._model, self._steps, self._fallback_steps, features)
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

    def _cells(self, explained: Explained, route: Route, n_rows: int) -> Array:
        """Return the features' values, where they are not the rows that the back end read."""
        cells = np.full((n_rows, explained.encoding.n_columns), np.nan)
        if explained.of_input is not None:
            route = route.input_route or route
            given = route.rows.toarray() if hasattr(route.rows, "tocsr") else route.rows
            read = _cells_of(self._model, route.backend.reader.rows_of(given))
            last = len(explained.of_input) - 1 - np.unique(explained.of_input[::-1], return_index=True)[1]
            cells[:, explained.of_input[last]] = read[:, last]
        elif self._fallback_steps:  # Column steps keep only the side of each threshold.
            forest = self._model.forests[0]
            with suppress(InputError):  # The fitted steps may need a column that the model does not.
                rows = self._fallback_steps.transform(route.rows, forest.encoding.n_columns)[0]
                return _cells_of(forest, RowReader(forest).rows_of(rows))
        return cells


def feature_names(
    model: Forest | Composite, steps: Steps | None, fallback_steps: Steps | None, features: Features
) -> list[str]:
    explained, before = _explained(model, steps, features), steps.steps if steps else []
    if explained.of_input is None:
        before = [*before, *fallback_steps.steps] if fallback_steps else []
    elif _plain_branches(steps):
        before = before[:-1]
    names = (output_names(before) if before else None) or explained.encoding.names
    return list(names or (f"f{at}" for at in range(explained.encoding.n_columns)))


def _explained(model: Forest | Composite, steps: Steps | None, features: Features) -> Explained:
    if branches := _plain_branches(steps):
        return _before(branches)
    columns = np.arange(model.encoding.n_columns)
    if (
        features == "input"
        or isinstance(model, Forest)
        or all(np.array_equal(it.inputs, columns) for it in model.members)
    ):
        return Explained(model.encoding, columns)
    first, *others = (forest.encoding for forest in model.forests)
    if any(it.names is None or it.names != first.names for it in others):
        raise OptionError(
            option("features", "transformed") + " needs forests that are all given features of the same "
            "names, and this model's are not; leave it out"
        )
    return Explained(first, None)


def _plain_branches(steps: Steps | None) -> Branches | None:
    """Return the last step, if all that it does is to read the same columns once for each member."""
    last = steps.steps[-1].transformer if steps else None
    return last if isinstance(last, Branches) and not any(it.steps for it in last.branches) else None


def _before(branches: Branches) -> Explained:
    """The copies of a column are one feature. It is shown as the last member that uses it reads it."""
    models, none = [branch.model for branch in branches.branches], np.zeros(0, int)
    lists = {at: it.encoding.categories.get(at) for it in models for at in it.used_columns.tolist()}
    encoding = Encoding(
        n_columns=branches.n_features_in_,
        feature_column=none,
        feature_rule=none,
        names=tuple(getattr(branches, "feature_names_in_", None) or ()) or None,
        categories={at: known for at, known in lists.items() if known},
        absent_entries="refuse",
    )
    return Explained(encoding, np.concatenate([it.used_columns for it in models]))


def _cells_of(model: Ensemble, rows: Rows) -> Array:
    cells = np.full((rows.n_rows, model.encoding.n_columns), np.nan, rows.dtype)
    if rows.n_rows:
        cells[:, model.used_columns if rows.compact else slice(None)] = rows.read(0, rows.n_rows)
    return cells
