"""The native kernels against their plain twin."""

import numpy as np
import pytest

import quickwood as qw
from quickwood.jit.target import host_targets
from quickwood.model import forest_of
from quickwood.train import CompactForestClassifier
from quickwood.train.compact.boosting import Booster, Problem, _held_out_sets, best_round
from quickwood.train.compact.columns import Columns
from quickwood.train.compact.tree import TreeGrower
from quickwood.train.edges import Guide
from quickwood.train.folds import deal_folds
from quickwood.train.table import read_training_table
from tests.train.plain_boosting import PlainGrower, level_order, plain_gradient_pairs
from tests.train.tables import NOMINAL, awkward_rows


def problem_of(X, classes, weights, max_depth, penalty):
    return Problem(
        columns=Columns.of_table(read_training_table(X, None, NOMINAL), Guide.of(classes, weights)),
        classes=classes,
        n_classes=classes.max() + 1,
        weights=weights,
        max_depth=max_depth,
        learning_rate=0.3,
        penalty=penalty,
    )


@pytest.mark.parametrize(
    ("seed", "n_classes", "max_depth", "penalty"),
    [(0, 2, 1, 0.0), (1, 2, 3, 0.0), (2, 2, 5, 0.5), (3, 3, 4, 0.5), (4, 2, 4, 2.0), (5, 2, 30, 0.5)],
)
def test_each_tree_is_the_plain_one(seed, n_classes, max_depth, penalty):
    X, classes, weights = awkward_rows(seed, n_classes)
    problem = problem_of(X, classes, weights, max_depth, penalty)
    is_held_out = np.arange(len(X)) % 5 == 0
    booster, rows = Booster(problem, is_held_out), np.flatnonzero(~is_held_out)
    grower, n_slopes = TreeGrower(problem.columns, max_depth, penalty), 0
    for _ in range(3):
        before = booster.scores.copy()
        for own_class in problem.scored_classes:
            nodes = booster.add_tree(own_class, grower)
            gradient_pairs = plain_gradient_pairs(before, classes, weights / weights.mean(), own_class)
            np.testing.assert_allclose(grower.gradient_pairs, gradient_pairs, rtol=0, atol=1)
            plain = PlainGrower(X, problem.columns.bins, grower.gradient_pairs, max_depth, penalty)
            root = plain.grow(rows)
            assert nodes["feature"].tolist() == [node.feature for node in level_order(root)]
            np.testing.assert_allclose(
                nodes["cover"], [weights[node.rows].sum() for node in level_order(root)]
            )
            steps = plain.outputs(root, np.zeros(len(X))) * (0.3 if n_classes == 2 else 0.2)
            np.testing.assert_allclose((booster.scores - before)[own_class, rows], steps[rows], atol=1e-8)
            n_slopes += np.count_nonzero(nodes["slope"][nodes["feature"] < 0])
        booster.end_round()
    assert n_slopes or max_depth == 1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_model_gives_the_scores_that_training_saw(n_classes):
    X, classes, weights = awkward_rows(1, n_classes, n_rows=900)
    weights[::3] = 0  # These rows fall into bins and categories that their nodes never saw.
    X[:, 0] += np.random.default_rng(0).normal(size=len(X)) / 10  # More values than bins.
    problem = problem_of(X, classes, weights, 6, 0.5)
    booster, grower = Booster(problem, weights == 0), TreeGrower(problem.columns, 6, 0.5)
    for _ in range(8):
        for own_class in problem.scored_classes:
            booster.add_tree(own_class, grower)
        booster.end_round()
    fitted = CompactForestClassifier(8, categorical_features=NOMINAL).fit(X, classes, weights)
    for engine in ("bitslice", "walk"):
        raw = qw.compile(fitted, engine=engine).predict_raw(X).reshape(len(X), -1)
        np.testing.assert_array_equal(raw.T, booster.scores[problem.scored_classes])


def test_the_held_out_loss_is_the_weighted_log_loss():
    X, classes, weights = awkward_rows(0, 3)
    problem, is_held_out = problem_of(X, classes, weights, 3, 0.5), np.arange(len(X)) < 100
    booster = Booster(problem, is_held_out)
    booster.add_tree(1, TreeGrower(problem.columns, 3, 0.5))
    booster.end_round()
    chances = np.exp(booster.scores) / np.exp(booster.scores).sum(axis=0)
    losses = -np.log(chances[classes, np.arange(len(X))]) * weights / weights.mean()
    assert booster.held_out_loss() == pytest.approx(losses[is_held_out].sum(), rel=1e-12)


@pytest.mark.parametrize(
    ("losses", "best"),
    [([9, 5, 4, 4.5], 2), ([9, 5, 4, 3.999, 3.998], 2), ([9, 5, 6, 4], 3), ([1, 2, 3], 1), ([0, 0, 0], 1)],
)
def test_a_round_must_earn_its_place(losses, best):
    assert best_round(losses) == best


@pytest.mark.parametrize(("n_rows", "sizes"), [(101, [20] * 5), (15001, [3000] * 2), (30001, [6000])])
def test_only_enough_folds_are_run_and_none_holds_out_a_whole_class(n_rows, sizes):
    X, classes, weights = awkward_rows(0, 2, n_rows)
    classes[7] = 2
    held_out = np.array(_held_out_sets(problem_of(X, classes, weights, 3, 0.5), seed=0))
    assert held_out.sum(axis=1).tolist() == sizes
    assert not held_out[:, 7].any()


def test_every_instruction_set_grows_the_same_forest(monkeypatch):
    X, classes, weights = awkward_rows(2, 3)
    found = set()
    for target in host_targets():
        monkeypatch.setenv("QUICKWOOD_ISA", target.name)
        fitted = CompactForestClassifier(4, categorical_features=NOMINAL).fit(X, classes, weights)
        trees = forest_of(qw.compile(fitted)).trees
        found.add(tuple(a.tobytes() for a in (trees.threshold, trees.sets.members, trees.linear.constant)))
    assert len(found) == 1


def test_folds_are_stratified_and_leave_out_rows_of_no_weight():
    classes, weights = np.repeat([0, 1, 2], [53, 7, 1]), np.arange(61.0)
    folds = deal_folds(classes, weights, 5, seed=1)
    assert folds[0] == -1
    for chosen in (classes == 0, classes == 1, classes >= 0):
        assert np.ptp(np.bincount(folds[chosen & (weights > 0)], minlength=5)) <= 1
    assert np.any(folds != deal_folds(classes, weights, 5, seed=2))
    assert np.bincount(deal_folds(classes, None, 5, seed=1)).tolist() == [13, 12, 12, 12, 12]
