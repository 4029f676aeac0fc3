"""Steps that all importers take with their node arrays, before `assemble_trees`."""

from typing import NamedTuple

import numpy as np

from quickwood.forest import FeatureRule
from quickwood.forest.arrays import Array, expect, require_within
from quickwood.forest.encoding import MAX_COLUMNS


class Features(NamedTuple):
    """What `Encoding` needs to know of each feature."""

    column: Array
    rule: Array


def number_features(columns: Array, rules: Array | FeatureRule, n_columns: int) -> tuple[Array, Features]:
    """Return the feature of each use of a column, and the features, ordered by column.

    Unused columns get no feature, so a hashed input of millions of columns costs nothing.
    """
    expect(0 < n_columns <= MAX_COLUMNS, f"the model claims {n_columns} columns")
    require_within(columns, 0, n_columns, "feature")
    keys = columns.astype(np.int64) * len(FeatureRule) + rules
    if n_columns <= len(keys):  # Then a table of all keys is no larger than the model, and spares a search.
        is_used = np.bincount(keys) > 0
        distinct, feature = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[keys]
    else:
        distinct, feature = np.unique(keys, return_inverse=True)
    return feature.astype(np.int32), Features(*np.divmod(distinct, len(FeatureRule)))


def spread(values: Array, where: Array, elsewhere: float = -1) -> Array:
    """Return a node array that holds `values` at the nodes in the mask `where`."""
    nodes = np.full(len(where), elsewhere, values.dtype)
    nodes[where] = values
    return nodes


def swap_children(left: Array, right: Array, where: Array) -> tuple[Array, Array]:
    """Return the left and right children, exchanged at the splits in the mask `where`."""
    # A right child of -1 would otherwise turn its damaged parent into a leaf.
    expect(np.all(right[where] != -1), "a split's child -1 is out of range")
    return np.where(where, right, left), np.where(where, left, right)
