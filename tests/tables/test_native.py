"""Native readers give what a plain dict of the categories gives, and leave all else to Python."""

import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from enum import StrEnum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError
from quickwood.forest import Output
from quickwood.jit import layout, python
from quickwood.tables import RowReader
from quickwood.tables.fields import CategoryField, Field
from quickwood.tables.records import RecordReader
from tests.tables.raw_columns import listed, matrix, raw_model
from tests.tables.trained import LIBRARIES, on_numbers, on_people, people

NAN = np.nan


def texts(seed):
    """Return known texts of every length, and unseen ones that differ from them as little as can be."""
    random, letters = np.random.default_rng(seed), np.array([*"ab \0é語🌲"], object)
    known = ["".join(random.choice(letters[:n], length)) for length in range(80) for n in (2, 7)]
    near = [it + end for it in known for end in ("\0", "a")] + [it[:-1] for it in known]
    near += [it[:at] + "c" + it[at + 1 :] for it in known[::2] for at in range(len(it))]
    return list(dict.fromkeys(known)), sorted(set(near) - set(known))


def in_pieces(cells):
    """Chunks whose buffers start before them, at no multiple of eight."""
    half = len(cells) // 2
    return pa.chunked_array([pa.array(["pad"] * 3 + part)[3:] for part in (cells[:half], cells[half:])])


def in_polars(cells, dtype=pl.String):
    return pl.DataFrame({"a": pl.Series([None, *cells], dtype=dtype)})[1:]


def in_arrow(cells, kind=None, encoded=False):
    array = pa.array([None] * 3 + cells + [None], kind or pa.string())
    return pa.table({"a": (array.dictionary_encode() if encoded else array)[3:-1]})


def in_pandas(cells, dtype):
    return pd.DataFrame({"a": pd.Series([None, *cells], dtype=dtype)})[1:]


TEXT_FORMS = {
    "dicts": lambda cells: [{"a": cell} for cell in cells],
    "objects": lambda cells: np.array(cells[::-1], object)[::-1, None],
    "arrow": in_arrow,
    "arrow, batch": lambda cells: pa.record_batch({"a": pa.array([None, *cells], pa.string())})[1:],
    "arrow, large": lambda cells: in_arrow(cells, pa.large_string()),
    "arrow, views": lambda cells: in_arrow(cells, pa.string_view()),
    "arrow, dictionary": lambda cells: in_arrow(cells, encoded=True),
    "arrow, chunks": lambda cells: pa.table({"a": in_pieces(cells)}),
    "pandas, objects": lambda cells: in_pandas(cells, object),
    "pandas, text": lambda cells: in_pandas(cells, "string[pyarrow]"),
    "pandas, Python text": lambda cells: in_pandas(cells, "string[python]"),
    "pandas, Arrow-backed": lambda cells: in_pandas(cells, pd.ArrowDtype(pa.string())),
    "polars": in_polars,
    "polars, chunks": lambda cells: pl.concat([in_polars(cells[:1]), in_polars(cells[1:])], rechunk=False),
    "polars, categorical": lambda cells: in_polars(cells, pl.Categorical),
    "polars, enum": lambda cells: in_polars(cells, pl.Enum(sorted(set(cells) - {None}))),
}


@pytest.fixture
def natively(monkeypatch):
    """Take away Python's ways to read a cell."""
    monkeypatch.delattr(Field, "read_objects")
    monkeypatch.delattr(CategoryField, "translate")
    monkeypatch.delattr(RecordReader, "read_values")


def codes_of(cells, known, unseen=0):
    codes = {value: code for code, value in enumerate(known)} | {None: NAN}
    return np.array([codes.get(cell, unseen) for cell in cells], float)[:, None]


def drawn(values, n_rows):
    return [values[at] for at in np.random.default_rng(n_rows).integers(len(values), size=n_rows)]


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("n_rows", [1, 3, 100, 40_000])
def test_text_is_found_exactly(form, n_rows, natively):
    known, near = texts(n_rows)
    cells = drawn([*known * 20, *near, *[None] * 500], n_rows)
    model = raw_model(["a"], {"a": listed(*known, unseen="first")})
    assert_array_equal(matrix(model, TEXT_FORMS[form](cells)), codes_of(cells, known))


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_text_at_the_end_of_its_buffer_is_found(kind, natively):
    known, near = texts(0)
    reader = RowReader(raw_model(["a"], {"a": listed(*known, unseen="missing")}))
    for cell in [*known, *near[::20]]:
        assert_array_equal(
            reader.convert(pa.table({"a": pa.array([cell], kind)})), codes_of([cell], known, NAN)
        )


@pytest.mark.parametrize("form", ["arrow", "arrow, dictionary", "polars"])
def test_a_long_list_with_a_common_start_and_end_is_found(form, natively):
    known = [f"https://example.org/a/long/common/path/{at}/and/a/long/common/end" for at in range(30_000)]
    cells = drawn([*known, *(it.upper() for it in known[::9]), None], 20_000)
    assert_array_equal(
        matrix(raw_model(["a"], {"a": listed(*known)}), TEXT_FORMS[form](cells)), codes_of(cells, known)
    )


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("n_rows", [1, 3, 100, 40_000])
def test_a_refusal_names_the_value_and_its_row(form, n_rows):
    model = raw_model(["a"], {"a": listed("p", "q", unseen="refuse")})
    with pytest.raises(InputError, match=f"row {n_rows - 1}, column 'a' holds 'r', which is not among"):
        matrix(model, TEXT_FORMS[form](["q"] * (n_rows - 1) + ["r"]))


@pytest.mark.parametrize("n_rows", [1, 2, 50])
@pytest.mark.parametrize("index_type", ["int8", "uint8", "int16", "uint32", "int64"])
def test_only_the_values_that_rows_hold_count(index_type, n_rows, natively):
    indices = pa.array(([2, None, 1] * n_rows)[:n_rows], index_type)
    cells = pa.DictionaryArray.from_arrays(indices, pa.array(["pad", "unseen", None, "q"])[1:])
    model = raw_model(["a"], {"a": listed("p", "q", unseen="refuse")})
    assert_array_equal(matrix(model, pa.table({"a": cells}))[:, 0], ([1, NAN, NAN] * n_rows)[:n_rows])


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("n_rows", [1, 100])
def test_numbers_of_every_type_are_read_and_looked_up(dtype, n_rows, natively):
    random = np.random.default_rng(n_rows)
    numbers = random.integers(-3 * (dtype[0] != "u"), 9, n_rows + 3).astype(dtype)
    cells = pa.array(numbers, mask=random.random(n_rows + 3) < 0.2)[3:]
    known = (0.5, 0, 1, -2, 7.0)
    model = raw_model(["a", "x", "empty"], {"a": listed(*known)})
    table = pa.table({"x": cells, "empty": pa.nulls(n_rows), "a": cells})
    values = cells.to_pylist()
    expected = np.column_stack([codes_of(values, known), np.array(values, float), np.full(n_rows, NAN)])
    assert_array_equal(matrix(model, table), expected)
    assert_array_equal(matrix(model, table.to_pylist()), expected)


class Word(StrEnum):
    Q = "q"


ODD_VALUES = [
    *(0, 1, -1, True, -0.0, 1.0, 2.5, NAN, np.inf, None, pd.NA, 2**53, 2**53 + 1, -(2**63), 2**64, 10**400),
    *(
        np.float64(2.5),
        np.float32(2.5),
        np.int64(1),
        np.str_("q"),
        Word.Q,
        "q",
        "r",
        "1",
        "\ud800",
        b"q",
        [1],
    ),
]
LISTS = [None, ("p", "q"), (1, 0, 2.5), (5, "q", 1), (7, 2**53 + 1), (-1, 1)]


@pytest.mark.parametrize("known", LISTS)
@pytest.mark.parametrize("unseen", ["first", "refuse", "missing"])
@pytest.mark.parametrize("missing_value", [NAN, -1.0])
def test_any_value_gets_the_answer_or_the_error_that_python_gives(known, unseen, missing_value, monkeypatch):
    model = raw_model(
        ["a", "b"], {"b": listed("z")} | ({"a": listed(*known, unseen=unseen)} if known else {})
    )
    model = replace(model, encoding=replace(model.encoding, missing_value=missing_value))
    inputs = []
    for value in ODD_VALUES:
        record = {"a": value, "b": "z"}
        inputs += [record, [record] * 2, pd.DataFrame([record], dtype=object)]
        inputs += [pd.DataFrame([record] * 2, dtype=object)]
        if type(value) in (bool, float, str, int) and value not in ("\ud800", 2**64, 10**400):
            inputs += [pa.Table.from_pylist([record]), pd.DataFrame([record]), pl.DataFrame([record] * 2)]

    def outcomes():
        reader = RowReader(model)
        for X in inputs:
            try:
                yield reader.convert(X).tobytes()
            except InputError as error:
                yield str(error)

    found = list(outcomes())
    monkeypatch.setattr(layout, "is_known", lambda: False)
    monkeypatch.delattr(python, "make_builtin")
    assert found == list(outcomes())


def test_a_large_integer_is_rounded_to_float32_once():
    model = raw_model(["a", "x"], {"a": listed("p")})
    model = replace(model, encoding=replace(model.encoding, rounds_to_float32=True))
    columns = {"a": ["p"], "x": [2**60 + 2**36 + 1]}
    for X in pa.table(columns), pd.DataFrame(columns):
        assert matrix(model, X)[0, 1] == 2**60 + 2**37


@pytest.mark.parametrize(
    "cells",
    [pd.to_datetime([5]), pd.Categorical(pd.to_datetime([5])), pd.array([5], "duration[ns][pyarrow]")],
)
def test_a_time_in_one_row_is_not_taken_for_a_number(cells):
    with pytest.raises(InputError, match="column 'x' holds"):
        matrix(raw_model(["a", "x"], {"a": listed("p")}), pd.DataFrame({"a": ["p"], "x": cells}))


def test_a_reader_follows_a_change_of_types_and_order():
    reader = RowReader(raw_model(["a", "x"], {"a": listed("p", "q")}))
    table = pa.table({"a": ["q"], "x": [3]})
    other_types = table.cast(pa.schema({"a": pa.large_string(), "x": pa.float32()}))
    for X in table, table.select([1, 0]), other_types, table:
        assert_array_equal(reader.convert(X), [[1, 3]])


def test_a_polars_frame_keeps_its_chunks():
    frame = TEXT_FORMS["polars, chunks"](["p"] * 100)
    matrix(raw_model(["a"], {"a": listed("p")}), frame)
    assert frame.n_chunks() == 2


def records_of(frame):
    return json.loads(json.dumps(pa.Table.from_pandas(frame, preserve_index=False).to_pylist()))


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_shortcut_takes_a_dict(library):
    source, frame = on_people(library)[0], people(60, seed=1)
    model, records = qw.compile(source), records_of(frame)
    model.predict_raw(records[0])
    shortcut = model.backend.shortcut(Output.RAW)
    assert_array_equal([shortcut.call(record) for record in records], source.predict(frame))
    for unusual in {}, records[0] | {"age": "old"}, records[0] | {"age": np.float32(30)}, records, None:
        assert shortcut.call(unusual) is None
    assert shortcut.call(np.zeros(5)) is None  # Its zones could be values or codes.


def test_a_warm_model_takes_dicts_and_still_takes_arrays():
    source, row = on_numbers("xgboost", named=True)[0], np.arange(5.0)
    call = qw.compile(source).warm_up().backend.shortcut(Output.RAW).call
    assert call(dict(zip("abcde", row, strict=True))) == call(row) == source.predict(row[None])[0]


def test_a_model_without_names_refuses_a_dict_after_warming_up():
    model = qw.compile(on_numbers("xgboost")[0]).warm_up()
    for X in {None: 1.0}, [{None: 1.0}]:
        with pytest.raises(InputError, match="without column names"):
            model.predict(X)


def test_nothing_is_leaked_or_freed():
    model, frame = on_people("xgboost")[1], people(3)
    record = records_of(frame)[0] | {"colour": "".join(["r", "ed"])}
    objects, table = frame.astype(object), pa.Table.from_pandas(frame)
    declined = record | {"score": np.float32(1)}
    inputs = [record, declined, [record, declined], objects, objects[:1], table, frame[:1]]
    code = model.backend.reader.schema.category_fields[2].codes["red"]
    watched = [record, record["colour"], record["score"], code, objects.iloc[0, 1]]

    def counts_after(n_calls):
        for X in inputs * n_calls:
            model.predict(X)
        gc.collect()
        held = [*map(sys.getrefcount, watched), pa.total_allocated_bytes()]
        return held, np.array([sys.getrefcount(None), sys.getallocatedblocks()])

    before, after = counts_after(50), counts_after(500)
    assert before[0] == after[0]
    assert (abs(after[1] - before[1]) < 250).all()


@pytest.mark.extended
def test_a_native_result_holds_its_dtype_only_while_it_lives():
    model = qw.compile(on_people("histogram")[0]).warm_up()
    call, record = model.backend.shortcut(Output.RAW).call, records_of(people(1))[0]
    inputs, before = [record, record | {"score": "high"}] * 100, sys.getrefcount(np.dtype(float))
    n_declined = sum(call(X) is None for X in inputs)
    after = sys.getrefcount(np.dtype(float))
    assert (n_declined, after) == (100, before)


def test_threads_read_one_table_at_once():
    known, near = texts(1)
    cells = drawn(known + near, 20_000)
    reader, table = RowReader(raw_model(["a"], {"a": listed(*known)})), in_arrow(cells)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(reader.convert, [table] * 16):
            assert_array_equal(found, codes_of(cells, known))
