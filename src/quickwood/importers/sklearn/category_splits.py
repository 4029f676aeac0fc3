"""The category splits of `sklearn.tree`, from scikit-learn 1.10.

A best split stores a bit for each code, and a random split the seed of a hash of the code. Both become sets.
An unseen value follows the missing ones, and here it is in no set, so a set holds the categories that go the
*other* way. It holds only those that can reach its split: each split on a column about halves them, which
keeps a deep tree on thousands of categories small.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import CategorySets, Trees
from quickwood.forest.arrays import Array, expect, offsets_of, owners_of, ranges, require
from quickwood.importers.document import unknown_field
from quickwood.importers.sklearn.conventions import label_of
from quickwood.importers.sklearn.encoders import Codes, categories_of, read_codes

MAX_MEMBERS = 2**26  # Of all sets together. Compiling takes about 100 bytes for each.
N_BITS = 256


class Kind(IntEnum):
    """The values of a split's `split_kind`."""

    NUMERIC = 0
    BITSET = 1
    HASH = 2


@dataclass(frozen=True, kw_only=True)
class CategorySplits:
    """The splits that test a category, in the order of the members' nodes."""

    at_node: Array  # A mask of the nodes, one tree after another.
    codes: Codes
    encoded: Array  # Which of `codes`' columns each one tests.
    words: Array  # uint32 (n_splits, 8): the codes that go left, or first of all the seed
    is_hash: Array
    swapped: Array  # Missing goes to scikit-learn's left, so the set is of those that go right.

    @property
    def missing_in_set(self) -> Array:
        """A missing value goes with the set only as the category None."""
        code = self.codes.none_code[self.encoded]
        result: Array = (code >= 0) & self._in_set(np.arange(len(code)), code.clip(min=0))
        return result

    def with_sets(self, trees: Trees) -> Trees:
        """Fill the sets of trees whose `category_set` numbers these splits."""
        above, follows_set = self._nearest_above(trees)
        # The codes that reach the splits of one generation, as runs: those in each one's set, then the rest.
        splits = np.flatnonzero(above < 0)
        counts = np.diff(self.codes.start)[self.encoded[splits]]
        arriving, begin = np.arange(counts.max(initial=0), dtype=np.int32), np.zeros_like(counts)
        set_of_split, sizes, members, n_sets, n_members = np.full(len(above), -1), [], [], 0, 0
        while len(splits):
            require(
                n_members + counts.sum() // 2 <= MAX_MEMBERS,
                f"the model's category sets would hold more than the limit of {MAX_MEMBERS:,} members; "
                "fit fewer or shallower trees, or merge rare categories",
            )
            owner, code = owners_of(counts), arriving[ranges(begin, counts)]
            member = self.codes.member[self.codes.start[self.encoded[splits]][owner] + code]
            in_set = self._in_set(splits[owner], code) & ~np.isnan(member)
            n_in_set = np.bincount(owner[in_set], minlength=len(splits))
            set_of_split[splits] = n_sets + np.arange(len(splits))
            sizes.append(n_in_set)
            members.append(member[in_set])
            arriving = np.concatenate([code[in_set], code[~in_set]])
            runs = np.concatenate([n_in_set, counts - n_in_set])
            below = np.flatnonzero((above >= 0) & (set_of_split[above] >= n_sets))
            run = set_of_split[above[below]] - n_sets + np.where(follows_set[below], 0, len(splits))
            n_sets, n_members = n_sets + len(splits), n_members + len(members[-1])
            splits, begin, counts = below, offsets_of(runs)[run], runs[run]
        sets = CategorySets(offsets_of(np.concatenate(sizes)), np.concatenate(members))
        return replace(trees, category_set=np.append(set_of_split, -1)[trees.category_set], sets=sets)

    def _in_set(self, split: Array, code: Array) -> Array:
        code, is_hash = code.astype(np.uint32), self.is_hash[split]
        word = self.words[split, np.where(is_hash, 0, code % N_BITS // 32)]
        bit = np.where(is_hash, _mix(word ^ code), word >> code % 32) & 1
        result: Array = bit.astype(bool) ^ self.swapped[split]
        return result

    def _nearest_above(self, trees: Trees) -> tuple[Array, Array]:
        """Return each split's nearest ancestor on its column, or -1; and whether it is on that one's left."""
        parent, splits = np.full(trees.n_nodes, -1), np.flatnonzero(~trees.is_leaf)
        parent[splits + 1] = parent[trees.right[splits]] = splits
        encoded = np.append(self.encoded, -1)[trees.category_set]
        above, is_left = np.full(len(self.encoded), -1), np.zeros(len(self.encoded), bool)
        nodes = climbing = np.flatnonzero(trees.category_set >= 0)
        while len(nodes):
            up = parent[climbing]
            found = (up >= 0) & (encoded[up] == encoded[nodes])
            own = trees.category_set[nodes[found]]
            above[own], is_left[own] = trees.category_set[up[found]], (climbing == up + 1)[found]
            nodes, climbing = nodes[(up >= 0) & ~found], up[(up >= 0) & ~found]
        return above, is_left


def _mix(bits: Array) -> Array:
    """Chris Wellons' lowbias32 hash, of uint32."""
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B):
        bits = (bits ^ bits >> shift) * np.uint32(factor)
    mixed: Array = bits ^ bits >> 16
    return mixed


def read_category_splits(
    estimator: Any, members: Sequence[Any], columns: Sequence[Array] | None, *, allows_missing: bool
) -> CategorySplits | None:
    """Return None if no member has category columns. `columns` lists, for each, the columns that it saw."""
    trees = [member.tree_ for member in members]
    if not hasattr(trees[0], "split_kind"):
        return None
    is_split = np.concatenate([tree.children_left != -1 for tree in trees])
    kind = np.concatenate([tree.split_kind for tree in trees])[is_split]
    if len(strange := kind[~np.isin(kind, list(Kind))]):
        raise unknown_field(f"split_kind={strange[0]}", "a node")
    if not kind.any() and all(getattr(member, "is_categorical_", None) is None for member in members):
        return None
    columns = [np.arange(estimator.n_features_in_)] * len(members) if columns is None else columns
    encoders, encoded_at = _find_encoders(estimator, members, columns)
    features = [tree.feature[tree.children_left != -1] for tree in trees]
    encoded = np.concatenate([at[own] for at, own in zip(encoded_at, features, strict=True)])
    tests_set = kind != Kind.NUMERIC
    expect(np.array_equal(encoded >= 0, tests_set), "a split does not suit the type of its column")
    codes = read_codes(estimator, encoders, allows_missing=allows_missing)
    tested = np.concatenate([seen[own] for seen, own in zip(columns, features, strict=True)])
    if len(both := np.intersect1d(tested[~tests_set], list(codes.lists))):
        raise ModelError(
            f"some trees read {label_of(estimator, int(both[0]))} as categories and others as numbers, since "
            "categorical_features counts within each tree's own sample of columns; fit with max_features=1.0"
        )
    at_node = is_split.copy()
    at_node[is_split] = tests_set
    masks = np.split(at_node, offsets_of(np.array([tree.node_count for tree in trees]))[1:-1])
    return CategorySplits(
        at_node=at_node,
        codes=codes,
        encoded=encoded[tests_set],
        words=np.concatenate([tree._left_cat_bitset[own] for tree, own in zip(trees, masks, strict=True)]),
        is_hash=kind[tests_set] == Kind.HASH,
        swapped=np.concatenate([tree.missing_go_to_left for tree in trees])[at_node] != 0,
    )


def _find_encoders(
    estimator: Any, members: Sequence[Any], columns: Sequence[Array]
) -> tuple[list[tuple[int, Array]], list[Array]]:
    """Return each encoded column with its values; and for each member's features, which one it is, or -1.

    A forest encodes for all its trees. In bagging and AdaBoost each tree encodes for itself.
    """
    encoders: list[tuple[int, Array]] = []

    def add(owner: Any, seen: Array) -> Array:
        at = np.full(len(seen), -1)
        if getattr(owner, "is_categorical_", None) is not None:
            require(
                owner._preprocessor is not None,
                "this tree is part of a forest, which holds its categories; compile the whole forest",
            )
            features = np.flatnonzero(owner.is_categorical_)
            at[features] = len(encoders) + np.arange(len(features))
            known = categories_of(owner._preprocessor.named_transformers_["categorical"], len(features))
            encoders.extend(zip(seen[features].tolist(), known, strict=True))
        return at

    if getattr(estimator, "is_categorical_", None) is not None:
        return encoders, [add(estimator, columns[0])] * len(members)
    return encoders, list(map(add, members, columns))
