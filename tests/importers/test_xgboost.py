import json

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import ModelError, OptionError
from quickwood.forest.categories import category_of
from quickwood.importers import import_forest
from quickwood.importers.document import to_float32
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    POSITIVE,
    X_WITH_NAN,
    Imported,
    X,
    Y,
    assert_cover_adds_up,
    assert_same_bits,
    assert_same_outputs,
    awkward_rows,
)

SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
CATEGORIES = {"feature_types": ["q", "q", "q", "c", "c"], "enable_categorical": True}
TARGETS = np.column_stack([Y, -Y, Y**2])
LABELS = np.column_stack([Y > 0, X[:, 0] > 0, X[:, 1] > 1])


def train(parameters, target, n_rounds=4, rows=X_WITH_NAN, **matrix):
    return xgb.train(
        {"max_depth": 3, "nthread": 1, **parameters}, xgb.DMatrix(rows, target, **matrix), n_rounds
    )


def edited(booster, edit):
    document = json.loads(booster.save_raw("json"))
    edit(document["learner"])
    return xgb.Booster({"nthread": 1}, model_file=bytearray(json.dumps(document).encode()))


def first_tree(learner):
    return learner["gradient_booster"]["model"]["trees"][0]


def assert_agrees(booster, tmp_path):
    for suffix in ("json", "ubj"):
        (tmp_path / suffix).write_bytes(booster.save_raw(suffix))
    for dtype in (np.float32, np.float64):
        rows = awkward_rows(booster, dtype, infinite=False)
        matrix = xgb.DMatrix(rows, feature_types=booster.feature_types)
        for source in (booster, tmp_path / "json", tmp_path / "ubj"):
            model = Imported(source)
            assert_same_bits(model.predict_raw(rows), booster.predict(matrix, output_margin=True))
            assert_same_outputs(model.predict(rows), booster.predict(matrix))
            assert_array_equal(model.apply(rows), booster.predict(matrix, pred_leaf=True))


@pytest.mark.parametrize(
    ("objective", "target", "parameters"),
    [
        ("reg:squarederror", Y, {}),
        ("reg:squaredlogerror", POSITIVE, {}),
        ("reg:pseudohubererror", Y, {}),
        ("reg:absoluteerror", Y, {}),
        ("reg:quantileerror", Y, {"quantile_alpha": 0.3}),
        ("reg:quantileerror", Y, {"quantile_alpha": [0.49, 0.5, 0.51]}),
        ("reg:logistic", BINARY, {}),
        ("reg:gamma", POSITIVE, {}),
        ("reg:tweedie", POSITIVE, {}),
        ("count:poisson", POSITIVE, {}),
        ("survival:cox", POSITIVE, {}),
        ("binary:logistic", BINARY, {}),
        ("binary:logistic", LABELS, {}),
        ("binary:logitraw", BINARY, {}),
        ("binary:hinge", BINARY, {}),
        ("multi:softprob", CLASSES, {"num_class": 3}),
        ("multi:softmax", CLASSES, {"num_class": 3}),
        ("rank:ndcg", CLASSES, {}),
        ("rank:map", BINARY, {}),
        ("rank:pairwise", CLASSES, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_objectives(objective, target, parameters, tmp_path):
    assert_agrees(train({"objective": objective, **parameters}, target), tmp_path)


def test_accelerated_failure_time(tmp_path):
    bounds = {"label_lower_bound": POSITIVE, "label_upper_bound": POSITIVE + 1}
    assert_agrees(train({"objective": "survival:aft"}, None, **bounds), tmp_path)


BOOSTERS = {
    "dart": lambda: train({"booster": "dart", "rate_drop": 0.5}, Y, 8),
    "parallel trees": lambda: train({"num_parallel_tree": 3, "subsample": 0.6}, Y),
    "pruned": lambda: train({"tree_method": "exact", "gamma": 30, "max_depth": 6}, Y),
    "single leaves": lambda: train({"gamma": 1e9}, Y),
    "leaf-wise": lambda: train({"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40}, Y),
    "targets": lambda: train({}, TARGETS),
    "vector leaves": lambda: train({"multi_strategy": "multi_output_tree"}, TARGETS),
    "vector classes": lambda: train(
        {"multi_strategy": "multi_output_tree", "objective": "multi:softprob", "num_class": 3}, CLASSES
    ),
    "category partitions": lambda: train({"max_cat_to_onehot": 1}, Y, **CATEGORIES),
    "one-hot categories": lambda: train({"max_cat_to_onehot": 99}, Y, **CATEGORIES),
}


@pytest.mark.parametrize("kind", BOOSTERS)
def test_kinds_of_booster(kind, tmp_path):
    booster = BOOSTERS[kind]()
    assert_agrees(booster, tmp_path)
    assert_cover_adds_up(import_forest(booster))


ESTIMATORS = {
    "regressor": lambda: xgb.XGBRegressor(**SMALL).fit(X_WITH_NAN, Y),
    "targets": lambda: xgb.XGBRegressor(**SMALL).fit(X_WITH_NAN, TARGETS),
    "missing value": lambda: xgb.XGBRegressor(**SMALL, missing=0.0).fit(X_WITH_NAN, Y),
    "ranker": lambda: xgb.XGBRanker(**SMALL).fit(X_WITH_NAN, CLASSES, qid=np.arange(len(X)) // 20),
    "forest regressor": lambda: xgb.XGBRFRegressor(**SMALL).fit(X_WITH_NAN, Y),
    "forest classifier": lambda: xgb.XGBRFClassifier(**SMALL).fit(X_WITH_NAN, CLASSES),
    "binary": lambda: xgb.XGBClassifier(**SMALL).fit(X_WITH_NAN, BINARY),
    "logitraw": lambda: xgb.XGBClassifier(**SMALL, objective="binary:logitraw").fit(X_WITH_NAN, BINARY),
    "hinge": lambda: xgb.XGBClassifier(**SMALL, objective="binary:hinge").fit(X_WITH_NAN, BINARY),
    "classes": lambda: xgb.XGBClassifier(**SMALL).fit(X_WITH_NAN, CLASSES),
    "softmax": lambda: xgb.XGBClassifier(**SMALL, objective="multi:softmax").fit(X_WITH_NAN, CLASSES),
    "two-class softprob": lambda: xgb.XGBClassifier(**SMALL, objective="multi:softprob", num_class=2).fit(
        X_WITH_NAN, BINARY
    ),
    "multi-label": lambda: xgb.XGBClassifier(**SMALL).fit(X_WITH_NAN, LABELS),
    "categories": lambda: xgb.XGBClassifier(**SMALL, **CATEGORIES).fit(X_WITH_NAN, BINARY),
}


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_estimators(kind):
    estimator = ESTIMATORS[kind]()
    model, rows = Imported(estimator), awkward_rows(estimator)
    assert_same_bits(model.predict_raw(rows), estimator.predict(rows, output_margin=True))
    assert_same_outputs(model.predict(rows), estimator.predict(rows))
    if hasattr(estimator, "predict_proba"):
        assert_same_outputs(model.predict_proba(rows), estimator.predict_proba(rows))


@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson"])
def test_the_base_score_has_the_bits_that_xgboost_gives_it(objective):
    booster = train({"objective": objective, "gamma": 1e9}, BINARY, 1)
    matrix = xgb.DMatrix(X[:1])
    for score in np.random.default_rng(0).random(150, np.float32) ** 3:

        def edit(learner, score=score):
            learner["learner_model_param"]["base_score"] = f"[{score:.8E}]"
            first_tree(learner)["split_conditions"] = [0.0]

        changed = edited(booster, edit)
        assert_same_bits(import_forest(changed).reduction.start, changed.predict(matrix, output_margin=True))


@pytest.mark.parametrize("threshold", [-np.inf, np.inf, -3.4028235e38, 0.0, 1e-45, 7.038531e-26])
@pytest.mark.parametrize("default_left", [0, 1])
def test_extreme_thresholds(threshold, default_left, tmp_path):
    def edit(learner):
        first_tree(learner)["split_conditions"][0] = threshold
        first_tree(learner)["default_left"][0] = default_left

    booster = edited(train({"max_depth": 1}, Y, 1), edit)
    (tmp_path / "model.json").write_bytes(booster.save_raw("json"))
    rows = awkward_rows(booster, np.float32)
    for source in (booster, tmp_path / "model.json"):
        assert_same_bits(Imported(source).predict(rows), booster.inplace_predict(rows))


def test_a_decimal_is_rounded_once():
    bits = to_float32(np.array([7.038531e-26, -7.038531e-26, 1 + 2**-24 + 2**-30, 2.0**24 + 1])).view(
        np.uint32
    )
    assert bits.tolist() == [0x15AE43FD, 0x95AE43FD, 0x3F800001, 0x4B800000]
    assert np.float32(7.038531e-26).view(np.uint32) != bits[0]


def test_missing_restores_the_value_that_a_file_lost(tmp_path):
    rows = np.nan_to_num(X_WITH_NAN, nan=-999.9)
    estimator = xgb.XGBRegressor(**SMALL, missing=-999.9).fit(rows, Y)
    estimator.save_model(path := tmp_path / "model.json")
    assert_same_bits(Imported(path, missing=-999.9).predict(rows), estimator.predict(rows))
    assert not np.array_equal(Imported(path).predict(rows), estimator.predict(rows))


class TestEarlyStopping:
    @pytest.fixture
    def stopped(self):
        estimator = xgb.XGBClassifier(n_estimators=50, learning_rate=1, early_stopping_rounds=3, n_jobs=1)
        estimator.fit(X[:200], CLASSES[:200], eval_set=[(X[200:], CLASSES[200:])], verbose=False)
        assert estimator.best_iteration + 1 < estimator.get_booster().num_boosted_rounds()
        return estimator

    def test_an_estimator_uses_the_best_round_and_a_booster_all(self, stopped):
        booster = stopped.get_booster()
        best = stopped.predict(X, output_margin=True)
        every = booster.predict(xgb.DMatrix(X), output_margin=True)
        assert_same_bits(Imported(stopped).predict_raw(X), best)
        assert_same_bits(Imported(booster).predict_raw(X), every)
        assert_same_bits(Imported(stopped, rounds="all").predict_raw(X), every)
        assert_same_bits(Imported(booster, rounds="best").predict_raw(X), best)

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("suffix", ["json", "ubj"])
    def test_a_file_predicts_what_the_object_that_saved_it_does(self, stopped, suffix, tmp_path):
        stopped.save_model(path := tmp_path / f"model.{suffix}")
        assert_same_bits(Imported(path).predict_raw(X), stopped.predict(X, output_margin=True))
        parameters = {"objective": "multi:softprob", "num_class": 3, "nthread": 1}
        trained_on = xgb.train(parameters, xgb.DMatrix(X, CLASSES), 5, xgb_model=stopped.get_booster())
        for booster in (stopped.get_booster(), trained_on):
            assert booster.best_iteration == stopped.best_iteration
            booster.save_model(path)
            assert_same_bits(
                Imported(path).predict_raw(X), booster.predict(xgb.DMatrix(X), output_margin=True)
            )
            assert_same_bits(Imported(path, rounds="best").predict_raw(X), Imported(stopped).predict_raw(X))

    def test_more_rounds_than_the_model_has_are_refused(self, stopped):
        with pytest.raises(OptionError, match="rounds=51 is more than the model's"):
            import_forest(stopped, rounds=51)


def test_a_file_with_a_byte_order_mark(tmp_path):
    booster = train({}, Y)
    (tmp_path / "model.json").write_text(booster.save_raw("json").decode(), encoding="utf-8-sig")
    assert_same_bits(Imported(tmp_path / "model.json").predict(X), booster.inplace_predict(X))


@pytest.mark.parametrize("values", [[b"a", b"b", b"c"], ["né1", "x", "y"], ["(0, 1]", "(1, 2]", "(2, 3]"]])
def test_names_that_some_releases_garble_are_whole_or_forgotten(values):
    frame = pd.DataFrame({"word": pd.Categorical.from_codes(CLASSES, values)})
    estimator = xgb.XGBRegressor(**SMALL, enable_categorical=True).fit(frame, CLASSES)
    listed = import_forest(estimator).encoding.categories
    if listed or values[0] == "(0, 1]":
        assert listed[0].values == tuple(map(category_of, values))
    expected = estimator.predict(CLASSES[:, None], validate_features=False)
    assert_same_bits(qw.compile(estimator, categories={"word": values}).predict(frame), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: xgb.XGBRegressor(booster="gblinear", n_estimators=2, n_jobs=1).fit(X, Y),
            "'gblinear' is not",
        ),
        (xgb.XGBClassifier, "XGBClassifier is not fitted"),
        (xgb.Booster, "may not be fitted"),
        (lambda: train({}, Y, 0), "no trees|not be fitted"),
        (lambda: xgb.DMatrix(X), "DMatrix is not a model"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ModelError, match=message):
        import_forest(make())
