"""Models whose raw scores are weighted sums of forests'."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import quickwood as qw
from quickwood.errors import ModelError, OptionError
from quickwood.explain.explanation import cells_of
from quickwood.forest import Link, Output
from quickwood.forest.formulas import Linked, WeightedSum
from quickwood.forest.joining import side_by_side
from quickwood.forest.link import Function
from tests.explain.definition import mixing, shapley
from tests.explain.trained import on_numbers, one_hot
from tests.model.pipeline.random_pipelines import TARGET, TRAINING


@cache
def members():
    X = on_numbers()[2]
    y = X[:, 0] * (X[:, 1] > 40) - X[:, 2]
    sources = {
        "boosted": XGBRegressor(n_estimators=4, max_depth=3, n_jobs=1).fit(X, y),
        "light": LGBMRegressor(n_estimators=4, verbose=-1, n_jobs=1).fit(X, y),
        "pipeline": on_numbers()[0],
        "classes": RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, np.digitize(y, [-9, 0])),
    }
    return {name: qw.compile(source) for name, source in sources.items()}


def started(*names):
    return side_by_side({name: members()[name].forest for name in names}, "blend")


@pytest.mark.extended
def test_a_mean_has_the_mean_of_its_members_values():
    names, weights, X = ["boosted", "light", "pipeline"], [1, 2, 5], on_numbers()[2]
    builder, included = started(*names)
    model = qw.Model(builder.finish(builder.mean([it.raw for it in included], weights), Link(), "blend"))
    found, parts = model.explain(X), [members()[name].explain(X) for name in names]
    assert_allclose(found.values, np.average([it.values for it in parts], 0, weights), atol=1e-12)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict_raw(X), atol=1e-5)
    assert_array_equal(model.explain(X[7]).values, found.values[7])
    with pytest.raises(OptionError, match="needs forests that are all given features of the same names"):
        model.explain(X, features="transformed")


def test_raw_scores_may_mix_outputs_and_be_wider_than_the_scores():
    X, (builder, (light, classes)) = on_numbers()[2], started("light", "classes")
    same = builder.add(Linked(inputs=classes.raw, link=Link()))
    inputs, weights = [same[2], light.raw[0], same[0], same[2]], [[3, -1], [2, 0.5]]
    raw = builder.add(WeightedSum(inputs=inputs, weights=weights, bias=[7, -1], divisor=4))
    scores = builder.add(Linked(inputs=raw[:1], link=Link(Function.TANH)))
    model, rows = qw.Model(builder.finish(scores, Link(), "blend", raw=raw)), pd.DataFrame(X)
    base, values, pairs = shapley(
        mixing(lambda it: model.predict_raw(it.to_numpy()), rows[:6], rows[6:20]), 3
    )
    found = model.explain(X[:6], background=X[6:20], interactions=True)
    assert_allclose(found.values, pairs, atol=1e-9)
    assert_allclose(found.base_values, base, atol=1e-9)
    assert found.top(1, output=1)[0][0][1] == pytest.approx(max(values[0, :, 1], key=abs))
    found = model.explain(X)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict_raw(X), atol=1e-9)


@pytest.mark.extended
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_calibrated_pipeline_is_explained_before_its_calibration(n_classes):
    forest = LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
    folds = CalibratedClassifierCV(make_pipeline(one_hot()[0][0], forest), cv=2)
    folds.fit(TRAINING, pd.qcut(TARGET, n_classes, labels=False))
    model = qw.compile(folds)

    def mean_raw(rows):
        return np.mean(
            [it.estimator.predict(rows, raw_score=True) for it in folds.calibrated_classifiers_], 0
        )

    values = shapley(mixing(mean_raw, TRAINING[:3], TRAINING[3:7]), TRAINING.shape[1])[1]
    found = model.explain(TRAINING[:3], background=TRAINING[3:7])
    assert_allclose(found.values, values[..., 0] if n_classes == 2 else values, atol=1e-12)
    found = model.explain(TRAINING)
    assert_allclose(found.values.sum(axis=1) + found.base_values, mean_raw(TRAINING), atol=1e-12)


@pytest.mark.extended
@pytest.mark.parametrize("order", [1, -1])
def test_members_that_read_a_column_apart_share_it_as_one_feature(order):
    X = TRAINING[["height", "trade", "debt"]].astype({"trade": "category"})
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    sources = [
        CatBoostRegressor(6, cat_features=["trade"], **quiet),
        LGBMRegressor(n_estimators=4, verbose=-1, n_jobs=1),
    ][::order]
    model = qw.compile(qw.Blend([it.fit(X, TARGET) for it in sources]))
    assert model.steps
    found, parts = model.explain(X[:9]), [qw.compile(it).explain(X[:9]) for it in sources]
    assert found.feature_names == [*X]
    assert_allclose(found.values, (parts[0].values + parts[1].values) / 2, atol=1e-12)
    assert_array_equal(cells_of(found).astype(str), cells_of(parts[1]).astype(str))


def test_a_linear_member_is_named():
    X = on_numbers()[2]
    with pytest.raises(ModelError, match=r"in models\[1\]: it is a linear model"):
        qw.compile(qw.Blend([members()["light"], Ridge().fit(X, TARGET)])).explain(X)


def test_anything_else_is_refused_with_its_cause():
    X = on_numbers()[2][:2]

    def refusal(finish):
        builder, (light,) = started("light")
        with pytest.raises(ModelError, match="cannot be explained") as caught:
            qw.Model(builder.finish(finish(builder, light), Link(), "model")).explain(X)
        return str(caught.value)

    def linked(builder, light):
        return builder.add(Linked(inputs=light.raw, link=Link(Function.EXP), output=Output.LINKED))

    def stacked(builder, light):
        return builder.include(members()["boosted"].forest, "last", light.raw.repeat(3)).raw

    assert "goes through their probabilities or votes" in refusal(linked)
    assert "later forests read earlier" in refusal(stacked)
    assert "a linear model in it" in refusal(lambda builder, light: builder.mean([light.raw, np.array([0])]))
