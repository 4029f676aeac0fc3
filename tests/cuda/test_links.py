"""Links, probabilities and labels on the GPU give the reference's bits."""

import numpy as np
import pytest

from quickwood.cuda.programs import finish_program
from quickwood.forest import Function, Labels, Link, Output
from tests.cuda.cases import compile_for_gpu, expected
from tests.forests import assert_same_bits, random_forest, scores_to_try
from tests.steps import forest_with_a_linear_layer

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("device")]


def inputs_for(forest):
    """With no trees, the margin is the link's input."""
    margin = scores_to_try(forest.n_outputs, forest.score_dtype)
    if forest.link.function is Function.SOFTMAX:
        margin = margin.clip(-1e30, 1e30)
    return np.zeros((len(margin), forest.encoding.n_columns), np.float32), margin


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", Function)
def test_links(dtype, function):
    link = Link(function, scale=0.7, lowest=-800.0, least_gap=1e-6)
    forest = random_forest(0, leaves=[], n_outputs=11, dtype=dtype, link=link, divisor=3)
    rows, margin = inputs_for(forest)
    outputs = compile_for_gpu(forest).predict(rows, base_margin=margin)
    assert_same_bits(outputs, expected(forest, rows, Output.LINKED, margin))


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
def test_probabilities_and_labels_with_ties(n_classes, n_outputs, function, rule):
    labels = Labels(classes=tuple(map(np.arange, n_classes)), predict_dtype=None, **rule)
    forest = random_forest(0, leaves=[], n_outputs=n_outputs, link=Link(function, labels=labels))
    model, (rows, margin) = compile_for_gpu(forest), inputs_for(forest)
    probabilities = model.predict_proba(rows, base_margin=margin)
    if isinstance(probabilities, list):
        probabilities = np.hstack(probabilities)
    assert_same_bits(probabilities, expected(forest, rows, Output.PROBABILITIES, margin))
    index = expected(forest, rows, Output.CLASS_INDEX, margin)
    assert_same_bits(model.predict_label(rows, base_margin=margin), index)


@pytest.mark.parametrize("function", Function)
def test_the_source_does_not_grow_with_the_classes(function):
    def n_lines(n_classes):
        link = Link(function, labels=Labels(classes=(np.arange(n_classes),), predict_dtype=None))
        forest = random_forest(0, leaves=[], n_outputs=n_classes, link=link)
        return finish_program(forest, Output.CLASS_INDEX).source.count("\n")

    assert n_lines(1000) == n_lines(3)


def test_steps_that_change_the_width_of_the_rows(monkeypatch):
    forest = forest_with_a_linear_layer(monkeypatch)
    rows, margin = inputs_for(forest)
    probabilities = compile_for_gpu(forest).predict_proba(rows, base_margin=margin.clip(-9, 9))
    assert_same_bits(probabilities, expected(forest, rows, Output.PROBABILITIES, margin.clip(-9, 9)))
