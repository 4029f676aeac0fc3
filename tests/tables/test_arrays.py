import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError
from tests.tables.trained import MANY, convert, numbers, on_numbers, on_people, people, regressor


def unaligned(X):
    array = np.ndarray(X.shape, X.dtype, bytearray(X.nbytes + 1), offset=1)
    array[:] = X
    assert not array.flags.aligned
    return array


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "matrix": lambda X: X.view(np.matrix),
    "unmasked": np.ma.array,
    "lists": lambda X: X.tolist(),
    "tuples": lambda X: tuple(map(tuple, X.astype(int).tolist())),
    "list of arrays": list,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("f2", "f4", ">f4", ">f8", "g", "i1", "u2", ">i4", "i8", "u8", "O", "U", "S")
    },
}


@pytest.mark.parametrize("n_rows", [0, 1, 40, 7000])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_array_gives_the_same_answer(form, n_rows):
    source, model = on_numbers("lightgbm")
    X = numbers(7000, seed=1)[:n_rows]
    given = FORMS[form](X) if n_rows or form != "unaligned" else X
    assert_array_equal(
        model.predict(given), source.booster_.predict(X) if n_rows else np.zeros(0), strict=True
    )


@pytest.mark.parametrize("form", ["f4", ">f8", "i8", "O", "U", "lists", "unmasked"])
def test_one_row_gives_its_result_alone(form):
    source, model = on_numbers("xgboost")
    X = numbers(1)
    result = model.predict(FORMS[form](X)[0])
    assert np.ndim(result) == 0
    assert result == source.predict(X)[0]


def test_booleans_are_zero_and_one():
    source, model = on_numbers("xgboost")
    X = numbers() > 50
    assert_array_equal(model.predict(X), source.predict(X.astype(float)))


@pytest.mark.parametrize("form", ["fortran", "strided", "f4"])
def test_a_float_array_is_not_copied(form):
    X = FORMS[form](numbers(MANY))
    assert convert(on_numbers("xgboost")[1], X) is X


@pytest.mark.parametrize("n_rows", [30, MANY])
@pytest.mark.parametrize("dtype", ["f8", "i4", "O"])
def test_masked_entries_are_missing(dtype, n_rows):
    source, model = on_numbers("xgboost")
    X = numbers(n_rows)
    masked = np.ma.array(X.astype(dtype), mask=X % 3 == 0)
    assert_array_equal(model.predict(masked), source.predict(np.where(X % 3 == 0, np.nan, X)))
    assert_array_equal(masked.data, X)


def test_a_structured_array_is_matched_by_name():
    source, model = on_people("lightgbm")
    frame = people()
    assert_array_equal(model.predict(frame.iloc[:, ::-1].to_records()), source.predict(frame))


def test_lightgbm_rounds_integer_arrays_but_not_float_arrays():
    X = 2.0**24 + np.arange(200).reshape(-1, 1) % 4
    source = regressor("lightgbm").fit(X, X[:, 0] % 4)
    model = qw.compile(source)
    assert not np.array_equal(source.booster_.predict(X), source.booster_.predict(X.astype(np.int64)))
    for given in (X, X.astype(np.int64), X.astype(np.int64).tolist(), X.tolist()):
        assert_array_equal(model.predict(given), source.booster_.predict(given))


def test_a_large_integer_is_rounded_to_float32_once():
    value = 2**60 + 2**36 + 1  # Through float64 it would land on a tie, and then round down.
    assert convert(on_numbers("xgboost")[1], np.full((1, 5), value))[0, 0] == 2.0**60 + 2.0**37


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_numeric_array_holds_codes(library):
    source = on_people(library)[0]
    model = qw.compile(source, categories="codes")
    frame = people()
    codes = {name: frame[name].cat.codes.replace(-1, np.nan) for name in ("colour", "zone")}
    assert_array_equal(model.predict(frame.assign(**codes).to_numpy(float)), source.predict(frame))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "histogram"])
@pytest.mark.parametrize("n_rows", [30, 7000])
def test_an_array_with_text_holds_values(library, n_rows):
    source, model = on_people(library)
    frame = people(n_rows, seed=2)
    objects = frame.to_numpy()
    for given in (objects, objects.tolist(), objects.astype(str)):
        assert_array_equal(model.predict(given), source.predict(frame))


def test_a_numeric_array_holds_values_where_the_source_encodes_them_itself():
    values = np.array([2**53 + 1, 2**53 + 2, 2**53 + 3, 7])
    X = values[np.arange(200) % 4].reshape(-1, 1)
    source = regressor("histogram", categorical_features=[0]).fit(X, np.arange(200) % 4)
    assert len(set(source.predict(X))) == 4
    X[:3, 0] = 0, 1, 2**53 + 4
    assert_array_equal(qw.compile(source).predict(X), source.predict(X))


def test_a_float_array_is_never_taken_as_codes_where_the_source_encodes_them_itself():
    model = on_people("histogram")[1]
    model.predict(people(1))  # From here on, the native entry point is open.
    with pytest.raises(InputError, match="column 'colour' holds 1\\.0, which is not among the categories"):
        model.predict(np.ones((1, 5)))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((2, 4)), "has 4 columns; the model expects 5"),
        (np.zeros(6, int), "has 6 columns; the model expects 5"),
        (np.zeros((2, 2, 5)), "3 dimensions"),
        (np.zeros((2, 5), complex), "complex128 values"),
        (np.zeros((2, 5), "M8[ns]"), r"datetime64\[ns\] values"),
        ([[1, 2, 3, 4, 5], [1, 2, 3]], "row 1 has 3 columns"),
        ([[1, 2, 3, 4, 5], [1, 2, "tall", 4, 5]], "row 1, column 2 holds 'tall', which is text"),
        (np.array([["1", "2", "3", "4", "x"]]), "row 0, column 4 holds 'x', which is text"),
        ([1, 2, 3, 4, 10**400], "column 4 holds 1000.*not a number"),
        ({"a": 1}, "trained without column names"),
        ("rows.csv", "the input is a str"),
        (None, "the input is a NoneType"),
        (3.0, "the input is a float"),
    ],
)
def test_a_refusal_names_the_cause(X, message):
    with pytest.raises(InputError, match=message):
        on_numbers("xgboost")[1].predict(X)


def test_text_is_refused_even_in_a_late_row_of_an_unused_column():
    X = numbers(MANY).astype(object)
    X[17_000, 4] = "oops"
    with pytest.raises(InputError, match="row 17000, column 4 holds 'oops'"):
        on_numbers("xgboost")[1].predict(X)


def test_predicting_from_numpy_imports_no_table_library(tmp_path):
    on_numbers("xgboost")[0].save_model(tmp_path / "model.json")
    script = (
        "import sys, numpy, quickwood\n"
        "model = quickwood.compile(sys.argv[1])\n"
        "for X in (numpy.ones((9, 5)), numpy.ones((9000, 5), int), [1, 2, 3, None, 5]): model.predict(X)\n"
        "print(*{'narwhals', 'pyarrow', 'pandas', 'scipy', 'typer', 'rich'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "model.json"]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == "\n"
