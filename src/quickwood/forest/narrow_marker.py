"""A `missing=` value that float32 cannot hold, such as -999.9, which a float32 cell loses once widened."""

import numpy as np

from quickwood.forest.composite import Composite, Member, slots_read
from quickwood.forest.forest import Ensemble, Forest


@np.errstate(over="ignore", under="ignore")
def narrow_marker(model: Ensemble) -> np.float32 | None:
    """Return the value as float32 input holds it, if such cells must be made NaN before they are widened."""
    encodings = [forest.encoding for forest in _forests_given_the_input(model)]
    if all(it.rounds_to_float32 for it in encodings):
        return None
    marker = encodings[0].missing_value
    is_shared = all(it.missing_value == marker for it in encodings)  # NaN, for none, equals nothing.
    return np.float32(marker) if is_shared and float(np.float32(marker)) != marker else None


def _forests_given_the_input(model: Ensemble) -> list[Forest]:
    """Return none if a step or a formula reads the input too, since to those the value is not missing."""
    if not isinstance(model, Composite):
        return [model] if isinstance(model, Forest) else []
    readers = [it for it in model.stages if np.any(slots_read(it) < model.encoding.n_columns)]
    forests = [it.forest for it in readers if isinstance(it, Member)]
    return forests if len(forests) == len(readers) else []
