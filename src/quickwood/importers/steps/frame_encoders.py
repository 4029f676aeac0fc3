"""Encoders that work on pandas frames. What they refuse, and what they make of gaps, is found by trial."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quickwood.forest.arrays import Array
from quickwood.forest.encoding import UNSEEN
from quickwood.importers.steps.flow import Flow, UncompiledStepError
from quickwood.importers.steps.frames import FrameStep
from quickwood.importers.steps.operations import Encoder

UNSEEN_NUMBER = np.pi * 1e30


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameEncoder(Encoder):
    unseen_refused: Sequence[bool]  # For each column.
    gaps_refused: Sequence[bool]

    def refuses(self, position: int, cells: Array) -> Array:
        known = set(self.categories[position])
        is_unseen = np.array([cell not in known for cell in cells.tolist()], bool)
        return np.where(
            pd.isna(cells), self.gaps_refused[position], is_unseen & self.unseen_refused[position]
        )


def encode(
    step: FrameStep,
    flow: Flow,
    categories: Iterable[Iterable[Any]],
    *,
    refuses_unseen: bool,
    refuses_gaps: bool,
    omits_categories: bool = False,
) -> Flow:
    """Follow a step that treats all values alike, but for gaps and each variable's `categories`.

    Where its options do not say that it refuses, it may still do so in some columns.
    """
    known = [[it for it in dict.fromkeys(own) if not pd.isna(it)] for own in categories]
    trial, everywhere = _Trial(step, known), [True] * len(known)
    unseen = [UNSEEN if any(isinstance(it, str) for it in own) else UNSEEN_NUMBER for own in known]
    gaps_refused = everywhere if refuses_gaps else trial.refusals([np.nan] * len(known))
    trial.require_gaps_alike([at for at, is_refused in enumerate(gaps_refused) if not is_refused])
    trial.require_booleans_as_numbers()
    make = partial(
        FrameEncoder,
        categories=known,
        takes_objects=True,
        takes_any_type=True,
        omits_categories=omits_categories,
        unseen_refused=everywhere if refuses_unseen else trial.refusals(unseen),
        gaps_refused=gaps_refused,
    )
    return step.follow(flow, make)


class _Trial:
    def __init__(self, step: FrameStep, known: Sequence[Sequence[Any]]) -> None:
        self._step, self._known = step, known

    def refusals(self, values: Sequence[Any]) -> list[bool]:
        """Return whether each column refuses its value."""
        if self._outputs(self._rows(dict(enumerate(values)))) is not None:
            return [False] * len(values)
        return [self._outputs(self._rows({at: value})) is None for at, value in enumerate(values)]

    def require_gaps_alike(self, columns: Sequence[int]) -> None:
        """A table has one entry for missing and one for None, whatever the dtype and the other rows."""
        if not columns:
            return
        missing, none = (self._rows(dict.fromkeys(columns, gap)) for gap in (np.nan, None))
        typed = [missing.infer_objects(), missing.convert_dtypes(), missing.astype("category")]
        typed.append(missing.convert_dtypes(dtype_backend="pyarrow"))
        if not (self._are_alike([missing, missing[1:], *typed]) and self._are_alike([none, none[1:]])):
            raise UncompiledStepError(
                f"what {self._step.kind} makes of a gap depends on the dtype or on the other rows; "
                "fill the gaps before it"
            )

    def require_booleans_as_numbers(self) -> None:
        for flag in (False, True):
            columns = [at for at, own in enumerate(self._known) if flag in filter(_is_boolean, own)]
            forms = [self._rows(dict.fromkeys(columns, it))[1:] for it in (flag, float(flag))]
            forms += [form.infer_objects() for form in forms]
            if columns and not self._are_alike(forms, with_refusals=True):
                raise UncompiledStepError(f"{self._step.kind} tells True from 1")

    def _rows(self, cells: Mapping[int, Any]) -> Any:
        """Return an ordinary row, and then one with these cells."""
        matrix = np.array([[next(iter(own), 1.0) for own in self._known]] * 2, object)
        matrix[1, list(cells)] = np.array(list(cells.values()), object)
        return self._step.frame_of(matrix)

    def _outputs(self, rows: Any) -> list[Any] | None:
        """Return those for the last row, with None for a gap, unless the step refuses."""
        try:
            result = self._step.transform(rows)
        except (ValueError, TypeError):
            return None
        return [None if pd.isna(cell) else cell for cell in result[-1:].to_numpy(object)[0]]

    def _are_alike(self, batches: Iterable[Any], with_refusals: bool = False) -> bool:
        results = [it for it in map(self._outputs, batches) if with_refusals or it is not None]
        return all(it == results[0] for it in results)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)
