import numpy as np
import pytest
from sklearn import preprocessing as steps
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import quickwood as qw
from quickwood.forest import Forest
from tests.importers.meta.comparing import AMOUNT, ROWS, X, assert_agrees, assert_close, regressors

extended = pytest.mark.extended
PRICE = np.exp(AMOUNT / 2)
XGB, LGBM, FOREST = regressors()


def normal_quantiles():
    return steps.QuantileTransformer(n_quantiles=30, output_distribution="normal")


def function(*pair):
    return steps.FunctionTransformer(*pair)


def test_a_function_becomes_the_forests_link():
    source = TransformedTargetRegressor(XGB, func=np.log1p, inverse_func=np.expm1).fit(X, PRICE[:, None])
    model = assert_agrees(source)
    assert isinstance(model.forest, Forest)
    np.testing.assert_array_equal(model.predict_raw(ROWS), source.regressor_.predict(ROWS))
    assert model.predict(ROWS[0]).shape == (1,)


@pytest.mark.parametrize(
    ("transformer", "target"),
    [
        (steps.PowerTransformer(), AMOUNT),
        *(
            pytest.param(*case, marks=extended)
            for case in [
                (None, AMOUNT),
                (function(np.log, np.exp), PRICE),
                (function(np.sqrt, np.square), PRICE),
                (function(np.square, np.sqrt), PRICE),
                (function(np.exp, np.log), AMOUNT),
                (function(np.expm1, np.log1p), AMOUNT),
                (make_pipeline(function(np.log, np.exp), steps.MinMaxScaler((-1, 3))), PRICE),
                (make_pipeline(steps.RobustScaler(), steps.MaxAbsScaler()), X[:, :2] + 5),
                (steps.StandardScaler(with_mean=False), PRICE),
                (steps.PowerTransformer("box-cox", standardize=False), PRICE),
                (steps.PowerTransformer(), np.column_stack([PRICE, -PRICE])),
                (steps.QuantileTransformer(n_quantiles=30), PRICE.round(1)),
                (normal_quantiles(), np.column_stack([PRICE, AMOUNT])),
            ]
        ),
    ],
)
def test_transformers(transformer, target):
    assert_agrees(TransformedTargetRegressor(FOREST, transformer=transformer).fit(X, target))


@pytest.mark.parametrize(
    "transformer", [normal_quantiles(), pytest.param(steps.PowerTransformer(), marks=extended)]
)
@pytest.mark.filterwarnings("ignore")
def test_predictions_far_beyond_the_training_range(transformer):
    line = VotingRegressor([("line", LinearRegression()), ("trees", LGBM)])
    source = TransformedTargetRegressor(line, transformer=transformer).fit(X, PRICE)
    rows = ROWS * np.linspace(1, 30, len(ROWS))[:, None]
    np.testing.assert_allclose(qw.compile(source).predict(rows), source.predict(rows), rtol=1e-11)


@extended
def test_raw_scores_in_different_units_are_not_averaged():
    logged = TransformedTargetRegressor(LGBM, transformer=steps.PowerTransformer()).fit(X, PRICE)
    model = qw.compile(qw.Blend([logged, regressors()[1].fit(X, PRICE)]))
    assert_close(model.predict_raw(ROWS), model.predict(ROWS), model)


@pytest.mark.parametrize(
    ("transformer", "words"),
    [
        (function(np.arcsinh, np.sinh), "inverse_func, sinh, is not supported"),
        (function(lambda y: y / 2, lambda y: y * 2), "inverse_func, <lambda>, is not supported"),
        (type("Own", (steps.StandardScaler,), {})(), "transformer Own is not supported"),
    ],
)
def test_other_transforms_are_refused_by_name(transformer, words):
    with pytest.raises(qw.ModelError, match=words):
        qw.compile(TransformedTargetRegressor(FOREST, transformer=transformer).fit(X, PRICE))
