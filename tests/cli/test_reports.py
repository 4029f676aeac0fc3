import json
import sys

import pandas as pd
import pytest
import xgboost

import quickwood as qw
from quickwood.tools.bench import N_ROUNDS, best_times
from tests.tables.trained import COLOURS, NAMES, ZONES, people


def test_inspect_as_json(run, files):
    report = json.loads(run("inspect", files / "people.json", "--json").out)
    assert report["origin"].startswith("XGBoost")
    assert (report["n_trees"], report["max_depth"], report["link"]) == (12, 4, "identity")
    assert [feature["name"] for feature in report["features"]] == NAMES
    assert [feature["categories"] for feature in report["features"]] == [None, None, COLOURS, ZONES, None]
    assert (
        sum(feature["n_splits"] for feature in report["features"]) == report["n_nodes"] - report["n_leaves"]
    )
    assert report["plan"] == str(qw.compile(files / "people.json").plan)


def test_inspect_prints_names_as_text(run, tmp_path):
    frame = pd.DataFrame({":smile:": pd.Categorical(["[bold]a", "[/x]", "\x1b[2Jb"] * 9)})
    source = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, enable_categorical=True)
    source.fit(frame, [0, 1, 1] * 9).save_model(tmp_path / "model.ubj")
    out = run("inspect", tmp_path / "model.ubj").out
    for text in (":smile:", "[bold]a", "[/x]", "\\x1b[2Jb", "sigmoid", "binary:logistic", "0, 1"):
        assert text in out


def test_a_warning_is_one_line(run, files, tmp_path):
    people(3).assign(colour="mauve").to_csv(tmp_path / "rows.csv", index=False)
    (line,) = run("predict", files / "people.txt", tmp_path / "rows.csv").err.splitlines()
    assert line == "warning: column 'colour' holds 'mauve', unseen in training, so it counts as missing"


@pytest.mark.parametrize("model", ["people.json", "people.txt"])
@pytest.mark.parametrize("data", [[], ["people.csv"]])
def test_bench_reports_both_contenders(run, files, monkeypatch, model, data):
    monkeypatch.chdir(files)
    report = json.loads(run("bench", model, *data, "--rows", 60, "--seconds", 0, "--json").out)
    ours, theirs = report["results"]
    assert (ours["name"], report["n_rows"], report["threads"]) == ("quickwood", 60, 1)
    assert theirs["name"].startswith(("XGBoost", "LightGBM"))
    assert report["one_row_speedup"] == theirs["one_row_seconds"] / ours["one_row_seconds"]


def test_bench_runs_alone_without_the_library(run, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    result = run("bench", files / "people.json", "--rows", 5, "--seconds", 0)
    assert result.status == 0
    assert "quickwood" in result.out
    assert "speed-up" not in result.out
    assert "pip install xgboost" in result.err


def test_contenders_take_turns():
    calls = []
    best_times({name: (calls.append, [name]) for name in "ab"}, 0)
    assert calls == ["a", "b"] * (1 + N_ROUNDS)


def test_help_and_version(run):
    for command in ("predict", "check", "inspect", "bench"):
        assert command in run().out
        assert "--trust-pickle" in run(command, "--help").out
    assert run("--version").out.startswith("quickwood 0.")
    assert "guess" in run("guess").refusal
