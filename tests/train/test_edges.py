"""Bins keep apart what a forest that tries every cut would."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.metrics import f1_score, mean_squared_error

from quickwood import train
from quickwood.train.edges import Guide, choose_edges

N_ROWS = 20_000
DRAWS = {
    "lognormal": lambda random, size: random.lognormal(0, 1.5, size),
    "Pareto": lambda random, size: random.pareto(1.5, size),
    "Cauchy": lambda random, size: random.standard_cauchy(size),
    "zero-inflated": lambda random, size: random.lognormal(size=size) * (random.random(size) < 0.6),
    "clusters": lambda random, size: random.normal(random.choice([0, 1000], size, p=[0.99, 0.01])),
}


def values_of(name, size=N_ROWS):
    return DRAWS[name](np.random.default_rng(0), size).astype(np.float32)


def bins_of(x, y, weights=None, max_bins=255):
    edges = choose_edges(x, max_bins, Guide.of(y, weights))
    assert len(edges) < max_bins
    assert np.all(np.diff(edges) > 0)
    return np.searchsorted(edges, x)


def is_separable(bins, y):
    return len(np.unique(np.column_stack([bins, y]), axis=0)) == len(np.unique(bins))


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "CompactForestClassifier", "DeepForestClassifier"]
)
def test_the_top_of_a_lognormal_is_learned(name):
    x = values_of("lognormal")
    y = x > np.quantile(x, 0.998)
    forest = getattr(train, name)(20, random_state=0).fit(x[:, None], y)
    assert f1_score(y, forest.predict(x[:, None])) >= 0.98


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("quantiles", [(0.998, 1), (0.7, 0.7005), (0.9, 0.9001)], ids=str)
def test_a_rare_label_in_a_tail_or_a_band_has_bins_of_its_own(name, quantiles):
    x = values_of(name)
    low, high = np.quantile(x, quantiles)
    y = ((low < x) & (x <= high)).astype(np.int32)
    assert y.any()
    assert is_separable(bins_of(x, y), y)
    assert is_separable(bins_of(-x, y), y)


def test_a_rare_class_among_noisy_ones_has_bins_of_its_own():
    x = values_of("lognormal")
    y = np.where((x > 1) & (x < 1.01), 1, np.random.default_rng(1).choice([0, 2], N_ROWS))
    assert is_separable(bins_of(x, y), y == 1)


def test_a_few_rows_among_a_million_are_not_passed_over():
    x = values_of("lognormal", 10**6)
    y = np.isin(x, np.sort(x)[600_000:600_005]).astype(np.int32)
    bins = bins_of(x, y)
    assert_array_equal(np.isin(bins, bins[y == 1]), y)


@pytest.mark.parametrize("name", DRAWS)
def test_extremes_are_kept_apart_whatever_the_target(name):
    x = values_of(name)
    counts = np.bincount(bins_of(x, np.zeros(N_ROWS, np.int32))[x != 0])
    assert counts[-2:].max() == 1
    assert counts.max() < 2.5 * N_ROWS / 255  # The middle pays for it with no more than this.


@pytest.mark.parametrize("name", ["lognormal", "Pareto", "Cauchy"])
def test_regression_on_heavy_tails_is_as_good_as_scikit_learns(name):
    ratios = []
    for seed in range(9):  # A few rows decide each one's error.
        random = np.random.default_rng(seed)
        X = DRAWS[name](random, (10_000, 2))
        X = X[np.argsort(np.abs(X).max(axis=1))]  # So that no held-out row is the most extreme.
        y = X @ [1, 0.5] + random.normal(size=len(X))
        trees = (it.RandomForestRegressor(1, bootstrap=False, random_state=0) for it in (train, ensemble))
        ours, theirs = (mean_squared_error(y[::2], it.fit(X[1::2], y[1::2]).predict(X[::2])) for it in trees)
        ratios.append(ours / theirs)
    assert np.median(ratios) < 1.15


def test_bins_follow_the_weights():
    x, y = values_of("lognormal"), np.random.default_rng(1).integers(2, size=N_ROWS)
    chosen = (x > 1) & (x < 1.04)
    assert len(np.unique(bins_of(x, y)[chosen])) < 5
    assert len(np.unique(bins_of(x, y, np.where(chosen, 1000, 1))[chosen])) > 50
    assert_array_equal(bins_of(x, y, chosen * 1)[chosen], bins_of(x[chosen], y[chosen]))


@pytest.mark.parametrize("share", [0.5, 0.002])
def test_labels_of_noise_move_no_edge(share):
    x, y = values_of("lognormal"), (np.random.default_rng(1).random(N_ROWS) < share).astype(np.int32)
    assert_array_equal(bins_of(x, y), bins_of(x, np.zeros_like(y)))


@pytest.mark.parametrize("max_bins", [2, 3, 7, 255])
@pytest.mark.parametrize("n_values", [256, 300, 5000])
def test_every_bin_is_used_in_either_precision(max_bins, n_values):
    random = np.random.default_rng(0)
    x = random.choice(np.append(values_of("Cauchy", n_values), [0.0, -0.0, np.nan, -np.nan]), N_ROWS)
    y = np.nan_to_num(x * 1000 + random.normal(size=N_ROWS)).astype(np.int64)[:, None]
    single, double = (bins_of(x.astype(dtype), y, max_bins=max_bins) for dtype in (np.float32, np.float64))
    assert len(np.unique(single[~np.isnan(x)])) == max_bins
    assert_array_equal(single, double)


def test_a_value_that_neither_side_of_a_split_saw_goes_to_the_nearer():
    # The rows with a 1 in the second column give the first its bins, crowded at the low end.
    X = [[0, 0], [1000, 0]] + [[value, 1] for value in [*range(1, 50), 400, 600]]
    y = [0, 1] + [1000] * 51
    forest = train.RandomForestRegressor(1, bootstrap=False).fit(X, y)
    assert forest.predict([[400, 0], [600, 0]]).tolist() == [0, 1]
