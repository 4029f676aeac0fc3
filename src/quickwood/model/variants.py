"""Parts of a model, and models that differ from it in one respect, for the rest of the package."""

from typing import Any, NamedTuple

from quickwood.errors import ModelError
from quickwood.forest import Composite, Forest, Rows
from quickwood.forest.category_numbers import with_category_numbers
from quickwood.forest.encoding import CategoryNumbers
from quickwood.model.backends import Backend, hardware_of
from quickwood.model.model import Model, require_no_steps
from quickwood.model.pipeline import Steps
from quickwood.model.settings import Changes, Settings, Tuning
from quickwood.tables.dtypes import column_dtypes


def forest_of(model: Model) -> Forest:
    """Return a model's forest, for what takes nothing more."""
    require_no_steps(model.steps)
    if not isinstance(model.forest, Forest):
        raise ModelError(
            f"this needs one bare forest, and the model is {model.forest.origin}; compile a forest alone"
        )
    return model.forest


def bare_forest(model: Model) -> Forest | None:
    """Return a model's forest, if that is all that it has."""
    return model.forest if isinstance(model.forest, Forest) and not model.steps else None


def split_steps(model: Model) -> tuple[Steps | None, Model]:
    """Return the steps that run in Python, if there are any, and a model that takes their output."""
    if not model.steps:
        return None, model
    return model.steps, Model(model.forest, model.settings, model.tuning, None, model.fallback_steps)


def narrow_backend(model: Model, narrow: tuple[bool, ...]) -> Backend:
    """Return the back end that a model uses for input of which `Composite.narrow_steps` gave this."""
    assert isinstance(model.forest, Composite)
    return model._router.other(model.forest, narrow)


class Read(NamedTuple):
    model: Forest | Composite  # In the precision that the rows call for.
    rows: Rows
    is_narrow: bool  # Whether any of their columns is narrower than float64.


def as_read(model: Model, X: Any) -> Read:
    """Return what runs for these rows once any steps in Python have, for the reference predictor."""
    route = model._router.route(X)
    is_narrow = column_dtypes(route.backend.reader.schema, route.rows) is not None
    return Read(route.backend.forest, route.read(), is_narrow)


def retuned(model: Model, changes: Changes) -> Model:
    """Return the model with these changes, which hold on this hardware only, in place of any tuning."""
    tuning = Tuning(hardware_of(model.settings.device), changes) if changes else None
    return Model(model.forest, model.settings, tuning, model.steps, model.fallback_steps)


def with_settings(model: Model, settings: Settings) -> Model:
    return Model(model.forest, settings, None, model.steps, model.fallback_steps)


def with_category_meaning(model: Model, meaning: CategoryNumbers) -> Model:
    """Return the model, tuning included, with another meaning for the numbers in category columns."""
    forest = with_category_numbers(model.forest, meaning)
    return Model(forest, model.settings, model.tuning, model.steps, model.fallback_steps)
