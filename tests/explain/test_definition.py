"""Random forests with every feature of the format, against the definition and against themselves."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quickwood as qw
from quickwood import Model
from quickwood.errors import OptionError
from quickwood.forest import FeatureRule
from quickwood.jit.target import host_targets
from tests.explain.definition import against, by_cover, raw_scores, shapley
from tests.forests import (
    ZERO_BAND,
    assert_same_bits,
    edge_rows,
    forest_with_lookups,
    random_forest,
    with_reduction,
    with_trees,
    word_rows,
)

SMALL = {"n_columns": 5, "leaves": (1, 2, 5, 17, 40), "dtype": np.float64}
FORESTS = {
    "plain": lambda: random_forest(1, **SMALL),
    "categories": lambda: random_forest(3, **SMALL, n_categories=6, zero_band=ZERO_BAND, missing_value=-0.5),
    "classes": lambda: random_forest(5, **SMALL, n_outputs=3, rounds_to_float32=True),
    "vectors": lambda: sparse_leaves(random_forest(7, **SMALL, width=5, n_outputs=6, divisor=3)),
    "chains": lambda: with_reduction(random_forest(9, **SMALL, style="chain"), scale=-2.0, bias=np.ones(1)),
    "stumps": lambda: random_forest(11, **SMALL | {"leaves": (1, 1)}),
    "no trees": lambda: random_forest(13, **SMALL | {"leaves": ()}),
}


def sparse_leaves(forest):
    values = forest.trees.leaf_value
    return with_trees(forest, leaf_value=values * (np.random.default_rng(0).random(values.shape) < 0.3))


def assert_explains(model, X, expected, **options):
    base, values, pairs = (part[..., 0] if part.shape[-1] == 1 else part for part in expected)
    found = model.explain(X, **options)
    assert (found.values.shape, found.base_values.shape) == (values.shape, base.shape)
    assert_allclose(found.base_values, base, atol=1e-11)
    assert_allclose(found.values, values, atol=1e-11)
    assert_allclose(model.explain(X, interactions=True, **options).values, pairs, atol=1e-11)


@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_by_cover_equal_the_definition(name, dtype):
    forest = FORESTS[name]()
    X = edge_rows(forest, 70, dtype)
    assert_explains(Model(forest), X, shapley(by_cover(forest, X), 5))


@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize("n_background", [1, 70, 530])
def test_values_against_a_background_equal_the_definition(name, n_background):
    forest = with_trees(FORESTS[name](), cover=None)
    X = edge_rows(forest, 66 if n_background == 1 else 3, np.float64)
    background = edge_rows(forest, n_background, np.float64, seed=1)
    assert_explains(Model(forest), X, shapley(against(forest, X, background), 5), background=background)


@pytest.mark.parametrize("options", [{}, {"interactions": True}, {"background": True}], ids=str)
def test_bits_depend_on_no_target_batch_size_thread_count_or_memory_limit(options, monkeypatch):
    forest = random_forest(15, n_columns=24, n_categories=4, width=2, leaves=(3, 200, 200))
    X = edge_rows(forest, 600, np.float32)
    options = {"background": X[:9]} if "background" in options else options
    expected = qw.compile(forest, threads=1).explain(X, **options).values
    for target in host_targets():
        monkeypatch.setenv("QUICKWOOD_ISA", target.name)
        model = qw.compile(forest, threads=3)
        for rows in (5, slice(1, 2), slice(2, 4), slice(7, 24), slice(None)):
            assert_same_bits(model.explain(X[rows], **options).values, expected[rows])
    with pytest.raises(OptionError, match="more than the memory_limit") as caught:
        model.explain(X, memory_limit=1, **options)
    least = int(str(caught.value).split()[4].replace(",", ""))
    for limit in (least, 8 * least):
        assert_same_bits(model.explain(X[:70], memory_limit=limit, **options).values, expected[:70])


@pytest.mark.parametrize("depth", [60, 600])
def test_a_path_of_many_players_is_still_exact(depth):
    """Only the last leaf has a value, and the row reaches it, so symmetry gives every player's value."""
    forest = random_forest(1, leaves=[depth + 1], style="chain", n_columns=depth, dtype=np.float64)
    nodes, is_leaf = np.arange(2 * depth + 1), forest.trees.is_leaf
    rules = np.full(depth, FeatureRule.PLAIN)
    encoding = replace(forest.encoding, feature_column=np.arange(depth), feature_rule=rules)
    chain = replace(
        forest.trees,
        feature=np.where(is_leaf, -1, nodes // 2),
        threshold=nodes * 0.0,
        cover=np.where(nodes % 2, 0.1, 0.9),
        leaf_value=np.eye(depth + 1)[:, -1:],
    )
    model = Model(replace(forest, trees=chain, encoding=encoding))
    assert_allclose(model.explain(np.ones(depth)).values, (1 - 0.9**depth) / depth, rtol=1e-9)
    assert_allclose(model.explain(np.ones(depth), background=-np.ones(depth)).values, 1 / depth, rtol=1e-12)


def test_derived_columns_give_their_credit_to_their_sources():
    forest, (given, numbers) = forest_with_lookups(1), word_rows(70)
    for options in ({}, {"background": given[:5]}):
        found = Model(forest).explain(given, **options)
        assert_allclose(found.values.sum(axis=1) + found.base_values, raw_scores(forest, numbers), atol=1e-4)
        assert not found.values[:, 4].any()
        pairs = Model(forest).explain(given, interactions=True, **options).values
        assert_allclose(pairs.sum(axis=2), found.values, atol=1e-11)
