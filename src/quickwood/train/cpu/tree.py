"""The kernel that grows one tree, depth first, as `growth` defines it. It returns the number of nodes.

`matrix` says where the bins lie. Once a node's rows fit in the cache, so does all that its subtree reads.
"""

import numpy as np

from quickwood.jit.kernel import Kernel, Source
from quickwood.jit.values import Pointer, Value
from quickwood.train.costs import Criterion
from quickwood.train.cpu import dense, sparse
from quickwood.train.cpu.cuts import CutSearch, own_cost
from quickwood.train.cpu.features import draw_views
from quickwood.train.cpu.gini import GiniSearch, is_light
from quickwood.train.cpu.partition import partition
from quickwood.train.cpu.workspace import WAITING, Arguments, Node, Shape, store
from quickwood.train.randomness import draw


def tree_kernel(shape: Shape) -> Source:
    kernel = Kernel("grow_tree", shape.target)
    given, cells = Arguments(kernel, shape), sparse if shape.is_sparse else dense
    waiting, n_waiting = given.array("waiting"), kernel.variable(1)
    n_nodes, n_leaves = kernel.variable(0), kernel.variable(0)
    store(waiting, begin=0, end=fill_bag(given), depth=0, key=given.number("root_key"))
    with kernel.loop(lambda: n_waiting.value > 0):
        given.leave_if_stopped()
        n_waiting.value -= 1
        top = waiting + n_waiting.value
        begin, end, depth, key = (top.field(name)[0] for name in WAITING.names or ())
        node = sum_targets(given, begin, end) if shape.is_regression else find_runs(given, begin, end)
        record = given.array("nodes") + n_nodes.value
        n_nodes.value += 1
        start_record(record, node)
        with kernel.when(may_split(given, node, depth)):
            n_views = draw_views(given, cells.list_varying(given, node), key)
            cost, choice = kernel.variable(np.inf, shape.cost_dtype), kernel.variable(0, np.int32)
            for views in cells.readable_views(given, node, n_views):
                own, its_choice = _best_cut(given, node, views)
                choice.value = kernel.where(own < cost.value, its_choice, choice.value)
                cost.value = kernel.minimum(cost.value, own)
            with kernel.when(cost.value < np.inf):
                store(record, decrease=own_cost(given, node) - cost.value)
                if shape.is_sparse:
                    sparse.fill_column(given, node, given.array("drawn_features")[choice.value >> 8])
                middle = partition(given, node, choice.value, record)
                push_children(top, middle)
                n_waiting.value += 2
        with kernel.when(record.field("view")[0] < 0):
            write_leaf(given, node, given.array("leaf_sums") + n_leaves.value * given.number("n_channels"))
            n_leaves.value += 1
    return kernel.finish(n_nodes.value)


def start_record(record: Pointer, node: Node) -> None:
    """Write the node as a leaf. A split then overwrites that."""
    store(record, weight=node.weight, decrease=0.0, n_rows=node.n_rows)
    store(record, view=-1, last_left=0, first_right=0, saw_missing=0)


def may_split(given: Arguments, node: Node, depth: Value) -> Value:
    is_allowed = (depth < given.number("max_depth")) & (node.n_rows >= given.number("min_rows_to_split"))
    return is_allowed & ~node.is_pure


def push_children(top: Pointer, middle: Value) -> None:
    """Replace a waiting node with its right child, and put the left one above that, to be visited first."""
    begin, end, depth, key = (top.field(name)[0] for name in WAITING.names or ())
    left_key, right_key = (draw(key, top.kernel.constant(side, np.uint64)) for side in (0, 1))
    store(top, begin=middle, end=end, depth=depth + 1, key=right_key)
    store(top + 1, begin=begin, end=middle, depth=depth + 1, key=left_key)


def fill_bag(given: Arguments) -> Value:
    """Make an entry for each row that has a weight, and return their number."""
    kernel, n_entries = given.kernel, given.kernel.variable(0)
    for row in kernel.range(given.number("n_rows")):
        weight = given.array("bag_weights")[given.array("order")[row]]
        given.array("rows")[n_entries.value] = row.to(np.int32)
        given.array("weights")[n_entries.value] = weight
        n_entries.value += (weight > 0).to(np.int64)
    return n_entries.value


def _best_cut(given: Arguments, node: Node, views: tuple[Value, Value]) -> tuple[Value, Value]:
    kernel, shape = given.kernel, given.shape
    if shape.criterion is not Criterion.GINI or shape.counts_rows:
        return CutSearch(given, node).best(views)
    cost, choice = kernel.variable(np.inf, shape.cost_dtype), kernel.variable(0, np.int32)
    for search, applies in ((GiniSearch, is_light(given, node)), (CutSearch, ~is_light(given, node))):
        with kernel.when(applies):
            cost.value, choice.value = search(given, node).best(views)
    return cost.value, choice.value


def find_runs(given: Arguments, begin: Value, end: Value) -> Node:
    """The matrix's rows are sorted by class, so a run ends where the entries pass the class's last row."""
    kernel, runs, lanes = given.kernel, given.array("runs"), given.shape.word_lanes
    rows, weights, class_ends = (given.array(name) for name in ("rows", "weights", "class_ends"))
    n_runs, index, first_label = kernel.variable(0), kernel.variable(begin), kernel.variable(0)
    sums = kernel.variable(kernel.constant(0, np.int32, lanes))
    store(runs, end=begin, weight=0)
    with kernel.loop(lambda: index.value < end):
        row = rows[index.value]
        with kernel.loop(lambda: class_ends[first_label.value + (lanes - 1)] <= row):
            first_label.value += lanes
        label = first_label.value + (class_ends.load(first_label.value, lanes) <= row).count()
        stop = class_ends[label]
        with kernel.loop(lambda: (index.value + lanes < end) & (rows[index.value + lanes] < stop)):
            sums.value += weights.load(index.value, lanes)
            index.value += lanes
        is_own = given.lanes_below(end - index.value, lanes) & (rows.load(index.value, lanes) < stop)
        sums.value += kernel.where(is_own, weights.load(index.value, lanes), 0)
        index.value += is_own.count()
        n_runs.value += 1
        weight = kernel.intrinsic(f"llvm.vector.reduce.add.{sums.value.suffix}", [sums.value], np.int32)
        store(runs + n_runs.value, end=index.value, weight=weight, label=label)
    return Node(begin, end, given.run(n_runs.value, "weight"), n_runs.value, is_pure=n_runs.value == 1)


def sum_targets(given: Arguments, begin: Value, end: Value) -> Node:
    kernel = given.kernel
    weight, differences = kernel.variable(0), kernel.variable(0)
    for channel in kernel.range(given.number("n_channels")):
        given.leave_if_stopped()
        total, first = kernel.variable(0), given.target_of(begin, channel)
        weight.value = 0
        for index in kernel.range(begin, end):
            own_weight, target = given.weight(index).to(np.int64), given.target_of(index, channel)
            weight.value += own_weight
            total.value += own_weight * target
            differences.value |= target ^ first
        given.array("totals")[channel] = total.value
    return Node(begin, end, weight.value, kernel.constant(0, np.int64), is_pure=differences.value == 0)


def write_leaf(given: Arguments, node: Node, sums: Pointer) -> None:
    """It may write zeros over the next leaves."""
    kernel = given.kernel
    if given.shape.is_regression:
        for channel in kernel.range(given.number("n_channels")):
            sums[channel] = given.array("totals")[channel]
        return
    for channel in kernel.range(0, given.number("n_channels"), 8):
        sums[channel] = kernel.constant(0, np.int64, 8)
    for run in kernel.range(node.n_runs):
        sums[given.run(run + 1, "label")] = given.run(run + 1, "weight") - given.run(run, "weight")
