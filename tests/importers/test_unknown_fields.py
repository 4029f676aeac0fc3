"""XGBoost, LightGBM and CatBoost: what could change a prediction and is unknown is refused, by name."""

import json
import re
import struct

import catboost as cb
import lightgbm as lgb
import pytest
import xgboost as xgb

from quickwood.errors import ModelError
from quickwood.importers.catboost import binary, flatbuffers
from tests.importers.agreement import CLASSES, X_WITH_NAN, Imported, X, assert_same_bits, frame_of
from tests.importers.catboost_tables import CATEGORIES, MIXED, SMALL, TABLE

UNKNOWN = "which quickwood does not know .* upgrade quickwood"


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "model").write_bytes(data.encode() if isinstance(data, str) else data)
        return Imported(tmp_path / "model")

    return load


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    frame, path = frame_of(X_WITH_NAN), tmp_path_factory.mktemp("catboost") / "model"
    parameters = {
        "objective": "multi:softprob",
        "num_class": 3,
        "max_depth": 2,
        "nthread": 1,
        "booster": "dart",
    }
    data = {
        "xgboost": xgb.train(parameters, xgb.DMatrix(frame, CLASSES, enable_categorical=True), 1).save_raw(
            "json"
        ),
        "lightgbm": lgb.train(
            {"objective": "binary", "n_jobs": 1, "verbose": -1}, lgb.Dataset(X, CLASSES > 0), 2
        )
        .model_to_string()
        .encode(),
    }
    for policy in ("Depthwise", "SymmetricTree"):
        settings = SMALL | {"iterations": 12, "model_size_reg": 0, "grow_policy": policy}
        estimator = cb.CatBoostClassifier(**settings, cat_features=CATEGORIES).fit(TABLE, MIXED)
        for kind in ("json", "cbm"):
            estimator.save_model(path, format=kind)
            data[f"{policy} {kind}"] = path.read_bytes()
    return {name: bytes(content) for name, content in data.items()}


def objects_in(value, path=()):
    """Yield each JSON object with its path, but for those that are free for notes."""
    if isinstance(value, dict):
        yield path, value
        for key in set(value) - {"attributes", "model_info"}:
            yield from objects_in(value[key], (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from objects_in(item, path)


@pytest.mark.parametrize("name", ["xgboost", "SymmetricTree json", "Depthwise json"])
def test_a_new_field_in_any_json_object(name, files, load):
    document = json.loads(files[name])
    places = dict(objects_in(document))
    places.pop(("ctr_data",), None)  # Its keys name tables, and one that no statistic uses is never read.
    assert len(places) >= 10
    for fields in places.values():
        fields["novelty"] = 1
        with pytest.raises(ModelError, match=f"has the field 'novelty', {UNKNOWN}"):
            load(json.dumps(document))
        del fields["novelty"]


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        ("xgboost", r'"split_type":\[\d', '"split_type":[2', f"tree 0 has the field split_type=2, {UNKNOWN}"),
        ("xgboost", r'"default_left":\[\d', '"default_left":[2', "default_left=2"),
        ("xgboost", r'"type":\d+', '"type":7', "category list 4 has the field type=7"),
        ("xgboost", r'"id":0', '"id":1', "ids are not in order"),
        (
            "lightgbm",
            r"\nlabel_index",
            "\nnovelty=1\nlabel_index",
            f"header has the field 'novelty', {UNKNOWN}",
        ),
        ("lightgbm", r"\nlabel_index", "\nnovelty\nlabel_index", "header has the field 'novelty'"),
        ("lightgbm", r"\nshrinkage", "\nnovelty=1\nshrinkage", "tree 0 has the field 'novelty'"),
        ("lightgbm", r"decision_type=\d+", "decision_type=18", "tree 0 has the field decision_type=18"),
        ("lightgbm", r"decision_type=\d+", "decision_type=12", "decision_type=12"),
        ("lightgbm", r"is_linear=0", "is_linear=2", "is_linear=2"),
        ("lightgbm", r"sigmoid:1", "sigmoid:1 novelty:2", "objective has the field 'novelty'"),
        ("SymmetricTree json", r'"FloatFeature"', '"Oblique"', "split_type='Oblique'"),
        ("Depthwise json", r'"FloatFeature"', '"Oblique"', "split_type='Oblique'"),
        ("Depthwise json", r'"AsFalse"', '"AsMean"', "nan_value_treatment='AsMean'"),
        ("Depthwise json", r'"class_to_label"', '"novelty":1,"class_to_label"', "field 'novelty'"),
        ("Depthwise cbm", r"Logloss", "Novelty", "loss 'Novelty' is unknown to quickwood"),
        ("Depthwise cbm", r"static_provider_v1", "static_provider_v2", f"'static_provider_v2', {UNKNOWN}"),
    ],
)
def test_a_new_line_or_value(name, pattern, replacement, message, files, load):
    edited, n_edits = re.subn(pattern.encode(), replacement.encode(), files[name])
    assert n_edits
    with pytest.raises(ModelError, match=message):
        load(edited)


def with_new_field(data, find):
    """Give one table of a .cbm file's first buffer a longer layout, appended to that buffer."""
    core, end = binary._next_buffer(flatbuffers.Buffer(memoryview(data)), 4)
    table, buffer = find(core), bytearray(data[8:end])
    offsets = bytes(buffer[table._layout + 4 :][: 2 * table._n_fields]).ljust(60, b"\0") + struct.pack(
        "<H", 4
    )
    buffer[table._start : table._start + 4] = struct.pack("<i", table._start - len(buffer))
    buffer += struct.pack("<HH", 4 + len(offsets), 0) + offsets
    return data[:4] + struct.pack("<I", len(buffer)) + buffer + data[end:]


@pytest.mark.parametrize(
    "find",
    [
        lambda core: core,
        lambda core: core.table(1),
        *[lambda core, field=field: core.table(1).tables(field)[0] for field in (4, 5, 6, 7)],
        lambda core: core.table(1).tables(7)[0].table(0),
        lambda core: core.table(1).tables(7)[0].table(0).table(0),
        lambda core: core.table(1).tables(7)[0].table(0).table(0).table(0),
    ],
)
def test_a_new_field_in_any_flatbuffer_table(find, files, load):
    with pytest.raises(ModelError, match=f"has the field number 30, {UNKNOWN}"):
        load(with_new_field(files["SymmetricTree cbm"], find))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("xgboost", rb'"attributes":\{', b'"attributes":{"novelty":"1"'),
        ("lightgbm", rb"\[seed", b"[novelty: 1]\n[seed"),
        ("Depthwise json", rb'"model_guid"', b'"novelty":"1","model_guid"'),
        ("Depthwise cbm", rb"\d{4}-\d\d-\d\dT", b"\xff" * 11),
    ],
)
def test_notes_change_nothing(name, pattern, replacement, files, load):
    edited, n_edits = re.subn(pattern, replacement, files[name])
    assert n_edits
    assert_same_bits(load(edited).forest.trees.leaf_value, load(files[name]).forest.trees.leaf_value)


@pytest.mark.parametrize(
    ("name", "word"),
    [("xgboost", b"dose"), ("lightgbm", b"mn_1"), ("Depthwise json", b"dose"), ("Depthwise cbm", b"dose")],
)
def test_a_name_that_is_not_utf_8_is_refused(name, word, files, load):
    with pytest.raises(ModelError, match="is not UTF-8"):
        load(files[name].replace(word, "dôse".encode("latin-1")))
