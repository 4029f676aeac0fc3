"""How tensors and records reach a pipeline's steps."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.errors import InputError
from quickwood.serve.columns import Columns
from quickwood.serve.served import Served
from tests.model.pipeline.fitted import fitted, table
from tests.tables.raw_columns import listed, matrix, raw_model


def served_after(step, rows):
    return Served("model", qw.compile(make_pipeline(step, DecisionTreeRegressor()).fit(rows, [0, 1, 2])))


@pytest.mark.parametrize("texts", [[], [""], [None], ["good", None, ""]])
def test_a_missing_text_is_an_empty_one(texts):
    served = served_after(CountVectorizer(), ["", "good", "bad"])
    tensors = {"input": np.array(texts, object)}
    for rows in (served.columns.from_tensors(tensors), served.columns.from_records(texts)):
        assert_array_equal(served.run(rows, len(texts), ["raw"])[0], [text == "good" for text in texts])


@pytest.mark.parametrize("n_rows", [1, 100])
def test_an_ignored_column_is_not_asked_for(n_rows):
    model = raw_model(["note", "a"], {"a": listed("p", "q")}, ignored=["note"])
    columns = Columns(None, model)
    assert [it["name"] for it in columns.describe()] == ["a"]
    rows = columns.from_tensors({"a": np.array(["q"] * n_rows, object)})
    assert_array_equal(matrix(model, rows), [[np.nan, 1]] * n_rows)


def test_a_null_in_a_list_is_not_the_category_none():
    model = raw_model(["a"], {"a": listed("p", "None", none_code=1)})
    assert_array_equal(matrix(model, Columns(None, model).from_records([["p"], [None]])), [[0], [np.nan]])


def test_a_value_that_only_json_can_hold_is_refused():
    with pytest.raises(InputError, match="too large"):
        served_after(DictVectorizer(), [{"a": 0}, {"a": 1}, {"a": 2}]).columns.from_records([{"a": 10**400}])
    record = table(1).iloc[0].to_dict() | {"age": "\ud800"}
    with pytest.raises(InputError):
        Served("model", qw.compile(fitted("forest"))).columns.from_records([record])
