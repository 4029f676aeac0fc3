"""A sparse matrix gives the forest that its dense copy gives, and is never filled in."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from quickwood.errors import InputError
from quickwood.model import forest_of
from quickwood.train import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.train.table import read_training_table


def awkward_matrix(dtype):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 60)) * (random.random((2500, 60)) < 0.02)
    X[:, 0] = random.normal(size=2500) * (random.random(2500) < 0.5)  # More values than bins, around zero.
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = 7, 0, random.integers(1, 4, 2500), -np.abs(X[:, 4])
    X[random.random(2500) < 0.05, 5], X[:3] = np.nan, 0
    matrix = csr_array(X.astype(dtype))
    matrix.data[::50] = 0  # Zeros that are stored.
    return matrix, X[:, 0] + X[:, 3] + np.nansum(X[:, 4:20], axis=1), random.integers(3, size=2500)


@pytest.mark.parametrize(
    ("kind", "dtype", "weighted"),
    [
        (RandomForestClassifier, np.float32, False),
        pytest.param(RandomForestClassifier, np.float64, True, marks=pytest.mark.extended),
        pytest.param(RandomForestRegressor, np.float64, False, marks=pytest.mark.extended),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out-of-bag score")
def test_a_sparse_matrix_gives_its_dense_copys_forest(kind, dtype, weighted):
    matrix, y, weights = awkward_matrix(dtype)
    assert read_training_table(matrix, None, None).is_sparse
    y = y if kind is RandomForestRegressor else np.digitize(y, [1, 2.5, 5])
    sparse, dense = (
        kind(4, oob_score=True, random_state=0, n_jobs=2).fit(X, y, weights if weighted else None)
        for X in (matrix, matrix.toarray())
    )
    found, expected = (forest_of(forest._model) for forest in (sparse, dense))
    assert found.encoding.rounds_to_float32 == expected.encoding.rounds_to_float32
    for name in ("feature", "threshold", "missing_left", "leaf_value"):
        np.testing.assert_array_equal(getattr(found.trees, name), getattr(expected.trees, name))
    assert sparse.oob_score_ == dense.oob_score_


@pytest.mark.extended
def test_memory_follows_the_stored_cells():
    n_rows, n_columns, rows = 100_000, 2**18, np.arange(100_000)
    X = csr_array((np.ones(n_rows, np.float32), (rows, rows % 7 * 7000)), (n_rows, n_columns))
    tracemalloc.start()
    try:
        forest = RandomForestClassifier(20, oob_score=True, max_samples=0.2).fit(X, rows % 7)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert forest.oob_score_ == 1
    assert peak < 200 * n_columns


def test_a_tree_keeps_nothing_for_the_columns_that_it_does_not_use():
    n_columns, rows = 10_000, np.arange(20)
    X = csr_array((np.ones(20, np.float32), (rows, rows % 2 * 7000)), (20, n_columns))
    few, many = (RandomForestClassifier(n_trees, random_state=0).fit(X, rows % 2) for n_trees in (1, 21))
    assert (len(pickle.dumps(many)) - len(pickle.dumps(few))) / 20 < n_columns / 10
    assert np.flatnonzero(many.feature_importances_).tolist() == [0, 7000]


@pytest.mark.parametrize(
    "kind", [RandomForestRegressor, pytest.param(ExtraTreesRegressor, marks=pytest.mark.extended)]
)
def test_columns_may_be_read_in_groups_of_any_size(kind, monkeypatch):
    matrix, y, _ = awkward_matrix(np.float32)
    monkeypatch.setattr("quickwood.train.sparse_levels.GROUP_CELLS", 120)
    sparse, dense = (forest_of(kind(2, random_state=0).fit(X, y)._model) for X in (matrix, matrix.toarray()))
    np.testing.assert_array_equal(sparse.trees.threshold, dense.trees.threshold)


@pytest.mark.parametrize(
    ("cells", "rounds"), [([0.1, 0.2], True), ([2**30, 2**30 + 1], False), ([1e300, 1], False)]
)
def test_one_column_can_keep_a_sparse_matrix_in_float64(cells, rounds):
    X = csr_array((np.array([0.1, 0.1, *cells]), ([0, 0, 1, 2], [3, 4, 7, 7])), (20, 20))
    assert read_training_table(X, None, None).encoding.rounds_to_float32 == rounds


@pytest.mark.parametrize("block_cells", [100, 2**20])
def test_infinity_in_a_sparse_matrix_is_refused_by_its_place(block_cells, monkeypatch):
    monkeypatch.setattr("quickwood.train.table.BLOCK_CELLS", block_cells)
    matrix, y, _ = awkward_matrix(np.float32)
    matrix[1200, 1] = np.inf
    with pytest.raises(InputError, match=r"row 1,?200, column 1 holds infinity"):
        RandomForestRegressor(1).fit(matrix, y)
