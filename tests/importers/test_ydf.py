"""YDF's models and folders, against its own `predict`.

The published library contacts nothing when it trains, predicts or saves: its usage hooks are empty functions.
"""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
import ydf
from numpy.testing import assert_allclose, assert_array_equal
from yggdrasil_decision_forests.dataset.data_spec_pb2 import DataSpecification
from yggdrasil_decision_forests.model.abstract_model_pb2 import AbstractModel
from yggdrasil_decision_forests.model.decision_tree.decision_tree_pb2 import Node
from yggdrasil_decision_forests.model.gradient_boosted_trees.gradient_boosted_trees_pb2 import Header

import quickwood as qw
from quickwood.errors import ModelError, OptionError
from quickwood.importers import import_forest
from quickwood.tables.pandas_frames import read_pandas
from quickwood.tables.schema import Schema
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    COLOURS,
    POSITIVE,
    WORDS,
    X_WITH_NAN,
    Imported,
    X,
    Y,
    assert_cover_adds_up,
    assert_same_bits,
    assert_same_outputs,
)
from tests.importers.mutations import N_MUTATIONS, mutate_bytes

Boosted, Forest, Task = ydf.GradientBoostedTreesLearner, ydf.RandomForestLearner, ydf.Task
NODES, HEADER = "nodes-00000-of-00001", "gradient_boosted_trees_header.pb"
NUMBERS = ["age", "mass", "dose"]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ydf.verbose(0)


def training_table():
    """Gaps tell something of the target, and the rarest colours do too, so that splits test both."""
    table = pd.DataFrame(X_WITH_NAN[:, :3], columns=NUMBERS)
    table.loc[(Y > 1.5) & (X[:, 4] == 0), "mass"] = np.nan
    colours = np.array(COLOURS, object)[X[:, 3].astype(int)]
    colours[np.argsort(Y)[:20]] = [f"rare {at}" for at in range(20)]
    colours[np.argsort(Y)[-30:]] = None
    answers = np.where(np.isnan(X_WITH_NAN[:, 4]), None, X[:, 1] ** 2 > 1)
    return table.assign(colour=colours, grade=X[:, 4].astype(int) * 10, tall=X[:, 0] > 0.3, answer=answers)


TABLE = training_table()
COLUMNS = [
    *NUMBERS,
    *(ydf.Column(name, ydf.Semantic.CATEGORICAL) for name in ("colour", "grade", "answer")),
    "tall",
]


def train(learner, target, table=TABLE, **parameters):
    defaults = {"label": "target", "features": COLUMNS, "num_threads": 1}
    if learner is not ydf.CartLearner:
        defaults["num_trees"] = 6
    if learner is Boosted:
        defaults |= {"validation_ratio": 0.0, "early_stopping": "NONE"}
    return learner(**defaults | parameters).train(table.assign(target=target))


def regressor(learner=Boosted, target=Y, **parameters):
    return train(learner, target, task=Task.REGRESSION, **parameters)


def ranker(**parameters):
    table = TABLE.assign(query=np.arange(len(TABLE)) // 10)
    return train(Boosted, CLASSES, table, task=Task.RANKING, ranking_group="query", **parameters)


def awkward_table(model):
    """Return rows with numbers on and beside thresholds, special numbers, and unseen categories."""
    rng, forest, table = np.random.default_rng(1), import_forest(model), TABLE.copy()

    def scatter(name, values, share):
        chosen = rng.random(len(table)) < share
        table.loc[chosen, name] = rng.choice(values, chosen.sum())

    splits = ~forest.trees.is_leaf & (forest.trees.category_set < 0)
    tested = np.array(forest.encoding.names)[forest.encoding.feature_column[forest.trees.feature[splits]]]
    for name in NUMBERS:
        below = forest.trees.threshold[splits][tested == name].astype(np.float32)
        on = np.nextafter(below, np.float32(np.inf))
        scatter(name, np.concatenate([below, on, np.nextafter(on.astype(float), -np.inf), [0.0]]), 0.5)
        scatter(name, [np.nan, np.inf, -np.inf, -0.0, 1e-45, 3e38], 0.15)
    scatter("colour", np.array(["mauve", "", "<OOD>", None], object), 0.3)
    scatter("grade", [-1, 1, 15, 2**40], 0.2)
    return table


def encoded(model, table):
    """Return a table's rows for the reference predictor."""
    return read_pandas(Schema(model.forest), table)


def assert_agrees(source, table, **options):
    model = Imported(source)
    rows, expected = encoded(model, table), source.predict(table, **options)
    assert_same_outputs(model.predict(rows), expected)
    assert_array_equal(
        model.apply(rows), source.predict_leaves(table.assign(**unused_columns(source, table)))
    )
    if source.task() == Task.CLASSIFICATION:
        probabilities = np.column_stack([1 - expected, expected]) if expected.ndim == 1 else expected
        assert_same_outputs(model.predict_proba(rows), probabilities)
    assert_cover_adds_up(model.forest)


def unused_columns(source, table):
    """`predict_leaves` demands every column of training."""
    unused = [column.name for column in source.data_spec().columns if column.name not in table]
    return dict.fromkeys(unused, 1)


MODELS = {
    "binomial": lambda: train(Boosted, BINARY),
    "focal": lambda: train(Boosted, BINARY, loss="BINARY_FOCAL_LOSS"),
    "multinomial": lambda: train(Boosted, WORDS),
    "class priors": lambda: train(Boosted, WORDS, multinomial_initial_class_priors=True),
    "squared error": regressor,
    "absolute error": lambda: regressor(loss="MEAN_AVERAGE_ERROR"),
    "poisson": lambda: regressor(target=POSITIVE, loss="POISSON"),
    "poisson at its limit": lambda: regressor(target=POSITIVE * 1.5e8, loss="POISSON"),
    "poisson with no link": lambda: regressor(target=POSITIVE, loss="POISSON", apply_link_function=False),
    "lambdamart": ranker,
    "cross-entropy ndcg": lambda: ranker(loss="XE_NDCG_MART"),
    "dart": lambda: regressor(forest_extraction="DART"),
    "discretised": lambda: regressor(discretize_numerical_columns=True),
    "is missing": lambda: regressor(allow_na_conditions=True),
    "one leaf": lambda: regressor(max_depth=1),
    "votes of two": lambda: train(Forest, BINARY, num_trees=14),
    "votes of three": lambda: train(Forest, WORDS, num_trees=14),
    "mean of two": lambda: train(Forest, BINARY, winner_take_all=False),
    "mean of three": lambda: train(Forest, WORDS, winner_take_all=False),
    "forest regression": lambda: regressor(Forest),
    "cart": lambda: train(ydf.CartLearner, WORDS),
    "cart regression": lambda: regressor(ydf.CartLearner),
    "isolation": lambda: train(ydf.IsolationForestLearner, Y, label=None),
}


@pytest.mark.parametrize("name", MODELS)
def test_predictions_and_leaves_are_ydfs(name):
    source = MODELS[name]()
    assert_agrees(source, awkward_table(source))


@pytest.mark.parametrize("name", ["squared error", "votes of two", "mean of three", "forest regression"])
def test_sums_have_the_bits_of_the_usual_engine(name):
    source = MODELS[name]()
    model = Imported(source)
    assert_same_bits(model.predict(encoded(model, TABLE)), source.predict(TABLE))


def test_local_imputation_which_only_the_slow_engine_has():
    source = regressor(missing_value_policy="LOCAL_IMPUTATION", allow_na_conditions=True)
    assert_agrees(source, awkward_table(source), use_slow_engine=True)


@pytest.mark.parametrize(("engine", "name"), [("bitslice", "votes of two"), ("walk", "multinomial")])
def test_compiled_and_stored(engine, name, tmp_path):
    source = MODELS[name]()
    source.save(str(tmp_path))
    model, table = pickle.loads(pickle.dumps(qw.compile(tmp_path, engine=engine))), awkward_table(source)
    assert_same_outputs(model.predict(table), source.predict(table))
    assert_array_equal(model.predict_label(table), source.predict_class(table))
    assert model.classes_.tolist() == source.label_classes()
    assert model.feature_names_in_.tolist() == source.input_feature_names()
    assert_same_bits(np.array([model.predict(row) for row in table.to_dict("records")]), model.predict(table))


def test_a_cascade_keeps_the_rule_for_unseen_categories():
    source = train(Forest, WORDS)
    table = awkward_table(source)
    assert_same_outputs(qw.compile(qw.Cascade([[source]])).predict_proba(table), source.predict(table))


@pytest.mark.parametrize("learner", [Boosted, Forest])
@pytest.mark.parametrize("sign", [1, -1])  # It decides on which side of a split the code 0 is.
@pytest.mark.parametrize("n_codes", [4, 300])
def test_ready_made_codes_that_training_never_saw_are_0(learner, sign, n_codes):
    codes = np.arange(len(Y)) % (n_codes + 1) - 1
    column = ydf.Column("code", ydf.Semantic.CATEGORICAL, is_already_integerized=True)
    target = sign * (np.cos(codes * 2.0) + 3 * (codes == 0))
    source = regressor(
        learner, target, table=pd.DataFrame({"code": codes}), features=[column], min_examples=1
    )
    assert_agrees(source, pd.DataFrame({"code": [*range(-1, n_codes + 3), 50_000]}))
    # YDF takes floats only as a list, and no NaN or code below -1.
    expected = source.predict({"code": [1.9, -0.5, -1.5, -1, 0]})
    assert_same_outputs(Imported(source).predict(np.array([[1.9, -0.5, -1.5, np.nan, -2]]).T), expected)


def test_many_categories_are_stored_as_lists():
    table = pd.DataFrame({"word": [f"word {at % 300}" for at in range(len(Y))]})
    column = ydf.Column("word", ydf.Semantic.CATEGORICAL, min_vocab_frequency=1)
    assert_agrees(regressor(Forest, table=table, features=[column], min_examples=1), table)


def test_a_column_of_vectors_is_a_column_for_each_entry():
    source = Boosted(label="target", num_trees=3, num_threads=1).train({"x": X_WITH_NAN, "target": BINARY})
    assert_same_outputs(Imported(source).predict(X_WITH_NAN), source.predict({"x": X_WITH_NAN}))


def test_a_forest_of_one_class():
    source = train(Forest, "only")
    model = Imported(source)
    assert_same_bits(model.predict(encoded(model, TABLE)), source.predict(TABLE))


@pytest.mark.parametrize("name", ["binomial", "multinomial"])
def test_output_logits(name):
    source = MODELS[name]()
    source.set_output_logits(True)
    assert_allclose(qw.compile(source, engine="walk").predict(TABLE), source.predict(TABLE), atol=1e-6)


def test_rounds():
    model, shorter = Imported(train(Boosted, WORDS), rounds=2), train(Boosted, WORDS, num_trees=2)
    assert_same_outputs(model.predict(encoded(model, TABLE)), shorter.predict(TABLE))
    with pytest.raises(OptionError, match="a YDF random forest is not one"):
        Imported(regressor(Forest), rounds=2)


def test_ways_of_saving(tmp_path):
    source = regressor()
    source.set_node_format(ydf.NodeFormat.BLOB_SEQUENCE_GZIP)
    source.save(str(tmp_path), ydf.ModelIOOptions(file_prefix="one_"), pure_serving=True)
    model = Imported(tmp_path)
    assert_same_bits(model.predict(encoded(model, TABLE)), source.predict(TABLE))
    source.save(str(tmp_path), ydf.ModelIOOptions(file_prefix="two_"))
    with pytest.raises(ModelError, match=r"holds 2 models, with the prefixes \['one_', 'two_'\]"):
        Imported(tmp_path)


def with_column(values, semantic):
    learner = Boosted(label="target", features=[("extra", semantic)], num_trees=1, num_threads=1)
    return learner.train({"extra": values, "target": BINARY})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: regressor(split_axis="SPARSE_OBLIQUE"), "oblique splits"),
        (
            lambda: with_column([[word, "and"] for word in WORDS], ydf.Semantic.CATEGORICAL_SET),
            r"column 'extra' is a categorical set \(text\)",
        ),
        (
            lambda: with_column(list(X[:, None].astype(np.float32)), ydf.Semantic.NUMERICAL_VECTOR_SEQUENCE),
            r"column 'extra' is a vector sequence \(an embedding\)",
        ),
        (
            lambda: train(
                Forest, BINARY, features=NUMBERS, task=Task.CATEGORICAL_UPLIFT, uplift_treatment="tall"
            ),
            "task CATEGORICAL_UPLIFT is not supported",
        ),
        (lambda: train(Boosted, BINARY, loss="MULTINOMIAL_LOG_LIKELIHOOD"), "a model with 2 classes"),
        (
            lambda: with_column(np.array([b"caf\xe9", b"tea"])[BINARY], ydf.Semantic.CATEGORICAL),
            r"the name or category b'caf\\xe9', which is not UTF-8",
        ),
        (lambda: Boosted(label="target"), "GradientBoostedTreesLearner is not a model"),
    ],
    ids=["oblique", "text", "embedding", "uplift", "multinomial of two", "latin-1", "learner"],
)
def test_refusals(make, message):
    with pytest.raises(ModelError, match=message):
        Imported(make())


def test_a_calibrated_model_is_refused():
    source = train(Boosted, BINARY)
    before = source.predict(TABLE)
    source.calibrate(TABLE.assign(target=BINARY))
    assert abs(source.predict(TABLE) - before).max() > 0.01
    with pytest.raises(ModelError, match=r"is calibrated.*compile it as it was before `calibrate`"):
        Imported(source)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The files of some small models, by name."""
    packed = train(Forest, WORDS, num_trees=2, max_depth=3, winner_take_all=False)
    packed.set_node_format(ydf.NodeFormat.BLOB_SEQUENCE_GZIP)
    sources = {
        "boosted": regressor(
            num_trees=2, max_depth=4, discretize_numerical_columns=True, num_discretized_numerical_bins=8
        ),
        "votes": train(Forest, WORDS, num_trees=2, max_depth=3),
        "packed": packed,
        "isolation": train(ydf.IsolationForestLearner, Y, label=None, num_trees=2, max_depth=3),
    }
    files = {}
    for name, source in sources.items():
        folder = tmp_path_factory.mktemp(name)
        metadata = source.metadata()
        metadata.created_date = metadata.uid = 1  # So that a seed always makes the same edit.
        source.set_metadata(metadata)
        source.save(str(folder))
        files[name] = {
            path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.name != "done"
        }
    return files


@pytest.fixture
def load(tmp_path):
    def load(files):
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        return Imported(tmp_path)

    return load


def edit_message(files, name, edit):
    kind = {"header.pb": AbstractModel, "data_spec.pb": DataSpecification, HEADER: Header}[name]
    message = kind.FromString(files[name])
    edit(message)
    return files | {name: message.SerializeToString()}


def edit_root(files, edit):
    shard = files[NODES]
    end = 12 + int.from_bytes(shard[8:12], "little")
    root = Node.FromString(shard[12:end])
    edit(root.condition)
    record = root.SerializeToString()
    return files | {NODES: shard[:8] + len(record).to_bytes(4, "little") + record + shard[end:]}


def add_field(message):
    message.MergeFromString(b"\x98\x06\x01")  # Number 99.


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("header.pb", lambda model: model),
        (HEADER, lambda header: header),
        (HEADER, lambda header: header.loss_configuration),
        (HEADER, lambda header: header.loss_configuration.binary_focal_loss_options),
        ("data_spec.pb", lambda spec: spec),
        ("data_spec.pb", lambda spec: spec.columns[0]),
        ("data_spec.pb", lambda spec: spec.columns[0].discretized_numerical),
        ("data_spec.pb", lambda spec: spec.columns[3].categorical),
        ("data_spec.pb", lambda spec: spec.columns[3].categorical.items["red"]),
        (NODES, lambda split: split),
        (NODES, lambda split: split.condition),
        (NODES, lambda split: getattr(split.condition, split.condition.WhichOneof("type"))),
    ],
)
def test_a_field_of_unknown_meaning_is_refused(name, part, folders, load):
    def edit(message):
        add_field(part(message))

    files = folders["boosted"]
    with pytest.raises(ModelError, match="has the field number 99, which quickwood does not know"):
        load(edit_root(files, edit) if name == NODES else edit_message(files, name, edit))


@pytest.mark.parametrize("part", [lambda node: node, lambda node: node.regressor])
def test_a_leaf_with_a_field_of_unknown_meaning_is_refused(part, load, tmp_path):
    regressor(num_trees=1, max_depth=1).save(str(tmp_path))
    shard = (tmp_path / NODES).read_bytes()
    leaf = Node.FromString(shard[12:])
    add_field(part(leaf))
    with pytest.raises(ModelError, match="has the field number 99"):
        load({NODES: shard[:8] + leaf.ByteSize().to_bytes(4, "little") + leaf.SerializeToString()})


def test_codes_that_tensorflow_shifted_are_refused(folders, load):
    def shift(spec):
        spec.columns[4].categorical.offset_value_by_one_during_training = True

    with pytest.raises(ModelError, match="added 1 to the codes of column 'grade'"):
        load(edit_message(folders["boosted"], "data_spec.pb", shift))


def test_several_shards(folders, load):
    files = edit_message(folders["boosted"], HEADER, lambda header: setattr(header, "num_node_shards", 2))
    shard = files.pop(NODES)
    cut = 12 + int.from_bytes(shard[8:12], "little")
    model = load(
        files | {"nodes-00000-of-00002": shard[:cut], "nodes-00001-of-00002": shard[:8] + shard[cut:]}
    )
    rows = encoded(model, TABLE)
    assert_same_bits(model.predict(rows), load(folders["boosted"]).predict(rows))


def test_survival_which_python_cannot_train(folders, load, tmp_path):
    def survive(header):
        header.task, header.label_event_observed_col_idx = 7, 6

    files = edit_message(folders["boosted"], HEADER, lambda header: setattr(header, "loss", 10))
    load(edit_message(files, "header.pb", survive))
    assert_agrees(ydf.load_model(str(tmp_path)), TABLE)


def test_a_threshold_that_nothing_is_below(load, tmp_path):
    def lower(split):
        split.attribute, split.condition.higher_condition.threshold = 0, -np.inf

    regressor(features=["age"]).save(str(tmp_path))
    load(edit_root({NODES: (tmp_path / NODES).read_bytes()}, lower))
    assert_agrees(
        ydf.load_model(str(tmp_path)), pd.DataFrame({"age": [-np.inf, 0, np.inf]}), use_slow_engine=True
    )


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("header.pb", "name", "MULTITASKER", "model 'MULTITASKER' is not supported"),
        ("header.pb", "task", 1, "label is not categorical"),
        (HEADER, "num_trees", 2**62, "claims 4611686018427387904 trees but holds 2"),
        (HEADER, "num_node_shards", 2**31 - 1, "nodes-00000-of-2147483647.*No such file"),
        (HEADER, "num_trees_per_iter", 2, "in rounds of 2"),
        (HEADER, "loss", 0, "loss number 0 is not supported"),
        (HEADER, "loss", 1, "not supported for a model with 0 classes"),
        (HEADER, "node_format", "TFE_RECORDIO", "node format 'TFE_RECORDIO' is not supported"),
    ],
)
def test_a_damaged_header_is_named(name, field, value, message, folders, load):
    with pytest.raises(ModelError, match=message):
        load(edit_message(folders["boosted"], name, lambda header: setattr(header, field, value)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda split: setattr(split, "attribute", 70), "column 70 is out of range"),
        (lambda split: setattr(split, "attribute", 7), "a column that is not an input"),
        (lambda split: split.ClearField("condition"), "condition is damaged"),
        (lambda split: split.condition.higher_condition.SetInParent(), "does not suit its column"),
    ],
)
def test_a_damaged_split_is_named(edit, message, folders, load):
    with pytest.raises(ModelError, match=message):
        load(edit_root(folders["boosted"], edit))


@pytest.mark.parametrize("kind", ["boosted", "packed"])
def test_truncation(kind, folders, load):
    shard = folders[kind][NODES]
    for size in range(0, len(shard), 53):
        with pytest.raises(ModelError, match=r"truncated|claims 2 trees but holds"):
            load(folders[kind] | {NODES: shard[:size]})


def mutate_byte(data, rng):
    """Most other edits break the framing, and so never reach the checks behind it."""
    at = rng.randrange(len(data))
    return (
        data[:at]
        + bytes([rng.choice([0, 1, 2, 127, 255, data[at] ^ 1 << rng.randrange(8)])])
        + data[at + 1 :]
    )


@pytest.mark.parametrize("kind", ["boosted", "votes", "packed", "isolation"])
def test_random_edits(kind, folders, load):
    files, n_refused, n_mutations = folders[kind], 0, N_MUTATIONS // 8
    for seed in range(n_mutations):
        rng = random.Random(seed)
        name, mutate = rng.choice([*files, NODES]), rng.choice([mutate_byte, mutate_byte, mutate_bytes])
        try:
            model = load(files | {name: mutate(files[name], rng)})
        except ModelError:
            n_refused += 1
        else:
            assert len(model.predict(np.ones((4, model.forest.encoding.n_columns)))) == 4
    assert 0 < n_refused < n_mutations
