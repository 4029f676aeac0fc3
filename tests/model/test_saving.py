"""`Model.save`, and what `compile` makes of the file."""

import io
import pickle

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quickwood as qw
from quickwood.forest import qwf
from quickwood.model.backends import hardware_of
from quickwood.model.settings import Changes
from quickwood.model.variants import retuned
from quickwood.train import RandomForestRegressor
from tests.cascades import SHAPES, random_layers, rows_for
from tests.forests import assert_same_bits, edge_rows, random_forest

FOREST = random_forest(0, leaves=[10] * 8)
ROWS = edge_rows(FOREST, 50, np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "any name"


def plan(source, **options):
    return str(qw.compile(source, **options).plan)


@pytest.mark.parametrize("engine", ["auto", "walk", qw.Bolt(3, table_parts=2)])
def test_a_saved_model_behaves_as_before(path, engine):
    model = qw.compile(FOREST, engine=engine, threads=3)
    model.save(str(path))
    assert plan(path) == str(model.plan)
    assert_same_bits(qw.compile(path).predict(ROWS), model.predict(ROWS))
    assert list(path.parent.iterdir()) == [path]


def test_a_cascade_is_saved_and_may_be_made_of_saved_forests(path):
    layers = random_layers(next(iter(SHAPES)))
    rows, model = rows_for(layers, 20, np.float32), qw.compile(qw.Cascade(layers))
    model.save(path)
    assert_same_bits(qw.compile(path).predict_proba(rows), model.predict_proba(rows))
    qw.compile(layers[-1][0]).save(path)
    assert_same_bits(
        qw.compile(qw.Cascade([*layers[:-1], [path, *layers[-1][1:]]])).predict_proba(rows),
        model.predict_proba(rows),
    )


def test_a_tuned_plan_yields_to_options_and_to_other_hardware(path, monkeypatch):
    retuned(qw.compile(FOREST, threads=4), Changes(engine="walk:interleaved", threads=2)).save(path)
    qw.compile(path).save(path)
    assert plan(path) == plan(FOREST, engine="walk:interleaved", threads=2)
    assert plan(path, threads=3) == plan(FOREST, engine="walk:interleaved", threads=3)
    assert plan(path, engine="bitslice") == plan(FOREST, engine="bitslice", threads=4)
    monkeypatch.setattr("quickwood.model.backends.host_cpu", lambda: "another")
    assert plan(path) == plan(FOREST, threads=4)


@pytest.mark.parametrize(
    "options",
    [
        7,
        {"engine": "later"},
        {"engine": ["walk"]},
        {"engine": {"unknown": 1}},
        {"engine": {"table_parts": 10**6}},
        {"engine": {"memory_limit": 1}},
        {"threads": 10**9},
        {"threads": "2"},
        {"device": "cuda"},
    ],
)
def test_unusable_hints_are_dropped(path, options):
    tuned = {"hardware": hardware_of("cpu"), "options": options}
    for hints in ({"options": options}, {"tuned": tuned}, {"tuned": options}, options):
        path.write_bytes(qwf.dumps(FOREST, hints))
        assert plan(path) == plan(FOREST)


def test_a_file_neither_spins_nor_raises_the_memory_limit(path):
    options = {"engine": {"table_parts": 2, "spin": True, "memory_limit": 2**34}}
    for hints in ({"options": options}, {"tuned": {"hardware": hardware_of("cpu"), "options": options}}):
        path.write_bytes(qwf.dumps(FOREST, hints))
        assert plan(path) == plan(FOREST, engine=qw.Bolt(table_parts=2, memory_limit=2**28))
    assert qw.compile(path).settings.engine == "auto"


def test_damage_is_refused_by_the_file_s_name(path):
    path.write_bytes(qwf.dumps(FOREST)[:-1])
    with pytest.raises(qw.QuickwoodError, match="any name: "):
        qw.compile(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError("full")

    path.write_bytes(qwf.MAGIC)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="full"):
        qw.compile(FOREST).save(path)
    assert [it.read_bytes() for it in path.parent.iterdir()] == [qwf.MAGIC]


def test_a_file_of_another_kind_is_not_replaced(path):
    model = qw.compile(FOREST)
    path.write_text("age,income")
    with pytest.raises(FileExistsError, match=r"not a \.qwf file.*write to another name"):
        model.save(path)
    assert path.read_text() == "age,income"
    path.write_text("")
    model.save(path)
    model.save(path)
    assert_same_bits(qw.compile(path).predict_raw(ROWS), model.predict_raw(ROWS))


def test_pickles_name_only_public_paths():
    X = np.random.default_rng(0).normal(size=(40, 3))
    estimator = RandomForestRegressor(2).fit(X, X[:, 0])
    with_steps = qw.compile(make_pipeline(StandardScaler(), estimator).fit(X, X[:, 0]))
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    restored, _ = Noting(io.BytesIO(pickle.dumps((with_steps, estimator)))).load()
    assert {module for module in modules if module.startswith("quickwood")} == {
        "quickwood",
        "quickwood.train",
    }
    assert_same_bits(restored.predict(X), with_steps.predict(X))
