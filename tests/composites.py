"""Whole models for the back ends' tests: one with every kind of stage, and a typical pipeline."""

from functools import cache

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from quickwood.forest import Function, Labels, Link, Output, Rows, composite_reference
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome
from quickwood.forest.formulas import FLOAT32, Interpolation, WeightedSum
from quickwood.forest.joining import side_by_side
from tests.cascades import HABITS, N_COLUMNS, random_classifier
from tests.forests import edge_rows
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING, WHOLE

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


def typical_pipeline(scaler=None, forest=None, training=TRAINING, **imputing):
    """An imputer, a scaler and a one-hot encoder, whose output is sparse, before XGBoost."""
    numbers = make_pipeline(SimpleImputer(**{"strategy": "median"} | imputing), scaler or StandardScaler())
    branches = [
        ("numbers", numbers, NUMBERS + WHOLE),
        ("texts", OneHotEncoder(handle_unknown="ignore"), TEXTS),
    ]
    forest = XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1) if forest is None else forest
    pipeline = make_pipeline(ColumnTransformer(branches, sparse_threshold=1), forest)
    return pipeline.fit(training, np.median(TARGET) < TARGET)


def numbers_of(model, frame):
    """Return a frame as the compiled model reads it, with every column."""
    rows, forest = model.backend.reader.rows_of(frame), model.forest
    block = rows.read(0, rows.n_rows)
    if not rows.compact:
        return np.ascontiguousarray(block, np.float64)
    numbers = np.zeros((len(block), forest.encoding.n_columns))
    numbers[:, forest.used_columns] = block
    return numbers
