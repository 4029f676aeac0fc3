"""LightGBM's own answers, to compare with."""

import re
from pathlib import Path
from typing import Any

from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.importers.libraries import Source, probabilities_of, with_nan
from quickwood.importers.lightgbm.text import text_of
from quickwood.importers.options import Rounds


def load(lightgbm: Any, path: Path, forest: Forest) -> Any:
    # `tree_sizes` counts bytes, spaces too. LightGBM can do without it, but may abort if it is wrong.
    text = re.sub("\ntree_sizes=.*", "", text_of(path.read_bytes()), count=1)
    return lightgbm.Booster(model_str=text)


def source_of(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    model = model.to_local() if hasattr(model, "to_local") else model  # From Dask.
    booster = getattr(model, "booster_", model)
    n_rounds = rounds if isinstance(rounds, int) else -1 if rounds == "all" else None
    settings = {"num_iteration": n_rounds, "num_threads": threads}

    def raw_scores(rows: Array) -> Any:
        # In rf mode LightGBM's raw score is the sum of the trees, not yet their mean.
        return booster.predict(with_nan(rows, forest), raw_score=True, **settings) / forest.reduction.divisor

    return Source(
        "lightgbm",
        raw_scores,
        lambda rows: model.predict(with_nan(rows, forest), **settings),
        probabilities_of(model, forest, settings),
    )
