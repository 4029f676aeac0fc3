import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_hastie_10_2
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood as qw
from quickwood.model import forest_of
from quickwood.train import CompactForestClassifier, RandomForestClassifier
from quickwood.train.compact.nodes import MAX_STEP
from tests.train.tables import NOMINAL, awkward_rows, mixed_frame, trees_of

pytestmark = pytest.mark.extended


@pytest.mark.extended
@parametrize_with_checks(
    [CompactForestClassifier()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "folds and penalties count rows, not weight"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_grid_search():
    X, y = make_hastie_10_2(600, random_state=0)
    pipeline = make_pipeline(StandardScaler(), CompactForestClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"compactforestclassifier__n_estimators": [1, 40]}, cv=2).fit(X, y)
    assert search.best_estimator_[-1].n_estimators_ == 40


def test_it_matches_a_large_random_forest_with_a_twentieth_of_the_nodes():
    X, y = make_hastie_10_2(5000, random_state=0)
    y = np.where(np.random.default_rng(0).random(len(y)) < 0.1, -y, y)
    X, held_out, y, wanted = train_test_split(X, y, test_size=0.5, random_state=0)
    large = RandomForestClassifier(200, random_state=0).fit(X, y)
    compact = CompactForestClassifier(random_state=0).fit(X, y)
    assert compact.score(held_out, wanted) > large.score(held_out, wanted) - 0.01
    assert trees_of(compact).n_nodes * 20 < trees_of(large).n_nodes
    assert trees_of(compact).max_depth == 6


def test_many_classes_get_a_tree_each_in_every_round():
    X, held_out, y, wanted = train_test_split(*load_digits(return_X_y=True), random_state=0)
    fitted = CompactForestClassifier(25, max_depth=3).fit(X, y)
    assert (fitted.n_estimators_, trees_of(fitted).n_trees, trees_of(fitted).max_depth) == (25, 250, 3)
    assert fitted.score(held_out, wanted) > 0.94


def test_the_round_count_follows_the_data():
    X, y = make_hastie_10_2(500, random_state=0)
    shallow, deep = (CompactForestClassifier(max_depth=d, random_state=0).fit(X, y) for d in (1, None))
    noise = CompactForestClassifier(random_state=0).fit(X, np.random.default_rng(0).permutation(y))
    assert shallow.n_estimators_ > deep.n_estimators_ > 10 > noise.n_estimators_
    assert trees_of(deep).max_depth > 6
    fixed = CompactForestClassifier(deep.n_estimators_, max_depth=None).fit(X, y)
    np.testing.assert_array_equal(fixed.predict_proba(X), deep.predict_proba(X))


def test_a_higher_penalty_gives_smaller_trees():
    X, y = make_hastie_10_2(1500, random_state=0)
    fits = (CompactForestClassifier(5, complexity_penalty=p).fit(X, y) for p in (0, 0.5, 2, np.inf))
    sizes = [trees_of(fitted).n_nodes for fitted in fits]
    assert sizes[0] > sizes[1] > sizes[2] > sizes[3] == 5


def test_a_split_that_gains_nothing_is_kept_for_those_below_it():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    y = X[:, 0] ^ X[:, 1]
    assert CompactForestClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_a_leaf_is_linear_in_its_parents_feature_unless_that_is_nominal():
    X, classes, _ = awkward_rows(0, n_classes=2)
    trees = trees_of(CompactForestClassifier(10, categorical_features=NOMINAL).fit(X, classes))
    parent, splits = np.zeros(trees.n_nodes, int), np.flatnonzero(~trees.is_leaf)
    parent[splits + 1] = parent[trees.right[splits]] = splits
    parent, n_terms = parent[trees.is_leaf], np.diff(trees.linear.start)
    assert set(n_terms) == {0, 1}
    np.testing.assert_array_equal(trees.linear.feature, trees.feature[parent[n_terms == 1]])
    assert set(n_terms[trees.category_set[parent] >= 0]) == {0}


def test_one_stump_follows_a_slope():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (20000, 1))
    fitted = CompactForestClassifier(1, max_depth=1, learning_rate=1).fit(
        x, random.random(20000) < expit(x[:, 0])
    )
    grid = np.linspace(-1, 1, 21)
    np.testing.assert_allclose(qw.compile(fitted).predict_raw(grid[:, None]), grid, atol=0.15)


def test_no_line_is_steep_within_the_training_range():
    random = np.random.default_rng(0)
    X = np.column_stack([random.standard_cauchy(2000), random.random(2000)]).astype(np.float32)
    X[X[:, 1] < 0.5, 0] /= 1e4  # Leaves here see a sliver of the range, and would fit it steeply.
    y = random.random(2000) < expit(np.where(X[:, 1] < 0.5, 1e4 * X[:, 0] + 2, -2))
    model = qw.compile(CompactForestClassifier(1, learning_rate=1).fit(X, y))
    crossed = np.column_stack([np.tile(X[:, 0], 20), np.repeat(X[:20, 1], len(X))])
    assert np.abs(model.predict_raw(crossed) - forest_of(model).reduction.start).max() <= MAX_STEP + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_far_beyond_the_training_range_the_classes_stay_on_their_sides(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (200, 1))
    fitted = CompactForestClassifier(random_state=0).fit(x, x[:, 0] > 0)
    assert fitted.predict([[-3e38], [-1e3], [1e3], [3e38]]).tolist() == [False, False, True, True]
    with pytest.raises(qw.QuickwoodError, match="row 0, column 0 is infinite"):
        fitted.predict([[np.inf]])


def test_text_categories_and_missing_values_survive_saving(tmp_path):
    frame, y = mixed_frame()
    fitted = CompactForestClassifier(random_state=0).fit(frame, y)
    new, wanted = mixed_frame(seed=1)
    assert fitted.score(new, wanted) > 0.98
    new.loc[0, "town"], new.loc[1, "town"] = "unseen", None
    qw.compile(fitted).save(tmp_path / "model.qwf")
    for copy in (qw.compile(tmp_path / "model.qwf"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict_proba(new), fitted.predict_proba(new))


def test_a_column_of_many_meaningless_categories_does_little_harm():
    X, y = make_hastie_10_2(4000, random_state=0)
    frame = pd.DataFrame(X).rename(columns=str)
    with_ids = frame.assign(id=np.random.default_rng(0).integers(400, size=len(y)).astype(str))
    clean, noisy = (
        CompactForestClassifier(30).fit(rows[:2000], y[:2000]).score(rows[2000:], y[2000:])
        for rows in (frame, with_ids)
    )
    assert noisy > clean - 0.015


def test_sparse_input_gives_the_dense_model():
    X, y = load_digits(return_X_y=True)
    dense, packed = (CompactForestClassifier(2).fit(rows, y) for rows in (X, sparse.csc_array(X)))
    np.testing.assert_array_equal(packed.predict_proba(sparse.csr_array(X)), dense.predict_proba(X))


def test_weights_set_the_odds_and_the_cover_in_any_unit():
    X, y = np.repeat([[0.0], [1.0]], 200, axis=0), np.tile([0, 1], 200)
    weights = np.where(y == X[:, 0], 3.0, 1.0)
    fitted, tiny = (CompactForestClassifier(30).fit(X, y, weights * unit) for unit in (1, 2.0**-600))
    np.testing.assert_allclose(fitted.predict_proba([[0], [1]])[:, 1], [0.25, 0.75], atol=0.06)
    np.testing.assert_array_equal(tiny.predict_proba(X), fitted.predict_proba(X))
    assert trees_of(fitted).cover[:3].tolist() == [800, 400, 400]


def test_labels_of_no_weight_are_ignored():
    X, y = load_iris(return_X_y=True)
    weights = np.arange(len(y)) % 4 > 0
    first, second = (
        CompactForestClassifier(random_state=0).fit(X, labels, weights).predict_proba(X)
        for labels in (y, np.where(weights, y, 2 - y))
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_threads_do_not_change_the_model(load):
    X, y = load(return_X_y=True)
    one, many = (CompactForestClassifier(n_jobs=n_jobs, random_state=3).fit(X, y) for n_jobs in (1, 4))
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))


@pytest.mark.parametrize("labels", ["a", "aaaa", "ab", "aabb", "abc"])
def test_tiny_tables_and_a_single_class(labels):
    X, y = np.arange(len(labels))[:, None], list(labels)
    fitted = CompactForestClassifier(random_state=0).fit(X, y)
    assert fitted.predict(X).tolist() == y
    np.testing.assert_allclose(fitted.predict_proba(X) @ np.ones(len(set(y))), 1)


def test_a_class_of_three_rows_is_learned():
    X, y = load_iris(return_X_y=True)
    fitted = CompactForestClassifier(random_state=0).fit(np.vstack([X, [[20] * 4] * 3]), [*y, 3, 3, 3])
    assert fitted.score(X, y) > 0.98
    assert fitted.predict([[20] * 4]) == 3


def test_more_categories_than_bins_and_a_column_with_no_values():
    codes = np.concatenate([np.repeat(np.arange(200), 10), np.arange(200, 400)])
    X, y = np.column_stack([codes * 3.0, np.full(len(codes), np.nan)]), (codes % 2 == 0) | (codes >= 200)
    assert CompactForestClassifier(10, categorical_features=[0]).fit(X, y).score(X, y) == 1


def test_progress_counts_rounds():
    for n_estimators in (3, None):
        estimator, steps = CompactForestClassifier(n_estimators, random_state=0), []
        estimator._on_progress = lambda *step, steps=steps: steps.append(step)
        estimator.fit(*load_iris(return_X_y=True))
        assert steps == [
            (done + 1, n_estimators) for done in range(n_estimators or estimator.n_estimators_ + 10)
        ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("max_depth", 0),
        ("max_depth", 2.5),
        ("learning_rate", 0),
        ("learning_rate", 2),
        ("complexity_penalty", -1),
        ("complexity_penalty", np.nan),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(qw.QuickwoodError, match=name):
        CompactForestClassifier(**{name: value}).fit([[0], [1]], [0, 1])
