"""Rows from the host: chunks, streams, pinned input, and models shared among threads or pickled."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quickwood as qw
from quickwood.cuda.streaming import Streamer
from quickwood.errors import InputError
from tests.cuda.cases import balanced, compile_for_gpu, expected, prepared
from tests.forests import assert_same_bits

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(("n_streams", "threads"), [(1, 1), (2, 1), (5, 1), (2, 2), (5, 3)])
@pytest.mark.parametrize("chunk_bytes", [1, 1000, 2**12])
def test_any_chunk_and_number_of_streams(n_streams, threads, chunk_bytes):
    forest, rows, scores = prepared("complete")
    model = compile_for_gpu(forest, chunk_bytes=chunk_bytes, n_streams=n_streams, threads=threads)
    for n_rows in (3, 300, 1):  # The buffers are outgrown, and then reused.
        assert_same_bits(model.predict_raw(rows[:n_rows]), scores[:n_rows])


def test_a_result_is_not_overwritten_by_the_next_call():
    forest, rows, scores = prepared("complete")
    model = qw.compile(forest, device="cuda")
    first = model.predict_raw(rows[:100])
    model.predict_raw(rows[100:200])
    assert_same_bits(first, scores[:100])


def test_pinned_input_in_any_layout(arrays):
    forest, rows, scores = prepared("complete")
    model, pinned = compile_for_gpu(forest), arrays.pinned(rows)
    for part in (np.s_[:], np.s_[5:518], np.s_[::-2], 7):
        assert_same_bits(model.predict_raw(pinned[part]), scores[part])
    by_columns = arrays.pinned(rows.T).T
    assert_same_bits(model.predict_raw(by_columns), scores)
    assert_same_bits(qw.compile(forest, device="cuda").predict_raw(by_columns), scores)


def test_pinned_input_is_copied_from_where_it_lies_and_other_input_is_staged(host_device, arrays):
    forest, rows, _ = prepared("complete")
    model, pinned = compile_for_gpu(forest), arrays.pinned(rows)
    model.predict_raw(rows)
    for given in (pinned, rows):
        host_device.copies.clear()
        model.predict_raw(given)
        assert all(host_device.pinned.find(address, size) for _, address, size in host_device.copies)
        own = [
            size for _, address, size in host_device.copies if 0 <= address - given.ctypes.data < rows.nbytes
        ]
        assert sum(own) == (rows.nbytes if given is pinned else 0)


@pytest.mark.parametrize(("is_pinned", "threads"), [(True, 4), (False, 1)])
def test_one_thread_gives_every_stream_work_before_it_waits(
    host_device, arrays, monkeypatch, is_pinned, threads
):
    forest, rows, _ = prepared("complete")
    model, queued = compile_for_gpu(forest, chunk_bytes=2**12, n_streams=3, threads=threads), []
    rows = arrays.pinned(rows) if is_pinned else rows
    model.predict_raw(rows)
    host_device.launches.clear()
    # Each synchronise ends with this check.
    monkeypatch.setattr(host_device, "raise_faults", lambda: queued.append(len(host_device.launches)))
    model.predict_raw(rows)
    assert queued[:3] == [3, 4, 5]


def test_threads_fill_pinned_memory_at_the_same_time(monkeypatch):
    forest, rows, scores = prepared("complete")
    together, stage, seen = threading.Barrier(2, timeout=60), Streamer._stage, set()

    def meet_and_stage(*arguments):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            together.wait()
        return stage(*arguments)

    monkeypatch.setattr(Streamer, "_stage", meet_and_stage)
    assert_same_bits(compile_for_gpu(forest, chunk_bytes=2**12, threads=2).predict_raw(rows), scores)
    assert len(seen) == 2


@pytest.mark.parametrize("threads", [1, 4])
def test_the_first_refused_row_is_named_and_the_model_goes_on_working(threads):
    forest = balanced(3, leaves=[4], allows_missing=False, allows_infinity=False, rounds_to_float32=True)
    model = compile_for_gpu(forest, chunk_bytes=2**12, threads=threads)
    rows = np.random.default_rng(0).normal(size=(900, 7))
    rows[100:400] = np.nan
    with pytest.raises(InputError, match="row 100, "):
        model.predict_raw(rows)
    assert_same_bits(model.predict_raw(rows[400:]), expected(forest, rows[400:]))


def test_many_threads_share_a_model_from_its_first_call():
    forest, rows, scores = prepared("complete")
    model, parts = compile_for_gpu(forest), [np.s_[begin::step] for begin in range(8) for step in (1, 3, 50)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda part: model.predict_raw(rows[part]), parts))
    for result, part in zip(results, parts, strict=True):
        assert_same_bits(result, scores[part])


def test_a_pickle_keeps_the_device_and_the_settings():
    forest, rows, scores = prepared("complete")
    model = compile_for_gpu(forest, "staged", block_rows=64)
    model.predict_raw(rows)
    restored = pickle.loads(pickle.dumps(model))
    assert str(restored.plan) == str(model.plan)
    assert_same_bits(restored.predict_raw(rows), scores)


def test_nothing_is_compiled_after_warming_up(host_device):
    forest, rows, scores = prepared("complete")
    model = qw.compile(forest, device="cuda").warm_up()
    host_device.compiler = None
    for part in (np.s_[:], np.s_[:2]):
        assert_same_bits(model.predict(rows[part]), scores[part])
        assert_same_bits(model.apply(rows[part].astype(np.float64)), model.apply(rows[part]))
