"""Steps that take a pandas frame, change some of its columns by name, and hand the others on as they are."""

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quickwood.forest.arrays import Array
from quickwood.importers.steps.flow import Flow, UncompiledStepError
from quickwood.importers.steps.operations import Operation

# An operation's class, with all but its `transform`, `n_columns` and `positions`.
Maker = Callable[..., Operation]


class FrameStep:
    """A fitted step, as a function of a matrix of the `variables` that it reads."""

    def __init__(
        self,
        step: Any,
        variables: Iterable[Hashable],
        made: Iterable[tuple[Hashable, Hashable]] = (),
        **changes: Any,
    ) -> None:
        """`made` pairs the name of each column that it adds with the variable that this comes from."""
        self._step = copy(step)
        vars(self._step).update(changes, _sklearn_output_config={"transform": "default"})
        self.kind, self.names = type(step).__name__, list(step.feature_names_in_)
        self.variables, made = list(variables), list(made)
        self._owners = {name: name for name in self.names} | dict(made)
        if len(self._owners) < len(self.names) + len(made):
            raise UncompiledStepError(f"{self.kind} gives two columns one name")
        self._others = pd.Index(self.names).difference(self.variables, sort=False)
        # These are the names that the libraries give to the columns of an array.
        self._takes_array = all(name in (at, f"x{at}") for at, name in enumerate(self.names))
        self._results: dict[tuple[np.dtype[Any], str], Any] = {}

    def __call__(self, matrix: Array) -> Any:
        if len(matrix) > 1:
            return self.transform(self.frame_of(matrix))
        # Each of its operations asks for the same single rows, and a call may take a tenth of a second.
        if (key := (matrix.dtype, repr(matrix.tolist()))) not in self._results:
            self._results[key] = self.transform(self.frame_of(matrix))
        return self._results[key]

    def frame_of(self, matrix: Array) -> Any:
        return pd.DataFrame(matrix, columns=self.variables, dtype=None if self._takes_array else matrix.dtype)

    def transform(self, frame: Any) -> Any:
        """Take a frame of the variables. The other columns are zeros."""
        if len(self._others):
            zeros = np.zeros((len(frame), len(self._others)), np.int8)
            others = pd.DataFrame(zeros, frame.index, self._others)
            frame = pd.concat([frame, others], axis=1)[self.names]
        return self._step.transform(frame)

    def _outputs(self, places: list[int], matrix: Array) -> Array:
        outputs: Array = self(matrix).take(places, axis=1).to_numpy()
        return outputs

    def follow(self, flow: Flow, make: Maker) -> Flow:
        """Return all the columns that the step gives."""
        flow, place_of = as_frame(self._step, flow), {name: at for at, name in enumerate(self.names)}
        if not self.variables:
            return flow
        given = flow.take([place_of[name] for name in self.variables])
        make = partial(make, n_columns=len(given), on_pandas=True)
        results = [it for it in make(transform=self, positions=()).example_results if it is not None]
        owners = [self._owners[name] for name in results[-1].columns]
        position_of = {name: at for at, name in enumerate(self.variables)}
        # An operation gives one dtype, and a frame may have several.
        groups: dict[tuple[Any, ...] | None, list[int]] = {None: []}
        for at, dtypes in enumerate(zip(*(map(_narrow, it.dtypes) for it in results), strict=True)):
            groups.setdefault(dtypes if owners[at] in position_of else None, []).append(at)
        order = groups.pop(None)
        parts = [flow.take([place_of[owners[at]] for at in order])]
        parts[0] = with_inferred_text(parts[0]) if self._takes_array else parts[0]
        for places in groups.values():
            positions = [position_of[owners[at]] for at in places]
            operation = make(transform=partial(self._outputs, places), positions=positions)
            parts.append(given.through(operation))
            order += places
        return Flow.joined(parts).take(np.argsort(order).tolist())


def as_frame(step: Any, flow: Flow) -> Flow:
    if flow.is_sparse:
        raise UncompiledStepError(f"{type(step).__name__} is given a sparse matrix")
    if len(flow) != step.n_features_in_:
        raise UncompiledStepError(f"a step takes {step.n_features_in_} columns, and is given {len(flow)}")
    return replace(flow, frame=None)


def with_inferred_text(flow: Flow) -> Flow:
    """Where pandas finds text among objects, it may make NaN of None. It finds none in a batch of None."""
    is_kept = pd.Series(["text", None], dtype=object).infer_objects()[1] is None
    return flow if is_kept else flow.doubting_none(it for it in flow if it.may_hold_none)


def _narrow(dtype: Any) -> Any:
    """Return a dtype if it matters to later steps: all others make them compute in float64."""
    return dtype if isinstance(dtype, np.dtype) and dtype.itemsize < 8 else None
