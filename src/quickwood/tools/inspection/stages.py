"""A whole model's stages, in plain words."""

from itertools import groupby

import numpy as np

from quickwood.forest import Composite, Output
from quickwood.forest.column_steps import ColumnSteps
from quickwood.forest.composite import Member, Stage
from quickwood.forest.formulas import Interpolation, Linked, WeightedSum
from quickwood.importers.meta.linear import is_linear_model

LINKED = {
    Output.PROBABILITIES: "turning scores into probabilities",
    Output.CLASS_INDEX: "choosing a class by the scores",
}


def describe_stages(model: Composite) -> list[str]:
    """Return a line for each stage, in order. Like stages that are neighbours share one."""
    runs = ((line, len(list(run))) for line, run in groupby(map(_describe, model.stages)))
    return [line + f" ({count} times)" * (count > 1) for line, count in runs]


def _describe(stage: Stage) -> str:
    if isinstance(stage, ColumnSteps):
        made, read = _counted(stage.width, "value"), _counted(len(np.unique(stage.inputs)), "input column")
        return f"column steps that make {made} of {read}"
    if isinstance(stage, Member):
        named = f"{stage.name}: " * bool(stage.name)
        if is_linear_model(stage.forest):
            return f"{named}a linear model ({stage.forest.origin})"
        return f"{named}a forest of {_counted(stage.forest.n_trees, 'tree')} ({stage.forest.origin})"
    if isinstance(stage, WeightedSum):
        return _describe_sum(stage)
    if isinstance(stage, Interpolation):
        return f"a curve through {_counted(len(stage.x), 'point')}"
    if isinstance(stage, Linked):
        return LINKED.get(stage.output, f"the function {stage.link.function.value}")
    return f"a formula that makes {_counted(stage.width, 'value')} of {len(stage.inputs):,}"


def _describe_sum(stage: WeightedSum) -> str:
    n_terms = stage.weights.shape[1]
    if n_terms == 1:
        return "scaling and shifting " + _counted(stage.width, "value")
    is_mean = not stage.bias.any() and np.allclose(stage.weights.sum(axis=1), stage.divisor)
    kind = "weighted sum" if not is_mean else "weighted mean" if np.ptp(stage.weights) else "mean"
    return f"a {kind} of {n_terms:,} values" + f", for each of {stage.width:,} results" * (stage.width > 1)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
