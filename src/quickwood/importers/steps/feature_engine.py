"""feature-engine's transformers that act on one column at a time."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.forest.cuts import LARGEST
from quickwood.importers.steps.flow import Flow, UncompiledStepError
from quickwood.importers.steps.frame_encoders import encode
from quickwood.importers.steps.frames import FrameStep, as_frame, with_inferred_text
from quickwood.importers.steps.operations import (
    EVERYWHERE,
    LEAST,
    POSITIVE,
    Imputer,
    Monotone,
    Piecewise,
    Range,
)
from quickwood.importers.steps.tracing import CONTAINERS, through

NOT_ZERO = ((-LARGEST, -LEAST), (LEAST, LARGEST))
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def _places(step: Any, names: Sequence[Hashable]) -> list[int]:
    place_of = {name: at for at, name in enumerate(step.feature_names_in_)}
    return [place_of[name] for name in names]


def _replaced(flow: Flow, places: Sequence[int], outputs: Flow) -> Flow:
    order = np.arange(len(flow))
    order[places] = len(flow) + np.arange(len(outputs))
    return Flow.joined([flow, outputs]).take(order.tolist())


def _require_float32_kept(step: FrameStep, cells: Sequence[float]) -> None:
    """pandas widens a column for a value that it cannot hold, but only in a batch that needs that value."""
    result = step(np.tile(np.array(cells, np.float32)[:, None], len(step.variables)))
    if (result.dtypes[step.variables] != np.float32).any():
        raise UncompiledStepError(f"{step.kind} widens float32 in some batches and not in others")


def _imputer(imputer: Any, flow: Flow) -> Flow:
    step = FrameStep(imputer, imputer.imputer_dict_, return_object=False)
    _require_float32_kept(step, [np.nan, 1.0])
    return with_inferred_text(step.follow(flow, Imputer))


def _categorical_imputer(imputer: Any, flow: Flow) -> Flow:
    """Only with `ignore_format` may it be given numbers, which a number fills in their own dtype."""
    fills = imputer.imputer_dict_
    numbers = {it: fill for it, fill in fills.items() if imputer.ignore_format and not isinstance(fill, str)}
    objects = {it: fill for it, fill in fills.items() if it not in numbers}
    if numbers:
        step = FrameStep(imputer, numbers, imputer_dict_=numbers, return_object=False)
        _require_float32_kept(step, [np.nan, 1.0])
        flow = step.follow(flow, Imputer)
    filled = FrameStep(imputer, objects, imputer_dict_=objects, return_object=False).follow(
        flow, partial(Imputer, takes_objects=True, takes_any_type=True)
    )
    widened = set(_places(imputer, list(fills)) if imputer.return_object else ())
    precisions = tuple(None if at in widened else it for at, it in enumerate(flow.precisions))
    filled = replace(filled, precisions=precisions)
    return with_inferred_text(filled) if imputer.imputation_method == "frequent" else filled


def _indicator(indicator: Any, flow: Flow) -> Flow:
    """It hands on the columns that it reads, so only those that it adds are taken from the operation."""
    made = [(f"{name}_na", name) for name in indicator.variables_]
    given = FrameStep(indicator, indicator.variables_, made).follow(
        flow, partial(Imputer, takes_objects=True, indicates=True, takes_any_type=True)
    )
    return Flow.joined([flow, given.take(range(len(flow), len(given)))])


def _encoder(encoder: Any, flow: Flow, made: Sequence[tuple[str, Hashable]] = (), **options: bool) -> Flow:
    return encode(
        FrameStep(encoder, encoder.encoder_dict_, made),
        flow,
        encoder.encoder_dict_.values(),
        refuses_unseen=getattr(encoder, "unseen", None) == "raise",
        refuses_gaps=getattr(encoder, "missing_values", "raise") == "raise",
        **options,
    )


def _one_hot(encoder: Any, flow: Flow) -> Flow:
    pairs = [(value, name) for name in encoder.variables_ for value in encoder.encoder_dict_[name]]
    # NumPy rounds Python's own numbers to a column's dtype before it compares them.
    if any(type(value) in (int, float) and float(np.float32(value)) != value for value, _ in pairs):
        raise UncompiledStepError("OneHotEncoder has a category that it rounds for a float32 column")
    omits = bool(encoder.top_categories or encoder.drop_last or encoder.drop_last_binary)
    made = [(f"{name}_{value}", name) for value, name in pairs]
    return _encoder(encoder, flow, made, omits_categories=omits)


def _rare_labels(encoder: Any, flow: Flow) -> Flow:
    if encoder.ignore_format and not isinstance(encoder.replace_with, str):
        raise UncompiledStepError("RareLabelEncoder puts a number in a column of any dtype")
    return _encoder(encoder, flow, omits_categories=True)


def _discretiser(bins: Any, flow: Flow) -> Flow:
    edges = [bins.binner_dict_[name] for name in bins.variables_]
    refuses_outside = getattr(bins, "errors", None) == "raise"
    return FrameStep(bins, bins.variables_).follow(
        flow, partial(Piecewise, edges=edges, refuses_outside=refuses_outside)
    )


def _tree_discretiser(bins: Any, flow: Flow) -> Flow:
    if bins.bin_output != "prediction":
        return _discretiser(bins, flow)
    # Its trees round to float32 before they compare, and refuse what overflows.
    places, flow = _places(bins, bins.variables_), as_frame(bins, flow)
    rounding = Monotone(transform=np.float32, n_columns=len(places), positions=range(len(places)))
    flow = _replaced(flow, places, flow.take(places).through(rounding))
    trees = [bins.binner_dict_[name].best_estimator_.tree_ for name in bins.variables_]
    edges = [tree.threshold[tree.feature == 0] for tree in trees]
    return FrameStep(bins, bins.variables_).follow(flow, partial(Piecewise, edges=edges))


def _capper(capper: Any, flow: Flow) -> Flow:
    names, caps = capper.variables_, (capper.left_tail_caps_, capper.right_tail_caps_)
    sides = ("left", "right") if getattr(capper, "add_indicators", False) else ()
    made = [(f"{name}_{side}", name) for name in names for side in sides]
    step = FrameStep(capper, names, made)
    _require_float32_kept(step, [-LARGEST_FLOAT32, LARGEST_FLOAT32])
    edges = [[own[name] for own in caps if name in own] for name in names]
    return step.follow(flow, partial(Piecewise, edges=edges, keeps_values=True))


def _monotone(step: Any, flow: Flow, ranges: Sequence[Range] = EVERYWHERE, **kind: Any) -> Flow:
    make = partial(Monotone, ranges=[ranges] * len(step.variables_), **kind)
    return FrameStep(step, step.variables_).follow(flow, make)


def _power(power: Any, flow: Flow) -> Flow:
    if power.exp < 0 and power.exp % 2 == 1:
        raise UncompiledStepError("PowerTransformer tells 0.0 from -0.0, with a negative odd exponent")
    return _monotone(power, flow, NOT_ZERO, wavers=True)


def _shifted_log(log: Any, flow: Flow) -> Flow:
    shifts = log.C_ if isinstance(log.C_, dict) else dict.fromkeys(log.variables_, log.C_)
    ranges = [[(np.nextafter(-float(shifts[name]), np.inf), LARGEST)] for name in log.variables_]
    make = partial(Monotone, ranges=ranges, refuses_outside=True, wavers=True)
    return FrameStep(log, log.variables_, C_=shifts).follow(flow, make)


def _selector(selector: Any, flow: Flow) -> Flow:
    dropped = set(selector.features_to_drop_)
    kept = [at for at, name in enumerate(selector.feature_names_in_) if name not in dropped]
    return as_frame(selector, flow).take(kept)


def _wrapper(wrapper: Any, flow: Flow) -> Flow:
    if hasattr(wrapper, "features_to_drop_"):
        return _selector(wrapper, flow)
    places, flow = _places(wrapper, wrapper.variables_), as_frame(wrapper, flow)
    given = through(wrapper.transformer_, flow.take(places))
    if given.is_sparse or given.frame:
        raise UncompiledStepError("SklearnTransformerWrapper is given back neither an array nor its frame")
    if type(wrapper.transformer_).__name__ == "OneHotEncoder":
        return Flow.joined([flow.take(sorted(set(range(len(flow))).difference(places))), given])
    return _replaced(flow, places, with_inferred_text(given))


SELECTORS = [
    "DropFeatures",
    "DropConstantFeatures",
    "DropDuplicateFeatures",
    "DropCorrelatedFeatures",
    "DropHighPSIFeatures",
    "SmartCorrelatedSelection",
    "SelectByInformationValue",
    "SelectByShuffling",
    "SelectBySingleFeaturePerformance",
    "SelectByTargetMeanPerformance",
    "RecursiveFeatureAddition",
    "RecursiveFeatureElimination",
    "ProbeFeatureSelection",
    "MRMR",
]

READERS: dict[str, Callable[[Any, Flow], Flow]] = {
    **dict.fromkeys(["MeanMedianImputer", "ArbitraryNumberImputer", "EndTailImputer"], _imputer),
    "CategoricalImputer": _categorical_imputer,
    "AddMissingIndicator": _indicator,
    **dict.fromkeys(
        ["OrdinalEncoder", "CountFrequencyEncoder", "MeanEncoder", "WoEEncoder", "DecisionTreeEncoder"],
        _encoder,
    ),
    "OneHotEncoder": _one_hot,
    "RareLabelEncoder": _rare_labels,
    **dict.fromkeys(["EqualFrequencyDiscretiser", "EqualWidthDiscretiser"], _discretiser),
    **dict.fromkeys(["GeometricWidthDiscretiser", "ArbitraryDiscretiser"], _discretiser),
    "DecisionTreeDiscretiser": _tree_discretiser,
    **dict.fromkeys(["Winsorizer", "ArbitraryOutlierCapper"], _capper),
    **dict.fromkeys(
        ["LogTransformer", "BoxCoxTransformer"],
        partial(_monotone, ranges=POSITIVE, refuses_outside=True, wavers=True),
    ),
    **dict.fromkeys(["YeoJohnsonTransformer", "ArcSinhTransformer"], partial(_monotone, wavers=True)),
    "LogCpTransformer": _shifted_log,
    "PowerTransformer": _power,
    "ReciprocalTransformer": partial(_monotone, ranges=NOT_ZERO, refuses_outside=True),
    "ArcsinTransformer": partial(_monotone, ranges=((0.0, 1.0),), refuses_outside=True, wavers=True),
    "MeanNormalizationScaler": partial(_monotone, graph="line"),
    **dict.fromkeys(SELECTORS, _selector),
    "SklearnTransformerWrapper": _wrapper,
    "Pipeline": CONTAINERS["Pipeline"],
}
