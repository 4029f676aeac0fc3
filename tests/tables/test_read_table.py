"""CSV and Parquet with no model to give names and types."""

import csv
import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quickwood as qw
from quickwood.tables.files import csv_chunks

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EXPECTED = {
    "id": ["007", "012", "113"],
    "age": [34, None, -5],
    "Na": [12.5, 80.0, None],
    "colour": ["dark blue", None, "none"],
    "member": ["yes", "no", "yes"],
}
FRAME = pd.DataFrame(EXPECTED).astype({"age": "Int64"})


def saved(**options):
    return FRAME.to_csv(index=False, **options)


FORMS = {
    "clean": saved(),
    "semicolons and decimal commas": saved(sep=";", decimal=","),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "byte-order mark": "\ufeff" + saved(),
    "CRLF": saved(lineterminator="\r\n"),
    "title": "Customers, by age\nExported,2024\n\n" + saved(),
    "padded title": "sep=;\nExported;2024;;;\n" + saved(sep=";", decimal=","),
    "title like an ARFF comment": "% of customers\n" + saved(),
    "padded cells": saved().replace(",", " , "),
    "padded quotes": saved(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing separators": saved().replace("\n", ",\n"),
    "trailing separators on rows": saved().replace("\n", ",\n").replace(",\n", "\n", 1),
    "question marks": saved(na_rep="?"),
    "NA": saved(na_rep="NA"),
    "n/a": saved(na_rep="n/a"),
    "gzip": gzip.compress(saved().encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "rows").write_bytes(text if isinstance(text, bytes) else text.encode())
        return qw.read_table(str(tmp_path / "rows"), **options)

    return read


def column_of(cells):
    return "key,x\n" + "".join(f"k,{cell}\n" for cell in cells)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_table(read, form):
    assert read(FORMS[form]).equals(pa.table(EXPECTED))


def test_a_tab_may_be_named(read):
    assert read(FORMS["tabs"], delimiter="tab").equals(pa.table(EXPECTED))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "+2", "\u22123", "0", "None"], [1, 2, -3, 0, None]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["1" * 20, "1"], ["1" * 20, "1"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["1.0", "2e3", "inf", "nan"], [1.0, 2000.0, float("inf"), None]),
        (['"1,234,567"', '"1,250"', "1 000", "7"], [1234567, 1250, 1000, 7]),
        (['"1,250"', "1\u00a0250.5"], [1250, 1250.5]),
        (["1.250", '"6.418,5"'], [1250, 6418.5]),
        (["0.5", "NaN"], [0.5, None]),
        (["TRUE", "false", ""], [True, False, None]),
        (["t", "f", "Na"], ["t", "f", "Na"]),
        (["2", "3", "4", "5more"], ["2", "3", "4", "5more"]),
        (["none", "none"], ["none", "none"]),
        (["2024-01-15", "2024-01-16"], ["2024-01-15", "2024-01-16"]),
    ],
    ids=str,
)
def test_types(read, cells, expected):
    assert read(column_of(cells))["x"].equals(pa.chunked_array([expected]))


@pytest.mark.parametrize(("last", "expected"), [("1.6", [1.0, 1.6]), ("007", ["1", "007"])])
def test_the_last_cell_decides_as_much_as_the_first(read, monkeypatch, last, expected):
    monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", 64)
    cells = read(column_of(["1"] * 300 + [last]))["x"].to_pylist()
    assert [cells[0], cells[-1]] == expected


@pytest.mark.parametrize("stray", ["#DIV/0!", '"12,50.5"', '"2,5"'])
def test_numbers_with_a_stray_cell_stay_text_and_say_where(read, stray):
    with pytest.warns(UserWarning, match="line 202, column 'x' holds .* read as text"):
        assert read(column_of(["1.5"] * 200 + [stray]))["x"][0].as_py() == "1.5"


def test_a_decimal_mark_is_learnt_only_from_columns_of_numbers(read):
    assert read("release;x\n1.2;0,5\nbeta;1,5\nalpha;2\n")["x"].to_pylist() == [0.5, 1.5, 2]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("outlook,play\nsunny,no\nrain,yes\n", ["outlook", "play"]),
        ("0,1,label\n0.5,1.5,2\n", ["0", "1", "label"]),
        ("0,1,2\n0.5,1.5,2\n", ["0", "1", "2"]),
        ("land,2019,2020,2021\nPeru,1,2,4\n", ["land", "2019", "2020", "2021"]),
        ("% change,b\n1,2\n", ["% change", "b"]),
        (",a\n0,1.5\n", ["", "a"]),
        ("x\n1\n2\n", ["x"]),
        ("a,b\n", ["a", "b"]),
        ("tags,n\na|b,1\nc|d,2\n", ["tags", "n"]),
    ],
)
def test_a_header_is_recognised(read, text, names):
    assert read(text).column_names == names


@pytest.mark.parametrize(
    "text", ["5.1,3,setosa\n4,2,iris\n6,1,iris\n", "y,n,a\nn,n,b\ny,y,a\n", "1,,\n1,2,3\n4,5,6\n"]
)
def test_a_file_without_a_header_keeps_its_first_row(read, text):
    with pytest.warns(UserWarning, match="line . is taken as a row.* pass header=True"):
        table = read(text)
    assert (table.column_names, len(table)) == (["column_1", "column_2", "column_3"], 3)
    assert read(text, header=False).equals(table)


def test_a_last_row_that_is_only_called_total_is_kept(read):
    with pytest.warns(UserWarning, match="line 4 starts with 'Total'"):
        assert read("firm,cost\nShell,1\nBP,2\nTotal,7\n")["cost"].to_pylist() == [1, 2, 7]


def test_keywords_override(read):
    text = "1 2\né 2.500\n".encode("cp1252")
    assert read(text, delimiter=" ", header=True, encoding="cp1252").to_pydict() == {"1": ["é"], "2": [2.5]}
    assert read("a;b\n1;2,500\n", decimal=",")["b"].to_pylist() == [2.5]


def test_parquet_is_read_as_it_is(tmp_path):
    table = pa.table(EXPECTED | {"kind": pa.array(list("aba")).dictionary_encode()})
    pq.write_table(table, tmp_path / "rows")
    assert qw.read_table(tmp_path / "rows").equals(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("\n \n", "the file is empty"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 should have 2 cells"),
        ("a,b,c\n1,2,3,4\n5,6,7,8\n", "line 2 should have 3 cells"),
        ("a;b\n1;2.500\n", "line 2, column 'b' holds '2.500', where .* pass decimal="),
        ('a,b\n1.5,"2,500"\n', "line 2, column 'b' holds '2,500', where .* pass decimal=','"),
        ("0,1,2\n1,0,2\n", "line 1 .* may be a header or a row; pass header=True or header=False"),
        ("Peru,2019,2020,2021\nChad,1990,2001,2020\n", "may be a header or a row"),
        ("400,410,class\n" + "0.1,0.2,a\n0.3,0.1,b\n" * 3, "may be a header or a row"),
        ("sunny,hot,no\nrain,mild,yes\nsunny,cool,yes\n", "may be a header or a row"),
        ("item,cost\na,1\nb,2\nTotal,3\n", "line 4 starts with 'Total' and adds up the rows above"),
        (b"PAR1 cut short", "the Parquet file is damaged"),
    ],
)
def test_a_refusal_names_the_cause(read, text, message):
    with pytest.raises(qw.QuickwoodError, match=message):
        read(text)
