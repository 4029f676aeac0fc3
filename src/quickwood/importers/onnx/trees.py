"""From nodes and votes to `Trees`."""

import numpy as np

from quickwood.errors import DamageError, ModelError
from quickwood.forest import Combination, FeatureRule, Trees, assemble_trees
from quickwood.forest.arrays import Array, offsets_of, owners_of, ranges, require, require_within
from quickwood.forest.trees import MAX_DEPTH, TOO_DEEP
from quickwood.importers.nodes import Features, number_features, spread
from quickwood.importers.onnx.layouts import Mode, Nodes, Votes
from quickwood.importers.onnx.messages import WAY_OUT, require_supported
from quickwood.importers.onnx.splits import restate, sets_of

# Votes are sparse and may be shared, and leaves are neither, so a small file could fill any memory.
MAX_LEAF_VALUES = 2**28
MAX_COPIED_VOTES = 2**22
# How votes combine, and the value that changes nothing.
COMBINE = {Combination.SUM: np.add, Combination.MINIMUM: np.minimum, Combination.MAXIMUM: np.maximum}
NEUTRAL = {Combination.SUM: 0.0, Combination.MINIMUM: np.inf, Combination.MAXIMUM: -np.inf}


def build_trees(
    nodes: Nodes, votes: Votes, combination: Combination, n_columns: int, n_outputs: int
) -> tuple[Trees, Features]:
    """Return the trees, in the precision of the votes, and their features."""
    require_within(votes.output, 0, n_outputs, "target or class")
    nodes = restate(nodes)
    reached, tree, left = _walk(nodes)
    is_split, node_counts = left >= 0, np.bincount(tree)
    leaves = reached[~is_split]
    feature, features = number_features(nodes.column[reached[is_split]], FeatureRule.PLAIN, n_columns)
    tree_output, leaf_value = _leaf_values(votes, leaves, (node_counts + 1) // 2, combination, n_outputs)
    category_set, sets = sets_of(nodes)
    trees = assemble_trees(
        node_counts=node_counts,
        tree_output=tree_output,
        left=left,
        right=left + 1,
        feature=spread(feature, is_split),
        threshold=nodes.value[reached],
        missing_left=nodes.missing_is_true[reached],
        leaf_value=leaf_value,
        leaf_id=nodes.number[leaves],
        category_set=category_set[reached],
        sets=sets,
    )
    return trees, features


def _walk(nodes: Nodes) -> tuple[Array, Array, Array]:
    """Return the nodes that the roots reach, tree by tree, with a leaf once for each of its parents.

    Also return each one's tree, and the place in that tree of its left child (the right one follows), or -1.
    """
    is_split = nodes.mode != Mode.LEAF
    levels, level_trees = [nodes.roots], [np.arange(len(nodes.roots))]
    visits = np.zeros(len(is_split), np.int64)
    while (splitting := is_split[levels[-1]]).any():
        require(len(levels) <= MAX_DEPTH, TOO_DEEP)
        splits, trees = levels[-1][splitting], level_trees[-1][splitting]
        np.add.at(visits, splits, 1)
        if len(again := np.flatnonzero(visits[splits] > 1)):
            where = f"tree {trees[again[0]]}: node {nodes.number[splits[again[0]]]}"
            raise DamageError(f"{where} is reached twice (a cycle or a shared node)")
        levels.append(nodes.children[splits].ravel())
        level_trees.append(np.repeat(trees, 2))

    tree = np.concatenate(level_trees)
    order = np.argsort(tree, kind="stable")
    reached, tree = np.concatenate(levels)[order], tree[order]
    # Each tree is now in level order, in which the children of its k-th split are nodes 2k + 1 and 2k + 2.
    splits_before = offsets_of(is_split[reached])[:-1]
    rank = splits_before - splits_before[offsets_of(np.bincount(tree))[tree]]
    return reached, tree, np.where(is_split[reached], 2 * rank + 1, -1)


def _leaf_values(
    votes: Votes, leaves: Array, leaf_counts: Array, combination: Combination, n_outputs: int
) -> tuple[Array, Array]:
    """Return each tree's first output and its leaves, which are only as wide as some tree needs."""
    order = np.argsort(votes.node, kind="stable")
    begin, end = (np.searchsorted(votes.node[order], leaves, side) for side in ("left", "right"))
    n_copies = (end - begin).sum() - len(order) - len(leaves)
    require_supported(n_copies <= MAX_COPIED_VOTES, "too many splits share leaves that have many weights")
    leaf, vote = owners_of(end - begin), order[ranges(begin, end - begin)]
    tree, output = owners_of(leaf_counts)[leaf], votes.output[vote]
    if combination is not Combination.SUM:
        _require_a_vote_for_every_row(leaf, output, leaf_counts, n_outputs, combination)

    lowest = np.full(len(leaf_counts), n_outputs)
    np.minimum.at(lowest, tree, output)
    width = int((output - lowest[tree]).max(initial=0)) + 1
    too_many = f"the model's leaves hold more than the limit of {MAX_LEAF_VALUES:,} values"
    require_supported(len(leaves) * width <= MAX_LEAF_VALUES, too_many)
    tree_output = np.minimum(lowest, n_outputs - width)
    values = np.full(len(leaves) * width, NEUTRAL[combination], votes.weight.dtype)
    COMBINE[combination].at(values, leaf * width + output - tree_output[tree], votes.weight[vote])
    return tree_output, values.reshape(-1, width)


def _require_a_vote_for_every_row(
    leaf: Array, output: Array, leaf_counts: Array, n_outputs: int, combination: Combination
) -> None:
    leaf, output = np.divmod(np.unique(leaf * n_outputs + output), n_outputs)
    pairs, n_voting = np.unique(owners_of(leaf_counts)[leaf] * n_outputs + output, return_counts=True)
    tree, output = np.divmod(pairs, n_outputs)
    if len(doubtful := np.setdiff1d(np.arange(n_outputs), output[n_voting == leaf_counts[tree]])):
        raise ModelError(
            f"no tree has a weight for target {doubtful[0]} at every leaf, "
            f"and ONNX does not define the {combination.value} of no weights; {WAY_OUT}"
        )
