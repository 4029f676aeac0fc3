"""From what a user passes to the back end that runs it, for a model with a pipeline's steps.

Compiled steps answer as the fitted ones would for the input's dtypes, so each mix of float32 and float64
columns that matters has its own back end, made at first use.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from quickwood.errors import InputError
from quickwood.forest import Composite, Rows
from quickwood.jit.compiler import BUILD_LOCK
from quickwood.model.backends import Backend, Classes, Shortcut, open_backend
from quickwood.model.pipeline import Steps
from quickwood.model.settings import Settings
from quickwood.tables.dtypes import column_dtypes

MOST_BACKENDS = 16  # Each has its own copy of the trees. The oldest makes way.


class Route(NamedTuple):
    backend: Backend
    rows: Any
    after: Steps | None = None  # The last steps that ran in Python, which give a batch even for one row.
    is_single: bool = False
    input_route: "Route | None" = None  # The route up to the compiled steps, if those ran in Python.

    def read(self) -> Rows:
        rows = self.backend.reader.rows_of(self.rows)
        return replace(rows, single=self.is_single) if self.after else rows


@dataclass(frozen=True, repr=False)
class PlanAfterSteps:
    steps: Steps
    plan: object

    def __repr__(self) -> str:
        return f"First, {self.steps.description}\n{self.plan!r}"


class Router:
    def __init__(
        self, backend: Backend, settings: Settings, steps: Steps | None, fallback_steps: Steps | None
    ) -> None:
        """`steps` run in Python. `fallback_steps` do so only for input that their tables do not cover."""
        self._backend, self._settings, self._steps, self._fallback_steps = (
            backend,
            settings,
            steps,
            fallback_steps,
        )
        model = backend.forest
        self._whole = (
            model
            if isinstance(model, Composite)
            and (model.column_steps or fallback_steps or model.encoding.ignored_columns)
            else None
        )
        if self._whole:
            self._narrow_steps = lru_cache(MOST_BACKENDS)(self._whole.narrow_steps)
        self._others: dict[tuple[bool, ...] | None, Backend] = {}

    @property
    def is_needed(self) -> bool:
        return bool(self._steps or self._whole)

    def run(self, shortcut: Shortcut, X: Any, base_margin: Any = None, classes: Classes = ()) -> Any:
        backend, rows, after, is_single, _ = self.route(X)
        try:
            result = backend.run(backend.shortcut(shortcut.output), rows, base_margin, classes)
        except InputError as error:
            if after is None:
                raise
            raise InputError(error.message + f" (in what the step {after.steps[-1].name!r} gave)") from None
        return result[0] if is_single else result

    def route(self, X: Any) -> Route:
        route = Route(self._backend, X)
        if self._steps:
            route = _through(self._steps, route)
        if (whole := self._whole) is None:
            return route
        narrow = None
        if not hasattr(type(route.rows), "tocsr"):
            if (dtypes := column_dtypes(self._backend.reader.schema, route.rows)) is None:
                return route
            narrow = self._narrow_steps(dtypes, type(route.rows).__module__.startswith("polars."))
            if narrow is not None and not any(narrow):
                return route
        if narrow is not None:
            return route._replace(backend=self.other(whole, narrow))
        if self._fallback_steps:
            bare = _through(self._fallback_steps, route._replace(backend=self.other(whole, None)))
            return bare._replace(input_route=route)
        if hasattr(type(route.rows), "tocsr"):
            return route  # Its reader says why not.
        raise InputError(
            "the pipeline's steps compute otherwise on columns of these types, and this model has only "
            "their forms for NumPy's float32 and float64; convert the columns to one of those"
        )

    def other(self, whole: Composite, narrow: tuple[bool, ...] | None) -> Backend:
        """Return the back end for these of `Composite.precisions`, or with None, for the forest alone."""
        if (backend := self._others.get(narrow)) is None:
            with BUILD_LOCK:
                if len(self._others) >= MOST_BACKENDS:
                    del self._others[next(iter(self._others))]
                model = whole.forests[0] if narrow is None else whole.with_narrow(narrow)
                backend = self._others.setdefault(narrow, open_backend(model, self._settings))
        return backend


def _through(steps: Steps, route: Route) -> Route:
    rows, is_single = steps.transform(route.rows, route.backend.forest.encoding.n_columns)
    return Route(route.backend, rows, steps, route.is_single or is_single)
