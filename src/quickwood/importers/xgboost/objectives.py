"""What each XGBoost objective means: its link, its labels, and the raw score that it starts from."""

import ctypes
import sys
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest import Function, Labels, Link
from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.document import to_float32

Version: TypeAlias = tuple[int, ...]

EPSILON = np.float32(1e-6)
ONE = np.float32(1)
LOWEST_LOGIT = float(np.float32(-88.7))  # XGBoost's sigmoid stops here, so that its exp cannot overflow.
# Between these, exp(x) - 1 is a finite float32 above -1, as XGBoost keeps it.
LOWEST_LOG1P, HIGHEST_LOG1P = float(np.float32(-16.635532)), float(np.float32(88.72283))
FLOORED_FROM_3_5 = ("count:poisson", "reg:tweedie", "survival:cox")  # Their base score is at least EPSILON.

FUNCTIONS = {
    "binary:hinge": Function.STEP,
    "binary:logistic": Function.SIGMOID,
    "binary:logitraw": Function.IDENTITY,
    "count:poisson": Function.EXP,
    "multi:softmax": Function.SOFTMAX,
    "multi:softprob": Function.SOFTMAX,
    "rank:map": Function.IDENTITY,
    "rank:ndcg": Function.IDENTITY,
    "rank:pairwise": Function.IDENTITY,
    "reg:absoluteerror": Function.IDENTITY,
    "reg:expectileerror": Function.CUMULATIVE_SOFTPLUS,
    "reg:gamma": Function.EXP,
    "reg:linear": Function.IDENTITY,
    "reg:logistic": Function.SIGMOID,
    "reg:normal": Function.IDENTITY,
    "reg:pseudohubererror": Function.IDENTITY,
    "reg:quantileerror": Function.IDENTITY,
    "reg:squarederror": Function.IDENTITY,
    "reg:squaredlog1perror": Function.EXPM1,
    "reg:squaredlogerror": Function.IDENTITY,
    "reg:tweedie": Function.EXP,
    "survival:aft": Function.EXP,
    "survival:cox": Function.EXP,
}


def link_of(objective: str, n_outputs: int, version: Version, from_classifier: bool) -> Link:
    """Return the link that a `Booster` predicts with, or an `XGBClassifier`."""
    require(objective in FUNCTIONS, f"the XGBoost objective {objective!r} is unknown; upgrade quickwood")
    link, labels = Link(FUNCTIONS[objective]), _labels_of(objective, n_outputs, from_classifier)
    if link.function is Function.SIGMOID:
        link = replace(link, lowest=LOWEST_LOGIT)
    elif link.function is Function.EXPM1:
        link = replace(link, lowest=LOWEST_LOG1P, highest=HIGHEST_LOG1P)
    elif objective == "binary:logitraw" and labels and version >= (3, 5):
        # Its probabilities are the sigmoid's, but its labels still compare the raw score with 0.5.
        link, labels = Link(Function.SIGMOID), replace(labels, from_raw=True)
    elif link.function is Function.CUMULATIVE_SOFTPLUS:
        link = replace(link, least_gap=float(EPSILON)) if n_outputs > 1 else Link()
    elif objective == "reg:quantileerror" and n_outputs > 1 and version >= (3, 4):
        link = Link(Function.SORT)
    return replace(link, labels=labels)


def _labels_of(objective: str, n_outputs: int, from_classifier: bool) -> Labels | None:
    if objective == "multi:softmax":
        dtype = np.dtype(np.int32 if from_classifier else np.float32)
        return Labels(classes=(np.arange(n_outputs),), predict_dtype=dtype, from_raw=True)
    # With two classes, `XGBClassifier` mistakes the two probabilities for two labels, and thresholds each.
    if objective == "multi:softprob" and not (from_classifier and n_outputs == 2):
        index_dtype = np.dtype(np.intp) if from_classifier else None
        return Labels(classes=(np.arange(n_outputs),), predict_dtype=index_dtype)
    binary = (np.arange(2),) * n_outputs
    if from_classifier:
        return Labels(classes=binary, predict_dtype=np.dtype(int if n_outputs == 1 else float))
    if objective in ("binary:logistic", "binary:hinge"):
        return Labels(classes=binary, predict_dtype=None)
    return None


def start_of(base_score: str, objective: str, n_outputs: int, version: Version) -> Array:
    """Return the raw scores that sums start from. The model stores them with the link applied."""
    try:
        scores = to_float32(np.array([float(score) for score in base_score.strip("[]").split(",")]))
    except ValueError:
        raise DamageError(f"the base score {base_score[:60]!r} is not a list of numbers") from None
    expect(len(scores) in (1, n_outputs), f"the model has {len(scores)} base scores for {n_outputs} outputs")
    scores = np.resize(scores, n_outputs)
    function = FUNCTIONS[objective]
    if version < (1, 0):  # These store the raw score.
        pass
    elif function is Function.SIGMOID or (objective == "binary:logitraw" and _links_logitraw(version)):
        if version >= (3, 2):
            scores = np.clip(scores, EPSILON, ONE - EPSILON)
        scores[(scores <= 0) | (scores >= 1)] = np.nan
        scores = -_in_c("logf", ONE / scores - ONE)
    elif function is Function.EXP:
        is_floored = version >= (3, 5) and objective in FLOORED_FROM_3_5
        scores = _in_c("logf", np.maximum(scores, EPSILON) if is_floored else scores)
    elif function is Function.EXPM1:
        scores = _in_c("log1pf", scores)
    elif function is Function.CUMULATIVE_SOFTPLUS:
        gaps = np.maximum(np.diff(scores) - EPSILON, EPSILON)
        scores[1:] = gaps + _in_c("logf", -_in_c("expm1f", -gaps))
    expect(not np.isnan(scores).any(), f"the base score {base_score[:60]} does not fit the objective")
    return scores


def _links_logitraw(version: Version) -> bool:
    """Up to 1.3.0, its base score is a probability."""
    require(
        version != (1, 3),
        "XGBoost 1.3.0 and 1.3.1 read the base score of binary:logitraw differently, and a binary file does "
        "not say which wrote it; load it with that release, and save it as .json",
    )
    return version <= (1, 3, 0)


def _in_c(name: str, values: Array) -> Array:
    """Apply a float32 function of the C library, as XGBoost does. NumPy's own differ in the last bit."""
    return np.array([_c_function(name)(value) for value in values.tolist()], np.float32)


@cache
def _c_function(name: str) -> Any:
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    return ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, library))
