"""XGBoost's own answers, to compare with."""

import copy
import sys
from pathlib import Path
from typing import Any

from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.importers.libraries import Source, probabilities_of
from quickwood.importers.options import Rounds


def load(xgboost: Any, path: Path, forest: Forest) -> Any:
    """From bytes, since XGBoost would go by the file's name."""
    return xgboost.Booster(model_file=bytearray(path.read_bytes()))


def source_of(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    is_estimator = hasattr(model, "get_booster")
    booster = (model.get_booster() if is_estimator else model).copy()
    # A GPU adds the trees in another order.
    booster.set_param(
        {"nthread": threads} | ({"device": "cpu"} if '"device"' in booster.save_config() else {})
    )
    best = booster.attr("best_iteration")
    n_rounds = booster.num_boosted_rounds() if rounds == "all" or best is None else int(best) + 1
    n_rounds = rounds if isinstance(rounds, int) else n_rounds
    settings = {"iteration_range": (0, n_rounds), "validate_features": False}
    matrix, missing = sys.modules["xgboost"].DMatrix, forest.encoding.missing_value

    def raw_scores(rows: Array) -> Any:
        return booster.predict(matrix(rows, missing=missing, nthread=threads), output_margin=True, **settings)

    if not is_estimator or hasattr(type(model), "client"):  # Dask's estimators need their cluster.
        return Source(
            "xgboost", raw_scores, lambda rows: booster.inplace_predict(rows, missing=missing, **settings)
        )
    model = copy.copy(model)
    model._Booster, model.missing = booster, missing
    return Source(
        "xgboost",
        raw_scores,
        lambda rows: model.predict(rows, **settings),
        probabilities_of(model, forest, settings),
    )
