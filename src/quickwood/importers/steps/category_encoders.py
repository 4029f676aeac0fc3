"""The encoders of category_encoders that look each column's values up in a table.

Those that add noise or leave a row out do so only when they are given a target, which they are not at
prediction.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from quickwood.importers.steps.flow import Flow, UncompiledStepError
from quickwood.importers.steps.frame_encoders import encode
from quickwood.importers.steps.frames import FrameStep


def tables_of(mapping: Any) -> Mapping[Hashable, Any]:
    """Return an encoder's pandas table for each column, from either form in which it may keep them."""
    return mapping if isinstance(mapping, Mapping) else {it["col"]: it["mapping"] for it in mapping}


def _encoded(
    encoder: Any,
    flow: Flow,
    tables: Mapping[Hashable, Any],
    made: Iterable[tuple[Hashable, Hashable]] = (),
    groups: Mapping[Hashable, Mapping[Any, Any]] | None = None,
) -> Flow:
    """The `tables` have the categories as their index, once `groups` have taken the place of rare ones."""
    name = type(encoder).__name__
    if getattr(encoder, "composite_members_", None):
        raise UncompiledStepError(f"{name} joins columns, with composite_cols")
    if callable(encoder.handle_unknown) or callable(encoder.handle_missing):
        raise UncompiledStepError(f"{name} calls a function for unknown or missing values")
    groups = groups or getattr(encoder, "min_group_lumping_", {})
    encoded = encode(
        FrameStep(encoder, tables, made, return_df=True),
        flow,
        (_categories(table.index, groups.get(column, {})) for column, table in tables.items()),
        refuses_unseen=encoder.handle_unknown == "error",
        refuses_gaps=encoder.handle_missing == "error",
    )
    return encoded if encoder.return_df else encoded.as_matrix()


def _categories(index: Any, groups: Mapping[Any, Any]) -> list[Any]:
    """A group's name is encoded as its members are, so a column of text has it as one more category."""
    names = dict.fromkeys(groups.values())
    seen = [*(it for it in index if it not in names), *groups]
    return [*seen, *names] if any(isinstance(it, str) for it in seen) else seen


def _ordinal(encoder: Any, flow: Flow) -> Flow:
    tables = tables_of(encoder.mapping)
    if any((table.dropna() % 1).any() for table in tables.values()):
        raise UncompiledStepError("OrdinalEncoder rounds its fractions only in a batch with no unknown value")
    if encoder.handle_missing == "error" and not tables.keys() >= set(encoder.cols):
        raise UncompiledStepError("OrdinalEncoder checks a column that its mapping leaves out")
    return _encoded(encoder, flow, tables)


def _by_ordinal(encoder: Any, flow: Flow) -> Flow:
    """It numbers the categories, and has a table of one output or several for each number."""
    made = [
        (name, column)
        for column, table in tables_of(encoder.mapping).items()
        if isinstance(table, pd.DataFrame)
        for name in table.columns
    ]
    return _encoded(encoder, flow, tables_of(encoder.ordinal_encoder.mapping), made)


def _by_category(encoder: Any, flow: Flow) -> Flow:
    return _encoded(encoder, flow, encoder.mapping)


def _count(encoder: Any, flow: Flow) -> Flow:
    return _encoded(encoder, flow, encoder.mapping, groups=encoder._min_group_categories)


def _summary(encoder: Any, flow: Flow) -> Flow:
    made = [
        (encoder._get_col_name(it, quantile), it) for it in encoder.cols for quantile in encoder.quantiles
    ]
    return _encoded(encoder, flow, tables_of(encoder.encoder_list[0].ordinal_encoder.mapping), made)


READERS: dict[str, Callable[[Any, Flow], Flow]] = {
    "OrdinalEncoder": _ordinal,
    **dict.fromkeys(["OneHotEncoder", "RankHotEncoder"], _by_ordinal),
    **dict.fromkeys(["BinaryEncoder", "BaseNEncoder", "GrayEncoder"], _by_ordinal),
    **dict.fromkeys(
        ["BackwardDifferenceEncoder", "HelmertEncoder", "PolynomialEncoder", "SumEncoder"], _by_ordinal
    ),
    **dict.fromkeys(["TargetEncoder", "MEstimateEncoder", "JamesSteinEncoder", "WOEEncoder"], _by_ordinal),
    **dict.fromkeys(["GLMMEncoder", "QuantileEncoder", "CountTargetEncoder"], _by_ordinal),
    **dict.fromkeys(["LeaveOneOutEncoder", "CatBoostEncoder"], _by_category),
    "CountEncoder": _count,
    "SummaryEncoder": _summary,
}
