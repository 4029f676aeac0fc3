"""What happens inside a worker, without a cluster."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import quickwood as qw
from quickwood.cluster import vectors, worker
from quickwood.cluster.job import Job
from quickwood.model import Model, Settings
from tests.cluster.cases import TABLE, results_for, trained
from tests.forests import assert_same_bits, random_forest


@pytest.fixture(autouse=True)
def no_models(monkeypatch):
    monkeypatch.setattr(worker, "_kept", {})


def payload_of(seed, **options):
    return Job(Model(random_forest(seed), Settings(**options))).payloads(1, pickle.dumps)[0]


def test_threads_that_ask_at_once_share_one_model():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(worker.scorer_for, [payload_of(0)] * 8, [1] * 8))) == 1


@pytest.mark.parametrize(("threads", "cores", "most"), [(None, 1, 1), (None, 2, 2), (8, 2, 2), (1, 2, 1)])
def test_a_model_has_no_more_threads_than_its_task_has_cores(threads, cores, most):
    assert worker.scorer_for(payload_of(0, threads=threads), cores).model.settings.threads == most


@pytest.mark.extended
def test_a_folded_pipeline_is_scored_without_its_libraries():
    (payload,) = Job(qw.compile(trained("pipeline"))).payloads(1, pickle.dumps)
    program = (
        "import pickle, sys; sys.modules['sklearn'] = None; from quickwood.cluster.worker import scorer_for;"
        "payload, rows = pickle.load(sys.stdin.buffer); print(*scorer_for(payload, 1).score(rows)[0])"
    )
    given = pickle.dumps((payload, pa.Table.from_pandas(TABLE[:9])))
    done = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True, check=True)
    assert done.stdout.decode().split() == results_for("pipeline")["prediction"][:9].tolist()


def test_no_worker_spins():
    assert not pickle.loads(payload_of(0, engine=qw.Bolt(spin=True)).data).settings.engine.spin


@pytest.mark.parametrize("limit", ["MOST_KEPT", "MOST_KEPT_BYTES"])
def test_the_model_that_was_used_longest_ago_makes_room(monkeypatch, limit):
    first, second, third = map(payload_of, (0, 2, 4))
    monkeypatch.setattr(worker, limit, 2 if limit == "MOST_KEPT" else 2.5 * len(first.data))
    kept, dropped = (worker.scorer_for(payload, 1) for payload in (first, second))
    for payload in (first, third):
        worker.scorer_for(payload, 1)
    assert worker.scorer_for(first, 1) is kept
    assert worker.scorer_for(second, 1) is not dropped


VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
DENSE = (1, None, None, [1, 2, 3])


def test_sparse_vectors_are_filled_in_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(vectors, "MOST_CELLS", 6)
    cells = pa.array([DENSE, (0, 3, [0, 2], [4, 5]), DENSE, (0, 3, [], [])], VECTOR)[1:]
    first, second = vectors.matrices_of(cells, "v", 3)
    assert_same_bits(first, np.array([[4.0, 0, 5], [1, 2, 3]]))
    assert_same_bits(second, np.zeros((1, 3)))


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (None, "holds a null, where the model needs 3 values"),
        ((0, 4, [0], [1]), "holds a row of 4 values; the model expects 3"),
        ((0, 3, [3], [1]), "holds a sparse vector with an index outside its 3 values"),
    ],
)
def test_a_vector_that_does_not_fit_is_refused(vector, message):
    with pytest.raises(qw.QuickwoodError, match=f"column 'v' {message}"):
        list(vectors.matrices_of(pa.array([DENSE, vector], VECTOR), "v", 3))
