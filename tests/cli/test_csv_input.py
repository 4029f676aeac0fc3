"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal

from quickwood.tables.files import csv_chunks
from quickwood.tables.files.csv_layout import Layout
from tests.tables.trained import numbers, on_numbers, on_people, people

FRAME = people(50, seed=7)
HEADER = "age,net income,colour,zone,score\n"


def saved(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, **options})


FORMS = {
    "clean": saved(),
    "semicolons and decimal commas": saved(sep=";", decimal=","),
    "semicolons and decimal points": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "tabs and decimal commas": saved(sep="\t", decimal=","),
    "bars": saved(sep="|"),
    "byte-order mark": "\ufeff" + saved(),
    "CRLF": saved(lineterminator="\r\n"),
    "doubled CR": saved(lineterminator="\r\r\n"),
    "CR": saved(lineterminator="\r"),
    "no last newline": saved().rstrip(),
    "title": "Customers, by age\nExported,2024\n\n" + saved(),
    "padded title": "sep=;\nCustomers;;;;\n;;;;\n" + saved(sep=";", decimal=","),
    "empty rows": saved().replace("\n", "\n,,,,\n", 1).replace("\n", "\n\n  \n", 9) + ",,,,\n\n,\n",
    "loose names": saved(header=[" AGE", "Net_Income ", "Colour", "ZONE", "score"]),
    "padded cells": saved().replace(",", " , "),
    "reordered with extras": saved(FRAME.assign(note='a 5" disk,\nboxed').iloc[:, ::-1]),
    "index": saved(index=True),
    "quoted": saved(quoting=csv.QUOTE_ALL),
    "trailing separators": saved().replace("\n", ",\n"),
    "trailing separators on rows": HEADER + saved(header=False).replace("\n", ",\n"),
    "question marks": saved(na_rep="?"),
    "N/A": saved(na_rep="N/A"),
    "integers as floats": saved(FRAME.astype({"zone": float})),
}


@pytest.fixture
def predict(run, files, tmp_path):
    def predict(text, *options, model="people.json"):
        (tmp_path / "rows").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run("predict", files / model, tmp_path / "rows", *options)

    return predict


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(predict, form):
    assert_array_equal(predict(FORMS[form]).table["prediction"], on_people("xgboost")[0].predict(FRAME))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (gzip.compress(saved().encode()), ()),
        (saved(sep="\t").encode("utf-16"), ("--encoding", "utf-16", "--delimiter", "tab")),
        (saved(FRAME.assign(note="é")).encode("cp1252"), ("--encoding", "cp1252")),
        (saved(sep=" "), ("--delimiter", " ")),
        (saved(decimal=","), ("--decimal", ",")),
    ],
    ids=["gzip", "utf-16", "cp1252", "spaces", "quoted decimal commas"],
)
def test_options_and_compression(predict, data, options):
    assert_array_equal(predict(data, *options).table["prediction"], on_people("xgboost")[0].predict(FRAME))


@pytest.mark.parametrize(
    "options",
    [
        {"header": False},
        {"header": list("vwxyz")},
        {"header": list("vwxyz"), "index": True},
        {},
        {"index": True},
        {"header": False, "sep": ";", "decimal": ","},
    ],
    ids=str,
)
@pytest.mark.parametrize("title", ["", "Measurements\n\n"])
def test_a_model_without_names_goes_by_position(predict, options, title):
    X = numbers(30) + 0.5
    result = predict(title + saved(pd.DataFrame(X), **options), model="numbers.ubj")
    assert_array_equal(result.table["prediction"], on_numbers("xgboost")[0].predict(X))


def test_an_index_beside_one_named_column_is_no_feature(run, tmp_path):
    X = numbers(30)[:, :2]
    xgboost.XGBRegressor(n_estimators=2, n_jobs=1).fit(X, X[:, 0]).save_model(tmp_path / "two.json")
    pd.DataFrame({"a": X[:, 0]}).to_csv(tmp_path / "rows")
    assert (
        "has 1 columns and the model expects 2"
        in run("predict", tmp_path / "two.json", tmp_path / "rows").refusal
    )


def test_a_first_row_that_counts_from_zero_is_refused_where_it_could_be_a_row(predict):
    text = "0,1,2,3,4\n5,6,7,8,9\n"
    assert "pass --header or --no-header" in predict(text, model="numbers.ubj").refusal
    assert len(predict(text, "--header", model="numbers.ubj").table) == 1
    assert len(predict(text, "--no-header", model="numbers.ubj").table) == 2


@pytest.mark.parametrize(
    "text",
    [saved(header=False), saved(header=False, sep=";", decimal=","), "Customers\n" + saved(header=False)],
    ids=["commas", "semicolons", "title"],
)
def test_a_named_model_takes_a_file_without_a_header_only_when_told_to(predict, text):
    assert "pass --no-header if they are in the model's order: ['age'," in predict(text).refusal
    told = predict(text, "--no-header")
    assert_array_equal(told.table["prediction"], on_people("xgboost")[0].predict(FRAME))
    assert told.err == ""


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_kept_column_is_no_feature_of_a_model_without_names(predict, form):
    frame = pd.DataFrame(numbers(9), columns=["id", *"bcde"])
    data = saved(frame) if form == "csv" else frame.to_parquet()
    refusal = predict(data, "--keep", "id", model="numbers.ubj").refusal
    assert "has 4 columns besides those kept and the model expects 5" in refusal


def test_an_unseen_category_is_announced(predict):
    assert predict(FORMS["clean"]).err == ""
    assert "'mauve', unseen in training" in predict(HEADER + "1,2,mauve,10,3\n", model="people.txt").err


@pytest.mark.parametrize("flags", [["--delimiter", ";"], ["--no-header"], ["--encoding", "cp1252"]], ids=str)
def test_an_option_for_csv_is_refused_with_parquet(predict, flags):
    assert f"{flags[0]} is for CSV, and the file is Parquet" in predict(FRAME.to_parquet(), *flags).refusal


def test_chunks_do_not_multiply_with_the_width(monkeypatch):
    monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", 1000)
    monkeypatch.setattr(csv_chunks, "NARROW", 10)

    def n_chunks(width):
        layout = Layout(delimiter=",", n_leading_lines=0, width=width)
        return len(list(csv_chunks.split_cells([], io.StringIO(("1," * (width - 1) + "1\n") * 500), layout)))

    assert n_chunks(1000) == n_chunks(10) > 5


def test_a_row_of_missing_values_is_predicted(predict):
    expected = on_people("xgboost")[1].predict(dict.fromkeys(FRAME))
    assert predict(f"id,{HEADER}7,,,,,\n,NA,,,,\n").table["prediction"].tolist() == [expected] * 2


def test_booleans_and_unusual_numbers(predict):
    text = "a,b,c,d,e\nTrue,false,+7,5.E1,.5\n\u221240,inf,-Infinity,1e400,007\n"
    expected = on_numbers("xgboost")[0].predict([[1, 0, 7, 50, 0.5], [-40, np.inf, -np.inf, np.inf, 7]])
    assert_array_equal(predict(text, model="numbers.ubj").table["prediction"], expected)


@pytest.mark.parametrize("size", [1, 97])
def test_chunks_may_end_anywhere(predict, monkeypatch, size):
    monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", size)
    frame = people(120).assign(note=['two\n"lines",\n', "bare", '"', "x"] * 30)
    text = saved(frame).replace("bare", '5" disk')
    table = predict(text, "--keep", "note").table
    assert table["note"].tolist() == frame["note"].replace("bare", '5" disk').tolist()
    assert_array_equal(table["prediction"], on_people("xgboost")[0].predict(people(120)))
    line = text.count("\n") + 1
    assert f"line {line}, column 'age'" in predict(text + "x,1,red,10,1,y\n").refusal


def test_a_decimal_mark_may_first_appear_late(predict, monkeypatch):
    monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", 50)
    text = HEADER.replace(",", ";") + "30;900;red;10;0\n" * 99 + "30;900;red;10;0,9\n"
    row = dict(zip(FRAME, [30, 900, "red", 10, 0.9], strict=True))
    assert predict(text).table["prediction"].iloc[-1] == on_people("xgboost")[1].predict(row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (HEADER.replace(",score", "") + "1,2,red,10\n", "missing column 'score'"),
        ("v,w,x,y,z\n1,2,red,10,3\n", "missing columns 'age'"),
        ("Age," + HEADER.upper() + "1,1,2,red,10,3\n", "2 columns named 'age'"),
        ("1,2,red,10\n", "has 4 columns and the model expects 5"),
        (
            HEADER + "old,2,red,10,3\n1,2,red,10,3\n",
            "line 2, column 'age' holds 'old', which is not a number",
        ),
        ("Title\n" + HEADER + "1,2,red,10,3\n\n1,x,red,10,3\n", "line 5, column 'net income' holds 'x'"),
        (HEADER + "1,2,red,10,3\n1,2,[bold]mauve,10,3\n", "line 3, column 'colour' holds '[bold]mauve'"),
        (HEADER + "1,2,red,10,3\n1,2,red\n", "line 3 should have 5 cells separated by ',', and has 3"),
        (HEADER + "1,2,5,red,10,3\n", "line 2 should have 5 cells separated by ',', and has 6"),
        (HEADER + '1,2,"red,10,3\n', "a quote is never closed"),
        (HEADER + '1,"2,5",red,10,3\n', "pass --decimal ','"),
        (HEADER + '1,"25,00.5",red,10,3\n', "which is not a number"),
        (HEADER.replace(",", ";") + "1;2.500;red;10;3\n", "line 2, column 'net income' holds '2.500', where"),
        (HEADER.replace(",", "\t") + "1\t2,500\tred\t10\t3\n", "decimals or thousands; pass --decimal"),
        (HEADER.replace(",", ";") + "1;2.500;red;10;0,5\n", "--decimal ',' for thousands"),
        ((HEADER + "1,2,é,10,3\n").encode("cp1252"), "not utf-8 text"),
        (HEADER.encode("utf-16-le"), "pass --encoding"),
        (gzip.compress(saved().encode())[:-30], "the file is damaged"),
        (b"PAR1 cut short", "the Parquet file is damaged"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_refusal_names_the_cause(predict, text, message):
    assert message in predict(text).refusal
