"""`exp`, `log`, `tanh` and the like from basic IEEE operations, so that every target gives the same bits.

They are written once, over `Arithmetic`: the reference predictor runs them on NumPy arrays, and a
code generator runs them on its own values to emit them. Arguments and results are float64.
"""

import math
from typing import Any, Protocol

import numpy as np

# ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
LN2_HIGH = 2977044471 / 2**32
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52  # Adding this rounds to an integer, which lands in the low bits.
ROUNDER_BITS = 0x4338 << 48
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


class Arithmetic(Protocol):
    """What these functions need beyond their values' own operators."""

    def where(self, condition: Any, if_true: Any, if_false: Any, /) -> Any: ...

    def convert(self, value: Any, dtype: Any, /) -> Any: ...

    def reinterpret(self, value: Any, dtype: Any, /) -> Any: ...


class NumPyArithmetic:
    """`Arithmetic` on NumPy arrays."""

    def where(self, condition: Any, if_true: Any, if_false: Any, /) -> Any:
        return np.where(condition, if_true, if_false)

    def convert(self, value: Any, dtype: Any, /) -> Any:
        return value.astype(dtype)

    def reinterpret(self, value: Any, dtype: Any, /) -> Any:
        return value.view(dtype)


def exp(on: Arithmetic, x: Any) -> Any:
    """Return e to the x, within one unit in the last place."""
    x = on.where(x > 710.0, 710.0, on.where(x < -746.0, -746.0, x))
    shifted = x * math.log2(math.e) + ROUNDER
    exponent = shifted - ROUNDER
    rest = (x - exponent * LN2_HIGH) - exponent * LN2_LOW
    series = polynomial(rest, [1 / math.factorial(n) for n in range(2, 14)])
    result = (rest + rest * rest * series) + 1.0
    # Two factors, since a result near overflow or below the normal range needs a power that no float holds.
    power = on.reinterpret(shifted, np.int64) - ROUNDER_BITS
    for part in (power >> 1, power - (power >> 1)):
        result = result * on.reinterpret((part + 1023) << 52, np.float64)
    return on.where(x != x, x, result)


def expm1(on: Arithmetic, x: Any) -> Any:
    """Return e to the x, less 1, within two units in the last place."""
    # Near zero the subtraction would cancel, so the series leaves out its first term.
    near = x + x * x * polynomial(x, [1 / math.factorial(n) for n in range(2, 18)])
    return on.where(abs(x) < 0.7, near, exp(on, x) - 1.0)


def log1p(on: Arithmetic, x: Any) -> Any:
    """Return the logarithm of 1 + x for x >= 0, within two units in the last place."""
    total = x + 1.0
    return on.where(x < math.inf, _log_of_normal(on, total, (x - (total - 1.0)) / total), x)


def signed_log1p(on: Arithmetic, x: Any) -> Any:
    """Return the logarithm of 1 + x for any x."""
    return on.where(x > -1.0, log1p(on, x), on.where(x == -1.0, -math.inf, x * math.nan))


def log(on: Arithmetic, x: Any) -> Any:
    """Return the natural logarithm, within two units in the last place."""
    is_tiny = x < 2.0**-1000  # It may lack the leading bit.
    result = _log_of_normal(on, on.where(is_tiny, x * 2.0**64, x), 0.0)
    result = on.where(x < math.inf, on.where(is_tiny, result - 64 * math.log(2), result), x)
    return on.where(x > 0.0, result, on.where(x == 0.0, -math.inf, x * math.nan))


def _log_of_normal(on: Arithmetic, x: Any, lost: Any) -> Any:
    """Return the logarithm of a positive, normal number, plus a correction far below its last place."""
    bits = on.reinterpret(x, np.int64)
    power = (bits - SQRT_HALF_BITS) >> 52
    rest = on.reinterpret(bits - (power << 52), np.float64) - 1.0
    # log(1 + rest) = 2 atanh(ratio), and 2 * ratio = rest - rest * ratio.
    ratio = rest / (rest + 2.0)
    square = ratio * ratio
    tail = square * polynomial(square, [2 / n for n in range(3, 25, 2)])
    exponent = on.convert(power, np.float64)
    return exponent * LN2_HIGH + (rest - (ratio * (rest - tail) - (exponent * LN2_LOW + lost)))


def tanh(on: Arithmetic, x: Any) -> Any:
    """Return the hyperbolic tangent, within two units in the last place."""
    size = on.where(abs(x) > 20.0, 20.0, abs(x))  # From here on the result rounds to 1.
    far = -2.0 / (exp(on, size * 2.0) + 1.0) + 1.0
    # That cancels near zero. There, x - tanh x = (x cosh x - sinh x) / cosh x, two series of positive terms.
    square = size * size
    shortfall = polynomial(square, [(n - 1) / math.factorial(n) for n in range(3, 21, 2)])
    cosh = polynomial(square, [1 / math.factorial(n) for n in range(0, 20, 2)])
    near = x * (-(square * shortfall / cosh) + 1.0)
    return on.where(size > 0.75, on.where(x < 0.0, -far, far), near)


def normal_cdf(on: Arithmetic, x: Any) -> Any:
    """Return the standard normal distribution function, within 1e-15."""
    size = on.where(abs(x) > 40.0, 40.0, abs(x))  # From here on the tail rounds to 0.
    square = size * size
    density = exp(on, square * -0.5) * (1 / math.sqrt(2 * math.pi))
    # The area from 0 is the density times x + x^3 / 3 + x^5 / (3 * 5) + ...
    series = size * polynomial(square, [1 / math.prod(range(1, n + 1, 2)) for n in range(1, 67, 2)])
    # Further out, Laplace's continued fraction gives the tail: density / (x + 1 / (x + 2 / (x + ...))).
    fraction = size
    for n in range(40, 0, -1):
        fraction = float(n) / fraction + size
    tail = on.where(size > 3.0, density / fraction, -(density * series) + 0.5)
    return on.where(x > 0.0, -tail + 1.0, tail)


def polynomial(x: Any, coefficients: list[float]) -> Any:
    """Evaluate in pairs (Estrin's scheme), whose short dependency chain suits a single row."""
    terms: list[Any] = coefficients
    while len(terms) > 1:
        pairs = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = x * x if len(terms) > 1 else x
    return terms[0]
