"""A million requests over three protocols, while the model's file is replaced again and again."""

import itertools
import threading
from collections.abc import Callable
from pathlib import Path

import grpc
import numpy as np
import psutil
import xgboost
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.portability.subjects import Subjects
from benchmarks.results import Results
from benchmarks.serving import load, servers
from quickwood.serve import Client
from quickwood.serve.grpc_messages import MESSAGES, SERVICE

N_ROUNDS, N_ROWS = 100, 1000
REPEATS = {"http": 6, "unix": 3, "grpc": 1}  # Of the rows, in a round.
SWAP_SECONDS = 4


def measure(subjects: Subjects) -> Results:
    """Any error ends the run. An answer is right if it has the bits of either model's."""
    trained = subjects.trained(servers.WORKLOAD)
    rows, boosters = trained.rows[:N_ROWS], [trained.booster[:400], trained.booster]
    expected = np.array([booster.predict(xgboost.DMatrix(rows), output_margin=True) for booster in boosters])
    by_model, n_wrong, memory, is_over = np.zeros(2, int), 0, [], threading.Event()
    with (
        servers.quickwood(trained.estimator) as server,
        Client(server.socket_path) as client,
        grpc.insecure_channel(f"{servers.HOST}:{server.grpc_port}") as channel,
    ):
        askers = _askers(server, client, channel, rows)
        supervisor = psutil.Process(server.process.pid)
        (worker,) = supervisor.children()
        threading.Thread(target=_keep_swapping, args=(server.folder, boosters, is_over), daemon=True).start()
        for _ in range(N_ROUNDS):
            for protocol, ask in askers.items():
                matches = np.array([ask() for _ in range(REPEATS[protocol])], np.float32)[:, None] == expected
                by_model += matches.sum(axis=(0, 2))
                n_wrong += int((~matches.any(axis=1)).sum())
            memory.append((worker.memory_info().rss + supervisor.memory_info().rss) / 1e6)
        is_over.set()
        families = {family.name: family for family in text_string_to_metric_families(server.get("/metrics"))}
    return {
        "n_requests": int(sum(sample.value for sample in families["quickwood_requests"].samples)),
        "n_wrong": n_wrong,
        "n_by_model": by_model.tolist(),
        "n_swaps": int(sum(sample.value for sample in families["quickwood_model_loads"].samples)) - 1,
        "mb_by_fifth": [max(part) for part in np.reshape(memory, (5, -1)).tolist()],
    }


def _askers(
    server: servers.Server, client: Client, channel: grpc.Channel, rows: np.ndarray
) -> dict[str, Callable[[], object]]:
    requests = [load.request_for(row[None], "raw") for row in rows]
    request, response = MESSAGES["ModelInferRequest"], MESSAGES["ModelInferResponse"]
    infer = channel.unary_unary(f"/{SERVICE}/ModelInfer", request.SerializeToString, response.FromString)
    tensor = {"name": "input", "datatype": "FP32", "shape": [1, rows.shape[1]]}
    fields = {"model_name": servers.MODEL, "inputs": [tensor], "outputs": [{"name": "raw"}]}
    messages = [request(**fields, raw_input_contents=[row.tobytes()]) for row in rows]
    return {
        "http": lambda: load.send(server.port, requests, len(rows), 8).values().ravel(),
        "unix": lambda: [client.predict(servers.MODEL, row, "raw") for row in rows],
        "grpc": lambda: np.frombuffer(b"".join(infer(one).raw_output_contents[0] for one in messages), "<f4"),
    }


def _keep_swapping(folder: Path, boosters: list[xgboost.Booster], is_over: threading.Event) -> None:
    for data in itertools.cycle([booster.save_raw("ubj") for booster in boosters]):
        if is_over.wait(SWAP_SECONDS):
            return
        (folder / "next").write_bytes(data)
        (folder / "next").replace(folder / f"{servers.MODEL}.ubj")
