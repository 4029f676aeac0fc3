from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError
from quickwood.model import forest_of
from tests.forests import random_forest, with_trees
from tests.tables.frame_forms import FORMS, arrow, plain, recoded
from tests.tables.trained import (
    LIBRARIES,
    MANY,
    convert,
    numbers,
    on_numbers,
    on_people,
    people,
    regressor,
    target_of,
)

KINDS = {"pandas": lambda frame: frame, "arrow": arrow, "polars": lambda frame: pl.from_arrow(arrow(frame))}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_frame_gives_the_source_answer(form, library):
    source, model = on_people(library)
    frame = people(7000, seed=4)
    expected = source.predict(frame)
    for n_rows in (0, 1, 5, 300, 7000):
        assert_array_equal(model.predict(FORMS[form](frame[:n_rows])), expected[:n_rows], strict=True)


@each_kind
@pytest.mark.parametrize("n_rows", [1, 50, 7000])
def test_null_integers_and_booleans_are_missing(kind, n_rows):
    source, model = on_numbers("xgboost", named=True)
    X = numbers(n_rows)
    X[:, 2] %= 2
    X[::3, 1:3] = np.nan
    frame = pd.DataFrame(X, columns=list("abcde")).astype({"b": "Int16", "c": "boolean"})
    assert_array_equal(model.predict(kind(frame)), source.predict(X))


@each_kind
def test_zeros_in_a_frame_are_not_missing(kind):
    source = regressor("xgboost").fit(pd.DataFrame({"x": [0, 0.5, 2, np.nan] * 20}), [0, 0, 1, 1] * 20)
    frame = pd.DataFrame({"x": [0, 0.5, 2, np.nan]})
    result = qw.compile(source).predict(kind(frame))
    assert_array_equal(result, source.predict(frame))
    assert result[0] != result[3]


@each_kind
def test_lightgbm_keeps_the_precision_of_integer_columns(kind):
    frame = pd.DataFrame({"x": 2**24 + np.arange(200) % 4})
    source = regressor("lightgbm").fit(frame, np.arange(200) % 4)
    assert len(set(source.predict(frame))) == 4
    assert_array_equal(qw.compile(source).predict(kind(frame)), source.predict(frame))


@each_kind
def test_a_model_without_names_goes_by_position(kind):
    source, model = on_numbers("forest")
    frame = pd.DataFrame(numbers(), columns=list("edcba"))
    assert_array_equal(model.predict(kind(frame)), source.predict(numbers()))
    with pytest.raises(InputError, match="has 6 columns; the model expects 5"):
        model.predict(kind(frame.assign(f=1)))


def test_labels_that_are_not_text_match_as_the_source_spelled_them():
    frame = pd.DataFrame(numbers())
    source = regressor("xgboost").fit(frame, frame[1])
    assert_array_equal(qw.compile(source).predict(frame.iloc[:, ::-1]), source.predict(frame))


def test_a_frame_of_one_float_block_is_not_copied():
    frame = pd.DataFrame(numbers(MANY), columns=list("abcde"))
    assert np.shares_memory(convert(on_numbers("xgboost", named=True)[1], frame), frame.to_numpy())


@each_kind
@pytest.mark.parametrize("n_rows", [1, 50, MANY])
def test_refusals_name_the_row_and_column(kind, n_rows):
    model, frame, last = on_people("xgboost")[1], plain(people(n_rows)), n_rows - 1
    for name, value in (("colour", "mauve"), ("zone", 15)):
        changed = frame.copy()
        changed.loc[last, name] = value
        for given in (changed, changed.astype({"colour": "category"})):
            with pytest.raises(
                InputError, match=f"row {last}, column '{name}' holds {value!r}, which is not among"
            ):
                model.predict(kind(given))
    with pytest.raises(InputError, match="row 0, column 'age' holds 'old', which is text"):
        model.predict(kind(frame.assign(age="old")))
    with pytest.raises(InputError, match=r"column 'age' holds .*not a number"):
        model.predict(kind(frame.assign(age=pd.Timestamp(0))))
    with pytest.raises(InputError, match="missing columns 'age', 'zone'"):
        model.predict(kind(frame.drop(columns=["zone", "age"])))


def test_a_repeated_name_is_refused_only_if_the_model_needs_it():
    source, model = on_people("xgboost")
    frame = people()
    with pytest.raises(InputError, match="2 columns named 'age'"):
        model.predict(pd.concat([frame, frame["age"]], axis=1))
    extra = frame["age"].rename("extra")
    assert_array_equal(model.predict(pd.concat([extra, frame, extra], axis=1)), source.predict(frame))


def test_a_lazy_frame_is_refused():
    with pytest.raises(InputError, match="collect it first"):
        on_people("xgboost")[1].predict(pl.LazyFrame({"age": [1]}))


def test_a_category_column_without_a_list_follows_the_source():
    frame = pd.DataFrame(numbers(), columns=list("abcde"))
    given = frame.assign(a=pd.Categorical(frame["a"], np.arange(99.0, -1, -1)))
    by_value, model = on_numbers("forest", named=True)
    assert_array_equal(model.predict(given), by_value.predict(given))
    by_code, model = on_numbers("lightgbm")
    model = qw.compile(model, categories="codes")
    assert_array_equal(model.predict(given), by_code.booster_.predict(given))
    with pytest.raises(InputError, match="did not keep the categories"):
        model.predict(arrow(given))
    with pytest.raises(InputError, match="column 'a' holds categories, and the model was trained on numbers"):
        on_numbers("lightgbm", named=True)[1].predict(given)


def test_lists_without_a_column_go_to_the_category_columns_in_order():
    frame = people()
    source = regressor("lightgbm").fit(frame, target_of(frame))
    forest = forest_of(qw.compile(source))
    lists = tuple(forest.encoding.categories.values())
    model = qw.compile(
        replace(forest, encoding=replace(forest.encoding, categories={}, positional_categories=lists)),
        categories="codes",
    )
    for given in (recoded(frame).iloc[:, ::-1], arrow(recoded(frame))):
        assert_array_equal(model.predict(given), source.predict(frame))
    with pytest.raises(InputError, match=r"trained on 2 category columns .* the input has 1"):
        model.predict(plain(frame))


@pytest.mark.parametrize("form", ["pandas, other codes", "pandas, nullable", "arrow, chunks", "polars, text"])
def test_blocks_may_be_read_from_many_threads(form):
    rows = convert(on_people("lightgbm")[1], FORMS[form](people(MANY)))
    with ThreadPoolExecutor(4) as pool:
        blocks = list(pool.map(lambda begin: rows.read(begin, begin + 500), range(0, MANY, 500)))
    assert_array_equal(np.vstack(blocks), rows.read(0, MANY))


@each_kind
@pytest.mark.parametrize("engine", ["bitslice", "bitslice:256-rows", "walk:vectorized", "walk:interleaved"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_separate_float_columns_need_no_copy(kind, engine, dtype):
    source, X = on_numbers("forest", named=True)[0], numbers(MANY + 3, seed=2).astype(dtype)
    model = qw.compile(source, engine=engine, threads=2)

    def frame():
        return kind(pd.DataFrame({name: X[:, "abcde".index(name)].copy() for name in "daebc"}, copy=False))

    assert len(convert(model, frame()).columns) == 4
    assert_array_equal(model.predict(frame()), source.predict(pd.DataFrame(X, columns=list("abcde"))))
    X[17_000] = np.inf
    with pytest.raises(InputError, match="row 17000"):
        model.predict(frame())


@each_kind
def test_a_large_frame_may_mix_number_types_but_not_hide_text_in_an_untested_column(kind):
    source, X = on_numbers("forest", named=True)[0], numbers(MANY, seed=2)
    model, frame = qw.compile(source), pd.DataFrame(X, columns=list("abcde"))
    (untested,) = np.delete(frame.columns, forest_of(model).used_columns)
    frame = frame.fillna(0).astype({"a": "float32", "b": "int16"})
    assert_array_equal(model.predict(kind(frame[list("daebc")])), source.predict(frame))
    with pytest.raises(InputError, match=f"column '{untested}' holds 'x'"):
        model.predict(kind(frame.assign(**{untested: "x"})))


@each_kind
@pytest.mark.parametrize("other", ["float32", "float64", "Float32"])
def test_a_float32_column_holds_the_missing_value_rounded_whatever_is_beside_it(kind, other):
    forest = random_forest(0, leaves=[2], n_columns=2, dtype=np.float64, missing_value=-999.9)
    model = qw.compile(with_trees(forest, threshold=np.zeros(3), missing_left=np.zeros(3, bool)))
    missing = model.predict([np.nan, np.nan])
    assert model.predict([float(np.float32(-999.9))] * 2) != missing
    frame = pd.DataFrame(np.full((MANY, 2), -999.9), columns=["0", "1"]).astype(other)
    frame.iloc[1] = np.nan
    for tested in ("float32", "Float32"):
        given = frame.astype({str(forest.used_columns[0]): tested})
        for n_rows in (1, 30, 300, MANY):
            assert_array_equal(model.predict(kind(given[:n_rows])), [missing] * n_rows)
