"""A compiled model as the server holds it: its inputs, its outputs, and what a call costs."""

import reprlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from quickwood.errors import InputError
from quickwood.explain import Explanation, why_unexplainable
from quickwood.forest import Output
from quickwood.forest.arrays import Array
from quickwood.model import Model, split_steps
from quickwood.model.explaining import feature_names
from quickwood.model.results import result_functions, result_kinds, results_of
from quickwood.serve.columns import Columns
from quickwood.serve.settings import MOST_RESULTS, Refusal
from quickwood.serve.tensors import DATATYPES, TEXT

VERSION = "1"
QUICK_MICROSECONDS = 200  # About what handing a call to a thread costs.


class Served:
    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self.steps, last = split_steps(model)
        self.forest = forest = last.forest
        last.backend.warm_predictions()
        self.columns = Columns(self.steps, forest)
        self.usual_outputs = [*result_kinds(forest), "raw"]
        self.functions = result_functions(last, forest) | {"salient_features": last.salient_features}
        self._label_dtype = _tensor_dtype(forest.link.labels.classes if forest.link.labels else ())
        # An empty list, since a model may refuse any array.
        self.empty = {kind: self._typed(function([])) for kind, function in self.functions.items()}
        self._why_unexplainable = why_unexplainable(forest)
        if not self._why_unexplainable:  # Its tables are built at the first request for it.
            self.functions["explanation"] = lambda rows: _with_base(last.explain(rows))
            row_shape = forest.encoding.n_columns + 1, *forest.row_shape_of(Output.RAW)
            self.empty["explanation"] = np.empty((0, *row_shape))
        self._widths = {kind: int(np.prod(empty.shape[1:])) for kind, empty in self.empty.items()}
        plan = None if self.steps else last.backend.cpu_plan
        self._most_quick_rows = plan.choose(1).rows_in(QUICK_MICROSECONDS) if plan else -1

    @cached_property
    def feature_names(self) -> list[str]:
        return feature_names(self.forest, self.steps, None, "input")

    def describe(self) -> dict[str, Any]:
        outputs = [
            {"name": kind, "datatype": DATATYPES[empty.dtype], "shape": [-1, *empty.shape[1:]]}
            for kind, empty in self.empty.items()
        ]
        inputs = self.columns.describe()
        head = {"name": self.name, "versions": [VERSION], "platform": "quickwood"}
        return head | {"inputs": inputs, "outputs": outputs}

    def is_quick(self, n_rows: int, outputs: Sequence[str]) -> bool:
        """Whether other requests can wait for this one."""
        return n_rows <= self._most_quick_rows and all(kind in self.usual_outputs for kind in outputs)

    def check_outputs(self, outputs: Sequence[Any], n_rows: int) -> None:
        width = 0
        for kind in outputs:
            if kind == "explanation" and self._why_unexplainable:
                raise InputError(
                    f"the model cannot be explained: {self._why_unexplainable.partition(';')[0]}"
                )
            if type(kind) is not str or kind not in self._widths:
                raise InputError(f"the model has no output {reprlib.repr(kind)}; it has {list(self.empty)}")
            width += self._widths[kind]
        if len(set(outputs)) < len(outputs):
            raise InputError("the request names an output twice; name each once")
        if n_rows * width > MOST_RESULTS:
            cause = f"the answer would have {n_rows * width:,} values; the limit is {MOST_RESULTS:,}"
            raise Refusal(413, f"{cause}, so send fewer rows")

    def run(self, rows: Any, n_rows: int, outputs: Sequence[str]) -> list[Array]:
        """Take what a method of `columns` gave."""
        results = results_of(self.functions, self.forest, rows, n_rows, outputs)
        return [self._typed(result) for result in results]

    def bound(self, output: str) -> Callable[[Array], Array]:
        """Return the shortest way from a numeric matrix to one output."""
        if self.steps or (output == "prediction" and self._label_dtype is not None):
            return partial(self._run_matrix, output)
        return self.functions[output]

    def _run_matrix(self, output: str, matrix: Array) -> Array:
        return self._typed(self.functions[output](self.columns.from_matrix(matrix)))

    def _typed(self, result: Array) -> Array:
        """Only labels can have a type that no tensor has."""
        if result.dtype.kind in "biuf":
            return result
        if self._label_dtype != TEXT:
            return result.astype(self._label_dtype)
        return np.array([str(label) for label in result.flat], object).reshape(result.shape)


def _with_base(found: Explanation) -> Array:
    """The base follows the features, as in XGBoost's and LightGBM's contributions."""
    return np.concatenate([found.values, found.base_values[:, None]], axis=1)


def _tensor_dtype(classes: tuple[Array, ...]) -> np.dtype[Any] | None:
    """Return what labels must be converted to, if anything. They may be numbers that are held as objects."""
    if all(names.dtype.kind in "biuf" for names in classes):
        return None
    if any(names.dtype.kind not in "biufO" for names in classes):
        return TEXT
    dtype = np.array([label for names in classes for label in names.tolist()]).dtype
    return dtype if dtype.kind in "biuf" else TEXT
