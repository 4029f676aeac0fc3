"""The operators around an ensemble, and graphs that are damaged."""

import random

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from quickwood.errors import ModelError
from quickwood.forest import Output, Rows, reference
from quickwood.importers.onnx import read_file
from quickwood.importers.onnx.versions import LATEST_OPSETS
from tests.importers.agreement import Imported, assert_same_bits, assert_same_outputs
from tests.importers.mutations import N_MUTATIONS, mutate_bytes
from tests.importers.onnx_graphs import (
    EACH_WAY,
    classifier,
    model_of,
    node,
    regressor,
    run,
    version_5,
)

FLOAT, INT32, INT64, TEXT, DOUBLE = 1, 6, 7, 8, 11
FIELD_99 = b"\x98\x06\x01"
ONE = [[[0.3], [-1.7]], [[0.11], [0.9]]]
THREE = [[[0.3, 0.2, -0.4], [-1.7, 0.1, 0.6]]]
CONSTANTS = {
    "third": np.float32(1 / 3),
    "minus": np.float32(-7),
    "zero": np.float32(0),
    "one": np.float32(1),
    "each": np.array([[0.1, 0.2, 0.7]], np.float32),
    "flat": np.array([-1]),
    "rows": np.array([0, -1]),
    "numbers": np.array([30, 20, 10]),
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def then(ensemble, *steps, outputs=None):
    """Follow an ensemble with steps such as "Mul _ third", in which _ is the last value made."""
    nodes = [ensemble]
    for number, step in enumerate(steps):
        text, attributes = (step, {}) if isinstance(step, str) else step
        name, _, inputs = text.replace("_", nodes[-1].output[-1]).partition(" ")
        nodes.append(node(name, inputs, f"v{number}", **attributes))
    return model_of(*nodes, outputs=outputs, **CONSTANTS)


def chain(columns=(0, 0, 0), shared=(3, 3, 3), **changes):
    """Return a tree that gives 1 if x is 1, 2 or 5, and otherwise 0, as converters write category sets."""
    attributes = {
        "nodes_treeids": [0] * 5,
        "nodes_nodeids": list(range(5)),
        "nodes_modes": ["BRANCH_EQ"] * 3 + ["LEAF"] * 2,
        "nodes_featureids": [*columns, 0, 0],
        "nodes_values": [1.0, 2.0, 5.0, 0.0, 0.0],
        "nodes_truenodeids": [*shared, 0, 0],
        "nodes_falsenodeids": [1, 2, 4, 0, 0],
        "target_nodeids": [3, 4],
    }
    return regressor([[[1], [0]]], **attributes | changes)


@pytest.mark.parametrize(
    ("weights", "steps"),
    [
        (ONE, ["Identity _", "Reshape _ flat", ("Cast _", {"to": FLOAT})]),
        (ONE, ["Flatten _", "Squeeze _ flat"]),
        (ONE, ["Div _ third", "Mul minus _", "Add third _", "Mul _ third"]),
        (THREE, ["Mul _ one", "Sub _ each", "Div _ one", "Add _ zero", "Reshape _ rows"]),
        (THREE, ["Greater _ zero", "Where _ one zero"]),
    ],
)
def test_arithmetic_keeps_every_bit(weights, steps):
    model = then(regressor(weights), *steps)
    assert_same_bits(Imported(model).predict(EACH_WAY), run(model, EACH_WAY)[0].squeeze())


@pytest.mark.parametrize(
    "steps",
    [
        ["Tanh _"],
        ["Exp _", "Mul _ third"],
        ["Add _ each", "Exp _", "Mul _ third"],
        ["Add _ each", "Mul _ minus", "Sigmoid _"],
        ["Softmax _", ("Normalizer _", {"norm": "L1"})],
    ],
)
def test_links(steps):
    model = then(regressor(THREE), *steps)
    assert_same_outputs(Imported(model).predict(EACH_WAY), run(model, EACH_WAY)[0])


@pytest.mark.parametrize(
    "naming",
    [
        ("Cast _", {"to": INT32}),
        ("Cast _", {"to": TEXT}),
        "Gather numbers _",
        "GatherND numbers _",
        "ArrayFeatureExtractor numbers _",
        ("LabelEncoder _", {"keys_int64s": [2, 1, 0], "values_strings": ["c", "b", "a"]}),
    ],
)
def test_a_classifier_of_version_5(naming):
    trees = version_5(np.transpose(THREE[0]))
    model = then(trees, "Softmax _", ("ArgMax y", {"axis": 1}), naming, outputs=["v2", "v0"])
    labels, probabilities = run(model, EACH_WAY)
    assert_same_bits(Imported(model).predict(EACH_WAY), labels.ravel())
    assert_same_outputs(Imported(model).predict_proba(EACH_WAY), probabilities)


def test_a_classifier_keeps_labels_that_the_graph_drops():
    model = Imported(model_of(classifier([[[0.25], [0.75]]], [7, 9]), outputs=["y"]))
    assert_array_equal(model.predict(EACH_WAY), [7, 9])


@pytest.mark.parametrize(("casts", "expected"), [([DOUBLE], 2), ([FLOAT], 1), ([FLOAT, DOUBLE], 1)])
def test_a_cast_of_the_input_rounds_it(casts, expected):
    names = ["x", "first", "second"]
    nodes = [node("Cast", names[at], names[at + 1], to=to) for at, to in enumerate(casts)]
    model = model_of(*nodes, regressor([[[1], [2]]], [1.0], reads=names[len(casts)]), dtype=np.float64)
    assert Imported(model).predict(np.array([[1 + 1e-12]])) == expected


def test_a_constant_may_be_an_operator():
    half = node("Constant", "", "half", value=np.array(0.5, np.float32))
    model = model_of(half, regressor([[[1], [2]]]), node("Mul", "y half", "z"))
    assert_array_equal(Imported(model).predict(EACH_WAY), [0.5, 1])


def test_an_open_width_ends_at_the_last_column_tested():
    model = model_of(regressor(ONE, nodes_featureids=[3, 9, 9, 1, 9, 9]), shape=("rows", "columns"))
    assert Imported(model).forest.encoding.n_columns == 4


@pytest.mark.parametrize("flags", [[0, 0, 0], [0, 1, 0]])
def test_a_chain_of_equalities_becomes_one_split(flags):
    model = Imported(model_of(chain(nodes_missing_value_tracks_true=[*flags, 0, 0])))
    assert model.forest.trees.n_nodes == 3
    rows = np.array([[0], [1], [2], [2.5], [5], [np.nan]])
    assert_array_equal(model.predict(rows), [0, 1, 1, 0, 1, any(flags)])


def test_a_chain_across_columns_stays_apart():
    model = Imported(model_of(chain(columns=(0, 1, 0)), shape=(None, 2)))
    assert_array_equal(model.predict(np.array([[2.0, 1], [0, 2], [5, 0]])), [0, 1, 1])


def kept_elsewhere():
    model = then(regressor(ONE), "Mul _ third")
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    return model


def edited(edit):
    model = then(regressor(ONE), "Exp _")
    edit(model)
    return model


def after(step):
    return model_of(step, regressor(ONE, reads="z"), **CONSTANTS)


def test_operators_that_no_output_needs_are_passed_over():
    model = then(regressor(ONE), "Relu _", outputs=["y"])
    assert_same_bits(Imported(model).predict(EACH_WAY), run(model, EACH_WAY)[0].ravel())


def test_a_later_opset_is_refused_only_for_operators_that_it_changes(monkeypatch):
    monkeypatch.setitem(LATEST_OPSETS, "", 13)
    assert Imported(then(regressor(ONE), "Exp _")).forest.n_trees == 2
    with pytest.raises(ModelError, match="Mul is of opset 18"):  # It changed in 14.
        Imported(then(regressor(ONE), "Mul _ third"))


def too_shared():
    n_splits, n_votes = 2100, 2100
    changes = {
        "nodes_treeids": [0] * (n_splits + 1),
        "nodes_nodeids": list(range(n_splits + 1)),
        "nodes_modes": ["BRANCH_LEQ"] * n_splits + ["LEAF"],
        "nodes_featureids": [0] * (n_splits + 1),
        "nodes_values": [0.0] * (n_splits + 1),
        "nodes_truenodeids": [n_splits] * (n_splits + 1),
        "nodes_falsenodeids": list(range(1, n_splits + 2)),
        "target_nodeids": [n_splits] * n_votes,
    }
    return model_of(regressor(np.ones((1, 1, n_votes)), **changes))


def too_wide():
    weights = np.zeros((2100, 2, 2))
    return model_of(regressor(weights, n_targets=2**16, target_ids=[0, 2**16 - 1] * 4200))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            then(regressor(ONE), "Relu _", "Sin _"),
            "operators 'Relu', 'Sin' are not supported; compile the model",
        ),
        (then(regressor(ONE), "Mul _ _"), "Mul is not supported on scores and scores"),
        (after(node("Exp", "x", "z")), "Exp is not supported on the input"),
        (then(regressor(ONE), "Sub one _"), "Sub is not supported on a constant and scores"),
        (then(regressor(ONE), "Exp _", "Exp _"), "Exp is not supported after"),
        (then(regressor(ONE), "Sigmoid _", "Mul _ third"), "Mul is not supported after"),
        (then(regressor(ONE), "Add _ one", "Div _ third"), "Div is not supported after"),
        (then(regressor(ONE, base_values=[1.0]), "Add _ one"), "Add is not supported after"),
        (then(classifier([[[0.2], [0.7]]], [0, 1]), "Mul _ third"), "Mul is not supported after"),
        (then(regressor(ONE), "Div _ minus"), "positive divisor"),
        (then(regressor(ONE), "Add _ each"), "Add needs a constant"),
        (then(regressor(THREE), "Mul _ each"), "the same constant for every score"),
        (then(regressor(ONE), "Softmax _"), "two or more scores"),
        (then(regressor(THREE), "ArgMax _"), "two or more scores of each row"),
        (then(regressor(THREE), ("ArgMax _", {"axis": 1, "select_last_index": 1})), "select_last_index"),
        (then(regressor(THREE), ("ArgMax _", {"axis": 1}), "Gather flat _"), "a label for each class"),
        (then(regressor(THREE), ("Normalizer _", {"norm": "L1"})), "Normalizer is supported only"),
        (then(regressor(THREE), "Reshape _ flat"), "Reshape is supported only"),
        (then(regressor(ONE), ("Cast _", {"to": INT64})), "Cast is not supported from scores to int64"),
        (then(classifier(THREE, ["a", "b", "c"]), ("Cast label", {"to": INT64})), "from labels to int64"),
        (then(regressor(ONE), "Sum _ _"), "Sum is supported only on the plain sums of several"),
        (then(regressor(THREE), ("Squeeze _", {"axes": [1]})), "Squeeze is supported only"),
        (then(regressor(THREE), ("Flatten _", {"axis": 0})), "Flatten is supported only"),
        (then(regressor(THREE), ("Slice _", {"starts": [0], "ends": [2], "axes": [1]})), "take one of each"),
        (then(regressor(THREE), ("Slice _", {"starts": [0], "ends": [1], "axes": [1]})), "only some of its"),
        (after(node("Concat", "x x", "z", axis=0)), "Concat is supported only across columns"),
        (after(node("Gather", "x numbers", "z", axis=1)), "only with a list of its columns"),
        (after(node("Gather", "x flat", "z")), "only with a list of its columns"),
        (edited(lambda model: setattr(model.opset_import[1], "version", 99)), "of opset 99.*at most 5"),
        (edited(lambda model: setattr(model.opset_import[0], "version", 99)), "Exp is of opset 99"),
        (edited(lambda model: model.functions.add(name="Exp")), "Exp is redefined by a function"),
        (edited(lambda model: setattr(model.graph.node[1], "overload", "a")), "Exp has the field 'overload'"),
        (edited(lambda model: model.MergeFromString(FIELD_99)), "the model has the field number 99"),
        (edited(lambda model: model.graph.MergeFromString(FIELD_99)), "the graph has the field number 99"),
        (
            edited(lambda model: model.graph.node[0].MergeFromString(FIELD_99)),
            "Regressor has the field number",
        ),
        (
            edited(lambda model: model.graph.node[0].attribute[0].MergeFromString(FIELD_99)),
            "the attribute 'n_",
        ),
        (then(regressor(ONE), ("Exp _", {"base": 2})), "Exp has the attribute 'base'"),
        (then(regressor(ONE), "Greater _ one"), "a comparison with 0"),
        (then(regressor(ONE), "Greater _ zero"), "a comparison as an output"),
        (then(regressor(ONE), "Exp _", outputs=["y", "v0"]), "two sets of scores"),
        (then(regressor(ONE), outputs=["one"]), "no output of the graph comes from its trees"),
        (then(regressor(ONE), "Mul _ nowhere"), "'nowhere' before anything makes it"),
        (then(classifier(THREE, [0, 1, 2]), "Add _ each"), "after it has picked the label"),
        (
            then(classifier(THREE, [0, 1, 2]), ("ZipMap _", {"classlabels_int64s": [2, 1, 0]})),
            "keys of ZipMap",
        ),
        (model_of(regressor(ONE), regressor(ONE)), "2 tree ensembles"),
        (model_of(node("Identity", "x", "y")), "0 tree ensembles"),
        (model_of(version_5([[1, 2]], dtype=np.float16), dtype=np.float16), "float16 input"),
        (model_of(regressor(ONE), shape=(None, 2, 2)), "3 dimensions"),
        (model_of(regressor(ONE), shape=(None, 2**40)), f"claims {2**40} columns"),
        (kept_elsewhere(), "'third' is kept in another file"),
        (edited(lambda model: model.graph.input.add(name="more")), "the input 'more' is not a tensor"),
        (too_shared(), "too many splits share leaves"),
        (too_wide(), "leaves hold more than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_graphs(model, message):
    with pytest.raises(ModelError, match=message):
        Imported(model)


@pytest.mark.parametrize(
    ("ensemble", "message"),
    [
        (
            regressor(ONE, nodes_truenodeids=[5, 0, 0, 1, 0, 0]),
            "child is node 5 of tree 0, which does not exist",
        ),
        (regressor(ONE, nodes_truenodeids=[0, 0, 0, 1, 0, 0]), "tree 0 has a cycle"),
        (chain(nodes_falsenodeids=[1, 2, 1, 0, 0]), "node 1 is reached twice"),
        (chain(shared=(2, 3, 3)), "node 2 is reached twice"),
        (regressor(ONE, nodes_nodeids=[0, 1, 1, 0, 1, 2]), "tree 0 lists node 1 twice"),
        (regressor(ONE, nodes_nodeids=[0, 1, 2**40, 0, 1, 2]), f"id {2**40} is out of range"),
        (regressor(ONE, nodes_featureids=[0]), "'nodes_featureids' has 1 values; expected 6"),
        (regressor(ONE, nodes_featureids=[1] * 6), "feature 1 is out of range"),
        (regressor(ONE, nodes_featureids=[0.0] * 6), "'nodes_featureids' whose type is not INTS"),
        (regressor(ONE, nodes_treeids=None), "no trees"),
        (regressor(ONE, mode="BRANCH_MEMBER"), "mode 'BRANCH_MEMBER' is not supported"),
        (regressor(ONE, nodes_values_as_tensor=np.zeros(6)), "both 'nodes_values' and"),
        (regressor(ONE, target_treeids=[0, 0, 1, 2]), "weight's leaf is node 2 of tree 2"),
        (regressor(ONE, target_ids=[0, 0, 0, 1]), "target or class 1 is out of range"),
        (regressor(ONE, n_targets=2**62), f"{2**62} outputs"),
        (regressor(ONE, base_values=[1.0, 2.0]), "2 base values for 1 outputs"),
        (regressor(ONE, aggregate_function="MEDIAN"), "unknown aggregate_function 'MEDIAN'"),
        (regressor(ONE, post_transform="TANH"), "unknown post_transform 'TANH'"),
        (classifier(ONE, [0, 1], classlabels_strings=["a", "b"]), "exactly one of"),
        (classifier(ONE, ["a", "b"], classlabels_strings=[b"a", b"\xff"]), "not UTF-8"),
        (version_5([[1, 2]], tree_roots=[1]), "root node 1 is out of range"),
        (version_5([[1, 2]], nodes_falsenodeids=[2]), "leaf 2 is out of range"),
        (version_5([[1, 2]], nodes_trueleafs=[0]), "node 0 is reached twice"),
        (version_5([[1, 2]], mode=7), "mode 7 is not supported"),
        (version_5([[1, 2]], mode=6), "0 sets for 1 BRANCH_MEMBER"),
        (version_5([[1, 2]], post_transform=5), "unknown post_transform 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_ensembles(ensemble, message):
    with pytest.raises(ModelError, match=message):
        Imported(model_of(ensemble))


def mutate_field(data, rng):
    """Change one value anywhere in the model, which leaves a well-formed protocol buffer."""
    model = onnx.load_model_from_string(data)
    messages, places = [model.graph], []
    for message in messages:
        for field, value in message.ListFields():
            is_list = hasattr(value, "append")
            if field.message_type:
                messages.extend(value if is_list else [value])
            if is_list or not (field.message_type or field.enum_type):
                places.append((message, field, value, is_list))
    message, field, value, is_list = rng.choice(places)
    at = rng.randrange(len(value)) if is_list else None
    if field.message_type or (is_list and rng.random() < 0.2):
        del value[at]
        return model.SerializeToString()
    old = value[at] if is_list else value
    large = [2**40, 2**63 - 1, -(2**63)] if field.type == field.TYPE_INT64 else []
    choices = {
        int: [*range(-1, 12), 2**16, 2**31 - 1, *large],
        float: [0.0, -1.0, np.inf, -np.inf, np.nan],
        bytes: [b"", b"LEAF", b"BRANCH_NEQ", b"MAX", b"PROBIT", b"\xff" * 4, b"\xff" * 8],
        str: ["", "x", "y", "v0", "label", "each", "flat", "Exp", "Add", "Identity", "Reshape", "Gather"],
    }
    new = rng.choice(choices[type(old)])
    if is_list:
        value[at] = new
    else:
        setattr(message, field.name, new)
    return model.SerializeToString()


MUTATED = {
    "regressor": then(chain(aggregate_function="MIN"), "Div _ third", "Exp _", "Reshape _ flat"),
    "classifier": then(
        classifier(ONE, ["a", "b"], post_transform="LOGISTIC", base_values=[0.5]),
        ("ZipMap _", {"classlabels_strings": ["a", "b"]}),
    ),
    "version 5": then(
        version_5(np.transpose(THREE[0]), mode=6, membership_values=np.array([1, np.nan] * 3, np.float32)),
        ("ArgMax _", {"axis": 1}),
        "Gather numbers _",
        ("Cast _", {"to": INT32}),
    ),
}


@np.errstate(all="ignore")
@pytest.mark.parametrize("mutate", [mutate_bytes, mutate_field])
@pytest.mark.parametrize("kind", MUTATED)
def test_random_edits(kind, mutate):
    data, n_refused = MUTATED[kind].SerializeToString(), 0
    for seed in range(N_MUTATIONS // 2):
        try:
            forest = read_file(mutate(data, random.Random(seed)), None)
        except ModelError:
            n_refused += 1
            continue
        rows = Rows.of_array(np.broadcast_to(EACH_WAY, (2, forest.encoding.n_columns)))
        output = Output.CLASS_INDEX if forest.link.labels else Output.LINKED
        assert len(reference.predict(forest, output, rows)) == 2
    assert 0 < n_refused < N_MUTATIONS // 2


def test_truncation():
    data = MUTATED["classifier"].SerializeToString()
    for size in range(10, len(data) - 30, 13):
        with pytest.raises(ModelError, match="damaged or truncated"):
            read_file(data[:size], None)
