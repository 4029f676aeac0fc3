import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import ModelError
from quickwood.importers import import_forest
from quickwood.importers.libraries import source_of_file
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
    awkward_rows,
    frame_of,
)

QUIET = {"num_leaves": 8, "min_child_samples": 5, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
SMALL = {"n_estimators": 4, **QUIET}
BAGGED = {"subsample": 0.6, "subsample_freq": 1}


def train(parameters, target, n_rounds=4, rows=X_WITH_NAN, init_model=None, **dataset):
    return lgb.train(
        QUIET | parameters, lgb.Dataset(rows, target, **dataset), n_rounds, init_model=init_model
    )


def squared_error(predictions, data):
    return predictions - data.get_label(), np.ones(len(predictions))


def assert_agrees(booster, tmp_path):
    booster.save_model(tmp_path / "model.txt")
    for dtype in (np.float32, np.float64):
        rows = awkward_rows(booster, dtype)
        for source in (booster, tmp_path / "model.txt"):
            model = Imported(source)
            raw = booster.predict(rows, raw_score=True) / model.forest.reduction.divisor
            assert_same_bits(model.predict_raw(rows), raw)
            assert_same_outputs(model.predict(rows), booster.predict(rows))
            assert_same_bits(model.apply(rows), booster.predict(rows, pred_leaf=True))


@pytest.mark.parametrize(
    ("objective", "target", "parameters"),
    [
        *[(name, Y, {}) for name in ("regression", "regression_l1", "huber", "fair", "quantile", "mape")],
        *[(name, Y, {"reg_sqrt": True}) for name in ("regression", "regression_l1", "huber", "quantile")],
        *[(name, POSITIVE, {}) for name in ("poisson", "gamma", "tweedie")],
        *[(name, BINARY, {}) for name in ("binary", "cross_entropy", "cross_entropy_lambda")],
        ("binary", BINARY, {"sigmoid": 0.123456789}),
        ("multiclass", CLASSES, {"num_class": 3}),
        ("multiclassova", CLASSES, {"num_class": 3, "sigmoid": 2.5}),
        (squared_error, Y, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_objectives(objective, target, parameters, tmp_path):
    assert_agrees(train({"objective": objective, **parameters}, target), tmp_path)


BOOSTERS = {
    "lambdarank": lambda: train({"objective": "lambdarank"}, CLASSES, group=[20] * 20),
    "rank_xendcg": lambda: train({"objective": "rank_xendcg"}, CLASSES, group=[20] * 20),
    "rf": lambda: train({"boosting": "rf", "objective": "binary", **BAGGED}, BINARY, 3),
    "rf classes": lambda: train(
        {"boosting": "rf", "objective": "multiclass", "num_class": 3, **BAGGED}, CLASSES
    ),
    "dart": lambda: train({"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}, Y, 8),
    "nothing missing": lambda: train({}, Y, rows=X),
    "missing not used": lambda: train({"use_missing": False}, Y),
    "zero as missing": lambda: train({"zero_as_missing": True}, Y),
    "two missing rules": lambda: train({"zero_as_missing": True}, Y, init_model=train({}, Y)),
    "categories": lambda: train({}, Y, 8, categorical_feature=[3, 4]),
    "large categories": lambda: train({}, Y, rows=X * [1, 1, 1, 11, 40], categorical_feature=[3, 4]),
    "single leaf": lambda: train({"min_gain_to_split": 1e9}, Y),
    "an absent class": lambda: train({"objective": "multiclass", "num_class": 4}, CLASSES),
    "linear": lambda: train({"linear_tree": True}, Y, categorical_feature=[3]),
    "linear single leaf": lambda: train({"linear_tree": True, "min_gain_to_split": 1e9}, Y),
    "plain then linear": lambda: train({"linear_tree": True}, Y, init_model=train({}, Y)),
}


@pytest.mark.parametrize("kind", BOOSTERS)
def test_kinds_of_booster(kind, tmp_path):
    booster = BOOSTERS[kind]()
    assert_agrees(booster, tmp_path)
    assert_cover_adds_up(import_forest(booster))


def test_cover_counts_rows():
    assert_cover_adds_up(import_forest(train({"objective": "binary"}, BINARY)), len(X))


ESTIMATORS = {
    "regressor": lambda: lgb.LGBMRegressor(**SMALL).fit(X_WITH_NAN, Y),
    "ranker": lambda: lgb.LGBMRanker(**SMALL).fit(X_WITH_NAN, CLASSES, group=[20] * 20),
    "binary": lambda: lgb.LGBMClassifier(**SMALL).fit(X_WITH_NAN, Y > 0),
    "words": lambda: lgb.LGBMClassifier(**SMALL).fit(X_WITH_NAN, WORDS),
    "one against all": lambda: lgb.LGBMClassifier(**SMALL, objective="ovr").fit(X_WITH_NAN, CLASSES * 5),
    "rf": lambda: lgb.LGBMClassifier(**SMALL, **BAGGED, boosting_type="rf").fit(X_WITH_NAN, WORDS),
    "tied": lambda: lgb.LGBMClassifier(**SMALL, min_split_gain=1e9).fit(X, np.arange(len(X)) % 2),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_estimators(kind):
    estimator = ESTIMATORS[kind]()
    model, rows = Imported(estimator), awkward_rows(estimator)
    assert_same_outputs(model.predict(rows), estimator.predict(rows))
    if hasattr(estimator, "predict_proba"):
        assert_same_outputs(model.predict_proba(rows), estimator.predict_proba(rows))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:Cannot compute class")
def test_a_classifier_with_its_own_objective_predicts_raw_scores():
    estimator = lgb.LGBMClassifier(**SMALL, objective=lambda y, raw: (raw - y, y * 0 + 1)).fit(X, BINARY)
    assert_same_bits(Imported(estimator).predict(X), estimator.predict(X))
    assert import_forest(estimator).link.labels is None


@pytest.mark.parametrize("parameters", [{}, {"boosting": "rf", **BAGGED}])
def test_a_number_of_rounds(parameters):
    booster = train({"objective": "multiclass", "num_class": 3, **parameters}, CLASSES)
    assert_same_outputs(Imported(booster, rounds=3).predict(X), booster.predict(X, num_iteration=3))


def test_a_booster_and_its_file_stop_at_its_best_round(tmp_path):
    booster = lgb.train(
        QUIET | {"learning_rate": 1, "early_stopping_round": 3},
        lgb.Dataset(X[:200], Y[:200]),
        valid_sets=[lgb.Dataset(X[200:], Y[200:])],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    assert_same_bits(Imported(booster).predict(X), booster.predict(X))
    assert_same_bits(Imported(booster, rounds="all").predict(X), booster.predict(X, num_iteration=-1))
    booster.update()
    booster.save_model(tmp_path / "model.txt")
    for source in (booster, tmp_path / "model.txt"):
        assert_same_bits(Imported(source).predict(X), booster.predict(X))


@pytest.mark.parametrize(
    "values",
    [
        pd.cut([0.1, 0.5, 0.9], 3).categories,
        pd.date_range("2020", periods=3, tz="CET"),
        pd.period_range("2020", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "D"),
        pd.Index([(1, "a"), (1, "b"), (2, "a")], tupleize_cols=False),
        [b"a", b"b", b"c"],
        [0.5, 1.5, np.inf],
        [1, "a", 2.5],
        [False, True],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_categories_of_any_type(values):
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(CLASSES % len(values), values), "age": X[:, 0]})
    # Otherwise LightGBM saves the booster and loads it again, which it cannot do with most of these.
    booster = lgb.train(QUIET, lgb.Dataset(frame, Y), 3, keep_training_booster=True)
    assert_same_bits(qw.compile(booster).predict(frame), booster.predict(frame))


def test_categories_that_cannot_be_spelled_are_refused_by_column():
    frame = frame_of(X).assign(grade=pd.Categorical.from_codes(CLASSES, [frozenset([at]) for at in range(3)]))
    booster = lgb.train(QUIET, lgb.Dataset(frame, Y), 3, keep_training_booster=True)
    with pytest.raises(
        ModelError, match=r"column 'grade' has the category frozenset.*train with text or numbers"
    ):
        import_forest(booster)


@pytest.mark.parametrize("line_end", ["\r\n", "\r", "\r\r\n", "  \n", " \r\n", " \r"], ids=repr)
def test_a_file_with_other_line_ends_and_a_byte_order_mark(tmp_path, line_end):
    booster = train({"objective": "binary"}, BINARY, rows=frame_of(X_WITH_NAN).rename(columns={"age": "âge"}))
    (tmp_path / "model.txt").write_bytes(
        booster.model_to_string().replace("\n", line_end).encode("utf-8-sig")
    )
    model = Imported(tmp_path / "model.txt")
    assert_same_bits(model.predict_raw(X), booster.predict(X, raw_score=True))
    assert model.forest.encoding.names == ("âge", "body_mass", "dose", "colour", "grade")
    assert sorted(model.forest.encoding.categories) == [3, 4]


@pytest.mark.parametrize("line_end", ["\n", "\r", "  \n"], ids=repr)
@pytest.mark.parametrize("is_linear", [False, True])
def test_lightgbm_itself_is_given_such_a_file_to_compare_with(tmp_path, line_end, is_linear):
    booster, path = train({"objective": "binary", "linear_tree": is_linear}, BINARY), tmp_path / "model.txt"
    path.write_bytes(booster.model_to_string().replace("\n", line_end).encode())
    source = source_of_file(path, import_forest(path), rounds=None, threads=1)
    assert_same_bits(source.raw_scores(X), booster.predict(X, raw_score=True))


def test_default_names_are_no_names():
    assert import_forest(train({}, Y)).encoding.names is None


class TestTyingCategoriesToColumns:
    @staticmethod
    def tied(frame, **dataset):
        encoding = import_forest(train({}, Y, rows=frame, **dataset)).encoding
        assert not (encoding.categories and encoding.positional_categories)
        return {encoding.names[column]: list(known.values) for column, known in encoding.categories.items()}

    def test_category_columns(self):
        assert self.tied(frame_of(X_WITH_NAN)) == {"colour": COLOURS, "grade": [10, 20, 30]}

    def test_an_ordered_column_that_is_split_as_a_number(self):
        frame = frame_of(X)
        frame["grade"] = frame["grade"].cat.as_ordered()
        assert self.tied(frame) == {"colour": COLOURS, "grade": [10, 20, 30]}

    def test_a_constant_category_column(self):
        frame = frame_of(X).assign(age=pd.Categorical(["one"] * len(X)))
        assert self.tied(frame) == {"age": ["one"], "colour": COLOURS, "grade": [10, 20, 30]}
        assert self.tied(frame.assign(dose=1.0)) == {}  # Either constant column may be the category.

    @pytest.mark.parametrize("sizes", [[1, 2, 3, 4, 5], list("abcde")])
    def test_an_ordered_column_beside_declared_integers(self, sizes):
        size = pd.Categorical.from_codes(X[:, 3].astype(int) % 4, sizes, ordered=True)
        frame = pd.DataFrame({"size": size, "shop": X[:, 4].astype(int)})
        assert self.tied(frame, categorical_feature=["shop"]) == {}
        booster = train({}, Y, rows=frame, categorical_feature=["shop"])
        assert_same_bits(qw.compile(booster).predict(frame), booster.predict(frame))

    @pytest.mark.parametrize("seed", range(60))
    def test_a_list_never_goes_to_another_column(self, seed):
        rng, frame = np.random.default_rng(seed), pd.DataFrame({"age": X[:, 0]})
        for name in "abc":
            n_used = rng.integers(1, 5)
            frame[name] = codes = rng.integers(n_used, size=len(X))
            if rng.random() < 0.6:
                values = np.arange(n_used + rng.integers(3)) + 1
                frame[name] = pd.Categorical.from_codes(codes, values, ordered=rng.random() < 0.5)
        truth = {name: list(frame[name].cat.categories) for name in frame.select_dtypes("category")}
        declared = [name for name in "abc" if rng.random() < 0.5]
        assert self.tied(frame, categorical_feature=declared) in (truth, {})

    def test_integers_that_were_declared_categorical(self):
        frame = frame_of(X).assign(grade=X[:, 4].astype(int) * 10)
        assert self.tied(frame, categorical_feature=["colour", "grade"]) == {"colour": COLOURS}

    def test_integers_declared_in_place_of_a_category_column(self):
        frame = frame_of(X).assign(grade=X[:, 4].astype(int))
        assert self.tied(frame, categorical_feature=["grade"]) == {}

    def test_a_category_that_training_never_saw(self):
        frame = frame_of(X)
        frame["colour"] = frame["colour"].cat.add_categories("mauve")
        assert self.tied(frame) == {"colour": [*COLOURS, "mauve"], "grade": [10, 20, 30]}

    def test_a_doubt_leaves_the_lists_positional(self):
        frame = frame_of(X).assign(grade=X[:, 4].astype(int))
        encoding = import_forest(train({}, Y, rows=frame, categorical_feature=["colour", "grade"])).encoding
        assert not encoding.categories
        assert_array_equal([known.values for known in encoding.positional_categories], [COLOURS])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lgb.LGBMRegressor, "LGBMRegressor is not fitted"),
        (lgb.CVBooster, "CVBooster is not a model"),
        (lambda: lgb.Booster(QUIET, lgb.Dataset(X, Y)), "no trees"),
        (lambda: lgb.LGBMClassifier(**SMALL, pred_early_stop=True).fit(X, BINARY), "pred_early_stop"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ModelError, match=message):
        import_forest(make())
