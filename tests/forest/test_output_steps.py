"""The steps mean what their names say. Each back end's own tests compare it with the reference."""

import numpy as np
import pytest
from scipy import special

from quickwood.forest import Function, Labels, Link, Output, reference
from quickwood.forest.blocks import NumPyBlock
from quickwood.forest.output_steps import Step, run_steps
from tests.forests import random_forest

RAW = np.array([[1.0, -2.0, 0.0, 1.0], [0.0, 0.0, 0.0, 0.0], [-3.0, 800.0, 2.0, 799.5]])


def finish(link, raw, output=Output.LINKED):
    forest = random_forest(0, leaves=[], n_outputs=raw.shape[1], dtype=np.float64, link=link)
    given = raw.copy()
    result = reference.finish(forest, output, given)
    np.testing.assert_array_equal(given, raw)
    return result


def labelled(*n_classes, **rule):
    return Link(labels=Labels(classes=tuple(map(np.arange, n_classes)), predict_dtype=None, **rule))


@pytest.mark.parametrize(
    ("function", "definition"),
    [
        (Function.SOFTMAX, special.softmax),
        (Function.SOFTMAX_ZERO, lambda x: special.softmax(np.where(x, x, -np.inf)) if x.any() else x),
        (Function.MEAN_AND_VARIANCE, lambda x: [*x[:-1], np.exp(x[-1]) ** 2]),
        (Function.NORMALIZE, lambda x: x / x.sum() if x.sum() else [0.25] * 4),
        (Function.NORMALIZE_ZERO, lambda x: x / (x.sum() or 1)),
        (Function.SORT, sorted),
        (Function.CUMULATIVE_SOFTPLUS, lambda x: np.cumsum([x[0], *np.logaddexp(0, x[1:]) + 0.25])),
    ],
)
@np.errstate(over="ignore")
def test_links_of_a_whole_row(function, definition):
    expected = [definition(row * 0.5) for row in RAW]
    np.testing.assert_allclose(finish(Link(function, scale=0.5, least_gap=0.25), RAW), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (labelled(4), [0, 0, 1]),
        (labelled(1, 3), [[0, 2], [0, 0], [0, 0]]),
        (labelled(2, 2, 2, 2, threshold=1.0), [[0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 1]]),
        (
            labelled(2, 2, 2, 2, threshold=1.0, threshold_is_inclusive=True),
            [[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 1, 1]],
        ),
    ],
)
def test_decisions_with_ties(link, expected):
    assert finish(link, RAW, Output.CLASS_INDEX).tolist() == expected


def test_only_the_last_new_rows_go_to_the_output():
    def add_pairs(on, scores, out):
        for row, sums in scores.rows_with(out):
            for at in on.range(0, sums.width):
                sums[at] = row[2 * at] + row[2 * at + 1]

    negate = Step("negate", lambda on, scores: scores.map(lambda score: -score))
    steps = [Step("halves", add_pairs, width=2), Step("whole", add_pairs, width=1), negate]
    out = np.empty((1, len(RAW)))
    run_steps(steps, NumPyBlock.copy_of(RAW), out, lambda width, dtype: np.empty((width, len(RAW)), dtype))
    np.testing.assert_array_equal(out[0], -RAW.sum(axis=1))
