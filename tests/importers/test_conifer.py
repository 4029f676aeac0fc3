"""conifer's models and saved JSON, against its Python back end."""

import json
import random
from types import SimpleNamespace

import conifer
import numpy as np
import pytest
import xgboost as xgb
from conifer.model import load_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import quickwood as qw
from quickwood.errors import InputError, ModelError
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    ENGINES,
    Imported,
    X,
    Y,
    assert_same_bits,
    awkward_rows,
    frame_of,
)
from tests.importers.mutations import N_MUTATIONS, mutate_bytes, mutate_json

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def boosted(labels=CLASSES, config=None, **parameters):
    estimator = GradientBoostingClassifier(**{"n_estimators": 6, "random_state": 0} | parameters)
    return conifer.converters.convert_from_sklearn(estimator.fit(X, labels), config)


def forest(labels):
    estimator = RandomForestClassifier(4, max_depth=3, random_state=0)
    return conifer.converters.convert_from_sklearn(estimator.fit(X, labels))


def from_xgboost(estimator, rows, target):
    estimator.set_params(n_estimators=5, max_depth=3, n_jobs=1)
    return conifer.converters.convert_from_xgboost(estimator.fit(rows, target))


def finite_rows(source, dtype=np.float64):
    return awkward_rows(source, dtype, missing=False, infinite=False)[:400]


@pytest.fixture
def saved(tmp_path):
    def saved(model):
        model.save(str(tmp_path / "model.json"))
        return tmp_path / "model.json"

    return saved


@pytest.fixture(scope="module")
def small():
    return boosted(n_estimators=2, max_depth=2)


@pytest.fixture
def edited(small, saved):
    def edited(edit):
        path = saved(small)
        document = json.loads(path.read_text())
        edit(document)
        path.write_text(json.dumps(document))
        return path

    return edited


MODELS = {
    "binary": lambda: boosted(BINARY),
    "multiclass": boosted,
    "stopped early": lambda: boosted(BINARY, n_estimators=50, n_iter_no_change=2, tol=0.1),
    "xgboost binary": lambda: from_xgboost(xgb.XGBClassifier(), X, BINARY),
    "xgboost regression": lambda: from_xgboost(xgb.XGBRegressor(), X, Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_objects_and_files_give_conifers_bits(name, saved):
    model = MODELS[name]()
    for dtype in (np.float32, np.float64):
        rows = finite_rows(model, dtype)
        expected = model.decision_function(rows)
        assert_same_bits(Imported(model).predict(rows), expected)
        assert_same_bits(Imported(saved(model)).predict(rows), expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_compiled(engine):
    model = boosted()
    compiled, rows = qw.compile(model, engine=engine), finite_rows(model)
    assert_same_bits(compiled.predict(rows), model.decision_function(rows))
    leaves = model.decision_function(rows, return_leaf=True)  # (n_rows, n_classes, n_rounds)
    assert_array_equal(compiled.apply(rows), leaves.transpose(0, 2, 1).reshape(len(rows), -1))
    for value, problem in ((np.nan, "is missing"), (np.inf, "is infinite")):
        with pytest.raises(InputError, match=problem):
            compiled.predict(np.full((1, 5), value))


@pytest.mark.parametrize("backend", ["cpp", "xilinxhls", "vhdl"])
def test_a_hardware_model_is_evaluated_in_floating_point(backend, saved, tmp_path, monkeypatch):
    # It would compile C++ in the working directory, against AMD's headers.
    monkeypatch.setattr(
        "conifer.backends.vhdl.writer.FixedPointConverter", lambda _: SimpleNamespace(to_int=int)
    )
    config = getattr(conifer.backends, backend).auto_config() | {"OutputDir": str(tmp_path)}
    model, expected = boosted(config=config, max_depth=5), boosted(max_depth=5).decision_function(X)
    assert_same_bits(Imported(model).predict(X), expected)
    assert_same_bits(Imported(saved(model)).predict(X), expected)


def test_a_random_forest_of_two_classes_has_one_score():
    model = forest(BINARY)
    assert_same_bits(Imported(model).predict(X), model.decision_function(X)[:, 0])


def test_the_norm_scales_the_initial_scores_too(edited):
    path = edited(lambda model: model.update(norm=-0.3))
    assert_allclose(Imported(path).predict(X), load_model(path).decision_function(X), atol=1e-15)


def test_the_weights_choose_the_column(edited):
    path = edited(lambda model: model["trees"][0][0]["weight"].__setitem__(0, [0, 0, 0, 0, 1]))
    assert_same_bits(Imported(path).predict(X), load_model(path).decision_function(X))


def test_a_file_from_before_weights_and_conventions(small, edited):
    def strip(model):
        del model["splitting_convention"], model["feature_map"], model["library"]
        for row in model["trees"]:
            for tree in row:
                del tree["weight"]

    rows = finite_rows(small)
    assert_same_bits(Imported(edited(strip)).predict(rows), small.decision_function(rows))


def test_rounds():
    assert_same_bits(Imported(boosted(), rounds=2).predict(X), boosted(n_estimators=2).decision_function(X))


def test_only_names_from_training_count(small):
    frame = frame_of(X).assign(colour=X[:, 3], grade=X[:, 4])
    assert Imported(from_xgboost(xgb.XGBRegressor(), frame, Y)).forest.encoding.names == tuple(frame)
    assert Imported(from_xgboost(xgb.XGBRegressor(), X, Y)).forest.encoding.names is None
    assert Imported(small).forest.encoding.names is None


def test_fields_of_unknown_meaning(small, edited, monkeypatch):
    with pytest.raises(ModelError, match="the model has the field 'link', which quickwood does not know"):
        Imported(edited(lambda model: model.update(link="sigmoid")))
    with pytest.raises(ModelError, match="tree 1 has the field 'default_left'"):
        Imported(edited(lambda model: model["trees"][0][1].update(default_left=[])))
    monkeypatch.setattr(small, "link", "sigmoid", raising=False)
    Imported(small)  # conifer does not count it as a part of the model.
    monkeypatch.setattr(type(small), "_optional_fields", ["link"])
    with pytest.raises(ModelError, match="the model has the field 'link'"):
        Imported(small)


def test_refused_objects(small):
    with pytest.raises(ModelError, match="ConfigBase is not a model"):
        Imported(small.config)
    with pytest.raises(ModelError, match="round 0 does not have a tree for each of the model's 3 outputs"):
        Imported(forest(CLASSES))


@pytest.mark.parametrize(
    ("field", "root", "message"),
    [
        ("weight", [0.5, 0.5, 0, 0, 0], "tree 0, node 0 is an oblique split"),
        ("weight", [0, -1, 0, 0, 0], "oblique split"),
        ("weight", [1], "has 1 weights for 5 features"),
        ("children_left", 0, "a cycle"),
        ("children_left", -1, "child -1 is out of range"),
        ("children_right", 70, "tree 0, node 0: child 70 is out of range"),
        ("threshold", float("nan"), "threshold is NaN"),
        ("value", "1", "'value' of tree 0 is not a list of numbers"),
    ],
)
def test_a_damaged_tree_is_named(field, root, message, edited):
    with pytest.raises(ModelError, match=message):
        Imported(edited(lambda model: model["trees"][0][0][field].__setitem__(0, root)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"n_trees": 1}, "claims 1 rounds but holds 2"),
        ({"n_classes": 2**40}, "a tree for each of the model's 1099511627776 outputs"),
        ({"n_features": 2**40}, "5 weights for 1099511627776 features"),
        ({"init_predict": [1, 2]}, "2 values for 3 outputs"),
        ({"splitting_convention": ">"}, "convention '>' is not supported"),
        ({"norm": float("inf")}, "multiplies its scores by inf"),
        ({"trees": []}, "no trees"),
    ],
)
def test_a_damaged_model_is_named(fields, message, edited):
    with pytest.raises(ModelError, match=message):
        Imported(edited(lambda model: model.update(fields)))


@pytest.mark.parametrize("mutate", [mutate_bytes, mutate_json])
def test_random_edits(mutate, small, saved):
    path = saved(small)
    document = json.loads(path.read_text())
    del document["config"], document["metadata"]  # They go unread, and differ from run to run.
    data, n_refused = json.dumps(document).encode(), 0
    for seed in range(N_MUTATIONS // 4):
        path.write_bytes(mutate(data, random.Random(seed)))
        try:
            model = Imported(path)
        except ModelError:
            n_refused += 1
        else:
            assert len(model.predict(X[:4])) == 4
    assert 0 < n_refused < N_MUTATIONS // 4
