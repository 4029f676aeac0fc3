"""Giving models one list of categories for each column, where each was fitted with its own.

The pipelines of five folds each lack a few rare categories. The shared list is then the union, and each
model gets a table from its codes. Where another model takes the column as numbers, so does the whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from quickwood.errors import CATEGORY_LISTS, ModelError
from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome
from quickwood.forest.composite import UNREAD, Composite, Member, Stage, WholeModel
from quickwood.forest.encoding import NONE, UNSEEN, Categories
from quickwood.forest.forest import Forest
from quickwood.forest.reduction import Reduction
from quickwood.forest.shared_input import tied_by_equal_lists


class UnsharedInputError(ModelError):
    """Models read a column in ways that no one reading of it can serve."""


def with_shared_lists(models: Sequence[WholeModel]) -> list[WholeModel]:
    models = [_tied(model, models) for model in models]
    has_untied = any(model.encoding.positional_categories for model in models)
    shared: dict[int, Categories | None] = {}  # None: the column is read as numbers.
    for column in sorted({column for model in models for column in model.encoding.categories}):
        lists = [it.encoding.categories[column] for it in models if column in it.encoding.categories]
        label = next(it.encoding for it in models if column in it.encoding.categories).describe_column(column)
        if len({known.hashed for known in lists}) > 1 or (lists[0].hashed and has_untied):
            raise UnsharedInputError(f"only some members hash the categories of {label}, as CatBoost does")
        if has_untied:
            raise UnsharedInputError(
                "a member does not record which columns had its categories; compile that one first, with "
                + CATEGORY_LISTS
            )
        if any(column not in it.encoding.categories and column in it.used_columns for it in models):
            if not all(map(_holds_numbers, lists)):
                raise UnsharedInputError(f"only some members take {label} as numbers")
            shared[column] = None
        else:
            shared[column] = lists[0] if len(set(lists)) == 1 else _union(lists)
    return [_with_lists(model, shared) for model in models]


def _tied(model: WholeModel, models: Sequence[WholeModel]) -> WholeModel:
    """Find the columns of lists that lack them. Text can only be in a column where others know text."""
    lists = model.encoding.positional_categories
    if not lists:
        return model
    encoding = tied_by_equal_lists(model.encoding, [it.encoding for it in models])
    words: dict[int, set[object]] = {}
    for column, known in sorted(_text_lists(models), key=itemgetter(0)):
        words.setdefault(column, set()).update(known.values)
    pairs = zip(lists, words.values(), strict=False)
    if len(lists) == len(words) and all(seen.intersection(own.values) for own, seen in pairs):
        tied = dict(zip(words, lists, strict=True))
        encoding = replace(encoding, categories=tied, positional_categories=())
    return replace(model, encoding=encoding)


def _text_lists(models: Sequence[WholeModel]) -> list[tuple[int, Categories]]:
    lists = [pair for model in models for pair in model.encoding.categories.items()]
    return [(at, known) for at, known in lists if all(isinstance(it, str) for it in known.values)]


def _holds_numbers(known: Categories) -> bool:
    are_exact = all(not isinstance(it, str | bytes) and abs(it) < EXACT_INTEGERS for it in known.values)
    return are_exact and not known.hashed and known.none_code is None


def _union(lists: Sequence[Categories]) -> Categories:
    values = tuple(dict.fromkeys(it for known in lists for it in known.values if it not in (UNSEEN, NONE)))
    if lists[0].hashed:
        return replace(next((known for known in lists if known.unseen == "hash"), lists[0]), values=values)
    refuses = any(known.unseen == "refuse" for known in lists)
    has_none = any(known.none_code is not None for known in lists)
    return Categories(
        (UNSEEN,) * (not refuses) + values + (NONE,) * has_none,
        "refuse" if refuses else "first",
        numbers_are_codes=False,
        none_code=len(values) + (not refuses) if has_none else None,
        nulls_are_none=any(known.nulls_are_none for known in lists),
    )


def _translation(shared: Categories | None, own: Categories) -> ColumnTable:
    """Return the table from what the shared list gives to what a model's own would."""
    code_of: dict[object, float] = {value: code for code, value in enumerate(own.values)}
    code_of[NONE] = np.nan if own.none_code is None else own.none_code
    other, refuses = 0.0 if own.unseen == "first" else np.nan, own.unseen == "refuse"
    is_listed = shared is not None and shared.unseen != "hash"  # Otherwise the cells are the values.
    values = shared.values if shared and is_listed else sorted(own.values)
    refused = [refuses and value not in code_of for value in values] + [refuses, False]
    return ColumnTable.of_points(
        np.array(range(len(values)) if is_listed else values, np.float64),
        np.where(refused, Outcome.REFUSED, Outcome.REPLACED),
        np.array([*(code_of.get(value, other) for value in values), other, np.nan]),
    )


def _chained(first: ColumnTable, second: ColumnTable) -> ColumnTable:
    values, refused = second.apply(first.values)
    return ColumnTable.of_pieces(first.edges, np.where(refused, Outcome.REFUSED, first.outcomes), values)


def _with_lists(model: WholeModel, shared: dict[int, Categories | None]) -> WholeModel:
    own, lists = model.encoding.categories, {at: known for at, known in shared.items() if known}
    if own == lists:
        return model
    differing = [
        at for at in own if own[at] != shared[at] and own[at].unseen != "hash" and at in model.used_columns
    ]
    lost_codes = {at for at in differing if at not in model.encoding.valued_columns}
    if lost_codes and model.encoding.category_numbers == "codes":
        label = model.encoding.describe_column(min(lost_codes))
        raise UnsharedInputError(f"the members have different codes for {label}")
    whole = model if isinstance(model, Composite) else as_composite(model)
    encoding = replace(
        whole.encoding,
        categories=lists,
        merged_categories=tuple(sorted(lost_codes.union(whole.encoding.merged_categories))),
        # Its library takes no frame with other category columns than those of training.
        unlisted_categories="values" if own else whole.encoding.unlisted_categories,
    )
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
