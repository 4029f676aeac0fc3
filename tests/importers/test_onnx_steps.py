"""The steps before an ensemble, as converters write them and built by hand, held to onnxruntime."""

import random
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.errors import InputError, ModelError, OptionError
from quickwood.forest import Composite, Output, Rows, composite_reference
from quickwood.importers import import_forest
from quickwood.importers.onnx import read_file
from tests.importers.agreement import assert_same_bits
from tests.importers.mutations import N_MUTATIONS
from tests.importers.onnx_graphs import model_of, node, regressor, run, session_of
from tests.importers.onnx_pipelines import (
    TARGET,
    TRAINING,
    answers,
    awkward_cells,
    awkward_frame,
    convert,
    feed_of,
    random_forest,
    random_steps,
)
from tests.importers.test_onnx_graphs import DOUBLE, FLOAT, INT32, INT64, TEXT, mutate_field

BOOL = 9
THRESHOLDS = [-2.5, -1, 0, 0.1, 0.5, 1, 1.5, 2, 7, 3e38]
CONSTANTS = {
    "third": np.float32(1 / 3),
    "minus": np.float32(-7),
    "zero": np.float32(0),
    "huge": np.float32(np.inf),
    "edges": np.array([-1, 0.3, 2], np.float32),
    "first": np.array([0]),
    "second": np.array([1]),
    "lone": np.array(0),
    "flat": np.array([-1]),
    "column": np.array([-1, 1]),
    "rows": np.array([0, -1]),
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def before(*lines, thresholds=THRESHOLDS, **options):
    """Put steps such as "Mul _ third" before trees whose sum names each leaf. _ is the last value made."""
    nodes, last = [], "x"
    for number, line in enumerate(lines):
        text, attributes = (line, {}) if isinstance(line, str) else line
        name, _, inputs = text.replace("_", last).partition(" ")
        nodes.append(node(name, inputs, last := f"v{number}", **attributes))
    weights = [[[0], [2**at]] for at in range(len(thresholds))]
    flags = np.repeat(np.arange(len(thresholds)) % 2, 3).tolist()
    trees = regressor(weights, thresholds, reads=last, nodes_missing_value_tracks_true=flags)
    return model_of(*nodes, trees, **options | CONSTANTS)


def reference_answers(model, rows):
    return composite_reference.predict(model, Output.RAW, Rows.of_array(rows)).astype(np.float32).ravel()


def cast(to):
    return "Cast _", {"to": to}


def assert_agrees(graph):
    model = qw.compile(graph, engine="walk")
    rows = awkward_frame(model.forest)
    expected, is_taken = answers(graph, feed_of(rows))
    is_compared = is_taken.copy()
    if any(it.op_type == "ArgMax" for it in graph.graph.node):  # See `test_bins_refuse_...`.
        is_compared &= ~(abs(rows.height) > 1e30)
    assert_same_bits(model.predict(rows[is_compared]).astype(np.float32), expected[is_compared[is_taken]])


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(2, 32))]
)
def test_random_pipelines(seed):
    assert_agrees(convert(*random_steps(seed), random_forest(seed)))


NAN_KEY = {"keys_floats": [1.0, np.nan, 0.0, 1.0], "values_floats": [2.0, 7.0, np.nan, 0.5]}
SCALER = "Scaler _", {"offset": [0.1], "scale": [-3.3]}


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["Mul _ third", "Sub minus _", "Div _ minus", "Neg _", "Add third _"], {}),
        (["Clip _ minus third"], {}),
        (["Clip _ third", "Mul _ zero"], {}),
        (["Mul _ minus", "Mul _ zero"], {}),
        ([SCALER], {}),
        ([SCALER], {"dtype": np.float64}),
        ([SCALER], {"dtype": np.int32}),
        ([("Imputer _", {"imputed_value_floats": [1.2]})], {}),
        ([SCALER, ("Imputer _", {"imputed_value_floats": [1.2], "replaced_value_float": np.inf})], {}),
        (
            [("Imputer _", {"imputed_value_int64s": [7], "replaced_value_int64": -1}), cast(FLOAT)],
            {"dtype": np.int64},
        ),
        (["Less third _", "LessOrEqual x minus", "Or v0 _", "Not _", "Neg x", "Where v3 x _"], {}),
        (["IsNaN _", "GreaterOrEqual x third", "Or v0 _", "Greater x zero", "And v2 _", cast(FLOAT)], {}),
        (["Less _ third", cast(FLOAT), "Less x minus", cast(FLOAT), "Add v1 _", "Div third _"], {}),
        ([cast(INT64), cast(FLOAT)], {}),
        ([cast(BOOL), cast(DOUBLE)], {"dtype": np.float64}),
        (
            [
                cast(INT64),
                cast(TEXT),
                ("LabelEncoder _", {"keys_strings": ["-2", "0", "01"], "values_int64s": [1, 2, 7]}),
                cast(FLOAT),
            ],
            {},
        ),
        ([("LabelEncoder _", NAN_KEY)], {}),
        ([("LabelEncoder _", NAN_KEY)], {"version": 4}),
        (
            [
                (
                    "LabelEncoder _",
                    {
                        "keys_tensor": np.array([0.1]),
                        "values_tensor": np.array([1.5]),
                        "default_tensor": np.array([7.0]),
                    },
                )
            ],
            {"version": 4, "dtype": np.float64},
        ),
        ([("OneHotEncoder _", {"cats_int64s": [0, 3, 0]}), ("Gather _ flat", {"axis": 2}), "Flatten _"], {}),
        (["Less _ edges", cast(FLOAT), ("Concat _ x", {"axis": 1}), "ArrayFeatureExtractor _ second"], {}),
        (
            [
                "Less _ edges",
                cast(FLOAT),
                ("ArgMax _", {"axis": -1, "keepdims": 0}),
                "Reshape _ column",
                cast(FLOAT),
            ],
            {},
        ),
        (
            [
                "Mul _ zero",
                "Add _ third",
                "Less x zero",
                cast(FLOAT),
                ("Concat _ v1", {"axis": 1}),
                ("ArgMax _", {"axis": 1}),
                cast(FLOAT),
            ],
            {},
        ),
        ([("Gather _ lone", {"axis": 1}), "Neg _", "Reshape _ rows"], {}),
        (["Neg _", ("FeatureVectorizer _ x", {"inputdimensions": [1, 1]})], {"dtype": np.float64}),
    ],
)
def test_each_operator(lines, options):
    graph, dtype = before(*lines, **options), np.dtype(options.get("dtype", np.float32))
    model = import_forest(graph)
    rows = awkward_cells(model, 0, dtype, np.arange(-9, 9, 0.125))[:, None]
    with np.errstate(over="ignore"):
        expected = run(graph, rows.astype(dtype))[0].ravel()
    assert len(set(expected)) > 1
    assert_same_bits(reference_answers(model, rows.astype(np.float64)), expected)


@pytest.mark.parametrize(
    ("lines", "dtype", "cell"),
    [
        (["Binarizer _"], np.float32, np.nan),
        ([("OneHotEncoder _", {"cats_int64s": [0, 3], "zeros": 0}), "Flatten _"], np.float32, 2),
        ([SCALER], np.int64, np.nan),
        ([SCALER], np.int32, 2**31),
    ],
)
def test_what_onnxruntime_cannot_take_is_refused(lines, dtype, cell):
    model = import_forest(before(*lines, dtype=dtype))
    with pytest.raises(InputError, match="row 1, column 0"):
        reference_answers(model, np.array([[3.0], [cell]]))


def test_a_large_integer_is_refused_only_where_float64_hides_its_side():
    graph = before(("Scaler _", {"offset": [0.0], "scale": [1.0]}), thresholds=[2.0**60], dtype=np.int64)
    model, tie = import_forest(graph), 2**60 + 2**36
    rows = np.array([[tie - 256], [tie + 256], [tie + 2**37], [2**63 - 1]])
    assert_array_equal(reference_answers(model, rows.astype(np.float64)), run(graph, rows)[0].ravel())
    assert_array_equal(run(graph, np.array([[tie], [tie + 1]]))[0].ravel(), [0, 1])
    with pytest.raises(InputError, match="which the model's pipeline refuses"):
        reference_answers(model, np.array([[tie + 1]], np.float64))


def test_bins_refuse_a_gap_in_their_first_column_though_no_tree_reads_it():
    rows = TRAINING[["stars", "debt"]].to_numpy()
    bins = steps.KBinsDiscretizer(3, encode="ordinal", strategy="uniform")
    graph = convert(bins, DecisionTreeRegressor(), rows=rows, target=bins.fit_transform(rows)[:, 1])
    model, cells = (
        qw.compile(graph, engine="walk"),
        np.array([[1, 99], [1, np.nan], [np.nan, 99]], np.float32),
    )
    assert model.forest.forests[0].used_columns.tolist() == [1]
    assert_array_equal(run(graph, cells)[0].ravel(), [2, 2, 0])
    assert_array_equal(model.predict(cells[:2]), [2, 2])
    with pytest.raises(InputError, match="row 2, column 0 is missing"):
        model.predict(cells)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_one_input_of_text_with_gaps(gap):
    rows = TRAINING[["town", "trade"]].to_numpy()
    rows[pd.isna(rows)] = gap
    encoder = steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    graph = convert(encoder, DecisionTreeRegressor(random_state=0), rows=rows)
    rows = np.array([[town, "b"] for town in ("Köln", "007", "new", "nan", "None", None, np.nan)], object)
    model, expected = qw.compile(graph, engine="walk"), run(graph, rows)[0].ravel()
    assert_same_bits(model.predict(rows), expected)
    assert (
        model.predict([["Köln", "b"], [gap, "b"]]).tolist() == expected[[0, 5 if gap is None else 6]].tolist()
    )


@pytest.mark.parametrize("gap", [np.nan, pytest.param(None, marks=pytest.mark.extended)])
@pytest.mark.parametrize("unseen", ["error", pytest.param("ignore", marks=pytest.mark.extended)])
def test_check_feeds_each_input(gap, unseen, tmp_path):
    rows = TRAINING.assign(town=pd.Series([it if it == it else gap for it in TRAINING.town], dtype=object))
    columns = make_column_transformer(
        (steps.StandardScaler(), ["height", "floor"]),
        (steps.OneHotEncoder(handle_unknown=unseen, sparse_output=False), ["town", "rooms"]),
    )
    onnx.save(convert(columns, random_forest(0), rows=rows), tmp_path / "model.onnx")
    assert qw.check(tmp_path / "model.onnx", rows, engine="walk").ok


@pytest.fixture(scope="module")
def classifier():
    rows = TRAINING[["id", "height", "town", "floor", "rooms"]].rename(columns={"height": "body height"})
    columns = make_column_transformer(
        (steps.StandardScaler(), ["body height", "floor"]),
        (steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town"]),
    )
    trees = LGBMClassifier(n_estimators=6, n_jobs=1, verbose=-1)
    return convert(
        columns, trees, rows=rows, target=np.median(TARGET) < TARGET, options={"zipmap": False}
    ), rows


def test_inputs_name_the_columns_of_a_model_that_saves(classifier, tmp_path):
    graph, rows = classifier
    labels, probabilities = session_of(graph).run(
        None, {name.replace(" ", "_"): rows[[name]].to_numpy() for name in rows}
    )
    qw.compile(graph.SerializeToString(), engine="walk").save(tmp_path / "model.qwf")
    model = qw.compile(tmp_path / "model.qwf", engine="walk")
    assert model.feature_names_in_.tolist() == ["body_height", "town", "floor", "rooms"]
    assert_array_equal(model.predict(rows), labels)
    assert_allclose(model.predict_proba(rows[["floor", "town", "body height"]]), probabilities, atol=1e-6)
    assert_allclose(model.predict_proba(rows.to_dict("records")), probabilities, atol=1e-6)


@pytest.mark.parametrize("options", [{"missing": 0}, {"unseen": "error"}, {"categories": {"town": ["a"]}}])
def test_options_that_would_change_the_steps_are_refused(classifier, options):
    with pytest.raises(OptionError, match="cannot change a graph"):
        qw.compile(classifier[0], **options)


@pytest.mark.extended
def test_reading_needs_no_other_library(classifier, tmp_path):
    onnx.save(classifier[0], tmp_path / "model.onnx")
    program = (
        "import sys; sys.modules.update(sklearn=None, onnxruntime=None, scipy=None, pandas=None); "
        "import quickwood; quickwood.compile(sys.argv[1], engine='walk')"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "model.onnx"], check=True)


def test_ensembles_that_are_summed_share_their_steps():
    def summed(*read):
        parts = [regressor([[[0], [2**at]]], [float(at)], reads=name) for at, name in enumerate(read)]
        for part, name in zip(parts, "ab", strict=True):
            part.output[0] = name
        return model_of(node("Neg", "x", "z"), *parts, node("Sum", "a b", "y"))

    rows = np.array([[-2], [-0.5], [1]], np.float32)
    assert_array_equal(reference_answers(import_forest(summed("z", "z")), rows), [3, 1, 0])
    with pytest.raises(ModelError, match="several ensembles that read and give the same"):
        import_forest(summed("z", "x"))


def test_columns_of_several_precisions():
    columns = make_column_transformer(("passthrough", ["debt", "floor", "income"]))
    assert_agrees(convert(columns, random_forest(3)))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.PolynomialFeatures(), "'ReduceProd'.* are not supported; compile the model that the graph"),
        (steps.Normalizer(), "Normalizer is not supported on the input"),
        (steps.PowerTransformer(), "'Log', 'Pow' are not supported"),
    ],
)
def test_refused_steps(step, message):
    graph = convert(step, DecisionTreeRegressor(max_depth=2), rows=TRAINING[["debt", "stars"]].to_numpy())
    with pytest.raises(ModelError, match=message):
        import_forest(graph)


BOTH = [("Gather x first", {"axis": 1}), ("Gather x second", {"axis": 1})]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*BOTH, "Add v0 v1"], "the operator Add mixes columns"),
        ([*BOTH, "Less v0 v1"], "the operator Less mixes columns"),
        ([*BOTH, "IsNaN v0", "Where _ zero v1"], "the operator Where mixes columns"),
        (["Binarizer _", ("ArgMax _", {"axis": 1})], "the operator ArgMax mixes columns"),
        (["Mul x x"], "Mul is supported on a column's values only together with a constant"),
        (["Div third _"], "Div is supported only with a finite constant"),
        (["Mul _ huge"], "Mul is supported only with a finite constant"),
        (["Add _ edges"], "shapes do not match"),
        (["Add _ first"], "different types"),
        (["Neg _", "Reshape _ flat"], "Reshape is supported only where it leaves each row"),
        (["Neg _", "Gather _ first"], "Gather is supported only across columns"),
        ([("OneHotEncoder _", {"cats_int64s": [0]})], "only on rows and columns"),
        ([("OneHotEncoder _", {"cats_int64s": [2**53 + 1]})], "an integer that float64 cannot hold"),
        ([cast(TEXT)], "Cast is not supported from float32 to text"),
        ([cast(INT32)], "Cast is not supported from float32 to int32"),
        ([("Scaler _", {"offset": [1.0] * 3, "scale": [1.0]})], "one value for all columns or for each"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_graphs(lines, message):
    with pytest.raises(ModelError, match=message):
        import_forest(before(*lines, shape=(None, 2)))


@np.errstate(all="ignore")
def test_random_edits():
    graph = before(
        SCALER,
        ("Imputer _", {"imputed_value_floats": [1.2]}),
        "Clip _ minus third",
        "Less _ edges",
        "Where _ zero minus",
        ("ArgMax _", {"axis": 1}),
        cast(TEXT),
        ("LabelEncoder _", {"keys_strings": ["1"], "values_int64s": [3], "default_int64": 0}),
        ("OneHotEncoder _", {"cats_int64s": [0, 3]}),
        ("Gather _ second", {"axis": -1}),
        "Reshape _ column",
        ("Concat _ v1", {"axis": 1}),
        thresholds=[0.5],
    )
    data, n_read = graph.SerializeToString(), 0
    for seed in range(N_MUTATIONS // 2):
        try:
            n_read += isinstance(read_file(mutate_field(data, random.Random(seed)), None), Composite)
        except ModelError:
            continue
    assert 0 < n_read < N_MUTATIONS // 2
