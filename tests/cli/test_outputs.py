"""No command replaces an input or a file of another kind, and each replaces its own earlier output."""

import json
import shutil

import joblib
import pytest

from tests.tables.trained import COLOURS, on_numbers, people

COMMANDS = {
    "predict": "predict people.json people.csv -o",
    "explain": "explain people.json people.csv -o",
    "compile": "compile people.json -o",
    "tune": "tune people.json people.csv --seconds 0.01 --batch-size 1 --engine walk -o",
    "train": "train people.csv --trees 2 --folds 0 --threads 1 -o",
    "inspect": "inspect people.json --html",
    "export": "export numbers.ubj --to c -o",
}


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_of_another_kind_is_not_replaced(run, folder, command):
    joblib.dump(on_numbers("forest")[0], "forest.joblib.gz")
    people(3).to_parquet("other.parquet")
    people(3).to_csv("other.csv.gz")
    (folder / "stacked.json").write_text('{"names":["a","prediction","b"]}')
    (folder / "one row.csv").write_text("5.1,3.5,1.4,0.2\n")
    (folder / "annotated.csv").write_text("id,prediction,note\n7,0.5,call back\n")
    (folder / "note.txt").write_text("one line")
    for name in ("link.csv", "link.qwf", "link.html"):
        (folder / name).symlink_to("people.txt")
    before = contents(folder)
    for path in before:
        message = run(*COMMANDS[command].split(), path).refusal
        assert any(cause in message for cause in ("is not replaced", "is an input", "is a file")), message
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((command, "out") for command in COMMANDS),
        *((command, name) for command in ("predict", "explain") for name in ("out.csv.gz", "out.parquet")),
    ],
)
def test_a_command_replaces_its_own_output(run, folder, command, name):
    if command != "export":
        (folder / name).touch()  # As mktemp leaves it.
    for _ in range(2):
        assert run(*COMMANDS[command].split(), name).status == 0


def test_results_and_models_do_not_replace_each_other(run, folder):
    assert run(*COMMANDS["compile"].split(), "model").status == 0
    assert run(*COMMANDS["predict"].split(), "results").status == 0
    assert "not a table of results" in run(*COMMANDS["predict"].split(), "model").refusal
    assert "not a .qwf file" in run(*COMMANDS["compile"].split(), "results").refusal


def test_an_input_is_not_replaced_however_it_is_reached(run, folder, monkeypatch):
    people(5).assign(prediction=1).to_csv("scored.csv", index=False)
    (folder / "hard.csv").hardlink_to("scored.csv")
    (folder / "soft.svg").symlink_to("scored.csv")
    before = contents(folder)
    with (folder / "scored.csv").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        for arguments in (
            "predict people.json - -o scored.csv",
            "train - -o scored.csv",
            "predict people.json scored.csv -o hard.csv",
            "explain people.json people.csv --background scored.csv -o hard.csv",
            "explain people.json scored.csv --plot soft.svg",
        ):
            assert "is an input of this command" in run(*arguments.split()).refusal
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("command", "name"), [("predict", "c.csv"), ("compile", "c.qwf"), ("inspect", "c.html")]
)
def test_the_file_of_categories_is_an_input(run, folder, command, name):
    (folder / name).write_text(json.dumps({"colour": COLOURS}))
    assert "is an input" in run(*COMMANDS[command].split(), name, "--categories", name).refusal


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("explain people.json people.csv --top 2 --plot p.png", "--top does not change a plot"),
        ("explain people.json people.csv --top 2 --interactions -o v.csv", "leave one out"),
        ("explain people.json people.csv --keep age --plot p.png", "no place for --keep"),
        ("inspect people.json --tree 0", "--tree needs --html"),
        ("inspect people.json --html p.html --cores 2", "no capacity plan"),
        ("tune people.json people.csv --engine walk --cache-size 2M", "leaves Bolt out"),
        ("export numbers.ubj --to verilog --decimal , -o out", "--decimal needs --data"),
        ("export people.json --to c -o out", "--categories codes"),
        ("export people.json --to verilog -o out", "--categories codes"),
    ],
)
def test_a_flag_that_cannot_act_is_refused(run, folder, arguments, cause):
    before = contents(folder)
    assert cause in run(*arguments.split()).refusal
    assert contents(folder) == before
