"""The records and arrays that the kernels share with the host, which prints their declarations."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from quickwood.train.costs import Criterion
from quickwood.train.growth import NODE

N_RANKS = 256
GROUP_BYTES = 16  # A row of the table is padded to whole groups, each read by one load.


def _record(int32_fields: str, **wider_fields: DTypeLike) -> np.dtype[Any]:
    return np.dtype([*wider_fields.items(), *((name, np.int32) for name in int32_fields.split())], align=True)


# A row of a bag, by its place in the table. Its label is its class, and 0 in regression.
ENTRY = _record("row weight label")
# `nominal` is its position among the nominal features, or -1. Their `category_bins` lie end to end.
FEATURE = _record("first_view n_views nominal first_category")
# `n_classes` is counted for a balanced bag. `first_leaf` counts the leaves of the batch's earlier trees.
TREE = _record("n_rows weight min_leaf_weight n_classes n_flags first_leaf")
# Its rows are `n_rows` entries of its tree's bag, from `begin`. A leaf's feature is -1.
GROWING_NODE = _record(
    "tree begin n_rows weight depth n_left_turns feature shift last_left left_weight first_right saw_missing",
    key=np.uint64,
    decrease=np.float64,
)
# A large node of the level. `huge` is its position among those whose histograms are stored, or -1.
LARGE = _record("node first_chunk n_chunks huge is_mixed n_drawn")
# A chunk or a span: at most `length` rows of a large node.
PIECE = _record("large begin length n_left")
# The nodes that a level opened, and the lengths of the next level's queues.
TALLY = _record("n_opened n_small n_large n_huge n_chunks n_spans")

RECORDS = {
    "Entry": ENTRY,
    "Feature": FEATURE,
    "Tree": TREE,
    "Node": GROWING_NODE,
    "Large": LARGE,
    "Piece": PIECE,
    "Tally": TALLY,
    "GrownNode": NODE,
}

# A level reads each of these, and writes its twin, whose name starts with `next_`. Then they change places.
QUEUES = {
    "entries": ENTRY,  # (n_trees, bag_rows)
    "small": np.dtype(np.int32),  # Nodes
    "large": LARGE,
    "chunks": PIECE,
    "spans": PIECE,
}

ARRAYS: dict[str, DTypeLike] = {
    **QUEUES,
    **{f"next_{name}": dtype for name, dtype in QUEUES.items()},
    # The training data.
    "table": np.uint8,  # (n_rows, row_bytes): bins, with the rows in order of class
    "columns": np.uint8,  # (n_features, n_rows): the same
    "edges": np.float64,  # (n_features, N_RANKS)
    "category_bins": np.uint8,
    "features": FEATURE,
    "nominal_features": np.int32,
    "labels": np.int32,
    "targets": np.int64,  # (n_rows, n_channels)
    "places": np.int32,  # Where each row comes in order of class.
    "cumulative_weights": np.uint64,
    "balanced_classes": np.int32,
    # A batch of trees.
    "trees": TREE,
    "row_counts": np.int32,  # (n_trees, n_rows)
    "class_counts": np.int32,  # (n_trees, n_balanced)
    "flags": np.uint32,  # (n_trees, n_words)
    "flags_before": np.int32,  # (n_trees, n_words)
    "category_sums": np.int64,  # (n_trees, n_nominal, 2, N_RANKS): weights, and weighted scores
    "category_ranks": np.uint8,  # (n_trees, n_nominal, N_RANKS)
    "nodes": GROWING_NODE,  # In no order.
    "tally": TALLY,
    # A level.
    "lists": np.int32,  # (n_blocks, row_bytes): features
    "small_varying": np.uint32,  # (n_blocks, n_groups): a bit for each feature
    "large_varying": np.uint32,  # (n_large, n_groups)
    "drawn": np.int32,  # (n_large, n_drawn)
    # The results.
    "grown_nodes": NODE,
    "leaf_is_newest": np.uint8,  # Whether its rows are in `next_entries`.
    "leaf_sums": np.int64,
    # A block of rows, to bin or to score out of bag.
    "rows": np.uint8,  # The bytes of (block_rows, n_features), in the table's dtype
    "found": np.int32,  # (block_rows, n_trees): leaves
    "leaf_values": np.float64,  # (n_leaves, n_outputs)
    "scores": np.float64,  # (block_rows, n_outputs)
    "n_voters": np.int64,
}


def criterion_arrays(criterion: Criterion, cost: np.dtype[Any]) -> dict[str, np.dtype[Any]]:
    """Return the arrays whose types depend on the criterion."""
    cut = np.dtype([("order", np.int64), ("cost", cost), ("left_weight", np.int32)], align=True)
    return {
        "cuts": cut,  # (n_large, n_drawn): each drawn feature's best
        "histograms": np.dtype(np.int64 if criterion is Criterion.SQUARED_ERROR else np.int32),
    }
