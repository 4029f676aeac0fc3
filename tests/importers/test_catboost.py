import pickle
import random

import catboost as cb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import quickwood as qw
from quickwood.errors import InputError, ModelError
from quickwood.forest.city_hash import category_hash
from quickwood.importers import import_forest
from tests.importers.agreement import (
    BINARY,
    CLASSES,
    ENGINES,
    POSITIVE,
    WORDS,
    X_WITH_NAN,
    Imported,
    X,
    Y,
    assert_cover_adds_up,
    assert_same_bits,
    awkward_rows,
)
from tests.importers.catboost_tables import CATEGORIES, MIXED, SMALL, TABLE, UNSEEN
from tests.importers.mutations import N_MUTATIONS, mutate_bytes, mutate_json
from tests.importers.recorded import Recorded

RECORDED = Recorded("catboost")
TWO_TARGETS = np.column_stack([Y, X[:, 0]])


def files_of(estimator, folder):
    for kind in ("cbm", "json"):
        estimator.save_model(folder / f"model.{kind}", format=kind)
    return [folder / "model.cbm", folder / "model.json"]


def raw_of(estimator, rows, **options):
    return estimator.predict(rows, prediction_type="RawFormulaVal", **options)


def assert_agrees(estimator, rows, folder, **options):
    binary, text = files_of(estimator, folder)
    for source in (estimator, binary, text):
        model = qw.compile(source, threads=1, **options)
        assert_same_bits(model.predict_raw(rows), raw_of(estimator, rows))
        assert_close(model.predict(rows), estimator.predict(rows))
        if hasattr(estimator, "predict_proba"):
            assert_close(model.predict_proba(rows), estimator.predict_proba(rows))
    leaves = qw.compile(estimator, **options).apply(rows)
    assert_array_equal(leaves, estimator.calc_leaf_indexes(rows))


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":  # CatBoost's `exp` is a fast one.
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)
    else:
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_numbers_on_and_beside_borders(policy, nan_mode, tmp_path):
    estimator = cb.CatBoostRegressor(**SMALL, grow_policy=policy, nan_mode=nan_mode).fit(X_WITH_NAN, Y)
    for dtype in (np.float32, np.float64):
        rows = awkward_rows(estimator, dtype)
        assert_same_bits(Imported(estimator).predict_raw(rows), estimator.predict(rows))
    assert_agrees(estimator, rows, tmp_path)
    assert_cover_adds_up(import_forest(estimator), len(X))
    assert_cover_adds_up(import_forest(tmp_path / "model.json"), len(X))


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        ("Poisson", POSITIVE),
        ("Tweedie:variance_power=1.5", POSITIVE),
        ("RMSEWithUncertainty", Y),
        ("MultiRMSE", TWO_TARGETS),
        ("MultiQuantile:alpha=0.1,0.9", Y),
        ("Cox", Y),
    ],
)
def test_regression_losses(loss, target, tmp_path):
    assert_agrees(cb.CatBoostRegressor(**SMALL, loss_function=loss).fit(X, target), X_WITH_NAN, tmp_path)


@pytest.mark.parametrize(
    ("parameters", "target"),
    [
        ({}, BINARY),
        ({}, BINARY > 0),
        ({}, BINARY * 2.5),
        ({}, np.array(["no", "yes"])[BINARY]),
        ({}, WORDS),
        ({"loss_function": "CrossEntropy"}, 1 / (1 + np.exp(-Y))),
        ({"loss_function": "Focal:focal_alpha=0.5;focal_gamma=2"}, BINARY),
        ({"target_border": 0.3, "loss_function": "Logloss"}, Y),
        ({"loss_function": "MultiClass"}, BINARY),
        ({"loss_function": "MultiClassOneVsAll"}, CLASSES * 7),
        ({"loss_function": "MultiClass", "classes_count": 6}, CLASSES * 2),
        ({"class_names": ["middle", "absent", "low", "high"]}, WORDS),
        ({"loss_function": "MultiLogloss"}, TWO_TARGETS > 0),
        ({"grow_policy": "Depthwise"}, CLASSES),
    ],
)
def test_classifiers(parameters, target, tmp_path):
    assert_agrees(cb.CatBoostClassifier(**SMALL, **parameters).fit(X, target), X_WITH_NAN, tmp_path)


def test_a_stored_probability_threshold_moves_labels(tmp_path):
    estimator = cb.CatBoostClassifier(**SMALL).fit(X, BINARY)
    usual = estimator.predict(X)
    estimator.set_probability_threshold(0.6)
    assert (usual != estimator.predict(X)).any()
    assert_agrees(estimator, X, tmp_path)


def test_the_generic_class_predicts_raw_scores():
    for loss, target in (("Logloss", BINARY), ("Poisson", POSITIVE), ("MultiClass", CLASSES)):
        booster = cb.CatBoost(SMALL | {"loss_function": loss}).fit(X, target)
        model = pickle.loads(pickle.dumps(qw.compile(booster)))
        assert_same_bits(model.predict(X), booster.predict(X))
    assert_close(model.predict_proba(X), booster.predict(X, prediction_type="Probability"))


def test_rankers_sums_and_scales(tmp_path):
    ranker = cb.CatBoostRanker(**SMALL).fit(X, CLASSES, group_id=np.arange(len(X)) // 20)
    assert_same_bits(qw.compile(ranker).predict(X), ranker.predict(X))
    parts = [cb.CatBoostRegressor(**SMALL | {"depth": depth}).fit(X, Y) for depth in (0, 2, 5)]
    summed = cb.sum_models(parts, [0.2, 0.5, 0.3])
    summed.set_scale_and_bias(1.7, [-0.3])
    assert_agrees(summed, X_WITH_NAN, tmp_path)


def test_rounds(tmp_path):
    estimator = cb.CatBoostRegressor(**SMALL | {"iterations": 30, "learning_rate": 1})
    estimator.fit(X[:100], Y[:100], eval_set=(X[100:], Y[100:]), use_best_model=False)
    n_best = estimator.best_iteration_ + 1
    assert n_best < 30
    for rounds, n_trees in ((None, 30), ("all", 30), ("best", n_best), (2, 2)):
        assert_same_bits(
            Imported(estimator, rounds=rounds).predict(X), estimator.predict(X, ntree_end=n_trees)
        )
    for path in files_of(estimator, tmp_path):
        assert_same_bits(Imported(path).predict(X), estimator.predict(X))


class OwnLoss:
    def calc_ders_range(self, approxes, targets, weights):
        return [(targets[row] - approxes[row], -1.0) for row in range(len(targets))]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "metric", "target"),
    [
        (cb.CatBoostClassifier, "Logloss", np.array(["no", "yes"])[BINARY]),
        (cb.CatBoostClassifier, "Logloss", BINARY + 1),
        (cb.CatBoostRegressor, "RMSE", BINARY),
    ],
)
def test_a_loss_of_the_users_own(kind, metric, target, tmp_path):
    assert_agrees(kind(**SMALL, loss_function=OwnLoss(), eval_metric=metric).fit(X, target), X, tmp_path)


@pytest.mark.parametrize(("release", "file"), RECORDED.files_with("labels"))
def test_an_early_release_keeps_its_class_names(release, file, tmp_path):
    recorded, name = RECORDED[release], file.partition(".")[0]
    model = qw.compile(RECORDED.extract(release, file, tmp_path))
    assert_same_bits(model.predict_raw(recorded["rows"]), recorded[f"{name}.raw"])
    assert model.predict(recorded["rows"]).tolist() == recorded[f"{name}.labels"].tolist()


def test_an_absent_sparse_entry_is_zero():
    estimator = cb.CatBoostRegressor(**SMALL).fit(X, Y)
    assert_same_bits(qw.compile(estimator).predict(sparse.csr_matrix(X)), estimator.predict(X))


def test_text_of_every_length_has_catboosts_hash():
    rng = random.Random(0)
    texts = ["".join(rng.choices("abé0 ", k=length)) for length in [*range(140), 191, 192, 193, 1000]]
    rows = np.array(texts * 2, object)[:, None]
    estimator = cb.CatBoostRegressor(**SMALL | {"iterations": 1}, one_hot_max_size=1, cat_features=[0])
    estimator.fit(rows, np.tile(np.arange(len(texts)), 2))
    (table,) = import_forest(estimator).encoding.lookups
    found = table.values_for(np.array([[category_hash(text.encode())] for text in [*texts, "unseen"]], float))
    assert (found[:-1] != found[-1]).any(axis=1).sum() >= len(texts) - 1
    assert_same_bits(qw.compile(estimator).predict(rows), estimator.predict(rows))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_one_hot_categories(engine, policy, tmp_path):
    estimator = cb.CatBoostRegressor(
        **SMALL, cat_features=CATEGORIES, one_hot_max_size=10, grow_policy=policy
    )
    estimator.fit(TABLE, Y)
    assert not import_forest(estimator).encoding.lookups
    assert_agrees(estimator, UNSEEN, tmp_path, engine=engine)


@pytest.mark.parametrize(
    ("kind", "parameters", "target"),
    [
        (cb.CatBoostClassifier, {"nan_mode": "Max"}, MIXED),
        (cb.CatBoostClassifier, {}, CLASSES),
        (cb.CatBoostClassifier, {"simple_ctr": "Buckets", "combinations_ctr": "Buckets"}, MIXED),
        (cb.CatBoostClassifier, {"grow_policy": "Depthwise"}, MIXED),
        (cb.CatBoostRegressor, {"ctr_target_border_count": 3}, Y),
        (
            cb.CatBoostRegressor,
            {"simple_ctr": ["BinarizedTargetMeanValue:TargetBorderCount=5", "Counter"]},
            Y,
        ),
        (cb.CatBoostRegressor, {"ctr_leaf_count_limit": 4}, Y),
    ],
)
def test_target_statistics(kind, parameters, target, tmp_path):
    settings = SMALL | {"iterations": 30, "depth": 4, "model_size_reg": 0, "max_ctr_complexity": 3}
    estimator = kind(**settings, **parameters, cat_features=CATEGORIES).fit(TABLE, target)
    assert import_forest(estimator).encoding.lookups
    assert_agrees(estimator, pd.concat([TABLE, UNSEEN]), tmp_path)


@pytest.mark.parametrize("loss", ["MultiRMSE", "MultiLogloss", "SurvivalAft"])
def test_statistics_of_several_targets_need_the_binary_format(loss, tmp_path):
    settings = {"iterations": 100, "model_size_reg": 0, "loss_function": loss, "cat_features": CATEGORIES}
    booster = cb.CatBoost(SMALL | settings)
    targets = np.column_stack([MIXED, BINARY] if loss != "SurvivalAft" else [MIXED + 1, MIXED + BINARY + 2])
    binary, text = files_of(booster.fit(TABLE, targets), tmp_path)
    assert_same_bits(qw.compile(binary).predict_raw(UNSEEN), booster.predict(UNSEEN))
    with pytest.raises(ModelError, match=r"which target .* \.cbm"):
        qw.compile(text)


@pytest.fixture(scope="module")
def with_statistics():
    settings = SMALL | {"iterations": 30, "model_size_reg": 0, "max_ctr_complexity": 3}
    return cb.CatBoostClassifier(**settings, cat_features=CATEGORIES).fit(TABLE, MIXED)


@pytest.mark.parametrize("engine", ENGINES)
def test_categories_in_every_container(engine, with_statistics, tmp_path):
    import polars as pl
    import pyarrow as pa

    qw.compile(with_statistics).save(tmp_path / "model.qwf")
    model, expected = qw.compile(tmp_path / "model.qwf", engine=engine), raw_of(with_statistics, UNSEEN)
    for rows in (
        UNSEEN.astype({"colour": "category", "grade": "category"}),
        UNSEEN.astype({"grade": str})[UNSEEN.columns[::-1]],
        UNSEEN.to_numpy(),
        UNSEEN.to_numpy().tolist(),
        pl.from_pandas(UNSEEN),
        pa.Table.from_pandas(UNSEEN),
    ):
        assert_same_bits(model.predict_raw(rows), expected)
    assert [model.predict_raw(row) for row in UNSEEN.to_dict("records")] == expected.tolist()


def test_booleans_and_integer_arrays_as_categories():
    rows = np.column_stack([X[:, 3:], BINARY]).astype(int)
    frame = pd.DataFrame(rows).astype({2: bool})
    estimator = cb.CatBoostRegressor(**SMALL, cat_features=[0, 2]).fit(frame, Y)
    model = qw.compile(estimator)
    for given in (frame, rows, rows.tolist()):
        assert_same_bits(model.predict(given), estimator.predict(given))


@pytest.mark.parametrize(
    ("value", "message"), [(None, "no missing category"), (1.5, "only text and integers")]
)
def test_what_catboost_refuses_as_a_category_is_refused(value, message, with_statistics):
    rows = TABLE.astype({"colour": object})
    rows.loc[3, "colour"] = value
    with pytest.raises((cb.CatBoostError, TypeError)):
        with_statistics.predict(rows)
    with pytest.raises(InputError, match=f"row 3.*'colour'.*{message}|'colour'.*row 3.*{message}"):
        qw.compile(with_statistics).predict(rows)


@pytest.mark.parametrize("dtype", ["string", "category"])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_gap_in_a_long_category_column_is_refused(container, dtype, with_statistics):
    rows = TABLE.astype({"colour": dtype})
    rows.loc[3, "colour"] = None
    with pytest.raises(InputError, match=r"row 3, column 'colour'.*no missing category"):
        qw.compile(with_statistics).predict(container(rows))


def test_refusals(tmp_path):
    sentences = TABLE[["age"]].assign(note=TABLE["colour"] + " " + TABLE["side"])
    vectors = TABLE[["age"]].assign(vector=list(X[:, :2]))
    skipped = {"cat_features": CATEGORIES, "final_ctr_computation_mode": "Skip"}
    for source, message in [
        (
            cb.CatBoostClassifier(**SMALL, text_features=["note"]).fit(sentences, BINARY),
            "text features",
        ),
        (
            cb.CatBoostClassifier(**SMALL, embedding_features=["vector"]).fit(vectors, BINARY),
            "embedding features",
        ),
        (cb.CatBoostRegressor(**SMALL, **skipped).fit(TABLE, Y), "lacks the counts"),
        (cb.CatBoostRegressor(), "not fitted"),
        (cb.Pool(X), "not a model"),
    ]:
        with pytest.raises(ModelError, match=message):
            qw.compile(source)


@pytest.mark.extended
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
@pytest.mark.parametrize(("kind", "mutate"), [(0, mutate_bytes), (1, mutate_bytes), (1, mutate_json)])
def test_random_edits(policy, kind, mutate, tmp_path):
    estimator = cb.CatBoostClassifier(
        **SMALL | {"iterations": 3}, cat_features=CATEGORIES, grow_policy=policy
    )
    metadata = estimator.fit(TABLE, WORDS).get_metadata()
    for key in ("training", "output_options"):  # They are most of a small file, and go unread.
        del metadata[key]
    metadata["params"] = '{"loss_function": {"type": "MultiClass"}}'
    data, n_refused = files_of(estimator, tmp_path)[kind].read_bytes(), 0
    for seed in range(N_MUTATIONS):
        (tmp_path / "edited").write_bytes(mutate(data, random.Random(seed)))
        try:
            model = Imported(tmp_path / "edited")
        except ModelError:
            n_refused += 1
            continue
        assert len(model.predict_raw(np.zeros((4, model.forest.encoding.n_columns)))) == 4
    assert 0 < n_refused < N_MUTATIONS


def test_a_margin_is_added_to_the_leaves_unless_there_is_a_scale():
    estimator = cb.CatBoostRegressor(**SMALL).fit(X, Y + 9)
    raw = qw.compile(estimator).predict_raw(X, base_margin=Y)
    np.testing.assert_allclose(raw, estimator.predict(X) + Y, atol=1e-12)
    estimator.set_scale_and_bias(2, [1.0])
    with pytest.raises(InputError, match="not a plain sum"):
        qw.compile(estimator).predict_raw(X, base_margin=Y)


def test_a_statistic_counts_as_a_test_of_its_columns(with_statistics):
    counts = qw.compile(with_statistics).salient_features(UNSEEN)
    assert counts.shape == UNSEEN.shape
    assert (counts[:, [TABLE.columns.get_loc(name) for name in CATEGORIES]].sum(axis=0) > 0).all()
    assert (counts.sum(axis=1) >= np.log2(with_statistics.get_tree_leaf_counts()).sum()).all()
