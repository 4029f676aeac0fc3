"""The walker that tests every split of many small trees at once, one tree in each byte lane of a vector.

A row first becomes at most 256 bytes, its *channels*. A channel is the rank of one feature among up to
255 thresholds, missing values included, so a split is `channels[channel] > rank`: one byte shuffle and one
comparison for a vector of trees.

Split i lies between leaves i - 1 and i, and its left subtree starts at leaf `lowest`. If it goes right, it
rules out the leaves from `lowest` to i - 1, and the row's leaf is the first that nothing rules out (as in
QuickScorer, Lucchese et al., 2015). Taking the splits in order, that is:

    if goes_right and leaf >= lowest: leaf = i

In a forest of symmetric trees a step is a whole level, and its answer is the next bit of the leaf's number.

A split is three bytes, read once and in sequence, with no pointer to wait for. Category sets are decided
beforehand: each code of each feature has a bitmap of the splits that send it right.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from quickwood.cpu.encode import CategoryCoder, Encoder, RowEncoder
from quickwood.cpu.engine import Cost, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.splits import SortedValues, Splits, distinct
from quickwood.jit.blob import LINE_BYTES, Blob, round_up
from quickwood.jit.shuffles import bits_to_mask, load_byte_table, look_up_bytes
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Pointer, Value

MAX_LEAVES = MAX_CHANNELS = 256
BYTE_LEVELS = 8  # Of a symmetric tree, whose leaf's number may take two bytes.
CHANNEL_CUTS = 255
FAN_OUT = 16  # A rank is found by two comparisons of this many thresholds.
VECTORS = 2  # In a group of trees. A step waits on the one before, so one leaves the core half idle.
TOGETHER = (4, 2, 1)  # Rows that share each step's loads, and whose sums overlap.
MAX_BITMAP_BYTES = 64 * 2**20


@dataclass(frozen=True, eq=False)
class _Channels:
    feature: Array
    missing_rank: Array  # uint8
    cuts: Array  # (n_channels, 256), ascending, padded with infinity
    of_node: Array  # These two follow `Splits.numeric_nodes`.
    node_rank: Array


def _channels(splits: Splits) -> _Channels:
    nodes = splits.numeric_nodes
    feature, missing_left = splits.feature[nodes], splits.trees.missing_left[nodes]
    # Missing takes the rank of a number that goes the same ways. If none does, each way has a channel.
    least_left = np.full(splits.n_features, len(splits.cuts.value))
    np.minimum.at(least_left, feature[missing_left], splits.cuts.number[missing_left])
    is_divided = np.zeros(splits.n_features, bool)
    is_divided[feature[~missing_left & (splits.cuts.number >= least_left[feature])]] = True
    group = 2 * feature + (missing_left & is_divided[feature])
    cuts = SortedValues.of(group, splits.threshold[nodes], 2 * splits.n_features)
    segment, rank = np.divmod(cuts.rank, CHANNEL_CUTS)
    first, channel = distinct(cuts.group, segment)
    table = np.full((len(first), FAN_OUT**2), np.inf, splits.dtype)
    table[channel, rank] = cuts.value
    sends_right = np.unique(cuts.number[~missing_left])
    missing_rank = np.bincount(channel[sends_right], minlength=len(first)).astype(np.uint8)
    return _Channels(cuts.group[first] // 2, missing_rank, table, channel[cuts.number], rank[cuts.number])


def _group_trees(splits: Splits, lanes: int) -> tuple[Array, Array]:
    """Return the trees by falling size, so that a group's are alike, and each group's slice of steps."""
    trees = splits.trees
    n_steps = trees.tree_depths if trees.is_symmetric else trees.leaf_counts - 1
    order = np.argsort(-n_steps, kind="stable")
    return order, offsets_of(n_steps[order[::lanes]])


def _bitmap_bytes(splits: Splits, lanes: int) -> int:
    return round_up(int(_group_trees(splits, lanes)[1][-1]) * lanes // 8, LINE_BYTES)


class Sweep(Engine):
    name = "walk"
    method = "tests all splits of many small trees at once, a tree to a vector lane"

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        if not target.byte_table_entries:
            return f"the {target.name} target has no byte shuffle"
        most_leaves = MAX_LEAVES**2 if splits.trees.is_symmetric else MAX_LEAVES
        if (n_leaves := splits.trees.leaf_counts.max(initial=0)) > most_leaves:
            return f"a tree has {n_leaves:,} leaves; the limit is {most_leaves:,}"
        if (
            np.count_nonzero(splits.cuts.counts) > MAX_CHANNELS
            or len(_channels(splits).feature) > MAX_CHANNELS
        ):
            return f"a row's ranks would take more than the limit of {MAX_CHANNELS} bytes"
        tests = splits.set_tests
        if (
            tests.n_codes[tests.features].sum() * _bitmap_bytes(splits, VECTORS * target.vector_bytes)
            > MAX_BITMAP_BYTES
        ):
            return f"its category bitmaps would pass the limit of {MAX_BITMAP_BYTES >> 20} MiB"
        return None

    @classmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost:
        n_channels, n_coded = len(_channels(splits).feature), len(splits.set_tests.features)
        n_steps = VECTORS * int(_group_trees(splits, VECTORS * target.vector_bytes)[1][-1])
        pieces = -(-n_channels // target.byte_table_entries)
        step_cycles = max(target.vector_bytes / 13, 2.5 + 1.5 * pieces) + n_coded * target.vector_bytes / 256
        alone = 0.6 * n_steps * step_cycles + 1.5 * splits.trees.n_trees
        shared = alone * (0.55 if pieces == 1 else 0.3)  # Measured: the rest is each row's own.
        per_row = alone - shared + 6 * n_channels + 25 * n_coded + read_cycles(splits) + 80
        return Cost(per_row=per_row, per_tile=shared, tile_rows=TOGETHER[0])

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        trees, lanes, channels = splits.trees, VECTORS * target.vector_bytes, _channels(splits)
        order, step_start = _group_trees(splits, lanes)
        seat = np.argsort(order)
        group, lane = np.divmod(seat[trees.tree_of_node], lanes)
        tree_first_leaf = trees.first_leaf[trees.roots]
        leaves_before = tree_first_leaf[trees.tree_of_node]
        if trees.is_symmetric:  # A shallow tree's first steps go left, and so add leading zeros.
            step = step_start[group + 1] - trees.tree_depths[trees.tree_of_node] + trees.depth
        else:
            step = step_start[group] + trees.first_leaf[trees.right] - leaves_before - 1

        steps = np.zeros((step_start[-1], 3, lanes), np.uint8)  # Channel, rank and lowest leaf.
        steps[:, 1] = CHANNEL_CUTS  # No rank is above this.
        nodes = splits.numeric_nodes
        steps[step[nodes], 0, lane[nodes]] = channels.of_node
        steps[step[nodes], 1, lane[nodes]] = channels.node_rank
        nodes = np.flatnonzero(~trees.is_leaf)
        steps[step[nodes], 2, lane[nodes]] = (trees.first_leaf - leaves_before)[nodes]

        n_seats = round_up(trees.n_trees, lanes)
        self._is_symmetric, self._depth = trees.is_symmetric, trees.max_depth
        self._table_entries = max(len(channels.feature), 1)
        self._payload_is_leaf = np.array_equal(reducer.payloads, np.arange(trees.n_leaves))
        blob.add(
            n_channels=len(channels.feature),
            channel_feature=channels.feature.astype(np.int32),
            missing_rank=channels.missing_rank,
            pivots=channels.cuts[:, FAN_OUT - 1 :: FAN_OUT],
            cuts=channels.cuts,
            n_groups=n_seats // lanes,
            step_start=step_start,
            steps=steps,
            first_leaf=np.resize(tree_first_leaf[order], n_seats),
            seat=seat.astype(np.int32),
            payloads=reducer.payloads[:0] if self._payload_is_leaf else reducer.payloads,
        )
        self._row_encoder = RowEncoder(splits, target, encoder, blob)
        blob.reserve("features", self._row_encoder.length, splits.dtype)
        self._coder = CategoryCoder(splits, blob) if len(splits.set_tests.nodes) else None
        if self._coder:
            _lay_out_bitmaps(splits, (step * lanes + lane)[splits.set_tests.nodes], lanes, blob)
        # Each row in flight has its channels, the leaf in each seat, and the bits of its category sets.
        bits_start = MAX_CHANNELS + 4 * n_seats
        self.row_scratch_bytes = bits_start + (_bitmap_bytes(splits, lanes) if self._coder else 0)
        self.block_rows = TOGETHER[0]
        blob.add(bits_start=bits_start, row_bytes=self.row_scratch_bytes)
        blob.reserve("rows", 0, np.uint8)

    def emit(self, call: Call) -> None:
        done = call.kernel.constant(0, np.int64)
        for count in TOGETHER:
            stop = call.n_rows & -count
            for first_row in call.kernel.range(done, stop, count):
                self._emit_rows(call, first_row, count)
            done = stop

    def _emit_rows(self, call: Call, first_row: Value, count: int) -> None:
        kernel = call.kernel

        def area(row: Index) -> Pointer:
            return call.array("rows") + call.number("row_bytes") * row

        def payload(tree: Value, row: Value) -> Value:
            leaf = _leaves_in(area(row))[call.array("seat")[tree]]
            return leaf if self._payload_is_leaf else call.array("payloads")[leaf]

        for row in kernel.range(count):
            for feature, values in self._row_encoder.read(call, call.row(first_row + row)):
                call.array("features")[feature] = values
            self._rank(call, area(row))
            if self._coder:
                self._decide_sets(call, self._coder, area(row) + call.number("bits_start"))
        self._sweep(call, [area(row) for row in range(count)])
        self.reducer.reduce(call, Found(0, call.number("n_trees"), first_row, count, payload))

    def _rank(self, call: Call, channels: Pointer) -> None:
        for channel in call.kernel.range(call.number("n_channels")):
            value = call.array("features")[call.array("channel_feature")[channel]]
            below = FAN_OUT * (call.array("pivots").load(channel * FAN_OUT, FAN_OUT) < value).count()
            below += (call.array("cuts").load(channel * FAN_OUT**2 + below, FAN_OUT) < value).count()
            missing_rank = call.array("missing_rank")[channel]
            channels[channel] = call.kernel.where(value != value, missing_rank, below.to(np.uint8))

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

    def _sweep(self, call: Call, areas: list[Pointer]) -> None:
        kernel, lanes, step_start = call.kernel, call.kernel.target.vector_bytes, call.array("step_start")
        channels = [load_byte_table(area, self._table_entries) for area in areas]
        set_bits = [(area + call.number("bits_start")).cast(f"u{lanes // 8}") for area in areas]
        places = list(product(range(VECTORS), range(len(areas))))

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
                seat = (VECTORS * group + vector) * lanes
                _leaves_in(areas[row])[seat] = leaf + call.array("first_leaf").load(seat, lanes)


def _leaves_in(area: Pointer) -> Pointer:
    return (area + MAX_CHANNELS).cast(np.int32)


def _lay_out_bitmaps(splits: Splits, test_bit: Array, lanes: int, blob: Blob) -> None:
    tests, n_bytes = splits.set_tests, _bitmap_bytes(splits, lanes)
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
