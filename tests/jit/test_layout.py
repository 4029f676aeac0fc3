"""A CPython or NumPy that moves a field costs the shortcut, and never the answer or the process."""

import sys

import numpy as np
import pyarrow as pa
import pytest

import quickwood as qw
from quickwood.forest import Output, Rows, reference
from quickwood.jit import layout, python
from tests.forests import assert_same_bits, edge_rows, random_forest

OFFSETS = [name for name in vars(layout) if name.startswith(("TYPE", "TUPLE_", "ARRAY_", "DTYPE_"))]


@pytest.fixture(autouse=True)
def unchecked():
    layout.is_known.cache_clear()
    yield
    layout.is_known.cache_clear()


def test_this_python_and_numpy_are_known():
    assert layout.is_known()


@pytest.mark.parametrize("name", OFFSETS)
def test_every_wrong_offset_is_noticed_without_a_crash(name, monkeypatch):
    right = getattr(layout, name)
    for wrong in {*range(-16, 200), 2**20, 2**40, -(2**40)} - {right}:
        monkeypatch.setattr(layout, name, wrong)
        assert not layout.is_known.__wrapped__(), wrong


@pytest.mark.parametrize("shift", range(-32, 72, 8))
def test_the_shape_and_strides_are_not_taken_for_two_other_fields(shift, monkeypatch):
    monkeypatch.setattr(layout, "ARRAY_SHAPE", layout.ARRAY_SHAPE + shift)
    monkeypatch.setattr(layout, "ARRAY_STRIDES", layout.ARRAY_STRIDES + shift)
    assert layout.is_known() == (shift == 0)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (layout, "ARRAY_DATA", layout.ARRAY_DATA + 8),
        (layout, "NUMPY_INTERFACES", (0x03000000,)),
        (layout, "NDARRAY_POSITION", 3),
        (layout, "PYTHON_FUNCTIONS", ("PyNo_SuchFunction",)),
        (sys, "_is_gil_enabled", lambda: False),
    ],
    ids=["a field", "the interface", "the table", "a function", "the GIL"],
)
def test_an_unknown_layout_gives_the_same_answers_without_reading_it(owner, name, value, monkeypatch):
    monkeypatch.setattr(owner, name, value, raising=False)
    monkeypatch.delattr(python, "make_builtin")
    monkeypatch.delattr(python, "data_addresses")
    forest = random_forest(0)
    model, rows = qw.compile(forest, engine="walk:interleaved"), edge_rows(forest, 3000, np.float64)
    expected = reference.predict(forest, Output.RAW, Rows.of_array(rows)).ravel()
    frame = pa.table({f"f{at}": column for at, column in enumerate(rows.T)})
    for _ in range(2):
        assert_same_bits(model.predict_raw(rows[:5]), expected[:5])
        assert model.predict_raw(rows[0].tolist()) == expected[0]
        assert_same_bits(model.predict_raw(frame), expected)
