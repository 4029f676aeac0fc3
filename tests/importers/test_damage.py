"""A damaged file is refused with a `ModelError` that names the cause, or else is still a valid forest."""

import random
import re
import struct

import lightgbm as lgb
import pytest
import xgboost as xgb

from quickwood.errors import ModelError
from quickwood.importers import import_forest
from tests.importers.agreement import CLASSES, X_WITH_NAN, Imported, frame_of
from tests.importers.mutations import JUNK, N_MUTATIONS, mutate_bytes, mutate_json

FRAME = frame_of(X_WITH_NAN)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def train_xgboost(rows, **parameters):
    parameters = {"objective": "multi:softprob", "num_class": 3, "max_depth": 2, "nthread": 1, **parameters}
    return xgb.train(parameters, xgb.DMatrix(rows, CLASSES, enable_categorical=True), 2)


@pytest.fixture(scope="module")
def files():
    dart = train_xgboost(FRAME, booster="dart")
    vector = train_xgboost(X_WITH_NAN, multi_strategy="multi_output_tree")
    parameters = {"objective": "multiclassova", "num_class": 3, "linear_tree": True, "num_leaves": 4}
    linear = lgb.train(
        parameters | {"min_data_per_group": 5, "n_jobs": 1, "verbose": -1}, lgb.Dataset(FRAME, CLASSES), 2
    )
    # Training parameters are most of a small file, and all but one go unread.
    text = re.sub(r"\n\[(?!categorical_feature).*", "", linear.model_to_string())
    return {
        "json": bytes(dart.save_raw("json")),
        "vector json": bytes(vector.save_raw("json")),
        "ubjson": bytes(dart.save_raw("ubj")),
        "vector ubjson": bytes(vector.save_raw("ubj")),
        "text": text.encode(),
    }


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "model").write_bytes(data)
        return Imported(tmp_path / "model")

    return load


def mutate_words(data, rng):
    word = rng.choice(list(re.finditer(rb"[^\s=:,\[\]]+", data)))
    return data[: word.start()] + str(rng.choice(JUNK)).encode() + data[word.end() :]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("kind", "mutate"),
    [
        ("json", mutate_bytes),
        ("json", mutate_json),
        ("vector json", mutate_json),
        ("ubjson", mutate_bytes),
        ("vector ubjson", mutate_bytes),
        ("text", mutate_bytes),
        ("text", mutate_words),
    ],
)
def test_random_edits(kind, mutate, files, load):
    n_refused = 0
    for seed in range(N_MUTATIONS):
        try:
            model = load(mutate(files[kind], random.Random(seed)))
        except ModelError:
            n_refused += 1
            continue
        if model.forest.encoding.n_columns == X_WITH_NAN.shape[1]:
            assert len(model.predict(X_WITH_NAN[:4])) == 4
    assert 0 < n_refused < N_MUTATIONS


@pytest.mark.parametrize("kind", ["json", "ubjson", "text"])
def test_truncation(kind, files, load):
    data = files[kind].rstrip()
    # LightGBM's own command line writes no categories, so what comes after the trees may be absent.
    end = data.index(b"end of trees") if kind == "text" else len(data)
    for size in [*range(20, end, 37), *range(len(data) - 30, len(data))]:
        with pytest.raises(ModelError, match="truncated"):
            load(data[:size])


@pytest.mark.parametrize(
    ("kind", "pattern", "replacement", "message"),
    [
        ("json", r'"left_children":\[1', '"left_children":[70', "tree 0, node 0: child 70 is out of range"),
        ("json", r'"right_children":\[2', '"right_children":[-1', "child -1 is out of range"),
        ("json", r'"left_children":\[1,3', '"left_children":[1,0', "a cycle"),
        ("json", r'"left_children":\[1', '"left_children":[2', "reached twice"),
        ("json", r'"left_children":\[1', '"left_children":[1.5', "not a list of whole numbers"),
        ("json", r'"split_indices":\[\d', '"split_indices":[5', "feature 5 is out of range"),
        ("json", r'"split_conditions":\[', '"split_conditions":["1",', "not a list of numbers"),
        ("json", r'"num_nodes":"\d+', '"num_nodes":"99999999999', "has 7 values; expected 99999999999"),
        ("json", r'"num_trees":"\d+', '"num_trees":"7', "claims 7 trees but holds 6"),
        ("json", r'"num_class":"\d+', '"num_class":"99999999999', "99999999999 outputs"),
        ("json", r'"num_feature":"5","num_t', '"num_feature":"99999999999","num_t', "claims 99999999999 col"),
        ("json", r'"tree_info":\[0', '"tree_info":[3', "output 3 is out of range"),
        ("json", r'"base_score":"', '"base_score":"x', "base score"),
        ("json", r"multi:softprob", "multi:other", "objective 'multi:other' is unknown"),
        ("json", r'"attributes":\{\},', "", "learner has no 'attributes'"),
        ("json", r'"version":\[3', '"version":[0', "which wrote no JSON"),
        ("json", r'"attributes":', '"attributes":' + "[" * 100_000, "nested too deeply"),
        ("text", r"left_child=\S+", "left_child=3", "tree 0: child 3 is out of range"),
        ("text", r"right_child=\S+", "right_child=-5", "tree 0: child -5 is out of range"),
        ("text", r"left_child=\S+", "left_child=0", "a cycle"),
        ("text", r"split_feature=\d", "split_feature=5", "feature 5 is out of range"),
        ("text", r"leaf_features= *\d", "leaf_features=9", "feature 9 is out of range"),
        ("text", r"num_leaves=\d", "num_leaves=99999999999", "has 4 values; expected 99999999999"),
        ("text", r"\nthreshold=\S+", "\nthreshold=x", "'threshold' of tree 0 is not a list of numbers"),
        ("text", r"decision_type=\d+", "decision_type=12", "has the field decision_type=12"),
        ("text", r"cat_boundaries=0 1", "cat_boundaries=0 -1", "category sets are damaged"),
        ("text", r"tree_sizes=", "tree_sizes=1 ", "claims 7 trees but holds 6"),
        ("text", r"num_tree_per_iteration=3", "num_tree_per_iteration=4", "do not make rounds of 4"),
        ("text", r"objective=\w+", "objective=other", "objective 'other' is not supported"),
        ("text", r"version=v4", "version=v9", "version 'v9'"),
        ("text", r"pandas_categorical:", "pandas_categorical:" + "[" * 100_000, "'pandas_categorical' line"),
    ],
    ids=lambda value: value[:30],
)
def test_the_cause_is_named(kind, pattern, replacement, message, files, load):
    edited, n_edits = re.subn(pattern, replacement, files[kind].decode(), count=1)
    assert n_edits == 1
    with pytest.raises(ModelError, match=message):
        load(edited.encode())


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"[" * 100_000, "nested too deeply"),
        (b"[$d#L" + struct.pack(">q", 2**62), "ends early"),
        (b"[#L" + struct.pack(">q", 2**62) + b"ZZZ", "ends early"),
        (b"[$Z#L" + struct.pack(">q", 2**62), "lacks a number type"),
        (b"SL" + struct.pack(">q", -1), "a length is not a whole number"),
        (b"Si\x01\xff", "not UTF-8"),
        (b"?", "unknown type marker"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_ubjson(value, message, load):
    with pytest.raises(ModelError, match=message):
        load(b"{i\x07learner" + value)


def test_the_error_names_the_file(files, tmp_path):
    (tmp_path / "half.json").write_bytes(files["json"][:500])
    with pytest.raises(ModelError, match=r"half\.json: the JSON is damaged"):
        import_forest(tmp_path / "half.json")
