"""The JSON route, the pages about the server, and what HTTP refuses."""

import gzip
import json
import socket
from contextlib import closing

import numpy as np
import pytest
from jsonschema import validate
from numpy.testing import assert_array_equal
from openapi_spec_validator import validate as validate_openapi

import quickwood as qw
from tests.model.pipeline.fitted import table
from tests.serve.running import PATIENCE, sources, tensor_request, wait_until
from tests.tables.trained import numbers, people

INFER, PREDICT = "/v2/models/numbers/infer", "/models/numbers/predict"
ROWS = numbers(40, seed=3)
PERSON = {"age": 30, "net income": None, "colour": "red", "zone": 20, "score": 0.5}


def records_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def with_tensor(**changes):
    return {"inputs": [tensor_request(ROWS[:1])["inputs"][0] | changes]}


@pytest.mark.parametrize("n_rows", [0, 1, 40, 3000])
def test_records_go_by_column_name(server, n_rows):
    frame = people(3000, seed=2)
    status, answer = server.ask("/models/people/predict", records_of(frame.iloc[:n_rows, ::-1]))
    assert status == 200
    assert_array_equal([row["prediction"] for row in answer], sources()["people"].predict(frame)[:n_rows])


def test_one_record_gives_one_object_with_the_chosen_outputs(server):
    source = sources()["sizes"]
    _, answer = server.ask("/models/sizes/predict?outputs=probabilities,prediction", ROWS[0].tolist())
    expected = {
        "probabilities": source.predict_proba(ROWS)[0].tolist(),
        "prediction": source.predict(ROWS)[0],
    }
    assert answer == expected


def test_an_explanation_names_its_features(server):
    found = qw.compile(sources()["people"]).explain(PERSON)
    expected = {
        "base": found.base_values,
        "values": dict(zip(found.feature_names, found.values, strict=True)),
    }
    assert server.ask("/models/people/predict?outputs=explanation", PERSON)[1] == {"explanation": expected}


def test_a_pipeline_takes_records(server):
    frame = table(30, seed=1)
    _, answer = server.ask("/models/pipeline/predict", records_of(frame.drop(columns="id")))
    assert_array_equal([row["probabilities"] for row in answer], sources()["pipeline"].predict_proba(frame))


def test_null_is_missing_in_rows_and_in_tensors(server):
    row = [1, None, 3, 4, 5]
    expected = sources()["numbers"].predict(np.array([row], float))[0]
    assert server.ask(PREDICT, [row])[1][0]["prediction"] == expected
    assert server.ask(INFER, with_tensor(data=[row]))[1]["outputs"][0]["data"] == [expected]


def test_a_body_may_come_in_chunks_with_a_byte_order_mark(server):
    body = json.dumps(ROWS.tolist()).encode("utf-8-sig")
    with closing(server.connect()) as connection:
        connection.request("POST", PREDICT, iter([body[:100], body[100:]]))
        answer = json.load(connection.getresponse())
    assert_array_equal([row["raw"] for row in answer], sources()["numbers"].predict(ROWS))


def test_the_openapi_document_is_valid_and_describes_the_real_answers(server):
    document = server.ask("/openapi.json")[1]
    validate_openapi(document)
    assert len(document["paths"]) == len(sources())
    for path, item in document["paths"].items():
        request = item["post"]["requestBody"]["content"]["application/json"]
        outputs = item["post"]["parameters"][0]["schema"]["items"]["enum"]
        validate(request["example"], request["schema"])
        status, answer = server.ask(f"{path}?outputs={','.join(outputs)}", request["example"])
        assert status == 200, answer
        validate(answer, item["post"]["responses"]["200"]["content"]["application/json"]["schema"])
    assert b"openapi.json" in server.ask("/docs")[1]


def test_metrics_count_requests_rows_and_refusals(server):
    def counts():
        labels = {"model": "outliers", "protocol": "json"}
        return np.array(
            [
                server.metric("quickwood_requests_total", **labels, status="200"),
                server.metric("quickwood_requests_total", **labels, status="400"),
                server.metric("quickwood_rows_total", **labels),
                server.metric("quickwood_request_seconds_count", **labels),
            ]
        )

    before = counts()
    server.ask("/models/outliers/predict", ROWS.tolist())
    server.ask("/models/outliers/predict", b"{")
    server.ask("/models/made-up/predict", [])
    assert (counts() - before).tolist() == [1, 1, len(ROWS), 2]
    assert b"made-up" not in server.ask("/metrics")[1]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (INFER, b"", 400, "not JSON"),
        (INFER, b'{"inputs": [', 400, "not JSON"),
        (INFER, b"\xff\xfe\xfd", 400, "not JSON"),
        (PREDICT, "[1, 2, 3, 4, 5]".encode("utf-16"), 400, "not JSON in UTF-8"),
        (
            "/models/people/predict",
            json.dumps(PERSON).encode().replace(b"red", b"r\xed\xa0\x80"),
            400,
            "UTF-8",
        ),
        (INFER, b"[" * 40 + b"]" * 40, 400, "nested"),
        (PREDICT, b"[" * 200_000, 400, "nested"),
        (INFER, [], 400, "must be a JSON object"),
        (INFER, {}, 400, "no inputs"),
        (INFER, {"inputs": [3]}, 400, "must be an object"),
        (INFER, with_tensor(datatype="FP8"), 400, "datatype 'FP8'"),
        (INFER, with_tensor(shape=[-1, 5]), 400, "shape [-1, 5]"),
        (INFER, with_tensor(shape=[2, 5]), 400, "has 5 values"),
        (INFER, with_tensor(shape=[10**9, 5]), 413, "1,000,000,000 rows"),
        (INFER, with_tensor(data=[1, 2, "3", 4, 5]), 400, "'3', which is not FP32"),
        (INFER, with_tensor(datatype="INT8", data=[1, 2, 300, 4, 5]), 400, "300, which is not INT8"),
        (INFER, with_tensor(datatype="INT32", data=[1, 2, 3.5, 4, 5]), 400, "3.5, which is not INT32"),
        (INFER, with_tensor(parameters={"binary_data_size": 20}), 400, "claims 20 bytes"),
        (INFER, with_tensor(parameters={"shared_memory_region": "a"}), 400, "extension"),
        (INFER, tensor_request(ROWS, outputs=[{"name": "raw"}] * 2), 400, "twice"),
        (PREDICT, [[1, 2, 3]], 400, "row 0 has 3 values"),
        (PREDICT, [[1, 2, 3, 4, 5], {}], 400, "row 1"),
        (PREDICT, [[1, 2, [3], 4, 5]], 400, "[3]"),
        (PREDICT, [[1, 2, 10**400, 4, 5]], 400, "column"),
        (PREDICT, [[0] * 5] * 5001, 413, "5,001 rows"),
        (f"{PREDICT}?output=raw", [], 400, "no parameter 'output'; there are ['outputs', "),
        ("/models/people/predict", {"age": 3}, 400, "colour"),
        ("/models/people/predict", PERSON | {"age": "old"}, 400, "'old'"),
        ("/models/people/predict", [PERSON, PERSON | {"age": {}}], 400, "age"),
        ("/models/pipeline/predict", {"age": 3}, 400, "missing the column 'town'"),
        ("/v2/models/numbers/versions/2/infer", {}, 404, "no version '2'"),
        ("/v2/models/numbers.json/infer", {}, 404, "no model"),
        ("/v2/models/..%2Fnumbers/infer", {}, 404, "no such route"),
        ("/v2/repository/models/numbers/load", {}, 404, "no such route"),
        (INFER, None, 405, "POST"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_has_its_status_and_cause(server, path, body, status, cause):
    found, answer = server.ask(path, body)
    assert (found, cause in answer["error"]) == (status, True), answer


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert server.ask(INFER, b"", {"Content-Length": str(2**20 + 1)})[0] == 413


def test_the_limit_holds_after_decompression(server):
    assert server.ask(INFER, gzip.compress(b" " * 2**25), {"Content-Encoding": "gzip"})[0] == 413
    assert server.ask(INFER, b"{}", {"Content-Encoding": "br"})[0] == 415


def test_endless_headers_are_refused(server):
    host, port = server.http.split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        connection.sendall(b"GET /v2 HTTP/1.1\r\nX: " + b"a" * 2**16)
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


def test_a_full_queue_refuses_large_requests_and_still_answers_small_ones(server):
    with closing(server.connect()) as first, closing(server.connect()) as second:
        for connection in (first, second):
            connection.request("POST", INFER, b" " * (2**20 - 1), {"Content-Length": str(2**20)})
        wait_until(lambda: server.metric("quickwood_queued_bytes") == 2**21 - 2)
        status, answer = server.ask(INFER, b"", {"Content-Length": str(2**19)})
        assert (status, "queue" in answer["error"]) == (503, True)
        assert server.ask(INFER, tensor_request(ROWS[:1]))[0] == 200
    wait_until(lambda: server.metric("quickwood_queued_bytes") == 0)
