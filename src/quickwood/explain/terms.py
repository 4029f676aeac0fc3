"""A model's raw scores as a weighted sum of its forests', and what cannot be explained.

Shapley values are linear in the game, so the same weights turn the forests' values into the model's.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from quickwood.cpu.bitslice.engine import MAX_NODES
from quickwood.errors import ModelError, option
from quickwood.forest import Composite, Forest
from quickwood.forest.arrays import FEWER_NODES, Array
from quickwood.forest.column_steps import ColumnSteps
from quickwood.forest.composite import UNREAD, Member
from quickwood.forest.formulas import Linked, WeightedSum

REFUSAL = "this model cannot be explained: "
ONE_BY_ONE = "compile the forests one at a time, and explain those"


@dataclass(frozen=True, eq=False)
class Term:
    """Output `sources[i]` of a forest, times `weights[i]`, is part of the model's raw score `targets[i]`."""

    forest: Forest
    member: Member | None  # None where the model is this forest.
    sources: Array
    targets: Array
    weights: Array


def terms_of(model: Forest | Composite) -> tuple[list[Term], Array]:
    """Return the terms of the raw scores, and what is added to their sum."""
    if isinstance(model, Forest):
        outputs = np.arange(model.n_outputs)
        return [Term(model, None, outputs, outputs, np.ones(len(outputs)))], np.zeros(len(outputs))
    terms, bias = list[Term](), np.zeros(len(model.raw))
    weight_of = defaultdict[int, Array](lambda: np.zeros_like(bias))  # Of a slot, in each raw score.
    for target, slot in enumerate(model.raw.tolist()):
        weight_of[slot][target] = 1
    for stage, slots in reversed(list(model.stages_with_slots())):
        if isinstance(stage, ColumnSteps) or not any(slot in weight_of for slot in slots):
            continue
        own = np.array([weight_of.pop(slot, np.zeros_like(bias)) for slot in slots])
        if not own.any():
            continue
        if isinstance(stage, Member):
            _require_input_alone(model, stage)
            sources, targets = np.nonzero(own)
            terms.insert(0, Term(stage.forest, stage, sources, targets, own[sources, targets]))
            continue
        if isinstance(stage, WeightedSum):
            bias += stage.bias @ own / stage.divisor
            own = (stage.weights[..., None] * own[:, None] / stage.divisor).reshape(-1, len(bias))
        elif not isinstance(stage, Linked) or stage.steps:
            raise ModelError(
                f"{REFUSAL}its raw score is not a weighted sum of its forests', since it goes through "
                f"their probabilities or votes; {ONE_BY_ONE}"
            )
        for slot, weights in zip(stage.inputs.tolist(), own, strict=True):
            weight_of[slot] += weights
    if any(weights.any() for weights in weight_of.values()):
        raise ModelError(f"{REFUSAL}a linear model in it reads the columns themselves; {ONE_BY_ONE}")
    return terms, bias


def _require_input_alone(model: Composite, member: Member) -> None:
    if member.forest.trees.linear is None and UNREAD in model.source_columns[member.used_inputs]:
        raise ModelError(
            f"{REFUSAL}it is a cascade or a stack, whose later forests read earlier ones' outputs; "
            "explain a first-layer forest"
        )


def why_unexplainable(model: Forest | Composite, has_background: bool = False) -> str | None:
    try:
        require_explainable(model, has_background)
    except ModelError as error:
        return str(error).removeprefix(REFUSAL)
    return None


def require_explainable(model: Forest | Composite, has_background: bool = False) -> None:
    for term in terms_of(model)[0]:
        if cause := _fault_of(term.forest, has_background):
            name = term.member and term.member.name
            raise ModelError(REFUSAL + (f"in {name}: " if name else "") + cause)


def _fault_of(forest: Forest, has_background: bool) -> str | None:
    trees = forest.trees
    if trees.linear is not None and trees.n_nodes == trees.n_trees:
        return f"it is a linear model, which has no trees; {ONE_BY_ONE}"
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
