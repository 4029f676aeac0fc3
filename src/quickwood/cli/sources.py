"""A model file as its own library reads and runs it, for `check` and `bench` to compare against."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from quickwood.errors import ModelError
from quickwood.forest import Ensemble, Forest
from quickwood.importers import files
from quickwood.importers.libraries import (
    ADAPTERS,
    TITLES,
    Source,
    first_line,
    import_library,
    source_of_object,
)
from quickwood.importers.options import Rounds
from quickwood.importers.stored_objects import open_if_stored
from quickwood.importers.wrappers import unwrap
from quickwood.saved import is_saved


def load_source(
    path: Path, forest: Ensemble, rounds: Rounds, threads: int, *, trust_pickle: bool
) -> Source | None:
    """Have the library itself read the file. It, and not `forest`, decides which rounds are the best."""
    if is_saved(path) or not isinstance(forest, Forest):
        return None
    model: Any = open_if_stored(path, trust_pickle)
    if model is not path:
        return source_of_object(unwrap(model)[1], forest, rounds, threads)
    if (library := files.library_of(path)) not in ADAPTERS:
        return None
    source = ADAPTERS[library](_load(library, path, forest), forest, rounds, threads)
    # CatBoost's loader of JSON moves the last bits of leaves, so it differs from the model that was saved.
    is_inexact = library == "catboost" and files.head_of(path).lstrip().startswith(b"{")
    return replace(source, raw_scores=None) if source and is_inexact else source


def _load(library: str, path: Path, forest: Forest) -> Any:
    module = import_library("onnxruntime" if library == "onnx" else library)
    try:
        if library == "xgboost":  # From bytes, since XGBoost would go by the file's name.
            return module.Booster(model_file=bytearray(path.read_bytes()))
        if library == "lightgbm":
            return module.Booster(model_str=path.read_text(encoding="utf-8-sig"))
        if library == "catboost":
            kind = module.CatBoostClassifier if forest.link.labels else module.CatBoostRegressor
            return kind().load_model(str(path), "cbm" if files.head_of(path).startswith(b"CBM1") else "json")
        if library == "ydf":
            module.verbose(0)  # It would talk on standard output.
            return module.load_model(str(path))
        return path.read_bytes()
    except Exception as error:  # Each library has its own classes.
        raise ModelError(
            f"{TITLES[module.__name__]} {module.__version__} cannot load {path}: {first_line(error)}"
        ) from None
