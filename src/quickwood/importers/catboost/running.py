"""CatBoost's own answers, to compare with."""

from pathlib import Path
from typing import Any

from quickwood.forest import Forest
from quickwood.importers.catboost.binary import MAGIC
from quickwood.importers.files import head_of
from quickwood.importers.libraries import Source, probabilities_of, with_nan
from quickwood.importers.options import Rounds
from quickwood.importers.wrappers import class_names


def load(catboost: Any, path: Path, forest: Forest) -> Any:
    kind = catboost.CatBoostClassifier if forest.link.labels else catboost.CatBoostRegressor
    return kind().load_model(str(path), "cbm" if head_of(path).startswith(MAGIC) else "json")


def loads_exactly(path: Path) -> bool:
    """CatBoost's loader of JSON moves the last bits of leaves, so it differs from the saved model."""
    return head_of(path).startswith(MAGIC)


def source_of(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    settings = {"ntree_end": forest.n_trees if rounds else 0, "thread_count": threads}
    is_ranker = "CatBoostRanker" in class_names(model)
    raw = settings if is_ranker else {"prediction_type": "RawFormulaVal", **settings}
    return Source(
        "catboost",
        lambda rows: model.predict(with_nan(rows, forest), **raw),
        lambda rows: model.predict(with_nan(rows, forest), **settings),
        probabilities_of(model, forest, settings),
    )
