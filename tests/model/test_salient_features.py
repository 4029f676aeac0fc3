"""`Model.salient_features`: how often each column is tested on a row's paths."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

import quickwood as qw
from quickwood.forest import Output, Rows, reference
from quickwood.system import threads
from tests.cascades import N_COLUMNS, by_reference, random_layers, rows_for
from tests.forests import ZERO_BAND, assert_same_bits, edge_rows, random_forest

X = np.random.default_rng(0).normal(size=(700, 6)).astype(np.float32)
X[(X < -0.5) | (np.arange(6) == 2)] = 0  # Sparse, and with a column that no tree tests.
FRAME = pd.DataFrame(X, columns=list("abcdef"))
ENGINES = ["bitslice", "walk", "bolt", qw.Bolt(dictionary_parts=2, table_parts=2)]


def counted(forest, rows):
    return reference.predict(forest, Output.TEST_COUNTS, Rows.of_array(rows))


@pytest.fixture(scope="module")
def estimator():
    labels = (X[:, 0] > 0).astype(int) + (X[:, 1] > X[:, 5])
    return RandomForestClassifier(7, max_depth=6, random_state=0).fit(FRAME, labels)


@pytest.fixture(scope="module")
def counts(estimator):
    visited, _ = estimator.decision_path(FRAME)
    features = np.concatenate([tree.tree_.feature for tree in estimator.estimators_])
    return (visited @ (features[:, None] == np.arange(6))).astype(np.int32)


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_the_counts_are_those_of_scikit_learns_decision_path(estimator, counts, engine):
    model = qw.compile(estimator, engine=engine)
    for _ in range(2):  # The second time, the native entry point takes the call.
        for part in (np.s_[:], np.s_[:0], np.s_[:3], 5):
            assert_same_bits(model.salient_features(X[part]), counts[part])


def test_every_form_of_input(estimator, counts):
    model = qw.compile(estimator)
    for rows in (FRAME, FRAME[list("fedcba")], sparse.csr_array(X), sparse.csc_matrix(X), X.tolist()):
        assert_same_bits(model.salient_features(rows), counts)
    for row in (X[5].tolist(), FRAME.iloc[5].to_dict()):
        assert_same_bits(model.salient_features(row), counts[5])


def test_a_column_that_gives_several_features_has_all_their_tests():
    forest = random_forest(3, dtype=np.float64, zero_band=ZERO_BAND, n_categories=5)
    columns = forest.encoding.feature_column % 2
    forest = replace(forest, encoding=replace(forest.encoding, feature_column=columns))
    assert len(forest.used_features) > len(forest.used_columns) == 2
    rows, trees = edge_rows(forest, 200, np.float64), forest.trees
    found = qw.compile(forest).salient_features(rows)
    assert_same_bits(found, counted(forest, rows))
    leaves = reference.find_leaves(trees, reference.encode(forest, rows, Rows.of_array(rows)))
    assert np.array_equal(found[:, :2].sum(axis=1), trees.depth[trees.is_leaf][leaves].sum(axis=1))


def test_one_row_of_one_column_keeps_its_axis():
    model = qw.compile(random_forest(0, leaves=[2, 1, 2], n_columns=1))
    for row in ([0.5], np.array([0.5]), np.array([0.5])):
        assert_same_bits(model.salient_features(row), np.array([2], np.int32))
    assert_same_bits(model.salient_features(np.zeros((3, 1))), np.full((3, 1), 2, np.int32))


@pytest.mark.parametrize("engine", ENGINES[:3])
@pytest.mark.parametrize("leaves", [[], [1, 1]], ids=["no trees", "single leaves"])
def test_a_forest_without_splits_tests_nothing(engine, leaves):
    model = qw.compile(random_forest(0, leaves=leaves, n_columns=6), engine=engine)
    assert_same_bits(model.salient_features(X), np.zeros(X.shape, np.int32))


def test_a_value_that_the_source_refuses_is_refused():
    model = qw.compile(random_forest(1, allows_missing=False))
    with pytest.raises(qw.QuickwoodError, match="is missing"):
        model.salient_features(np.full((2, model.n_features_in_), np.nan))


def test_threads_share_a_batch_with_no_memory_beyond_the_output(estimator, counts, monkeypatch):
    model, share, teams = qw.compile(estimator, threads=2), threads.share, []
    model.salient_features(X)
    monkeypatch.setattr(threads, "share", lambda *arguments: teams.append(arguments[-1]) or share(*arguments))
    rows = np.tile(X, (400, 1))
    tracemalloc.start()
    try:
        found = model.salient_features(rows)
        assert tracemalloc.get_traced_memory()[1] - found.nbytes < 2**20
    finally:
        tracemalloc.stop()
    assert teams == [2]
    assert_same_bits(found, np.tile(counts, (400, 1)))


@pytest.mark.parametrize("shape", ["all float32", "mixed, binary"])
def test_a_cascade_counts_the_inputs_columns_in_every_forest(shape):
    layers = random_layers(shape)
    widened = rows = rows_for(layers, 600, np.float64)
    total = np.zeros(rows.shape, np.int32)
    for layer in layers:
        total += sum(counted(forest, widened)[:, :N_COLUMNS] for forest in layer)
        widened = np.hstack([rows, *(by_reference(forest, widened)[0] for forest in layer)])
    model = qw.compile(qw.Cascade(layers))
    assert_same_bits(model.salient_features(rows), total)
    assert_same_bits(model.salient_features(rows[9]), total[9])


def test_a_cascade_skips_the_columns_that_it_never_reads(estimator, counts):
    assert_same_bits(qw.compile(qw.Cascade([[estimator, estimator]])).salient_features(FRAME), 2 * counts)
