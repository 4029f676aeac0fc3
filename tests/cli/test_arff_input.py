"""ARFF in the commands that have a model."""

import gzip
import json
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

from quickwood.tables.files import arff_reader
from tests.tables.arff_text import as_arff
from tests.tables.trained import on_numbers, on_people, people

FRAME = people(50, seed=7)


@pytest.fixture
def command(run, files, tmp_path):
    def command(name, text, *options, model="people.json"):
        (tmp_path / "rows").write_text(text)
        return run(name, files / model, tmp_path / "rows", *options)

    return command


@pytest.mark.parametrize(("library", "model"), [("xgboost", "people.json"), ("lightgbm", "people.txt")])
@pytest.mark.parametrize("zone", ["category", float])
def test_columns_and_values_go_by_name(command, monkeypatch, library, model, zone):
    monkeypatch.setattr(arff_reader, "CHUNK_CHARACTERS", 500)
    monkeypatch.setattr(arff_reader, "CHUNK_CHARACTERS_AN_ATTRIBUTE", 0)
    frame = FRAME.astype({"zone": zone}).assign(id=[f"r{row}" for row in range(50)]).iloc[:, ::-1]
    table = command("predict", as_arff(frame), "--keep", "id", model=model).table
    assert_array_equal(table["prediction"], on_people(library)[0].predict(FRAME))
    assert table["id"].tolist() == frame["id"].tolist()


def test_a_model_of_numbers_reads_nominal_names_as_numbers(command):
    header = "".join(f"@attribute {name} {{2,-1}}\n" for name in "abcde")
    result = command("predict", f"@relation r\n{header}@data\n{{0 -1,3 ?}},{{5}}\n", model="numbers.ubj")
    assert_array_equal(result.table["prediction"], on_numbers("xgboost")[0].predict([[-1, 2, 2, None, 2]]))


def test_check_and_bench_read_it(command):
    assert command("check", as_arff(FRAME), "--engine", "walk").status == 0
    assert (
        json.loads(command("bench", as_arff(FRAME), "--seconds", 0, "--rows", 9, "--json").out)["n_rows"] == 9
    )


def test_a_refusal_names_the_line_or_the_column(command):
    text = as_arff(FRAME.assign(colour="mauve"))
    assert "line 8, column 'colour' holds 'mauve'" in command("predict", text).refusal
    assert "line 58 should have 5 values" in command("predict", as_arff(FRAME) + "1,2\n").refusal
    dated = as_arff(FRAME).replace("'age' numeric", "'age' date")
    assert "column 'age' holds dates" in command("predict", dated).refusal


def test_gzip_on_standard_input_imports_nothing_of_training(files):
    script = (
        "import sys; from quickwood.cli import main\n"
        "assert main(sys.argv[1:]) == 0 and not {'sklearn', 'quickwood.train'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "predict", files / "people.json", "-"]
    printed = subprocess.check_output(command, input=gzip.compress(as_arff(FRAME).encode()))
    assert list(map(float, printed.split()[1:])) == on_people("xgboost")[0].predict(FRAME).tolist()
