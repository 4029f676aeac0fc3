"""The CPU gives the reference's bits for every kind of stage."""

from contextlib import suppress

import numpy as np
import pytest

import quickwood as qw
from quickwood.forest import Output, Rows, composite_reference
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome, just_below
from quickwood.forest.joining import Builder
from tests.forests import assert_same_bits
from tests.random_composites import is_taken, random_composite, rows_at_edges

KINDS = ("rising", "falling", "strays", "gaps", "points", "level", "jumbled")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.extended) for seed in (1, 2, 3))])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_output_has_the_references_bits(seed, dtype):
    whole = random_composite(seed, KINDS)
    model, answering = qw.Model(whole), whole.with_narrow([dtype == np.float32] * len(whole.precisions))
    X = rows_at_edges(whole, 6000, seed, dtype)
    X = X[is_taken(answering, X)][:700]
    assert len(X) > 512
    methods = {
        Output.RAW: model.predict_raw,
        Output.PROBABILITIES: model.predict_proba,
        Output.LEAVES: model.apply,
        Output.TEST_COUNTS: model.salient_features,
    }
    for output, method in methods.items():
        expected = composite_reference.predict(answering, output, Rows.of_array(X))
        assert len(np.unique(expected, axis=0)) > 10
        assert_same_bits(method(X), expected)
        assert_same_bits(method(np.asfortranarray(X)), expected)
    classes = composite_reference.predict(answering, Output.CLASS_INDEX, Rows.of_array(X))
    assert model.predict_label(X).tolist() == model.classes_[classes].tolist()


def test_a_warm_model_still_tells_float32_from_float64():
    whole = random_composite(0, KINDS)
    narrow, X = whole.with_narrow([True] * 3), rows_at_edges(whole, 300, 0, np.float32)
    X, model = X[is_taken(whole, X) & is_taken(narrow, X)], qw.Model(whole)
    expected = [composite_reference.predict(it, Output.RAW, Rows.of_array(X)) for it in (whole, narrow)]
    assert not np.array_equal(*expected, equal_nan=True)
    for _ in range(2):
        assert_same_bits(model.predict_raw(X.astype(np.float64)), expected[0])
        with suppress(qw.InputError):  # These are read as float32, and computed as float64.
            model.predict_raw(np.ones(X.shape, bool))
        assert_same_bits(model.predict_raw(X), expected[1])


def test_a_table_that_nothing_reads_still_refuses():
    whole = random_composite(0, KINDS)
    row = rows_at_edges(whole, 300, 0)
    row = row[is_taken(whole, row) & np.isfinite(row[:, 0])][:1]
    outcomes = [Outcome.REPLACED, Outcome.REFUSED, Outcome.REPLACED, Outcome.REPLACED]
    table = ColumnTable(np.array([just_below(row[0, 0]), row[0, 0]]), np.array(outcomes), np.zeros(4))
    builder = Builder(whole.encoding)
    builder.add(ColumnSteps(inputs=np.array([0]), tables=(table,)))
    guarded = builder.finish(builder.include(whole, "").scores, whole.link, "", dtype=whole.score_dtype)
    assert not is_taken(guarded, row).any()
    with pytest.raises(qw.InputError, match="row 0, column 0 holds"):
        qw.Model(guarded).predict_raw(row)


def test_each_refused_value_is_named():
    whole = random_composite(0, KINDS)
    model, X = qw.Model(whole), rows_at_edges(whole, 300, 0)
    taken = X[is_taken(whole, X)]
    assert 20 < len(taken) < 290
    for row in X[~is_taken(whole, X)][:20]:
        with pytest.raises(
            qw.InputError, match=r"row 3, column \d holds .*, which the model's pipeline refuses"
        ):
            model.predict_raw(np.vstack([taken[:3], row]))
