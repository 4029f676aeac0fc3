"""Growth on the device, held to the CPU's."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import clone, is_classifier

from quickwood.forest import qwf
from quickwood.model import forest_of
from quickwood.train.cpu import CpuGrower
from quickwood.train.cuda import CudaGrower
from quickwood.train.cuda.plan import Sizes
from tests.forests import assert_same_bits
from tests.train.plain_growth import assert_same_tree

# With these a few hundred rows make huge, large and small nodes, in several chunks and spans.
SHRUNK = Sizes(
    small_rows=12, chunk_rows=40, span_rows=150, huge_rows=100, dense_spacing=8, histogram_bytes_per_row=2**30
)
# With these, two levels of 70 rows launch every kernel.
TINY = replace(SHRUNK, small_rows=22, chunk_rows=34, span_rows=34, huge_rows=35)


def grown_by(grower, trees):
    grown = {}
    grower.grow(trees, grown.__setitem__)
    assert sorted(grown) == list(trees)
    return [grown[tree] for tree in trees]


def check_trees(growth, trees=range(2), sizes=SHRUNK, **changed_sizes):
    """Return the trees, which must be the CPU's."""
    grower = CudaGrower(growth, "cuda")
    grower.sizes = replace(sizes, **changed_sizes)
    found = grown_by(grower, trees)
    for ours, expected in zip(found, grown_by(CpuGrower(growth, 1), trees), strict=True):
        assert_same_tree(ours, expected)
        assert np.array_equal(np.signbit(ours.nodes["decrease"]), np.signbit(expected.nodes["decrease"]))
    return found


def check_fit(estimator, X, y, sample_weight=None):
    """Fit on both devices. The forests and their out-of-bag scores must have the same bits."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*have no out-of-bag score")
        ours, expected = (
            clone(estimator)
            .set_params(device=device, oob_score=True, random_state=0)
            .fit(X, y, sample_weight)
            for device in ("cuda", "cpu")
        )
    assert qwf.dumps(forest_of(ours._model)) == qwf.dumps(forest_of(expected._model))
    scores = "oob_decision_function_" if is_classifier(estimator) else "oob_prediction_"
    assert np.isfinite(getattr(expected, scores)).any()
    assert_same_bits(getattr(ours, scores), getattr(expected, scores))
    assert_same_bits(ours.feature_importances_, expected.feature_importances_)
    return ours, expected


def mixed_rows(n_rows):
    """Return rows with gaps, whose third column holds categories, and a target that depends on them."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 5))
    X[:, 2] = random.integers(9, size=n_rows)
    target = X[:, 0] + X[:, 2] % 3 + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.1] = np.nan
    return X, target
