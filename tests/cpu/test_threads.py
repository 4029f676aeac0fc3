import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quickwood as qw
from quickwood.forest import Output, Rows, reference
from quickwood.system import threads
from tests.forests import assert_same_bits, edge_rows, random_forest

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def job():
    forest = random_forest(1, leaves=[20] * 60)
    rows = edge_rows(forest, 1000, np.float32)
    scores = reference.predict(forest, Output.RAW, Rows.of_array(rows))
    return forest, np.tile(rows, (150, 1)), np.tile(scores, 150)


@pytest.mark.parametrize("engine", ["bitslice", "walk"])
@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_results_do_not_depend_on_the_thread_count(job, engine, n_threads):
    forest, rows, scores = job
    assert_same_bits(qw.compile(forest, engine=engine, threads=n_threads).predict(rows), scores)


def test_one_cold_model_serves_many_threads_at_once(job):
    forest, rows, scores = job
    model, together = qw.compile(forest, threads=2), threading.Barrier(8)

    def caller(seed):
        rng = np.random.default_rng(seed)
        together.wait()
        for size in rng.choice([1, 3, 100, 513, 60_000], 40):
            part = slice(begin := rng.integers(50_000), begin + size)
            assert_same_bits(model.predict(rows[part].astype(rng.choice(["f4", "f8"]))), scores[part])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(caller, range(8)))


def test_a_child_forked_while_other_threads_predict_and_compile_gets_right_answers(job):
    forest, rows, scores = job
    model, stop = qw.compile(forest, threads=2), threading.Event()

    def keep_busy():
        while not stop.is_set():
            model.predict(rows)
            qw.compile(forest).predict(rows[0])

    def child():
        assert_same_bits(model.predict(rows), scores)
        assert_same_bits(model.predict(rows[:2].astype(np.float64)), scores[:2])
        assert any(thread.name.startswith("quickwood") for thread in threading.enumerate())

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(4):
            process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
            process.start()
            process.join(120)
            assert process.exitcode == 0
    finally:
        stop.set()
        busy.join()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux's thread clocks and affinity")
def test_idle_threads_use_no_cpu_and_are_not_pinned(job):
    forest, rows, _ = job
    qw.compile(forest, threads=2).predict(rows)
    workers = [thread for thread in threading.enumerate() if thread.name.startswith("quickwood")]
    assert workers
    assert all(os.sched_getaffinity(thread.native_id) == os.sched_getaffinity(0) for thread in workers)

    def cpu_used():
        time.sleep(0.2)
        return [time.clock_gettime_ns(time.pthread_getcpuclockid(thread.ident)) for thread in workers]

    assert any(cpu_used() == cpu_used() for _ in range(10))


def test_the_first_refused_row_is_named_whatever_the_thread_count():
    forest = random_forest(1, leaves=[20] * 60, allows_missing=False)
    rows = np.zeros((200_000, 7), np.float32)
    rows[123_456:, 2] = np.nan
    for n_threads in (1, 4):
        with pytest.raises(qw.QuickwoodError, match="row 123456, column 2 is missing"):
            qw.compile(forest, threads=n_threads).predict(rows)


@pytest.mark.parametrize(
    ("files", "omp", "cores"),
    [
        ({}, "", 16),
        ({}, "3,1", 3),
        ({}, "many", 16),
        ({"cpu.max": "max 100000"}, "64", 16),
        ({"cpu.max": "150000 100000"}, "", 2),
        ({"pod/cpu.max": "400000 100000", "pod/app/cpu.max": "max 100000"}, "", 4),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 16),
    ],
)
def test_granted_cores_honour_quotas_and_the_environment(tmp_path, monkeypatch, files, omp, cores):
    for name, text in {"own": "0::/pod/app\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(threads, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert threads.granted_cores() == cores
