"""When a forest's answers count as its library's. Both functions take matrices, and mark rows that differ."""

import numpy as np

from quickwood.forest.arrays import Array

OUTPUT_ULPS = 256  # Each library has its own `exp`, so outputs after a link agree only to rounding.


def differing_bits(ours: Array, theirs: Array) -> Array:
    if ours.shape != theirs.shape:
        return np.ones(len(ours), bool)
    same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs)) | np.isnan(ours) & np.isnan(theirs)
    return np.asarray(~same.all(axis=1))


def differing_outputs(ours: Array, theirs: Array) -> Array:
    if ours.shape != theirs.shape:
        return np.ones(len(ours), bool)
    if ours.dtype.kind == "f":
        coarsest = max(np.finfo(it.dtype).eps for it in (ours, theirs) if it.dtype.kind == "f")
        tolerance = OUTPUT_ULPS * float(coarsest)
        # Near zero, an output is only as exact as the larger numbers that were added to make it.
        scale = max(float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0)), 1.0)
        same = np.isclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        same = ours == theirs
    return np.asarray(~same.all(axis=1))
