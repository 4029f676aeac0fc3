"""Labels from rough sums are the labels of the exact sums."""

from dataclasses import replace

import numpy as np
import pytest

import quickwood as qw
from quickwood.cpu.bitslice.engine import Bitslice
from quickwood.cpu.labels import LabelRule
from quickwood.cpu.planner import kernel_name
from quickwood.cpu.program import LABELS
from quickwood.cpu.walk.interleaved import InterleavedWalk
from quickwood.forest import Function, Labels, Link, Output, Rows, reference
from quickwood.jit.target import host_targets
from tests.cpu.emulation import EMULATED
from tests.cpu.kernels import F32, F64, Runner
from tests.forests import assert_same_bits, edge_rows, random_forest, with_reduction, with_trees


def labelled(forest, function=Function.IDENTITY, n_classes=(2,), scale=1.0, **labels):
    classes = tuple(map(np.arange, n_classes))
    return replace(
        forest, link=Link(function, scale, labels=Labels(classes=classes, predict_dtype=None, **labels))
    )


def even(forest, digits=9):
    """Give the leaves one size, as training does. Few digits make ties."""
    values = np.random.default_rng(0).normal(size=forest.trees.leaf_value.shape).round(digits)
    return with_reduction(
        with_trees(forest, leaf_value=values.astype(forest.score_dtype)), start=forest.reduction.start.round()
    )


def votes(n_classes):
    forest = random_forest(
        5, leaves=[9, 40] * 20, dtype=F64, width=n_classes, divisor=40, rounds_to_float32=True
    )
    winners = np.random.default_rng(0).geometric(0.3, forest.trees.n_leaves) % n_classes
    forest = with_reduction(
        with_trees(forest, leaf_value=np.eye(n_classes)[winners]), start=np.zeros(n_classes)
    )
    return labelled(forest, n_classes=(n_classes,))


SIZES = [1, 7, 16, 30, 60, 200] * 8
BOOSTED = {
    "sigmoid": lambda: labelled(even(random_forest(1, SIZES)), Function.SIGMOID, scale=0.3, threshold=0.7),
    "ties": lambda: labelled(even(random_forest(2, SIZES, dtype=F64), 0), from_raw=True, threshold=0.0),
    "softmax": lambda: labelled(even(random_forest(3, SIZES, n_outputs=3), 0), Function.SOFTMAX, (3,)),
    "two targets": lambda: labelled(even(random_forest(4, SIZES, n_outputs=2)), Function.SIGMOID, (2, 2)),
    "adjusted": lambda: with_reduction(
        labelled(even(random_forest(5, [64] * 30, dtype=F64, n_outputs=3)), n_classes=(3,)),
        divisor=7,
        scale=0.2,
        bias=np.array([0.1, -0.1, 0]),
    ),
}
TARGETS = [
    pytest.param(it, id=it.name, marks=() if it is host_targets()[0] else pytest.mark.extended)
    for it in (*host_targets(), *EMULATED)
    if it.byte_table_entries
]


def check(engine, target, forest):
    """Some rows must be settled by rough sums, and others by exact ones."""
    rows = edge_rows(forest, 1300, F32)
    labels, raw = (
        reference.predict(forest, it, Rows.of_array(rows)) for it in (Output.CLASS_INDEX, Output.RAW)
    )
    run = Runner(engine, target, forest, F32, Output.CLASS_INDEX)
    for n_rows in (1, 37, 1300):
        assert_same_bits(run(rows[:n_rows]), labels[:n_rows])
    assert len(np.unique(labels)) > 1
    run = Runner(engine, target, forest, F32)
    assert_same_bits(run(rows), raw)
    is_exact = (run(rows, LABELS) == raw).reshape(len(rows), -1).all(axis=1)
    assert 0 < is_exact.mean() < 0.9


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", BOOSTED)
def test_narrow_leaves_give_the_exact_labels(target, case):
    check(Bitslice(tile_rows=256 if case in ("ties", "two targets") else 512), target, BOOSTED[case]())


@pytest.mark.parametrize("engine", [InterleavedWalk(), InterleavedWalk(blocked=True)], ids=kernel_name)
def test_a_vote_stops_only_once_it_is_won(engine):
    check(engine, host_targets()[0], votes(2 + engine.blocked))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_label_survives_the_worst_rounding_of_every_narrow_leaf(sign):
    """The leaf that the row reaches rounds by almost half a step in each tree, and always the same way."""
    forest = with_trees(random_forest(0, [3] * 64, style="chain", n_columns=1), threshold=np.zeros(5 * 64))
    leaves = np.tile([100 + sign * 0.499, 0, 255], 64)[:, None].astype(F32)
    forest = with_reduction(with_trees(forest, leaf_value=leaves), start=np.array([-6400 - sign * 31.5], F32))
    forest, rows = labelled(forest, from_raw=True, threshold=0.0), np.full((9, 1), -1, F32)
    run = Runner(Bitslice(), host_targets()[0], forest, F32, Output.CLASS_INDEX)
    assert run(rows).tolist() == [int(sign > 0)] * 9


def test_a_label_follows_the_rounding_of_the_exact_sum():
    """In float32 each small leaf vanishes beside the first, so the exact sum is 0 and the true one is not."""
    forest = random_forest(0, [1] * 66)
    leaves = np.array([2.0**24, *[0.5] * 64, -(2.0**24)], F32)[:, None]
    forest = with_reduction(with_trees(forest, leaf_value=leaves), start=np.zeros(1, F32))
    run = Runner(Bitslice(), host_targets()[0], labelled(forest, from_raw=True), F32, Output.CLASS_INDEX)
    assert not run(np.zeros((3, 7), F32)).any()


def test_a_margin_takes_the_exact_sums():
    forest = BOOSTED["sigmoid"]()
    rows, margin = edge_rows(forest, 600, F32), np.linspace(-20, 20, 600, dtype=F32)[:, None]
    expected = reference.predict(forest, Output.CLASS_INDEX, Rows.of_array(rows), margin)
    assert_same_bits(qw.compile(forest, engine="bitslice").predict_label(rows, base_margin=margin), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda it: labelled(it, Function.SIGMOID, threshold=1 - 1e-7),
        lambda it: labelled(it, Function.SQUARE),
        lambda it: labelled(it, scale=-1.0),
        lambda it: replace(it, link=replace(it.link, highest=0.1)),
        lambda it: with_reduction(it, scale=-1.0),
        lambda it: with_trees(it, leaf_value=it.trees.leaf_value * F32.type(np.inf)),
    ],
    ids=["saturated", "not monotone", "falling link", "clipped", "falling sum", "infinite"],
)
def test_without_a_proof_there_are_no_rough_sums(change):
    forest = BOOSTED["sigmoid"]()
    assert LabelRule.of(forest) is not None
    assert LabelRule.of(change(forest)) is None


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_whole_model_keeps_its_labels(calibrated):
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 4)), random.integers(2, size=3000)
    source = make_pipeline(StandardScaler(), LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1))
    source = (CalibratedClassifierCV(source, cv=2, ensemble=False) if calibrated else source).fit(
        X[:999], y[:999]
    )
    assert_same_bits(qw.compile(source, engine="bitslice").predict(X), source.predict(X))
