import io
import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

import quickwood as qw
from quickwood import train
from quickwood.forest.importances import importances_of, variance_shares

X = np.random.default_rng(0).normal(size=(300, 4))
X[:, 3] = 0
Y = 3 * X[:, 0] + X[:, 1] * X[:, 2]
CLASSES = np.digitize(Y, [-1, 1])
CATBOOST = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


@pytest.mark.parametrize(
    "source",
    [
        tree.DecisionTreeClassifier(),
        tree.DecisionTreeRegressor(min_samples_split=1000),
        ensemble.RandomForestClassifier(5, class_weight="balanced"),
        ensemble.ExtraTreesRegressor(5),
        ensemble.GradientBoostingClassifier(n_estimators=5, subsample=0.5),
        ensemble.AdaBoostClassifier(n_estimators=5),
        ensemble.AdaBoostRegressor(n_estimators=5),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
        xgboost.XGBRegressor(n_estimators=5, n_jobs=1, importance_type="cover"),
        lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1, importance_type="gain"),
        CatBoostRegressor(5, **CATBOOST),
        train.RandomForestClassifier(5),
    ],
    ids=lambda source: type(source).__name__,
)
def test_they_are_the_sources_and_are_stored(source):
    model = qw.compile(source.fit(X, CLASSES))
    assert_allclose(model.feature_importances_, source.feature_importances_, rtol=1e-12, atol=1e-15)
    model.save(file := io.BytesIO())
    for copy in qw.compile(file.getvalue()), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("source", [tree.DecisionTreeRegressor(max_depth=5), tree.DecisionTreeClassifier()])
def test_for_one_tree_the_measure_is_the_decrease_in_impurity(source):
    source.fit(X, CLASSES, sample_weight=np.arange(300) + 1)
    assert_allclose(variance_shares(qw.compile(source).forest), source.feature_importances_, atol=1e-12)


def test_other_sources_are_measured_from_their_trees():
    estimator = xgboost.XGBRegressor(n_estimators=5, n_jobs=1).fit(X, Y)
    histogram = ensemble.HistGradientBoostingRegressor(max_iter=5).fit(X, Y)
    forests = [qw.compile(it).forest for it in (estimator.get_booster(), histogram)]
    forests += [
        qw.compile(estimator, rounds=2).forest,
        replace(forests[0], trees=replace(forests[0].trees, cover=None)),
    ]
    for forest in forests:
        shares = importances_of(forest)
        assert forest.importances is None
        assert (shares.sum(), shares.argmax(), shares[3]) == (pytest.approx(1), 0, 0)


def test_a_derived_column_counts_for_the_columns_that_it_comes_from():
    frame = pd.DataFrame({"number": X[:, 1], "word": (3 * X[:, 0]).round().astype(int).astype(str)})
    forest = qw.compile(CatBoostRegressor(5, cat_features=["word"], **CATBOOST).fit(frame, Y)).forest
    shares = variance_shares(forest)
    assert forest.encoding.lookups
    assert (shares.shape, shares.sum(), shares.argmax()) == ((2,), pytest.approx(1), 1)


def test_a_cascade_has_one_for_each_input_column():
    first = ensemble.RandomForestClassifier(3, random_state=0).fit(X, CLASSES)
    second = ensemble.RandomForestClassifier(3, random_state=0).fit(np.c_[X, first.predict_proba(X)], CLASSES)
    shares = qw.compile(qw.Cascade([[first], [second]])).feature_importances_
    assert (shares.shape, shares.sum(), shares.argmax()) == ((4,), pytest.approx(1), 0)
