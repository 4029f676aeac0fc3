"""Step 1: a *word* for each literal, with a bit for each row of the tile that it holds for.

Values are compared as they are read from the input, whether floats or bytes, and are never stored. Many rows
are read a feature at a time, with a row in each lane. A few are read with a comparison in each lane.

Each part evaluates only the comparisons that its own entries use, at *places* of its own: the numeric ones,
then the set tests, then one that sends every row left, then padding. A *run* is a part's places of one kind
that read one feature. The scratch has, by place, the words of the rows that go left, and then those of the
rows that go right.
"""

from collections.abc import Sequence

import numpy as np

from quickwood.cpu.bolt.paths import Cluster, Paths
from quickwood.cpu.driver import BLOCK_ROWS
from quickwood.cpu.encode import CategoryCoder
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array, offsets_of
from quickwood.forest.layouts import set_bit_starts, set_bitmap
from quickwood.jit.blob import LINE_BYTES, least_width, round_up
from quickwood.jit.values import Pointer, Value

TILE_ROWS, WORD = 32, np.dtype(np.uint32)
COMPARED_LANES = LINE_BYTES // WORD.itemsize  # So that no two parts write to one cache line.
ALWAYS, NEVER = 2**40, 2**40 + 1  # The literals of the comparison that sends every row left.
# Instructions on AVX2: with rows in lanes, for a feature and a comparison; else for a row's comparison.
FEATURE_STEPS, COMPARISON_STEPS, ROW_STEPS = 130, 22, 4
FETCHED_AT_ONCE = 4


def _used_by(clusters: Sequence[Cluster]) -> Array:
    common = (literal >> 1 for cluster in clusters for literal in cluster.common)
    return np.array(sorted({*common}.union(*(cluster.uncommon for cluster in clusters))), np.int64)


def _lines_of(offsets: Array) -> list[int]:
    """Return a few of these offsets that touch every cache line that all do, however the row is aligned."""
    ascending, kept = np.unique(offsets).tolist(), list[int]()
    for offset, following in zip(ascending, [*ascending[1:], np.inf], strict=False):
        if not kept or following - kept[-1] > LINE_BYTES:
            kept.append(offset)
    return kept + kept[-1:] * (-len(kept) % FETCHED_AT_ONCE)


class Comparisons:
    def __init__(self, context: Context, paths: Paths, parts: Sequence[Sequence[Cluster]]) -> None:
        splits, blob, self._encoder = context.splits, context.blob, context.encoder
        trees, encoding, features = splits.trees, splits.forest.encoding, splits.forest.used_features
        feature_offset = (
            encoding.feature_column[features].astype(np.int64) * self._encoder.input_dtype.itemsize
        )
        self._used = [_used_by(clusters) for clusters in parts]
        padded = [np.resize(used, round_up(len(used) + 1, COMPARED_LANES)) for used in self._used]
        self._part_start = offsets_of(np.array([*map(len, padded)]))
        self._n_places = int(self._part_start[-1])
        nodes = paths.comparison_node[np.concatenate(padded)] if len(paths.comparison_node) else padded[0][:0]
        feature, is_set = splits.feature[nodes], trees.category_set[nodes] >= 0

        runs, lines = [], []  # Each part has its numeric runs, and then those of sets.
        for start, used in zip(self._part_start, self._used, strict=False):
            own = np.arange(start, start + len(used))
            for places in (own[~is_set[own]], own[is_set[own]]):
                _, first, counts = np.unique(feature[places], return_index=True, return_counts=True)
                runs.append(np.stack([places[first], places[first] + counts], axis=1))
            lines.append(_lines_of(feature_offset[feature[own]]))
        tested = splits.feature[paths.comparison_node[np.concatenate(self._used)]]
        # A model may refuse a value that no path tests, such as one that only linear leaves read.
        is_strict = not (encoding.allows_missing and encoding.allows_infinity)
        untested = np.setdiff1d(np.arange(splits.n_features * is_strict), tested)
        self._has_untested = len(untested) > 0
        tile_steps = FEATURE_STEPS * sum(map(len, runs)) + COMPARISON_STEPS * self._n_places
        blob.add(
            n_places=self._n_places,
            least_rows_in_lanes=min(tile_steps // (ROW_STEPS * self._n_places), TILE_ROWS),
            part_always=self._part_start[:-1] + np.array([*map(len, self._used)]),
            part_place_start=self._part_start,
            part_n_numeric=np.array([np.diff(numeric).sum() for numeric in runs[::2]], np.int64),
            part_run_start=offsets_of(np.array([*map(len, runs)])),
            runs=least_width(np.concatenate(runs)),
            part_line_start=offsets_of(np.array([*map(len, lines)])),
            lines=least_width(np.array([offset for own in lines for offset in own], np.int64)),
            compared_feature=least_width(feature),
            compared_offset=least_width(feature_offset[feature]),
            compared_rule=encoding.feature_rule[features][feature],
            compared_threshold=splits.threshold[nodes],
            missing_left=-trees.missing_left[nodes].astype(np.int8),
            n_untested=len(untested),
            untested=untested,
        )
        blob.reserve("words", 2 * self._n_places, WORD)

        self._coder = CategoryCoder(splits, blob) if is_set.any() else None
        if self._coder:
            tests = splits.set_tests
            blob.add(
                compared_coded=least_width(np.searchsorted(tests.features, feature)),
                set_first_bit=least_width(set_bit_starts(splits)[np.searchsorted(tests.nodes, nodes)]),
                set_bitmap=set_bitmap(splits),
            )

    def words_of(self, part: int, literals: Sequence[int]) -> Array:
        """Return where in the scratch a part finds the words of some literals."""
        comparison, goes_right = np.divmod(np.array(literals, np.int64), 2)
        place = self._part_start[part] + np.searchsorted(self._used[part], comparison)
        words: Array = place + goes_right * self._n_places
        return words

    def evaluate(self, call: Call, part: Value, first_row: Value, n_rows: Value) -> None:
        """Write a part's words. Their bits beyond `n_rows` mean nothing."""
        kernel, tile, has_many = (
            call.kernel,
            call.row(first_row),
            n_rows >= call.number("least_rows_in_lanes"),
        )
        with kernel.when(has_many):
            self._compare_many_rows(call, part, first_row, n_rows)
        with kernel.when(~has_many):
            self._compare_few_rows(call, part, tile, n_rows)
        _store(call, call.array("part_always")[part], ~kernel.constant(0, WORD))
        if self._coder:
            self._test_sets(call, self._coder, part, tile, n_rows)
        for row in kernel.range(kernel.where(part == 0, n_rows, 0)) if self._has_untested else ():
            for at in kernel.range(call.number("n_untested")):
                self._encoder.read(call, tile.skip(row * call.row_stride), call.array("untested")[at])

    def _compare_many_rows(self, call: Call, part: Value, first_row: Value, n_rows: Value) -> None:
        kernel, tile, row_offsets = call.kernel, call.row(first_row), call.kernel.stack(TILE_ROWS, np.int64)
        for row in kernel.range(TILE_ROWS):  # The last row fills a short tile.
            row_offsets[row] = kernel.minimum(row, n_rows - 1) * call.row_stride
        is_column_major = (n_rows == TILE_ROWS) & (call.row_stride == tile.dtype.itemsize)
        first_run, stop_run = (call.array("part_run_start")[2 * part + end] for end in (0, 1))
        # After a whole block from the driver there is likely to be another.
        n_later = kernel.where(call.n_rows < BLOCK_ROWS, call.n_rows - first_row - n_rows, TILE_ROWS)
        n_to_fetch = kernel.where(call.is_row_major, kernel.minimum(n_later, TILE_ROWS), 0)
        credit, ahead = kernel.variable(0), kernel.variable(TILE_ROWS * call.row_stride)
        for run in kernel.range(first_run, stop_run):
            # The CPU cannot foresee reads down a column. So the next tile is fetched a row at a time, in the
            # order of its addresses, and spread evenly over the work on this one.
            credit.value += n_to_fetch
            with kernel.loop(lambda: credit.value >= stop_run - first_run):
                _fetch_row(call, part, tile.skip(ahead.value))
                credit.value -= stop_run - first_run
                ahead.value += call.row_stride

            first, stop = _places_of(call, run)
            column = tile.skip(self._encoder.offsets(call, call.array("compared_feature")[first]))
            raw = kernel.variable(kernel.constant(0, tile.dtype, TILE_ROWS))
            with kernel.when(is_column_major):
                raw.value = column.load(0, TILE_ROWS)
            with kernel.when(~is_column_major):
                raw.value = column.gather_listed(row_offsets, TILE_ROWS, unit=1)
            values = self._encoder.encode(call, raw.value, call.array("compared_rule")[first])
            missing = (values != values).view(WORD)
            for place in kernel.range(first, stop):
                goes_left = (values <= call.array("compared_threshold")[place]).view(WORD)
                _store(call, place, goes_left | missing & call.array("missing_left")[place].to(WORD))

    def _compare_few_rows(self, call: Call, part: Value, tile: Pointer, n_rows: Value) -> None:
        kernel, lanes, start = call.kernel, COMPARED_LANES, call.array("part_place_start")[part]
        offsets, is_row_major = kernel.stack(lanes, np.int64), call.is_row_major
        for first in kernel.range(start, start + call.array("part_n_numeric")[part], lanes):
            for lane in kernel.range(kernel.where(is_row_major, 0, lanes)):
                offsets[lane] = self._encoder.offsets(call, call.array("compared_feature")[first + lane])
            rule, threshold, missing_left = (
                call.array(name).load(first, lanes)
                for name in ("compared_rule", "compared_threshold", "missing_left")
            )
            words, raw = (kernel.variable(kernel.constant(0, dtype, lanes)) for dtype in (WORD, tile.dtype))
            for later in kernel.range(n_rows):  # The last row first, since each shifts the others' bits up.
                row = tile.skip((n_rows - 1 - later) * call.row_stride)
                with kernel.when(is_row_major):
                    raw.value = row.gather_listed(call.array("compared_offset") + first, lanes, unit=1)
                with kernel.when(~is_row_major):
                    raw.value = row.gather_listed(offsets, lanes, unit=1)
                values = self._encoder.encode(call, raw.value, rule)
                if_missing = kernel.where(values != values, missing_left.to(WORD), 0)
                words.value += words.value - kernel.where(values <= threshold, -1, if_missing)
            _store(call, first, words.value)

    def _test_sets(self, call: Call, coder: CategoryCoder, part: Value, tile: Pointer, n_rows: Value) -> None:
        kernel, codes = call.kernel, call.kernel.stack(TILE_ROWS, np.int64)
        for run in kernel.range(*(call.array("part_run_start")[2 * part + end] for end in (1, 2))):
            first, stop = _places_of(call, run)
            feature, coded = (call.array(f"compared_{it}")[first].to(np.int64) for it in ("feature", "coded"))
            for row in kernel.range(n_rows):
                value = self._encoder.read(call, tile.skip(row * call.row_stride), feature)
                codes[row] = coder.code_of(call, value, coded)
            for place in kernel.range(first, stop):
                goes_right = kernel.variable(0)
                for row in kernel.range(n_rows):
                    bit = call.array("set_first_bit")[place].to(np.int64) + codes[row]
                    goes_right.value |= (
                        call.array("set_bitmap").cast(np.int64)[bit >> 6] >> (bit & 63) & 1
                    ) << row
                _store(call, place, ~goes_right.value.to(WORD))


def _places_of(call: Call, run: Value) -> tuple[Value, Value]:
    return call.array("runs")[2 * run].to(np.int64), call.array("runs")[2 * run + 1].to(np.int64)


def _store(call: Call, place: Value, goes_left: Value) -> None:
    call.array("words")[place] = goes_left
    call.array("words")[call.number("n_places") + place] = ~goes_left


def _fetch_row(call: Call, part: Value, row: Pointer) -> None:
    start = call.array("part_line_start")
    for first in call.kernel.range(start[part], start[part + 1], FETCHED_AT_ONCE):
        for line in range(FETCHED_AT_ONCE):
            row.skip(call.array("lines")[first + line]).prefetch(level=2)
