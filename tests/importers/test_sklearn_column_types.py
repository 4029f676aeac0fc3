"""Category columns of every type that scikit-learn's own encoder takes."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from sklearn import ensemble

import quickwood as qw
from quickwood.errors import ModelError
from tests.importers.agreement import Y, assert_same_bits
from tests.importers.sklearn_columns import COLUMNS, fitted, frame_with, objects


@pytest.mark.parametrize("name", COLUMNS)
def test_histogram_boosting_takes_the_type(name, tmp_path):
    frame = frame_with(COLUMNS[name])
    estimator = fitted(frame)
    qw.compile(estimator).save(tmp_path / "model.qwf")
    model, expected = qw.compile(tmp_path / "model.qwf", engine="walk"), estimator.predict(frame)
    assert len(set(estimator.predict(frame.assign(age=0)))) > 1
    assert_same_bits(model.predict(frame), expected)
    assert_same_bits(model.predict(frame.to_dict("records")), expected)


@pytest.mark.parametrize("name", ["dates", "datetime64", "text and None", "Booleans"])
def test_polars_columns(name):
    frame = pl.from_pandas(frame_with(COLUMNS[name]))
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=["kind"])
    estimator.fit(frame, Y)
    assert_same_bits(qw.compile(estimator, engine="walk").predict(frame), estimator.predict(frame))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*"abc", None, np.nan, *"def"], "column 'kind' held both None and NaN.*fillna"),
        ([frozenset(range(n)) for n in range(8)], "column 'kind' has the category frozenset.*to text"),
        ([Decimal(1) + Decimal(n) / 10**20 for n in range(8)], "column 'kind' .* stored as one"),
    ],
)
def test_a_refusal_names_the_column(values, message):
    with pytest.raises(ModelError, match=message):
        qw.compile(fitted(frame_with(objects(values))))
