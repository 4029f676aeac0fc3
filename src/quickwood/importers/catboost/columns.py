"""A model's columns, and each numbered test as a split on one of them.

A statistic depends only on its key, so it is worked out here for every key, in CatBoost's float32.
"""

from collections import defaultdict
from typing import NamedTuple, TypeVar

import numpy as np

from quickwood.forest import Categories, Lookup, Part
from quickwood.forest.arrays import Array, expect, require
from quickwood.forest.lookups import keys_of
from quickwood.importers.catboost.stored import Counts, Projection, Statistic, Stored

MAX_TABLE_CELLS = 2**30
T = TypeVar("T")


class Tests(NamedTuple):
    """A row passes a test if it is above the threshold or, for a one-hot value, if it has that code."""

    column: Array
    value: Array
    is_one_hot: Array
    missing_passes: Array


class Columns(NamedTuple):
    n_columns: int
    names: tuple[str, ...] | None
    categories: dict[int, Categories]
    lookups: tuple[Lookup, ...]
    tests: Tests


def columns_of(stored: Stored) -> Columns:
    named = sorted([(it.column, it.name) for it in stored.numbers] + [*stored.categories])
    n_columns, names = len(named), tuple(name for _, name in named)
    expect([column for column, _ in named] == list(range(n_columns)), "the model's features are misnumbered")
    is_named = all(names) and names != tuple(map(str, range(n_columns)))

    hashed = Categories((), "hash" if stored.statistics else "missing", numbers_are_codes=False, hashed=True)
    categories, lookups = {it.column: hashed for it in stored.categories}, []
    groups = [(it.column, it.borders, False, it.missing_is_above) for it in stored.numbers]
    for feature, hashes in stored.one_hots:
        column, codes = _at(stored.categories, feature).column, np.arange(len(hashes))
        expect(len(np.unique(hashes)) == len(hashes), "a one-hot value is listed twice")
        if stored.statistics:  # The column then holds hashes, and a table gives their codes.
            keys = keys_of(hashes[:, None].astype(np.int64))
            found = np.append(np.argsort(keys), np.nan)[:, None]
            lookups.append(_lookup(stored, Projection((feature,), (), ()), np.sort(keys), found))
            column = n_columns + len(lookups) - 1
        else:
            categories[column] = Categories(tuple(hashes.tolist()), "missing", False, hashed=True)
        groups.append((column, codes, True, False))

    tables, derived = _tabulated(stored)
    first = n_columns + len(lookups)
    groups += [
        (first + at, it.borders, False, False) for at, it in zip(derived, stored.statistics, strict=True)
    ]
    groups.append((0, np.zeros(0), False, False))
    columns, values, is_one_hot, missing_passes = zip(*groups, strict=True)
    sizes = [len(group) for group in values]
    tests = Tests(
        np.repeat(columns, sizes),
        np.concatenate(values),
        np.repeat(is_one_hot, sizes),
        np.repeat(missing_passes, sizes),
    )
    return Columns(n_columns, names if is_named else None, categories, (*lookups, *tables), tests)


def _at(features: list[T], index: int) -> T:
    expect(0 <= index < len(features), f"feature {index} is out of range: the model has {len(features)}")
    return features[index]


def _tabulated(stored: Stored) -> tuple[list[Lookup], list[int]]:
    """Return a table for each projection, and each statistic's place among their columns."""
    sharing = defaultdict[Projection, list[int]](list)
    for index, statistic in enumerate(stored.statistics):
        sharing[statistic.projection].append(index)
    tables, n_cells = [], 0
    for projection, members in sharing.items():
        statistics = [stored.statistics[index] for index in members]
        counts = {id(it.counts): it.counts for it in statistics if it.counts}
        require(
            all(it.counts for it in statistics),
            "the model lacks the counts of its categories, as with final_ctr_computation_mode='Skip'; "
            "train without that",
        )
        keys = np.unique(np.concatenate([it.keys for it in counts.values()]))
        n_cells += sum(len(keys) + it.counts.rows.size for it in statistics if it.counts)
        require(
            n_cells <= MAX_TABLE_CELLS,
            f"the model's statistics pass the limit of {MAX_TABLE_CELLS:,} values; "
            "train with a lower ctr_leaf_count_limit",
        )
        places = {identity: np.searchsorted(keys, it.keys) for identity, it in counts.items()}
        values = np.empty((len(keys) + 1, len(statistics)), np.float32)
        for column, it in zip(values.T, statistics, strict=True):
            own = _values_of(it, counts[id(it.counts)])
            column[:], column[places[id(it.counts)]] = own[-1], own[:-1]
        tables.append(_lookup(stored, projection, keys, values))
    return tables, np.argsort([index for members in sharing.values() for index in members]).tolist()


def _values_of(statistic: Statistic, counts: Counts) -> Array:
    """Return the statistic for each key, and then for an unseen one."""
    rows, border = np.pad(counts.rows, [(0, 1), (0, 0)]), statistic.target_border
    if "Mean" in statistic.kind:
        expect(rows.shape[1] == 2, "a table of means is damaged")
        good, total = rows.T
    elif statistic.kind in ("Counter", "FeatureFreq"):
        good, total = rows[:, 0], np.array(counts.denominator)
    else:
        expect(0 <= border < rows.shape[1], f"a statistic's class {border} is out of range")
        above = rows[:, 1] if rows.shape[1] == 2 else rows[:, border + 1 :].sum(axis=1)
        good, total = rows[:, border] if statistic.kind == "Buckets" else above, rows.sum(axis=1)
    prior_good, prior_total, shift, scale = np.array(
        [*statistic.prior, statistic.shift, statistic.scale], "f4"
    )
    values: Array = ((good.astype("f4") + prior_good) / (total.astype("f4") + prior_total) + shift) * scale
    return values


def _lookup(stored: Stored, projection: Projection, keys: Array, values: Array) -> Lookup:
    parts = [(_at(stored.categories, feature).column, Part.HASH, 0.0) for feature in projection.categories]
    for feature, border in projection.above:
        number = _at(stored.numbers, feature)
        parts.append(
            (number.column, Part.ABOVE_OR_MISSING if number.missing_is_above else Part.ABOVE, border)
        )
    parts += [
        (_at(stored.categories, feature).column, Part.EQUAL, value) for feature, value in projection.equal
    ]
    column, kind, value = np.reshape(parts, (-1, 3)).T
    return Lookup(part_column=column, part_kind=kind, part_value=value, keys=keys, values=values)
