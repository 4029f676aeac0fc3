"""A model as its own library runs it, to compare with. The user's object is never changed."""

import copy
import importlib
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from quickwood.errors import InputError, ModelError, QuickwoodError
from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.importers.options import Rounds

TITLES = {
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "sklearn": "scikit-learn",
    "catboost": "CatBoost",
    "onnxruntime": "onnxruntime",
    "ydf": "YDF",
}


@dataclass(frozen=True)
class Source:
    """The functions take a matrix, with values in the encoding's `valued_columns` and otherwise codes."""

    library: str
    raw_scores: Callable[[Array], Array] | None  # None: the library has none that can be held to the bit.
    predict: Callable[[Array], Array]  # By the library's quickest way.
    # A classifier's probabilities or an outlier detector's scores, where `predict` gives only labels.
    scores: Callable[[Array], Array] | None = None
    gapless_columns: tuple[int, ...] = ()  # The library has no way to be given a gap in these.
    categories: Mapping[int, list[Any]] = field(default_factory=dict)  # By column, where the object tells.

    @property
    def title(self) -> str:
        if self.library == "quickwood":
            return "quickwood's plain walker"
        return f"{TITLES[self.library]} {sys.modules[self.library].__version__}"

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        """Hold the library to a number of threads, silence its advice, and pass on its refusals."""
        with warnings.catch_warnings(), self._limit(threads):
            warnings.filterwarnings("ignore", message=".*feature names")
            try:
                yield
            except QuickwoodError:
                raise
            except ValueError as error:
                raise InputError(f"{self.title} refuses the rows: {first_line(error)}") from None

    def _limit(self, threads: int) -> Any:
        if self.library != "sklearn":
            return nullcontext()
        return importlib.import_module("threadpoolctl").threadpool_limits(threads)


def source_of_object(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source | None:
    """Return None if the object's library cannot be run, or not with these rounds."""
    packages = [ancestor.__module__.partition(".")[0] for ancestor in type(model).__mro__]
    library = next((package for package in packages if package in ADAPTERS), None)
    if library is None or packages[0] == "quickwood":
        return None
    if rounds is None and library == "xgboost" and not hasattr(model, "get_booster"):
        rounds = "all"  # What a Booster object predicts with.
    return ADAPTERS[library](model, forest, rounds, threads)


def _xgboost(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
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
        _probabilities(model, forest, settings),
    )


def _lightgbm(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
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
        _probabilities(model, forest, settings),
    )


def _sklearn(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    from quickwood.importers.sklearn.running import Running

    running = Running(model, forest, rounds, threads)

    def on_rows(method: Callable[[Array], Array] | None) -> Any:
        return method and (lambda rows: method(with_nan(rows, forest)))

    raw_scores, predict, scores = map(on_rows, (running.raw_scores, running.predict, running.scores))
    return Source("sklearn", raw_scores, predict, scores, categories=running.categories)


def _catboost(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    settings = {"ntree_end": forest.n_trees if rounds else 0, "thread_count": threads}
    is_ranker = any(ancestor.__name__ == "CatBoostRanker" for ancestor in type(model).__mro__)
    raw = settings if is_ranker else {"prediction_type": "RawFormulaVal", **settings}
    return Source(
        "catboost",
        lambda rows: model.predict(with_nan(rows, forest), **raw),
        lambda rows: model.predict(with_nan(rows, forest), **settings),
        _probabilities(model, forest, settings),
    )


def _onnx(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    runtime = import_library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    try:
        graph = model if isinstance(model, bytes) else model.SerializeToString()
        session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # It has a class for each kind.
        raise ModelError(f"onnxruntime cannot load the model: {first_line(error)}") from None
    inputs, first = session.get_inputs(), [session.get_outputs()[0].name]
    numeric = [it for it in inputs if it.type != "tensor(string)"]
    ends = np.cumsum([it.shape[-1] for it in numeric[:-1]], dtype=int)

    def predict(rows: Array) -> Any:
        # The graph asks for its inputs of text, though nothing reads them.
        feed = {it.name: np.full((len(rows), it.shape[-1]), "", object) for it in inputs if it not in numeric}
        for given, cells in zip(numeric, np.split(with_nan(rows, forest), ends, axis=1), strict=True):
            kind = given.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32")
            feed[given.name] = cells.astype(kind, copy=False)
        return session.run(first, feed)[0]

    return Source("onnxruntime", None, predict)


def _ydf(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source | None:
    if isinstance(rounds, int):  # YDF cannot leave trees out.
        return None
    names, specs = model.input_feature_names(), {it.name: it for it in model.data_spec().columns}
    flags = tuple(at for at, it in enumerate(model.input_features()) if it.semantic.name == "BOOLEAN")

    def cells_of(column: int, values: Array) -> Any:
        known = forest.encoding.categories.get(column)
        if known is None:
            numbers = values.astype(np.float32)
            if specs[names[column]].categorical.is_already_integerized:  # -1 is a gap, and less is refused.
                codes = np.nan_to_num(numbers, nan=-1).astype(np.int64)
                return np.where(codes < -1, 0, codes)
            if column in flags and np.isnan(numbers).any():
                raise ValueError(f"its Boolean column {names[column]!r} cannot hold a gap")
            return numbers >= 0.5 if column in flags else numbers
        if known.numbers_are_codes:
            return np.array([*known.values, ""])[np.nan_to_num(values.astype(float), nan=-1).astype(int)]
        return np.array(["" if value is None or value != value else str(value).lower() for value in values])

    def predict(rows: Array) -> Any:
        columns = map(cells_of, count(), with_nan(rows, forest).T)
        return model.predict(dict(zip(names, columns, strict=True)), num_threads=threads)

    return Source("ydf", None, predict, gapless_columns=flags)


# conifer is absent, since loading its models compiles code for their back end.
ADAPTERS: dict[str, Callable[[Any, Forest, Rounds, int], Source | None]] = {
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "sklearn": _sklearn,
    "catboost": _catboost,
    "onnx": _onnx,
    "ydf": _ydf,
}


class NotInstalledError(QuickwoodError):
    """The library that trained the model cannot be imported."""


def import_library(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except (ImportError, OSError) as error:
        raise NotInstalledError(
            f"{TITLES[library]} is needed to compare with, and cannot be imported ({first_line(error)}); "
            f"pip install {library}"
        ) from None


def _probabilities(model: Any, forest: Forest, settings: dict[str, Any]) -> Callable[[Array], Array] | None:
    if not (forest.link.has_probabilities and hasattr(model, "predict_proba")):
        return None
    return lambda rows: model.predict_proba(with_nan(rows, forest), **settings)


def with_nan(rows: Array, forest: Forest) -> Array:
    """Apply `missing=` for a library that has no such setting."""
    missing = forest.encoding.missing_value
    if np.isnan(missing) or not isinstance(rows, np.ndarray):
        return rows
    if rows.dtype == object:
        return np.where(rows == missing, np.nan, rows)
    if forest.encoding.rounds_to_float32:
        return np.where(rows.astype(np.float32) == np.float32(missing), np.nan, rows)
    return np.where(rows == np.float64(missing), np.nan, rows)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
