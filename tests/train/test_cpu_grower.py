import numpy as np
import pytest
from scipy.special import xlogy

from quickwood.jit.target import host_targets
from quickwood.train import costs
from quickwood.train.cpu import CpuGrower
from tests.train.growths import CASES, growth_of
from tests.train.plain_growth import ON, assert_same_tree, grow_tree

SPARSE = {"sparse": True, "blanks": 0.99, "n_features": 200, "n_rows": 150, "max_depth": 9}
# Those that reach the CPU's own layouts and searches.
CASES = CASES | {
    "heavy": {"n_rows": 7000, "max_depth": 4, "n_features": 20, "n_drawn": 5},
    "a word of marks": {"blanks": 0.9, "n_features": 40, "n_drawn": 9, "n_classes": 19, "max_depth": 7},
    "lines of marks": {"blanks": 0.95, "n_features": 1100, "n_drawn": 12, "n_rows": 100},
    "sparse": SPARSE | {"n_drawn": 90},
    "sparse with missing": SPARSE | {"n_drawn": 60, "gaps": True},
}


def grow(growth, n_trees, n_threads=1):
    grown = {}
    CpuGrower(growth, n_threads).grow(range(n_trees), grown.__setitem__)
    return [grown[tree] for tree in range(n_trees)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.extended
def test_every_target_grows_the_plain_twins_trees(case, monkeypatch):
    growth = growth_of(**CASES[case])
    expected = [grow_tree(growth, tree) for tree in range(2)]
    assert len(expected[0].nodes) > 15
    for target in host_targets():
        monkeypatch.setenv("QUICKWOOD_ISA", target.name)
        for found, wanted in zip(grow(growth, 2), expected, strict=True):
            assert_same_tree(found, wanted)


def test_fetching_every_column_ahead_changes_no_tree(monkeypatch):
    growth = growth_of(n_features=20, n_drawn=9)
    expected = grow(growth, 2)
    monkeypatch.setattr("quickwood.train.cpu.matrix.CACHED_BYTES", 0)
    for found, wanted in zip(grow(growth, 2), expected, strict=True):
        assert_same_tree(found, wanted)


def test_threads_change_no_tree():
    growth = growth_of(gaps=True)
    for alone, shared in zip(grow(growth, 12), grow(growth, 12, n_threads=5), strict=True):
        assert_same_tree(alone, shared)


def test_the_entropy_term_is_x_log_x():
    x = np.concatenate([np.arange(5000.0), 2.0**31 - np.arange(1, 99)])
    np.testing.assert_allclose(costs.fold(ON, costs.Criterion.ENTROPY, 0.0, None, x), xlogy(x, x), rtol=3e-11)
