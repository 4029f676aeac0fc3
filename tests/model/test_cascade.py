"""A cascade gives the bits of its forests chained by hand, or is refused by name."""

import pickle
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

import quickwood as qw
from quickwood.cpu import backend, planner
from quickwood.forest import Categories, Labels, Link
from tests.cascades import N_COLUMNS, SHAPES, by_model, chain, random_classifier, random_layers, rows_for
from tests.forests import assert_same_bits, random_forest

NAMES = ("a", "b c", "d", "e", "f", "g", "h")
MAKERS = {
    "forest": lambda: RandomForestClassifier(5, max_depth=5, random_state=0),
    "extra": lambda: ExtraTreesClassifier(7, max_depth=6, random_state=0),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=4, num_leaves=7, n_jobs=1, verbose=-1),
}


def sample(n_rows, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_COLUMNS)) * (rng.random((n_rows, N_COLUMNS)) < 0.7)
    X[:, 2] = 1.0  # No tree tests it, so blocks that hold only the used columns differ from whole rows.
    return X, (X[:, 0] + X[:, 3] + rng.normal(size=n_rows)).round().astype(int) % n_classes


def train(kinds, X, y):
    layers, rows = [], X
    for layer in kinds:
        layers.append([MAKERS[kind]().fit(rows, y) for kind in layer])
        rows = np.hstack([X, *(qw.compile(member).predict_proba(rows) for member in layers[-1])])
    return layers


def compile_layers(layers, **options):
    return qw.compile(qw.Cascade(layers), **options)


@pytest.fixture(scope="module")
def deep_forest():
    X, y = sample(400)
    kinds = [["forest", "extra"], ["extra", "forest", "extra"], ["forest", "extra", "forest"]]
    return train(kinds, X, np.array(["ash", "elm", "oak"])[y])


@pytest.mark.extended
@pytest.mark.parametrize("engine", ["auto", "bitslice", "walk"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_engine_gives_the_bits_of_the_chained_reference(shape, engine):
    layers = random_layers(shape)
    model = compile_layers(layers, engine=engine, threads=1)
    for dtype in (np.float32, np.float64):
        X = rows_for(layers, 1100, dtype)
        average, leaves = chain(layers, X)
        for rows in (np.s_[:], np.s_[:0], np.s_[:1], np.s_[:37], np.s_[::-2], 5):
            assert_same_bits(model.predict_proba(X[rows]), average[rows])
            assert_same_bits(model.apply(X[rows]), leaves[rows])
        assert_same_bits(model.predict_raw(np.asfortranarray(X)), average)
        assert_same_bits(model.predict(X), average.argmax(axis=1) * 10)


@pytest.mark.parametrize("engine", planner.ENGINES, ids=planner.kernel_name)
def test_every_kernel_runs_inside_a_cascade(monkeypatch, engine):
    monkeypatch.setattr(planner, "ENGINES", (engine,))
    options = {"leaves": (4, 9, 12), "rounds_to_float32": engine.variant == "interleaved-blocked"}
    layers = [[random_classifier(seed, width, **options)] for seed, width in enumerate((7, 10))]
    X = rows_for(layers, 600, np.float64)
    assert_same_bits(compile_layers(layers, engine=engine.name).predict_proba(X), chain(layers, X)[0])


def test_scikit_learn_forests_give_their_own_bits(deep_forest):
    X, _ = sample(700, seed=1)
    X[::9, 0] = np.nan
    average, leaves = chain(
        deep_forest, X, lambda forest, rows: (forest.predict_proba(rows), forest.apply(rows))
    )
    model = compile_layers(deep_forest)
    assert_same_bits(model.predict_proba(X), average)
    np.testing.assert_array_equal(model.apply(X), leaves)
    np.testing.assert_array_equal(model.predict(X), model.classes_[average.argmax(axis=1)], strict=True)
    assert model.predict_label(X[3].tolist()) == model.predict(X)[3]
    assert (model.classes_.tolist(), model.n_features_in_, model.n_trees) == (["ash", "elm", "oak"], 7, 48)
    assert "a cascade of 2 + 3 + 3 forests" in repr(model)
    assert "layers[2][1]: scikit-learn" in str(model.plan)
    assert not hasattr(model, "decision_function")


@pytest.mark.extended
@pytest.mark.parametrize("n_classes", [2, 3])
def test_libraries_files_and_models_mix(tmp_path, n_classes):
    kinds = [["xgboost", "lightgbm", "forest"], ["lightgbm", "xgboost", "extra"]]
    layers = train(kinds, *sample(400, n_classes))
    layers[0][1].booster_.save_model(tmp_path / "model.txt")
    layers[0][1], layers[1][1] = tmp_path / "model.txt", qw.compile(layers[1][1])
    model, (X, _) = compile_layers(layers), sample(300, seed=1)
    for rows in (X, X.astype(np.float32), (X * 3).astype(int)):
        assert_same_bits(model.predict_proba(rows), chain(layers, rows, by_model)[0])
    with pytest.raises(qw.QuickwoodError, match=r"zero to the cascade's layers\[0\]\[1\] and missing to"):
        model.predict(scipy.sparse.csr_array(X))
    with pytest.raises(qw.QuickwoodError, match=r"integers beyond 2\*\*24"):
        model.predict(np.full((1, N_COLUMNS), -(2**24) - 1))


@pytest.mark.parametrize(
    ("kinds", "absent"), [([["forest", "lightgbm"], ["extra"]], 0.0), ([["xgboost"], ["xgboost"]], np.nan)]
)
def test_an_absent_sparse_entry_means_the_same_in_every_layer(kinds, absent):
    X, y = sample(600)
    layers = train(kinds, X, y)
    expected, _ = chain(layers, np.where(X == 0, absent, X), by_model)
    assert_same_bits(compile_layers(layers).predict_proba(scipy.sparse.csr_array(X)), expected)


def test_frames_and_dicts_are_read_by_the_first_layers_names_and_categories():
    X, y = sample(6000)
    X[:, 0] = y ^ (X[:, 1] > 1)
    kind = pd.Categorical.from_codes(X[:, 0].astype(int), ["w", "x", "y", "z"])
    frame = pd.DataFrame(X, columns=NAMES).assign(a=kind)
    first = [MAKERS["lightgbm"](), MAKERS["xgboost"]().set_params(enable_categorical=True)]
    first = [qw.compile(member.fit(frame, y)) for member in first]
    second = MAKERS["forest"]().fit(np.hstack([X, *(member.predict_proba(X) for member in first)]), y)
    model, (expected, _) = compile_layers([first, [second]]), chain([first, [second]], X, by_model)
    assert tuple(model.feature_names_in_) == NAMES
    assert_same_bits(model.predict_proba(frame.iloc[:, ::-1]), expected)
    assert_same_bits(model.predict_proba(frame.iloc[4].to_dict()), expected[4])


@pytest.mark.extended
def test_a_warm_model_runs_no_python_between_the_call_and_its_result(monkeypatch, deep_forest):
    X, _ = sample(40)
    model, (average, leaves) = compile_layers(deep_forest).warm_up(), chain(deep_forest, X, by_model)
    monkeypatch.delattr(backend.Backend, "run")
    for rows in (np.s_[:], 0):
        assert_same_bits(model.predict_proba(X[rows]), average[rows])
        assert_same_bits(model.apply(X[rows]), leaves[rows])


def test_threads_change_nothing_and_memory_does_not_follow_the_batch(deep_forest):
    X, _ = sample(200_000)
    model = compile_layers(deep_forest, threads=2)
    expected = compile_layers(deep_forest, threads=1).predict_proba(X)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(model.predict_proba, [X, X]):
            assert_same_bits(result, expected)
    tracemalloc.start()
    model.predict_proba(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - expected.nbytes < X.nbytes / 8


def test_a_cascade_is_pickled_and_compiled_again():
    layers = random_layers("mixed, binary")
    model, X = compile_layers(layers), rows_for(layers, 100, np.float64)
    for copy in (pickle.loads(pickle.dumps(model)), qw.compile(model, engine="walk")):
        assert_same_bits(copy.predict_proba(X), chain(layers, X)[0])
    alone = compile_layers([layers[0][:1]])
    assert repr(pickle.loads(pickle.dumps(alone))) == repr(alone)


def test_a_cascade_is_tuned():
    layers = random_layers("all rounding")
    X = rows_for(layers, 100, np.float32)
    assert_same_bits(qw.tune(qw.Cascade(layers), X, seconds=0.1).predict_proba(X), chain(layers, X)[0])


def test_options_reach_every_forest():
    layers = train([["xgboost"], ["lightgbm"]], *sample(300))
    X, _ = sample(100, seed=1)
    cut = [[qw.compile(member, rounds=2, missing=0.0) for member in layer] for layer in layers]
    assert_same_bits(
        compile_layers(layers, rounds=2, missing=0.0).predict_proba(X), chain(cut, X, by_model)[0]
    )


def test_a_value_that_only_a_later_layer_refuses_is_named():
    layers = [[random_classifier(0)], [random_classifier(1, 10, allows_missing=False)]]
    model, X = compile_layers(layers), np.ones((900, N_COLUMNS))
    X[700, 4] = np.nan
    for _ in range(2):  # The second call starts in the shortcut.
        with pytest.raises(qw.QuickwoodError, match="row 700, column 4 is missing"):
            model.predict(X)


def test_base_margin_is_refused(deep_forest):
    with pytest.raises(qw.QuickwoodError, match="base_margin= does not apply to a cascade"):
        compile_layers(deep_forest).predict(np.ones((2, N_COLUMNS)), base_margin=np.zeros((2, 3)))


def member(n_columns=N_COLUMNS, **options):
    return random_classifier(0, n_columns, leaves=(3,), **options)


def listing(*values, column=0, **options):
    return {"categories": {column: Categories(values, "missing", **options)}}


TWO_TARGETS = Link(labels=Labels(classes=(np.arange(2),) * 2, predict_dtype=None))
REFUSED = {
    "a list of layers, each a list of forests": [member()],
    "has no layers": [],
    "layers[1] is empty": [[member()], []],
    "layers[0][1] is not a classifier": [[member(), random_forest(0)]],
    "layers[0][0] has 2 targets": [[random_forest(0, width=2, link=TWO_TARGETS)]],
    "layers[1][0] has the classes [ 0 10], but layers[0][0] has": [[member()], [member(10, n_classes=2)]],
    "layers[0][1] takes 8 columns; it must take 7": [[member(), member(8)]],
    "it must take 13, the input's 7 and 6 probabilities": [[member(), member()], [member(10)]],
    "layers[0][1]: builtins.int is not supported": [[member(), 3]],
    "layers[0][0] is itself a cascade": [[qw.Cascade([[member()]])]],
    "layers[0][1] and layers[0][0] name or order": [[member(names=NAMES), member(names=(*NAMES[1:], "z"))]],
    "layers[1][0] and layers[0][0] name or order": [
        [member(names=NAMES)],
        [member(10, names=(*NAMES[::-1], "x", "y", "z"))],
    ],
    "category lists for column 0": [[member(**listing("x", "y")), member(**listing("y", "x"))]],
    "category lists for column 1": [[member(**listing(5, 9, column=1))], [member(10)]],
    "category lists for column 2": [[member(**listing(0, 1, column=2, numbers_are_codes=False)), member()]],
    "layers[0][1] and layers[0][0] have different category lists": [
        [member(), member(positional_categories=(Categories(("x",), "missing"),))]
    ],
    "layers[1][0] takes a probability as a category": [[member()], [member(10, **listing("x", column=8))]],
}


@pytest.mark.parametrize("message", REFUSED)
def test_forests_that_do_not_fit_together_are_refused_by_name(message):
    with pytest.raises(qw.QuickwoodError, match=re.escape(message)):
        compile_layers(REFUSED[message])


def test_the_strictest_forest_decides_on_unseen_categories_and_sparse_input():
    lenient = member(names=NAMES, **listing("x", "y"))
    strict = replace(
        lenient.encoding, categories={0: Categories(("x", "y"), "refuse")}, absent_entries="refuse"
    )
    model = compile_layers([[lenient, replace(lenient, encoding=strict)]])
    with pytest.raises(qw.QuickwoodError, match="'new'"):
        model.predict(dict.fromkeys(NAMES, 1.0) | {"a": "new"})
    with pytest.raises(qw.QuickwoodError, match=r"layers\[0\]\[1\] refuses sparse input"):
        model.predict(scipy.sparse.csr_array(np.ones((2, N_COLUMNS))))
