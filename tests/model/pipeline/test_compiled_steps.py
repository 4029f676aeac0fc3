"""Particular pipelines, and the particular inputs on which folding could go wrong."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import quickwood as qw
from tests.importers.agreement import assert_same_bits
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING, table

ROWS = table(200, seed=1)
NUMERIC = TRAINING[[*NUMBERS, "rooms", "floor"]].fillna(1.0)


def xgboost(**options):
    return XGBRegressor(n_estimators=10, n_jobs=1, **options)


def lightgbm(**options):
    return LGBMRegressor(n_estimators=10, min_child_samples=5, n_jobs=1, verbose=-1, **options)


def typical(training=TRAINING, imputer=None):
    texts = make_pipeline(
        imputer or SimpleImputer(strategy="most_frequent"), steps.OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), steps.StandardScaler()), NUMBERS),
        (texts, TEXTS),
        (steps.OneHotEncoder(handle_unknown="ignore"), ["rooms"]),
        sparse_threshold=1,
    )
    return make_pipeline(columns, xgboost()).fit(training, TARGET)


def compiled(source, **options):
    model = qw.compile(source, **options)
    assert model.steps is None, model.plan
    return model


@pytest.fixture(scope="module")
def source():
    return typical()


def records_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def test_every_form_gives_the_same_bits_without_the_columns_that_no_step_reads(source):
    model, expected, needed = compiled(source), source.predict(ROWS), ROWS.drop(columns=["id", "floor"])
    texts = needed.astype({"town": "string", "trade": "category"})
    for rows in (
        ROWS,
        ROWS.to_numpy(),
        needed,
        texts,
        pl.from_pandas(needed),
        pa.table(needed),
        records_of(needed),
    ):
        assert_same_bits(model.predict(rows), expected)
    assert_same_bits(np.array([*map(model.predict, records_of(needed))]), expected)
    with pytest.raises(qw.InputError, match="missing column 'town'"):
        model.predict(ROWS.drop(columns="town"))


def test_a_saved_pipeline_opens_without_scikit_learn(source, tmp_path):
    compiled(source).save(tmp_path / "model.qwf")
    script = (
        "import sys; sys.modules.update(sklearn=None, xgboost=None, pandas=None); import quickwood; "
        f"print(float(quickwood.compile('model.qwf').predict({records_of(ROWS)[0]})))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == source.predict(ROWS[:1])[0]


def test_the_value_that_a_scaler_makes_zero_is_missing_to_xgboost(source):
    mean = source[0].transformers_[0][1][-1].mean_[1]
    rows = pd.concat([ROWS.assign(income=np.nextafter(mean, mean + way)) for way in (-1, 0, 1)])
    expected = source.predict(rows)
    assert not np.array_equal(*expected.reshape(3, -1)[:2])
    assert_same_bits(compiled(source).predict(rows), expected)


def test_a_records_none_is_whatever_was_missing_in_training():
    for gap in (None, "?"):
        training = TRAINING.assign(town=TRAINING.town.where(TRAINING.town.notna(), gap))
        source = typical(training, SimpleImputer(missing_values=gap or np.nan, strategy="most_frequent"))
        expected = source.predict(training)
        for rows in (training, records_of(TRAINING), pl.from_pandas(TRAINING)):
            assert_same_bits(compiled(source).predict(rows), expected)


def test_unseen_categories_are_refused_when_asked(source, tmp_path):
    compiled(source, unseen="error").save(tmp_path / "model.qwf")
    model = qw.compile(tmp_path / "model.qwf")
    assert_same_bits(model.predict(ROWS), source.predict(ROWS))
    for change, message in (({"town": "OSLO"}, "'town' holds 'OSLO'"), ({"rooms": 9}, "'rooms' holds 9")):
        compiled(source).predict(ROWS.assign(**change))
        with pytest.raises(qw.InputError, match=message):
            model.predict(ROWS.assign(**change))
    with pytest.raises(qw.OptionError, match="unseen= cannot change this compiled model"):
        qw.compile(tmp_path / "model.qwf", unseen="error")


def test_a_bare_forest_refuses_unseen_categories_or_the_option():
    frame = TRAINING[["town", "debt"]].astype({"town": "category"})
    with pytest.raises(qw.InputError, match="'town' holds 'OSLO'"):
        qw.compile(lightgbm().fit(frame, TARGET), unseen="error").predict({"town": "OSLO", "debt": 1})
    unlisted = lightgbm().fit(NUMERIC, TARGET, categorical_feature=["rooms"])
    mixing = make_pipeline(PCA(2), xgboost()).fit(NUMERIC, TARGET)
    for source, message in (
        (unlisted, "categories of column 'rooms'"),
        (mixing, r"'pca' \(PCA\), which run in"),
    ):
        with pytest.raises(qw.OptionError, match=message):
            qw.compile(source, unseen="error")
    with pytest.raises(qw.OptionError, match="must be 'source' or 'error', not 'ignore'"):
        qw.compile(mixing, unseen="ignore")


def test_the_steps_after_one_in_python_are_compiled(tmp_path):
    source = make_pipeline(steps.MinMaxScaler(), PCA(3), steps.StandardScaler(), xgboost()).fit(
        NUMERIC, TARGET
    )
    model = pickle.loads(pickle.dumps(qw.compile(source)))
    assert [step.name for step in model.steps.steps] == ["minmaxscaler", "pca"]
    for rows in (NUMERIC, NUMERIC.astype(np.float32)):
        assert_same_bits(model.predict(rows), source.predict(rows))
    assert "PCA is not known to act on one column" in str(model.plan)
    with pytest.raises(qw.ModelError, match="PCA is not known to act on one column"):
        model.save(tmp_path / "model.qwf")


class Shifted(steps.StandardScaler):
    def transform(self, X):
        return np.roll(super().transform(X), 1, axis=1)


@pytest.mark.parametrize(
    "step",
    [Shifted(), steps.FunctionTransformer(np.sin), steps.FunctionTransformer(np.square), steps.Normalizer()],
    ids=repr,
)
def test_what_is_not_known_to_be_monotone_in_one_column_is_not_folded(step):
    source = make_pipeline(step, xgboost()).fit(NUMERIC, TARGET)
    model = qw.compile(source)
    assert model.steps
    assert_same_bits(model.predict(NUMERIC), source.predict(NUMERIC))


@pytest.mark.parametrize(
    ("step", "convert", "refusal"),
    [
        (steps.MaxAbsScaler(), scipy.sparse.csr_matrix, "on a sparse matrix"),
        (steps.StandardScaler(), lambda X: X.astype(np.float16), "columns of these types"),
        (
            steps.FunctionTransformer(np.log1p),
            lambda X: X.clip(0, 99).astype(np.uint8),
            "columns of these types",
        ),
        (steps.FunctionTransformer(np.log1p), lambda X: X.astype("Float32"), "columns of these types"),
        (
            steps.FunctionTransformer(np.log1p),
            lambda X: X.assign(rooms=X.rooms > 3),
            "columns of these types",
        ),
        (steps.FunctionTransformer(np.negative), lambda X: X.astype(np.uint32), "columns of these types"),
        (steps.MaxAbsScaler(), lambda X: X.astype(pd.SparseDtype(float, 0.0)), "columns of these types"),
        (steps.FunctionTransformer(np.negative), lambda X: X.astype(np.int32), None),
        (steps.FunctionTransformer(np.log1p), lambda X: X.astype(np.int16), None),
        (steps.StandardScaler(), lambda X: X.astype(np.int16), None),
        (steps.StandardScaler(), lambda X: X.astype("Float32"), None),
        (steps.StandardScaler(), lambda X: X.astype(np.float32).astype({"rooms": np.int8}), None),
        (SelectKBest(f_regression, k=3), lambda X: X.astype(np.float32), None),
    ],
)
@pytest.mark.extended
def test_input_of_other_types_gets_the_sources_answer_or_a_refusal(step, convert, refusal, tmp_path):
    rows = convert(NUMERIC)
    source = make_pipeline(step, steps.MaxAbsScaler(), xgboost()).fit(rows, TARGET)
    model = pickle.loads(pickle.dumps(compiled(source)))
    assert_same_bits(model.predict(rows), source.predict(rows))
    assert model.salient_features(rows).shape == NUMERIC.shape
    model.save(tmp_path / "model.qwf")
    if refusal is None:
        assert_same_bits(qw.compile(tmp_path / "model.qwf").predict(rows), source.predict(rows))
    else:
        with pytest.raises(qw.InputError, match=refusal):
            qw.compile(tmp_path / "model.qwf").predict(rows)


@pytest.mark.parametrize(
    "forest",
    [
        xgboost(enable_categorical=True),
        lightgbm(),
        HistGradientBoostingRegressor(max_iter=5),
        CatBoostRegressor(8, cat_features=["trade"], verbose=0, allow_writing_files=False, thread_count=1),
    ],
    ids=lambda forest: type(forest).__name__,
)
def test_a_forest_keeps_its_own_categories_beside_scaled_numbers(forest):
    columns = make_column_transformer(
        (steps.StandardScaler(), NUMBERS), ("passthrough", ["trade"]), verbose_feature_names_out=False
    )
    training, rows = (it.astype({"trade": pd.CategoricalDtype([*"hgfedcba"])}) for it in (TRAINING, ROWS))
    source = make_pipeline(columns.set_output(transform="pandas"), forest).fit(training, TARGET)
    for given in (rows, records_of(rows)):
        assert_same_bits(compiled(source).predict(given), source.predict(rows))


def test_linear_leaves_take_imputed_and_encoded_values_but_not_scaled_ones():
    columns = make_column_transformer(
        (SimpleImputer(), NUMBERS), (steps.TargetEncoder(target_type="continuous"), TEXTS)
    )
    source = make_pipeline(columns, lightgbm(linear_tree=True)).fit(TRAINING, TARGET)
    for rows in (ROWS, ROWS.astype(dict.fromkeys(NUMBERS, np.float32))):
        assert_same_bits(compiled(source).predict(rows), source.predict(rows))
    scaled = make_pipeline(columns, steps.StandardScaler(), lightgbm(linear_tree=True)).fit(TRAINING, TARGET)
    assert "linear leaves read scaled values" in str(qw.compile(scaled).plan)
    assert_same_bits(qw.compile(scaled).predict(ROWS), scaled.predict(ROWS))


def test_rounding_that_turns_a_step_back_is_kept():
    X = np.random.default_rng(0).lognormal(3, 1.2, (3000, 1))
    step = steps.QuantileTransformer(output_distribution="normal", random_state=0)
    source = make_pipeline(step, RandomForestRegressor(1, bootstrap=False)).fit(X, np.arange(len(X)))
    model = compiled(source)
    edges = model.forest.column_steps[0].tables[0].edges
    near = (edges[(edges > 0) & (edges < 1e9), None].view(np.int64) + np.arange(-20, 21)).view(np.float64)
    expected = source.predict(near.reshape(-1, 1))
    assert np.any(np.count_nonzero(np.diff(expected.reshape(near.shape)), axis=1) > 1)
    assert_same_bits(model.predict(near.reshape(-1, 1)), expected)


def test_a_margin_the_importances_and_the_options_reach_the_forest(source):
    model, margin = compiled(source), np.linspace(0, 1, len(ROWS), dtype=np.float32)
    features = source[:-1].transform(ROWS)
    assert_same_bits(
        model.predict(ROWS, base_margin=margin), source[-1].predict(features, base_margin=margin)
    )
    assert_same_bits(
        compiled(source, rounds=3).predict(ROWS), source[-1].predict(features, iteration_range=(0, 3))
    )
    is_town = ["town" in name for name in source[:-1].get_feature_names_out()]
    importances = dict(zip(ROWS, model.feature_importances_, strict=True))
    assert (importances["id"], importances["town"]) == (
        0,
        pytest.approx(source[-1].feature_importances_[is_town].sum()),
    )


@pytest.mark.extended
def test_thousands_of_categories_are_compiled():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"code": rng.integers(4000, size=20_000).astype(str), "number": rng.integers(3000, size=20_000)}
    )
    y = rng.normal(size=4000)[X.code.astype(int)] + X.number % 2
    for encoder in (steps.OneHotEncoder(), steps.TargetEncoder(target_type="continuous")):
        source = make_pipeline(encoder, lightgbm()).fit(X, y)
        assert_same_bits(compiled(source).predict(X), source.predict(X))


@pytest.mark.extended
def test_a_deep_forest_keeps_its_float32_kernel():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 3)), rng.normal(size=3000)
    source = make_pipeline(
        steps.StandardScaler(), RandomForestRegressor(20, max_features=1, random_state=0)
    ).fit(X, y)
    model = compiled(source, engine="walk:interleaved-blocked")
    assert "rows: walk:interleaved-blocked" in str(model.plan)
    for rows in (X, X.astype(np.float32)):
        assert_same_bits(model.predict(rows), source.predict(rows))


def test_a_wide_table_is_compiled_for_the_columns_in_use_and_a_wider_one_is_not():
    rng = np.random.default_rng(0)
    for width in (5000, 2**16 + 1):
        X = scipy.sparse.hstack(
            [rng.normal(size=(60, 4)), scipy.sparse.csr_matrix((60, width - 4))]
        ).toarray()
        source = make_pipeline(steps.MaxAbsScaler(), RandomForestRegressor(2, random_state=0)).fit(X, X[:, 2])
        model = qw.compile(source)
        assert ("more than 65,536 columns" in str(model.plan)) == (width > 2**16)
        assert_same_bits(model.predict(X), source.predict(X))


@pytest.mark.parametrize(("handling", "unseen"), [("ignore", "error"), ("error", "source")])
def test_an_unseen_number_is_refused_though_no_tree_reads_its_column(handling, unseen):
    columns = make_column_transformer(
        (steps.OneHotEncoder(handle_unknown=handling), ["rooms"]), ("passthrough", ["debt"])
    )
    source = make_pipeline(columns, xgboost(max_depth=1)).fit(TRAINING, TRAINING.debt)
    model = compiled(source, unseen=unseen)
    assert not model.salient_features(ROWS)[:, ROWS.columns.get_loc("rooms")].any()
    assert_same_bits(model.predict(ROWS), source.predict(ROWS))
    with pytest.raises(qw.InputError, match="'rooms' holds 9"):
        model.predict(ROWS.assign(rooms=9))


def test_a_fraction_that_an_imputer_would_cut_short_stays_in_python():
    source = make_pipeline(SimpleImputer(missing_values=1, strategy="constant", fill_value=2.5), xgboost())
    source.fit(NUMERIC, TARGET)
    assert "cut short among integers" in str(qw.compile(source).plan)


def test_a_linear_member_keeps_the_slope_of_a_timestamp():
    nanoseconds = 1.7e18 + 6e14 * np.linspace(0, 1, len(TARGET))[:, None]
    source = VotingRegressor([("trees", xgboost()), ("line", make_pipeline(steps.StandardScaler(), Ridge()))])
    source.fit(nanoseconds, np.sort(TARGET))
    np.testing.assert_allclose(compiled(source).predict(nanoseconds), source.predict(nanoseconds), rtol=1e-9)


def test_a_function_on_a_wide_frame_has_one_rule_for_all_its_columns():
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(100, 200)).astype(np.float32)).rename(
        columns=str
    )
    source = make_pipeline(steps.FunctionTransformer(np.log1p), xgboost()).fit(X, X["3"])
    model = compiled(source)
    assert len(model.forest.precisions) == 1
    for rows in (X, X.astype(np.float64), X.astype({"7": np.float64})):
        assert_same_bits(model.predict(rows), source.predict(rows))


@pytest.mark.extended
def test_compiling_in_several_threads_leaves_the_warning_filters_alone(source):
    before = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(qw.compile, [source] * 6))
    assert warnings.filters == before
