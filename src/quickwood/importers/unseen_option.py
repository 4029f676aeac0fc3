"""`unseen="error"`: refusing the categories that training never saw."""

from dataclasses import replace

from quickwood.errors import CATEGORY_LISTS, OptionError, option
from quickwood.forest import Categories, Forest


def check_unseen(given: object) -> None:
    if not isinstance(given, str) or given not in ("source", "error"):
        raise OptionError(option("unseen") + f" must be 'source' or 'error', not {given!r}")


def refusing_unseen(forest: Forest) -> Forest:
    encoding, asked = forest.encoding, option("unseen", "error")
    if hashed := [column for column, known in encoding.categories.items() if known.hashed]:
        cause = f" needs the categories of {encoding.describe_column(hashed[0])}"
        raise OptionError(asked + cause + ", and CatBoost keeps only some of their hashes; leave it out")
    if not encoding.positional_categories:
        for column in set(forest.columns_in_sets).difference(encoding.categories):
            cause = (
                f" needs the categories of {encoding.describe_column(column)}, which the model does not list"
            )
            raise OptionError(
                asked + cause + "; leave it out or, if they are codes, list them with " + CATEGORY_LISTS
            )
    strict = replace(
        encoding,
        categories={column: _refusing(known) for column, known in encoding.categories.items()},
        positional_categories=tuple(map(_refusing, encoding.positional_categories)),
    )
    return replace(forest, encoding=strict)


def _refusing(known: Categories) -> Categories:
    return replace(known, unseen="refuse")
