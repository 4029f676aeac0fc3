"""The commands that report on a model take a cascade as they take a forest."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import quickwood as qw
from quickwood.cli import main
from tests.cascades import N_COLUMNS, random_layers, rows_for
from tests.tables.trained import people

pytestmark = pytest.mark.extended

LAYERS = "mixed, binary"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, layers = tmp_path_factory.mktemp("cascade"), random_layers(LAYERS)
    qw.compile(qw.Cascade(layers)).save(folder / "deep.qwf")
    rows = pd.DataFrame(rows_for(layers, 40, np.float32), columns=list("abcdefg"))
    rows.to_parquet(folder / "rows.parquet")
    return folder


def report_of(result):
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_inspect_adds_up_the_forests(run, folder):
    forests = [forest for layer in random_layers(LAYERS) for forest in layer]
    report = report_of(run("inspect", folder / "deep.qwf", "--json"))
    assert report["origin"] == "a cascade of 2 + 1 + 2 + 2 forests"
    assert report["n_nodes"] == sum(forest.trees.n_nodes for forest in forests)
    tested = np.concatenate(
        [it.encoding.feature_column[it.trees.feature[~it.trees.is_leaf]] for it in forests]
    )
    assert [it["n_splits"] for it in report["features"]] == np.bincount(tested)[:N_COLUMNS].tolist()
    assert "layers[3][1]" in run("inspect", folder / "deep.qwf").out


def test_the_page_draws_a_tree_of_any_forest(run, folder, tmp_path):
    last = sum(forest.n_trees for layer in random_layers(LAYERS) for forest in layer) - 1
    assert run("inspect", folder / "deep.qwf", "--html", tmp_path / "page.html", "--tree", last).status == 0
    assert f"Tree {last}, of layers[3][1]" in (tmp_path / "page.html").read_text()


def test_check_probes_the_first_layer(run, folder):
    report = report_of(
        run("check", folder / "deep.qwf", folder / "rows.parquet", "--engine", "walk", "--json")
    )
    n_splits = sum(int((~forest.trees.is_leaf).sum()) for forest in random_layers(LAYERS)[0])
    assert report["agrees"]
    assert [it["n_rows"] for it in report["results"]] == [40, 2 * 7 * n_splits]


def test_bench_times_a_pickled_cascade_alone(run, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(qw.Cascade(random_layers("one layer"))))
    options = "--trust-pickle", "--rows", 8, "--seconds", 0, "--json"
    (result,) = report_of(run("bench", tmp_path / "model", *options))["results"]
    assert result["name"] == "quickwood"
    cpu, _, fpga = report_of(run("bench", tmp_path / "model", "--compare", *options))["devices"]
    assert cpu["rows_a_second"]["basis"] == "measured"
    assert "single forest" in fpga["note"]


def test_a_trained_deep_forest_with_categories_is_tuned_and_keeps_its_answers(run, tmp_path):
    table = people(120, seed=3)
    table.assign(label=np.arange(120) % 2).to_csv(data := tmp_path / "people.csv", index=False)
    saved, tuned = tmp_path / "deep.qwf", tmp_path / "tuned.qwf"
    assert main(["train", str(data), "--kind", "deep", "--trees", "3", "--folds", "0", "-o", str(saved)]) == 0
    assert report_of(run("tune", saved, data, "--batch-size", 4, "--seconds", 0.2, "-o", tuned, "--json"))
    assert run("predict", tuned, data).table.equals(run("predict", saved, data).table)
    assert report_of(run("check", saved, data, "--engine", "walk", "--json"))["agrees"]
    assert report_of(run("bench", saved, "--rows", 8, "--seconds", 0, "--json"))["n_rows"] == 8
