"""Rows and backgrounds in which a number could be a category's value or its code."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError


def test_explain_reads_numbers_as_predict_does():
    frame = pd.DataFrame({"store": pd.Categorical([1, 2, 3] * 30), "size": 0.0})
    source = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True, n_jobs=1)
    source.fit(frame, np.tile([10.0, 50.0, 20.0], 30))
    model, values = qw.compile(source, engine="walk"), frame[:3].to_numpy(float)
    expected = model.explain(frame[:3]).values
    assert len(set(expected[:, 0])) == 3
    for rows, background in ((values, None), ([1, 0.0], None), (frame[:3], values)):
        with pytest.raises(InputError, match="could be a value or a code"):
            model.explain(rows, background=background)
    for meaning, rows in (("values", values), ("codes", values - [1, 0])):
        found = qw.compile(source, categories=meaning, engine="walk").explain(rows)
        assert_array_equal(found.values, expected)
        assert found.to_shap().display_data[:, 0].tolist() == [1, 2, 3]
