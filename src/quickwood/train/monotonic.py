"""Reading `monotonic_cst`. `growth` says what it does. Refusals begin in scikit-learn's words."""

from typing import Any

import numpy as np

from quickwood.errors import Message, OptionError, Placeholder
from quickwood.forest import Encoding
from quickwood.forest.arrays import Array

CONSTRAINTS = Message(Placeholder("monotonic_cst", "--increasing or --decreasing"))


def directions_of(constraints: Any, encoding: Encoding, targets: Array, n_channels: int) -> Array | None:
    """Return each feature's direction, or None if nothing is constrained."""
    if constraints is None:
        return None
    if targets.size > len(targets):
        raise OptionError(
            "Monotonicity constraints are not supported with multiple outputs. Fit a forest for each target, "
            "or leave out " + CONSTRAINTS
        )
    directions = np.asarray(constraints, object)
    if directions.ndim != 1 or not all(np.isscalar(it) and it in (-1, 0, 1) for it in directions):
        raise OptionError(CONSTRAINTS + f" must be None or an array-like of -1, 0 or 1, but got {directions}")
    if len(directions) != encoding.n_columns:
        raise OptionError(
            CONSTRAINTS
            + f" has shape {len(directions)} but the input data X has {encoding.n_columns} features. "
            "Give one number for each"
        )
    if n_channels > 2:
        raise OptionError(
            "Monotonicity constraints are not supported with multiclass classification. "
            f"The target has {n_channels} classes; make them two, or leave out " + CONSTRAINTS
        )
    for column in encoding.categories:
        if directions[column]:
            raise OptionError(
                CONSTRAINTS
                + f" constrains the {encoding.describe_column(column)}, which is split by sets of "
                "categories; turn them into numbers, or leave the column free"
            )
    has_one_class = targets.ndim == n_channels == 1
    return directions.astype(np.int8) if directions.any() and not has_one_class else None
