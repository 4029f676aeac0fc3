"""`quickwood.compile` against the libraries themselves, on each engine, for faults met in other engines."""

from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble

import quickwood as qw
from quickwood.errors import InputError
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    ENGINES,
    WORDS,
    X_WITH_NAN,
    X,
    Y,
    assert_same_bits,
    assert_same_outputs,
    awkward_rows,
    frame_of,
)

XGBOOST = {"n_estimators": 5, "max_depth": 4, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 5, "num_leaves": 8, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
HISTOGRAM = {"max_iter": 5, "max_leaf_nodes": 8, "categorical_features": "from_dtype"}
FRAME = frame_of(X_WITH_NAN)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


@pytest.fixture(params=ENGINES)
def build(request):
    return partial(qw.compile, engine=request.param, threads=1)


def recoded(frame):
    """Return the same values under other codes."""
    colours = frame["colour"].cat
    return frame.assign(colour=colours.reorder_categories(colours.categories[::-1]))


def with_unseen(frame):
    unseen = frame.astype({"colour": object, "grade": object})
    unseen.loc[::3, "colour"], unseen.loc[::4, "grade"] = "mauve", 15
    return unseen.astype({"colour": "category", "grade": "category"})


def test_xgboost_with_missing_values_and_rows_on_thresholds(build):
    estimator = xgb.XGBClassifier(**XGBOOST).fit(X_WITH_NAN, CLASSES)
    model = build(estimator)
    for dtype in (np.float32, np.float64):
        rows = awkward_rows(estimator, dtype)
        assert_same_bits(model.predict_raw(rows), estimator.predict(rows, output_margin=True))
    assert_same_bits(model.predict(rows), estimator.predict(rows))
    assert_same_outputs(model.predict_proba(rows), estimator.predict_proba(rows))
    assert_array_equal(model.apply(X_WITH_NAN), estimator.apply(X_WITH_NAN))


def test_xgboost_uses_the_fitted_intercept(build, tmp_path):
    estimator = xgb.XGBClassifier(**XGBOOST).fit(X, np.quantile(Y, 0.9) < Y)
    estimator.save_model(tmp_path / "model.json")
    model = build(tmp_path / "model.json")
    assert_same_bits(model.predict_raw(X), estimator.predict(X, output_margin=True))
    assert_same_outputs(model.predict(X), estimator.predict_proba(X)[:, 1])
    assert_array_equal(model.predict_label(X), estimator.predict(X))


def test_xgboost_multi_label_with_vector_leaves(build):
    estimator = xgb.XGBClassifier(**XGBOOST, multi_strategy="multi_output_tree").fit(X_WITH_NAN, X[:, :3] > 0)
    model = build(estimator)
    assert_same_bits(model.predict(X_WITH_NAN), estimator.predict(X_WITH_NAN))
    assert_same_outputs(model.predict_proba(X_WITH_NAN), estimator.predict_proba(X_WITH_NAN))


def test_zeros_in_a_frame_are_not_missing_but_absent_entries_are(build):
    training = np.array([[0.0], [1.0], [np.nan]] * 9)
    stump = xgb.XGBRegressor(n_estimators=1, max_depth=1, n_jobs=1).fit(training, [0, 5, 5] * 9)
    model, rows = build(stump), np.array([[0.0], [0.5], [2.0]])
    expected = stump.predict(rows)
    assert expected[0] == expected[1] != expected[2]
    assert_same_bits(model.predict(rows), expected)
    assert_same_bits(model.predict(pd.DataFrame(rows)), expected)
    assert_same_bits(model.predict(sparse.csr_matrix(rows)), expected[[2, 1, 2]])
    assert_same_bits(stump.predict(sparse.csr_matrix(rows)), expected[[2, 1, 2]])


@pytest.mark.parametrize(
    "estimator", [xgb.XGBRegressor(**XGBOOST), ensemble.RandomForestRegressor(5, max_depth=4, random_state=0)]
)
def test_small_integers_exactly_on_thresholds(estimator, build):
    estimator.fit(X[:, 3:], Y)
    halves = np.mgrid[-1:9:0.5, -1:4:0.5].reshape(2, -1).T
    assert_same_bits(build(estimator).predict(halves), estimator.predict(halves))


def test_xgboost_recodes_frames_and_refuses_unseen_categories(build):
    estimator = xgb.XGBRegressor(**XGBOOST, enable_categorical=True).fit(FRAME, Y)
    model, expected = build(estimator), estimator.predict(FRAME)
    assert_same_bits(model.predict(recoded(FRAME)), expected)
    assert_same_bits(build(estimator, categories="codes").predict(X_WITH_NAN), expected)
    with pytest.raises(InputError, match="mauve"):
        model.predict(with_unseen(FRAME))


def test_lightgbm_thresholds_keep_double_precision(build):
    values = np.repeat(2.0**24 + np.arange(4), 30)[:, None]
    estimator = lgb.LGBMRegressor(**LIGHTGBM).fit(values, values[:, 0] % 4)
    halves = 2.0**24 + np.arange(0, 4, 0.5)[:, None]
    rows = np.vstack([halves, np.nextafter(halves, 0), *[halves + n * 2**-28 for n in (1, 2)]])
    model = build(estimator)
    assert len(set(estimator.predict(values))) == 4
    assert_same_bits(model.predict(rows), estimator.predict(rows))
    assert_same_bits(model.predict(values.astype(int)), estimator.booster_.predict(values.astype(int)))


def test_lightgbm_nan_is_not_category_zero(build):
    codes = np.repeat([0.0, 1.0, 2.0], 50)[:, None]
    estimator = lgb.LGBMRegressor(**LIGHTGBM | {"n_estimators": 1})
    estimator.fit(codes, codes[:, 0] == 0, categorical_feature=[0])
    rows = np.array([[np.nan], [0.0], [-0.5], [-1.0]])
    predicted = build(estimator).predict(rows)
    assert_same_bits(predicted, estimator.predict(rows))
    assert predicted[0] != predicted[1]


def test_lightgbm_reads_nan_as_zero_where_training_had_none(build):
    estimator = lgb.LGBMRegressor(**LIGHTGBM).fit(X, Y)
    rows = np.array([[np.nan] * 5, [0.0] * 5])
    predicted = build(estimator).predict(rows)
    assert_same_bits(predicted, estimator.predict(rows))
    assert predicted[0] == predicted[1]


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_ranker_dense_and_sparse(zero_as_missing, build):
    ranker = lgb.LGBMRanker(**LIGHTGBM, zero_as_missing=zero_as_missing)
    ranker.fit(X_WITH_NAN, CLASSES, group=[20] * 20)
    model, rows = build(ranker), awkward_rows(ranker)
    rows[np.random.default_rng(0).random(rows.shape) < 0.5] = 0
    for batch in (rows, sparse.csr_matrix(rows)):
        assert_same_bits(model.predict(batch), ranker.predict(batch))


def test_lightgbm_linear_trees(build):
    estimator = lgb.LGBMRegressor(**LIGHTGBM, linear_tree=True).fit(X_WITH_NAN, Y)
    rows = awkward_rows(estimator)
    assert_same_bits(build(estimator).predict(rows), estimator.predict(rows))


@pytest.mark.parametrize(
    "estimator", [lgb.LGBMClassifier(**LIGHTGBM), ensemble.HistGradientBoostingClassifier(**HISTOGRAM)]
)
def test_frames_with_unseen_categories(estimator, build):
    model = build(estimator.fit(FRAME, WORDS))
    for frame in (recoded(FRAME), with_unseen(FRAME)):
        assert_same_outputs(model.predict_proba(frame), estimator.predict_proba(frame))
        assert_same_bits(model.predict(frame[frame.columns[::-1]]), estimator.predict(frame))
    row = {"age": 0.3, "body mass": None, "dose": 0.0, "colour": "cyan", "grade": 20}
    expected = estimator.predict_proba(frame_of(np.array([[0.3, np.nan, 0, 3, 1]])))
    assert_same_outputs(model.predict_proba(row), expected[0])


def test_lightgbm_lists_that_stay_positional(build):
    frame = FRAME.assign(grade=X[:, 4].astype(int))
    estimator = lgb.LGBMRegressor(**LIGHTGBM).fit(frame, Y, categorical_feature=["colour", "grade"])
    assert_same_bits(build(estimator).predict(recoded(frame)), estimator.predict(frame))


def test_histogram_boosting_that_took_none_for_a_category(build):
    frame = frame_of(X).astype({"colour": object})
    frame.loc[frame["colour"] == "red", "colour"] = None
    estimator = ensemble.HistGradientBoostingRegressor(**HISTOGRAM | {"categorical_features": ["colour"]})
    estimator.fit(frame, Y)
    assert_same_bits(build(estimator).predict(frame), estimator.predict(frame))


def test_a_random_forest_keeps_its_missing_directions_and_impure_leaves(build):
    estimator = ensemble.RandomForestClassifier(3, max_depth=2, random_state=0).fit(X_WITH_NAN, WORDS)
    model, rows = build(estimator), awkward_rows(estimator, infinite=False)
    assert_same_bits(model.predict_proba(rows), estimator.predict_proba(rows))
    assert_same_bits(model.predict(rows), estimator.predict(rows))
    matrix = sparse.csr_matrix(X)
    assert_same_bits(model.predict_proba(matrix), estimator.predict_proba(matrix))


def test_a_forest_of_several_targets(build):
    estimator = ensemble.ExtraTreesClassifier(3, random_state=0).fit(X, np.column_stack([BINARY, CLASSES]))
    model, rows = build(estimator), awkward_rows(estimator, infinite=False)
    assert_same_bits(model.predict(rows), estimator.predict(rows))
    for ours, theirs in zip(model.predict_proba(rows), estimator.predict_proba(rows), strict=True):
        assert_same_bits(ours, theirs)


def test_gradient_boosting_with_exponential_loss(build):
    estimator = ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=5).fit(X, BINARY)
    model = build(estimator)
    assert_same_bits(model.decision_function(X), estimator.decision_function(X))
    assert_same_outputs(model.predict_proba(X), estimator.predict_proba(X))
    assert_same_bits(model.predict(X), estimator.predict(X))
