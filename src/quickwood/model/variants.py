"""Parts of a model, and models that differ from it in one respect, for the rest of the package."""

from quickwood.forest import CascadeForest, Forest, stack_layers
from quickwood.forest.category_numbers import with_category_numbers
from quickwood.forest.encoding import CategoryNumbers
from quickwood.model.backends import hardware_of
from quickwood.model.model import Model, require_no_steps, single_forest
from quickwood.model.pipeline import Steps
from quickwood.model.settings import Changes, Tuning


def forest_of(model: Model) -> Forest:
    """Return a model's forest, for what takes neither a pipeline's steps nor a cascade."""
    require_no_steps(model.steps)
    return single_forest(model.forest)


def split_steps(model: Model) -> tuple[Steps | None, Model]:
    """Return a model's earlier steps, if it has any, and a model that takes their output."""
    return model.steps, Model(model.forest, model.settings, model.tuning) if model.steps else model


def retuned(model: Model, changes: Changes) -> Model:
    """Return the model with these changes, which hold on this hardware only, in place of any tuning."""
    tuning = Tuning(hardware_of(model.settings.device), changes) if changes else None
    return Model(model.forest, model.settings, tuning, model.steps)


def with_category_meaning(model: Model, meaning: CategoryNumbers) -> Model:
    """Return the model, tuning included, with another meaning for the numbers in category columns."""
    forest: Forest | CascadeForest
    if isinstance(model.forest, Forest):
        forest = with_category_numbers(model.forest, meaning)
    else:
        forest = stack_layers(
            [[with_category_numbers(it, meaning) for it in row] for row in model.forest.layers]
        )
    return Model(forest, model.settings, model.tuning, model.steps)
