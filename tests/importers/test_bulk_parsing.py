"""Reading a model's trees all at once gives the values and errors of reading them one by one."""

import numpy as np
import pytest
import xgboost

from quickwood.errors import DamageError
from quickwood.importers.lightgbm import text
from quickwood.importers.xgboost import lockstep, ubjson


def saved(n_rounds):
    rows = np.random.default_rng(0).integers(5, size=(60, 3)).astype(float)
    data = xgboost.DMatrix(rows, rows.prod(axis=1), feature_types=["q", "c", "q"], enable_categorical=True)
    settings = {"max_depth": 2, "gamma": 1, "nthread": 1}
    return bytes(xgboost.train(settings, data, n_rounds).save_raw("ubj"))


def plain(value):
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list):
        return [plain(item) for item in value]
    return (value.dtype.str, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def outcome(read, *arguments):
    try:
        return plain(read(*arguments))
    except DamageError as error:
        return str(error)


def test_xgboost_trees_are_read_in_lockstep_even_where_their_ids_grow_wider(monkeypatch):
    data = saved(140)
    trees, _ = lockstep.read_objects(data, data.index(b"trees[#") + len(b"trees"))
    monkeypatch.setattr(lockstep, "read_objects", lambda *_: None)
    assert plain(trees) == plain(ubjson.parse(data)["learner"]["gradient_booster"]["model"]["trees"])


@pytest.mark.parametrize("n_files", [40, pytest.param(400, marks=pytest.mark.extended)])
def test_damaged_xgboost_trees_are_read_as_they_are_one_by_one(n_files, monkeypatch):
    data, random = saved(lockstep.LEAST_OBJECTS), np.random.default_rng(n_files)
    first = data.index(b"trees[#")
    files = []
    for at in random.integers(first, len(data), n_files).tolist():
        byte = bytes([random.choice(list(b"\x00\x01\x7f\xffLldS{}["))])
        files.append([data[:at] + byte + data[at + 1 :], data[:at] + byte + data[at:], data[:at]][at % 3])
    at_once = [outcome(ubjson.parse, file) for file in files]
    monkeypatch.setattr(lockstep, "read_objects", lambda *_: None)
    assert at_once == [outcome(ubjson.parse, file) for file in files]
    assert {type(found) for found in at_once} == {list, str}


@pytest.mark.parametrize("kind", [int, float])
def test_lightgbm_numbers_are_read_as_they_are_one_by_one(kind, monkeypatch):
    words = [
        "0",
        "-0",
        "7",
        "-120",
        "007",
        "9" * 15,
        "9" * 19,
        "-",
        "--1",
        "1-2",
        "+1",
        "1e3",
        "",
        "1\t2",
        "é",
    ]
    lines = [f"{first} {second}" for first in words for second in words] + ["1", "1 2 3"]
    models = [[text.Block(f"key={line}", "tree") for line in ("3 -45", "9", last)] for last in lines]
    counts = np.array([2, 0, 2])
    at_once = [outcome(text.join, blocks, "key", counts, kind) for blocks in models]
    assert text._plain_integers("3 -45 120").tolist() == [3, -45, 120]
    monkeypatch.setattr(text, "_plain_integers", lambda _: None)
    assert at_once == [outcome(text.join, blocks, "key", counts, kind) for blocks in models]
