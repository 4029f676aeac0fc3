from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import special

from quickwood.forest.elementary import (
    NumPyArithmetic,
    exp,
    expm1,
    log,
    log1p,
    normal_cdf,
    signed_log1p,
    tanh,
)


def worst_error_in_last_places(function, exact, arguments):
    with localcontext(prec=80):
        results = function(NumPyArithmetic(), arguments)
        errors = (
            abs(Decimal(y) - exact(Decimal(x))) / Decimal(np.spacing(abs(y)))
            for x, y in zip(arguments, results, strict=True)
        )
        return max(errors)


def test_exp_is_within_one_last_place():
    rng = np.random.default_rng(0)
    arguments = np.concatenate([rng.uniform(-745, 709.7, 1500), rng.normal(size=1500)])
    assert worst_error_in_last_places(exp, Decimal.exp, arguments) < 1


def test_log1p_is_within_two_last_places():
    arguments = np.exp(np.random.default_rng(0).uniform(-45, 12, 3000))
    assert worst_error_in_last_places(log1p, lambda x: (1 + x).ln(), arguments) < 2


def test_log1p_below_zero_is_within_two_last_places():
    sizes = np.exp(np.random.default_rng(0).uniform(-30, 0, 600))
    arguments = np.concatenate([-sizes, sizes - 1])
    assert worst_error_in_last_places(signed_log1p, lambda x: (1 + x).ln(), arguments) < 2


@np.errstate(over="ignore")
def test_log_is_within_two_last_places():
    rng = np.random.default_rng(0)
    arguments = np.exp(np.concatenate([rng.uniform(-745, 709, 600), rng.normal(size=600)]))
    assert worst_error_in_last_places(log, Decimal.ln, arguments) < 2


@np.errstate(divide="ignore")
def test_the_normal_distribution_function():
    arguments = np.linspace(-37, 9, 4601)
    results, exact = normal_cdf(NumPyArithmetic(), arguments), special.ndtr(arguments)
    assert abs(results - exact).max() < 1e-15
    np.testing.assert_allclose(results, exact, rtol=1e-12)


def test_expm1_is_within_two_last_places():
    rng = np.random.default_rng(0)
    arguments = np.concatenate([rng.normal(size=2000), np.exp(rng.uniform(-45, 4, 1000))])
    assert worst_error_in_last_places(expm1, lambda x: x.exp() - 1, arguments) < 2


def test_tanh_is_within_two_last_places():
    rng = np.random.default_rng(0)
    arguments = np.concatenate([rng.normal(size=2000), np.exp(rng.uniform(-45, 4, 1000))])
    assert worst_error_in_last_places(tanh, lambda x: 1 - 2 / ((2 * x).exp() + 1), arguments) < 2


@pytest.mark.parametrize(
    ("function", "arguments", "results"),
    [
        (exp, [0, -np.inf, -800, 709.79, np.inf, np.nan], [1, 0, 0, np.inf, np.inf, np.nan]),
        (expm1, [0, 5e-324, -np.inf, np.inf, np.nan], [0, 5e-324, -1, np.inf, np.nan]),
        (log1p, [0, 5e-324, np.inf, np.nan], [0, 5e-324, np.inf, np.nan]),
        (signed_log1p, [0, -1, -1.5, -np.inf, np.inf, np.nan], [0, -np.inf, np.nan, np.nan, np.inf, np.nan]),
        (log, [1, 0, -0.0, -1, np.inf, np.nan], [0, -np.inf, -np.inf, np.nan, np.inf, np.nan]),
        (normal_cdf, [0, -np.inf, -50, 50, np.inf, np.nan], [0.5, 0, 0, 1, 1, np.nan]),
        (tanh, [0, 5e-324, 20, -1e300, np.inf, np.nan], [0, 5e-324, 1, -1, 1, np.nan]),
    ],
)
@np.errstate(all="ignore")
def test_the_ends_of_the_range(function, arguments, results):
    np.testing.assert_array_equal(function(NumPyArithmetic(), np.array(arguments)), results)
