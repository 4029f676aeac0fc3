"""Whether a number in a category column is a value or a code, and when that is in doubt.

The trees see the categories 1, 2 and 3 as the codes 0, 1 and 2. XGBoost and LightGBM read an array's 1 as a
code, so they answer for the category 2. A column that no tree reads leaves no doubt.
"""

import reprlib
from dataclasses import replace
from typing import TypeVar

from quickwood.errors import option
from quickwood.forest.encoding import Categories, CategoryNumbers
from quickwood.forest.forest import Ensemble

Kind = TypeVar("Kind", bound=Ensemble)


def with_category_numbers(forest: Kind, meaning: CategoryNumbers) -> Kind:
    return replace(forest, encoding=replace(forest.encoding, category_numbers=meaning))


def forgotten_columns(forest: Ensemble) -> list[int]:
    """Return the columns in use whose categories the source did not keep."""
    return [column for column in forest.encoding.forgotten_categories if column in forest.used_columns]


def array_refusal(forest: Ensemble) -> str | None:
    """Return why an array of numbers has no one meaning, or None if it has."""
    encoding = forest.encoding
    if encoding.merged_categories and encoding.category_numbers in ("source", "unstated"):
        label = encoding.describe_column(encoding.merged_categories[0])
        return (
            f"the model's forests have different codes for {label}, so an array cannot hold codes. "
            "Pass a frame or a dict, or compile with "
        ) + option("categories", "values")
    if encoding.category_numbers != "unstated":
        return None
    if doubt := _describe_doubt(forest, skipped=encoding.valued_columns):
        values = "a list for each category column" if encoding.positional_categories else "'values'"
        cause = f"{doubt}, so a number in an array could be a value or a code (a position in that list)"
        way_out = "Pass a frame or a dict, or say which by compiling with " + option("categories", "codes")
        return f"{cause}. " + way_out + f" or {values}"
    return None


def takes_arrays_as_they_are(forest: Ensemble) -> bool:
    return not forest.encoding.valued_columns and array_refusal(forest) is None


def export_refusal(forest: Ensemble) -> str | None:
    """Return why code that takes only category codes may be handed values, or None if it will not be."""
    if forest.encoding.category_numbers == "codes":
        return None
    if doubt := _describe_doubt(forest, skipped=[]):
        return (
            f"{doubt}, and an export takes their codes (positions in that list), not their values. "
            "Confirm that its caller passes codes with " + option("categories", "codes")
        )
    return None


def _describe_doubt(forest: Ensemble, skipped: list[int]) -> str | None:
    encoding = forest.encoding
    for column in sorted(set(encoding.categories).difference(skipped)):
        if encoding.categories[column].values_look_like_codes and column in forest.used_columns:
            return _describe(encoding.describe_column(column), encoding.categories[column])
    doubtful = (known for known in encoding.positional_categories if known.values_look_like_codes)
    return next((_describe("a column", known) for known in doubtful), None)


def _describe(label: str, known: Categories) -> str:
    return f"{label} has the categories {reprlib.repr(list(known.values))}"
