"""Each row's top reasons, on the routes that take parameters."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.errors import InputError
from quickwood.serve.reasons import reasons_asked
from tests.serve.running import sources
from tests.serve.triton import Triton
from tests.tables.trained import numbers

ROWS = numbers(30, seed=3)


def pairs_of(answer):
    return [[(reason["feature"], reason["value"]) for reason in row["reasons"]] for row in answer]


def test_records_get_reasons_of_one_sign_beside_their_outputs(server):
    expected = qw.compile(sources()["binary"]).explain(ROWS).top(2, sign="negative")
    _, answer = server.ask("/models/binary/predict?reasons=2&sign=negative", ROWS.tolist())
    assert pairs_of(answer) == expected and len(set(map(len, expected))) > 1
    assert {*answer[0]} == {"prediction", "probabilities", "raw", "reasons", "reasons_for"}
    assert answer[0]["reasons_for"] == "1"
    _, answer = server.ask("/models/numbers/predict?outputs=explanation&reasons=99", ROWS[0].tolist())
    assert [*answer] == ["explanation", "reasons"]
    assert dict(pairs_of([answer])[0]) == {
        name: it for name, it in answer["explanation"]["values"].items() if it
    }


def test_reasons_are_for_the_best_class_or_the_one_named(server):
    found = qw.compile(sources()["sizes"]).explain(ROWS)
    _, answer = server.ask("/models/sizes/predict?reasons=1", ROWS.tolist())
    assert [row["reasons_for"] for row in answer] == sources()["sizes"].predict(ROWS).tolist()
    assert pairs_of(answer) == found.top(1)
    _, answer = server.ask("/models/sizes/predict?reasons=1&for=m%C3%A9dium", ROWS.tolist())
    assert pairs_of(answer) == found.top(1, output="médium")
    assert server.ask("/models/sizes/predict?reasons=1", []) == (200, [])


@pytest.mark.parametrize("form", ["json", "binary", "grpc"])
@pytest.mark.parametrize("outputs", [[], ["raw", "reason_values"]])
def test_tensors_of_reasons_are_padded(server, form, outputs):
    triton = Triton(server, form)
    with triton.client:
        result = triton.infer("binary", ROWS, outputs, parameters={"reasons": 2, "sign": "negative"})
    expected = qw.compile(sources()["binary"]).explain(ROWS).top(2, sign="negative")
    padded = np.array([[*row, ("", 0), ("", 0)][:2] for row in expected], object)
    assert_array_equal(result.as_numpy("reason_features").astype(str), padded[..., 0])
    assert_array_equal(result.as_numpy("reason_values"), padded[..., 1])
    assert result.as_numpy("raw").shape == result.as_numpy("reasons_for").shape == (30,)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("reasons=0", "positive whole number, not 0"),
        ("reasons=two", "positive whole number, not 'two'"),
        ("reasons=1&sign=minus", "'positive' or 'negative', not 'minus'"),
        ("reasons=1&for=huge", "one of ['large', 'médium', 'small'], not 'huge'"),
        ("sign=negative", "ask for some"),
        ("outputs=reason_values", "more with the parameter 'reasons'"),
    ],
)
def test_a_wrong_parameter_is_named(server, query, cause):
    status, answer = server.ask(f"/models/sizes/predict?{query}", ROWS.tolist())
    assert (status, cause in answer["error"]) == (400, True), answer


def test_one_of_several_targets_must_be_chosen():
    model = qw.compile(DecisionTreeRegressor(max_depth=1).fit(ROWS, ROWS[:, :2])).forest
    with pytest.raises(InputError, match="2 outputs; choose one"):
        reasons_asked(model, {"reasons": 1})
    assert reasons_asked(model, {"reasons": 1, "for": 0}).output == "0"
