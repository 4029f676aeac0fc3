"""A forest with its tables folded in reaches the leaves that it reached behind them."""

import numpy as np
import pytest

from quickwood.forest import Output, Rows, reference
from quickwood.forest.column_steps import ColumnTable, Outcome, just_below
from quickwood.forest.folding import Column, fold
from tests.forests import assert_same_bits, random_forest, with_trees
from tests.random_composites import HABITS, N_COLUMNS, TABLE_KINDS, random_steps

CELLS = np.r_[np.arange(-3, 9, 0.25), 0.1, np.inf, -np.inf, np.nan]


def leaves_behind(forest, columns, X):
    cells, refused = zip(*(it.table.apply(X[:, it.source]) for it in columns), strict=True)
    rows = np.zeros((len(X), forest.encoding.n_columns))
    rows[:, forest.used_columns] = np.transpose(cells)
    is_refused = np.any(refused, axis=0)
    return reference.predict(forest, Output.LEAVES, Rows.of_array(rows[~is_refused])), is_refused


def folded_at_random(seed, kinds):
    forest = random_forest(seed, leaves=(1, 5, 17, 40), **HABITS[seed % 2])
    steps = random_steps(np.random.default_rng(seed), forest, kinds)
    columns = [Column(int(steps.inputs[at]), steps.tables[at]) for at in forest.used_columns]
    return forest, columns, *fold(forest, columns)


@pytest.mark.parametrize("kind", TABLE_KINDS)
def test_folding_keeps_every_leaf_and_refusal(kind):
    for seed in range(25):
        forest, columns, folded, rest = folded_at_random(seed, [kind])
        edges = np.concatenate([it.table.edges for it in columns])
        values = np.r_[edges, np.nextafter(edges, np.inf), np.tile([0, 1, 2, np.nan], 30), np.inf, -np.inf]
        X = np.random.default_rng(seed).choice(values, (1500, N_COLUMNS))
        for ours, theirs in zip(
            leaves_behind(folded, rest, X), leaves_behind(forest, columns, X), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("kind", ["points", "only points"])
def test_categories_leave_no_table_behind(kind):
    for seed in range(10):
        *_, rest = folded_at_random(seed, [kind])
        assert not any(Outcome.REPLACED in it.table.outcomes for it in rest)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_table_leaves_only_the_piece_that_is_out_of_order(sign):
    forest = random_forest(0, leaves=(40,), n_columns=1, dtype=np.float64)
    thresholds = np.unique(forest.trees.threshold[np.isfinite(forest.trees.threshold)])[::sign]
    edges = np.r_[just_below(0.0), np.arange(len(thresholds))]
    values = np.r_[thresholds[0], thresholds[-1], thresholds, np.nan]
    _, (rest,) = fold(forest, [Column(0, ColumnTable(edges, np.zeros(len(values)), values))])
    assert rest.table.edges.tolist() == [just_below(0.0), 0]
    assert rest.table.outcomes.tolist() == [Outcome.KEPT, Outcome.REPLACED, Outcome.KEPT, Outcome.KEPT]


def left_behind(edges, values, **options):
    """Return how many pieces are still replaced, once the leaves are known to be the same."""
    table = ColumnTable(
        np.array(edges, float), np.full(len(values), Outcome.REPLACED), np.array(values, float)
    )
    forest = random_forest(0, leaves=[9] * 6, n_columns=1, dtype=np.float64)
    forest = with_trees(forest, threshold=np.arange(forest.trees.n_nodes) % 6 + 0.5)
    folded, columns = fold(forest, [Column(0, table)], **options)
    given = np.stack([it.table.apply(CELLS)[0] for it in columns], axis=1)
    expected = reference.predict(forest, Output.LEAVES, Rows.of_array(table.apply(CELLS)[0][:, None]))
    assert_same_bits(reference.predict(folded, Output.LEAVES, Rows.of_array(given)), expected)
    return max(np.sum(it.table.outcomes == Outcome.REPLACED) for it in columns)


def test_a_column_that_is_missing_for_every_number_needs_no_table():
    assert left_behind([], [np.nan, 1]) == 0


@pytest.mark.parametrize("rest", [range(7), range(6, -1, -1)])
def test_a_first_piece_that_is_out_of_order_is_replaced_alone(rest):
    assert left_behind(range(7), [3, *rest, 3]) == 1


def test_whole_sets_leave_a_fraction_in_the_table():
    edges, values = [just_below(0.1), 0.1], [0, 6, 0, 0]
    assert left_behind(edges, values) == 0
    assert left_behind(edges, values, whole_sets=True) > 0
