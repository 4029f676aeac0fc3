"""The rows that `bench` and `tune` time."""

import warnings
from typing import Any

import numpy as np

from quickwood.forest import Composite, Ensemble, Forest
from quickwood.forest.arrays import Array
from quickwood.forest.probes import input_forests, random_rows
from quickwood.model.pipeline import Steps
from quickwood.tools.codebook import Codebook

DEFAULT_ROWS, MOST_DEFAULT_CELLS = 10_000, 2**25


def default_rows(forest: Ensemble) -> int:
    return max(min(DEFAULT_ROWS, MOST_DEFAULT_CELLS // forest.encoding.n_columns), 1)


def rows_to_time(X: Any, steps: Steps | None, forest: Forest | Composite, n_rows: int) -> Array:
    """Return so many rows of `X`, or made from the thresholds, as the source takes an array."""
    if steps:
        warnings.warn(f"only the pipeline's last step is timed, and not {steps.names}", stacklevel=3)
    codebook = Codebook(forest)
    if X is None:
        rows = random_rows(input_forests(forest)[0], n_rows, np.random.default_rng(0))
    else:
        rows = codebook.read(X, steps, n_rows)
    dtype = np.float32 if forest.encoding.rounds_to_float32 else np.float64
    return codebook.as_input(np.ascontiguousarray(rows[np.arange(n_rows) % len(rows)], dtype))
