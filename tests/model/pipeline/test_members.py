"""Pipelines in and around ensembles: one reading of the input must serve every member."""

import io
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import quickwood as qw
from quickwood.cli.app import main
from tests.importers.meta.comparing import (
    ROWS,
    TWO,
    X,
    assert_agrees,
    assert_close,
    catboost,
    forest,
    lgbm,
    xgb,
)
from tests.model.pipeline.random_pipelines import TARGET, TRAINING, edge_rows, random_pipeline, table
from tests.serve.running import Server

extended = pytest.mark.extended
pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown categories|feature names)")
HIGH = (np.median(TARGET) < TARGET).astype(int)
COLUMNS = ["town", "rooms", "debt"]
TOWNS = TRAINING[COLUMNS].assign(town=TRAINING.town.fillna("none given"))
NEW = table(200, 1)[COLUMNS].fillna({"town": "new"}).assign(rooms=lambda it: it.rooms + (it.index % 9 == 0))


def encoded(estimator, encoder=None, columns=("town", "rooms")):
    encoder = encoder or steps.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((encoder, list(columns)), remainder="passthrough"), estimator
    )


def without(town, rows=TOWNS):
    kept = (rows.town != town).to_numpy()
    return rows[kept], HIGH[kept]


def as_categories(rows, columns=("town", "rooms")):
    return rows.astype(dict.fromkeys(columns, "category"))


def saved(model):
    model.save(file := io.BytesIO())
    return qw.compile(file.getvalue())


def assert_blends(members, rows, *, saves=True, **options):
    model = qw.compile(qw.Blend(members), **options)
    model = saved(model) if saves else pickle.loads(pickle.dumps(model))
    expected = np.mean([it.predict_proba(rows) for it in members], axis=0, dtype=float)
    assert_close(model.predict_proba(rows), expected, model)
    return model


def from_file(model, folder):
    stored, rows, out = (folder / name for name in ("model.pkl", "rows.csv", "out.csv"))
    stored.write_bytes(pickle.dumps(model))
    TOWNS.to_csv(rows, index=False)
    main(["predict", str(stored), str(rows), "--output", str(out), "--trust-pickle"])
    return pd.read_csv(out).proba_1.to_numpy()


def outcome(predict, rows):
    try:
        return predict(rows)
    except (ValueError, TypeError):
        return None


@extended
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.filterwarnings("ignore")
def test_blends_of_random_pipelines_fitted_on_different_rows(seed):
    members = [random_pipeline(3 * seed + at) for at in range(3)]
    for member, town in zip(members, ["rare", "Lima"], strict=False):
        kept = ((TRAINING.town != town) & (TRAINING.rooms != len(town))).to_numpy()
        member.fit(TRAINING[kept], TARGET[kept])
    model = saved(qw.compile(qw.Blend(members)))
    rows = edge_rows(model, dict.fromkeys(["height", "income"], np.float32 if seed % 2 else float), seed)
    alone, n_compared = [qw.compile(it) for it in members], 0
    for _, group in rows.groupby([rows.town.map(repr), rows.rooms, rows.trade == "z", rows.debt.isna()]):
        parts = [outcome(it.predict, group) for it in alone]
        if any(part is None for part in parts):
            continue
        np.testing.assert_array_equal(
            model.predict(group), (parts[0].astype(float) + parts[1] + parts[2]) / 3
        )
        n_compared += len(group)
    assert n_compared > 100


def test_folds_that_lack_a_category():
    rare = (TOWNS.town == "rare").to_numpy()
    halves = np.flatnonzero(~rare)[:150], np.r_[np.flatnonzero(~rare)[150:], np.flatnonzero(rare)]
    source = CalibratedClassifierCV(encoded(xgb()), cv=[halves, halves[::-1]]).fit(TOWNS, HIGH)
    model = assert_agrees(source, NEW)
    assert_close(model.predict_proba(NEW.to_dict("records")), source.predict_proba(NEW), model)


@extended
@pytest.mark.parametrize("gaps", [(None, np.nan), (None, "Oslo"), (np.nan, "Oslo")], ids=str)
def test_members_that_met_different_gaps(gaps):
    def with_gaps(rows, *fills):
        towns = np.array(rows.town, object)
        for at, fill in enumerate(fills):
            towns[at::5] = fill
        return rows.assign(town=pd.Series(towns, dtype=object))

    target = HIGH | (np.arange(len(HIGH)) % 5 == 0)
    encoders = steps.OneHotEncoder(handle_unknown="ignore"), steps.TargetEncoder()
    members = [
        encoded(lgbm(), it).fit(with_gaps(TOWNS, gap), target) for it, gap in zip(encoders, gaps, strict=True)
    ]
    assert_blends(members, with_gaps(NEW, None, np.nan))


@extended
@pytest.mark.parametrize(("encoder", "unseen"), [(steps.OrdinalEncoder(), "source"), (None, "error")])
def test_a_category_that_one_strict_member_lacks_is_refused(encoder, unseen):
    members = [encoded(lgbm()).fit(TOWNS, HIGH), encoded(forest(), encoder).fit(*without("Lima"))]
    model = assert_blends(members, without("Lima")[0], unseen=unseen)
    for town in ("Lima", "new"):
        with pytest.raises(qw.InputError, match=f"'{town}'"):
            model.predict({"town": town, "rooms": 2, "debt": 0})


@extended
def test_a_column_is_required_if_any_member_reads_it():
    def reading(*columns):
        chosen = make_column_transformer((steps.TargetEncoder(), list(columns)))
        return make_pipeline(chosen, lgbm()).fit(TRAINING, HIGH)

    model = assert_blends([reading("town"), reading("trade", "rooms")], TRAINING)
    np.testing.assert_array_equal(
        model.predict(TRAINING[["rooms", "trade", "town"]]), model.predict(TRAINING)
    )
    with pytest.raises(qw.InputError, match="missing column 'trade'"):
        model.predict(TRAINING[["rooms", "town"]])


def test_a_pipeline_beside_a_bare_forest():
    rows, target = without("Lima", TOWNS.assign(rooms=TOWNS.rooms * 10))
    members = [encoded(forest()).fit(TOWNS.assign(rooms=TOWNS.rooms * 10), HIGH)]
    members.append(lgbm().fit(as_categories(rows), target))
    assert_blends(members, as_categories(NEW.assign(rooms=NEW.rooms * 10)))


@extended
def test_lightgbm_lists_find_their_columns_by_other_members():
    rows, target = without("Lima", TOWNS.assign(rooms=TOWNS.rooms % 4))  # These could be the towns' codes.
    members = [
        lgbm(max_cat_to_onehot=9).fit(as_categories(rows, ["town"]), target),
        encoded(xgb()).fit(TOWNS, HIGH),
    ]
    assert qw.compile(members[0]).forest.encoding.positional_categories
    assert_blends(members, as_categories(NEW, ["town"]))


@extended
def test_an_array_is_refused_where_members_have_different_codes():
    rows = TOWNS[["rooms", "debt"]].assign(rooms=TOWNS.rooms - 1, debt=TOWNS.debt + 0.5)
    members = [
        lgbm().fit(as_categories(rows[kept], ["rooms"]), HIGH[kept])
        for kept in (rows.rooms != 5, rows.rooms != 1)
    ]
    model = assert_blends(members, frame := as_categories(rows, ["rooms"]))
    with pytest.raises(qw.InputError, match="different codes for column 'rooms'"):
        model.predict(rows.to_numpy())
    by_value = qw.compile(qw.Blend(members), categories="values")
    np.testing.assert_array_equal(by_value.predict_proba(rows.to_numpy()), model.predict_proba(frame))
    by_code = assert_blends(members, rows.to_numpy(), saves=False, categories="codes")
    with pytest.raises(qw.OptionError, match="cannot change this compiled model"):
        qw.compile(by_code, categories="values")


@extended
@pytest.mark.parametrize("sizes", [(2, 2), (2, 20), (20, 20)], ids=str)
def test_catboost_folds_with_counted_and_one_hot_categories(sizes):
    members = [
        catboost(cat_features=["town", "rooms"], one_hot_max_size=size).fit(*without(town))
        for size, town in zip(sizes, ["Lima", "Oslo"], strict=True)
    ]
    assert_blends(members, NEW)


@extended
def test_hashed_and_listed_categories_are_read_apart():
    rows = as_categories(TOWNS, ["town"])
    members = [catboost(cat_features=["town"]).fit(rows, HIGH), lgbm().fit(rows, HIGH)]
    model = assert_blends(members, as_categories(NEW, ["town"]), saves=False)
    row = as_categories(NEW, ["town"]).iloc[0]
    for one in (row, row.to_dict()):
        np.testing.assert_array_equal(
            model.predict_proba(one), model.predict_proba(NEW.astype({"town": "category"}))[0]
        )
    with pytest.raises(qw.ModelError, match="only some members hash the categories of column 'town'"):
        model.save(io.BytesIO())


@extended
def test_a_file_gives_integers_to_the_member_that_hashes_them(tmp_path):
    rows = as_categories(TOWNS)
    members = [it.fit(rows, HIGH) for it in (catboost(cat_features=["town", "rooms"]), encoded(lgbm()))]
    expected = np.mean([it.predict_proba(rows)[:, 1] for it in members], axis=0)
    np.testing.assert_allclose(from_file(qw.compile(qw.Blend(members)), tmp_path), expected, rtol=1e-12)


@extended
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_steps_before_a_stack_with_a_linear_member(sparse_threshold):
    columns = make_column_transformer(
        (steps.OneHotEncoder(handle_unknown="ignore"), ["town", "rooms"]),
        (make_pipeline(SimpleImputer(add_indicator=True), steps.StandardScaler()), ["height", "debt"]),
        sparse_threshold=sparse_threshold,
    )
    members = [("line", LogisticRegression()), ("trees", make_pipeline(steps.MaxAbsScaler(), xgb()))]
    source = make_pipeline(columns, StackingClassifier(members, lgbm(), cv=2, passthrough=True))
    assert_agrees(source.fit(TRAINING, HIGH), table(200, 1))


@extended
def test_each_fold_runs_its_own_uncompiled_step(tmp_path):
    columns = make_column_transformer(
        (steps.OneHotEncoder(sparse_output=False), ["town"]), (PCA(1), COLUMNS[1:])
    )
    source = CalibratedClassifierCV(make_pipeline(columns, lgbm()), cv=2).fit(TOWNS, HIGH)
    model = assert_agrees(source, TOWNS, in_python=True)
    assert model.feature_names_in_.tolist() == COLUMNS
    assert model.predict_proba(TOWNS[:0]).shape == (0, 2)
    with pytest.raises(qw.ModelError, match=r"'columntransformer' .* \(PCA is not known"):
        model.save(tmp_path / "model.qwf")
    with pytest.raises(qw.InputError, match=r"^the pipeline's step 'columntransformer' refuses"):
        model.predict(NEW)

    data = pickle.dumps(model)
    names = {text for _, text, _ in pickletools.genops(data) if str(text).startswith("quickwood")}
    assert names == {"quickwood", "quickwood.pipeline"}
    model = pickle.loads(data)
    assert_close(model.predict_proba(TOWNS.iloc[3].to_dict()), source.predict_proba(TOWNS)[3], model)
    assert_close(from_file(model, tmp_path), source.predict_proba(TOWNS)[:, 1], model)


@extended
def test_a_server_takes_members_that_run_in_python_and_a_vote_without_probabilities(tmp_path):
    rows = as_categories(TOWNS, ["town"])
    members = [("hashing", catboost(cat_features=("town",))), ("listing", lgbm())]
    source = VotingClassifier([*members, ("encoding", encoded(make_pipeline(steps.Normalizer(), xgb())))])
    (path := tmp_path / "vote.pkl").write_bytes(pickle.dumps(qw.compile(source.fit(rows, HIGH))))
    with Server(path, "--trust-pickle", folder=tmp_path) as server:
        status, answer = server.ask("/models/vote/predict", NEW.to_dict("records"))
    assert status == 200, answer
    assert [it["prediction"] for it in answer] == source.predict(as_categories(NEW, ["town"])).tolist()
    assert answer[0].keys() == {"prediction", "raw"}


def test_a_member_without_steps_beside_one_whose_steps_run_in_python():
    members = [("line", make_pipeline(steps.QuantileTransformer(n_quantiles=9), LogisticRegression()))]
    source = VotingClassifier([*members, ("trees", xgb())], voting="soft")
    model = assert_agrees(make_pipeline(steps.StandardScaler(), source).fit(X, TWO), in_python=True)
    again = qw.compile(qw.Blend([model, model]))
    np.testing.assert_array_equal(again.predict_proba(ROWS), model.predict_proba(ROWS))


@extended
def test_steps_after_an_uncompiled_one_are_compiled_unless_they_may_get_a_sparse_matrix():
    calibrated = CalibratedClassifierCV(make_pipeline(steps.MaxAbsScaler(), xgb()), cv=2)
    dense = make_pipeline(PCA(3), steps.MinMaxScaler(), calibrated).fit(X, HIGH[: len(X)])
    assert assert_agrees(dense, in_python=True).steps.names == "'pca' (PCA)"

    texts = (TOWNS.town + " rooms" + TOWNS.rooms.astype(str)).tolist()
    for source in (
        make_pipeline(TfidfVectorizer(), steps.MaxAbsScaler(), CalibratedClassifierCV(xgb(), cv=2)),
        make_pipeline(TfidfVectorizer(), calibrated),
        CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), xgb()), cv=2),
        make_pipeline(TfidfVectorizer(), VotingClassifier([("zero", LogisticRegression()), ("gap", xgb())])),
    ):
        model = assert_agrees(source.fit(texts, HIGH), texts, in_python=True)
        assert model.predict(texts[0]) == source.predict(texts)[0]
