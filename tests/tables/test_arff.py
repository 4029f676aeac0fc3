"""ARFF through `read_table`. Weka 3.6 gives the same values where it takes the file, unless noted."""

import gzip
import os
import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import quickwood as qw
from quickwood.tables.files import arff_reader, arff_rows

HEADER = """\
% Who's who
@relation people
@attribute age integer
@attribute 'net income' real
@attribute colour {red, 'dark blue', "?"}
@attribute note string
@data
"""
ROWS = "34,1250.5,red,plain\n0,?,'dark blue','a, b'\n7,0,'?',?\n"
EXPECTED = {
    "age": [34, 0, 7],
    "net income": [1250.5, None, 0],
    "colour": ["red", "dark blue", "?"],
    "note": ["plain", "a, b", None],
}
CLEAN = HEADER + ROWS
FORMS = {
    "clean": CLEAN,
    "upper case": CLEAN.replace("@attribute", "@ATTRIBUTE").replace("@data", "@Data").replace("real", "REAL"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "comments": CLEAN.replace("\n", " % it's, {so}\n\n  %1,2,red,x\n"),
    "a long preamble": "% Source\n" * 500 + CLEAN,
    "ranges and attribute weights": CLEAN.replace("integer", "integer [0,120]").replace('"}', '"} {2}'),
    "a row beside @data": CLEAN.replace("@data\n", "@data "),
    "padding": HEADER + " 34 ,\t1250.5, red , plain\n0 , ? , 'dark blue' ,'a, b'\n7,0, '?' , ? \n",
    "white space": HEADER + "34 1250.5\tred plain\n0 ? 'dark blue' 'a, b'\n7  0 '?' ?\n",
    "trailing commas": HEADER + ROWS.replace("\n", ",\n"),
    "all quoted": HEADER + '"34",\'1250.5\',"red","plain"\n+0,NaN,"dark blue","a, b"\n7.,0e0,"?",?\n',
    "sparse": HEADER + "{0 34,1 1250.5,3 plain}\n{ 1 ?, 2 'dark blue', 3 'a, b' }\n{0 7,2 '?',3 ?}\n",
    "mixed": HEADER + "34,1250.5,red,plain\n{1 ?,2 'dark blue',3 'a, b'}\n7,0,'?',?\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "rows").write_bytes(text if isinstance(text, bytes) else text.encode())
        return qw.read_table(tmp_path / "rows", **options)

    return read


def one_column(declaration, *cells):
    return f"@relation r\n@attribute a {declaration}\n@data\n" + "".join(f"{cell}\n" for cell in cells)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_table(read, form):
    assert read(FORMS[form]).to_pydict() == EXPECTED


def test_types_come_from_the_header_even_without_rows(read):
    nominal = pa.dictionary(pa.int8(), pa.string())
    assert read(HEADER).schema.types == [pa.float64(), pa.float64(), nominal, pa.string()]
    colour = read(HEADER + "1.5,2,'?',007\n")["colour"].chunk(0)
    assert (colour.dictionary.to_pylist(), colour.indices.to_pylist()) == (["red", "dark blue", "?"], [2])


@pytest.mark.parametrize("n_values", [127, 128, 129, 33_000])
def test_any_number_of_nominal_values(read, n_values):
    text = one_column("{" + ",".join(map(str, range(n_values))) + "}", n_values - 1)
    assert read(text)["a"].to_pylist() == [str(n_values - 1)]


def test_escapes(read):
    cells = r"'it\'s'", r'"\"\\"', r"'a\nb\t\%'", r"'\101\7\400'", r"a\n", "''", "'{50%}'", "中é", "a?"
    expected = ["it's", '"\\', "a\nb\t%", "A\a 0", "a\\n", "", "{50%}", "中é", "a?"]
    assert read(one_column("string", *cells))["a"].to_pylist() == expected


@pytest.mark.parametrize(
    ("declaration", "implied"),
    [("numeric", 0), (r"{'it\'s \\',b}", "it's \\"), ("{'?',b}", "?"), ("date", datetime(1970, 1, 1))],
)
def test_what_a_sparse_row_leaves_out(read, declaration, implied):
    assert read(one_column(declaration, "{}", "{0 ?}"))["a"].to_pylist() == [implied, None]


def test_an_omitted_string_is_missing_and_not_as_in_weka_another_rows(read):
    assert read(one_column("string", "{0 first}", "{}"))["a"].to_pylist() == ["first", None]


def test_weights_are_a_last_column(read):
    table = read(one_column("numeric", "1,{2.5}", "2", "{0 3}, { 0 }", "{} {4}"))
    assert table.to_pydict() == {"a": [1, 2, 3, 0], "{weight}": [2.5, 1, 0, 4]}


@pytest.mark.parametrize(
    ("pattern", "text", "moment"),
    [
        ("", "2001-04-03T12:13:14", datetime(2001, 4, 3, 12, 13, 14)),
        ("M/d/yyyy", "1/02/1965", datetime(1965, 1, 2)),
        ("M/d/yy", "2/3/99", datetime(1999, 2, 3)),
        ("yyMMddHHmm", "0504031215", datetime(2005, 4, 3, 12, 15)),
        ('"EEE, d MMM yyyy"', "Tue, 3 APRIL 2001", datetime(2001, 4, 3)),
        ("ddMMMyyyy", "03Apr2001", datetime(2001, 4, 3)),
        ("yyyy-DDD", "2004-366", datetime(2004, 12, 31)),
        ('"h:mm a"', "12:05 AM", datetime(1970, 1, 1, 0, 5)),
        ("\"h 'o''clock' a\"", "5 o'clock pm", datetime(1970, 1, 1, 17)),
        ("kk:mm:ss.SSS", "24:00:03.5", datetime(1970, 1, 1, 0, 0, 3, 5000)),
        ('"yyyy-MM-dd HH:mmZ"', "2001-04-03 22:00-0530", datetime(2001, 4, 4, 3, 30, tzinfo=UTC)),
    ],
)
def test_dates(read, pattern, text, moment):
    assert read(one_column(f"date {pattern}", f'"{text}"', "?"))["a"].to_pylist() == [moment, None]


@pytest.mark.parametrize("size", [1, 37, 10_000])
def test_chunks_and_blocks_may_end_anywhere(read, monkeypatch, size):
    monkeypatch.setattr(arff_reader, "CHUNK_CHARACTERS", size)
    monkeypatch.setattr(arff_reader, "CHUNK_CHARACTERS_AN_ATTRIBUTE", 0)
    monkeypatch.setattr(arff_rows, "BLOCK_CELLS", 0)
    monkeypatch.setattr(arff_rows, "LEAST_BLOCK_ROWS", 3)
    forms = ["{0},1,red,x", "{{0 {0},3 x}}", "% note\n\n{0} 1 red 'a,b' {{1}}"]
    choose = random.Random(size).choice
    text = (HEADER + "".join(choose(forms).format(age) + "\n" for age in range(60))).replace("\n", "\r\n")
    assert read(text)["age"].to_pylist() == list(range(60))
    line = text.count("\n") + 1
    with pytest.raises(qw.QuickwoodError, match=f"^line {line}, column 'age'"):
        read(text + "x,1,red,x")


def test_a_sparse_file_too_large_to_fill_in_is_refused(read, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda _: 100)
    with pytest.raises(qw.QuickwoodError, match="with every cell filled in"):
        read(one_column("numeric", *["{}"] * 2000))


def test_another_encoding(read):
    data = one_column("string", "café").encode("cp1252")
    assert read(data, encoding="cp1252")["a"].to_pylist() == ["café"]
    with pytest.raises(qw.QuickwoodError, match=r"not utf-8 text .*if they are text, pass encoding="):
        read(data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,2,red\n", "line 11 should have 4 values, and has 3"),
        (CLEAN + "1,,red,x\n", "line 11 should have 4 values, and has 3 (? marks a missing one)"),
        (CLEAN + "1,2,dark blue,x\n", "line 11 should have 4 values, and has 5 (one with a space"),
        (CLEAN + "1,2,red,it's\n", "line 11 has a quote that is never closed"),
        (CLEAN + "1,NA,red,x\n", "line 11, column 'net income' holds 'NA', which is not a number"),
        (CLEAN + "1,'?',red,x\n", "line 11, column 'net income' holds '?', which is not a number"),
        (CLEAN + "1,2,Red,x\n", "line 11, column 'colour' holds 'Red', which is not among its declared"),
        (CLEAN + "1,2,red,x,{-1}\n", "line 11 has the weight '-1'"),
        (CLEAN + "1,2,red,x,{heavy}\n", "line 11 has the weight 'heavy'"),
        (CLEAN + "1,2,red,}\n", "line 11 has a brace that is out of place"),
        (CLEAN + "{0 1, 1 2\n", "line 11 starts a sparse row"),
        (CLEAN + "{0 1, 1}\n", "line 11 is a sparse row, so it should hold pairs"),
        (CLEAN + "{age 1}\n", "line 11 is a sparse row, so it should hold pairs"),
        (CLEAN + "{1 1, 1 2}\n", "line 11 is a sparse row whose indices do not ascend"),
        (CLEAN + "{4 1}\n", "line 11 has an index outside 0 to 3"),
        (CLEAN + "{-1 x}\n", "line 11 has an index outside 0 to 3"),
        (
            one_column("date M/d/yyyy", "2/30/2001"),
            "line 4, column 'a' holds '2/30/2001', which is not a date",
        ),
        (one_column("date yyyy-ww", "2001-04"), "column 'a' has the date pattern 'yyyy-ww', whose 'ww'"),
        (one_column("relational\n@attribute b real\n@end a"), "line 2, attribute 'a' is relational"),
        (one_column("b numeric"), "line 2, attribute 'a' has the type 'b'"),
        (one_column(""), "line 2 should give an attribute's name and then its type"),
        (one_column("{x,\ny}"), "line 2, attribute 'a' has no brace at the end"),
        (one_column("{very good, very bad}"), "declares 'very' twice"),
        (one_column("real\n@attribute a real"), "line 3 declares a second attribute named 'a'"),
        (CLEAN.replace("@data\n", ""), "line 7 should be @attribute or @data"),
        (HEADER.replace("@data\n", ""), "ends before its @data line"),
        ("@relation r\n@data\n", "no @attribute comes before it"),
        (gzip.compress(CLEAN.encode())[:-20], "the file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_refusal_names_the_cause(read, text, message):
    with pytest.raises(qw.QuickwoodError) as caught:
        read(text)
    assert message in str(caught.value)
