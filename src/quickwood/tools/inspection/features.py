"""A model's columns, as `inspect` lists them."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest import Composite, Forest


@dataclass(frozen=True)
class Feature:
    """One column of the input.

    Attributes:
        column: Its position, from 0.
        name: Its name, if the model has names.
        type: "number" or "category".
        n_splits: How many splits test it.
        categories: Those of training, if the model lists them.
    """

    column: int
    name: str | None
    type: str
    n_splits: int
    categories: list[Any] | None


def describe_features(forest: Forest | Composite) -> list[Feature]:
    """Describe every named column. A model without names may have millions, so only those in use."""
    encoding, n_splits, by_set = forest.encoding, Counter[int](), set[int]()
    for own in forest.forests:
        trees = own.trees
        columns = own.encoding.feature_column[trees.feature[~trees.is_leaf]]
        for column, count in zip(*np.unique(columns, return_counts=True), strict=True):
            n_splits.update(dict.fromkeys(own.encoding.sources_of(column).tolist(), int(count)))
        by_set.update(columns[trees.category_set[~trees.is_leaf] >= 0].tolist())
    listed = encoding.categories
    words = {column: [*map(in_json, known.values)] for column, known in listed.items() if not known.hashed}
    return [
        Feature(
            column=column,
            name=encoding.names[column] if encoding.names else None,
            type="category" if column in by_set or column in listed else "number",
            n_splits=n_splits[column],
            categories=words.get(column),
        )
        for column in (range(encoding.n_columns) if encoding.names else forest.used_columns.tolist())
    ]


def in_json(value: Any) -> Any:
    """Return a label or a category as something that JSON can hold."""
    fits = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if fits else str(value)
