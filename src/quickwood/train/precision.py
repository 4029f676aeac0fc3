"""Whether a table can be rounded to float32, in which forests predict fastest.

Any large column has a few values that rounding merges by chance, and bins would merge them anyway. Timestamps
and identifiers lose far more than that.
"""

import numpy as np

from quickwood.forest.arrays import Array

NOISE = 2.0**-36  # Fractions that are relatively closer differ only as 0.1 + 0.2 and 0.3 do.
CROWD = 16  # So many values in one are no chance, unless the column is dense enough to explain it.


@np.errstate(over="ignore")
def is_exact_in_float32(values: Array) -> bool:
    return bool(np.all((values == values.astype(np.float32)) | np.isnan(values)))


@np.errstate(over="ignore")
def needs_float64(values: Array) -> bool:
    """Whether float32 overflows on these float64 values, or merges some that a split should tell apart."""
    if is_exact_in_float32(values):
        return False
    distinct = _distinct(values[~np.isnan(values)])
    rounded = distinct.astype(np.float32)
    if np.isinf(rounded).any():
        return True
    first, last = _merged(rounded)
    low, high = distinct[first], distinct[last]
    if np.any((low == np.floor(low)) & (high == np.floor(high))):
        return True
    is_real = high - low > NOISE * np.minimum(np.abs(rounded[first]), np.ptp(distinct))
    return _is_beyond_chance((last - first)[is_real], len(distinct))


@np.errstate(over="ignore")
def spoilt_by_float32(values: Array) -> Array:
    """Return which of these overflow, or merge with the one before. No others can need float64."""
    rounded = values.astype(np.float32)
    is_spoilt: Array = np.isinf(rounded)
    is_spoilt[1:] |= rounded[1:] == rounded[:-1]
    return is_spoilt


def float64_merges(integers: Array) -> bool:
    """Whether even float64 merges some of these integers that a split should tell apart."""
    distinct = _distinct(integers)
    first, last = _merged(distinct.astype(np.float64))
    return _is_beyond_chance(last - first, len(distinct))


def _distinct(values: Array) -> Array:
    ascending = np.sort(values)
    return np.concatenate([ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]]])


def _merged(rounded: Array) -> tuple[Array, Array]:
    """Return the first and last place of each run of equal values."""
    ends = np.flatnonzero(np.diff(rounded[1:] == rounded[:-1], prepend=False, append=False))
    return ends[::2], ends[1::2]


def _is_beyond_chance(n_lost: Array, n_distinct: int) -> bool:
    """`n_lost` counts the values that each merger loses."""
    # Of n values spread as widely as they are large, float32 loses about n**2 / 2**25. This allows for 64
    # times that, as in a column of latitudes, and for one more to each bin's worth of values.
    allowed = n_distinct**2 // 2**19 + n_distinct // 256
    return bool(n_lost.sum() > allowed or n_lost.max(initial=0) >= CROWD + n_distinct // 2**16)
