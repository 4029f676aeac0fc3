"""feature-engine's classes are compiled, and give their source's bits or refuse where it does."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from feature_engine import creation, discretisation, encoding, imputation, outliers, selection, transformation
from feature_engine.pipeline import Pipeline
from feature_engine.scaling import MeanNormalizationScaler
from feature_engine.wrappers import SklearnTransformerWrapper as Wrapper
from sklearn import preprocessing
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.tree import DecisionTreeClassifier

import quickwood as qw
from quickwood.importers.steps.feature_engine import READERS, SELECTORS
from tests.importers.agreement import assert_same_bits
from tests.model.pipeline.frame_steps import (
    COMPLETE,
    DTYPES,
    IS_HIGH,
    assert_agrees,
    assert_agrees_at_edges,
    assert_agrees_in_other_dtypes,
    assert_agrees_on_odd_cells,
    cases,
    compiled,
    fitted,
    forest,
)
from tests.model.pipeline.random_pipelines import TARGET, TRAINING

NUMERIC, MIXED = ["height", "rooms", "income", "debt"], ["town", "height", "trade", "rooms"]
TWO, CATEGORIES = ["income", "height"], {"variables": ["trade", "rooms", "town"], "ignore_format": True}
QUICKLY = {"cv": 2, "param_grid": {"max_depth": [3]}}


def scaled():
    """It computes in the dtype that the step before it gives."""
    return Wrapper(preprocessing.StandardScaler(), TWO)


WITH_GAPS = {
    "median": [imputation.MeanMedianImputer(variables=TWO), scaled()],
    "number": [imputation.ArbitraryNumberImputer(imputer_dict={"income": 20.1, "height": 170})],
    "tail": [imputation.AddMissingIndicator(), imputation.EndTailImputer("iqr", "left"), scaled()],
    "mode": [imputation.CategoricalImputer("frequent", variables=["debt"], ignore_format=True), scaled()],
    "objects": [
        imputation.CategoricalImputer(fill_value=170.1, return_object=True, ignore_format=True),
        Wrapper(preprocessing.FunctionTransformer()),
        preprocessing.StandardScaler(),
    ],
    "gaps_pass_caps": [outliers.Winsorizer("quantiles", "both", 0.1, missing_values="ignore"), scaled()],
    "wrapped_imputer": [Wrapper(SimpleImputer(), TWO), Wrapper(preprocessing.RobustScaler(), ["income"])],
}
WITHOUT_GAPS = {
    "caps": [outliers.Winsorizer("iqr", "both", 0.3, add_indicators=True, variables=TWO), scaled()],
    "own_caps": [
        outliers.ArbitraryOutlierCapper({"income": 50.1, "rooms": 4.5}, {"height": 165.1}),
        scaled(),
    ],
    "frequency": [discretisation.EqualFrequencyDiscretiser(TWO, q=7), scaled()],
    "width": [
        discretisation.EqualWidthDiscretiser(TWO, return_boundaries=True),
        encoding.MeanEncoder(unseen="encode"),
    ],
    "geometric": [
        discretisation.GeometricWidthDiscretiser(TWO, return_object=True),
        encoding.OneHotEncoder(),
    ],
    "own_bins": [discretisation.ArbitraryDiscretiser({"income": [0, 9.1, 40.3], "rooms": [1, 2, 4, np.inf]})],
    "strict_bins": [discretisation.ArbitraryDiscretiser({"income": [0.1, 9.1, 40.3, 2e3]}, errors="raise")],
    "tree": [discretisation.DecisionTreeDiscretiser(TWO, precision=2, **QUICKLY)],
    "tree_bins": [discretisation.DecisionTreeDiscretiser(TWO, bin_output="bin_number", **QUICKLY)],
    "log": [transformation.LogTransformer(TWO, base="10"), scaled()],
    "shifted_log": [transformation.LogCpTransformer(["income", "debt"], C=0.01)],
    "found_shift": [MeanNormalizationScaler(TWO), transformation.LogCpTransformer(TWO)],
    "root": [transformation.PowerTransformer(TWO)],
    "square": [MeanNormalizationScaler(TWO), transformation.PowerTransformer(TWO, exp=2)],
    "reciprocal": [transformation.ReciprocalTransformer(TWO)],
    "box_cox": [transformation.BoxCoxTransformer([*TWO, "rooms"]), scaled()],
    "yeo_johnson": [transformation.YeoJohnsonTransformer(), scaled()],
    "arcsin": [Wrapper(preprocessing.MinMaxScaler((0.01, 0.99)), TWO), transformation.ArcsinTransformer(TWO)],
    "arcsinh": [transformation.ArcSinhTransformer(TWO, loc=20.0, scale=3.0)],
    "wrapped_selector": [Wrapper(SelectKBest(f_regression, k=2), ["debt", "income", "rooms"])],
}
ENCODERS = {
    "ordinal": [imputation.CategoricalImputer(), encoding.OrdinalEncoder(**CATEGORIES)],
    "arbitrary": [encoding.OrdinalEncoder("arbitrary", missing_values="ignore", unseen="encode")],
    "count": [encoding.CountFrequencyEncoder(missing_values="ignore", **CATEGORIES)],
    "mean": [imputation.CategoricalImputer("frequent"), encoding.MeanEncoder(unseen="raise", **CATEGORIES)],
    "evidence": [imputation.CategoricalImputer(), encoding.WoEEncoder(fill_value=0.01)],
    "tree": [
        imputation.CategoricalImputer(),
        encoding.DecisionTreeEncoder(unseen="encode", fill_value=0.1, regression=False, **QUICKLY),
    ],
    "one_hot": [imputation.CategoricalImputer(), encoding.OneHotEncoder(drop_last=True, **CATEGORIES)],
    "top": [imputation.CategoricalImputer(), encoding.OneHotEncoder(top_categories=3, **CATEGORIES)],
    "rare": [
        imputation.AddMissingIndicator(),
        imputation.MeanMedianImputer(),
        imputation.CategoricalImputer(),
        encoding.RareLabelEncoder(0.13, 2),
        encoding.MeanEncoder(),
    ],
    "rare_gaps": [
        encoding.RareLabelEncoder(0.13, 2, missing_values="ignore"),
        encoding.CountFrequencyEncoder("frequency", missing_values="ignore"),
    ],
    "rare_numbers": [
        imputation.CategoricalImputer(),
        encoding.RareLabelEncoder(0.16, 2, variables=["rooms", "town"], ignore_format=True),
        encoding.MeanEncoder(),
    ],
    "filled_numbers": [
        imputation.CategoricalImputer(variables=["town", "rooms"], ignore_format=True),
        encoding.CountFrequencyEncoder(unseen="encode", **CATEGORIES),
    ],
    "wrapped_encoder": [
        imputation.CategoricalImputer(),
        Wrapper(preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["trade", "town"]),
    ],
}


def check(steps, columns, seed, rows=TRAINING, target=TARGET):
    source = fitted(steps, columns, seed, rows, target)
    model = compiled(source)
    assert_agrees_at_edges(model, source, columns, seed, DTYPES if columns is NUMERIC else [DTYPES[seed % 3]])
    assert_agrees_on_odd_cells(model, source, columns)
    return model, source


@pytest.mark.parametrize(("steps", "seed"), cases([], **WITH_GAPS))
def test_steps_that_take_gaps_give_their_sources_bits(steps, seed):
    check(steps, NUMERIC, seed)


@pytest.mark.parametrize(("steps", "seed"), cases(["caps", "shifted_log"], **WITHOUT_GAPS))
def test_steps_for_numbers_give_their_sources_bits(steps, seed):
    check(steps, NUMERIC, seed, COMPLETE)


@pytest.mark.parametrize(("steps", "seed"), cases(["rare"], **ENCODERS))
def test_encoders_give_their_sources_bits(steps, seed):
    is_binary = isinstance(steps[-1], encoding.WoEEncoder | encoding.DecisionTreeEncoder)
    model, source = check(steps, MIXED, seed, target=IS_HIGH if is_binary else TARGET)
    assert_agrees_in_other_dtypes(model, source, TRAINING[MIXED])


def selector(name):
    tree = {"estimator": DecisionTreeClassifier(max_depth=2, random_state=0), "cv": 2}
    options = {
        "DropFeatures": {"features_to_drop": ["rooms"]},
        "DropConstantFeatures": {"tol": 0.3},
        "DropDuplicateFeatures": {},
        "DropCorrelatedFeatures": {},
        "DropHighPSIFeatures": {"threshold": 0.1},
        "SmartCorrelatedSelection": {},
        "SelectByInformationValue": {"bins": 2, "strategy": "equal_frequency", "variables": TWO},
        "SelectByTargetMeanPerformance": {"cv": 2},
        "ProbeFeatureSelection": tree | {"random_state": 0},
        "SelectByShuffling": tree | {"random_state": 0},
        "MRMR": {"method": "FCD", "max_features": 2},
    }
    return getattr(selection, name)(**options.get(name, tree))


@pytest.mark.parametrize(("name", "seed"), cases(["DropFeatures"], **{name: name for name in SELECTORS}))
def test_columns_that_a_selector_drops_are_not_needed(name, seed):
    rows = COMPLETE[NUMERIC].assign(twin=COMPLETE.income)
    source = fitted([selector(name)], list(rows), seed, rows, IS_HIGH)
    assert (dropped := list(source[0].features_to_drop_))
    assert (compiled(source).predict(rows.drop(columns=dropped)) == source.predict(rows)).all()


def test_every_class_has_a_case():
    steps = [step for group in (WITH_GAPS, WITHOUT_GAPS, ENCODERS) for own in group.values() for step in own]
    assert READERS.keys() <= {type(step).__name__ for step in steps} | {*SELECTORS, "Pipeline"}


@pytest.mark.filterwarnings("ignore:Could not infer format")
def test_its_own_pipeline_is_compiled_and_may_be_nested():
    inner = Pipeline([("fill", imputation.CategoricalImputer()), ("encode", encoding.MeanEncoder())])
    source = Pipeline([("text", inner), ("model", forest(0))]).fit(TRAINING[MIXED], TARGET)
    assert_agrees_on_odd_cells(compiled(source), source, MIXED)


@pytest.mark.extended
def test_a_step_may_be_given_an_array():
    steps = [
        SimpleImputer(),
        outliers.Winsorizer(fold=1, variables=["x0", "x2"]),
        preprocessing.MinMaxScaler(),
    ]
    check(steps, NUMERIC, 1)


@pytest.mark.extended
def test_columns_that_were_fitted_in_different_dtypes_keep_them():
    steps = [transformation.BoxCoxTransformer(TWO), Wrapper(preprocessing.StandardScaler(), ["height"])]
    check(steps, NUMERIC, 1, COMPLETE.astype({"height": np.float32}))


def test_small_integers_get_the_dtype_that_a_capper_gives_their_batch():
    rows = COMPLETE[["floor", "height"]].astype({"floor": np.int16, "height": np.float32})
    steps = [outliers.ArbitraryOutlierCapper({"floor": 25.5}), preprocessing.StandardScaler()]
    source = fitted(steps, list(rows), 1, rows)
    is_low = rows.floor < 25
    assert (source.predict(rows)[is_low] != source.predict(rows[is_low])).any()
    for batch in (rows, rows[is_low]):
        assert_agrees(compiled(source), source, batch)


@pytest.mark.extended
def test_pandas_own_float32_gets_the_bits_that_pandas_computes():
    source = fitted([outliers.Winsorizer(fold=1), transformation.YeoJohnsonTransformer()], TWO, 1, COMPLETE)
    for dtype in ("Float32", "float32[pyarrow]", "Float64"):
        assert_agrees(compiled(source), source, COMPLETE[TWO].astype(dtype))


def test_none_is_refused_where_an_imputer_makes_nan_of_it_in_some_batches():
    steps = [
        imputation.MeanMedianImputer(),
        Wrapper(preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9), ["town"]),
    ]
    source = fitted(steps, ["town", "height"])
    rows = pd.DataFrame({"town": pd.Series([None, "Oslo"], dtype=object), "height": 170.0})
    depends_on_batch = source.predict(rows)[0] != source.predict(rows[:1])[0]  # From pandas 3.
    with pytest.raises(qw.InputError, match="'town' holds None") if depends_on_batch else nullcontext():
        assert_same_bits(compiled(source).predict(rows), source.predict(rows))


def test_a_column_of_which_only_the_gaps_are_kept_stays_in_python():
    source = fitted([imputation.AddMissingIndicator(), selection.DropFeatures(["town", "trade"])], MIXED)
    model = qw.compile(source)
    assert "text or numbers" in model.steps.reason
    assert_agrees(model, source, TRAINING[MIXED])


def test_unseen_cannot_be_an_error_where_an_encoder_forgets_categories():
    source = fitted([encoding.OneHotEncoder(drop_last=True)], MIXED, rows=COMPLETE)
    with pytest.raises(qw.OptionError, match="does not record all the categories"):
        qw.compile(source, unseen="error")


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (imputation.RandomSampleImputer(random_state=0), "RandomSampleImputer is not known"),
        (creation.MathFeatures(TWO, "sum"), "MathFeatures is not known"),
        (Wrapper(preprocessing.Normalizer()), "Normalizer is not known"),
        (outliers.ArbitraryOutlierCapper({"income": np.float64(50.1)}), "widens float32 in some batches"),
        (transformation.PowerTransformer(TWO, exp=-1), "tells 0.0 from -0.0"),
        (encoding.OneHotEncoder(3, variables=["height"], ignore_format=True), "rounds for a float32 column"),
    ],
)
def test_what_no_table_can_say_stays_in_python(step, reason):
    source = fitted([step], NUMERIC, rows=COMPLETE)
    model = qw.compile(source)
    assert reason in model.steps.reason
    assert_agrees(model, source, COMPLETE[NUMERIC])
