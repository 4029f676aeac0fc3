"""An empty row between records keeps its place, so that each result lands beside its own row."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.tables.files import csv_chunks
from tests.tables.trained import on_people, people, regressor

FRAME = people(70, seed=3).assign(note="two\nlines")
GAPS = {0: [",,,,,"], 1: [",,,,,", "", ",", '"",""', "  "], 66: [" , ,,,,"] * 9, 70: [",,,,,", ""]}
PLACES = np.arange(70) + np.repeat([0, 3, 12], [1, 65, 4])


@pytest.fixture(params=[("\n", 2**21), ("\r\n", 7), ("\r", 7)], ids=str)
def data(request, tmp_path, monkeypatch):
    ending, size = request.param
    monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", size)
    lines = [FRAME[:0].to_csv(index=False)]
    for row in range(71):
        lines += [f"{gap}\n" for gap in GAPS.get(row, ())]
        lines.append(FRAME[row : row + 1].to_csv(index=False, header=False))
    (tmp_path / "rows.csv").write_bytes("".join(lines).replace("\n", ending).encode())
    return tmp_path / "rows.csv"


def spread(values):
    return pd.Series(np.asarray(values, float), PLACES).reindex(range(82))


def test_predict_and_read_table(run, files, data):
    expected = spread(on_people("xgboost")[0].predict(people(70, seed=3)))
    result = run("predict", files / "people.json", data)
    assert_array_equal(result.table["prediction"], expected)
    assert result.err == ""
    run("predict", files / "people.json", data, "--keep", "age", "-o", out := data.with_name("out.parquet"))
    assert_array_equal(pd.read_parquet(out).astype(float), np.column_stack([spread(FRAME["age"]), expected]))
    assert_array_equal(qw.read_table(data)["age"], spread(FRAME["age"]))


@pytest.mark.parametrize("data", [("\n", 200)], indirect=True)
def test_explain(run, files, data):
    command, found = ("explain", files / "people.json", data), on_people("xgboost")[1].explain(FRAME)
    assert_array_equal(run(*command, "-o", "-").table["shap_age"], spread(found.values[:, 0]))
    assert run(*command).out.splitlines()[1:4] == ["row 2: empty", "row 3: empty", "row 4: empty"]
    entries = json.loads(run(*command, "--json").out)
    assert [entry["row"] - 1 for entry in entries if entry["reasons"]] == PLACES.tolist()
    assert json.loads(run(*command, "--json", "--row", 79).out) == [entries[78]]
    assert "--row 78 is an empty row" in run(*command, "--row", 78).refusal


@pytest.mark.parametrize("data", [("\n", 200)], indirect=True)
def test_train_leaves_them_out(run, data):
    report = json.loads(run("train", data, "--drop", "note", "--trees", 2, "--folds", 0, "--json").out)
    assert (report["n_rows"], report["n_unlabelled_rows"]) == (70, 0)


@pytest.mark.parametrize("gap", ["", '""'])
def test_a_file_of_one_column(run, tmp_path, gap):
    frame = people(60)[["age"]]
    source = regressor("forest").fit(frame, frame["age"])
    qw.compile(source).save(tmp_path / "m.qwf")
    (tmp_path / "rows.csv").write_text(f"age\n\n20\n{gap}\n80\n\n")
    first, last = source.predict(pd.DataFrame({"age": [20, 80]}))
    out = run("predict", tmp_path / "m.qwf", tmp_path / "rows.csv", "--engine", "walk").out
    assert_array_equal(pd.read_csv(io.StringIO(out))["prediction"], [first, np.nan, last])
    assert qw.read_table(tmp_path / "rows.csv")["age"].to_pylist() == [20, None, 80]
