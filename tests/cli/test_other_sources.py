"""Every command on pipelines, and on the models of each further library."""

import json

import catboost as cb
import conifer
import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import ydf
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from tests.model.pipeline.fitted import FOREST, PIPELINES, TARGET, TRAINING, fitted, table

pytestmark = pytest.mark.extended

ROWS = table(40, seed=1)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
NUMBERS = ["age", "grade"]


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_predicts_from_files(name, run, tmp_path):
    skops.io.dump(fitted(name), model := tmp_path / "model.skops")
    ROWS.iloc[:, ::-1].to_csv(tmp_path / "rows.csv", sep=";", decimal=",", na_rep="NA")
    ROWS.to_parquet(tmp_path / "rows.parquet")
    for data in ("rows.csv", "rows.parquet"):
        result = run("predict", model, tmp_path / data, "--keep", "id")
        assert_allclose(result.table["proba_1"], fitted(name).predict_proba(ROWS)[:, 1], rtol=1e-6)
        assert list(result.table["id"]) == list(ROWS["id"])
    assert run("check", model, tmp_path / "rows.csv", "--engine", "walk").status == 0


def test_a_pipeline_of_texts(run, tmp_path):
    source = make_pipeline(CountVectorizer(), ensemble.RandomForestClassifier(**FOREST))
    joblib.dump(source.fit(TRAINING.remark, TARGET), model := tmp_path / "model.joblib")
    ROWS[["remark"]].to_csv(data := tmp_path / "rows.csv", index=False)
    result = run("predict", model, data, "--trust-pickle", "--header")
    assert_allclose(result.table["proba_1"], source.predict_proba(ROWS.remark)[:, 1])


def test_commands_run_the_steps_that_stay_in_python_or_name_them(run, tmp_path):
    skops.io.dump(fitted("forest"), model := tmp_path / "model.skops")
    ROWS.to_csv(data := tmp_path / "rows.csv", index=False)
    described = json.loads(run("inspect", model, "--json").out)
    assert (described["earlier_steps"], "TfidfVectorizer" in described["python_reason"]) == (["encode"], True)
    assert [it["type"] for it in described["python_inputs"]][:3] == ["ignored", "number", "category"]
    for command in (["bench", "--rows"], ["tune", "--batch-size"]):
        timed = run(command[0], model, data, command[1], 8, "--seconds", 0.01)
        assert (timed.status, timed.err) == (0, "")
        timed = run(command[0], model, command[1], 8, "--seconds", 0.01)
        assert (timed.status, "no rows can be made for the steps 'encode'" in timed.err) == (0, True)
    ROWS.drop(columns="id").to_csv(short := tmp_path / "short.csv", index=False)
    assert run("predict", model, short).table.equals(run("predict", model, data).table)
    for command in (["compile"], ["export", "--to", "c"], ["export", "--to", "vhdl"], ["tune", data]):
        refused = run(command[0], model, *command[1:], "-o", tmp_path / "out.qwf")
        assert "steps 'encode' (ColumnTransformer)" in refused.refusal
    assert not (tmp_path / "out.qwf").exists()


def catboost(path, file_format, **options):
    rows = TRAINING.fillna({"town": "far"})[["town", "remark", *NUMBERS]]
    estimator = cb.CatBoostClassifier(20, cat_features=["town", "remark"], **options, **QUIET)
    estimator.fit(rows, TARGET).save_model(str(path), file_format)
    return rows


def onnx(path):
    rows = TRAINING[NUMBERS].fillna(0)
    estimator = ensemble.GradientBoostingRegressor(n_estimators=5).fit(rows.to_numpy(), TARGET)
    path.write_bytes(to_onnx(estimator, rows.to_numpy(np.float32)).SerializeToString())
    return rows


def onnx_by_column(path):
    rows = TRAINING[["remark", *NUMBERS]].fillna(0).astype(dict.fromkeys(NUMBERS, np.float32))
    pick = make_column_transformer(("passthrough", NUMBERS))
    pipeline = make_pipeline(pick, ensemble.GradientBoostingRegressor(n_estimators=5)).fit(rows, TARGET)
    path.write_bytes(to_onnx(pipeline, rows[:1]).SerializeToString())
    return rows[NUMBERS]


def yggdrasil(path):
    rows = TRAINING[["town", *NUMBERS]]
    learner = ydf.RandomForestLearner("target", num_trees=5, winner_take_all=False, num_threads=1)
    learner.train(rows.assign(target=TARGET), verbose=0).save(str(path))
    return rows


def with_skops(path, estimator):
    rows = TRAINING[NUMBERS].fillna(0)
    skops.io.dump(estimator.fit(rows, TARGET), path)
    return rows


SOURCES = {
    "statistics": (lambda path: catboost(path, "cbm"), "CatBoost", []),
    "one-hot": (lambda path: catboost(path, "json", one_hot_max_size=9), "CatBoost", ["--rounds", 7]),
    "onnx": (onnx, "onnxruntime", []),
    "onnx by column": (onnx_by_column, "onnxruntime", []),
    "ydf": (yggdrasil, "YDF", []),
    "outliers": (lambda path: with_skops(path, ensemble.IsolationForest(n_estimators=5)), "scikit", []),
    "votes": (lambda path: with_skops(path, ensemble.AdaBoostClassifier()), "scikit", ["--rounds", 9]),
    "median": (lambda path: with_skops(path, ensemble.AdaBoostRegressor(n_estimators=5)), "scikit", []),
}


@pytest.mark.extended
@pytest.mark.parametrize("name", SOURCES)
def test_check_bench_and_inspect(name, run, tmp_path):
    save, library, flags = SOURCES[name]
    rows = save(model := tmp_path / "model")
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    checked = run("check", model, data, "--json", "--engine", "walk", *flags)
    assert checked.status == 0, checked.err
    assert json.loads(checked.out)["source"].startswith(library)
    timed = run("bench", model, "--json", "--rows", 4, "--seconds", 0, "--engine", "walk", *flags)
    assert json.loads(timed.out)["results"][1]["name"].startswith(library)
    described = json.loads(run("inspect", model, "--json").out)
    assert [bool(feature["n_splits"]) for feature in described["features"]] == [True] * rows.shape[1]


def test_conifer_is_checked_against_the_walker(run, tmp_path):
    rows = TRAINING[NUMBERS].fillna(0).to_numpy()
    estimator = ensemble.GradientBoostingClassifier(n_estimators=3).fit(rows, TARGET)
    conifer.converters.convert_from_sklearn(estimator).save(str(tmp_path / "model.json"))
    pd.DataFrame(rows, columns=NUMBERS).to_csv(tmp_path / "rows.csv", index=False)
    checked = run("check", tmp_path / "model.json", tmp_path / "rows.csv", "--engine", "walk")
    assert checked.status == 0
    assert "compared with each other" in checked.err


def spelled_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"zip": rng.choice([501, 7, -3], 90), "code": rng.choice(["007", "7", "NA"], 90)})
    rows = rows.assign(member=rng.random(90) < 0.5, word=rng.choice(["True", "False"], 90))
    return rows, sum(2**at * pd.factorize(rows[name])[0] for at, name in enumerate(rows))


@pytest.mark.parametrize("one_hot_max_size", [2, 9])
def test_catboost_categories_are_read_as_training_spelled_them(one_hot_max_size, run, tmp_path):
    rows, target = spelled_rows()
    source = cb.CatBoostRegressor(30, cat_features=list(rows), one_hot_max_size=one_hot_max_size, **QUIET)
    source.fit(rows, target).save_model(str(model := tmp_path / "model.cbm"))

    def warnings_for(written, meant=rows):
        written.to_csv(tmp_path / "rows.csv", index=False)
        result = run("predict", model, tmp_path / "rows.csv")
        assert_allclose(result.table["prediction"], source.predict(meant), rtol=1e-12)
        return result.err

    assert not warnings_for(rows.assign(zip=rows.zip.astype(float), word=rows.word.str.upper()))
    assert not warnings_for(rows.assign(zip=rows.zip.map("{:05d}".format)))
    if one_hot_max_size > 2:  # The model does not list the categories that no tree tests.
        assert "'?', which is read as a category" in warnings_for(*[rows.assign(code="?")] * 2)
    else:
        rows.assign(code="?").to_csv(tmp_path / "rows.csv", index=False)
        assert "CatBoost has no missing category" in run("predict", model, tmp_path / "rows.csv").refusal
    rows.assign(code="").to_csv(tmp_path / "rows.csv", index=False)
    assert "line 2, column 'code'" in run("predict", model, tmp_path / "rows.csv").refusal
