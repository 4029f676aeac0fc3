"""Output steps that pass through rows of another width, which no link of the product does."""

import numpy as np

from quickwood.forest import Function, Labels, Link, Output, output_steps, reference
from quickwood.forest.output_steps import Step, steps_from_raw
from tests.forests import random_forest


def linear_layer(on, scores, out, weights):
    for row, results in scores.rows_with(out):
        for unit in on.range(0, results.width):
            total = on.variable(0.0, row.dtype)
            for at in on.range(0, row.width):
                total.value += row[at] * weights[unit * row.width + at]
            results[unit] = total.value


def forest_with_a_linear_layer(monkeypatch):
    """Return a binary classifier whose score becomes three, then one again, and then probabilities."""
    added = [
        Step("widen", linear_layer, {"first_weights": np.float32([0.1, 0.7, 3])}, width=3),
        Step("narrow", linear_layer, {"second_weights": np.float32([0.3, 0.2, 0.1])}, width=1),
    ]

    def with_layers(forest, output):
        return added * (output is Output.PROBABILITIES) + steps_from_raw(forest, output)

    for module in (output_steps, reference):
        monkeypatch.setattr(module, "steps_from_raw", with_layers)
    labels = Labels(classes=(np.arange(2),), predict_dtype=None)
    return random_forest(0, leaves=[5], link=Link(Function.SIGMOID, labels=labels))
