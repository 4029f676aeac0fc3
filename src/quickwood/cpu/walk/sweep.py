"""The walker that tests every split of many small trees at once, one tree in each byte lane of a vector.

A row is first ranked (see `ranks`), so a split is one byte shuffle and one comparison for a vector of trees.

Split i lies between leaves i - 1 and i, and its left subtree starts at leaf `lowest`. If it goes right, it
rules out the leaves from `lowest` to i - 1, and the row's leaf is the first that nothing rules out (as in
QuickScorer, Lucchese et al., 2015). Taking the splits in order, that is:

    if goes_right and leaf >= lowest: leaf = i

In a forest of symmetric trees a step is a whole level, and its answer is the next bit of the leaf's number.

A split is three bytes, read once and in sequence, with no pointer to wait for. Category sets are decided
beforehand: each code of each feature has a bitmap of the splits that send it right.
"""

from itertools import product

import numpy as np

from quickwood.cpu.encode import CategoryCoder, Encoder, RowEncoder
from quickwood.cpu.engine import Cost, Engine, read_cycles
from quickwood.cpu.program import Call
from quickwood.cpu.reducers import Found, Reducer
from quickwood.cpu.walk.ranks import MAX_CHANNELS, TOP_RANK, ranks_of
from quickwood.forest import Trees
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES, Blob, round_up
from quickwood.jit.shuffles import bits_to_mask, load_byte_table, look_up_bytes
from quickwood.jit.target import Target
from quickwood.jit.values import Index, Pointer, Value

MAX_LEAVES = 256
BYTE_LEVELS = 8  # Of a symmetric tree, whose leaf's number may take two bytes.
VECTORS = 2  # In a group of trees. A step waits on the one before, so one leaves the core half idle.
TOGETHER = (4, 2, 1)  # Rows that share each step's loads, and whose sums overlap.
MAX_BITMAP_BYTES = 64 * 2**20
SEAT_STEPS = 1 / 12  # What looking up a tree's seat costs, in steps of one vector.


class Seating:
    """The lane of each tree, and each group's slice of the steps."""

    def __init__(self, trees: Trees, is_swept: Array, target: Target) -> None:
        self.lanes = lanes = VECTORS * target.vector_bytes
        n_steps = np.bincount(trees.tree_of_node[is_swept], minlength=trees.n_trees)
        n_steps = trees.tree_depths if trees.is_symmetric else n_steps
        # A group takes the steps of its largest tree, so it can pay to seat trees by falling size.
        by_size = np.argsort(-n_steps, kind="stable")
        in_order = np.maximum.reduceat(n_steps, np.arange(0, trees.n_trees, lanes))
        saved = VECTORS * (in_order.sum() - n_steps[by_size[::lanes]].sum())
        self.is_sorted = bool(saved > SEAT_STEPS * trees.n_trees)
        self.order = by_size if self.is_sorted else np.arange(trees.n_trees)
        self.step_start = offsets_of(n_steps[by_size[::lanes]] if self.is_sorted else in_order)
        self.n_steps = int(self.step_start[-1])
        self.bitmap_bytes = round_up(self.n_steps * lanes // 8, LINE_BYTES)


class Sweep(Engine):
    """A subclass may sweep only the top of each tree. The nodes just below are then its *tips*."""

    name = "walk"
    method = "tests all splits of many small trees at once, a tree to a vector lane"
    tip_cycles = 0.0  # From a tip to its leaf.

    @classmethod
    def swept_nodes(cls, trees: Trees) -> Array:
        return ~trees.is_leaf

    @classmethod
    def why_unsupported(cls, splits: Splits, target: Target) -> str | None:
        if not target.byte_table_entries:
            return f"the {target.name} target has no byte shuffle"
        most_leaves = MAX_LEAVES**2 if splits.trees.is_symmetric else MAX_LEAVES
        if (n_leaves := splits.trees.leaf_counts.max(initial=0)) > most_leaves:
            return f"a tree has {n_leaves:,} leaves; the limit is {most_leaves:,}"
        if np.count_nonzero(splits.cuts.counts) > MAX_CHANNELS or ranks_of(splits).n_channels > MAX_CHANNELS:
            return f"a row's ranks would take more than the limit of {MAX_CHANNELS} bytes"
        tests, seating = splits.set_tests, Seating(splits.trees, cls.swept_nodes(splits.trees), target)
        if tests.n_codes[tests.features].sum() * seating.bitmap_bytes > MAX_BITMAP_BYTES:
            return f"its category bitmaps would pass the limit of {MAX_BITMAP_BYTES >> 20} MiB"
        return None

    @classmethod
    def estimate(cls, splits: Splits, target: Target) -> Cost:
        n_channels, n_coded = ranks_of(splits).n_channels, len(splits.set_tests.features)
        n_steps = VECTORS * Seating(splits.trees, cls.swept_nodes(splits.trees), target).n_steps
        pieces = -(-n_channels // target.byte_table_entries)
        step_cycles = max(target.vector_bytes / 13, 2.5 + 1.5 * pieces) + n_coded * target.vector_bytes / 256
        alone = 0.85 * n_steps * step_cycles + 2 * splits.trees.n_trees
        shared = alone * (0.47 if pieces == 1 else 0.3)  # Measured: the rest is each row's own.
        per_row = alone - shared + 6 * n_channels + 25 * n_coded + read_cycles(splits) + 80
        per_row += cls.tip_cycles * (0.5 + 0.5 * pieces) * splits.trees.n_trees
        return Cost(per_row=per_row, per_tile=shared, tile_rows=TOGETHER[0])

    def __init__(
        self, splits: Splits, target: Target, encoder: Encoder, reducer: Reducer, blob: Blob
    ) -> None:
        super().__init__(splits, target, encoder, reducer, blob)
        trees, self._ranks = splits.trees, ranks_of(splits)
        is_swept = self.swept_nodes(trees)
        seating, nodes = Seating(trees, is_swept, target), np.flatnonzero(is_swept)
        is_tip = np.zeros(trees.n_nodes, bool)
        is_tip[np.concatenate([trees.roots, nodes + 1, trees.right[nodes]])] = True
        is_tip[nodes] = False
        first_tip, seat = offsets_of(is_tip), np.argsort(seating.order)
        tip_number = first_tip[:-1] - first_tip[trees.roots][trees.tree_of_node]
        group, lane = np.divmod(seat[trees.tree_of_node], seating.lanes)
        if trees.is_symmetric:  # A shallow tree's first steps go left, and so add leading zeros.
            step = seating.step_start[group + 1] - trees.tree_depths[trees.tree_of_node] + trees.depth
        else:
            step = seating.step_start[group] + tip_number[trees.right] - 1

        steps = np.zeros((seating.n_steps, 3, seating.lanes), np.uint8)  # Channel, rank and lowest tip.
        steps[:, 1] = TOP_RANK
        for field, values in enumerate((self._ranks.channel, self._ranks.rank, tip_number)):
            steps[step[nodes], field, lane[nodes]] = values[nodes]

        n_seats = round_up(trees.n_trees, seating.lanes)
        self._is_symmetric, self._depth = trees.is_symmetric, trees.max_depth
        self._is_sorted = seating.is_sorted
        self._ranks.store(blob)
        self._tip_size = self.lay_out_tips(trees, np.flatnonzero(is_tip), blob)
        blob.add(
            n_groups=n_seats // seating.lanes,
            step_start=seating.step_start,
            steps=steps,
            first_tip=np.resize(first_tip[trees.roots[seating.order]], n_seats).astype(np.int32),
            seat=seat.astype(np.int32),
        )
        self._row_encoder = RowEncoder(splits, target, encoder, blob)
        blob.reserve("features", self._row_encoder.length, splits.dtype)
        self._coder = CategoryCoder(splits, blob) if len(splits.set_tests.nodes) else None
        if self._coder:
            test_bit = (step * seating.lanes + lane)[splits.set_tests.nodes]
            _lay_out_bitmaps(splits, test_bit, seating.bitmap_bytes, blob)
        # Each row in flight has its channels, the tip in each seat, and the bits of its category sets.
        bits_start = MAX_CHANNELS + 4 * n_seats
        self.row_scratch_bytes = bits_start + (seating.bitmap_bytes if self._coder else 0)
        self.block_rows = TOGETHER[0]
        blob.add(bits_start=bits_start, row_bytes=self.row_scratch_bytes)
        blob.reserve("rows", 0, np.uint8)

    def lay_out_tips(self, trees: Trees, tips: Array, blob: Blob) -> int:
        """Add what `payload` reads, and return by how much it wants a tip's number multiplied."""
        payloads = self.reducer.payloads
        self._payload_is_leaf = np.array_equal(payloads, np.arange(trees.n_leaves))
        blob.add(payloads=payloads[:0] if self._payload_is_leaf else payloads)
        return 1

    def payload(self, call: Call, tip: Value, channels: Pointer) -> Value:
        return tip if self._payload_is_leaf else call.array("payloads")[tip]

    def own_values(self, call: Call) -> Pointer | None:
        return None

    def load_channels(self, channels: Pointer) -> list[Value]:
        return load_byte_table(channels, max(self._ranks.n_channels, 1))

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
            seat = call.array("seat")[tree] if self._is_sorted else tree
            return self.payload(call, _tips_in(area(row))[seat], area(row))

        for row in kernel.range(count):
            for _, feature, values in self._row_encoder.read(call, first_row + row, 1):
                call.array("features")[feature] = values
            self._ranks.fill(call, call.array("features"), area(row))
            if self._coder:
                self._decide_sets(call, self._coder, area(row) + call.number("bits_start"))
        self._sweep(call, [area(row) for row in range(count)])
        found = Found(0, call.number("n_trees"), first_row, count, payload, self.own_values(call))
        self.reducer.reduce(call, found)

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
        channels = [self.load_channels(area) for area in areas]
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
                tip = leaf + call.array("first_tip").load(seat, lanes)
                _tips_in(areas[row])[seat] = tip * self._tip_size


def _tips_in(area: Pointer) -> Pointer:
    return (area + MAX_CHANNELS).cast(np.int32)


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
