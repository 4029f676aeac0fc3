"""Numbers and categories as people spell them in files."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.errors import InputError
from quickwood.forest import Categories
from quickwood.forest.categories import category_of
from quickwood.model import forest_of
from quickwood.tables.files import CsvOptions, csv_chunks, open_table
from tests.tables.arff_text import as_arff
from tests.tables.trained import on_numbers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read a file for a model of the columns a to e, the first of which may have categories."""
    monkeypatch.setattr(csv_chunks, "HEAD_LINES", 2)

    def read(data, categories=None, forest=None, size=2**21, **options):
        monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", size)
        forest = forest or forest_of(on_numbers("lightgbm", named=True)[1])
        if categories:
            listed = {0: Categories(tuple(categories), "refuse")}
            forest = replace(forest, encoding=replace(forest.encoding, categories=listed))
        (tmp_path / "rows").write_bytes(data if isinstance(data, bytes) else data.encode())
        with open_table(tmp_path / "rows", forest, CsvOptions(**options)) as table:
            return pa.concat_tables([batch.features for batch in table.batches]).to_pydict()

    return read


def rows_of(first, second=0):
    return pd.DataFrame({"a": first, "b": second, "c": 0, "d": 0, "e": 0})


@pytest.mark.parametrize("size", [1, 2**21])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["7", "1,250", "8", "6,418.5"], [7, 1250, 8, 6418.5]),
        (["7", "1.250", "2,5", "-6.418,5"], [7, 1250, 2.5, -6418.5]),
        (["1,250", "7", "6 418,5", "6\u00a0418,5", "6\u202f418"], [1.25, 7, 6418.5, 6418.5, 6418]),
        (["0.5", "7", "8", "1,250", "NA"], [0.5, 7, 8, 1250, None]),
        (["1.250", "7", "8", "1.234.567"], [1250, 7, 8, 1234567]),
        (["1,250", "7", "12,34,567", "6'418.5"], [1250, 7, 1234567, 6418.5]),
    ],
    ids=str,
)
def test_thousands_separators(read, size, delimiter, cells, numbers):
    assert read(rows_of(cells).to_csv(sep=delimiter, index=False), size=size)["a"] == numbers


@pytest.mark.parametrize("delimiter", ",;")
def test_a_doubt_is_refused_unless_the_mark_is_stated(read, delimiter):
    text = rows_of(["7", "6,418"], "0.5").to_csv(sep=delimiter, index=False)
    with pytest.raises(InputError, match="line 3, column 'a' holds '6,418', where the comma may mark"):
        read(text)
    assert read(text, decimal=".")["a"] == [7, 6418]


def test_the_reading_does_not_depend_on_where_chunks_end(read):
    cells = ["7"] * 6 + ["1.250", "1,250"] * 2 + ["2.5", "2,5", "6,418.5", "6.418,5", "1 250", "1.234.567"]
    chance, outcomes = random.Random(0), []
    for _ in range(150):
        frame = rows_of(chance.choices(cells, k=3), chance.choices(cells[:9], k=3))
        text = frame.to_csv(sep=chance.choice(",;|"), index=False).replace("\n", "\n\n\n", 1)
        for size in (1, 2**21):
            try:
                outcomes.append(read(text, size=size))
            except InputError:
                outcomes.append(None)
        assert outcomes[-2] == outcomes[-1], text
    assert 50 < outcomes.count(None) < 250


WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "arff": as_arff,
    "parquet": pd.DataFrame.to_parquet,
}
WRITERS["dictionary"] = lambda frame: frame.astype({"a": "category"}).to_parquet()
KNOWN = ["Private", "caf\u00e9", "dark green", "01234", "250.10", "Aa", "AA", "07", "007", "Na"]


@pytest.mark.parametrize("form", WRITERS)
def test_a_cell_is_the_one_category_that_it_matches_loosely(read, form):
    meant = dict.fromkeys(["PRIVATE", "Private\u00a0", " private", "\ufeffPrivate"], "Private")
    meant |= {"cafe\u0301": "caf\u00e9", "Dark\u00a0 green": "dark green", "Aa ": "Aa", "other": "other"}
    meant |= {"1234": "01234", "1234.0": "01234", "250.1": "250.10", "250.100": "250.100", "07": "07"}
    assert read(WRITERS[form](rows_of(list(meant))), KNOWN)["a"] == list(meant.values())


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(("cell", "both"), [("aa", "'Aa' or 'AA'"), ("7", "'07' or '007'")])
def test_a_cell_that_matches_two_is_refused(read, form, cell, both):
    with pytest.raises(
        InputError, match=rf"\d, column 'a' holds '{cell}', which could be the category {both}"
    ):
        read(WRITERS[form](rows_of(["Aa", cell])), KNOWN)


def test_a_marker_of_gaps_is_not_a_category_in_another_case(read):
    assert read(WRITERS["csv"](rows_of(["NA", "na", "?"])), KNOWN)["a"] == [None, "Na", None]


def test_a_list_of_both_numbers_and_text(read):
    assert read(WRITERS["csv"](rows_of(["2", "MORE", "4.0", ""])), [2, 4, "more"])["a"] == [
        2,
        "more",
        4,
        None,
    ]


@pytest.mark.parametrize(
    "cells",
    [
        pd.cut([1, 15], [0, 10, 20]),
        pd.cut([1, 15], [0.0, 10.0, 20.5], right=False),
        pd.to_datetime(["2020-01-01", "2020-01-02"]),
        pd.to_datetime(["2020-01-01 00:00:00.0", "2020-01-02 10:30:00.5"]),
        pd.to_datetime(["2020-01-01 01:00", "2020-01-02 00:00"]).tz_localize("Europe/Paris"),
        pd.to_timedelta(["1 days", "1 days 01:00:00.5", "-1 hours"]),
        pd.interval_range(pd.Timestamp("2020-01-01"), periods=2, freq="12h"),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_intervals_and_dates_as_pandas_writes_them(read, cells):
    known = list(map(category_of, cells))
    assert read(WRITERS["csv"](rows_of(pd.Categorical(cells))), known)["a"] == known


@pytest.mark.parametrize("one_hot_max_size", [2, 9])
def test_catboost_which_keeps_only_hashes(read, one_hot_max_size):
    frame, quiet = rows_of(KNOWN[:4] * 20), {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    source = CatBoostRegressor(20, cat_features=["a"], one_hot_max_size=one_hot_max_size, **quiet)
    forest = forest_of(qw.compile(source.fit(frame, np.arange(80) % 4), engine="walk"))
    text = WRITERS["csv"](rows_of(["PRIVATE", "cafe\u0301", "Dark\u00a0green", "1234"]))
    if one_hot_max_size == 2:
        assert read(text, forest=forest)["a"] == KNOWN[:4]
    else:
        with pytest.raises(InputError, match="or a category that no tree tests"):
            read(text, forest=forest)


def test_a_raised_digit_is_not_a_plain_one(read):
    assert read("a,b,c,d,e\n10\u00b2,0,0,0,0\n", ["102", "x"])["a"] == ["10\u00b2"]


def test_ip_addresses_are_no_numbers(tmp_path):
    (tmp_path / "rows.csv").write_text("host,load\n192.168.100.200,2.125\n192.168.100.201,3.125\n")
    expected = {"host": ["192.168.100.200", "192.168.100.201"], "load": [2.125, 3.125]}
    with pytest.warns(UserWarning, match="the column is read as text"):
        assert qw.read_table(tmp_path / "rows.csv").to_pydict() == expected


@pytest.mark.parametrize(("first", "expected"), [("20,", [20, None]), (",20", [None, 20])])
def test_two_columns_without_a_header_are_not_one_with_decimal_commas(read, first, expected):
    forest = forest_of(qw.compile(DecisionTreeRegressor().fit([[0, 0], [1, 1]], [0, 1])))
    columns = read(f"{first}\n30,2000\n80,8000\n", forest=forest)
    assert list(map(list, zip(*columns.values(), strict=True))) == [expected, [30, 2000], [80, 8000]]
