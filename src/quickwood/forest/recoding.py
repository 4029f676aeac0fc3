"""Giving models one list of categories for each column, where each was fitted with its own.

The pipelines of five folds each lack a few rare categories. The shared list is then the union, and each
model gets a table from its codes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome
from quickwood.forest.composite import UNREAD, Composite, Member, Stage
from quickwood.forest.encoding import NONE, UNSEEN, Categories
from quickwood.forest.forest import Forest
from quickwood.forest.reduction import Reduction

Model = Forest | Composite


def with_shared_lists(models: Sequence[Model]) -> list[Model]:
    shared = {}
    for column in sorted({column for model in models for column in model.encoding.categories}):
        lists = [it.encoding.categories[column] for it in models if column in it.encoding.categories]
        # A model that takes the column as numbers is left for `shared_encoding` to judge.
        is_read_as_numbers = any(
            column not in it.encoding.categories and column in it.used_columns for it in models
        )
        if not is_read_as_numbers and len({known.hashed for known in lists}) == 1:
            shared[column] = lists[0] if len(set(lists)) == 1 else _union(lists)
    return [_with_lists(model, shared) for model in models]


def _union(lists: Sequence[Categories]) -> Categories:
    if hashing := next((known for known in lists if known.unseen == "hash"), None):
        return hashing
    values = tuple(dict.fromkeys(it for known in lists for it in known.values if it not in (UNSEEN, NONE)))
    if lists[0].hashed:
        return replace(lists[0], values=values)
    refuses = any(known.unseen == "refuse" for known in lists)
    has_none = any(known.none_code is not None for known in lists)
    return Categories(
        (UNSEEN,) * (not refuses) + values + (NONE,) * has_none,
        "refuse" if refuses else "first",
        numbers_are_codes=False,
        none_code=len(values) + (not refuses) if has_none else None,
        nulls_are_none=any(known.nulls_are_none for known in lists),
    )


def _translation(shared: Categories, own: Categories) -> ColumnTable:
    """Return the table from what the shared list gives to what a model's own would."""
    code_of: dict[object, float] = {value: code for code, value in enumerate(own.values)}
    if own.none_code is not None:
        code_of[NONE] = own.none_code
    elif NONE in shared.values:
        code_of[NONE] = np.nan
    other, refuses = 0.0 if own.unseen == "first" else np.nan, own.unseen == "refuse"
    values = sorted(own.values) if shared.unseen == "hash" else shared.values
    return ColumnTable.of_points(
        np.array(values if shared.unseen == "hash" else range(len(values)), np.float64),
        np.array(
            [Outcome.REFUSED * (refuses and it not in code_of) for it in values] + [Outcome.REPLACED] * 2
        ),
        np.array([*(code_of.get(value, other) for value in values), other, np.nan]),
    )


def _chained(first: ColumnTable, second: ColumnTable) -> ColumnTable:
    values, refused = second.apply(first.values)
    return ColumnTable.of_pieces(first.edges, np.where(refused, Outcome.REFUSED, first.outcomes), values)


def _with_lists(model: Model, shared: dict[int, Categories]) -> Model:
    own = model.encoding.categories
    differing = [
        at for at, known in shared.items() if own.get(at, known) != known and at in model.used_columns
    ]
    if not differing and all(own.get(at) == known for at, known in shared.items()):
        return model
    whole = model if isinstance(model, Composite) else as_composite(model)
    encoding = replace(whole.encoding, categories={**own, **shared})
    if not differing:
        return replace(whole, encoding=encoding)
    tables = {column: _translation(shared[column], own[column]) for column in differing}

    # The new stage comes first, and whatever read those columns now reads it.
    n_columns = encoding.n_columns
    moved = np.r_[np.arange(n_columns), np.arange(n_columns, whole.first_slots[-1]) + len(tables), UNREAD]
    moved[differing] = n_columns + np.arange(len(tables))
    stages: list[Stage] = [ColumnSteps(inputs=np.array(differing), tables=tuple(tables.values()))]
    stages += [
        _recoded(it, tables) if isinstance(it, ColumnSteps) else replace(it, inputs=moved[it.inputs])
        for it in whole.stages
    ]
    return replace(
        whole,
        encoding=encoding,
        stages=tuple(stages),
        scores=moved[whole.scores],
        raw=moved[whole.raw],
        decisions=None if whole.decisions is None else moved[whole.decisions],
    )


def _recoded(stage: ColumnSteps, translations: dict[int, ColumnTable]) -> ColumnSteps:
    def recoded(columns: Array, tables: Sequence[ColumnTable]) -> tuple[ColumnTable, ...]:
        pairs = zip(columns.tolist(), tables, strict=True)
        return tuple(_chained(translations[at], it) if at in translations else it for at, it in pairs)

    narrow = tuple(replace(it, tables=recoded(stage.inputs[it.positions], it.tables)) for it in stage.narrow)
    return replace(stage, tables=recoded(stage.inputs, stage.tables), narrow=narrow)


def as_composite(forest: Forest) -> Composite:
    """Return a composite that gives what the forest gives."""
    n_columns, none = forest.encoding.n_columns, np.zeros(0, int)
    scores = n_columns + np.arange(forest.n_outputs)
    rounds = forest.encoding.rounds_to_float32 and not forest.encoding.lookups
    return Composite(
        encoding=replace(
            forest.encoding, feature_column=none, feature_rule=none, lookups=(), rounds_to_float32=rounds
        ),
        stages=(Member(forest=forest, inputs=np.arange(n_columns)),),
        scores=scores,
        raw=scores,
        reduction=Reduction(np.zeros_like(forest.reduction.start)),
        link=forest.link,
        origin=forest.origin,
    )
