"""The .cbm format: a FlatBuffer of trees, and then one for each table of counts, each after its size.

Field numbers are those of CatBoost's `model.fbs`, `features.fbs` and `ctr_data.fbs`.
"""

import numpy as np

from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.catboost.flatbuffers import DAMAGED, Buffer, Table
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
from quickwood.importers.document import require_known, unknown_field

MAGIC = b"CBM1"
VERSION = "FlabuffersModel_v1"  # As CatBoost spells it.
COUNTS_PART = "static_provider_v1"

Identity = tuple[Projection, str, int]  # Of a table: with its kind, and the target that it counts.


def read(data: bytes) -> Stored:
    file = Buffer(memoryview(data))
    core, end = _next_buffer(file, len(MAGIC))
    require(
        core.text(0) == VERSION,
        f"the format {core.text(0)[:40]!r} is not supported; "
        "upgrade quickwood, or train with an earlier CatBoost",
    )
    trees, counts = core.only(4, "the model").table(1).only(19, "the table of trees"), {}
    for kind, field in (("text", 12), ("embedding", 18), ("text and embedding", 13)):
        require(not trees.tables(field), UNSUPPORTED_FEATURES.format(kind))
    require_known(parts := core.texts(3), [COUNTS_PART], "the model's list of parts")
    if parts:
        n_tables, end = file.number("I", end), end + 4
        for _ in range(n_tables):
            table, end = _next_buffer(file, end)
            identity = _identity(table.only(5, "a table of counts").table(0))
            counts[identity] = _counts(table, identity[1])

    values, width, steps = trees.array(8, "<f8"), trees.number(0, "i"), trees.array(10, ("<u2", 2))
    expect(width > 0 and len(values) % width == 0, "the model's leaves do not match its outputs")
    bias = trees.array(16, "<f8")
    return Stored(
        numbers=[_number(it) for it in trees.tables(5)],
        categories=[_category(it) for it in trees.tables(4)],
        one_hots=[_one_hot(it) for it in trees.tables(6)],
        statistics=[_statistic(it, counts) for it in trees.tables(7)],
        tree_sizes=trees.array(2, "<i4"),
        tests=trees.array(1, "<i4"),
        steps=steps if len(steps) else None,
        node_leaf=trees.array(11, "<u4") // width,
        leaf_values=values.reshape(-1, width),
        leaf_weights=trees.array(9, "<f8"),
        scale=trees.number(14, "d", 1.0),
        bias=bias if len(bias) else np.array([trees.number(15, "d")]),
        # A value stays bytes until it is needed, since the user's own notes may be in any encoding.
        info={pair.text(0): pair.blob(1) for pair in core.tables(2)},
    )


def _number(feature: Table) -> Number:
    if (treatment := feature.only(6, "a float feature").number(5, "B")) >= len(NAN_TREATMENTS):
        raise unknown_field(f"NanValueTreatment={treatment}", "a float feature")
    is_above = bool(feature.number(0, "?")) and NAN_TREATMENTS[treatment] == "AsTrue"
    return Number(feature.number(2, "i", -1), feature.text(4), feature.array(3, "<f4"), is_above)


def _category(feature: Table) -> Category:
    return Category(feature.only(4, "a category feature").number(1, "i", -1), feature.text(2))


def _one_hot(feature: Table) -> tuple[int, Array]:
    return feature.only(3, "a one-hot feature").number(0, "i", -1), feature.array(1, "<i4")


def _next_buffer(file: Buffer, start: int) -> tuple[Table, int]:
    size = file.number("I", start)
    return Buffer(file.take(start + 4, size)).table_at(0), start + 4 + size


def _identity(base: Table) -> Identity:
    parts, kind = (
        base.only(3, "a statistic").table(0).only(3, "a combination of features"),
        base.number(1, "B"),
    )
    require(kind < len(CTR_TYPES), f"the statistic of type {kind} is not supported; upgrade quickwood")
    arrays = parts.array(0, "<i4"), parts.array(1, "<i4,<f4"), parts.array(2, "<i4,<i4")
    return Projection(*(tuple(array.tolist()) for array in arrays)), CTR_TYPES[kind], base.number(2, "i")


def _counts(table: Table, kind: str) -> Counts:
    buckets, blob = table.array(1, np.uint8), table.array(2, np.uint8)
    width = 2 if "Mean" in kind else table.number(4, "i") if kind in ("Borders", "Buckets") else 1
    expect(width > 0 and len(buckets) % 12 == len(blob) % (4 * width) == 0, DAMAGED)
    entries, rows = buckets.view([("key", "<u8"), ("row", "<u4")]), blob.view("<i4").reshape(-1, width)
    entries = entries[entries["key"] != EMPTY_BUCKET]
    expect(np.all(entries["row"] < len(rows)) and len(entries) <= len(rows), DAMAGED)
    rows = rows[entries["row"]]
    if "Mean" in kind:
        rows = np.column_stack([rows.view("<f4")[:, 0], rows[:, 1]])
    return Counts(entries["key"], rows, table.number(3, "i"))


def _statistic(feature: Table, counts: dict[Identity, Counts]) -> Statistic:
    formula = feature.only(2, "a statistic").table(0).only(6, "a statistic")
    identity = _identity(formula.table(0))
    return Statistic(
        projection=identity[0],
        kind=identity[1],
        counts=counts.get(identity),
        target_border=formula.number(1, "i"),
        prior=(formula.number(2, "f"), formula.number(3, "f", 1.0)),
        shift=formula.number(4, "f"),
        scale=formula.number(5, "f", 1.0),
        borders=feature.array(1, "<f4"),
    )
