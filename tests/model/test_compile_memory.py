"""Compiling takes memory in proportion to the forest."""

import tracemalloc

import numpy as np
import pytest

import quickwood as qw
from tests.forests import random_forest, with_trees

ROWS = np.random.default_rng(0).normal(size=(600, 7)).astype(np.float32)


def replicated(n_copies):
    """Return copies of eight trees, which have 1,016 nodes."""
    forest = random_forest(0, leaves=[64] * 8)
    trees = forest.trees
    by_item = ("tree_output", "feature", "threshold", "missing_left", "category_set", "leaf_id")
    return with_trees(
        forest,
        tree_start=np.arange(8 * n_copies + 1) * 127,
        leaf_value=np.tile(trees.leaf_value, (n_copies, 1)),
        **{name: np.tile(getattr(trees, name), n_copies) for name in by_item},
    )


def peak_bytes(forest, engine):
    tracemalloc.start()
    try:
        model = qw.compile(forest, engine=engine, threads=1)
        model.predict(ROWS)
        model.predict(ROWS[0])
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("engine", ["auto", "bitslice"])
def test_memory_up_to_the_first_predictions_grows_linearly(engine):
    model = qw.compile(replicated(100), engine=engine, threads=1)
    model.predict(ROWS), model.predict(ROWS[0])  # So that imports do not pad the smaller figure.
    small, large = (peak_bytes(replicated(n_copies), engine) for n_copies in (100, 1000))
    assert large < 12 * small
    assert large < 400 * 1_016_000
