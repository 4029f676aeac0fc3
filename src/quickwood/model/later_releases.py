"""The proof that a wrapper from an untested scikit-learn joins its members as quickwood does.

Release 1.10 changed what a calibrator reads, and no field showed it. No rows are at hand that the members'
steps would take, so a copy of the wrapper gets stand-ins for its members, which answer for trial rows.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from quickwood.forest import Composite, Forest
from quickwood.forest.arrays import Array
from quickwood.forest.composite_probes import usual_rows
from quickwood.forest.probes import random_rows
from quickwood.importers.meta.linear import is_linear_model
from quickwood.importers.meta.members import Wrapper
from quickwood.importers.releases import is_untested, refuse_differences
from quickwood.model.estimator import named
from quickwood.model.model import Model
from quickwood.model.parts import Joined, Part
from quickwood.model.pipeline.branches import on_joined_columns

METHODS = "predict", "predict_proba", "decision_function"
N_ROWS = 256
TOLERANCE = 1e-4  # Float32's rounding, after a logarithm near 0 or 1.
MOST_DIFFERING = 2  # Rounding can also break a tie, or move a row across a final forest's split.


def confirm_wrapper(source: Any, wrapper: Wrapper, joined: Joined) -> None:
    is_scikit_learns = any(kind.__module__.startswith("sklearn.") for kind in type(source).__mro__)
    if is_scikit_learns and is_untested("sklearn"):
        refuse_differences(source, "sklearn", _differences(source, wrapper, joined))


class _StandIn:
    def __init__(self, member: object, model: Model, rows: Array) -> None:
        self._member, self._model, self._rows = member, model, rows

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        own = getattr(self._member, name)
        return named(name)(lambda _: getattr(self._model, name)(self._rows)) if name in METHODS else own


def _differences(source: Any, wrapper: Wrapper, joined: Joined) -> Iterator[str]:
    parts = [_in_float64(inner.model) for inner in Part([], joined).innermost()]
    random = np.random.default_rng(0)
    given = [_rows_for(model, random) for model in parts]
    rows = np.hstack([own[:, model.used_columns] for own, model in zip(given, parts, strict=True)])
    placed = on_joined_columns(parts)
    models = {name: member.assemble(placed) for name, member in joined.members.items()}
    stand_ins = {id(it): _StandIn(it, Model(models[name]), rows) for name, it in wrapper.members.items()}
    theirs, ours = deepcopy(source, stand_ins), Model(joined.join(models))
    for method in (it for it in METHODS if hasattr(ours, it)):
        # Only a linear model, or a stack with `passthrough`, reads the rows itself. That is the last inner.
        wanted, got = _as_table(getattr(theirs, method)(given[-1])), _as_table(getattr(ours, method)(rows))
        if wanted.dtype.kind == "f":
            agree = np.isclose(got, wanted, TOLERANCE, TOLERANCE, equal_nan=True)
        else:
            agree = got == wanted
        if (n_differing := np.sum(~agree.all(axis=1))) > MOST_DIFFERING:
            yield f"its {method} differs for {n_differing} of {N_ROWS} rows"


def _in_float64(model: Forest | Composite) -> Forest | Composite:
    return model.with_narrow([False] * len(model.precisions)) if isinstance(model, Composite) else model


def _rows_for(model: Forest | Composite, random: np.random.Generator) -> Array:
    if isinstance(model, Composite):
        return usual_rows(model, N_ROWS, random)
    if is_linear_model(model):
        return random.normal(size=(N_ROWS, model.encoding.n_columns))
    return np.nan_to_num(random_rows(model, N_ROWS, random))


def _as_table(answers: Any) -> Array:
    return np.hstack(answers) if isinstance(answers, list) else np.reshape(answers, (N_ROWS, -1))
