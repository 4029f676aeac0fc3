"""XGBoost's trees. A value below the threshold goes left, and a member of a category set goes right."""

from typing import Any

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest import CategorySets, FeatureRule, Trees, assemble_trees
from quickwood.forest.arrays import FEWER_NODES, Array, expect, offsets_of, owners_of, ranges, require
from quickwood.importers.document import Section, to_float32, unknown_field
from quickwood.importers.nodes import Features, number_features, spread, swap_children
from quickwood.importers.xgboost import fields
from quickwood.importers.xgboost.objectives import Version

CATEGORY_LIMIT = 2**24  # XGBoost takes a category from here up to be in no set.
# These releases send a negative category, or one beyond a set's words of bits, the way of a missing one.
STRAYS_ARE_MISSING = (1, 6, 0), (1, 7, 2)
WORD_BITS, MAX_MEMBERS = 32, 2**26


def read_trees(
    trees: list[Section],
    tree_output: Array,
    weights: Array | None,
    n_columns: int,
    n_outputs: int,
    version: Version,
) -> tuple[Trees, Features]:
    """Return the trees and their features. `weights` scales each tree's leaves, as DART needs."""
    parameters = [tree.only(fields.TREE).section("tree_param").only(fields.TREE_PARAMETERS) for tree in trees]
    # XGBoost puts each tree where its id says.
    in_order = all("id" not in tree or tree.integer("id") == index for index, tree in enumerate(trees))
    expect(in_order, "the trees' ids are not in order")
    node_counts = np.array([parameter.count("num_nodes") for parameter in parameters])
    left = _join(trees, int, "left_children", node_counts)
    right = _join(trees, int, "right_children", node_counts)
    conditions = to_float32(_join(trees, float, "split_conditions", node_counts))
    is_split = left != -1

    widths = {max(parameter.count("size_leaf_vector"), 1) for parameter in parameters}
    require(
        len(widths) == 1,
        "a model that mixes trees of different leaf widths is not supported; "
        "train every round with one multi_strategy",
    )
    width = widths.pop()
    expect(width in (1, n_outputs), f"the model has leaves of {width} values for {n_outputs} outputs")
    if width == 1:
        leaf_value = conditions[~is_split, None]
    else:
        leaf_value = to_float32(np.concatenate([_vector_leaves(tree, width) for tree in trees]))
        leaf_value = leaf_value.reshape(-1, width)
    if weights is not None:
        leaf_value *= np.repeat(weights, node_counts)[~is_split, None]

    has_types = any("split_type" in tree for tree in trees)  # Since 1.3.
    tests_set = _flags(trees, "split_type", node_counts, is_split) if has_types else np.zeros_like(is_split)
    default_left = _flags(trees, "default_left", node_counts, is_split)
    category_set, sets, members_go_right = None, None, tests_set
    if tests_set.any():
        category_set, sets = _category_sets(trees, node_counts, tests_set)
        if STRAYS_ARE_MISSING[0] <= version <= STRAYS_ARE_MISSING[1]:
            members_go_right = tests_set & default_left
            sets = _complemented(sets, category_set[tests_set & ~default_left])
    rules = np.where(tests_set[is_split], FeatureRule.FLOORED, FeatureRule.PLAIN)
    columns = _join(trees, int, "split_indices", node_counts)[is_split]
    feature, features = number_features(columns, rules, n_columns)

    # No float is below -inf, and no `<=` says so. "Everything is at most +inf" does, with the sides swapped.
    never_left = is_split & (conditions == -np.inf)
    swapped = members_go_right | never_left
    left, right = swap_children(left, right, swapped)
    has_cover = all("sum_hessian" in tree for tree in trees)  # Vector leaves have none before 3.2.
    assembled = assemble_trees(
        node_counts=node_counts,
        tree_output=tree_output,
        left=left,
        right=right,
        feature=spread(feature, is_split),
        threshold=np.where(never_left, np.inf, np.nextafter(conditions, np.float32(-np.inf))),
        missing_left=default_left ^ swapped,
        leaf_value=leaf_value,
        cover=to_float32(_join(trees, float, "sum_hessian", node_counts)) if has_cover else None,
        category_set=category_set,
        sets=sets,
    )
    return assembled, features


def _join(trees: list[Section], kind: type[int] | type[float], key: str, counts: Array) -> Array:
    """Return one field of all trees, each of which must hold its count of values."""
    parts: list[Any] = [tree.fields.get(key) for tree in trees]
    dtype = np.dtype(np.int64 if kind is int else np.float32)
    # A binary file's arrays are converted as they are joined.
    are_arrays = set(map(type, parts)) == {np.ndarray}
    if not (are_arrays and all(np.can_cast(it, dtype) for it in {part.dtype for part in parts})):
        parts = [tree.integers(key) if kind is int else tree.floats(key) for tree in trees]
        dtype = parts[0].dtype
    if (wrong := np.flatnonzero(np.fromiter(map(len, parts), int) != counts)).size:
        at = wrong[0]
        raise DamageError(f"{key!r} of {trees[at].name} has {len(parts[at])} values; expected {counts[at]}")
    return np.concatenate(parts, dtype=dtype)


def _flags(trees: list[Section], key: str, node_counts: Array, is_split: Array) -> Array:
    """Return the splits where a field is 1. Any value but that and 0 would be a new kind of split."""
    values = np.where(is_split, _join(trees, int, key, node_counts), 0)
    if (unknown := np.flatnonzero(values >> 1)).size:
        raise unknown_field(f"{key}={values[unknown[0]]}", trees[owners_of(node_counts)[unknown[0]]].name)
    return values.astype(bool)


def _vector_leaves(tree: Section, width: int) -> Array:
    """Return the values of a tree's leaves, one leaf after another."""
    rows = np.flatnonzero(tree.integers("left_children") == -1)
    if "leaf_weights" in tree:  # Since 3.2. Before, every node had a row.
        values, rows = tree.floats("leaf_weights"), tree.integers("right_children")[rows]
    else:
        values = tree.floats("base_weights")
    n_rows, rest = divmod(len(values), width)
    fits = rest == 0 and len(rows) <= n_rows and np.all((rows >= 0) & (rows < n_rows))
    expect(fits, f"the vector leaves of {tree.name} are damaged")
    leaves: Array = values.reshape(n_rows, width)[rows].ravel()
    return leaves


def _category_sets(trees: list[Section], node_counts: Array, tests_set: Array) -> tuple[Array, CategorySets]:
    """Return each node's set, or -1, and the sets."""
    node_lists = [tree.integers("categories_nodes") for tree in trees]
    member_lists = [tree.integers("categories") for tree in trees]
    set_counts = np.array([len(nodes) for nodes in node_lists])
    tree_of_set = owners_of(set_counts)
    nodes, members = np.concatenate(node_lists), np.concatenate(member_lists)
    expect(np.all((nodes >= 0) & (nodes < node_counts[tree_of_set])), "a category set's node is out of range")
    expect(np.all((members >= 0) & (members < CATEGORY_LIMIT)), "a category is out of range")

    start = offsets_of(_join(trees, int, "categories_sizes", set_counts))
    first_member = offsets_of(np.array([len(members) for members in member_lists]))
    stated = _join(trees, int, "categories_segments", set_counts) + first_member[tree_of_set]
    expect(np.array_equal(stated, start[:-1]), "the offsets of the model's category sets are damaged")

    category_set = np.full(len(tests_set), -1)
    category_set[nodes + offsets_of(node_counts)[tree_of_set]] = np.arange(len(nodes))
    expect(np.all(category_set[tests_set] >= 0), "a categorical split has no category set")
    return np.where(tests_set, category_set, -1), CategorySets(start, members)


def _complemented(sets: CategorySets, chosen: Array) -> CategorySets:
    """Replace the chosen sets by the other categories that their words of bits can hold."""
    owner, members = owners_of(np.diff(sets.start)), sets.members.astype(np.int64)
    moves = np.isin(owner, chosen)
    bounds = np.zeros(len(sets.start) - 1, np.int64)
    np.maximum.at(bounds, owner[moves], (members[moves] // WORD_BITS + 1) * WORD_BITS)
    require(
        bounds.sum() <= MAX_MEMBERS,
        f"the model's category sets pass the limit of {MAX_MEMBERS:,} members; "
        f"merge rare categories, or {FEWER_NODES}",
    )
    is_other = np.ones(bounds.sum(), bool)
    is_other[offsets_of(bounds)[owner[moves]] + members[moves]] = False
    owner = np.concatenate([owner[~moves], owners_of(bounds)[is_other]])
    members = np.concatenate([members[~moves], ranges(np.zeros_like(bounds), bounds)[is_other]])
    sizes = np.bincount(owner, minlength=len(bounds))
    return CategorySets(offsets_of(sizes), members[np.argsort(owner, kind="stable")])
