"""Starting, swapping, dying and stopping. Each test has a server of its own."""

import json
import os
import pickle
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tritonclient.utils import InferenceServerException

from quickwood.cli import main
from quickwood.serve import Client
from tests.serve.running import Server, sources, tensor_request, wait_until
from tests.serve.triton import Triton
from tests.tables.trained import numbers, regressor

pytestmark = pytest.mark.extended

ROWS = numbers(4, seed=3).astype(np.float32)
INFER = "/v2/models/m/infer"


@cache
def source_named(name):
    """The shared ones, and others of the same columns."""
    X = numbers(seed=9)
    if name == "retrained":
        return regressor("xgboost").fit(X, X[:, 2])
    return regressor("xgboost").fit(X[:, :4], X[:, 2]) if name == "narrower" else sources()[name]


def put(folder, name):
    source_named(name).save_model(folder / "new.json")
    return (folder / "new.json").replace(folder / "m.json")


def raw_of(name):
    return tuple(source_named(name).predict(ROWS, output_margin=True).tolist())


def ask_raw(server):
    status, answer = server.ask(INFER, tensor_request(ROWS, outputs=[{"name": "raw"}]))
    assert status == 200, answer
    return tuple(answer["outputs"][0]["data"])


@contextmanager
def under_load(server):
    """Ask over every protocol without a pause, and yield each one's answers so far."""
    triton, unix, is_over = Triton(server, "grpc"), Client(server.socket_path), threading.Event()
    askers = [
        lambda: ask_raw(server),
        lambda: tuple(triton.output("m", ROWS, "raw").tolist()),
        lambda: tuple(unix.predict("m", ROWS, "raw").tolist()),
    ]
    answers = [set() for _ in askers]

    def keep_asking(ask, seen):
        while not is_over.wait(0.002):
            seen.add(ask())

    with ThreadPoolExecutor(len(askers)) as pool, triton.client, unix:
        jobs = [pool.submit(keep_asking, *pair) for pair in zip(askers, answers, strict=True)]
        try:
            yield answers
        finally:
            is_over.set()
            for job in jobs:
                job.result()


def test_a_replaced_file_is_swapped_in_under_load_and_a_broken_one_is_not(folder):
    old, new = raw_of("numbers"), raw_of("retrained")
    with Server(put(folder, "numbers"), "--workers", 2, folder=folder) as server:
        with under_load(server) as answers:
            wait_until(lambda: all(answers))
            (folder / "m.json").write_text('{"learner": ')
            (complaint,) = wait_until(lambda: server.said("error: "))
            assert complaint.startswith("m keeps its old model")
            assert answers == [{old}] * 3
            put(folder, "retrained")
            wait_until(lambda: all(new in seen for seen in answers))
        assert answers == [{old, new}] * 3
        loads = [server.metric("quickwood_model_loads_total", result=result) for result in ("ok", "failed")]
        assert loads == [2, 1]


def test_a_model_that_does_not_suit_its_callers_goes_to_no_worker_old_or_new(folder):
    with Server(put(folder, "numbers"), folder=folder) as server, Client(server.socket_path) as client:
        client.predict("m", ROWS)
        put(folder, "narrower")
        wait_until(lambda: server.said("error: "))
        put(folder, "binary")
        wait_until(lambda: server.said("error: ")[1:])
        narrower, binary = server.said("error: m keeps its old model")
        assert "it has 4 columns, not 5" in narrower and "under another name" in narrower
        assert "its outputs are" in binary
        for reason, count in [("columns", 1), ("outputs", 1), ("unreadable", 0)]:
            assert server.metric("quickwood_model_refusals_total", model="m", reason=reason) == count
        assert server.metric("quickwood_model_loads_total", result="failed") == 2
        assert ask_raw(server) == raw_of("numbers")
        os.kill(int(server.said("started: worker ")[0]), signal.SIGKILL)
        wait_until(lambda: len(server.said("started: worker ")) == 2)
        assert ask_raw(server) == tuple(client.predict("m", ROWS).tolist()) == raw_of("numbers")
        assert server.metric("quickwood_worker_restarts_total") == 1


class FatalToWorkers(FunctionTransformer):
    """It stands for a model that fits in the loader's memory, and not in a worker's."""

    def __setstate__(self, state):
        if sys.argv[0].endswith("worker.py"):
            os._exit(9)
        super().__setstate__(state)


def test_a_model_that_kills_its_worker_is_withdrawn(folder):
    def put_after(step):
        X = numbers()
        source = make_pipeline(step, RandomForestRegressor(2)).fit(X, X[:, 0])
        (folder / "new.pkl").write_bytes(pickle.dumps(source))
        (folder / "new.pkl").replace(folder / "m.pkl")
        return source

    old = put_after(FunctionTransformer())
    with Server(folder / "m.pkl", "--trust-pickle", folder=folder) as server:
        put_after(FatalToWorkers())
        wait_until(lambda: server.said("error: m keeps its old model"))
        assert_array_equal(ask_raw(server), old.predict(ROWS))
        assert server.metric("quickwood_worker_restarts_total") == 1


def held_at_the_gate(rows, gate):
    """A pipeline's step that holds a large batch for as long as a test wants."""
    if len(rows) > 1000:
        (gate / "reached").touch()
        wait_until((gate / "open").exists)
    return rows


def test_a_large_batch_stalls_no_small_one_and_sigterm_lets_it_finish(folder):
    X = numbers(20_000)
    step = FunctionTransformer(held_at_the_gate, kw_args={"gate": folder})
    source = make_pipeline(step, RandomForestRegressor(2, random_state=0)).fit(X[:200], X[:200, 0])
    (folder / "m.pkl").write_bytes(pickle.dumps(source))
    with (
        Server(folder / "m.pkl", "--trust-pickle", folder=folder) as server,
        closing(server.connect()) as slow,
    ):
        slow.request("POST", INFER, json.dumps(tensor_request(X)))
        wait_until((folder / "reached").exists)
        assert_array_equal(ask_raw(server), source.predict(ROWS))
        server.process.terminate()
        wait_until(lambda: is_refused(server))
        (folder / "open").touch()
        assert_array_equal(json.load(slow.getresponse())["outputs"][0]["data"], source.predict(X))
        assert server.wait() == 0
    assert not server.socket_path.exists()
    assert server.said("error: ") == []


def is_refused(server):
    try:
        server.ask("/v2/health/live")
    except ConnectionError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def test_workers_do_not_outlive_a_killed_server_and_its_socket_is_reused(folder):
    with Server(put(folder, "numbers"), folder=folder) as server:
        server.process.kill()
        wait_until(lambda: is_refused(server))
    with Server(folder / "m.json", folder=folder) as server, Client(server.socket_path) as client:
        assert tuple(client.predict("m", ROWS).tolist()) == raw_of("numbers")


def test_a_token_guards_inference_but_not_health(folder):
    with Server(put(folder, "numbers"), folder=folder, token="s3cret\n") as server:
        assert server.http.startswith("127.0.0.1:") and server.grpc.startswith("127.0.0.1:")
        for form, refusal in [("binary", "401"), ("grpc", "UNAUTHENTICATED")]:
            triton = Triton(server, form)
            with triton.client:
                assert triton.client.is_server_ready()
                for headers in (None, {"authorization": "Bearer s3cre"}, {"authorization": "s3cret"}):
                    with pytest.raises(InferenceServerException, match=refusal):
                        triton.infer("m", ROWS, headers=headers)
                with pytest.raises(InferenceServerException, match=refusal):
                    triton.client.get_model_metadata("m")
                result = triton.infer("m", ROWS, headers={"authorization": "Bearer s3cret"})
            assert tuple(result.as_numpy("raw").tolist()) == raw_of("numbers")
        assert server.ask("/models/m/predict", ROWS.tolist())[0] == server.ask("/openapi.json")[0] == 401
        assert server.ask("/models/m/predict", ROWS.tolist(), {"Authorization": "Bearer s3cret"})[0] == 200
    assert not any("s3cret" in line for line in server.lines)


def test_a_model_that_does_not_load_stops_the_start(folder):
    (folder / "m.json").write_text("[1, 2]")
    server = Server(folder / "m.json", folder=folder)
    assert server.wait() == 1
    assert server.lines[-1].startswith("error: m: ")
    assert not server.socket_path.exists()


def test_what_cannot_be_served_is_refused_with_its_cause(folder, capfd, monkeypatch):
    def refusal(*arguments, status=1):
        assert main(["serve", *map(str, arguments)]) == status
        return capfd.readouterr().err

    path = put(folder, "numbers")
    (folder / "m.txt").write_text("kept")
    assert "both be named 'm'" in refusal(path, folder / "m.txt", status=2)
    assert "absent.json" in refusal(folder / "absent.json")
    assert "is not a socket" in refusal(path, "--port", 0, "--socket", folder / "m.txt")
    assert (folder / "m.txt").read_text() == "kept"
    assert "no room" in refusal(path, "--max-queue", "1M", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal(path, "--port", taken.getsockname()[1])
        assert "in use" in refusal(path, "--port", 0, "--grpc-port", taken.getsockname()[1])
    monkeypatch.setenv("QUICKWOOD_TOKEN", "")
    assert "not empty" in refusal(path, status=2)
