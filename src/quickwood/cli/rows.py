"""The rows that commands time."""

from pathlib import Path
from typing import Any

import numpy as np

from quickwood.cli.reading import Codebook
from quickwood.cli.terminal import say
from quickwood.forest import CascadeForest, Ensemble, Forest
from quickwood.forest.arrays import Array
from quickwood.forest.probes import input_forests, random_rows
from quickwood.pipeline import Steps

DEFAULT_ROWS, MOST_DEFAULT_CELLS = 10_000, 2**25


def default_rows(forest: Ensemble) -> int:
    return max(min(DEFAULT_ROWS, MOST_DEFAULT_CELLS // forest.encoding.n_columns), 1)


def rows_to_time(
    data: Path | None, steps: Steps | None, forest: Forest | CascadeForest, csv: Any, n_rows: int
) -> Array:
    if steps:
        say("warning", f"only the pipeline's last step is timed, and not {steps.names}")
    codebook = Codebook(forest)
    if data is None:
        csv.require_used_by(None)
        rows = random_rows(input_forests(forest)[0], n_rows, np.random.default_rng(0))
    else:
        rows = codebook.read(data, steps, csv, n_rows)
    dtype = np.float32 if forest.encoding.rounds_to_float32 else np.float64
    return codebook.as_input(np.ascontiguousarray(rows[np.arange(n_rows) % len(rows)], dtype))
