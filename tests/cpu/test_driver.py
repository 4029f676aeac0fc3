"""Links, probabilities and labels in native code give the reference's bits on every target."""

import numpy as np
import pytest

import quickwood as qw
from quickwood.forest import Function, Labels, Link, Output, Rows, reference
from quickwood.jit.target import host_targets
from tests.forests import assert_same_bits, random_forest, scores_to_try
from tests.steps import forest_with_a_linear_layer

every_target = pytest.mark.parametrize("target", [target.name for target in host_targets()])


def check(monkeypatch, target, forest, outputs):
    """With no trees, the margin is the link's input."""
    monkeypatch.setenv("QUICKWOOD_ISA", target)
    margin = scores_to_try(forest.n_outputs, forest.score_dtype)
    rows = Rows.of_array(np.zeros((len(margin), forest.encoding.n_columns)))
    if forest.link.function is Function.SOFTMAX:
        margin = margin.clip(-1e30, 1e30)
    for output in outputs:
        actual = qw.compile(forest, engine="walk").backend.kernels.run(output, rows, margin)
        assert_same_bits(actual, reference.predict(forest, output, rows, margin))


@every_target
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", Function)
def test_links(monkeypatch, target, dtype, function):
    link = Link(function, scale=0.7, lowest=-800.0, least_gap=1e-6)
    forest = random_forest(0, leaves=[], n_outputs=11, dtype=dtype, link=link, divisor=3)
    check(monkeypatch, target, forest, [Output.LINKED])


@every_target
@pytest.mark.parametrize(
    ("n_classes", "n_outputs", "function", "rule"),
    [
        ((2,), 1, Function.SIGMOID, {}),
        ((2,), 1, Function.SIGMOID, {"from_raw": True, "threshold": 0.0, "threshold_is_inclusive": True}),
        ((2, 2, 2), 3, Function.SIGMOID, {}),
        ((5,), 5, Function.SOFTMAX, {}),
        ((1000,), 1000, Function.SOFTMAX, {}),
        ((3, 1, 2), 6, Function.IDENTITY, {}),
    ],
)
def test_probabilities_and_labels_with_ties(monkeypatch, target, n_classes, n_outputs, function, rule):
    labels = Labels(classes=tuple(map(np.arange, n_classes)), predict_dtype=None, **rule)
    forest = random_forest(0, leaves=[], n_outputs=n_outputs, link=Link(function, labels=labels))
    check(monkeypatch, target, forest, [Output.PROBABILITIES, Output.CLASS_INDEX])


@every_target
def test_steps_that_change_the_width_of_the_rows(monkeypatch, target):
    check(monkeypatch, target, forest_with_a_linear_layer(monkeypatch), [Output.PROBABILITIES])
