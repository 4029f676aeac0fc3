"""`categorical_features` in the trees of scikit-learn 1.10, and in the ensembles made of them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import is_classifier

import quickwood as qw
from quickwood.errors import InputError, ModelError
from quickwood.importers import import_forest
from quickwood.importers.sklearn import category_splits
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    ENGINES,
    X_WITH_NAN,
    Imported,
    X,
    Y,
    assert_cover_adds_up,
    assert_same_bits,
    awkward_rows,
    frame_of,
)

pytestmark = [
    pytest.mark.skipif(
        "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
        reason="trees take categories from scikit-learn 1.10",
    ),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),  # A forest's own fit says it.
]

BOTH = {"categorical_features": [3, 4], "random_state": 0}
SHALLOW = BOTH | {"max_depth": 5}
MODELS = {
    "tree classifier": lambda: (tree.DecisionTreeClassifier(**BOTH), BINARY),
    "pruned tree": lambda: (tree.DecisionTreeRegressor(**BOTH, ccp_alpha=0.01), Y),
    "best-first tree": lambda: (tree.DecisionTreeRegressor(**BOTH, max_leaf_nodes=30), Y),
    "extra tree": lambda: (tree.ExtraTreeClassifier(**BOTH), CLASSES),
    "forest classifier": lambda: (ensemble.RandomForestClassifier(3, **BOTH), BINARY),
    "forest regressor": lambda: (ensemble.RandomForestRegressor(3, **SHALLOW), Y),
    "extra trees classifier": lambda: (ensemble.ExtraTreesClassifier(3, **BOTH), CLASSES),
    "extra trees of two targets": lambda: (ensemble.ExtraTreesRegressor(3, **BOTH), np.c_[Y, -(Y**2)]),
    "bagging": lambda: (
        ensemble.BaggingClassifier(tree.DecisionTreeClassifier(**SHALLOW), 3, random_state=0),
        BINARY,
    ),
    "AdaBoost vote": lambda: (
        ensemble.AdaBoostClassifier(tree.ExtraTreeClassifier(**SHALLOW), n_estimators=4, random_state=0),
        CLASSES,
    ),
    "AdaBoost median": lambda: (
        ensemble.AdaBoostRegressor(tree.DecisionTreeRegressor(**SHALLOW), n_estimators=4, random_state=0),
        Y,
    ),
}


def raw_scores(estimator, rows):
    if not is_classifier(estimator):
        return estimator.predict(rows)
    return getattr(estimator, "decision_function", estimator.predict_proba)(rows)


def assert_agrees(model, estimator, rows):
    assert_same_bits(model.predict_raw(rows), raw_scores(estimator, rows))
    assert_same_bits(model.predict(rows), estimator.predict(rows))


@pytest.mark.parametrize("name", ["tree classifier", "forest classifier", "extra trees classifier"])
def test_a_label_that_only_a_set_can_learn(name):
    rows = np.column_stack([np.arange(400) % 8, X[:, 0]])
    labels = np.isin(rows[:, 0], [1, 4, 6])
    estimator = MODELS[name]()[0].set_params(categorical_features=[0]).fit(rows, labels)
    assert_array_equal(qw.compile(estimator).predict(rows), labels)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.1, -0.3), (1, 2**24)])
@pytest.mark.parametrize("name", MODELS)
def test_numbers_are_matched_exactly_and_the_unseen_follow_the_missing(name, scale, shift):
    def recode(rows):
        return np.hstack([rows[:, :3], rows[:, 3:].clip(-1e30, 1e30) * scale + shift])

    estimator, target = MODELS[name]()
    takes_nan = "AdaBoost" not in name
    estimator.fit(recode(X_WITH_NAN if takes_nan and shift else X), target)
    model = Imported(estimator)
    assert len(model.forest.trees.sets) > 0
    assert_cover_adds_up(model.forest)
    rows = recode(awkward_rows(estimator, missing=takes_nan, infinite=False))
    rows[::9, 3:] = np.nextafter(rows[::9, 3:], np.inf)  # The same in float32, and unseen all the same.
    for batch in (rows, rows.astype(np.float32)):
        assert_agrees(model, estimator, batch)
    if hasattr(estimator, "apply"):
        assert_array_equal(model.apply(rows), estimator.apply(rows).reshape(len(rows), -1))


def test_numbers_are_still_rounded_to_float32():
    values = 2.0**24 + 2 * np.arange(8).repeat(4)
    rows = np.column_stack([values, np.arange(32) % 2])
    estimator = tree.DecisionTreeRegressor(categorical_features=[1]).fit(rows, np.arange(32))
    ties = rows + np.array([1, 0])  # Each is halfway between two float32 values, and goes to the even one.
    for batch in (ties, np.nextafter(ties, [0, 0]), np.nextafter(ties, [np.inf, 1])):
        assert_agrees(Imported(estimator), estimator, batch)


@pytest.mark.parametrize("engine", ENGINES)
def test_bagging_that_reads_a_column_as_categories_in_some_trees_only(engine):
    member = tree.ExtraTreeRegressor(max_depth=6, categorical_features=[0])
    estimator = ensemble.BaggingRegressor(member, 12, max_features=3, bootstrap_features=True, random_state=0)
    estimator.fit(X_WITH_NAN, Y)
    assert_agrees(qw.compile(estimator, engine=engine), estimator, awkward_rows(estimator, infinite=False))


def test_words_that_some_trees_read_as_numbers_are_refused():
    frame = pd.DataFrame({"size": X[:, 3].astype(int).astype(str), "grade": X[:, 4].astype(int).astype(str)})
    member = tree.DecisionTreeRegressor(categorical_features=[0])
    estimator = ensemble.BaggingRegressor(member, bootstrap_features=True, random_state=0).fit(frame, Y)
    with pytest.raises(ModelError, match=r"column 'size' as categories and others as numbers.*max_features"):
        import_forest(estimator)


@pytest.mark.parametrize("name", MODELS)
def test_frames_of_words(name):
    estimator, target = MODELS[name]()
    frame = frame_of(X if "AdaBoost" in name else X_WITH_NAN).astype({"colour": object})
    frame.loc[:20, "colour"] = [f"rare {n}" for n in range(21)]  # Each bootstrap lacks some of them.
    estimator.fit(frame.astype({"colour": "category"}), target)
    frame.loc[30::5, "colour"] = "mauve"
    assert_agrees(qw.compile(estimator, engine="walk"), estimator, frame)


@pytest.fixture(scope="module")
def by_dtype():
    frame = frame_of(X_WITH_NAN)
    forest = ensemble.RandomForestRegressor(4, max_depth=6, categorical_features="from_dtype", random_state=0)
    return forest.fit(frame, Y), frame


@pytest.mark.parametrize("engine", [*ENGINES, "bolt"])
def test_every_kind_of_rows(by_dtype, engine):
    estimator, frame = by_dtype
    model, expected = qw.compile(estimator, engine=engine), estimator.predict(frame)
    polars = pl.from_pandas(frame.astype({"grade": float}))
    for rows in (frame[frame.columns[::-1]], frame.to_dict("records"), frame.to_numpy(), polars):
        assert_same_bits(model.predict(rows), expected)
    assert model.predict(frame.iloc[7].to_dict()) == expected[7]


def test_a_stored_model(by_dtype, tmp_path):
    estimator, frame = by_dtype
    qw.compile(estimator).save(tmp_path / "model.qwf")
    for model in (qw.compile(tmp_path / "model.qwf"), pickle.loads(pickle.dumps(qw.compile(estimator)))):
        assert_same_bits(model.predict(frame), estimator.predict(frame))


def test_explanations_are_the_shapley_values_of_the_estimator():
    rows = X[:, [0, 3]]
    estimator = ensemble.ExtraTreesRegressor(3, categorical_features=[1], random_state=0).fit(rows, Y)
    row, other = rows[:30], rows[30:31].repeat(30, axis=0)
    first, second = np.c_[row[:, 0], other[:, 1]], np.c_[other[:, 0], row[:, 1]]
    both, none, first, second = map(estimator.predict, (row, other, first, second))
    expected = np.column_stack([first - none + both - second, second - none + both - first]) / 2
    assert_allclose(qw.compile(estimator).explain(row, background=other[:1]).values, expected, atol=1e-9)


def test_none_is_a_category_of_its_own():
    frame = frame_of(X).astype({"colour": object})
    frame.loc[frame["colour"] == "red", "colour"] = None
    for kind in (ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor):
        estimator = kind(3, **BOTH).fit(frame, Y)
        rows = pd.concat([frame, frame.assign(colour="mauve")])
        assert_agrees(qw.compile(estimator, engine="walk"), estimator, rows)


@pytest.fixture(scope="module")
def of_many_categories():
    random = np.random.default_rng(0)
    rows = np.column_stack([random.permutation(3000) * 3, random.normal(size=3000)])
    forest = ensemble.ExtraTreesRegressor(2, categorical_features=[0], max_features=1, random_state=0)
    return forest.fit(rows, random.normal(size=3000)), rows


def test_thousands_of_categories_make_small_sets(of_many_categories):
    estimator, rows = of_many_categories
    trees = import_forest(estimator).trees
    assert len(trees.sets.members) < len(trees.sets) * 3000 / 2 / 10
    model = qw.compile(estimator)
    for batch in (rows, np.column_stack([rows[::-1, 0] // 2, rows[:, 1]])):
        assert_agrees(model, estimator, batch)


def test_too_many_set_members_are_refused(of_many_categories, monkeypatch):
    monkeypatch.setattr(category_splits, "MAX_MEMBERS", 10_000)
    with pytest.raises(ModelError, match="limit of 10,000 members; fit fewer or shallower trees"):
        import_forest(of_many_categories[0])


def test_categories_that_no_split_tests():
    frame = frame_of(X)
    estimator = tree.DecisionTreeRegressor(max_depth=1, **BOTH).fit(frame, X[:, 0])
    assert_agrees(qw.compile(estimator), estimator, frame)


def test_sparse_rows_are_refused_as_the_estimator_refuses_them():
    estimator, rows = tree.DecisionTreeRegressor(**SHALLOW).fit(X, Y), sparse.csr_matrix(X)
    with pytest.raises(NotImplementedError, match="sparse"):
        estimator.predict(rows)
    with pytest.raises(InputError, match="sparse"):
        qw.compile(estimator).predict(rows)


def test_one_tree_of_a_forest_lacks_the_categories(by_dtype):
    with pytest.raises(ModelError, match="compile the whole forest"):
        import_forest(by_dtype[0].estimators_[0])


@pytest.mark.parametrize(("kind", "message"), [(3, "split_kind=3"), (1, "does not suit the type")])
def test_a_split_of_another_kind_is_refused(kind, message):
    estimator = tree.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    estimator.tree_.split_kind[0] = kind
    with pytest.raises(ModelError, match=message):
        import_forest(estimator)
