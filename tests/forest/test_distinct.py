"""Merging equal tuples and equal rows."""

import numpy as np
import pytest

from quickwood.forest.layouts import CACHED_ROWS, merge_equal_rows
from quickwood.forest.splits import LEAST_PACKED, distinct

CHOICES = {
    "flags": np.array([False, True]),
    "bytes": np.array([-128, -1, 127], np.int8),
    "words": np.array([-(2**31), 0, 2**31 - 1], np.int32),
    "wide": np.array([-(2**63), 5, 2**63 - 1]),
    "hashes": np.array([0, 2**63, 2**64 - 1], np.uint64),
    "floats": np.array([-np.inf, -0.0, 0.0, 1e-45, np.inf], np.float32),
}


@pytest.mark.parametrize("kinds", ["bytes floats", "wide flags hashes", "words flags", "words words bytes"])
def test_each_distinct_tuple_is_found_where_it_first_occurs(kinds):
    random = np.random.default_rng(0)
    keys = [random.choice(CHOICES[kind], LEAST_PACKED + 24) for kind in kinds.split()]
    tuples = list(zip(*(key.tolist() for key in keys), strict=True))
    ascending = sorted(set(tuples))
    first, number = distinct(*keys)
    assert first.tolist() == [tuples.index(it) for it in ascending]
    assert number.tolist() == [ascending.index(it) for it in tuples]


def test_rows_merge_only_if_their_bits_are_equal():
    values = np.random.default_rng(0).choice([0.0, -0.0, 1.0], (CACHED_ROWS + 9, 2))
    # The last row hashes to 0, as the first does.
    mixed = 0x9E3779B97F4A7C15
    values[0], values[-1] = 0.0, np.array([1, mixed ^ mixed >> 29], np.uint64).view(np.float64)
    kept, payloads = merge_equal_rows(values)
    assert len(kept) == 10 and kept[payloads].tobytes() == values.tobytes()
