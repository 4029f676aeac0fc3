"""`bench`, `tune` and `inspect` on whole models. No figure here is a measurement of anything."""

import json

import numpy as np
import pytest
from sklearn.pipeline import Pipeline

import quickwood as qw
from tests.model.pipeline.random_pipelines import TOWNS, TRAINING
from tests.tools.whole_models import SOURCES, whole


@pytest.mark.parametrize("rows", [None, TRAINING[:7].drop(columns="id")], ids=["made", "given"])
def test_the_users_whole_pipeline_is_timed_on_raw_rows(monkeypatch, rows):
    given, sound = [], Pipeline.predict
    monkeypatch.setattr(Pipeline, "predict", lambda self, X: given.append(X) or sound(self, X))
    monkeypatch.setattr("quickwood.tools.bench.N_SINGLE_ROWS", 1)
    report = qw.bench(whole("pipeline")[0], rows, n_rows=20, seconds=0, engine="walk")
    assert report.results[1].name.endswith("'s Pipeline")
    assert {X.shape for X in given} == {(20, 8), (1, 8)}
    assert list(given[0].columns) == list(TRAINING.columns)
    assert 1 < len(set(given[0].town.dropna())) == len(set(given[0].town) & set(TOWNS))


@pytest.mark.extended
@pytest.mark.parametrize("name", SOURCES)
def test_rows_are_made_that_the_model_and_its_source_take(name, recwarn):
    source, _ = whole(name)
    assert len(qw.bench(source, n_rows=1, seconds=0, engine="walk").results) == 2
    assert not [it for it in recwarn if "no rows can be made" in str(it.message)]
    report = qw.inspect(source, engine="walk")
    assert json.loads(json.dumps(report.to_dict()))["origin"] in report.to_html(report.n_trees - 1)


@pytest.mark.parametrize(
    ("name", "has_rows"),
    [
        ("pipeline", False),
        *(pytest.param(it, True, marks=pytest.mark.extended) for it in ("blend", "in Python")),
    ],
)
def test_the_tuned_model_is_the_whole_one(name, has_rows):
    source, rows = whole(name)
    tuned = qw.tune(source, rows if has_rows else None, batch_size=4, seconds=0.1)
    np.testing.assert_array_equal(tuned.predict_proba(rows), qw.compile(source).predict_proba(rows))


def test_a_pipeline_is_described_by_its_input_columns():
    source = whole("pipeline")[0]
    report = qw.inspect(source, cores=2)
    features = {it.name: it for it in report.features}
    assert list(features) == list(TRAINING.columns)
    assert [it.type[:3] for it in report.features] == ["ign", "num", "cat", "num", "cat", "num", "cat", "ign"]
    assert features["town"].categories == sorted(TOWNS)
    assert set(features["rooms"].categories) <= set(TRAINING.rooms)
    names, counts = source[0].get_feature_names_out(), source[-1].feature_importances_
    for name, feature in features.items():
        assert feature.n_splits == sum(
            n for made, n in zip(names, counts, strict=True) if f"__{name}" in made
        )
    assert [stage.split(" of ")[0] for stage in report.stages][1:] == ["a forest"]
    assert (report.earlier_steps, report.capacity["cores"]) == ([], 2)
    assert "<unseen>" not in str(report)
    assert "values that earlier stages give" in report.to_html()


def test_stages_and_steps_in_python_are_put_in_words():
    stages = " | ".join(qw.inspect(whole("isotonic")[0]).stages)
    assert stages.count("a forest of 6 trees (XGBoost") == stages.count("a curve through") == 2
    assert "a mean of 2 values" in stages
    report = qw.inspect(whole("in Python")[0])
    assert (report.earlier_steps, "PCA" in report.python_reason) == (["columntransformer", "pca"], True)
    assert report.python_reason in str(report)
