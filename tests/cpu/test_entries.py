"""Sparse rows, read as their entries, give the reference's bits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import quickwood as qw
from quickwood.cpu import backend
from quickwood.cpu.entries import entry_dtype
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.errors import InputError
from quickwood.forest import Output, Rows, reference
from quickwood.jit.compiler import BUILD_LOCK
from tests.cpu.kernels import F32, F64
from tests.forests import ZERO_BAND, assert_same_bits, edge_rows, random_forest

CASES = {
    "absent is missing": (
        lambda: random_forest(
            1,
            n_columns=40,
            n_thresholds=300,
            rounds_to_float32=True,
            absent_entries="missing",
            missing_value=2.5,
        ),
        F32,
    ),
    "absent is zero": (lambda: random_forest(4, dtype=F64, n_categories=9, zero_band=ZERO_BAND), F64),
}


def sparse_rows(forest, n_rows, dtype):
    """Return a matrix, with some empty rows and some full ones, and the dense rows that it stands for."""
    dense, random = edge_rows(forest, n_rows, dtype), np.random.default_rng(0)
    is_stored = random.random(dense.shape) < random.choice([0, 0.1, 0.5, 1], (n_rows, 1))
    matrix = sparse.csr_array((dense[is_stored], np.nonzero(is_stored)), dense.shape)
    dense[~is_stored] = np.nan if forest.encoding.absent_entries == "missing" else 0
    return matrix, replace(Rows.of_array(dense), sparse=True)


@pytest.mark.parametrize("engine", [it for it in ENGINES if it.reads_entries], ids=kernel_name)
@pytest.mark.parametrize(
    "case", ["absent is missing", pytest.param("absent is zero", marks=pytest.mark.extended)]
)
def test_entries_give_the_dense_answers(engine, case):
    make, dtype = CASES[case]
    forest = make()
    (matrix, rows), model = sparse_rows(forest, 1100, dtype), qw.compile(forest, engine=kernel_name(engine))
    expected = reference.predict(forest, Output.RAW, rows)
    for part in (np.s_[:], np.s_[7:8], np.s_[500:531]):
        assert_same_bits(model.predict(matrix[part]), expected[part])
    if model.backend.kernels.sparse_plan(dtype):  # Blocks take no sets.
        assert {key[1] for key in model.backend.kernels._kernels} == {entry_dtype(dtype)}


def test_a_kernel_that_cannot_read_entries_is_given_filled_rows():
    forest = random_forest(1, leaves=[8] * 5, style="balanced")
    matrix, rows = sparse_rows(forest, 50, F32)
    model = qw.compile(forest, engine="walk:vectorized")
    assert_same_bits(model.predict(matrix), reference.predict(forest, Output.RAW, rows))
    assert model.backend.kernels.sparse_plan(F32) is None


@pytest.mark.parametrize("engine", ["bitslice", "walk:interleaved"])
def test_a_damaged_matrix_is_never_read_outside_its_arrays(engine):
    forest = CASES["absent is missing"][0]()
    model, (matrix, _) = qw.compile(forest, engine=engine), sparse_rows(forest, 600, F32)
    assert matrix.has_canonical_format
    for column in (-1, 40, 2**31 - 1):
        damaged = matrix.copy()
        damaged.has_canonical_format, damaged.indices[-1] = True, column
        with pytest.raises(
            InputError, match=f"has 40 columns, and an entry in column {column}; count from 0"
        ):
            model.predict(damaged)
    with pytest.raises(InputError, match="has 2 rows, and an entry in row 2;"):
        model.predict(sparse.csc_array(([5.0], [2], [0] + [1] * 40), (2, 40)))
    for position, value in ((5, 2**30), (600, matrix.nnz + 1), (0, -1)):
        damaged = matrix.copy()
        damaged.has_canonical_format, damaged.indptr[position] = True, value
        with pytest.raises(InputError, match="row pointers are out of order or range"):
            model.predict(damaged)
    one_column = np.full(10**5, forest.used_columns[0])
    repeated = sparse.csr_array((np.ones(10**5, F32), one_column, [0, 10**5]), (1, 40))
    repeated.has_canonical_format = True
    assert_same_bits(
        model.predict(repeated),
        model.predict(sparse.csr_array(([F32.type(1)], one_column[:1], [0, 1]), (1, 40))),
    )


def test_the_sparse_plan_is_made_under_the_lock_that_a_fork_waits_for(monkeypatch):
    held = []
    monkeypatch.setattr(backend, "plan_for_entries", lambda *_: held.append(BUILD_LOCK._is_owned()))
    model = qw.compile(random_forest(1))
    for _ in range(2):
        model.predict(sparse.csr_array((3, 7)))
    assert held == [True]


def test_a_refused_entry_is_named():
    forest = random_forest(1, n_columns=40, rounds_to_float32=True, allows_missing=False)
    matrix = sparse.lil_array((3000, 40), dtype=F32)
    matrix[2500, column := forest.used_columns[3]] = np.nan
    with pytest.raises(InputError, match=f"row 2500, column {column} is missing"):
        qw.compile(forest).predict(matrix.tocsr())
