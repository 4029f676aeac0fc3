"""A whole model with every kind of stage, for the back ends' tests."""

from functools import cache

import numpy as np

from quickwood.forest import Function, Labels, Link, Output, Rows, composite_reference
from quickwood.forest.arrays import FLOAT32
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome
from quickwood.forest.formulas import Interpolation, WeightedSum
from quickwood.forest.joining import side_by_side
from tests.cascades import HABITS, N_COLUMNS, random_classifier
from tests.forests import edge_rows

REFUSED_COLUMN, REFUSED_VALUE = 2, 12345.0


@cache
def stack():
    """Two forests, a table, a third forest on all of those, a calibrator and a line. It has 3 raw scores."""
    forests = {
        name: random_classifier(seed, **HABITS[name]) for seed, name in enumerate(["single", "double"])
    }
    builder, parts = side_by_side(forests, "stack")
    mean = builder.mean([builder.output_of(it, Output.PROBABILITIES) for it in parts], [0.3, 2.0], FLOAT32)
    kept, replaced, refused = Outcome.KEPT, Outcome.REPLACED, Outcome.REFUSED
    table = ColumnTable(
        np.array([-0.5, 0.25, REFUSED_VALUE - 1, REFUSED_VALUE]),
        np.array([replaced, kept, replaced, refused, replaced, replaced]),
        np.array([0.7, 0, np.nan, 0, -2, 0.1]),
    )
    inputs = np.arange(N_COLUMNS)
    inputs[[REFUSED_COLUMN]] = builder.add(ColumnSteps(inputs=np.array([REFUSED_COLUMN]), tables=(table,)))
    raw = builder.include(random_classifier(2, N_COLUMNS + 3), "final", np.r_[inputs, mean]).raw
    rng = np.random.default_rng(0)
    curve = builder.add(Interpolation(inputs=raw[:1], x=np.sort(rng.normal(size=9)), y=rng.random((9, 2))))
    line = WeightedSum(inputs=np.r_[curve, mean], weights=rng.normal(size=(1, 5)), bias=np.array([0.1]))
    link = Link(
        Function.SIGMOID, labels=Labels(classes=(np.array([3, 5]),), predict_dtype=np.dtype(np.int64))
    )
    return builder.finish(builder.add(line), link, "a stack", raw=raw)


def rows_for(model, n_rows, dtype):
    return edge_rows(model.forests[0], n_rows, dtype)


def expected(model, rows, output, margin=None):
    return composite_reference.predict(model, output, Rows.of_array(rows), margin)
