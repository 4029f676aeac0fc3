"""A forest laid out for each kernel, with the source that reads it. Nothing here needs a device."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.cuda import plan
from quickwood.cuda.source import assemble, print_function
from quickwood.forest import CascadeForest, Ensemble, Function, Output
from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.layouts import (
    merge_equal_rows,
    pair_siblings,
    places_in_levels,
    set_bitmap,
    thresholds_or_payloads,
)
from quickwood.forest.link import apply_elementwise
from quickwood.forest.splits import Splits, round_down
from quickwood.jit.blob import Blob, round_up

WALK_KERNELS = ("deep", "wide", "find_leaves", "add_leaves")
_ROW_FUNCTIONS = {
    Function.SOFTMAX: 1,
    Function.SORT: 2,
    Function.CUMULATIVE_SOFTPLUS: 3,
    Function.SOFTMAX_ZERO: 4,
    Function.MEAN_AND_VARIANCE: 5,
}


@dataclass(frozen=True, eq=False)
class Program:
    source: str
    kernels: tuple[str, ...]
    blob: Array


def forest_program(
    splits: Splits, input_dtype: np.dtype[Any], is_shallow: bool, finds_leaves: bool
) -> Program:
    blob, shape = Blob(), dict[str, Any](input_t=input_dtype, value_t=splits.dtype, FINDS_LEAVES=finds_leaves)
    shape.update(MOST_THREADS=plan.MOST_THREADS, INTERLEAVED=plan.INTERLEAVED)
    shape.update(_add_encoding(splits, blob))
    payloads, sums_shape = _add_leaves(splits, finds_leaves, blob)
    shape.update(sums_shape)
    if is_shallow:
        trees = splits.trees
        are_values = not finds_leaves and trees.leaf_width == 1 and trees.linear is None
        leaves = trees.leaf_value[:, 0] if are_values else payloads
        shape.update(_add_complete_trees(splits, leaves, blob), LEAVES_ARE_VALUES=are_values)
    else:
        shape.update(_add_nodes(splits, payloads, blob))
    files = ["shared.cu", "rows.cu", "sums.cu", "shallow.cu" if is_shallow else "walk.cu"]
    source = assemble(files, blob.names, **shape)
    return Program(source, ("shallow",) if is_shallow else WALK_KERNELS, blob.pack())


def finish_program(forest: Ensemble, output: Output) -> Program | None:
    """Return what turns sums into this output, or None if they are that already."""
    link, dtype, labels = forest.link, forest.score_dtype, forest.link.labels
    decides, reduction = output is Output.CLASS_INDEX, forest.reduction
    if output is Output.LEAVES or (output is Output.RAW and not reduction.adjusts):
        return None
    threshold, inclusive = (labels.threshold, labels.threshold_is_inclusive) if labels else (0.0, False)
    functions = {
        "elementwise": lambda on, x: apply_elementwise(on, link.function, link.argument(on, x)),
        "exponential": lambda on, x: apply_elementwise(on, Function.EXP, x),
        "without_zero": lambda on, x: on.where(x != 0.0, x, -math.inf),
        "gap": lambda on, x: apply_elementwise(on, Function.SOFTPLUS, x) + link.least_gap,
        "is_second_class": lambda on, x: x >= threshold if inclusive else x > threshold,
    }
    blob = Blob()
    blob.add(divisor=np.array([reduction.divisor], dtype), scale=np.array([reduction.scale], dtype))
    blob.add(bias=np.zeros(0) if reduction.bias is None else reduction.bias)
    blob.add(class_start=offsets_of(np.array(labels.n_classes if labels else [0])))
    source = assemble(
        ["finish.cu"],
        blob.names,
        [print_function(name, dtype, body) for name, body in functions.items()],
        score_t=dtype,
        N_OUTPUTS=forest.n_outputs,
        OUT_WIDTH=forest.width_of(output),
        DIVIDES=reduction.divisor != 1,
        SCALES=reduction.scale != 1,
        HAS_BIAS=reduction.bias is not None,
        LINKS=output is not Output.RAW and not (decides and labels is not None and labels.from_raw),
        ROW_FUNCTION=_ROW_FUNCTIONS.get(link.function, 0),
        DECIDES=decides,
        HAS_BINARY_SCORES=forest.has_binary_scores,
    )
    return Program(source, ("finish",), blob.pack())


def labels_program(classes: tuple[Array, ...]) -> Program:
    """The blob is a table of labels, with a row for each target."""
    table = np.stack([np.resize(names, max(map(len, classes))) for names in classes])
    source = assemble(["labels.cu"], label_t=np.dtype(f"u{table.itemsize}"))
    return Program(source, ("name_classes",), table)


def cascade_program(cascade: CascadeForest, source: np.dtype[Any], target: np.dtype[Any]) -> Program:
    """The blob lists the used columns, and one more so that it is never empty."""
    text = assemble(["cascade.cu"], source_t=source, target_t=target)
    return Program(text, ("gather_columns", "deliver"), np.append(cascade.used_columns, [0]).astype(np.int64))


def _add_encoding(splits: Splits, blob: Blob) -> dict[str, Any]:
    forest, encoding, tests = splits.forest, splits.forest.encoding, splits.set_tests
    columns, rules = (
        encoding.feature_column[forest.used_features],
        encoding.feature_rule[forest.used_features],
    )
    blob.add(
        n_features=splits.n_features,
        n_channels=splits.n_features + len(tests.features),
        feature_column=columns,
        feature_slot=np.searchsorted(forest.used_columns, columns).astype(np.int32),
        feature_rule=rules,
        missing_value=np.array([splits.missing_value]),
        zero_band=round_down(np.array([encoding.zero_band]), splits.dtype),
        coded_feature=tests.features.astype(np.int32),
        member_start=offsets_of(tests.members.counts[tests.features]),
        members=tests.members.value,
    )
    return {
        "HAS_MISSING_VALUE": not np.isnan(splits.missing_value),
        "HAS_ZERO_BAND": encoding.zero_band > 0,
        "HAS_RULES": rules.any(),
        "HAS_SETS": len(tests.nodes) > 0,
        "ALLOWS_MISSING": encoding.allows_missing,
        "ALLOWS_INFINITY": encoding.allows_infinity,
    }


def _add_leaves(splits: Splits, finds_leaves: bool, blob: Blob) -> tuple[Array, dict[str, Any]]:
    """Return each leaf's payload, and the shape of the sums."""
    forest, trees, linear, nothing = splits.forest, splits.trees, splits.trees.linear, np.zeros(0)
    values, payloads = trees.leaf_value, np.arange(trees.n_leaves, dtype=np.int32)
    if finds_leaves:
        values, payloads = values[:0], trees.leaf_id
    elif trees.leaf_width > 1:
        values, payloads = merge_equal_rows(values)
    blob.add(
        n_trees=trees.n_trees,
        tree_output=trees.tree_output,
        start=forest.reduction.start,
        leaf_values=values,
        linear_constant=linear.constant if linear else nothing,
        term_start=linear.start if linear else nothing,
        term_feature=splits.renumber(linear.feature) if linear else nothing,
        term_weight=linear.weight if linear else nothing,
    )
    shape = {"N_OUTPUTS": forest.n_outputs, "LEAF_WIDTH": trees.leaf_width, "IS_LINEAR": linear is not None}
    return payloads, {"score_t": forest.score_dtype, **shape}


def _add_complete_trees(splits: Splits, leaves: Array, blob: Blob) -> dict[str, Any]:
    trees, cuts, nodes, depth = splits.trees, splits.cuts, splits.numeric_nodes, plan.complete_depth(splits)
    place, tree = places_in_levels(trees), trees.tree_of_node
    layout = [("nodes", np.uint32, 1 << depth), ("leaves", leaves.dtype, 1 << depth)]
    complete = np.zeros(round_up(trees.n_trees, plan.INTERLEAVED), layout)
    complete["nodes"] = plan.MAX_SHALLOW_CUTS  # No rank is above this, so padding goes left.
    offset = 4 * plan.WARP * splits.feature[nodes].astype(np.int64) + 2 * ~trees.missing_left[nodes]
    complete["nodes"][tree[nodes], ((1 << trees.depth) + place)[nodes]] = (
        offset << 16 | cuts.rank[cuts.number]
    )
    complete["leaves"][tree[trees.is_leaf], (place << (depth - trees.depth))[trees.is_leaf]] = leaves
    blob.add(complete_trees=complete, cut_start=cuts.start.astype(np.int32), cuts=cuts.value)
    return {"leaf_t": leaves.dtype, "DEPTH": depth, "TILE_TREES": plan.tile_trees(splits)}


def _add_nodes(splits: Splits, payloads: Array, blob: Blob) -> dict[str, Any]:
    trees, tests = splits.trees, splits.set_tests
    roots, position, jump = pair_siblings(splits)
    test = np.where(trees.is_leaf, 0, splits.feature << 2 | ~trees.missing_left)
    test[tests.nodes] = (
        splits.n_features + np.searchsorted(tests.features, splits.feature[tests.nodes])
    ) << 2 | 2
    is_narrow = splits.dtype.itemsize == 4 and max(test.max(initial=0), jump.max(initial=0)) < 2**16
    field, size = (np.dtype(np.uint16), 8) if is_narrow else (np.dtype(np.uint32), 16)
    layout = {
        "names": ["threshold", "test", "jump"],
        "formats": [splits.dtype, field, field],
        "itemsize": size,
    }
    nodes: Array = np.zeros(trees.n_nodes + trees.n_trees + 1, np.dtype(layout))  # type: ignore[call-overload]
    for name, values in (
        ("threshold", thresholds_or_payloads(splits, payloads)),
        ("test", test),
        ("jump", jump),
    ):
        nodes[name][position] = values
    blob.add(
        nodes=nodes,
        roots=np.pad(roots, (0, plan.INTERLEAVED)).astype(np.uint32),
        set_bitmap=set_bitmap(splits),
    )
    return {"field_t": field, "NODE_BYTES": size, "HAS_SPLITS": trees.max_depth > 0}
