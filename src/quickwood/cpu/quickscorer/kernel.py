"""The QuickScorer's layout and code: rank a few rows, scan each group of trees, and reduce the exits."""

from itertools import product

import numpy as np

from quickwood.cpu.encode import CategoryCoder, RowEncoder
from quickwood.cpu.engine import Context, Emitter
from quickwood.cpu.program import Call
from quickwood.cpu.quickscorer.lanes import VECTORS, Lanes
from quickwood.cpu.quickscorer.ranks import MAX_CHANNELS, TOP_RANK, ranks_of
from quickwood.cpu.quickscorer.subtrees import Subtrees
from quickwood.cpu.reducers import Found
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob, round_up
from quickwood.jit.shuffles import bits_to_mask, look_up_bytes
from quickwood.jit.values import Index, Pointer, Value

BYTE_LEVELS = 8  # Of a symmetric tree, whose leaf's number may take two bytes.
ROWS_AT_ONCE = (4, 2, 1)  # They share each step's loads, and their sums overlap.


class _Leaves:
    """The exits where whole trees are scanned. `Subtrees` has the same methods."""

    stride = 1

    def __init__(self, context: Context) -> None:
        payloads = context.reducer.payloads
        self._payload_is_leaf = np.array_equal(payloads, np.arange(len(payloads)))
        context.blob.add(payloads=payloads[:0] if self._payload_is_leaf else payloads)

    def payload(self, call: Call, exit: Value, channels: Pointer) -> Value:
        return exit if self._payload_is_leaf else call.array("payloads")[exit]

    def own_values(self, call: Call) -> Pointer | None:
        return None


class QuickScorerEmitter(Emitter):
    def __init__(self, context: Context, is_scanned: Array, hybrid: bool) -> None:
        splits, target, blob, self._reducer = context.splits, context.target, context.blob, context.reducer
        trees, self._ranks = splits.trees, ranks_of(splits)
        lanes, nodes = Lanes(trees, is_scanned, target), np.flatnonzero(is_scanned)
        is_exit = np.zeros(trees.n_nodes, bool)
        is_exit[np.concatenate([trees.roots, nodes + 1, trees.right[nodes]])] = True
        is_exit[nodes] = False
        first_exit, slot = offsets_of(is_exit), np.argsort(lanes.order)
        exit_number = first_exit[:-1] - first_exit[trees.roots][trees.tree_of_node]
        group, lane = np.divmod(slot[trees.tree_of_node], lanes.count)
        if trees.is_symmetric:  # A shallow tree's first steps go left, and so add leading zeros.
            step = lanes.step_start[group + 1] - trees.tree_depths[trees.tree_of_node] + trees.depth
        else:
            step = lanes.step_start[group] + exit_number[trees.right] - 1

        steps = np.zeros((lanes.n_steps, 3, lanes.count), np.uint8)  # Channel, rank and lowest exit.
        steps[:, 1] = TOP_RANK
        for field, values in enumerate((self._ranks.channel, self._ranks.rank, exit_number)):
            steps[step[nodes], field, lane[nodes]] = values[nodes]

        n_slots = round_up(trees.n_trees, lanes.count)
        self._is_symmetric, self._depth = trees.is_symmetric, trees.max_depth
        self._is_sorted = lanes.is_sorted
        self._ranks.store(blob)
        self._exits = Subtrees(context, np.flatnonzero(is_exit)) if hybrid else _Leaves(context)
        blob.add(
            n_groups=n_slots // lanes.count,
            step_start=lanes.step_start,
            steps=steps,
            first_exit=np.resize(first_exit[trees.roots[lanes.order]], n_slots).astype(np.int32),
            tree_slot=slot.astype(np.int32),
        )
        self._row_encoder = RowEncoder(splits, target, context.encoder, blob)
        blob.reserve("features", self._row_encoder.length, splits.dtype)
        self._coder = CategoryCoder(splits, blob) if len(splits.set_tests.nodes) else None
        if self._coder:
            test_bit = (step * lanes.count + lane)[splits.set_tests.nodes]
            _lay_out_bitmaps(splits, test_bit, lanes.bitmap_bytes, blob)
        # Each row in flight has its channels, the exit in each slot, and the bits of its category sets.
        bits_start = MAX_CHANNELS + 4 * n_slots
        self.row_scratch_bytes = bits_start + (lanes.bitmap_bytes if self._coder else 0)
        self.block_rows = ROWS_AT_ONCE[0]
        blob.add(bits_start=bits_start, row_bytes=self.row_scratch_bytes)
        blob.reserve("rows", 0, np.uint8)

    def emit(self, call: Call) -> None:
        done = call.kernel.constant(0, np.int64)
        for count in ROWS_AT_ONCE:
            stop = call.n_rows & -count
            for first_row in call.kernel.range(done, stop, count):
                self._emit_rows(call, first_row, count)
            done = stop

    def _emit_rows(self, call: Call, first_row: Value, count: int) -> None:
        kernel = call.kernel

        def scratch(row: Index) -> Pointer:
            return call.array("rows") + call.number("row_bytes") * row

        def payload(tree: Value, row: Value) -> Value:
            slot = call.array("tree_slot")[tree] if self._is_sorted else tree
            return self._exits.payload(call, _exits_in(scratch(row))[slot], scratch(row))

        for row in kernel.range(count):
            for _, feature, values in self._row_encoder.read(call, first_row + row, 1):
                call.array("features")[feature] = values
            self._ranks.fill(call, call.array("features"), scratch(row))
            if self._coder:
                self._decide_sets(call, self._coder, scratch(row) + call.number("bits_start"))
        self._scan(call, [scratch(row) for row in range(count)])
        found = Found(0, call.number("n_trees"), first_row, count, payload, self._exits.own_values(call))
        self._reducer.reduce(call, found)

    def _decide_sets(self, call: Call, coder: CategoryCoder, goes_right: Pointer) -> None:
        kernel, n_coded, n_bytes = call.kernel, call.number("n_coded"), call.number("bitmap_bytes")
        chosen = call.array("chosen_bitmaps")
        for coded in kernel.range(n_coded):
            chosen[coded] = (
                call.array("first_bitmap")[coded] + coder.code(call, call.array("features"), coded)
            ) * n_bytes
        for at in kernel.range(0, n_bytes, LINE_BYTES):
            bits = kernel.variable(kernel.constant(0, np.uint8, LINE_BYTES))
            for coded in kernel.range(n_coded):
                bits.value |= call.array("bitmaps").load(chosen[coded] + at, LINE_BYTES)
            goes_right[at] = bits.value

    def _scan(self, call: Call, scratches: list[Pointer]) -> None:
        kernel, lanes, step_start = call.kernel, call.kernel.target.vector_bytes, call.array("step_start")
        channels = [self._ranks.load(scratch) for scratch in scratches]
        set_bits = [(scratch + call.number("bits_start")).cast(f"u{lanes // 8}") for scratch in scratches]
        places = list(product(range(VECTORS), range(len(scratches))))

        def take_steps(first: Value, stop: Value) -> list[Value]:
            split, *leaves = (
                kernel.variable(kernel.constant(0, np.uint8, lanes)) for _ in range(1 + len(places))
            )
            for step in kernel.range(first, stop):
                split.value += 1
                for (vector, row), leaf in zip(places, leaves, strict=True):
                    fields = call.array("steps") + (3 * VECTORS * step + vector) * lanes
                    channel, rank, lowest = (fields.load(i * VECTORS * lanes, lanes) for i in range(3))
                    goes_right = look_up_bytes(channels[row], channel) > rank
                    if self._coder:
                        goes_right |= bits_to_mask(set_bits[row][VECTORS * step + vector])
                    if self._is_symmetric:
                        leaf.value = leaf.value + leaf.value + goes_right.to(np.uint8)
                    else:
                        leaf.value = kernel.where(
                            goes_right & (leaf.value >= lowest), split.value, leaf.value
                        )
            return [leaf.value.to(np.int32) for leaf in leaves]

        for group in kernel.range(call.number("n_groups")):
            first, stop = step_start[group], step_start[group + 1]
            if self._is_symmetric and self._depth > BYTE_LEVELS:
                middle = kernel.maximum(first, stop - BYTE_LEVELS)
                halves = zip(take_steps(first, middle), take_steps(middle, stop), strict=True)
                leaves = [high << BYTE_LEVELS | low for high, low in halves]
            else:
                leaves = take_steps(first, stop)
            for (vector, row), leaf in zip(places, leaves, strict=True):
                slot = (VECTORS * group + vector) * lanes
                exit = leaf + call.array("first_exit").load(slot, lanes)
                _exits_in(scratches[row])[slot] = exit * self._exits.stride


def _exits_in(scratch: Pointer) -> Pointer:
    return (scratch + MAX_CHANNELS).cast(np.int32)


def _lay_out_bitmaps(splits: Splits, test_bit: Array, n_bytes: int, blob: Blob) -> None:
    tests = splits.set_tests
    n_codes = tests.n_codes[tests.features]
    first_bitmap = offsets_of(n_codes)
    coded = np.searchsorted(tests.features, splits.feature[tests.nodes])
    byte, bit = test_bit >> 3, (1 << (test_bit & 7)).astype(np.uint8)
    of_feature = np.zeros((len(n_codes), n_bytes), np.uint8)
    np.bitwise_or.at(of_feature, (coded, byte), bit)
    bitmaps, left = of_feature[owners_of(n_codes)], tests.left_test
    np.bitwise_and.at(bitmaps, (first_bitmap[coded[left]] + tests.left_code, byte[left]), ~bit[left])
    blob.add(bitmap_bytes=n_bytes, first_bitmap=first_bitmap, bitmaps=bitmaps)
    blob.reserve("chosen_bitmaps", len(n_codes), np.int64)
