"""Each row's top reasons: the parameters that ask for them, and the outputs that they add."""

import reprlib
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from quickwood.errors import InputError
from quickwood.explain import Explanation
from quickwood.explain.explanation import Sign, choices_of, classes_of, subject_of
from quickwood.explain.tables import Reasons
from quickwood.forest import Ensemble
from quickwood.forest.arrays import Array

PARAMETERS = ("reasons", "sign", "for")
FEATURES, VALUES, SUBJECT = "reason_features", "reason_values", "reasons_for"


def reasons_asked(model: Ensemble, parameters: Mapping[str, Any]) -> Reasons | None:
    count, sign, subject = map(parameters.get, PARAMETERS)
    if count is None:
        return None
    if type(count) is str and count.isascii() and count.isdigit() and len(count) < 20:
        count = int(count)
    if type(count) is not int or count < 1:
        raise InputError(f"'reasons' must be a positive whole number, not {reprlib.repr(count)}")
    if sign is not None and sign not in get_args(Sign):
        raise InputError(f"'sign' must be 'positive' or 'negative', not {reprlib.repr(sign)}")
    choices = subjects_of(model)
    if subject is None and len(choices) > 1 and not classes_of(model):
        raise InputError(f"the model has {len(choices)} outputs; choose one for the reasons with 'for'")
    if subject is not None and (subject := str(subject)) not in choices:
        raise InputError(f"'for' must be one of {reprlib.repr(choices)}, not {reprlib.repr(subject)}")
    return Reasons(count, subject, sign)


def subjects_of(model: Ensemble) -> list[str]:
    return [str(choice) for choice in choices_of(model)]


def reason_outputs(model: Ensemble) -> list[str]:
    """A lone score that is no class's needs no name."""
    return [FEATURES, VALUES, SUBJECT] if subject_of(model, 0) else [FEATURES, VALUES]


def reason_results(model: Ensemble, found: Explanation, wanted: Reasons) -> dict[str, Array]:
    """A tensor has no null, so a row with fewer reasons ends in empty names and zeros."""
    outputs, names, values = wanted.of(found)
    names[values == 0] = ""
    return {FEATURES: names, VALUES: values, SUBJECT: np.array(subjects_of(model), object)[outputs]}
