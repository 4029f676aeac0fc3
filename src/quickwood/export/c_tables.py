"""A forest's stages as the tables and switches that the C file's templates read.

Each template explains its own tables. A *value* there is a used feature: a column under one rule.
"""

from typing import Any, TypeAlias

import numpy as np

from quickwood.export.text import narrowest
from quickwood.forest import Combination, FeatureRule, Forest, Part
from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.layouts import merge_equal_rows, set_bit_starts, set_bitmap
from quickwood.forest.lookups import KEY_FACTOR
from quickwood.forest.splits import Splits, comparison_dtype, distinct, round_down

Values: TypeAlias = dict[str, object]


def of_encoding(forest: Forest, value_dtype: np.dtype[Any]) -> Values:
    encoding, used = forest.encoding, forest.used_features
    rules = encoding.feature_rule[used]
    has_rules = bool(np.any(rules != FeatureRule.PLAIN))
    return {
        "value_type": value_dtype,
        "n_values": len(used),
        "n_slots": max(len(used), 1),
        "value_column": encoding.feature_column[used],
        "has_rules": has_rules,
        "value_rule": rules if has_rules else None,
        **{rule.name.lower(): rule.value for rule in FeatureRule},
        "has_zero_rule": FeatureRule.ZERO_IS_MISSING in rules,
        "has_rounding": bool(np.any(rules >= FeatureRule.FLOORED)),
        "has_zero_band": bool(encoding.zero_band),
        "zero_band": round_down(np.array([encoding.zero_band]), value_dtype)[0],
        "whole_from": value_dtype.type(2 ** np.finfo(value_dtype).nmant),
        "whole_type": np.dtype(f"i{value_dtype.itemsize}"),
        "has_marker": not np.isnan(encoding.missing_value),
        "refuses_missing": not encoding.allows_missing,
        "refuses_infinity": not encoding.allows_infinity,
        "n_lookups": len(encoding.lookups),
    }


@np.errstate(over="ignore")
def marker_of(forest: Forest, row_dtype: np.dtype[Any], value_dtype: np.dtype[Any]) -> Any:
    """Return the number that also means missing, which is compared in the precision of the rows."""
    return value_dtype.type(comparison_dtype(forest, row_dtype).type(forest.encoding.missing_value))


def of_lookups(forest: Forest) -> Values:
    encoding, lookups = forest.encoding, forest.encoding.lookups
    if not lookups:
        return {}
    columns = np.concatenate([lookup.part_column for lookup in lookups])
    return {
        "n_derived": encoding.n_derived,
        "key_factor": np.uint64(KEY_FACTOR),
        **{part.name.lower(): part.value for part in Part},
        "first_part": offsets_of(np.array([len(lookup.part_column) for lookup in lookups])),
        "part_column": columns,
        "part_holds_hashes": np.isin(columns, encoding.hash_columns).astype(np.uint8),
        "part_kind": np.concatenate([lookup.part_kind for lookup in lookups]),
        "part_value": np.concatenate([lookup.part_value for lookup in lookups]),
        "first_key": offsets_of(np.array([len(lookup.keys) for lookup in lookups])),
        "keys": np.concatenate([lookup.keys for lookup in lookups]),
        "lookup_width": np.array([lookup.width for lookup in lookups]),
        "first_entry": offsets_of(np.array([lookup.values.size for lookup in lookups]))[:-1],
        "entries": np.concatenate([lookup.values.ravel() for lookup in lookups]),
        "lookup_marker": marker_of(forest, np.dtype(np.float64), np.dtype(np.float32)),
    }


def of_splits(splits: Splits) -> Values:
    trees, numeric, sets = splits.trees, splits.numeric_nodes, splits.set_tests
    reads = 2 * splits.feature.astype(np.int64) + trees.missing_left
    first, number = distinct(reads[numeric], splits.threshold[numeric])
    test = np.zeros(trees.n_nodes, np.int64)
    test[sets.nodes], test[numeric] = np.arange(len(sets.nodes)), len(sets.nodes) + number
    nodes = np.flatnonzero(~trees.is_leaf)
    values: Values = {
        "n_trees": trees.n_trees,
        "first_leaf": offsets_of(trees.leaf_counts),
        "left_leaves": trees.first_leaf[trees.right[nodes]] - trees.first_leaf[nodes],
        "split_test": test[nodes],
        "test_reads": reads[np.concatenate([sets.nodes, numeric[first]])],
        "thresholds": splits.threshold[numeric[first]],
        "n_sets": len(sets.nodes),
    }
    if len(sets.nodes):
        first_bit = set_bit_starts(splits)
        values |= {
            "first_member": sets.members.start,
            "members": sets.members.value,
            "first_bit": first_bit[:-1],
            "set_bits": set_bitmap(splits)[: first_bit[-1] // 8 + 1],
        }
    return values


def of_leaves(splits: Splits) -> Values:
    trees, reduction = splits.trees, splits.forest.reduction
    rows, row_of_leaf = merge_equal_rows(trees.leaf_value)
    shares_leaves = _n_bytes(rows, row_of_leaf) < _n_bytes(trees.leaf_value)
    has_tree_outputs = bool(trees.tree_output.any())
    values: Values = {
        "leaf_width": trees.leaf_width,
        "shares_leaves": shares_leaves,
        "leaf_values": rows if shares_leaves else trees.leaf_value,
        "leaf_row": row_of_leaf if shares_leaves else None,
        "has_tree_outputs": has_tree_outputs,
        "tree_output": trees.tree_output if has_tree_outputs else None,
        "start": reduction.start if reduction.weights is None else None,
        "tree_weight": reduction.weights,
        **{f"is_{way.name.lower()}": way is reduction.combination for way in Combination},
        "is_linear": trees.linear is not None,
    }
    if linear := trees.linear:
        values |= {
            "leaf_constant": linear.constant,
            "first_term": linear.start,
            "term_value": splits.renumber(linear.feature),
            "term_weight": linear.weight,
        }
    return values


def table_bytes(values: Values) -> int:
    return _n_bytes(*(value for value in values.values() if isinstance(value, np.ndarray)))


def _n_bytes(*tables: Array) -> int:
    return sum(narrowest(numbers).nbytes for numbers in tables)
