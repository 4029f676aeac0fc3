from collections import defaultdict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError
from tests.tables.trained import LIBRARIES, numbers, on_numbers, on_people, people

ROW = {"age": 40, "net income": 2500.5, "colour": "red", "zone": 30, "score": 0.25}


@pytest.mark.parametrize("library", LIBRARIES)
def test_rows_of_python_values_equal_the_frame(library):
    source, model = on_people(library)
    frame = people(60, seed=3)
    expected = source.predict(frame)
    records = frame.to_dict("records")
    with_none = [{name: None if pd.isna(value) else value for name, value in row.items()} for row in records]
    shuffled = [{"id": "x", **dict(reversed(row.items()))} for row in with_none]
    series = [row for _, row in frame.iloc[:, ::-1].iterrows()]
    lists = [list(row.values()) for row in with_none]
    for rows in (records, with_none, shuffled, series, lists, map(MappingProxyType, records)):
        assert_array_equal(np.array([model.predict(row) for row in rows]), expected, strict=True)
    assert_array_equal(model.predict(shuffled), expected, strict=True)


def test_other_kinds_of_number_and_of_missing():
    model = on_people("lightgbm")[1]
    unusual = {"age": np.int8(40), "net income": Decimal("2500.5"), "colour": np.str_("red"), "zone": 30.0}
    assert model.predict(ROW | unusual) == model.predict(ROW)
    for missing in (pd.NA, np.nan, np.float32("nan")):
        assert model.predict(dict.fromkeys(ROW, missing)) == model.predict(dict.fromkeys(ROW))


def test_lightgbm_takes_either_spelling_of_a_name_with_a_space():
    model = on_people("lightgbm")[1]
    stored = {name.replace(" ", "_"): value for name, value in ROW.items()}
    assert len({model.predict(row) for row in (ROW, stored, ROW, stored)}) == 1


@pytest.mark.parametrize("library", ["lightgbm", "histogram"])
def test_an_unseen_category_goes_where_the_source_sends_it(library):
    source, model = on_people(library)
    row = ROW | {"colour": "mauve", "zone": 15}
    assert model.predict(row) == source.predict(
        pd.DataFrame([row]).astype({"colour": "category", "zone": "category"})
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": "mauve"}, "column 'colour' holds 'mauve', which is not among the categories.*'blue'"),
        ({"zone": 15}, "column 'zone' holds 15, which is not among the categories"),
        ({"age": "40"}, "column 'age' holds '40', which is text"),
        ({"age": [40, 41]}, r"column 'age' holds \[40, 41\], which is not a number"),
        ({"colour": ["red"]}, r"column 'colour' holds \['red'\]"),
    ],
)
def test_a_bad_value_is_refused_by_name(change, message):
    model = on_people("xgboost")[1]
    with pytest.raises(InputError, match=message):
        model.predict(ROW | change)
    with pytest.raises(InputError, match="row 2, " + message):
        model.predict([ROW, ROW, ROW | change])


@pytest.mark.parametrize("change", [{"colour": 2}, {"zone": "30"}])
def test_a_category_of_the_wrong_type_never_passes_for_unseen(change):
    with pytest.raises(InputError, match="not among the categories"):
        on_people("lightgbm")[1].predict(ROW | change)


def test_an_absent_key_is_an_error():
    model = on_people("xgboost")[1]
    short = {name: value for name, value in ROW.items() if name != "score"}
    for row in (short, defaultdict(float, short), pd.Series(short)):
        with pytest.raises(InputError, match="missing column 'score'"):
            model.predict(row)
    with pytest.raises(InputError, match="row 1: the input is missing column 'score'"):
        model.predict([ROW, short])


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_list_whose_text_is_missing_still_holds_values(library):
    source, model = on_people(library)
    frame = people(80, seed=3)
    rows, expected = frame.to_numpy().tolist(), source.predict(frame)
    assert_array_equal([model.predict(row) for row in rows], expected)
    gaps = np.flatnonzero(frame["colour"].isna())
    assert_array_equal(model.predict([rows[at] for at in gaps]), expected[gaps])


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_list_with_a_number_in_a_text_column_holds_codes(library):
    model = qw.compile(on_people(library)[1], categories="codes")
    assert model.predict([40, 2500.5, 3, 2, 0.25]) == model.predict(ROW)


@pytest.mark.parametrize("library", LIBRARIES)
def test_rows_that_name_their_values_are_matched_by_name(library):
    source, model = on_numbers(library, named=True)
    frame = pd.DataFrame(numbers(20, seed=3), columns=list("abcde"))
    expected, turned = source.predict(frame), frame.iloc[:, ::-1]
    series = [row for _, row in turned.iterrows()]
    for rows in (series, list(turned.itertuples(index=False)), list(turned.to_records(index=False))):
        assert_array_equal(model.predict(rows), expected, strict=True)
        assert_array_equal([model.predict(row) for row in rows], expected)
        with pytest.raises(InputError, match="row 0 is a list"):
            model.predict([[0.0] * 5, rows[0]])
    with pytest.raises(InputError, match="row 1: the input is missing column 'a'"):
        model.predict([series[0], series[1].drop("a")])


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_memory_view_is_an_array(dtype):
    model, X = on_numbers("xgboost")[1], numbers(9).astype(dtype)
    assert_array_equal(model.predict(memoryview(X)), model.predict(X), strict=True)
