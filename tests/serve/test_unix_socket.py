import socket
import stat
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError, ServerError
from quickwood.serve import Client
from tests.serve.running import PATIENCE, sources
from tests.tables.trained import numbers, people

ROWS = numbers(4000, seed=3)


@pytest.fixture
def client(server):
    with Client(server.socket_path) as made:
        yield made


def test_the_socket_is_its_owners_alone(server):
    assert stat.S_IMODE(server.socket_path.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["numbers", "binary", "sizes"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, ">f4"])
def test_rows_and_batches_give_the_models_own_results(client, name, dtype):
    model, rows = qw.compile(sources()[name]), ROWS.astype(dtype)
    methods = {
        "prediction": model.predict,
        "raw": model.predict_raw,
        "salient_features": model.salient_features,
    }
    for output, method in methods.items():
        for X in (
            rows[0],
            rows[1],
            rows[:1],
            rows[2:5],
            rows[5:8],
            rows,
            np.asfortranarray(rows[:9]),
            rows[:0],
        ):
            found, expected = client.predict(name, X, output), method(X)
            assert np.shape(found) == np.shape(expected)
            assert_array_equal(found, expected)


def test_a_result_is_not_overwritten_by_the_next(client):
    results = [client.predict("binary", row, "probabilities") for row in ROWS[:20]]
    assert_array_equal(results, qw.compile(sources()["binary"]).predict_proba(ROWS[:20]))


def test_an_explanation_of_several_outputs_is_flat(client):
    found = client.predict("sizes", ROWS[:3], "explanation").reshape(3, 6, 3)
    assert_array_equal(found[:, :-1], qw.compile(sources()["sizes"]).explain(ROWS[:3]).values)


def test_threads_may_share_a_client(client):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda row: client.predict("numbers", row), ROWS[:1000]))
    assert_array_equal(results, sources()["numbers"].predict(ROWS[:1000]))


@pytest.mark.parametrize(
    ("name", "X", "cause"),
    [
        ("absent", ROWS[0], "no model 'absent'"),
        ("numbers", ROWS[0, :4], "4"),
        ("numbers", np.zeros((5001, 5)), "5,001 rows"),
        ("numbers", np.zeros((4000, 500)), "larger than the limit"),
        ("numbers", ["a"] * 5, "'a', which is text"),
        ("numbers", [b"a"] * 5, "only numbers and text"),
        ("people", {"age": object()}, "cannot be sent as JSON"),
        ("people", people(3), "no column names"),
    ],
)
def test_a_refusal_names_its_cause_and_the_client_goes_on(client, name, X, cause):
    with pytest.raises(InputError, match=cause):
        client.predict(name, X)
    assert client.predict("numbers", ROWS[0]) == sources()["numbers"].predict(ROWS[:1])[0]


def test_no_server_is_a_clear_error(folder):
    with pytest.raises(ServerError, match="cannot connect to"):
        Client(folder / "absent.sock")


def test_a_name_that_is_not_utf_8_is_refused(server):
    with server.dial("unix") as connection:
        connection.sendall(struct.pack("<4sBBHII", b"QWF1", 10, 0, 3, 0, 5) + b"n\xe9e")
        refusal = connection.recv(1000)
    assert struct.unpack_from("<H", refusal) == (400,)
    assert b"is not UTF-8" in refusal


def test_frames_made_as_the_manual_says_may_be_split_or_sent_together(server):
    rows = ROWS[:6].astype("<f4")
    frames = b"".join(
        struct.pack("<4sBBHII", b"QWF1", 10, 2, 7, 1, 5) + row.tobytes() + b"numbers" for row in rows
    )
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(PATIENCE)
        connection.connect(str(server.socket_path))
        for begin, end in [(0, 3), (3, 50), (50, len(frames))]:
            connection.sendall(frames[begin:end])
        for expected in sources()["numbers"].predict(rows):
            assert struct.unpack("<HBxIIIf", replies.read(20)) == (200, 10, 1, 0, 4, expected)
        connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
        refusal = replies.read()
    assert struct.unpack_from("<H", refusal) == (400,)
    assert b"starts with QWF1" in refusal
