"""The commands on whole models and their .qwf files, from raw rows in each kind of file."""

import json

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.cluster.cases import at_narrow_edges
from tests.model.pipeline.random_pipelines import NUMBERS, TEXTS, TRAINING
from tests.tools.whole_models import whole

ROWS = TRAINING[:40]
READ = ROWS[[*NUMBERS, "rooms", *TEXTS]]  # No step reads the others.


def write_files(folder, rows=READ):
    rows.to_csv(folder / "rows.csv", index=False)
    rows.to_parquet(folder / "rows.parquet")
    header = "".join(f"@attribute {name} {'string' if name in TEXTS else 'numeric'}\n" for name in rows)
    body = rows.to_csv(index=False, header=False, na_rep="?")
    (folder / "rows.arff").write_text(f"@relation rows\n{header}@data\n{body}", "utf-8")
    return [folder / f"rows.{kind}" for kind in ("csv", "parquet", "arff")]


@pytest.mark.parametrize(
    "name", ["pipeline", *(pytest.param(it, marks=pytest.mark.extended) for it in ("isotonic", "blend"))]
)
def test_a_saved_model_predicts_from_the_columns_that_it_reads(name, run, tmp_path):
    source, saved = whole(name)[0], tmp_path / "model.qwf"
    joblib.dump(source, tmp_path / "model")
    assert run("compile", tmp_path / "model", "--trust-pickle", "--engine", "walk", "-o", saved).status == 0
    members = getattr(source, "models", [source])
    expected = np.average([it.predict_proba(ROWS) for it in members], 0, getattr(source, "weights", None))
    for data in write_files(tmp_path):
        assert_allclose(run("predict", saved, data).table["proba_1"], expected[:, 1], atol=1e-5)


@pytest.mark.extended
def test_the_tools_take_a_stored_pipeline_and_its_saved_form(run, tmp_path):
    joblib.dump(whole("pipeline")[0], model := tmp_path / "model")
    options, saved = ("--trust-pickle", "--engine", "walk"), tmp_path / "tuned.qwf"
    assert run("tune", model, *options, "--batch-size", 2, "--seconds", 0.1, "-o", saved).status == 0
    for data in write_files(tmp_path):
        assert json.loads(run("check", model, data, *options, "--json").out)["source"].endswith("'s Pipeline")
        timed = run("bench", model, data, *options, "--rows", 2, "--seconds", 0, "--json")
        assert len(json.loads(timed.out)["results"]) == 2
    assert json.loads(run("check", saved, data, *options, "--json").out)["agrees"]
    assert run("inspect", saved, "--html", tmp_path / "page.html").status == 0


@pytest.mark.extended
@pytest.mark.parametrize("name", ["bare and encoded", "sigmoid"])
def test_a_files_text_reaches_a_bare_member_as_categories(name, run, tmp_path):
    source, rows = whole(name)
    joblib.dump(source, tmp_path / "model")
    rows[:40].to_csv(tmp_path / "rows.csv", index=False)
    checked = run("check", tmp_path / "model", tmp_path / "rows.csv", "--trust-pickle", "--engine", "walk")
    assert (checked.status, checked.err) == (0, "")


def test_unseen_categories_can_be_refused(run, tmp_path):
    joblib.dump(whole("pipeline")[0], model := tmp_path / "model")
    data = write_files(tmp_path, READ.assign(trade="new"))[0]
    refused = run("predict", model, data, "--trust-pickle", "--engine", "walk", "--unseen", "error")
    assert "line 2, column 'trade' holds 'new'" in refused.refusal
    assert "--unseen must be" in run("predict", model, data, "--unseen", "skip").refusal


@pytest.mark.extended
@pytest.mark.parametrize("wide", [None, "dropped"])
def test_a_parquet_file_gives_the_steps_its_own_precision(run, tmp_path, wide):
    source, table, results = at_narrow_edges(wide)
    joblib.dump(source, tmp_path / "model")
    table.to_parquet(tmp_path / "rows")
    found = run("predict", tmp_path / "model", tmp_path / "rows", "--trust-pickle").table
    np.testing.assert_array_equal(found.prediction.astype(np.float32), results["prediction"])
