"""scikit-learn's transformers that act on one column at a time."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from quickwood.forest.cuts import LARGEST
from quickwood.importers.steps.flow import Flow, UncompiledStepError
from quickwood.importers.steps.operations import (
    EVERYWHERE,
    NOT_NEGATIVE,
    POSITIVE,
    Encoder,
    Imputer,
    Monotone,
    Range,
)

# NumPy's functions that only rise or only fall, and where.
UFUNCS: dict[np.ufunc, Sequence[Range]] = {
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt], NOT_NEGATIVE),
    **dict.fromkeys(
        [np.exp, np.exp2, np.expm1, np.cbrt, np.tanh, np.arctan, np.sinh, np.arcsinh], EVERYWHERE
    ),
    **dict.fromkeys([np.negative, np.positive, np.sign, np.floor, np.ceil, np.trunc, np.rint], EVERYWHERE),
    **dict.fromkeys([np.arcsin, np.arccos, np.arctanh], ((-1.0, 1.0),)),
    **dict.fromkeys([np.absolute, np.fabs], ((-LARGEST, 0.0), (0.0, LARGEST))),
    np.log1p: ((-1.0, LARGEST),),
    np.arccosh: ((1.0, LARGEST),),
}
# They act on each column of a frame in its own dtype. In a wider one, the columns must share a dtype.
MOST_SEPARATE_COLUMNS = 64


def on_arrays(step: Any, **changes: Any) -> Any:
    """Return a copy of a fitted step that takes and gives arrays, and leaves its input alone."""
    own = copy(step)
    vars(own).pop("feature_names_in_", None)
    vars(own).update(changes, _sklearn_output_config={"transform": "default"})
    return own


def _on_columns(step: Any, columns: list[int]) -> Any:
    """Return the `transform` of some columns, for a step whose arrays have one number for each column."""
    own = on_arrays(step, n_features_in_=len(columns))
    vars(own).update(
        {name: it[columns] for name, it in vars(own).items() if isinstance(it, np.ndarray) and it.ndim}
    )
    return own.transform


def monotone(step: Any, flow: Flow, **kind: Any) -> Flow:
    sizes: dict[str, Any] = {"n_columns": step.n_features_in_, "positions": range(step.n_features_in_)}
    transform = on_arrays(step).transform
    return flow.as_matrix().through(
        Monotone(transform=transform, takes_sparse=flow.is_sparse, **sizes, **kind)
    )


def _scaler(scaler: Any, flow: Flow) -> Flow:
    graph = "curve" if getattr(scaler, "clip", False) else "line"
    return monotone(scaler, flow, graph=graph, transform_for=partial(_on_columns, scaler))


def _binarizer(step: Any, flow: Flow) -> Flow:
    return monotone(step, flow, graph="levels", levels=[0.5], transform_for=partial(_on_columns, step))


def _power(power: Any, flow: Flow) -> Flow:
    """Its scaler is taken apart from it, since that refuses what the power makes infinite."""
    ranges = [POSITIVE] * len(flow) if power.method == "box-cox" else None
    flow = monotone(
        on_arrays(power, standardize=False), flow, ranges=ranges, refuses_outside=bool(ranges), wavers=True
    )
    return _scaler(power._scaler, flow) if power.standardize else flow


def _bins(bins: Any, flow: Flow) -> Flow:
    flow = monotone(on_arrays(bins, encode="ordinal"), flow, graph="levels", levels=range(max(bins.n_bins_)))
    if bins.encode == "ordinal":
        return flow
    encoded = _one_hot(bins._encoder, flow)  # It is told to give the dtype of the bins' numbers.
    return replace(encoded, precisions=flow.precisions[:1] * len(encoded))


def _function(step: Any, flow: Flow) -> Flow:
    flow = flow.as_matrix() if step.validate else flow
    if step.func is None:
        return flow
    if not isinstance(step.func, np.ufunc) or step.func not in UFUNCS or step.kw_args:
        name = getattr(step.func, "__name__", type(step.func).__name__)
        raise UncompiledStepError(f"the function {name} is not one of NumPy's monotone functions")
    if len(flow) > MOST_SEPARATE_COLUMNS and len(set(map(id, flow.precisions))) > 1:
        flow = flow.as_matrix().requiring(lambda it: replace(it, uniform=(*it.uniform, it.columns)))
    if step.func is np.negative:
        flow = flow.requiring(lambda it: it if it.is_float else replace(it, signed=it.columns))
    operation = Monotone(
        transform=on_arrays(step, feature_names_out=None).transform,
        transform_for=partial(_on_columns, on_arrays(step, feature_names_out=None)),
        n_columns=len(flow),
        positions=range(len(flow)),
        takes_sparse=flow.is_sparse,
        ranges=[UFUNCS[step.func]] * len(flow),
        wavers=True,
    )
    return flow.through(operation)


def _imputer(imputer: Any, flow: Flow) -> Flow:
    # A column that was empty in training is left out, unless the imputer keeps those.
    fills = imputer.statistics_.tolist()
    kept = [at for at, fill in enumerate(fills) if fill == fill or imputer.keep_empty_features]
    marker, keeps_integers = _marker_of(imputer), imputer.strategy in ("most_frequent", "constant")
    if (
        keeps_integers
        and _is_whole(marker)
        and not all(_is_whole(fills[at]) or type(fills[at]) is str for at in kept)
    ):
        raise UncompiledStepError(
            "SimpleImputer fills in a fraction, which it would cut short among integers"
        )
    filling = Imputer(
        transform=on_arrays(imputer, add_indicator=False, indicator_=None).transform,
        n_columns=len(fills),
        positions=kept,
        takes_sparse=flow.is_sparse,
        takes_objects=imputer._fit_dtype.kind == "O",
        marker=marker,
    )
    filled = flow.as_matrix().through(filling)
    if not imputer.add_indicator:
        return filled
    # That one is handed a mask, and one that is given the values themselves finds the same.
    indicator = on_arrays(imputer.indicator_, _precomputed=False)
    parts = [filled, _indicator(indicator, flow, takes_objects=filling.takes_objects)]
    return Flow.joined(parts, is_sparse=filled.is_sparse).as_matrix()


def _indicator(indicator: Any, flow: Flow, takes_objects: bool | None = None) -> Flow:
    kept = indicator.features_.tolist()
    indicating = Imputer(
        transform=on_arrays(indicator, error_on_new=False).transform,
        n_columns=indicator.n_features_in_,
        positions=kept,
        takes_sparse=flow.is_sparse,
        takes_objects=not flow.is_sparse if takes_objects is None else takes_objects,
        marker=_marker_of(indicator),
        indicates=True,
    )
    return flow.as_matrix().through(indicating)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Real) and float(value).is_integer()


def _marker_of(step: Any) -> Any:
    if type(step.missing_values).__name__ == "NAType":
        raise UncompiledStepError(f"{type(step).__name__} takes pandas.NA for missing")
    return step.missing_values


def _encoded(encoder: Any, flow: Flow, widths: Sequence[int]) -> Flow:
    if flow.is_sparse:
        raise UncompiledStepError(f"{type(encoder).__name__} is given a sparse matrix")
    operation = Encoder(
        transform=on_arrays(encoder).transform,
        n_columns=len(widths),
        positions=np.repeat(range(len(widths)), widths).tolist(),
        takes_objects=any(known.dtype.kind not in "biuf" for known in encoder.categories_),
        categories=[known.tolist() for known in encoder.categories_],
        refuses_unseen=getattr(encoder, "handle_unknown", None) == "error",
    )
    if any(known.dtype.kind in "MmS" for known in encoder.categories_):
        raise UncompiledStepError(
            f"{type(encoder).__name__} has categories that are neither text nor numbers"
        )
    return flow.through(operation)


def _one_hot(encoder: Any, flow: Flow) -> Flow:
    """It is asked for a sparse matrix, since a dense one for all categories grows with their square."""
    encoded = _encoded(on_arrays(encoder, sparse_output=True), flow, encoder._n_features_outs)
    return Flow.joined([encoded], is_sparse=encoder.sparse_output)


def _target(encoder: Any, flow: Flow) -> Flow:
    return _encoded(
        encoder, flow, [len(encoder.encodings_) // len(encoder.categories_)] * len(encoder.categories_)
    )


READERS: dict[str, Callable[[Any, Flow], Flow]] = {
    **dict.fromkeys(["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"], _scaler),
    "PowerTransformer": _power,
    "QuantileTransformer": partial(monotone, wavers=True),
    "KBinsDiscretizer": _bins,
    "Binarizer": _binarizer,
    "FunctionTransformer": _function,
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "OneHotEncoder": _one_hot,
    "OrdinalEncoder": lambda encoder, flow: _encoded(encoder, flow, [1] * len(encoder.categories_)),
    "TargetEncoder": _target,
}
