"""Model files as bytes and file objects."""

import gzip
import io
import pickle
import tempfile

import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from catboost import CatBoostRegressor
from numpy.testing import assert_array_equal
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import quickwood as qw

X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
Y = X[:, 0] + X[:, 1]
FOREST = RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, Y)


def catboost():
    return CatBoostRegressor(3, verbose=0, allow_writing_files=False, thread_count=1).fit(X, Y)


WRITERS = {
    "xgboost.json": lambda path: xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(X, Y).save_model(path),
    "xgboost.ubj": lambda path: xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(X, Y).save_model(path),
    "lightgbm.txt": lambda path: lightgbm.train(
        {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y), 3
    ).save_model(path),
    "catboost.cbm": lambda path: catboost().save_model(str(path)),
    "catboost.json": lambda path: catboost().save_model(str(path), "json"),
    "model.onnx": lambda path: path.write_bytes(to_onnx(FOREST, X[:1]).SerializeToString()),
    "model.skops": lambda path: skops.io.dump(FOREST, path),
    "model.qwf": lambda path: qw.compile(FOREST, threads=1).save(path),
    "model.pickle": lambda path: path.write_bytes(pickle.dumps(FOREST)),
    "model.joblib": lambda path: joblib.dump(FOREST, path, compress=3),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_as_its_path_does(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    options = {"trust_pickle": name.endswith(("pickle", "joblib"))}
    expected, data = qw.compile(path, **options), path.read_bytes()
    with path.open("rb") as file:
        for source in data, bytearray(data), memoryview(data), io.BytesIO(data), file:
            model = qw.compile(source, **options)
            assert_array_equal(model.predict(X), expected.predict(X))
            assert model.settings == expected.settings
        assert not file.closed


@pytest.mark.parametrize(("name", "library"), [("catboost.json", "CatBoost"), ("model.skops", "scikit")])
def test_check_and_inspect(name, library, tmp_path):
    WRITERS[name](path := tmp_path / name)
    report = qw.check(io.BytesIO(data := path.read_bytes()), X, engine="walk")
    assert report.ok
    assert report.source.startswith(library)
    assert qw.inspect(io.BytesIO(data)).n_nodes == qw.inspect(path).n_nodes


def test_bench_reads_a_file_object_once(tmp_path):
    WRITERS["lightgbm.txt"](path := tmp_path / "model")
    assert "LightGBM" in str(qw.bench(io.BytesIO(path.read_bytes()), X, seconds=0.01))


def test_a_cascades_members():
    qw.compile(source := RandomForestClassifier(2).fit(X, Y > 0)).save(file := io.BytesIO())
    assert_array_equal(qw.compile(qw.Cascade([[file.getvalue()]])).predict(X), source.predict(X))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pickle.dumps(FOREST), "the data is a pickle.*trust_pickle=True"),
        (io.BytesIO(pickle.dumps(FOREST)), "the file object is a pickle.*trust_pickle=True"),
        (b"", "the data is empty"),
        (b"model.json", "the data is not a model file"),
        (b"\x89QWF\r\n\x1a\n", "the data: .*damaged"),
        (io.BytesIO(), r"nothing left to read.*seek\(0\)"),
        (io.StringIO("tree\n"), "open as text; open it in the mode 'rb'"),
    ],
    ids=range(7),
)
def test_refusals(source, message):
    with pytest.raises(qw.ModelError, match=message):
        qw.compile(source)


def test_a_file_in_the_wrong_mode(tmp_path):
    (model := qw.compile(FOREST)).save(path := tmp_path / "model.qwf")
    with path.open("ab") as file, pytest.raises(qw.ModelError, match=r"cannot read .*model.qwf.*'rb'"):
        qw.compile(file)
    (file := path.open("rb")).close()
    with pytest.raises(qw.ModelError, match="closed file"):
        qw.compile(file)
    with tempfile.NamedTemporaryFile("w+", dir=tmp_path) as wrapper, path.open("r+") as file:
        for text in wrapper, file:
            with pytest.raises(qw.ModelError, match="open as text"):
                qw.compile(text)
            with pytest.raises(qw.OptionError, match="open as text; open it in the mode 'wb'"):
                model.save(text)


class Trickle(io.RawIOBase):
    taken = b""

    def write(self, data):
        self.taken += data[:100]
        return len(data[:100])


def test_saving_to_a_file_object(tmp_path):
    (model := qw.compile(FOREST)).save(path := tmp_path / "model.qwf")
    model.save(file := io.BytesIO())
    model.save(trickle := Trickle())
    assert file.getvalue() == trickle.taken == path.read_bytes()
    with gzip.open(tmp_path / "model.gz", "wb") as packed:
        model.save(packed)
    with gzip.open(tmp_path / "model.gz") as packed:
        assert_array_equal(qw.compile(packed).predict(X), FOREST.predict(X))
