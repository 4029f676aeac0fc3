import io
import json
import sys
import zipfile

import numpy as np
import pytest
import skops.io
from sklearn import ensemble, model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import quickwood as qw
from quickwood.errors import ModelError, QuickwoodError
from tests.importers.agreement import CLASSES, Imported, X, Y, assert_same_outputs
from tests.model.pipeline.fitted import PIPELINES, TRAINING, fitted

FEW = {"n_estimators": 2, "random_state": 0}


@pytest.fixture
def saved(tmp_path):
    def saved(model):
        skops.io.dump(model, tmp_path / "model.skops")
        return tmp_path / "model.skops"

    return saved


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(**FEW),
        ensemble.GradientBoostingClassifier(**FEW),
        ensemble.GradientBoostingRegressor(**FEW, loss="huber"),
        ensemble.HistGradientBoostingRegressor(max_iter=2, loss="poisson"),
        ensemble.AdaBoostRegressor(**FEW),
        ensemble.BaggingClassifier(**FEW),
        ensemble.IsolationForest(**FEW),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimators_open_without_trust(estimator, saved):
    assert_same_outputs(Imported(saved(estimator.fit(X, CLASSES))).predict(X), estimator.predict(X))


@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines_open_without_trust(name, saved):
    source = fitted(name)
    assert_same_outputs(qw.compile(saved(source)).predict_proba(TRAINING), source.predict_proba(TRAINING))


def test_a_halving_search_with_a_selector_opens_without_trust(saved):
    pipeline = make_pipeline(SelectKBest(f_regression, k=2), ensemble.RandomForestRegressor(**FEW))
    source = model_selection.HalvingGridSearchCV(pipeline, {"selectkbest__k": [2, 3]}, cv=2).fit(X, Y)
    assert_same_outputs(qw.compile(saved(source)).predict(X), source.predict(X))


def doubled(rows):
    return 2 * rows


def test_other_code_needs_trust(saved):
    source = make_pipeline(FunctionTransformer(doubled), ensemble.RandomForestRegressor(**FEW)).fit(X, Y)
    with pytest.raises(ModelError, match=r"uses .*\.doubled, which could run any code.*trust_pickle=True"):
        qw.compile(saved(source))
    assert_same_outputs(qw.compile(saved(source), trust_pickle=True).predict(X), source.predict(X))


def test_files_that_hold_no_model(saved, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="holds a str, not a model"):
        qw.compile(saved("model.json"))
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("model.json", "{}")
    with pytest.raises(ModelError, match=r"is a zip archive, but not a whole \.skops file"):
        qw.compile(tmp_path / "other.zip")
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ModelError, match=r"pip install 'quickwood\[skops\]'"):
        qw.compile(tmp_path / "model.skops")


def edit_schema(data, rng):
    """Drop one entry somewhere, or give it the content of another."""
    schema, places = json.loads(data), []
    pending = [schema]
    while pending:
        parent = pending.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            if isinstance(child := parent[key], dict | list):
                pending.append(child)
                places.append((parent, key))
    (parent, key), (other, other_key) = (places[at] for at in rng.integers(len(places), size=2))
    if rng.random() < 0.3:
        del parent[key]
    else:
        parent[key] = json.loads(json.dumps(other[other_key]))
    return json.dumps(schema)


def edit_array(data, rng):
    edited = bytearray(data)
    edited[rng.integers(len(data))] = rng.integers(256)
    return bytes(edited)


@pytest.mark.filterwarnings("ignore")
def test_an_edited_file_is_a_model_or_a_refusal(tmp_path):
    whole = zipfile.ZipFile(
        io.BytesIO(skops.io.dumps(ensemble.BaggingClassifier(**FEW).fit(X[:20], CLASSES[:20])))
    )
    rng, outcomes = np.random.default_rng(0), set()
    for trial in range(120):
        victim, edit = (
            ("schema.json", edit_schema) if trial % 2 else (rng.choice(whole.namelist()), edit_array)
        )
        with zipfile.ZipFile(tmp_path / "model.skops", "w") as archive:
            for name in whole.namelist():
                archive.writestr(name, edit(whole.read(name), rng) if name == victim else whole.read(name))
        try:
            outcomes.add(len(Imported(tmp_path / "model.skops").predict(X[:3])))
        except QuickwoodError:
            outcomes.add("refused")
    assert outcomes == {3, "refused"}
