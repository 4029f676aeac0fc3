import json
import sys
from dataclasses import replace

import joblib
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble

import quickwood as qw
from quickwood.forest import Rows, reference
from quickwood.forest.probes import N_PROBES, random_rows, threshold_rows
from quickwood.model import forest_of, importing
from tests.tables.trained import LIBRARIES, numbers, on_numbers, on_people

X = numbers(300)
ESTIMATORS = {
    "xgboost classifier": (xgboost.XGBClassifier(n_estimators=4, n_jobs=1), X[:, 0] // 34),
    "lightgbm rf": (
        lightgbm.LGBMClassifier(
            boosting_type="rf", n_estimators=4, subsample=0.7, subsample_freq=1, n_jobs=1, verbose=-1
        ),
        np.where(X[:, 0] > 50, "yes", "no"),
    ),
    "forest": (ensemble.RandomForestClassifier(3, max_depth=4), X[:, :2] // 34),
    "boosting": (ensemble.GradientBoostingClassifier(n_estimators=4), X[:, 0] > X[:, 1]),
    "poisson": (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4), X[:, 0]),
}


def agreement(result):
    assert result.status == 0, result.err
    report = json.loads(result.out)
    assert report["agrees"]
    return {(it["engine"], it["rows"]): it["n_rows"] for it in report["results"]}


@pytest.mark.parametrize("model", ["people.json", "people.txt"])
def test_a_model_file_agrees_on_each_engine(run, files, model):
    counts = agreement(run("check", files / model, files / "people.csv", "--json"))
    assert counts["bitslice", "data"] == counts["walk", "data"] == 50
    assert counts["bitslice", "thresholds"] == counts["walk", "thresholds"] > 1000
    assert "bit for bit" in run("check", files / model, files / "people.csv").out


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_agrees(run, files, tmp_path, name):
    estimator, target = ESTIMATORS[name]
    joblib.dump(estimator.fit(X, target), tmp_path / "model")
    options = "--trust-pickle", "--json", "--engine", "walk"
    assert agreement(run("check", tmp_path / "model", files / "numbers.csv", *options))["walk", "data"] == 50


@pytest.mark.parametrize("library", LIBRARIES)
def test_options_reach_the_library_too(run, files, tmp_path, library):
    joblib.dump(on_people(library)[0], tmp_path / "model")
    options = "--trust-pickle", "--json", "--engine", "walk", "--rounds", 5, "--missing", 30
    assert len(agreement(run("check", tmp_path / "model", files / "people.csv", *options))) == 2


def with_fault(monkeypatch, change):
    sound = importing.import_forest

    def faulty(source, **options):
        forest = sound(source, **options)
        return forest if forest is source else change(forest)

    monkeypatch.setattr(importing, "import_forest", faulty)


def test_one_threshold_off_by_one_float_fails_though_the_data_agrees(run, files, monkeypatch):
    def nudge(forest):
        trees = forest.trees
        deepest = max(np.flatnonzero(~trees.is_leaf & (trees.category_set < 0)), key=trees.depth.__getitem__)
        threshold = trees.threshold.copy()
        threshold[deepest] = np.nextafter(threshold[deepest], -np.inf)
        return replace(forest, trees=replace(trees, threshold=threshold))

    with_fault(monkeypatch, nudge)
    result = run("check", files / "people.txt", files / "people.csv", "--json")
    report = json.loads(result.out)
    assert (result.status, report["agrees"]) == (1, False)
    assert {it["rows"] for it in report["results"] if it["n_different_scores"]} == {"thresholds"}
    assert "differs from LightGBM" in result.err


def test_a_wrong_link_fails_and_names_the_line(run, files, monkeypatch):
    with_fault(monkeypatch, lambda forest: replace(forest, link=replace(forest.link, scale=1.001)))
    result = run("check", files / "people.json", files / "people.csv", "--engine", "walk")
    assert result.status == 1
    assert result.err.endswith("for line 2\n")
    assert "bit for bit" not in result.out


def test_a_library_that_is_not_installed_is_named(run, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert "pip install xgboost" in run("check", files / "people.json", files / "people.csv").refusal


def test_a_file_without_rows_proves_nothing(run, files, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b,c,d,e\n")
    assert "no rows to check" in run("check", files / "numbers.ubj", tmp_path / "rows.csv").refusal


@pytest.mark.parametrize("library", [*LIBRARIES, "forest"])
def test_rows_at_a_split_leave_it_by_both_sides(library):
    forest = forest_of(qw.compile((on_numbers if library == "forest" else on_people)(library)[0]))
    trees, random = forest.trees, np.random.default_rng(0)
    splits = np.flatnonzero(~trees.is_leaf)
    rows = threshold_rows(forest, splits, random_rows(forest, len(splits), random), random)
    leaves = reference.find_leaves(trees, reference.encode(forest, rows, Rows.of_array(rows)))
    reached = np.flatnonzero(trees.is_leaf)[leaves].reshape(len(splits), N_PROBES, -1)
    # Each leaf has a parent, so rows that take both sides of every split reach nearly every leaf.
    assert (
        len(np.unique(reached[np.arange(len(splits)), :, trees.tree_of_node[splits]])) > 0.95 * trees.n_leaves
    )
