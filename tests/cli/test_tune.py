"""`tune`, saved models, and Bolt's options and reports."""

import json

import pytest

import quickwood as qw
from quickwood.cli.options import parse_size
from quickwood.tools import tune as tuning


@pytest.fixture(autouse=True)
def _in_files(files, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.setattr(
        tuning, "_time", lambda model, _: 1 - 0.5 * ("cluster_threshold=4," in str(model.plan))
    )


def test_the_winner_is_saved_and_every_command_takes_the_file(run, tmp_path):
    saved = tmp_path / "model.qwf"
    options = "--batch-size", 8, "--cores", 1, "--cache-size", "2M", "-o", saved, "--json"
    report = json.loads(run("tune", "people.json", "people.csv", *options).out)
    assert (report["batch_size"], report["cores"], report["cache_bytes"]) == (8, 1, 2**21)
    assert report["winner"]["options"]["engine"]["cluster_threshold"] == 4
    assert json.loads(run("inspect", saved, "--json").out)["plan"] == report["plan"]
    assert run("predict", saved, "people.csv").out == run("predict", "people.json", "people.csv").out != ""
    assert run("bench", saved, "--rows", 5, "--seconds", 0).status == 0
    checked = run("check", saved, "people.csv")
    assert (checked.status, "no source library" in checked.err) == (0, True)
    assert "Winner: bolt, threshold 4" in run("tune", saved, "people.csv", "-o", saved).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--cache-size", "big"), "--cache-size must be"),
        (("--table-parts", 2), "need --engine bolt"),
        (("--engine", "bolt", "--table-parts", 0), "--table-parts must be"),
        (("--seconds", 0), "--seconds must be"),
        (("-o", "people.json"), "is an input"),
        (("-o", "absent/model.qwf"), "cannot save"),
    ],
)
def test_bad_options_are_named(run, options, message):
    assert message in run("tune", "people.json", "people.csv", *options).refusal


def test_sizes():
    assert [parse_size(text, "--size") for text in ("4096", "512k", "1.5MiB", "1GB")] == [
        4096,
        2**19,
        3 * 2**19,
        2**30,
    ]


def test_check_runs_bolt(run):
    report = json.loads(run("check", "people.json", "people.csv", "--json").out)
    assert report["agrees"]
    assert "bolt" in {result["engine"] for result in report["results"]}


def test_inspect_shows_what_bolt_saves(run):
    options = "--engine", "bolt", "--cluster-threshold", 3, "--dictionary-parts", 2
    report = json.loads(run("inspect", "people.json", *options, "--json").out)
    assert report["plan"] == str(qw.compile("people.json", engine=qw.Bolt(3, 2)).plan)
    bolt, total = report["bolt"], report["bolt"]["bytes"]["total"]
    assert bolt["n_entries"] < bolt["n_paths"] == report["n_leaves"]
    assert total["compact"] < min(total["plain"], report["capacity"]["calls"][0]["blob_bytes"])
    assert "entry ids" in run("inspect", "people.json", *options).out


def test_inspect_plans_capacity(run):
    options = "--cores", 4, "--cache-size", "1K"
    report = json.loads(run("inspect", "people.json", *options, "--json").out)
    one, many = report["capacity"]["calls"]
    assert report["bolt"] is None
    assert one["share_in_cache"] == {"L1": 1024 / one["working_set_bytes"]}
    assert {it["speed"] for it in one["estimated_speed_by_cores"]} == {1}
    assert many["estimated_speed_by_cache"][-1]["speed"] > 1
    assert "estimates, not measurements" in run("inspect", "people.json", *options).out
