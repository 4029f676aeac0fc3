"""Small ensembles written by hand, held to onnxruntime or, where it departs from it, to the specification."""

import operator
from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quickwood as qw
from quickwood.errors import ModelError
from tests.importers.agreement import ENGINES, Imported, assert_same_bits
from tests.importers.onnx_graphs import (
    EACH_WAY,
    classifier,
    model_of,
    regressor,
    run,
    version_5,
)

TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
THRESHOLDS = np.array(
    [-np.inf, -3.4028235e38, -1, 0, 1e-45, 0.1, 3, 3.4028235e38, np.inf, np.nan], np.float32
)


@np.errstate(over="ignore")
def rows_around(values, dtype):
    values = values.astype(dtype)
    return np.concatenate([values, -values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])[
        :, None
    ]


@pytest.mark.parametrize("version", [1, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize("mode", TESTS)
def test_every_mode_on_and_beside_its_threshold(mode, tracks_true, dtype, version):
    n_trees, rows = len(THRESHOLDS), rows_around(THRESHOLDS, dtype)
    if version == 1:
        weights = np.eye(n_trees)[:, None] * [[1], [0]]
        trees = regressor(
            weights, THRESHOLDS, mode, nodes_missing_value_tracks_true=[tracks_true] * 3 * n_trees
        )
    else:
        flags = {"nodes_missing_value_tracks_true": [tracks_true] * n_trees}
        trees = version_5([[1, 0]] * n_trees, THRESHOLDS, list(TESTS).index(mode), dtype, **flags)
    # Under BRANCH_NEQ too, where onnxruntime takes the true branch whatever the flag says.
    expected = np.where(np.isnan(rows), tracks_true, TESTS[mode](rows, THRESHOLDS)).astype(dtype)
    assert_same_bits(Imported(model_of(trees, dtype=dtype)).predict(rows), expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_engines_take_every_mode_on_one_column(dtype, engine):
    thresholds, modes = np.tile(THRESHOLDS, len(TESTS)), np.repeat(range(len(TESTS)), len(THRESHOLDS))
    model = model_of(version_5([[1, 0]] * len(modes), thresholds, modes, dtype), dtype=dtype)
    rows = rows_around(THRESHOLDS, dtype)
    assert_same_bits(qw.compile(model, engine=engine).predict(rows), Imported(model).predict(rows))


@pytest.mark.parametrize("ending", [[np.nan], []])
def test_members_match_exactly(ending):
    sets = [[0, 3, 100], [], [1, -3.5]]
    members = np.array([*sets[0], np.nan, np.nan, *sets[2], *ending], np.float32)
    trees = version_5(
        [[1, 0]] * 3, mode=6, membership_values=members, nodes_missing_value_tracks_true=[0, 0, 1]
    )
    rows = np.array([0, -0.0, 1, 3, 3.7, -3, -3.5, 100, np.inf, np.nan], np.float32)
    expected = np.stack([np.isin(rows, members) for members in sets], axis=1)
    expected[-1, 2] = True
    assert_array_equal(Imported(model_of(trees)).predict(rows[:, None]), expected)


def test_version_5_with_depth_shared_leaves_and_a_tree_of_one_leaf():
    trees = version_5(
        [[1, 2], [4, 8], [16, 32]],
        np.array([0, 5, 0]),
        n_targets=2,
        tree_roots=[1, 2],
        nodes_truenodeids=[3, 0, 4],
        nodes_trueleafs=[1, 0, 1],
        nodes_falsenodeids=[1, 3, 4],
        leaf_targetids=[0, 0, 0, 1, 0, 0],
    )
    model, rows = Imported(model_of(trees)), np.array([[0], [1], [6]], np.float32)
    assert_array_equal(model.predict(rows), [[16, 8], [18, 0], [16, 8]])
    assert_array_equal(model.apply(rows), [[3, 4], [1, 4], [3, 4]])


def test_ids_need_not_be_consecutive_or_sorted():
    trees = regressor(
        [[[1], [2]], [[10], [20]]],
        nodes_treeids=[7, 7, 7, 3, 3, 3],
        nodes_nodeids=[5, 9, 1, 0, 1, 2],
        nodes_truenodeids=[1, 0, 0, 1, 0, 0],
        nodes_falsenodeids=[9, 0, 0, 2, 0, 0],
        target_treeids=[3, 7, 7, 3],
        target_nodeids=[2, 9, 1, 1],
    )
    model = Imported(model_of(trees))
    assert_array_equal(model.predict(EACH_WAY), [30, 3])
    assert_array_equal(model.apply(EACH_WAY), [[1, 1], [9, 2]])


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregates_and_then_base_values(aggregate, n_targets):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(7, 2, n_targets))
    weights[1:][rng.random((6, 2, n_targets)) < 0.3] = np.nan
    weights[:, :, 0] = np.nan_to_num(weights[:, :, 0])
    base = rng.normal(size=n_targets).tolist()
    model = model_of(regressor(weights, rng.normal(size=7), aggregate_function=aggregate, base_values=base))
    rows = rng.normal(size=(50, 1)).astype(np.float32)
    assert_same_bits(Imported(model).predict(rows), run(model, rows)[0].squeeze())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("aggregate", range(4))
def test_aggregates_of_version_5(aggregate, dtype):
    weights = [[0.1, 0.7], [-0.3, 0.2], [0.9, 0.4]]
    trees = version_5(weights, dtype=dtype, aggregate_function=aggregate, n_targets=1, leaf_targetids=[0] * 6)
    model, rows = model_of(trees, dtype=dtype), EACH_WAY.astype(dtype)
    assert_same_bits(Imported(model).predict(rows), run(model, rows)[0].ravel())


def test_the_minimum_of_no_weights_is_refused():
    with pytest.raises(ModelError, match=r"target 1 at every leaf.*minimum of no weights"):
        Imported(model_of(regressor([[[1, 2], [3, np.nan]]], aggregate_function="MIN")))


def test_all_the_weights_of_a_leaf_count():
    trees = regressor([[[1], [2]], [[4], [8]]], target_treeids=[0, 0, 0, 0])
    assert_array_equal(Imported(model_of(trees)).predict(EACH_WAY), [5, 10])


def transformed(scores, transform):
    powers = np.exp(scores) * ((scores != 0) | (transform == "SOFTMAX"))
    if transform == "PROBIT":
        return np.vectorize(lambda p: NormalDist().inv_cdf(p) if p else -np.inf)(scores)
    if transform == "LOGISTIC":
        return 1 / (1 + np.exp(-scores))
    return scores if transform == "NONE" else powers / powers.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("scores", [[[0.25], [0.875]], [[0.25, 0, 0.5], [0.875, 0.125, 0.75]]])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_apply_to_any_number_of_targets(transform, scores):
    expected = transformed(np.array(scores), transform).squeeze()
    for trees in (
        regressor([scores], post_transform=transform),
        version_5(np.transpose(scores), post_transform=TRANSFORMS.index(transform)),
    ):
        assert_allclose(Imported(model_of(trees)).predict(EACH_WAY), expected, rtol=1e-6)


def test_tensors_of_version_3_keep_double_precision():
    tensors = {
        "nodes_values": None,
        "target_weights": None,
        "nodes_values_as_tensor": np.full(3, 0.1),
        "target_weights_as_tensor": np.array([0.1, 0.2]),
        "base_values_as_tensor": np.array([1e-12]),
    }
    trees, rows = regressor([[[1], [2]]], **tensors), np.array([[0.1], [np.nextafter(0.1, 1)]])
    wide, narrow = Imported(model_of(trees, dtype=np.float64)), Imported(model_of(trees))
    assert_same_bits(wide.predict(rows), np.array([0.1, 0.2]) + 1e-12)
    assert_same_bits(narrow.predict(rows), np.array([0.2, 0.2]) + 1e-12)  # 0.1 rounds up to float32.


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_are_compared_as_float32(dtype):
    model = model_of(classifier([[[0.25], [0.75]]], [7, 9], nodes_values=[2.0**24] * 3), dtype=dtype)
    rows = (2**24 + np.arange(-1, 4, dtype=dtype))[:, None]
    assert_same_bits(qw.compile(model).predict(rows), run(model, rows)[0])


@pytest.mark.parametrize("classes", [[7, 9], ["no", "sí"]])
@pytest.mark.parametrize(
    ("scores", "changes"),
    [
        ([0.5, 0.625], {}),
        ([0.25, 0.5], {"base_values": [0.125]}),
        ([-0.25, 0.25], {}),
        ([-0.25, 0.25], {"base_values": [0.25]}),
        ([-0.25, 0.25], {"post_transform": "LOGISTIC", "base_values": [0.25]}),
    ],
)
def test_one_score_for_two_classes(scores, changes, classes):
    model = model_of(classifier([np.transpose([scores])], classes, **changes))
    labels, probabilities = run(model, EACH_WAY)
    assert_same_bits(Imported(model).predict(EACH_WAY), labels)
    assert_allclose(Imported(model).predict_proba(EACH_WAY), probabilities, rtol=1e-6)


@pytest.mark.parametrize(
    ("weights", "changes", "scores"),
    [
        ([[0], [0.25]], {"post_transform": "LOGISTIC"}, [[0, 0], [-0.25, 0.25]]),
        ([[-0.5], [0.25]], {"post_transform": "SOFTMAX"}, [[0.5, -0.5], [-0.25, 0.25]]),
        ([[0.25], [0.75]], {"post_transform": "PROBIT"}, [[0.75, 0.25], [0.25, 0.75]]),
        ([[np.nan, 0.25], [np.nan, 0.5]], {"base_values": [0, 0.25]}, [[0.5, 0.5], [0.25, 0.75]]),
        ([[0.75, 0.25], [0.25, 0.75]], {}, [[0.75, 0.25], [0.25, 0.75]]),
        ([[1, -1], [-1, 1]], {"base_values": [0.5, -0.5]}, [[1.5, -1.5], [-0.5, 0.5]]),
        ([[np.nan, -1, -2], [1, 2, 2]], {}, [[0, -1, -2], [1, 2, 2]]),
        ([[-1, 0, -2], [0, -1, -2]], {"post_transform": "SOFTMAX_ZERO"}, [[-1, 0, -2], [0, -1, -2]]),
    ],
)
def test_the_label_is_that_of_the_first_highest_score(weights, changes, scores):
    model = Imported(model_of(classifier([weights], [7, 9, 8][: len(scores[0])], **changes)))
    expected = transformed(np.array(scores, float), changes.get("post_transform", "NONE"))
    assert_allclose(model.predict_proba(EACH_WAY), expected, rtol=1e-6)
    assert_array_equal(model.predict(EACH_WAY), [7, 9])
