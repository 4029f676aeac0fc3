"""Folded pipelines and formulas on the GPU give their sources' bits, and the reference's."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.cuda.plan import LaunchSettings
from quickwood.errors import InputError
from quickwood.forest import Output
from quickwood.forest.recoding import as_composite
from quickwood.model import Settings
from tests.composites import REFUSED_COLUMN, REFUSED_VALUE, expected, rows_for, stack
from tests.forests import assert_same_bits, random_forest, with_trees

pytestmark = pytest.mark.extended

IN_CHUNKS = Settings(device="cuda", launch=LaunchSettings(chunk_bytes=2**14))
POINTS = np.random.default_rng(0).integers(0, 30, (90, 2)).astype(np.float64)


def test_every_kind_of_stage(arrays):
    model = qw.Model(stack(), IN_CHUNKS)
    methods = {
        Output.RAW: model.predict_raw,
        Output.PROBABILITIES: model.predict_proba,
        Output.LEAVES: model.apply,
    }
    for dtype in (np.float32, np.float64):
        X = rows_for(stack(), 300, dtype)
        for output, method in methods.items():
            assert_same_bits(method(X), expected(stack(), X, output))
            assert_same_bits(arrays.download(method(arrays.upload(X))), expected(stack(), X, output))
        labels = np.array([3, 5])[expected(stack(), X, Output.CLASS_INDEX)]
        assert_same_bits(model.predict(X), labels)
        assert_same_bits(arrays.download(model.predict(arrays.upload(X))), labels)
    X[250, REFUSED_COLUMN] = REFUSED_VALUE
    for rows in (X, arrays.upload(X)):
        with pytest.raises(InputError, match="row 250, column 2 holds 12345"):
            model.predict(rows)


def test_input_that_the_tables_do_not_cover_passes_the_steps_on_the_host(arrays):
    source = make_pipeline(StandardScaler(with_mean=False), DecisionTreeRegressor(max_depth=4)).fit(
        POINTS, POINTS.sum(axis=1)
    )
    model = qw.compile(source, device="cuda")
    for rows in (scipy.sparse.csr_array(POINTS), POINTS.astype(np.float16)):
        with warnings.catch_warnings(action="ignore"):
            assert_same_bits(model.predict(rows), source.predict(rows))
    with pytest.raises(InputError, match=r"float16|on the host"):
        model.predict(arrays.upload(POINTS.astype(np.float16)))


def test_steps_that_leave_no_column_to_read(arrays):
    source = make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(POINTS, np.ones(len(POINTS)))
    model = qw.compile(source, device="cuda").warm_up()
    assert_same_bits(model.predict(POINTS), source.predict(POINTS))
    assert_same_bits(arrays.download(model.predict(arrays.upload(POINTS))), source.predict(POINTS))


def test_integers_are_rounded_as_they_are_on_the_host(arrays):
    forest = random_forest(0, leaves=[2] * 4, n_columns=1, dtype=np.float64, integer_arrays_are_float32=True)
    forest = with_trees(forest, threshold=np.full(forest.trees.n_nodes, 2**24 + 0.5))
    model, X = qw.Model(as_composite(forest), IN_CHUNKS), np.array([[2**24 + 1]])
    assert model.predict(X) != model.predict(X.astype(np.float64))
    assert_same_bits(arrays.download(model.predict(arrays.upload(X))), model.predict(X))


def test_an_array_that_hides_its_dtype_is_not_taken_for_float64(host_device, arrays):
    source = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=4)).fit(
        POINTS, POINTS.sum(axis=1)
    )
    model, rows = qw.compile(source, device="cuda"), arrays.upload(POINTS.astype(np.float32))
    hidden = type("Tensor", (), {"dtype": "<float>", "__dlpack_device__": rows.__dlpack_device__})()
    host_device.borrow = lambda _, borrow=host_device.borrow: borrow(rows)
    with pytest.raises(InputError, match="pass it as a CuPy array"):
        model.predict(hidden)
