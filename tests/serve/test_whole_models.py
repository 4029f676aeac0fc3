"""Models whose steps are compiled, through every route of a real server."""

import pickle
import struct
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from jsonschema import validate
from numpy.testing import assert_allclose, assert_array_equal
from openapi_spec_validator import validate as validate_openapi
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import quickwood as qw
from quickwood.errors import InputError
from quickwood.serve import Client
from tests.model.pipeline.random_pipelines import TARGET, TRAINING, table
from tests.serve.running import Server
from tests.serve.triton import Triton

pytestmark = pytest.mark.extended

READ = ["height", "town", "rooms", "trade"]
LABELS = (np.median(TARGET) < TARGET).astype(int)
ROUTES = ["records", "lists", "unix records", "unix lists"]
ROUTES += [f"{form} {layout}" for form in ("json", "binary", "grpc") for layout in ("columns", "matrix")]


def with_nones(frame):
    """Training's gaps in text are None, which the encoder tells from NaN."""
    return frame.assign(town=frame.town.astype(object).where(frame.town.notna(), None))


ROWS = with_nones(table(60, 1).replace({"trade": {"a": "new"}}))


def pipeline():
    steps = make_column_transformer(
        (StandardScaler(), ["height"]),
        (OneHotEncoder(handle_unknown="ignore"), ["town", "trade"]),
        (OneHotEncoder(), ["rooms"]),
    )
    return make_pipeline(steps, XGBClassifier(n_estimators=6, max_depth=4, n_jobs=1))


@cache
def sources():
    made = {
        "folded": pipeline(),
        "calibrated": CalibratedClassifierCV(pipeline(), cv=2),
        "vote": VotingClassifier(
            [("a", pipeline()), ("b", pipeline().set_params(xgbclassifier__max_depth=2))]
        ),
    }
    return {name: it.fit(with_nones(TRAINING), LABELS) for name, it in made.items()}


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, source in sources().items():
            qw.compile(source).save(folder / f"{stem}.qwf")
        with Server(*folder.iterdir(), folder=folder) as running:
            yield running
    assert running.said("error: ") == []


def records_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def ask(server, route, model, frame, output):
    """Rows with names leave out the columns that are not read."""
    rows = records_of(frame[READ]) if "records" in route else [[*it.values()] for it in records_of(frame)]
    if route.startswith("unix"):
        with Client(server.socket_path) as client:
            return client.predict(model, rows, output)
    if route in ("records", "lists"):
        status, answer = server.ask(f"/models/{model}/predict?outputs={output}", rows)
        assert status == 200, answer
        return np.array([row[output] for row in answer])
    form, layout = route.split()
    if layout == "matrix":
        inputs = frame.astype(object).fillna("").astype(str).to_numpy(object)
    else:
        inputs = {name: cells.to_numpy()[:, None] for name, cells in frame[READ].fillna({"town": ""}).items()}
    triton = Triton(server, form)
    with triton.client:
        return triton.output(model, inputs, output)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["folded", "calibrated"])
def test_every_route_gives_the_sources_answers(server, route, name):
    source = sources()[name]
    for rows in (ROWS[ROWS.town.isna()][:1], ROWS):
        assert_array_equal(ask(server, route, name, rows, "prediction"), source.predict(rows))
        assert_allclose(
            ask(server, route, name, rows, "probabilities"), source.predict_proba(rows), atol=1e-6
        )


def test_a_hard_vote_has_labels_and_no_probabilities_or_reasons(server):
    _, answer = server.ask("/models/vote/predict", records_of(ROWS))
    assert [*answer[0]] == ["prediction", "raw"]
    assert_array_equal([row["prediction"] for row in answer], sources()["vote"].predict(ROWS))
    status, answer = server.ask("/models/vote/predict?reasons=1", [])
    assert (status, "not a weighted sum" in answer["error"]) == (400, True)


def test_raw_scores_have_their_own_width(server):
    outputs = {it["name"]: it["shape"] for it in server.ask("/v2/models/calibrated")[1]["outputs"]}
    assert (outputs["raw"], outputs["probabilities"], outputs["explanation"]) == ([-1], [-1, 2], [-1, 9])
    rows = table(300, 2).pipe(with_nones)
    _, answer = server.ask("/models/calibrated/predict", records_of(rows))
    found = ask(server, "unix records", "calibrated", rows, "explanation")
    assert_allclose(found.sum(axis=1), [row["raw"] for row in answer], atol=1e-5)


def test_the_metadata_types_the_columns_that_are_read(server):
    about = server.ask("/v2/models/folded")[1]
    assert [(it["name"], it["datatype"]) for it in about["inputs"]] == [
        *zip(READ, ["FP64", "BYTES", "FP64", "BYTES"], strict=True)
    ]
    assert {it["name"]: it["shape"] for it in about["outputs"]}["explanation"] == [-1, 9]


def test_the_openapi_example_is_accepted_and_shows_no_placeholder(server):
    document = server.ask("/openapi.json")[1]
    validate_openapi(document)
    assert "<" not in str(document)
    for path, item in document["paths"].items():
        request = item["post"]["requestBody"]["content"]["application/json"]
        assert request["schema"]["anyOf"][0]["required"] == READ
        query = "?reasons=2" * (len(item["post"]["parameters"]) > 1)
        status, answer = server.ask(path + query, request["example"])
        assert status == 200, answer
        described = item["post"]["responses"]["200"]["content"]["application/json"]["schema"]
        validate(answer, described)
        assert answer.keys() <= described["anyOf"][0]["properties"].keys()


def test_reasons_name_input_columns(server):
    _, answer = server.ask("/models/folded/predict?reasons=3&sign=positive", records_of(ROWS[READ]))
    expected = qw.compile(sources()["folded"]).explain(ROWS).top(3, sign="positive")
    assert [[tuple(it.values()) for it in row["reasons"]] for row in answer] == expected


def test_the_socket_takes_one_record_and_refuses_what_it_would_misread(server):
    expected = sources()["folded"].predict(ROWS, output_margin=True)
    with Client(server.socket_path) as client:
        for at in range(9):
            assert client.predict("folded", dict(ROWS.iloc[at]), "raw") == expected[at]
            assert client.predict("folded", ROWS.to_numpy(object)[at], "raw") == expected[at]
        assert_array_equal(client.predict("folded", records_of(ROWS) * 30, "raw"), np.tile(expected, 30))
        with pytest.raises(InputError, match="tells None from NaN in column 'town'"):
            client.predict("folded", [0, 170, None, 0, 1, 0, None, 0])
    with server.dial("unix") as connection:
        connection.sendall(struct.pack("<4sBBHII", b"QWF1", 13, 2, 6, 3, 2) + b"[]" + b"folded")
        assert b"a list of the 3 records" in connection.recv(1000)


def test_the_server_may_explain_by_transformed_features(folder):
    source = sources()["folded"]
    (folder / "m.pkl").write_bytes(pickle.dumps(source))
    with Server(folder / "m.pkl", "--trust-pickle", "--features", "transformed", folder=folder) as server:
        found = [
            ask(server, route, "m", ROWS, "explanation") for route in ("records", "lists", "grpc columns")
        ]
    expected = qw.compile(source[-1]).explain(source[:-1].transform(ROWS)).values
    assert [*found[0][0]["values"]] == [*source[:-1].get_feature_names_out()]
    for own in found[:2]:
        assert_array_equal([[*row["values"].values()] for row in own], expected)
    assert_array_equal(found[2][:, :-1], expected)
