"""The JSON format."""

from collections.abc import Container
from typing import Any

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.catboost import fields
from quickwood.importers.catboost.outputs import MULTI_CLASS, Metadata
from quickwood.importers.catboost.stored import (
    CTR_TYPES,
    EMPTY_BUCKET,
    NAN_TREATMENTS,
    UNSUPPORTED_FEATURES,
    Category,
    Counts,
    Number,
    Projection,
    Statistic,
    Stored,
)
from quickwood.importers.document import Section, unknown_field

WIDE_LOSSES_OF_ONE_TARGET = (*MULTI_CLASS, "RMSEWithUncertainty", "MultiQuantile")


def read(data: bytes) -> Stored:
    model = Section.parse(data).only(fields.MODEL)
    features = model.section("features_info").only(fields.FEATURES)

    def listed(key: str, name: str) -> list[Section]:
        return features.sections(key, name) if key in features else []

    for kind in ("text", "embedding"):
        require(not listed(f"{kind}_features", kind), UNSUPPORTED_FEATURES.format(kind))
    require(not listed("estimated_features", ""), UNSUPPORTED_FEATURES.format("text and embedding"))
    scale, bias = _scale_and_bias(model)
    categories, statistics = listed("categorical_features", "category feature"), listed("ctrs", "statistic")
    tables = model.section("ctr_data") if "ctr_data" in model else Section({}, "ctr_data")
    trees = _symmetric(model) if "oblivious_trees" in model else _nested(model)
    info = model.section("model_info").fields if "model_info" in model else {}
    kinds = {it.text("identifier"): it.text("ctr_type") for it in statistics}
    loss, is_wide = Metadata(info).loss, trees["leaf_values"].shape[1] > 1
    has_one_target = loss in WIDE_LOSSES_OF_ONE_TARGET if is_wide else loss != "SurvivalAft"
    require(
        has_one_target or set(kinds.values()) <= {"Counter", "FeatureFreq"},
        "CatBoost's JSON does not say which target each statistic counts; save this model as .cbm",
    )
    counts = {name: _counts(tables.section(name), kind) for name, kind in kinds.items() if name in tables}
    return Stored(
        numbers=[_number(it) for it in listed("float_features", "float feature")],
        categories=[
            Category(it.only(fields.CATEGORY).integer("flat_feature_index"), _name_of(it))
            for it in categories
        ],
        one_hots=[(index, it.integers("values")) for index, it in enumerate(categories) if "values" in it],
        statistics=[_statistic(it, counts.get(it.text("identifier"))) for it in statistics],
        **trees,
        scale=scale,
        bias=bias,
        info=info,
    )


def _scale_and_bias(model: Section) -> tuple[float, Array]:
    if "scale_and_bias" not in model:
        return 1.0, np.zeros(1)
    pair = model.items("scale_and_bias")
    expect(len(pair) == 2, "'scale_and_bias' is not a pair")
    named = Section({"scale": pair[0], "bias": _as_list(pair[1]) or [0]}, "scale_and_bias")
    return named.number("scale"), named.floats("bias")


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _one_of(section: Section, key: str, known: Container[str]) -> str:
    if (value := section.text(key)) not in known:
        raise unknown_field(f"{key}={value[:40]!r}", section.name)
    return value


def _test_of(split: Section) -> int:
    if "split_type" in split.only(fields.SPLIT):
        _one_of(split, "split_type", fields.SPLIT_TYPES)
    return split.integer("split_index")


def _name_of(feature: Section) -> str:
    return feature.text("feature_id") if "feature_id" in feature else ""


def _number(feature: Section) -> Number:
    borders = feature.floats("borders") if feature.only(fields.NUMBER).fields.get("borders") else np.zeros(0)
    is_above = (
        bool(feature.fields.get("has_nans"))
        and _one_of(feature, "nan_value_treatment", NAN_TREATMENTS) == "AsTrue"
    )
    return Number(feature.integer("flat_feature_index"), _name_of(feature), borders.astype("f4"), is_above)


def _counts(table: Section, kind: str) -> Counts:
    entries, stride = table.only(fields.COUNTS).items("hash_map"), table.integer("hash_stride")
    expect(1 < stride <= len(entries) and len(entries) % stride == 0, "a table of counts is damaged")
    try:
        keys = np.array([int(key) for key in entries[::stride]], np.uint64)
    except (ValueError, TypeError, OverflowError):
        raise DamageError("a table of counts has a key that is not a hash") from None
    cells = Section(
        {"hash_map": [cell for at, cell in enumerate(entries) if at % stride]}, "a table of counts"
    )
    rows = (cells.floats if "Mean" in kind else cells.integers)("hash_map").reshape(len(keys), -1)
    is_used = keys != EMPTY_BUCKET
    return Counts(keys[is_used], rows[is_used], table.integer("counter_denominator"))


def _statistic(feature: Section, counts: Counts | None) -> Statistic:
    kind = feature.only(fields.STATISTIC).text("ctr_type")
    elements = [it.only(fields.ELEMENT) for it in feature.sections("elements", "element")]
    require(kind in CTR_TYPES, f"the statistic of type {kind[:40]!r} is not supported; upgrade quickwood")

    def of(kind: str) -> list[Section]:
        return [it for it in elements if it.text("combination_element") == kind]

    projection = Projection(
        tuple(it.integer("cat_feature_index") for it in of("cat_feature_value")),
        tuple(
            (it.integer("float_feature_index"), float(np.float32(it.number("border"))))
            for it in of("float_feature")
        ),
        tuple((it.integer("cat_feature_index"), it.integer("value")) for it in of("cat_feature_exact_value")),
    )
    expect(sum(map(len, projection)) == len(elements), "a statistic has an element of an unknown kind")
    return Statistic(
        projection=projection,
        kind=kind,
        counts=counts,
        target_border=feature.integer("target_border_idx"),
        prior=(feature.number("prior_numerator"), feature.number("prior_denomerator")),
        shift=feature.number("shift"),
        scale=feature.number("scale"),
        borders=feature.floats("borders").astype("f4"),
    )


def _symmetric(model: Section) -> dict[str, Any]:
    trees = [tree.only(fields.SYMMETRIC_TREE) for tree in model.sections("oblivious_trees", "tree")]
    expect(trees, "the model has no trees")
    splits = [tree.sections("splits", "split") if tree.fields.get("splits") else [] for tree in trees]
    values = [tree.floats("leaf_values") for tree in trees]
    width = len(values[0]) >> len(splits[0])
    fit = all(len(own) == width << len(tests) for own, tests in zip(values, splits, strict=True))
    expect(width and fit, "the trees' leaves and values differ in number")
    weights = [tree.floats("leaf_weights") for tree in trees if tree.fields.get("leaf_weights")]
    return {
        "tree_sizes": np.array([len(tests) for tests in splits]),
        "tests": np.array([_test_of(test) for tests in splits for test in tests], np.int64),
        "steps": None,
        "node_leaf": None,
        "leaf_values": np.concatenate(values).reshape(-1, width),
        "leaf_weights": np.concatenate([np.zeros(0), *weights]),
    }


def _nested(model: Section) -> dict[str, Any]:
    """Nodes are listed in preorder, which numbers leaves as CatBoost does when it loads the file."""
    sizes, tests, values, weights = [], [], [], []
    steps: list[list[int]] = []
    for root in model.sections("trees", "tree"):
        first, pending = len(steps), [(root, len(steps), 0)]
        while pending:
            node, parent, side = pending.pop()
            steps.append([0, 0])
            steps[parent][side] = len(steps) - 1 - parent
            if "split" in node.only(fields.NODE):
                tests.append(_test_of(node.section("split")))
                pending += [
                    (node.section("right"), len(steps) - 1, 1),
                    (node.section("left"), len(steps) - 1, 0),
                ]
            else:
                tests.append(0)
                values.append(_as_list(node.fields.get("value")))
                weights.append(node.fields.get("weight", 0))
        sizes.append(len(steps) - first)
    expect(values, "the model has no trees")
    expect(values[0] and len(set(map(len, values))) == 1, "the model's leaves differ in width")
    leaves = Section({"value": [cell for value in values for cell in value], "weight": weights}, "a leaf")
    return {
        "tree_sizes": np.array(sizes),
        "tests": np.array(tests),
        "steps": np.array(steps),
        "node_leaf": np.cumsum(~np.any(steps, axis=1)) - 1,
        "leaf_values": leaves.floats("value").reshape(len(values), -1),
        "leaf_weights": leaves.floats("weight"),
    }
