"""One way of reading the input that suits every forest of a composite.

The input becomes numbers once. Rounding, missing values and zero bands stay with each forest, but names and
category lists must agree. Encodings are given by their forest's name, those that read only the input first.
`kind` is what errors call the composite, such as "cascade".
"""

from collections.abc import Iterable
from dataclasses import replace
from math import nan

import numpy as np

from quickwood.errors import option
from quickwood.forest.arrays import require
from quickwood.forest.encoding import Categories, CategoryNumbers, Encoding


def shared_encoding(encodings: dict[str, Encoding], n_first_layer: int, kind: str) -> Encoding:
    """Return how the input is read. It has no features, since each forest has its own."""
    encodings = {name: tied_by_equal_lists(own, encodings.values()) for name, own in encodings.items()}
    (first_name, first), *_ = encodings.items()
    for name, encoding in list(encodings.items())[:n_first_layer]:
        require(
            encoding.n_columns == first.n_columns,
            f"the {kind}'s {name} takes {encoding.n_columns} columns, and {first_name} takes "
            f"{first.n_columns}; fit both on the same columns",
        )
    for name, encoding in encodings.items():
        require(
            encoding.positional_categories == first.positional_categories,
            f"the {kind}'s {name} and {first_name} have different category lists; "
            "fit both on the same category columns",
        )
    naming = _naming(encodings, n_first_layer, kind)
    listed = sorted({column for encoding in encodings.values() for column in encoding.categories})
    rules = {encoding.unlisted_categories for encoding in encodings.values()}
    forgotten = {column for encoding in encodings.values() for column in encoding.forgotten_categories}
    return Encoding(
        n_columns=first.n_columns,
        feature_column=np.zeros(0, np.int32),
        feature_rule=np.zeros(0, np.uint8),
        names=naming.names,
        spaces_are_underscores=naming.spaces_are_underscores,
        ignored_columns=tuple(
            sorted(set.intersection(*(set(it.ignored_columns) for it in encodings.values())))
        ),
        categories={column: _shared_list(encodings, column, naming, kind) for column in listed},
        positional_categories=first.positional_categories,
        unlisted_categories=first.unlisted_categories if len(rules) == 1 else "refuse",
        forgotten_categories=tuple(sorted(forgotten.intersection(range(first.n_columns)).difference(listed))),
        merged_categories=tuple(sorted({at for it in encodings.values() for at in it.merged_categories})),
        category_numbers=_shared_category_numbers(encodings, kind),
        rounds_to_float32=all(it.rounds_to_float32 and not it.hash_columns for it in encodings.values()),
        missing_value=_shared_missing_value(encodings, kind),
        absent_entries="refuse" if why_not_sparse(encodings, kind) else first.absent_entries,
    )


def why_not_sparse(encodings: dict[str, Encoding], kind: str) -> str | None:
    """Return why a sparse matrix has no one meaning for these forests. Dense input is unaffected."""
    meanings = {encoding.absent_entries: name for name, encoding in reversed(encodings.items())}
    if "refuse" in meanings:
        return f"the library that trained the {kind}'s {meanings['refuse']} refuses sparse input"
    if len(meanings) > 1:
        return (
            f"an absent sparse entry is zero to the {kind}'s {meanings['zero']} "
            f"and missing to {meanings['missing']}"
        )
    return None


def tied_by_equal_lists(own: Encoding, encodings: Iterable[Encoding]) -> Encoding:
    """Give lists that lack columns those of a forest with the same lists, since both read one table."""
    values = [known.values for known in own.positional_categories]
    for other in encodings:
        columns = sorted(other.categories)
        if values and values == [other.categories[column].values for column in columns]:
            lists = dict(zip(columns, own.positional_categories, strict=True))
            return replace(own, categories=lists, positional_categories=())
    return own


def _shared_category_numbers(encodings: dict[str, Encoding], kind: str) -> CategoryNumbers:
    """What was said of any one forest holds for the input that they share."""
    meanings = {own.category_numbers: name for name, own in reversed(encodings.items())}
    require(
        not {"codes", "values"} <= meanings.keys(),
        f"the {kind}'s {meanings.get('codes')} takes category codes and {meanings.get('values')} takes "
        "values; compile it with " + option("categories", "codes") + " or 'values'",
    )
    by_precedence: tuple[CategoryNumbers, ...] = ("codes", "values", "unstated", "source")
    return next(meaning for meaning in by_precedence if meaning in meanings)


def _shared_missing_value(encodings: dict[str, Encoding], kind: str) -> float:
    """Return the category value that is missing to every forest: after the look-up they see only codes."""
    habits = {(own.missing_value, own.rounds_to_float32) for own in encodings.values()}
    if len(habits) == 1:
        return habits.pop()[0]
    for name, own in encodings.items():
        lists = (*own.categories.values(), *own.positional_categories)
        require(
            own.rounds_to_float32 or all(own.missing_value not in known.values for known in lists),
            f"the category {own.missing_value:g} is missing to the {kind}'s {name}, but not to every "
            "forest; fit them with NaN in its place",
        )
    return nan


def _naming(encodings: dict[str, Encoding], n_first_layer: int, kind: str) -> Encoding:
    """Return the encoding of the first layer that best knows the names."""
    first_layer = list(encodings)[:n_first_layer]
    best = min(
        first_layer, key=lambda name: (not encodings[name].names, encodings[name].spaces_are_underscores)
    )
    expected = [label.replace(" ", "_") for label in encodings[best].names or ()]
    for name, encoding in encodings.items():
        own = [label.replace(" ", "_") for label in (encoding.names or ())[: len(expected)]]
        # A later layer takes columns by position, so its names matter only if they show another order.
        if own and (name in first_layer or set(own) == set(expected)):
            require(
                own == expected,
                f"the {kind}'s {name} and {best} name or order their columns differently; "
                "fit both on the same columns",
            )
    return encodings[best]


def _shared_list(encodings: dict[str, Encoding], column: int, naming: Encoding, kind: str) -> Categories:
    lists = {name: own.categories[column] for name, own in encodings.items() if column in own.categories}
    (owner, shared), *_ = lists.items()
    require(
        column < naming.n_columns,
        f"the {kind}'s {owner} takes a probability as a category; fit it on those columns as numbers",
    )
    # A forest with no list must have been trained on codes, unless the categories are numbers themselves.
    means_codes = shared.numbers_are_codes and all(
        isinstance(value, str) or value == code for code, value in enumerate(shared.values)
    )
    for name in encodings:
        agrees = replace(lists[name], unseen=shared.unseen) == shared if name in lists else means_codes
        require(
            agrees,
            f"the {kind}'s {name} and {owner} have different category lists for "
            f"{naming.describe_column(column)}, or read an array's numbers there differently; "
            "fit both on that column's codes",
        )
    is_unanimous = all(own.unseen == shared.unseen for own in lists.values())
    return shared if is_unanimous else replace(shared, unseen="refuse")
