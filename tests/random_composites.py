"""Seeded random composites with every kind of stage and table, and rows aimed at their edges."""

import numpy as np

from quickwood.forest import Encoding, Function, Labels, Link, Output
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, NarrowTables, Outcome
from quickwood.forest.formulas import Interpolation, Linked, WeightedSum
from quickwood.forest.joining import Builder
from quickwood.forest.precision import Precision
from tests.forests import ZERO_BAND, random_forest

N_COLUMNS = 4
TABLE_KINDS = ("rising", "falling", "strays", "gaps", "points", "only points", "level", "jumbled")
HABITS = (
    {"dtype": np.float32, "rounds_to_float32": True, "missing_value": -0.5},
    {"dtype": np.float64, "zero_band": ZERO_BAND, "n_categories": 4},
    {"dtype": np.float64, "linear": True},
)


def random_table(rng, kind, outputs):
    """Return a table that gives some of these values."""
    n_edges = int(rng.integers(3, 12))
    values = np.append(np.sort(rng.choice(outputs, n_edges + 1)), rng.choice([np.nan, *outputs[:2]]))
    outcomes = np.full(n_edges + 2, Outcome.REPLACED)
    if kind.endswith("points"):
        outcomes[-2] = Outcome.REFUSED * (kind == "only points")
        return ColumnTable.of_points(np.arange(n_edges, dtype=float), outcomes, rng.permutation(values))
    at = int(rng.integers(1, n_edges))
    if kind == "falling":
        values[:-1] = values[-2::-1].copy()
    elif kind == "strays":
        values[at : at + 2] = rng.choice(values[:-1]), values[at - 1]
    elif kind == "gaps":
        values[at] = np.nan
    elif kind == "level":
        values[:-1] = values[0]
    elif kind == "jumbled":
        values = rng.permutation(values)
    outcomes[[0, n_edges]] = np.where(rng.random(2) < 0.2, Outcome.REFUSED, Outcome.REPLACED)
    return ColumnTable(np.sort(rng.uniform(-1, 12, n_edges)), outcomes, values)


def random_steps(rng, forest, kinds):
    trees, inputs = forest.trees, rng.integers(N_COLUMNS, size=forest.encoding.n_columns)
    thresholds = trees.threshold[np.isfinite(trees.threshold)]
    outputs = rng.permutation(
        np.r_[thresholds, np.nextafter(thresholds, np.inf), trees.sets.members, 0, -0.5]
    )
    tables = tuple(random_table(rng, rng.choice(kinds), outputs) for _ in inputs)
    narrow = NarrowTables(Precision((int(inputs[0]),)), [0], (random_table(rng, "rising", outputs),))
    return ColumnSteps(inputs=inputs, tables=tables, narrow=(narrow,))


def random_composite(seed, kinds=TABLE_KINDS):
    """Return a stack: three forests behind tables, each kind of formula, and a forest on those."""
    rng, none = np.random.default_rng(seed), np.zeros(0, int)
    builder = Builder(
        Encoding(n_columns=N_COLUMNS, feature_column=none, feature_rule=none, absent_entries="refuse")
    )
    raw = []
    for at, habits in enumerate(HABITS):
        forest = random_forest(3 * seed + at, leaves=(1, 5, 17, 40), divisor=1.0, **habits)
        raw.append(builder.include(forest, f"m{at}", builder.add(random_steps(rng, forest, kinds))).raw)
    bounded = builder.add(
        Linked(inputs=np.concatenate(raw), link=Link(Function.TANH, scale=0.02), output=Output.LINKED)
    )
    curve = builder.add(
        Interpolation(inputs=bounded[:1], x=np.sort(rng.uniform(-1, 1, 5)), y=rng.normal(size=(5, 2)))
    )
    line = WeightedSum(
        inputs=np.tile(bounded, 2),
        dtype=np.dtype("f4"),
        weights=rng.normal(size=(2, 3)),
        bias=[1, -1],
        divisor=3.0,
    )
    last = random_forest(seed, leaves=(9, 9), n_columns=5, width=3, divisor=1.0, dtype=np.float64)
    lines = builder.add(line)
    stacked = builder.include(last, "last", np.r_[curve, lines, 0]).scores
    scores = builder.mean([stacked, np.r_[curve, lines[0]], np.r_[lines, curve[1]]], [0.01, 1, 2])
    link = Link(Function.SOFTMAX, labels=Labels(classes=(np.array(["a", "b", "c"]),), predict_dtype=None))
    return builder.finish(scores, link, "a stack", raw=builder.mean(raw[:2], [1, 3]))


def rows_at_edges(model, n_rows, seed, dtype=np.float64):
    """Return rows of whole numbers, gaps, and values on and beside the edges of the tables."""
    rng = np.random.default_rng(seed)
    edges = np.concatenate([table.edges for stage in model.column_steps for table in stage.tables])
    values = np.r_[
        edges,
        np.nextafter(edges, np.inf),
        np.tile(np.r_[np.arange(3.0), np.nan], len(edges)),
        np.inf,
        -np.inf,
    ]
    return rng.choice(values, (n_rows, N_COLUMNS)).astype(dtype)


def is_taken(model, rows):
    """Return which rows no table refuses."""
    pairs = (pair for stage in model.column_steps for pair in zip(stage.inputs, stage.tables, strict=True))
    return ~np.any([table.apply(rows[:, at].astype(float))[1] for at, table in pairs], axis=0)
