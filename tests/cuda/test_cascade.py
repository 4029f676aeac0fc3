"""A cascade on the GPU gives the bits of its forests chained by hand, and stays there between layers."""

import numpy as np
import pytest
import scipy.sparse

import quickwood as qw
from quickwood.cuda.plan import LaunchSettings
from quickwood.forest import stack_layers
from quickwood.model import Settings
from tests.cascades import N_COLUMNS, SHAPES, chain, random_classifier, random_layers, rows_for
from tests.forests import assert_same_bits

pytestmark = pytest.mark.extended


def on_gpu(layers):
    return qw.compile(qw.Cascade(layers), device="cuda")


@pytest.mark.parametrize("shape", SHAPES)
def test_host_rows_give_the_bits_of_the_chained_reference(device, shape):
    layers = random_layers(shape)
    model = on_gpu(layers)
    for dtype in (np.float32, np.float64):
        X = rows_for(layers, 200, dtype)
        average, leaves = chain(layers, X)
        for rows in (np.s_[:], np.s_[:0], np.s_[::-3], 5):
            assert_same_bits(model.predict_proba(X[rows]), average[rows])
            assert_same_bits(model.apply(X[rows]), leaves[rows])
        assert_same_bits(model.predict(np.asfortranarray(X)), average.argmax(axis=1) * 10)


def test_chunks_and_sparse_rows_equal_the_cpu(device):
    layers = random_layers("mixed, binary")
    model = qw.Model(stack_layers(layers), Settings(device="cuda", launch=LaunchSettings(chunk_bytes=2**14)))
    X, on_cpu = rows_for(layers, 500, np.float64), qw.compile(model)
    for rows in (X, scipy.sparse.csr_array(X)):
        assert_same_bits(model.predict_raw(rows), on_cpu.predict_raw(rows))
        assert_same_bits(model.predict(rows), on_cpu.predict(rows))


def test_rows_on_the_device_give_results_there(arrays):
    layers = random_layers("all rounding")
    model, X = on_gpu(layers), rows_for(layers, 150, np.float32)
    average, leaves = chain(layers, X)
    assert_same_bits(arrays.download(model.predict_proba(arrays.upload(X.T).T)), average)
    assert_same_bits(arrays.download(model.apply(arrays.upload(X))), leaves)
    assert_same_bits(arrays.download(model.predict(arrays.upload(X))), average.argmax(axis=1) * 10)
    counts = np.random.default_rng(0).integers(-2, 3, X.shape)
    expected, _ = chain(layers, counts.astype(np.float64))
    assert_same_bits(arrays.download(model.predict_proba(arrays.upload(counts))), expected)


def test_only_the_input_and_the_result_are_copied(host_device):
    layers = random_layers("all rounding")
    model, X = on_gpu(layers).warm_up(), rows_for(layers, 150, np.float64)
    host_device.copies.clear()
    model.predict_proba(X)
    assert [direction for direction, *_ in host_device.copies] == ["in", "out"]
    assert "layers[1][0]" in str(model.plan)


def test_refusals_name_their_cause(arrays):
    first = random_classifier(0, integer_arrays_are_float32=True)
    model = on_gpu([[first], [random_classifier(1, 10, allows_missing=False)]])
    X = np.ones((90, N_COLUMNS))
    X[70, 4] = np.nan
    for rows in (X, arrays.upload(X)):
        with pytest.raises(qw.QuickwoodError, match="row 70, column 4 is missing"):
            model.predict(rows)
    with pytest.raises(qw.QuickwoodError, match="base_margin= does not apply to a cascade"):
        model.predict(arrays.upload(X), base_margin=np.zeros((90, 3)))
    with pytest.raises(qw.QuickwoodError, match="round int32 differently"):
        model.predict(arrays.upload(np.ones((2, N_COLUMNS), np.int32)))
