"""The compiled model that users hold."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from quickwood.cpu import Backend, Bolt, Shortcut, cpu_backend
from quickwood.cpu.planner import Plan
from quickwood.cuda import CudaBackend, backend
from quickwood.cuda.backend import NoShortcut
from quickwood.cuda.plan import LaunchSettings
from quickwood.destination import check_replaceable, whole_output
from quickwood.errors import InputError, ModelError, OptionError
from quickwood.explain import Explainer, Explanation
from quickwood.forest import CascadeForest, Forest, Output, Rows, qwf, stack_layers
from quickwood.forest.arrays import Array
from quickwood.forest.category_numbers import with_category_numbers
from quickwood.forest.encoding import CategoryNumbers
from quickwood.forest.rows import is_resident
from quickwood.jit.target import default_target, host_cpu
from quickwood.system.threads import granted_cores
from quickwood.tables import CascadeReader, RowReader


class Model:
    """A compiled forest. Make one with `quickwood.compile`.

    Every method takes a batch (an array, a list of rows, a frame or a sparse matrix) or one row (a 1-D
    array, a flat list or a dict by feature name). One row gives that row's result alone. `base_margin`
    replaces the model's initial score for each row. A model may be called from many threads at once.
    """

    _step_names = ""  # Of a pipeline's earlier steps, which only its own methods can run.

    def __init__(
        self,
        forest: Forest | CascadeForest,
        *,
        engine: str | Bolt | dict[str, Any] = "auto",
        device: str = "cpu",
        threads: int | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        """A dict as `engine` has a `Bolt`'s fields; `settings` has those of the GPU's `LaunchSettings`."""
        engine = Bolt(**engine) if isinstance(engine, dict) else engine
        self._tuned: dict[str, Any] | None = None
        self._forest = forest
        self._options: dict[str, Any] = {
            "engine": asdict(engine) if isinstance(engine, Bolt) else engine,
            "device": device,
            "threads": threads,
            "settings": settings,
        }
        self._reader = RowReader(forest) if isinstance(forest, Forest) else CascadeReader(forest)
        self._backend: Backend | CudaBackend
        if device == "cpu":
            self._backend = cpu_backend(forest, engine, threads)
        else:
            self._backend = CudaBackend(
                forest, backend.index_of(device), LaunchSettings(**settings or {}), threads
            )
        self._labels = labels = forest.link.labels
        self._predicted_classes: tuple[Array, ...] = ()
        if labels and labels.predict_dtype is not None:
            self._predicted_classes = tuple(names.astype(labels.predict_dtype) for names in labels.classes)
        self._is_column = labels is not None and labels.predicts_a_column
        self._classifying = labels if forest.link.has_probabilities else None
        self._has_tables_by_target = bool(labels and len(labels.classes) > 1 and not forest.has_binary_scores)
        self._raw = self._backend.shortcut(Output.RAW)
        self._linked = self._raw if labels and labels.predicts_raw else self._backend.shortcut(Output.LINKED)
        self._probabilities = self._backend.shortcut(Output.PROBABILITIES)
        self._class_index = self._backend.shortcut(Output.CLASS_INDEX)
        self._leaves = self._backend.shortcut(Output.LEAVES)

    def predict(self, X: Any, *, base_margin: Any = None) -> Any:
        """Return what the source's own `predict` returns: the same values, shape and dtype."""
        if self._predicted_classes:
            labels = self._name_classes(self._predicted_classes, X, base_margin)
            if not self._is_column:
                return labels
            is_array = hasattr(labels, "ndim") and not isinstance(labels, np.generic)
            return labels[..., None] if is_array else np.array([labels], self._predicted_classes[0].dtype)
        call = self._linked.call  # Looked up as a method, it would take CPython's slow path.
        if base_margin is None and (result := call(X)) is not None:
            return result
        return self._run(self._linked, X, base_margin)

    def predict_raw(self, X: Any, *, base_margin: Any = None) -> Any:
        """Return the scores before the output function, of shape (n_rows,) or (n_rows, n_outputs)."""
        call = self._raw.call
        if base_margin is None and (result := call(X)) is not None:
            return result
        return self._run(self._raw, X, base_margin)

    def predict_label(self, X: Any, *, base_margin: Any = None) -> Any:
        """Return a classifier's labels."""
        if self._labels is None:
            raise self._needs_classifier("predict_label")
        return self._name_classes(self._labels.classes, X, base_margin)

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Any:
        """Return a classifier's probabilities: (n_rows, n_classes), or for several targets as the source."""
        if (labels := self._classifying) is None:
            raise self._needs_classifier("predict_proba")
        call = self._probabilities.call
        if base_margin is not None or (result := call(X)) is None:
            result = self._run(self._probabilities, X, base_margin)
        if not self._has_tables_by_target:
            return result
        return [result[..., begin:end] for begin, end in pairwise(accumulate(labels.n_classes, initial=0))]

    def apply(self, X: Any) -> Any:
        """Return the leaf reached in each tree, numbered as the source numbers it: (n_rows, n_trees)."""
        result = self._leaves.call(X)
        return self._run(self._leaves, X, None) if result is None else result

    def salient_features(self, X: Any) -> Any:
        """Return how often each column is tested on the row's paths, over all trees: (n_rows, n_features)."""
        shortcut = self._cpu_backend.shortcut(Output.TEST_COUNTS)
        if (result := shortcut.call(X)) is not None:
            return result
        _require_on_host(X, "salient_features")
        return self._run_host_rows(self._cpu_backend, shortcut, X, None, ())

    def explain(
        self, X: Any, *, background: Any = None, interactions: bool = False, memory_limit: int | None = None
    ) -> Explanation:
        """Return exact SHAP values of the raw scores.

        Args:
            X: The rows to explain.
            background: Rows that stand for what is unknown, in place of the trees' cover.
            interactions: Whether to give a value for each pair of features.
            memory_limit: The most bytes to work in, beside the result. By default 4 GiB.
        """
        explainer, rows, others = self._explainer, self._rows_to_explain(X), None
        if background is None:
            base = explainer.expected_scores()
        else:
            try:
                if not (others := self._rows_to_explain(background)).n_rows:
                    raise InputError("there are no rows")
                scores = self._cpu_backend.run(Output.RAW, others, None)
            except InputError as error:
                raise InputError(f"in the background: {error}") from None
            base = scores.reshape(others.n_rows, -1).mean(axis=0, dtype=np.float64)
        values, data = explainer.values(rows, others, bool(interactions), memory_limit)
        return Explanation(values, base, data, self._forest, rows.single)

    def _rows_to_explain(self, X: Any) -> Rows:
        _require_on_host(X, "explain")
        return self._reader.rows_of(X)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._forest, self._options["threads"])

    @property
    def decision_function(self) -> Callable[..., Any]:
        """Where the source has a method of this name: raw scores, or how far a row is from an outlier."""
        if self._labels and (offset := self._labels.outlier_offset) is not None:
            return lambda X: self.score_samples(X) - offset
        if not (self._labels and self._labels.has_decision_function):
            raise AttributeError("this model has no decision_function; use predict_raw")
        return self.predict_raw

    @property
    def score_samples(self) -> Callable[..., Any]:
        """An outlier detector's scores. The lower, the more abnormal."""
        if not self._labels or self._labels.outlier_offset is None:
            raise AttributeError("this model is not an outlier detector, so it has no score_samples")
        return self._outputs

    def _outputs(self, X: Any) -> Any:
        result = self._linked.call(X)
        return self._run(self._linked, X, None) if result is None else result

    def warm_up(self, explain: bool = False) -> Self:
        """Build now whatever is otherwise built at first use, so that forked workers share it."""
        if explain:
            self._explainer.warm_up()
        warm_predictions(self)
        self._backend.warm_up([Output.LEAVES])
        self._cpu_backend.warm_up([Output.TEST_COUNTS])
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .qwf file, whole or not at all, with the options and any tuned plan. `compile` opens it."""
        self._refuse_steps("a .qwf file holds no code. Pickle the model, or save only the last step")
        options = {name: self._options[name] for name in ("engine", "threads")}
        data = qwf.dumps(self._forest, {"options": options, "tuned": self._tuned})
        check_replaceable(Path(path), ".qwf", qwf.MAGIC)
        with whole_output(Path(path)) as file:
            file.write(data)

    @property
    def classes_(self) -> Any:
        """A classifier's labels; a list of arrays where each of several targets has its own."""
        if self._labels is None or not self._classifying:
            raise AttributeError("this model is not a classifier, so it has no classes_")
        if len(self._labels.classes) == 1:
            return self._labels.classes[0].copy()
        if self._forest.has_binary_scores:
            return np.arange(len(self._labels.classes))
        return [names.copy() for names in self._labels.classes]

    @property
    def feature_names_in_(self) -> Array | None:
        """The names of the columns, or None if the model was trained without names."""
        names = self._forest.encoding.names
        return None if names is None else np.array(names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return self._forest.encoding.n_columns

    @property
    def n_trees(self) -> int:
        return self._forest.n_trees

    @property
    def plan(self) -> object:
        """Print it to see what runs and why. Its text may change between releases."""
        return self._backend.plan

    def __repr__(self) -> str:
        return (
            f"<quickwood.Model: {self._forest.origin}; {self.n_trees} trees, {self.n_features_in_} features>"
        )

    def __getstate__(self) -> dict[str, Any]:
        # The versioned format, not private classes, so that later releases open this pickle.
        return {"qwf": qwf.dumps(self._forest), "options": self._options, "tuned": self._tuned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        forest, options, tuned = qwf.loads(state["qwf"]), state["options"], state["tuned"]
        if tuned and tuned["hardware"] != hardware_of(options["device"]):
            tuned = None
        if isinstance(options["engine"], dict):  # Opening a model must not set cores spinning.
            options = {**options, "engine": {**options["engine"], "spin": False}}
        if tuned:
            with suppress(
                ModelError, OptionError
            ):  # An earlier release's plan may name a kernel that is gone.
                self._build(forest, options, tuned)
                return
        self._build(forest, options, None)

    def _build(self, forest: Any, options: dict[str, Any], tuned: dict[str, Any] | None) -> Self:
        """Start with a tuner's options laid over the user's, which are kept for other hardware."""
        Model.__init__(self, forest, **options | (tuned["options"] if tuned else {}))
        self._options, self._tuned = options, tuned
        return self

    @cached_property
    def _cpu_backend(self) -> Backend:
        """For what a GPU has no kernel for. A GPU's model makes it only when it is needed."""
        if isinstance(self._backend, Backend):
            return self._backend
        return cpu_backend(self._forest, "auto", self._options["threads"])

    def _refuse_steps(self, reason: str = "this needs a forest alone. Use only the last step") -> None:
        if self._step_names:
            raise ModelError(f"the pipeline's steps {self._step_names} run in Python, and {reason}")

    def _needs_classifier(self, method: str) -> ModelError:
        return ModelError(
            f"{method} needs a classifier, and this model is {self._forest.origin}; use predict"
        )

    def _name_classes(self, classes: tuple[Array, ...], X: Any, base_margin: Any) -> Any:
        if base_margin is None and (index := self._class_index.call(X)) is not None:
            return labels_at(classes, index)
        return self._run(self._class_index, X, base_margin, classes)

    def _run(
        self, shortcut: Shortcut | NoShortcut, X: Any, base_margin: Any, classes: tuple[Array, ...] = ()
    ) -> Any:
        """Take whatever the native shortcut declined. With `classes`, results become labels."""
        if isinstance(self._backend, CudaBackend):
            base_margin = self._backend.to_host(base_margin)
            if is_resident(X):
                return self._backend.run_resident(
                    shortcut.output, X, partial(self._read_margin, base_margin), classes
                )
        return self._run_host_rows(self._backend, shortcut, X, base_margin, classes)

    def _run_host_rows(
        self,
        runner: Backend | CudaBackend,
        shortcut: Shortcut | NoShortcut,
        X: Any,
        base_margin: Any,
        classes: tuple[Array, ...],
    ) -> Any:
        convert = partial(labels_at, classes) if classes else None
        rows = self._reader.convert(X)
        if not isinstance(rows, Rows):
            if base_margin is None and (result := shortcut.call_converted(rows)) is not None:
                return convert(result) if convert else result
            rows = Rows.of_array(rows)
        margin = self._read_margin(base_margin, rows.n_rows)
        result = runner.run(shortcut.output, rows, margin, convert)
        return result[0] if rows.single else result

    def _read_margin(self, base_margin: Any, n_rows: int) -> Array | None:
        """Return the margin as (n_rows, n_outputs), without a copy where it is an array."""
        if base_margin is None:
            return None
        if isinstance(self._forest, CascadeForest):
            raise InputError("base_margin does not apply to a cascade: each forest has its own start")
        if not self._forest.reduction.is_sum or self._forest.reduction.scale != 1:
            raise InputError(
                "base_margin does not apply to this model: its score is not a plain sum of leaves"
            )
        try:
            margin, shape = np.asarray(base_margin), (n_rows, self._forest.n_outputs)
        except ValueError:
            raise InputError("base_margin has rows of different lengths") from None
        if margin.dtype.kind not in "biuf":
            raise InputError(f"base_margin must hold numbers, not {margin.dtype}")
        if margin.shape != shape and (margin.ndim > 1 or margin.size != shape[0] * shape[1]):
            raise InputError(
                f"base_margin has shape {margin.shape}; expected {shape}, a score for each output"
            )
        return margin.reshape(shape)


def warm_predictions(model: Model) -> None:
    """Build what the predict methods need, which is about a third of all that `warm_up` builds."""
    classifying = [Output.PROBABILITIES, Output.CLASS_INDEX] if model._labels else []
    model._backend.warm_up([Output.RAW, Output.LINKED, *classifying])


def _require_on_host(X: Any, method: str) -> None:
    if is_resident(X):
        raise InputError(f"{method} runs on the CPU, and these rows are on a GPU; copy them to the host")


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device):
        raise OptionError(f"device= must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")


def hardware_of(device: str) -> str:
    """Name what a tuner's findings hold for."""
    if device == "cpu":
        return f"{host_cpu()}, {default_target().name}, {granted_cores()} cores"
    return backend.open_device(backend.index_of(device)).limits.name


def labels_at(classes: tuple[Array, ...], index: Array) -> Array:
    if len(classes) == 1:
        labels: Array = classes[0][index]
        return labels
    return np.stack([names[index[..., target]] for target, names in enumerate(classes)], axis=-1)


def ensemble_of(model: Model) -> Forest | CascadeForest:
    """Return what a model runs, for the rest of the package."""
    model._refuse_steps()
    return model._forest


def forest_of(model: Model) -> Forest:
    if isinstance(forest := ensemble_of(model), CascadeForest):
        raise ModelError(f"{forest.origin} is not supported here: this needs a single forest")
    return forest


def options_of(model: Model) -> dict[str, Any]:
    """Return the options that the user compiled a model with."""
    return model._options


def retuned(model: Model, options: dict[str, Any]) -> Model:
    """Return the same model with these options, which hold on this hardware only, over the user's."""
    return with_tuning(model._forest, model._options, options)


def with_tuning(forest: Forest | CascadeForest, options: dict[str, Any], tuned: dict[str, Any]) -> Model:
    """Return a new model with the user's options, and over them tuned ones that hold on this hardware."""
    hint = {"hardware": hardware_of(options["device"]), "options": tuned} if tuned else None
    return Model.__new__(Model)._build(forest, options, hint)


def restated(model: Model, meaning: CategoryNumbers) -> Model:
    """Return the same model, tuning included, with another meaning for the numbers in category columns."""
    if isinstance(forest := ensemble_of(model), Forest):
        forest = with_category_numbers(forest, meaning)
    else:
        forest = stack_layers([[with_category_numbers(it, meaning) for it in row] for row in forest.layers])
    return Model.__new__(Model)._build(forest, model._options, model._tuned)


def cpu_plan_of(model: Model) -> Plan | None:
    return model._backend.plan if isinstance(model._backend, Backend) else None


def wait_for(model: Model, result: Any) -> None:
    """Return once a batch's result is computed. On a GPU, that can be after the call has returned."""
    if isinstance(model._backend, CudaBackend):
        model._backend.to_host(result[:1])
