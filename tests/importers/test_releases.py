"""An object of a release later than any tested is compared with the forest that was read from it."""

import pickle
import sys
from dataclasses import replace
from importlib import import_module

import catboost
import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quickwood as qw
from quickwood.errors import ModelError
from quickwood.importers import import_forest, releases
from quickwood.importers.sklearn import members
from tests.importers.agreement import BINARY, CLASSES, POSITIVE, WORDS, X_WITH_NAN, X, Y, frame_of
from tests.importers.sklearn_columns import COLUMNS, fitted, frame_with

FRAME = frame_of(X_WITH_NAN)
CODES = frame_of(X).assign(colour=X[:, 3].astype(int), grade=WORDS)
XGBOOST = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 4, "num_leaves": 8, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
CATBOOST = {"iterations": 4, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
FEW = {"n_estimators": 4, "random_state": 0}
HAS_CATEGORIES = "categorical_features" in tree.DecisionTreeRegressor().get_params()


def ydf_model(learner="GradientBoostedTreesLearner"):
    ydf = pytest.importorskip("ydf")
    ydf.verbose(0)
    table = FRAME.astype({"colour": object}).assign(grade=X[:, 4].astype(int), flag=X[:, 0] > 0, label=WORDS)
    table = table.assign(code=np.digitize(Y + X[:, 0], [-2, 0, 1, 2]) * 3 % 5)
    kind = ydf.Semantic.CATEGORICAL
    features = [ydf.Column("grade", kind), ydf.Column("code", kind, is_already_integerized=True)]
    settings = {"features": features, "include_all_columns": True, "num_trees": 4, "num_threads": 1}
    return getattr(ydf, learner)(label="label", **settings).train(table)


def stopped_early():
    estimator = xgb.XGBRegressor(**XGBOOST | {"n_estimators": 20}, early_stopping_rounds=3)
    return estimator.fit(X, Y, eval_set=[(X, Y[::-1])], verbose=False)


def wide(estimator):
    rows = sparse.hstack([sparse.csr_matrix((len(X), 2**17)), sparse.csr_matrix(X)], format="csr")
    return estimator.fit(rows, Y)


# One for each library, with numbers, gaps and categories.
ORDINARY = {
    "sklearn": lambda: ensemble.HistGradientBoostingClassifier(max_iter=4).fit(FRAME, WORDS),
    "xgboost": lambda: xgb.XGBClassifier(**XGBOOST, enable_categorical=True).fit(FRAME, CLASSES),
    "lightgbm": lambda: lgb.LGBMClassifier(**LIGHTGBM).fit(FRAME, WORDS),
    "catboost": lambda: catboost.CatBoostRegressor(**CATBOOST, one_hot_max_size=8, cat_features=[3, 4]).fit(
        CODES, Y
    ),
    "ydf": ydf_model,
}
BOOSTED = ORDINARY | {
    "gradient boosting": lambda: ensemble.GradientBoostingClassifier(**FEW).fit(X, WORDS),
    "Poisson": lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4).fit(X, POSITIVE),
    "AdaBoost vote": lambda: ensemble.AdaBoostClassifier(**FEW).fit(X, WORDS),
    "AdaBoost median": lambda: ensemble.AdaBoostRegressor(**FEW).fit(X, Y),
    "XGBoost stopped early": stopped_early,
    "XGBoost Booster": lambda: stopped_early().get_booster(),
    "XGBoost with missing": lambda: xgb.XGBRegressor(**XGBOOST, missing=0).fit(X, Y),
    "LightGBM Booster": lambda: lgb.LGBMRegressor(**LIGHTGBM, linear_tree=True).fit(X_WITH_NAN, Y).booster_,
    "CatBoost statistics": lambda: catboost.CatBoostClassifier(**CATBOOST, cat_features=[3, 4]).fit(
        CODES, BINARY
    ),
}
OTHERS = {
    "one leaf": lambda: tree.DecisionTreeRegressor().fit(X, 0 * Y),
    "two targets": lambda: ensemble.RandomForestClassifier(**FEW, n_jobs=2).fit(X, np.c_[BINARY, CLASSES]),
    "bagging": lambda: ensemble.BaggingClassifier(**FEW, max_features=3).fit(X_WITH_NAN, WORDS),
    "isolation": lambda: ensemble.IsolationForest(**FEW, contamination=0.1).fit(X),
    "wide tree": lambda: wide(tree.DecisionTreeRegressor(max_depth=3)),
    "wide XGBoost": lambda: wide(xgb.XGBRegressor(**XGBOOST | {"n_estimators": 1})),
    "YDF forest": lambda: ydf_model("RandomForestLearner"),
}


@pytest.fixture
def untested(monkeypatch):
    monkeypatch.setattr(releases, "NEWEST_TESTED", dict.fromkeys(releases.NEWEST_TESTED, (0, 0)))


@pytest.fixture
def comparisons(untested, monkeypatch):
    """The number of rows in each batch that a library answered."""
    counts, answer = [], releases._their_answers

    def counting(source, rows):
        answers = answer(source, rows)
        counts.append(rows.shape[0])
        return answers

    monkeypatch.setattr(releases, "_their_answers", counting)
    return counts


@pytest.mark.parametrize("name", BOOSTED | OTHERS)
def test_a_model_that_was_read_rightly_passes(name, comparisons):
    model = (BOOSTED | OTHERS)[name]()
    for options in [{}, {"rounds": "all", "missing": 0.5}, *[{"rounds": np.int64(2)}] * (name in BOOSTED)]:
        comparisons.clear()
        import_forest(model, **options)
        assert sum(comparisons) >= 16


@pytest.mark.parametrize("name", COLUMNS)
def test_categories_reach_the_estimator_in_their_own_type(name, comparisons):
    import_forest(fitted(frame_with(COLUMNS[name])))
    assert sum(comparisons) > 500


@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm"])
def test_the_object_is_left_as_it_was(library, untested):
    model = ORDINARY[library]()
    before = pickle.dumps(model)
    import_forest(model, rounds=2, missing=0.5)
    assert pickle.dumps(model) == before


def in_trees(field, change):
    return lambda forest: replace(forest, trees=replace(forest.trees, **{field: change(forest.trees)}))


FAULTS = {
    "threshold": in_trees("threshold", lambda it: np.nextafter(it.threshold.astype(np.float32), -np.inf)),
    "missing": in_trees("missing_left", lambda it: ~it.missing_left & ~it.is_leaf),
    "category": in_trees("sets", lambda it: replace(it.sets, members=it.sets.members // 2)),
    "link": lambda forest: replace(forest, link=replace(forest.link, scale=1.01)),
}


def plant(monkeypatch, library, fault):
    importer = import_module(f"quickwood.importers.{library}")
    sound = importer.read_object
    monkeypatch.setattr(importer, "read_object", lambda *arguments: FAULTS[fault](sound(*arguments)))


@pytest.mark.parametrize("library", ORDINARY)
def test_each_planted_fault_is_refused(library, untested):
    model = ORDINARY[library]()
    for fault in FAULTS:
        with pytest.MonkeyPatch.context() as patch:
            plant(patch, library, fault)
            with pytest.raises(ModelError, match=r"newer than any release.*, not .*row.*Upgrade quickwood"):
                import_forest(model)


def test_a_stored_pipeline_is_compared_too(untested, monkeypatch, tmp_path):
    joblib.dump(make_pipeline(StandardScaler(), tree.DecisionTreeRegressor()).fit(X, Y), tmp_path / "model")
    plant(monkeypatch, "sklearn", "threshold")
    with pytest.raises(ModelError, match="this DecisionTreeRegressor was compared"):
        qw.compile(tmp_path / "model", trust_pickle=True)


@pytest.mark.skipif(not HAS_CATEGORIES, reason="trees take categories from scikit-learn 1.10")
@pytest.mark.parametrize("words", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        tree.DecisionTreeClassifier,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
        lambda **options: ensemble.BaggingClassifier(tree.DecisionTreeClassifier(**options), random_state=0),
        lambda **options: ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(**options), random_state=0),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_category_splits_that_go_unread_are_refused(make, words, untested, monkeypatch):
    rows = pd.DataFrame({"kind": frame_of(X)["colour"] if words else X[:, 3] * 1000, "age": X[:, 0]})
    estimator = make(categorical_features=[0], random_state=0).fit(rows, np.isin(X[:, 3], [0, 1, 4, 6, 7]))
    import_forest(estimator)
    monkeypatch.setattr(members, "read_category_splits", lambda *_, **__: None)
    with pytest.raises(ModelError, match="newer than any release"):
        import_forest(estimator)


def test_an_object_that_cannot_be_run_is_refused(untested, monkeypatch):
    estimator = lgb.LGBMRegressor(**LIGHTGBM).fit(X, Y)
    monkeypatch.setattr(lgb.Booster, "predict", lambda self: None)
    with pytest.raises(
        ModelError, match=r"cannot be compared \(TypeError.*train with LightGBM 0.0 or earlier"
    ):
        import_forest(estimator)


@pytest.mark.parametrize(
    ("version", "is_later"), [("4.7.9", False), ("4.6.0", False), ("4.10.dev0", True), ("5.0.0rc1", True)]
)
def test_only_a_later_release_is_compared(version, is_later, monkeypatch):
    monkeypatch.setitem(releases.NEWEST_TESTED, "lightgbm", (4, 7))
    monkeypatch.setattr(lgb, "__version__", version)
    assert releases.is_untested("lightgbm") == is_later


def test_a_pickle_of_a_release_that_is_neither_installed_nor_tested_is_refused(tmp_path):
    estimator = tree.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    for version in ("1.4.2", "9.1.0"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sklearn.base.__version__", version)
            joblib.dump(estimator, tmp_path / version)
    with pytest.warns(UserWarning, match="from version 1.4.2"):
        assert import_forest(tmp_path / "1.4.2", trust_pickle=True).n_trees == 1
    with pytest.raises(ModelError, match=r"newer than the one installed.*install scikit-learn 9.1.0"):
        import_forest(tmp_path / "9.1.0", trust_pickle=True)


class TestAFileOfALaterXGBoost:
    @pytest.fixture
    def path(self, untested, tmp_path):
        ORDINARY["xgboost"]().save_model(path := tmp_path / "model.json")
        return path

    def test_it_is_compared_with_the_installed_release(self, path, monkeypatch):
        assert import_forest(path, rounds=2).n_trees == 6
        plant(monkeypatch, "xgboost", "link")
        with pytest.raises(ModelError, match=r"model\.json: .*this Booster was compared"):
            import_forest(path)

    def test_it_is_refused_beside_an_earlier_release_or_none(self, path, monkeypatch):
        way_out = f"install XGBoost {xgb.__version__} so that the two can be compared"
        monkeypatch.setattr(xgb, "__version__", "2.1.4")
        with pytest.raises(ModelError, match=way_out):
            import_forest(path)
        monkeypatch.setitem(sys.modules, "xgboost", None)
        with pytest.raises(ModelError, match=way_out):
            import_forest(path)
