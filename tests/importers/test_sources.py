"""What `import_forest` accepts as a source, and its options."""

import json
import os
import pickle
import subprocess
import sys
import tracemalloc

import joblib
import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.errors import ModelError, OptionError
from quickwood.importers import import_forest
from quickwood.importers.files import library_of
from tests.importers.agreement import Imported, X, Y, assert_same_bits


@pytest.fixture(scope="module")
def xgboost_model():
    return xgb.train({"nthread": 1}, xgb.DMatrix(X, Y), 2)


@pytest.fixture(scope="module")
def lightgbm_model():
    return lgb.train({"n_jobs": 1, "verbose": -1}, lgb.Dataset(X, Y), 2)


@pytest.fixture
def tree():
    return DecisionTreeRegressor(max_depth=3).fit(X, Y)


@pytest.fixture
def misnamed_files(xgboost_model, lightgbm_model, tmp_path):
    (tmp_path / "a.txt").write_bytes(xgboost_model.save_raw("json"))
    (tmp_path / "b.json").write_bytes(xgboost_model.save_raw("ubj"))
    lightgbm_model.save_model(tmp_path / "c.ubj")
    return [str(tmp_path / name) for name in ("a.txt", "b.json", "c.ubj")]


def test_a_file_is_known_by_its_content(misnamed_files):
    assert [library_of(path) for path in misnamed_files] == ["xgboost", "xgboost", "lightgbm"]


def test_reading_files_imports_no_training_library(misnamed_files):
    script = (
        "import sys; from quickwood.importers import import_forest\n"
        "print([import_forest(path).trees.n_trees for path in sys.argv[1:]])\n"
        "print(sorted({'xgboost', 'lightgbm', 'sklearn', 'scipy', 'pandas', 'joblib'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *misnamed_files], text=True)
    assert printed.splitlines() == ["[2, 2, 2]", "[]"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"age,dose\n1,2\n", "is not a model file"),
        (b'{"something": "else"}', "is not a model file"),
    ],
)
def test_other_files_are_refused_for_what_they_are(content, message, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        import_forest(tmp_path / "model.json")


def test_dumps_are_refused_with_advice(xgboost_model, lightgbm_model, tmp_path):
    xgboost_model.dump_model(tmp_path / "a", dump_format="text")
    xgboost_model.dump_model(tmp_path / "b", dump_format="json")
    (tmp_path / "c").write_text(json.dumps(lightgbm_model.dump_model()))
    for name in "abc":
        with pytest.raises(ModelError, match=r"dump, which .* save_model"):
            import_forest(tmp_path / name)


def test_paths_that_are_not_files(lightgbm_model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "a directory"),
        (tmp_path / "pipe", "not a regular file"),
        ("a\0b", "null"),
        (lightgbm_model.model_to_string(), "too long"),
    ]:
        with pytest.raises(ModelError, match=f"cannot read the model file .*{message}"):
            import_forest(path)


@pytest.mark.parametrize("source", [None, 3, {}, b"tree", np.zeros(3)], ids=type)
def test_other_objects_are_refused_by_name(source):
    with pytest.raises(ModelError, match=f"{type(source).__name__} is not supported"):
        import_forest(source)


@pytest.mark.parametrize(
    "dump",
    [
        lambda model, path: path.write_bytes(pickle.dumps(model)),
        lambda model, path: path.write_bytes(pickle.dumps(model, protocol=2)),
        joblib.dump,
        lambda model, path: joblib.dump(model, path, compress=3),
        lambda model, path: joblib.dump(model, path, compress="xz"),
    ],
    ids=["pickle", "old pickle", "joblib", "zlib", "xz"],
)
def test_a_pickle_needs_trust(dump, tree, tmp_path):
    dump(tree, path := tmp_path / "model")
    with pytest.raises(ModelError, match=r"runs whatever code it holds.*trust_pickle=True"):
        import_forest(path)
    assert_same_bits(Imported(path, trust_pickle=True).predict(X), tree.predict(X))


def test_an_untrusted_pickle_is_not_run(tmp_path):
    class MakesADirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "model.json").write_bytes(pickle.dumps(MakesADirectory()))
    with pytest.raises(ModelError, match="pickle"):
        import_forest(tmp_path / "model.json")
    assert not (tmp_path / "made").exists()


def test_a_truncated_pickle(tree, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(tree)[:200])
    with pytest.raises(ModelError, match="cannot unpickle"):
        import_forest(tmp_path / "model", trust_pickle=True)


def test_a_forest_passes_through(tree):
    forest = import_forest(tree)
    assert import_forest(forest) is forest
    with pytest.raises(OptionError, match="rounds= cannot change a compiled model"):
        import_forest(forest, rounds="all")
    expected = tree.predict(np.where(X == 0, np.nan, X))
    assert_same_bits(Imported(forest, missing=0).predict(X), expected)


@pytest.mark.parametrize("rounds", [0, -1, 1.5, True, "first", "3", [1]])
def test_unknown_rounds(rounds, xgboost_model):
    with pytest.raises(OptionError, match="rounds= must be 'best', 'all' or a positive whole number"):
        import_forest(xgboost_model, rounds=rounds)


@pytest.mark.parametrize("missing", ["NA", True, [0]])
def test_missing_must_be_a_number(missing, xgboost_model):
    with pytest.raises(OptionError, match="missing= must be a number"):
        import_forest(xgboost_model, missing=missing)


def test_memory_grows_linearly_with_the_model():
    forest = RandomForestRegressor(10, random_state=0).fit(X, Y)
    members, bytes_per_node = forest.estimators_, []
    for n_copies in (20, 200):  # About a million nodes.
        forest.estimators_ = members * n_copies
        tracemalloc.start()
        n_nodes = import_forest(forest).trees.n_nodes
        bytes_per_node.append(tracemalloc.get_traced_memory()[1] / n_nodes)
        tracemalloc.stop()
    assert bytes_per_node[1] < 1.1 * bytes_per_node[0] < 250


def test_a_pickle_of_a_compiled_model(tree, tmp_path):
    path = tmp_path / "model.pkl"
    path.write_bytes(pickle.dumps(qw.compile(tree)))
    assert_same_bits(qw.compile(path, trust_pickle=True).predict(X), tree.predict(X))
    with pytest.raises(ModelError, match="trust_pickle"):
        qw.compile(path)


@pytest.mark.parametrize("kind", [xgb.XGBRegressor, lgb.Booster, DecisionTreeRegressor])
def test_a_class_is_not_a_model(kind):
    with pytest.raises(ModelError, match=f"{kind.__name__} is a class"):
        import_forest(kind)


@pytest.mark.parametrize(
    "estimator",
    [
        xgb.XGBClassifier(n_estimators=1, n_jobs=1),
        lgb.LGBMClassifier(n_estimators=1, n_jobs=1, verbose=-1),
        HistGradientBoostingClassifier(max_iter=1),
    ],
    ids=["xgboost", "lightgbm", "histogram"],
)
def test_a_boosted_classifier_of_one_class_is_refused(estimator):
    with pytest.raises(ModelError, match=f"{type(estimator).__name__} was fitted on one class"):
        import_forest(estimator.fit(X, np.zeros(len(X), int)))


def test_a_ragged_base_margin_is_refused(tree):
    with pytest.raises(qw.QuickwoodError, match="base_margin= has rows of different lengths"):
        qw.compile(tree).predict(X[:2], base_margin=[[1], [1, 2]])
