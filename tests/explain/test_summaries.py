"""A background's counted patterns, against the search and the definition, and how they are kept."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quickwood as qw
from quickwood.explain import explainer, summand, summaries
from quickwood.forest import FeatureRule
from quickwood.jit.target import host_targets
from tests.explain.definition import against, shapley
from tests.explain.test_definition import FORESTS, assert_explains
from tests.forests import assert_same_bits, edge_rows, random_forest, with_trees

extended = pytest.mark.extended


@pytest.fixture
def made(monkeypatch):
    """The summaries that have been made, in order."""
    made, summarise = [], summand.Summand.summarise

    def recording(*arguments):
        made.append(summarise(*arguments))
        return made[-1]

    monkeypatch.setattr(summand.Summand, "summarise", recording)
    return made


def chain(depth):
    """Each split has a column of its own, and sends a positive value on."""
    forest = random_forest(1, leaves=[depth + 1], style="chain", n_columns=depth, dtype=np.float64)
    nodes, rules = np.arange(2 * depth + 1), np.full(depth, FeatureRule.PLAIN)
    encoding = replace(forest.encoding, feature_column=np.arange(depth), feature_rule=rules)
    feature = np.where(forest.trees.is_leaf, -1, nodes // 2)
    return with_trees(replace(forest, encoding=encoding), feature=feature, threshold=nodes * 0.0)


@pytest.mark.parametrize(
    "name", ["plain", *(pytest.param(it, marks=extended) for it in ("categories", "classes", "vectors"))]
)
@pytest.mark.parametrize("most_bytes", [0, 1500])
def test_trees_whose_counts_do_not_fit_are_searched(name, most_bytes, made, monkeypatch):
    monkeypatch.setattr(explainer, "SUMMARY_BYTES", most_bytes)
    forest = FORESTS[name]()
    X, background = edge_rows(forest, 3, np.float64), edge_rows(forest, 530, np.float64, seed=1)
    assert_explains(qw.Model(forest), X, shapley(against(forest, X, background), 5), background=background)
    assert made[0].is_searched.any()
    assert (made[0].counts is None) == (most_bytes == 0)


@extended
@pytest.mark.parametrize("depth", [8, 9, 17, 32, 33])
def test_counts_give_the_values_of_the_search_on_paths_of_up_to_32_players(depth, made, monkeypatch):
    X = np.random.default_rng(0).normal(1.7, size=(300, depth))
    found = []
    for visit_cycles in (0, 1e9):
        monkeypatch.setattr(summaries, "VISIT_CYCLES", visit_cycles)
        model = qw.Model(chain(depth))
        found.append([model.explain(X[:70], background=X, interactions=it).values for it in (False, True)])
    assert [it.is_searched[0] for it in made] == [True, depth > 32]
    for searched, counted in zip(*found, strict=True):
        assert_allclose(counted, searched, atol=1e-12)


@extended
def test_a_deep_tree_is_searched_until_the_background_is_large(made):
    forest = random_forest(1, leaves=[2000], n_columns=12, dtype=np.float64)
    model, X = qw.Model(forest), edge_rows(forest, 500, np.float64)
    for size in (1, 500):
        model.explain(X[0], background=X[:size])
    assert [it.is_searched[0] for it in made] == [True, False]


@pytest.mark.parametrize("huge", range(5))
def test_a_huge_leaf_does_not_round_the_others_away(huge):
    forest = chain(4)
    forest = with_trees(forest, leaf_value=np.where(np.arange(5) == huge, 1e18, np.arange(5.0))[:, None])
    X = np.random.default_rng(0).normal(0.5, size=(40, 4))
    X[:, min(huge, 3)] = 1 if huge < 4 else -1  # No mix of rows reaches it.
    assert_explains(qw.Model(forest), X[:5], shapley(against(forest, X[:5], X), 4), background=X)


@extended
@pytest.mark.parametrize("interactions", [False, True])
def test_bits_depend_on_no_block_of_rows_or_of_the_background(interactions, made, monkeypatch):
    monkeypatch.setattr(explainer, "SUMMARY_BYTES", 2**18)  # Too few for the last tree.
    monkeypatch.setattr(explainer, "THREAD_MICROSECONDS", 1)
    forest, deep = (random_forest(15, n_columns=20, width=2, leaves=(3, 30, last)) for last in (30, 900))
    X, background = edge_rows(forest, 4200, np.float32), edge_rows(forest, 4700, np.float32, seed=1)
    for source, rows in ((forest, X), (deep, X[:130])):
        options = {"background": background, "interactions": interactions}
        expected = qw.compile(source, threads=1).explain(rows, **options).values
        for target in host_targets():
            with monkeypatch.context() as patch:
                patch.setenv("QUICKWOOD_ISA", target.name)
                model = qw.compile(source, threads=3)
                assert_same_bits(
                    model.explain(rows[:70], memory_limit=2**19, **options).values, expected[:70]
                )
                for part in (5, slice(7, 24), slice(None)):
                    assert_same_bits(model.explain(rows[part], **options).values, expected[part])
    assert made[-1].counts is not None
    assert made[-1].is_searched.any()


@extended
def test_a_large_background_against_shap():
    import shap
    from sklearn.ensemble import GradientBoostingRegressor

    X = np.random.default_rng(0).normal(size=(5000, 12)).astype(np.float32)
    source = GradientBoostingRegressor(n_estimators=5, max_depth=9, random_state=0)
    source.fit(X[:500], np.sin(X[:500]).sum(axis=1))
    expected = shap.TreeExplainer(source, shap.maskers.Independent(X, max_samples=len(X)))(X[:10])
    assert_allclose(qw.compile(source).explain(X[:10], background=X).values, expected.values, atol=1e-6)


@pytest.fixture
def plain():
    forest = FORESTS["plain"]()
    X = edge_rows(forest, 600, np.float64)
    return (
        qw.Model(forest),
        X,
        lambda background: qw.Model(forest).explain(X[:9], background=background).values,
    )


def test_a_summary_is_found_by_what_the_background_holds(plain, made):
    model, X, afresh = plain
    background = X.copy()
    before = model.explain(X[:9], background=background).values
    assert_same_bits(model.explain(X[:9], background=np.asfortranarray(X)).values, before)
    model.explain(X[:9], background=X, interactions=True)
    assert len(made) == 1
    background[-1] = X[0]
    after = model.explain(X[:9], background=background).values
    assert_same_bits(after, afresh(background))
    assert not np.array_equal(after, before)


def test_a_background_that_changes_as_it_is_counted_is_not_kept(plain, monkeypatch):
    model, X, afresh = plain
    background, count = X.copy(), summand.count_patterns

    def meddling(*arguments):
        background[:300] = X[0]
        return count(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(summand, "count_patterns", meddling)
        model.explain(X[:9], background=background)
    assert_same_bits(model.explain(X[:9], background=X).values, afresh(X))


def test_only_the_latest_summaries_are_kept(plain, made, monkeypatch):
    model, X, _ = plain

    def n_made(*firsts):
        before = len(made)
        for first in firsts:
            model.explain(X[0], background=X[first:])
        return len(made) - before

    assert [n_made(0, 1, 2, 3), n_made(0, 4), n_made(0, 2, 3, 4), n_made(1)] == [4, 1, 0, 1]
    monkeypatch.setattr(summaries, "SUMMARY_BYTES", 1.5 * made[0].n_bytes)
    assert n_made(5, 5, 1, 5) == 3


@extended
def test_threads_with_their_own_backgrounds_get_their_own_values(plain):
    model, X, afresh = plain
    backgrounds = [X[100 * at :] for at in range(6)]
    expected = list(map(afresh, backgrounds))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda it: model.explain(X[:9], background=it).values, backgrounds * 4))
    assert_same_bits(np.array(found), np.array(expected * 4))
