"""Histogram gradient boosting, which compares in float64 and encodes categories itself.

Its encoder moves the category columns to the front, and the trees number the columns in that order.
"""

from typing import Any

import numpy as np

from quickwood.forest import (
    CategorySets,
    Encoding,
    FeatureRule,
    Forest,
    Reduction,
    assemble_trees,
)
from quickwood.forest.arrays import Array, expect, offsets_of, owners_of, require_within
from quickwood.importers.nodes import number_features, spread, swap_children
from quickwood.importers.options import Rounds, count_rounds
from quickwood.importers.sklearn.conventions import boosting_link, names_of
from quickwood.importers.sklearn.encoders import Codes, categories_of, read_codes
from quickwood.importers.sklearn.fields import check_predictors

N_CODES = 256  # A set is this many bits.


def read_histogram_boosting(estimator: Any, rounds: Rounds) -> Forest:
    stages = estimator._predictors[: count_rounds(rounds, len(estimator._predictors))]
    predictors = [predictor for stage in stages for predictor in stage]
    check_predictors(predictors)
    node_counts = np.array([len(predictor.nodes) for predictor in predictors])

    def join(field: str) -> Array:
        return np.concatenate([predictor.nodes[field] for predictor in predictors])

    n_columns = estimator.n_features_in_
    is_category = (
        np.zeros(n_columns, bool) if estimator.is_categorical_ is None else estimator.is_categorical_
    )
    column_at = np.argsort(~is_category, kind="stable")
    is_split, position = join("is_leaf") == 0, join("feature_idx")
    require_within(position[is_split], 0, n_columns, "feature")
    feature, features = number_features(column_at[position[is_split]], FeatureRule.PLAIN, n_columns)

    tests_set, missing_left = is_split & (join("is_categorical") != 0), join("missing_go_to_left") != 0
    codes = _read_codes(estimator, np.flatnonzero(is_category).tolist())
    tested = position[tests_set]
    require_within(tested, 0, is_category.sum(), "category feature")
    # An unseen value follows the missing ones, and here it is in no set. So that side must be the right one.
    swapped = tests_set & missing_left
    in_set = _left_codes(predictors, join("bitset_idx")[tests_set], owners_of(node_counts)[tests_set])
    in_set ^= swapped[tests_set, None]
    none_code = codes.none_code[tested]
    missing_left[tests_set] = (none_code >= 0) & in_set[np.arange(len(tested)), none_code]
    n_codes = np.diff(codes.start)
    member = np.full((len(n_codes), N_CODES), np.nan)
    member[np.arange(N_CODES) < n_codes[:, None]] = codes.member
    in_set &= ~np.isnan(member)[tested]
    set_of_member, code = np.nonzero(in_set)

    left = np.where(is_split, join("left").astype(np.int64), -1)
    left, right = swap_children(left, join("right").astype(np.int64), swapped)
    trees = assemble_trees(
        node_counts=node_counts,
        tree_output=np.arange(len(predictors)) % len(stages[0]),
        left=left,
        right=right,
        feature=spread(feature, is_split),
        threshold=join("num_threshold"),
        missing_left=missing_left,
        leaf_value=join("value")[~is_split, None],
        cover=join("count"),
        category_set=spread(np.arange(len(tested)), tests_set),
        sets=CategorySets(offsets_of(in_set.sum(axis=1)), member[tested[set_of_member], code]),
    )
    encoding = Encoding(
        n_columns=n_columns,
        feature_column=features.column,
        feature_rule=features.rule,
        names=names_of(estimator),
        categories=codes.lists,
        absent_entries="refuse",
    )
    reduction = Reduction(0.0 + np.ravel(estimator._baseline_prediction))
    link = boosting_link(estimator, zero_is_second_class=False)
    return Forest(encoding=encoding, trees=trees, reduction=reduction, link=link)


def _left_codes(predictors: list[Any], bitset: Array, tree_of_split: Array) -> Array:
    """Return which codes go left at each category split, as (n_splits, N_CODES) booleans."""
    bitsets = [predictor.raw_left_cat_bitsets for predictor in predictors]
    counts = np.array([len(words) for words in bitsets])
    expect(np.all(bitset < counts[tree_of_split]), "a split's category set is out of range")
    words = np.concatenate(bitsets)[offsets_of(counts)[tree_of_split] + bitset].astype("<u4")
    return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(bool)


def _read_codes(estimator: Any, columns: list[int]) -> Codes:
    known = []
    if columns:
        known = categories_of(estimator._preprocessor.named_transformers_["encoder"], len(columns))
        expect(max(map(len, known)) <= N_CODES, "a column has more categories than a set has bits")
    return read_codes(estimator, list(zip(columns, known, strict=True)))
