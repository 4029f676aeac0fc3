"""Converting a batch takes no memory that grows with it."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from tests.tables.frame_forms import FORMS
from tests.tables.trained import convert, numbers, on_numbers, on_people, people, read_blocks

N_ROWS = 400_000
ARRAYS = {
    "integers": lambda X: X.astype(np.int64),
    "swapped": lambda X: X.astype(">f8"),
    "masked": lambda X: np.ma.array(X, mask=X > 90),
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64").mask(X > 90),
}


def peak_bytes(model, X):
    """Return the most that NumPy, Python and Arrow hold at once while `X` is converted."""
    read_blocks(convert(model, X))  # Imports, and whatever a frame caches about itself.
    usual = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(usual)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        read_blocks(convert(model, X))
        return tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


@pytest.mark.parametrize("form", ARRAYS)
def test_an_array_takes_less_than_a_byte_a_row(form):
    assert peak_bytes(on_numbers("xgboost")[1], ARRAYS[form](numbers(N_ROWS))) < N_ROWS


@pytest.mark.parametrize(
    "form", ["pandas", "pandas, text", "pandas, Arrow-backed", "arrow, chunks", "polars, text"]
)
def test_a_frame_takes_less_than_a_byte_a_row(form):
    assert peak_bytes(on_people("xgboost")[1], FORMS[form](people(N_ROWS))) < N_ROWS


def test_one_long_text_in_a_list_does_not_widen_every_cell():
    model, rows = on_numbers("xgboost")[1], numbers(2000).tolist()
    rows[5][1] = "x" * 10_000
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="row 5, column 1"):
            model.predict(rows)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
