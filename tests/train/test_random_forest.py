import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood as qw
from quickwood.train import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.train.tables import DRAWN, mixed_frame, trees_of

KINDS = RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor


@pytest.mark.extended
@parametrize_with_checks(
    [kind(5) for kind in KINDS],
    expected_failed_checks=lambda forest: {
        f"check_sample_weight_equivalence_on_{kind}_data": DRAWN
        for kind in ("dense", "sparse")
        if forest.bootstrap
    },
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", KINDS)
def test_parameters_and_defaults_are_scikit_learns(ours):
    assert getattr(ensemble, ours.__name__)().get_params().items() <= ours().get_params().items()


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"max_depth": 4, "criterion": "entropy"},
        {"max_depth": 5, "min_samples_leaf": 40},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"max_leaf_nodes": 11},
        {"min_impurity_decrease": 0.004},
        {"ccp_alpha": 0.004, "criterion": "log_loss", "min_samples_leaf": 30},
        {"max_depth": 4, "class_weight": "balanced"},
        {"max_depth": 4, "class_weight": {0: 3, 2: 0.5}},
    ],
    ids=str,
)
def test_without_randomness_a_tree_is_scikit_learns(options):
    random = np.random.default_rng(1)
    X = random.integers(30, size=(3000, 5))
    y = np.digitize(X @ [3, 2, -2, 1, 0] + random.normal(scale=15, size=3000), [40, 70])
    weights = random.uniform(0.5, 2, size=3000)
    options = {"n_estimators": 1, "bootstrap": False, "max_features": None, **options}
    ours, theirs = (
        kind(**options).fit(X, y, weights)
        for kind in (RandomForestClassifier, ensemble.RandomForestClassifier)
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{"max_depth": 4}, {"ccp_alpha": 9.0}, {"min_impurity_decrease": 9.0}], ids=str
)
def test_without_randomness_a_regression_tree_is_scikit_learns(options):
    random = np.random.default_rng(2)
    X = random.integers(30, size=(2000, 4)).astype(float)
    y = X @ random.normal(size=(4, 2)) * 3 + random.normal(size=(2000, 2)) + 1e4
    X[random.random(X.shape) < 0.1] = np.nan
    options = {"n_estimators": 1, "bootstrap": False, "min_samples_leaf": 20, **options}
    ours, theirs = (
        kind(**options).fit(X, y) for kind in (RandomForestRegressor, ensemble.RandomForestRegressor)
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("RandomForestClassifier", load_digits),
        ("RandomForestClassifier", load_breast_cancer),
        ("RandomForestRegressor", load_diabetes),
    ],
)
def test_it_is_as_accurate_as_scikit_learn(name, load):
    X, y = load(return_X_y=True)
    ours, theirs = (
        cross_val_score(kind(40, random_state=0), X, y, cv=3).mean()
        for kind in (globals()[name], getattr(ensemble, name))
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_a_full_tree_returns_its_targets_at_any_scale(scale):
    y = (np.random.default_rng(0).integers(1000, size=200) + 1e6) * scale
    X = np.arange(200.0)[:, None]
    np.testing.assert_allclose(RandomForestRegressor(1, bootstrap=False).fit(X, y).predict(X), y, rtol=1e-15)


def test_one_seed_gives_one_forest_on_any_threads_and_any_kind_of_table():
    frame, y = mixed_frame()
    expected = RandomForestClassifier(9, random_state=3).fit(frame, y).predict_proba(frame)
    arrow = pa.Table.from_pandas(frame)
    for table in (
        frame,
        frame.astype({"town": "category"}),
        frame.astype(object),
        arrow,
        pl.from_arrow(arrow),
    ):
        forest = RandomForestClassifier(9, random_state=3, n_jobs=3).fit(table, y)
        np.testing.assert_array_equal(forest.predict_proba(table), expected)
    assert (RandomForestClassifier(9, random_state=4).fit(frame, y).predict_proba(frame) != expected).any()


def test_a_sparse_matrix_gives_the_dense_forest():
    X, y = load_digits(return_X_y=True)
    dense, thin = (
        RandomForestClassifier(3, random_state=0).fit(rows, y) for rows in (X, sparse.csc_array(X))
    )
    np.testing.assert_array_equal(thin.predict_proba(sparse.csr_array(X)), dense.predict_proba(X))


def test_nominal_features_and_missing_values_are_learned():
    (frame, y), (unseen, truth) = mixed_frame(), mixed_frame(seed=1)
    forest = RandomForestClassifier(30, random_state=0, max_features=None).fit(frame, y)
    assert forest.score(unseen[["noise", "town", "size"]], truth) > 0.95
    assert forest.feature_importances_.argmin() == 2
    np.testing.assert_array_equal(
        forest.predict_proba(unseen.assign(town="new")), forest.predict_proba(unseen.assign(town=None))
    )


def test_one_split_divides_numbered_categories_in_any_way():
    codes = np.tile([[5], [70], [2**40], [2**40 + 1]], (10, 1))
    y = np.tile([0, 1, 0, 1], 10)
    stump = RandomForestClassifier(1, max_depth=1, bootstrap=False, categorical_features=[0]).fit(codes, y)
    assert stump.score(codes, y) == 1


@pytest.mark.parametrize("max_bins", [7, 255])
def test_training_rows_reach_the_leaves_that_they_were_counted_in(max_bins):
    frame, y = mixed_frame(3000)
    frame["shop"] = (np.random.default_rng(0).zipf(1.2, size=len(y)) % 700).astype(str)
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0, max_bins=max_bins).fit(frame, y)
    trees = trees_of(forest)
    reached = np.bincount((forest.apply(frame) + trees.roots).ravel())
    np.testing.assert_array_equal(reached, trees.cover * trees.is_leaf)


def test_a_value_missing_only_later_follows_the_heavier_side():
    X, y = np.arange(10.0)[:, None], np.arange(10) >= 3
    for sign in (1, -1):
        assert RandomForestClassifier(1, bootstrap=False).fit(sign * X, y).predict([[np.nan]])


def test_out_of_bag_scores_come_from_trees_that_did_not_see_the_row():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(600), "id": (np.arange(600) % 250).astype(str)})
    noise = random.integers(2, size=600)
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(frame, noise)
    assert forest.score(frame, noise) > 0.95
    assert abs(forest.oob_score_ - 0.5) < 0.08
    np.testing.assert_allclose(forest.oob_decision_function_.sum(axis=1), 1)


def test_rows_in_every_bag_are_reported_and_left_out():
    X, y = load_diabetes(return_X_y=True)
    with pytest.warns(UserWarning, match=r"\d+ rows are in every tree's bag"):
        forest = RandomForestRegressor(1, oob_score=lambda y, _: len(y), random_state=0).fit(X, y)
    is_out = ~np.isnan(forest.oob_prediction_)
    assert forest.oob_score_ == is_out.sum()
    assert 0.3 < is_out.mean() < 0.44
    np.testing.assert_array_equal(forest.oob_prediction_[is_out], forest.predict(X[is_out]))


def test_hard_voting_counts_trees():
    X, y = load_digits(return_X_y=True)
    soft, hard = (
        RandomForestClassifier(7, max_depth=3, random_state=0, voting=v).fit(X, y) for v in ("soft", "hard")
    )
    trees = trees_of(soft)
    votes = trees.leaf_value.argmax(axis=1)[trees.first_leaf[soft.apply(X) + trees.roots]]
    np.testing.assert_array_equal(hard.predict_proba(X), np.eye(10)[votes].sum(axis=1) / 7)


@pytest.mark.parametrize(("rule", "number"), [("sqrt", 8), ("log2", 6), ("weka", 7), (0.25, 16), (None, 64)])
def test_rules_for_the_number_of_features(rule, number):
    X, y = load_digits(return_X_y=True)
    named, counted = (
        RandomForestClassifier(2, max_features=k, random_state=0).fit(X, y) for k in (rule, number)
    )
    np.testing.assert_array_equal(named.apply(X), counted.apply(X))


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_classes_weigh_the_same(class_weight):
    forest = RandomForestClassifier(50, class_weight=class_weight, random_state=0)
    forest.fit(np.zeros((500, 1)), np.arange(500) < 25)
    np.testing.assert_allclose(forest.predict_proba([[0]]), 0.5, atol=0.02)


def test_max_samples_sets_the_size_of_a_bag():
    X, y = load_digits(return_X_y=True)
    for size, expected in ((100, 100), (0.5, 898)):
        trees = trees_of(RandomForestClassifier(2, max_samples=size).fit(X, y))
        assert trees.cover[trees.roots].tolist() == [expected] * 2


def test_weights_that_leave_max_samples_few_rows_are_pointed_out():
    rows, forest = np.arange(60.0)[:, None], RandomForestRegressor(1, max_samples=0.5)
    with pytest.warns(UserWarning, match="the weights' sum, 1, so each tree draws only 1 of 60") as caught:
        forest.fit(rows, rows[:, 0], np.full(60, 1 / 60))
    assert caught[0].filename == __file__


def test_a_warm_start_gives_the_forest_that_one_fit_would():
    frame, y = mixed_frame()
    whole = RandomForestClassifier(30, random_state=0, oob_score=True).fit(frame, y)
    grown = RandomForestClassifier(4, random_state=0, warm_start=True).fit(frame, y)
    grown.set_params(n_estimators=30, oob_score=True).fit(frame, y)
    np.testing.assert_array_equal(grown.oob_decision_function_, whole.oob_decision_function_)
    np.testing.assert_array_equal(grown.feature_importances_, whole.feature_importances_)
    with pytest.raises(qw.QuickwoodError, match="categories and classes of the first fit"):
        grown.set_params(n_estimators=31).fit(frame.assign(town="other"), y)


def test_it_is_a_source_and_survives_saving(tmp_path):
    frame, y = mixed_frame()
    forest = RandomForestClassifier(5).fit(frame, y)
    qw.compile(forest, engine="bitslice").save(tmp_path / "forest.qwf")
    for twin in (qw.compile(tmp_path / "forest.qwf"), pickle.loads(pickle.dumps(forest))):
        np.testing.assert_array_equal(twin.predict_proba(frame), forest.predict_proba(frame))
        np.testing.assert_array_equal(twin.predict(frame), forest.predict(frame))
    with pytest.raises(qw.QuickwoodError, match="not fitted"):
        qw.compile(RandomForestClassifier())


def test_it_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, None]}, cv=2)
    assert search.fit(*load_digits(return_X_y=True)).best_params_ == {
        "randomforestclassifier__max_depth": None
    }


def test_a_single_class_is_always_predicted():
    forest = RandomForestClassifier(3).fit([[1], [2]], ["a", "a"])
    assert forest.predict([[7]]).tolist() == ["a"]
    assert forest.predict_proba([[7]]).tolist() == [[1.0]]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame({"when": pd.to_datetime(["2020-01-01"] * 2)}), [0, 1], "column 'when' holds dates"),
        (pd.DataFrame({"a": [1, np.inf]}), [0, 1], "row 1, column 'a' holds infinity"),
        (np.array([[1, 1], [2, -np.inf]]), [0, 1], "row 1, column 1 holds infinity; replace it"),
        (pd.DataFrame({"a": [1, "x"]}), [0, 1], "column 'a' mixes text and numbers"),
        (pd.DataFrame({"a": [1, 2]}), ["x", None], "row 1 has no usable label"),
        (pd.DataFrame({"a": []}), [], "0 rows"),
    ],
)
def test_bad_input_is_refused_by_name(X, y, message):
    with pytest.raises(qw.QuickwoodError, match=message):
        RandomForestClassifier().fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"criterion": "squared_error"},
        {"max_depth": 1.5},
        {"max_features": "auto"},
        {"max_features": 0},
        {"max_features": 0.0},
        {"min_samples_split": 1},
        {"max_samples": 0.0},
        {"oob_score": True, "bootstrap": False},
        {"class_weight": {0: -1}},
        {"monotonic_cst": [2]},
        {"voting": "loud"},
        {"categorical_features": ["absent"]},
        {"categorical_features": "auto"},
        {"max_bins": 256},
        {"device": "tpu"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name(options):
    with pytest.raises(qw.QuickwoodError, match=next(iter(options))):
        RandomForestClassifier(**options).fit([[1], [2]], [0, 1])


def test_a_target_that_weighs_nothing_costs_the_others_no_precision():
    X, y = np.arange(5.0)[:, None], [0.25, 0.5, 0.75, 1, 1e30]
    forest = RandomForestRegressor(1, bootstrap=False).fit(X, y, sample_weight=[1, 1, 1, 1, 0])
    assert forest.predict(X).tolist() == [0.25, 0.5, 0.75, 1, 1]


def test_a_target_that_would_round_the_others_together_is_refused():
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    y[7] = 1e30
    with pytest.raises(qw.QuickwoodError, match=r"row 7 has the target 1e\+30.*drop or clip"):
        RandomForestRegressor(1).fit(X, y)
    with pytest.raises(qw.QuickwoodError, match="the values of target 0 cannot be told apart"):
        RandomForestRegressor(1).fit(X, X * [1, 1e20])
    y[7] = 1e12
    np.testing.assert_array_equal(RandomForestRegressor(1, bootstrap=False).fit(X, y).predict(X), y)


def test_a_forest_past_the_limit_of_nodes_is_refused_before_the_rest_is_grown(monkeypatch):
    monkeypatch.setattr("quickwood.train.collecting.MAX_NODES", 100)
    with pytest.raises(qw.QuickwoodError, match="limit of 100 nodes; lower n_estimators"):
        RandomForestRegressor(10**9).fit(np.arange(20)[:, None], np.arange(20))


def test_class_weights_find_classes_that_are_digits_as_text():
    def shares(class_weight):
        forest = RandomForestClassifier(1, bootstrap=False, class_weight=class_weight)
        return forest.fit([[0], [0]], ["0", "1"]).predict_proba([[0]]).tolist()

    assert shares({"1": 3}) == shares({"0": 1, "1": 3, "2": 9}) == [[0.25, 0.75]]
    with pytest.raises(qw.QuickwoodError, match=r"class_weight= names 1, and the classes are \['0', '1'\]"):
        shares({1: 3})


def test_a_warm_start_refuses_another_number_of_targets():
    forest = RandomForestRegressor(1, warm_start=True).fit([[0], [1]], [0, 1])
    with pytest.raises(qw.QuickwoodError, match="as many targets as the first fit, which had 1"):
        forest.set_params(n_estimators=2).fit([[0], [1]], [[0, 0], [1, 1]])


@pytest.mark.parametrize("unit", [0.5, 100])
def test_the_unit_of_the_weights_changes_no_bag(unit):
    rows, weights = np.arange(60.0)[:, None], np.arange(60) % 7
    first, second = (
        RandomForestRegressor(2, random_state=0).fit(rows, rows[:, 0], own)
        for own in (weights, weights * unit)
    )
    np.testing.assert_array_equal(first.estimators_samples_, second.estimators_samples_)


def test_a_warm_start_that_adds_no_tree_says_so():
    forest = RandomForestRegressor(2, warm_start=True).fit([[0], [1]], [0, 1])
    with pytest.warns(UserWarning, match="adds no tree unless n_estimators is above 2") as caught:
        forest.fit([[0], [1]], [5, 6])
    assert caught[0].filename == __file__


def test_sparse_targets_are_refused_with_the_way_out():
    with pytest.raises(qw.InputError, match=r"y is a sparse matrix; pass y.toarray\(\)"):
        RandomForestRegressor(2).fit([[0], [1]], sparse.eye(2))


def test_a_warm_start_names_the_column_that_lacks_a_category():
    frame = pd.DataFrame({"shop": list("abcabc")})
    forest = RandomForestRegressor(1, warm_start=True).fit(frame, np.arange(6))
    with pytest.raises(
        qw.InputError, match=r"the categories of .*shop.* differ; give rows that have them all"
    ):
        forest.set_params(n_estimators=2).fit(frame[:2], np.arange(2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"monotonic_cst": [[1, 0], 1]}, "must be None or an array-like of -1, 0 or 1"),
        ({"class_weight": {0: "heavy", 1: 1}}, "must give each class a number, not 'heavy'"),
    ],
)
def test_options_that_are_not_numbers_are_refused_by_name(options, cause):
    with pytest.raises(qw.OptionError, match=cause):
        RandomForestClassifier(1, **options).fit(np.eye(2), [0, 1])
