"""Columns that float32 would spoil are compared in float64, and no others are."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import quickwood as qw
from quickwood import train
from quickwood.train.table import read_training_table

STEPS = np.arange(1000)
Y = STEPS // 10 % 2
FINE = {
    "seconds": 1_700_000_000 + STEPS,
    "fractions of seconds": 1_700_000_000 + STEPS / 1024,
    "a zero among them": np.where(STEPS, 1_700_000_000 + STEPS / 1000, 0),
    "identifiers": 2**24 + STEPS,
    "nanoseconds": 1_700_000_000 * 10**9 + STEPS * 1000,
    "near one": 1 + STEPS * 1e-14,
    "vast": STEPS * 1e305,
    "tiny": STEPS * 1e-300,
}
FORMS = {
    "array": lambda x: x[:, None],
    "list": lambda x: [[value, 0.5] for value in x.tolist()],
    "objects": lambda x: x[:, None].astype(object),
    "sparse": lambda x: sparse.csr_array(x[:, None]),
    "pandas": lambda x: pd.DataFrame({"t": x, "text": "a"}),
    "nullable": lambda x: pd.DataFrame({"t": pd.array(x, "Int64")}),
    "polars": lambda x: pl.DataFrame({"t": x}),
    "arrow": lambda x: pa.table({"t": x}),
    "decimals": lambda x: pa.table({"t": [Decimal(value) for value in x.tolist()]}),
}


def forest_on(X, y=Y, **options):
    return train.RandomForestClassifier(9, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize("name", FINE)
def test_values_that_float32_would_merge_are_learned(name):
    X = FINE[name][:, None]
    assert forest_on(X, bootstrap=False).score(X, Y) == 1


@pytest.mark.parametrize("form", FORMS)
def test_an_offset_changes_nothing_in_any_kind_of_table(form):
    plain, moved = FORMS[form](STEPS), FORMS[form](FINE["seconds"])
    assert_array_equal(forest_on(moved).predict_proba(moved), forest_on(plain).predict_proba(plain))


@pytest.mark.parametrize("name", train.__all__)
@pytest.mark.extended
def test_an_offset_changes_nothing_for_any_estimator_even_once_saved(name, tmp_path):
    noise = np.random.default_rng(0).integers(9, size=300)
    plain, y = np.column_stack([STEPS[:300], noise]), Y[:300] ^ (noise == 0)
    moved = plain + np.array([1_700_000_000, 0])
    expected = getattr(train, name)(8, random_state=0).fit(plain, y).predict(plain)
    assert np.mean(expected.round() == y) > 0.7
    qw.compile(getattr(train, name)(8, random_state=0).fit(moved, y)).save(tmp_path / "m.qwf")
    assert_array_equal(qw.compile(tmp_path / "m.qwf").predict(moved), expected)


def test_lines_stay_finite_on_vast_values():
    X = FINE["vast"][:, None]
    assert train.CompactForestClassifier(5).fit(X, STEPS > 300).score(X, STEPS > 300) == 1


@pytest.mark.filterwarnings("ignore:.*no out-of-bag score")
def test_out_of_bag_rows_keep_their_precision():
    plain, moved = (forest_on(x[:, None], oob_score=True) for x in (STEPS, FINE["seconds"]))
    assert_array_equal(moved.oob_decision_function_, plain.oob_decision_function_)


@pytest.mark.parametrize("form", FORMS)
def test_integers_that_even_float64_merges_are_refused(form):
    with pytest.raises(qw.QuickwoodError, match=r"column (0|'t') holds integers that differ only.*subtract"):
        forest_on(FORMS[form](2**60 + STEPS))


@pytest.mark.parametrize("n_rows", [200, 2000, 300_000])
def test_ordinary_float64_columns_are_rounded(n_rows):
    random = np.random.default_rng(0)
    prices = random.integers(100_000, size=(2, n_rows)) / 100
    columns = [
        random.normal(size=n_rows),
        random.random(n_rows),
        random.lognormal(0, 1.5, n_rows),
        random.standard_cauchy(n_rows),
        random.normal(40, 5, n_rows).round(6),
        prices[0] - prices[1],
        random.integers(10, size=n_rows) / 10 + random.integers(10, size=n_rows) / 10,
        random.integers(10**7, size=n_rows),
        np.full(n_rows, np.nan),
    ]
    assert read_training_table(np.column_stack(columns), None, None).dtype == np.float32


def test_numbered_categories_beyond_float32_stay_apart_in_a_sparse_matrix():
    X = sparse.csr_array(2**30 + Y[:, None])
    assert forest_on(X, categorical_features=[0]).score(X, Y) == 1


@pytest.mark.parametrize("is_fine_first", [False, True])
def test_a_warm_start_in_another_precision_keeps_the_earlier_trees_answers(is_fine_first):
    fine, coarse = FINE["identifiers"][:, None], 2**24 + 2 * STEPS[:, None]
    first, second = (fine, coarse) if is_fine_first else (coarse, fine)
    forest = forest_on(first, bootstrap=False, warm_start=True)
    rows = 2**24 + np.arange(8000)[:, None] / 4
    before = forest.apply(rows)
    leaves = forest.set_params(n_estimators=10).fit(second, Y).apply(rows)
    assert_array_equal(leaves[:, :9], before)
    assert len(np.unique(forest.apply(second)[:, 9])) == 100
