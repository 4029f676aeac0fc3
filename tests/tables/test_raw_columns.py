"""Columns that a pipeline drops, None as a category, and the dtypes that its steps would compute in."""

import datetime
from collections import namedtuple

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import StandardScaler

from quickwood.errors import InputError
from quickwood.forest.precision import Precision
from quickwood.jit import layout
from quickwood.tables import column_dtypes
from quickwood.tables.files import CsvOptions, open_table
from quickwood.tables.schema import Schema
from tests.tables.raw_columns import listed, matrix, raw_model

NAN = np.nan
NAMES = ["note", "x", "word"]
DROPPING = raw_model(NAMES, {"word": listed("?", "a", "b")}, ignored=["note"])
EXPECTED = np.array([[NAN, 1.5, 2], [NAN, 2.5, 1]])
NOTES = [["p", "q"], [datetime.datetime(2020, 1, 1)] * 2, [[1], [2, 3]], None]
NAMED_FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dicts": lambda columns: pa.table(columns).to_pylist(),
    "tuples": lambda columns: [*map(namedtuple("Row", columns), *columns.values())],
    "structured": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


def from_file(model, path, **options):
    with open_table(path, model, CsvOptions(**options)) as file:
        return np.concatenate([matrix(model, batch.features) for batch in file.batches])


@pytest.fixture(autouse=True, params=["native", "Python"])
def either_way(request, monkeypatch):
    if request.param == "Python":
        monkeypatch.setattr(layout, "is_known", lambda: False)


@pytest.mark.parametrize("form", NAMED_FORMS)
@pytest.mark.parametrize("notes", NOTES)
@pytest.mark.parametrize("n_rows", [1, 2, 12_000])
def test_an_ignored_column_holds_anything_or_is_absent(form, notes, n_rows):
    columns = ({"note": notes} if notes else {}) | {"x": [1.5, 2.5], "word": ["b", "a"]}
    X = NAMED_FORMS[form]({name: (cells * n_rows)[:n_rows] for name, cells in columns.items()})
    assert_array_equal(matrix(DROPPING, X), np.tile(EXPECTED, (n_rows, 1))[:n_rows])


@pytest.mark.parametrize("notes", NOTES[:-1])
def test_rows_without_names_have_every_column(notes):
    rows = [[notes[0], 1.5, "b"], [notes[1], 2.5, "a"]]
    assert_array_equal(matrix(DROPPING, rows), EXPECTED)
    assert_array_equal(matrix(DROPPING, rows[0]), EXPECTED[0])
    assert_array_equal(matrix(DROPPING, pd.DataFrame(rows).to_numpy(object)), EXPECTED)
    with pytest.raises(InputError, match="has 2 columns; the model expects 3"):
        matrix(DROPPING, [1.5, "b"])


def test_only_columns_that_are_read_are_reported_missing():
    with pytest.raises(InputError, match="missing column 'x';"):
        matrix(DROPPING, {"word": "a"})


def test_an_ignored_column_does_not_stand_in_for_one_of_a_like_name():
    with pytest.raises(InputError, match="missing column 'age'"):
        Schema(raw_model(["Age", "age"], ignored=["Age"])).locate(["Age"], loosely=True)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,word\n1.5,b\n2.5,a\n", {}),
        ('word,note,x\nb,"1,5",1.5\na,z,2.5\n', {}),
        ("p,1.5,b\nq,2.5,a\n", {"header": False}),
        ("@relation r\n@attribute x real\n@attribute word {a,b}\n@data\n1.5,b\n2.5,a\n", {}),
        (
            "@relation r\n@attribute note date yyyy\n@attribute x real\n@attribute word {a,b}\n"
            "@data\n2020,1.5,b\n2021,2.5,a\n",
            {},
        ),
    ],
)
def test_a_text_file_may_lack_an_ignored_column(text, options, tmp_path):
    (tmp_path / "rows").write_text(text)
    assert_array_equal(from_file(DROPPING, tmp_path / "rows", **options), EXPECTED)


def test_a_parquet_file_keeps_float32_and_may_lack_an_ignored_column(tmp_path):
    pyarrow.parquet.write_table(pa.table({"x": np.float32([1.5, 2.5]), "word": ["b", "a"]}), tmp_path / "a")
    assert_array_equal(from_file(DROPPING, tmp_path / "a"), EXPECTED)
    with open_table(tmp_path / "a", DROPPING, CsvOptions()) as file:
        assert column_dtypes(Schema(DROPPING), next(file.batches).features) == (bool, np.float32, object)


def with_none(nulls_are_none, *values):
    return raw_model(["a", "x"], {"a": listed(*values, none_code=2, nulls_are_none=nulls_are_none)})


NULL_FORMS = {
    "dicts": lambda cells: [{"a": cell, "x": 0} for cell in cells],
    "lists": lambda cells: [[cell, 0] for cell in cells],
    "arrow": lambda cells: pa.table({"a": cells, "x": [0] * len(cells)}),
    "arrow, encoded": lambda cells: pa.table(
        {"a": pa.array(cells).dictionary_encode(), "x": [0] * len(cells)}
    ),
    "polars": lambda cells: pl.DataFrame({"a": cells, "x": 0}),
    "category": lambda cells: pd.DataFrame({"a": pd.Categorical(cells), "x": 0}),
    "nullable": lambda cells: pd.DataFrame({"a": pd.array(cells), "x": 0}),
    "pd.NA": lambda cells: pd.DataFrame({"a": pd.array(cells).astype(object), "x": 0}, dtype=object),
    "masked": lambda cells: np.ma.masked_array(
        np.array([[cell, 0] for cell in cells], object), [[cell is None, 0] for cell in cells]
    ),
}


@pytest.mark.parametrize("form", NULL_FORMS)
@pytest.mark.parametrize("values", [("?", "u", "None"), (-1, 7, -2), (-1.5, 0.5, -2.5)])
@pytest.mark.parametrize("nulls_are_none", [False, True])
@pytest.mark.parametrize("repeats", [1, 50])
def test_a_null_is_none_only_if_training_had_it_so(form, values, nulls_are_none, repeats):
    found = matrix(with_none(nulls_are_none, *values), NULL_FORMS[form]([values[1], None] * repeats))
    assert_array_equal(found[:, 0], [1, 2 if nulls_are_none else NAN] * repeats)


@pytest.mark.parametrize("storage", ["python", "pyarrow"])
@pytest.mark.parametrize("nulls_are_none", [False, True])
def test_a_gap_in_text_is_a_null(storage, nulls_are_none, tmp_path):
    model, expected = with_none(nulls_are_none, "?", "u", "v"), [1, 2 if nulls_are_none else NAN]
    frame = pd.DataFrame({"a": pd.array(["u", None], pd.StringDtype(storage, NAN)), "x": 0})
    assert_array_equal(matrix(model, frame)[:, 0], expected)
    assert_array_equal(matrix(model, frame[1:])[:, 0], expected[1:])
    frame.to_csv(tmp_path / "rows", index=False)
    assert_array_equal(from_file(model, tmp_path / "rows")[:, 0], expected)


@pytest.mark.parametrize("nulls_are_none", [False, True])
def test_among_objects_none_has_its_code_and_nan_is_missing(nulls_are_none):
    model = with_none(nulls_are_none, "?", "u", "None")
    objects = np.array([["u", 0], [None, None], [NAN, 0]], object)
    frame = pd.DataFrame(objects, columns=["a", "x"], dtype=object)
    for X in objects, frame, np.ma.masked_array(objects, [[0, 0], [0, 1], [0, 0]]):
        assert_array_equal(matrix(model, X), [[1, 0], [2, NAN], [NAN, 0]])
    assert_array_equal(matrix(model, objects[1]), [2, NAN])
    assert_array_equal(matrix(model, frame[1:2]), [[2, NAN]])
    assert_array_equal(matrix(model, {"a": NAN, "x": 0}), [NAN, 0])


class Wrapped:
    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        return self._array


class OnGpu:
    __cuda_array_interface__ = None

    def __init__(self, array):
        self.dtype = f"torch.{array.dtype}"


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "?"])
def test_narrow_columns_are_reported(dtype):
    schema, cells = Schema(DROPPING), np.ones(2, dtype)
    is_narrow = dtype in ("f2", "f4", "i1", "u1", "i2", "u2")
    columns = {"word": ["a", "b"], "x": cells, "note": np.float32([1, 2]), "more": np.int8([1, 2])}
    for form in "pandas", "polars", "arrow", "structured":
        X = NAMED_FORMS[form](columns)
        for given in X, X, narwhals.from_native(X, pass_through=True):
            assert column_dtypes(schema, given) == (("f4", dtype, object) if is_narrow else None)
    for wrap in np.asarray, np.ma.masked_array, Wrapped, OnGpu, memoryview:
        found = column_dtypes(schema, wrap(np.ones((2, 3), dtype)))
        assert found == ((dtype,) * 3 if is_narrow else None)
    for rows in [cells], pd.Series(cells):
        assert column_dtypes(schema, rows) == ((dtype,) * 3 if is_narrow else None)
    for record in {"x": cells[0]}, [cells[0]] * 3, [cells, [1.0, 1.0]]:
        assert column_dtypes(schema, record) is None


@pytest.mark.parametrize("dtype", ["Float32", "Int8", "boolean", "float32[pyarrow]", "int8", "bool"])
def test_pandas_columns_have_the_precision_that_a_scaler_gives_them(dtype):
    frame = pd.DataFrame({"a": pd.Series([1, 0], dtype=dtype), "b": np.float32([1, 2])})
    found = column_dtypes(Schema(raw_model(["a", "b"])), frame)
    assert Precision((0, 1)).dtype_for(found) == StandardScaler().fit_transform(frame).dtype


@pytest.mark.parametrize("kind", [pa.int8(), pa.int32(), pa.float32(), pa.bool_()])
def test_a_column_with_nulls_has_the_dtype_that_numpy_gives_it(kind):
    table = pa.table({"a": pa.array([1, None]).cast(kind), "b": np.float32([1, 2])})
    for X in table, pl.from_arrow(table):
        assert column_dtypes(Schema(raw_model(["a", "b"])), X)[0] == np.asarray(X["a"]).dtype
