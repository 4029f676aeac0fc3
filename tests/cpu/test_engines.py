"""The suite that every engine passes on every target that this machine runs: the reference's bits."""

import ctypes
import mmap
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from quickwood.cpu.bitslice.engine import Bitslice
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.cpu.program import COMPACT, SPARSE
from quickwood.cpu.quickscorer.engine import QuickScorer
from quickwood.cpu.quickscorer.lanes import Lanes
from quickwood.cpu.walk.interleaved import InterleavedWalk
from quickwood.cpu.walk.vectorized import VectorizedWalk
from quickwood.errors import InputError
from quickwood.forest import Output, Rows, reference
from quickwood.jit.blob import round_up
from quickwood.jit.target import AVX512_VBMI, host_targets
from tests.cpu.emulation import EMULATED
from tests.cpu.kernels import CASES, F32, F64, REFUSALS, Runner, in_column_order, why_unsupported
from tests.forests import ZERO_BAND, assert_same_bits, edge_rows, random_forest, symmetric_forest, with_trees

VECTORIZED, BLOCKED, COMPLETE = VectorizedWalk(), InterleavedWalk(blocked=True), QuickScorer("complete")


def is_tested(engine, target):
    if isinstance(engine, QuickScorer):
        return target.byte_table_entries > 0
    # Only QuickScorer shuffles bytes, so the others' code for VBMI is their code for plain AVX-512.
    return target is not AVX512_VBMI or target is host_targets()[0]


def pair(engine, target):
    marks = () if target is host_targets()[0] else pytest.mark.extended
    return pytest.param(engine, target, id=f"{kernel_name(engine)}-{target.name}", marks=marks)


TARGETS = (*host_targets(), *EMULATED)
PAIRS = [pair(engine, target) for engine in ENGINES for target in TARGETS if is_tested(engine, target)]
every_engine = pytest.mark.parametrize(("engine", "target"), PAIRS)
unlimited_engines = pytest.mark.parametrize(
    ("engine", "target"), [p for p in PAIRS if not isinstance(p.values[0], QuickScorer | VectorizedWalk)]
)
quickscorers = pytest.mark.parametrize(
    ("engine", "target"), [p for p in PAIRS if p.values[0] in (QuickScorer(), QuickScorer("hybrid"))]
)


def expected(forest, rows, output=Output.RAW, **kind):
    return reference.predict(forest, output, replace(Rows.of_array(rows), **kind))


@cache
def prepared(case):
    make, dtype = CASES[case]
    forest = make()
    rows = edge_rows(forest, 1100, dtype)
    return forest, rows, expected(forest, rows)


def before_guard_page(n_bytes, after=False):
    """Return memory that ends, or with `after` starts, at a page that faults."""
    size = round_up(n_bytes, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for page in (0, size + mmap.PAGESIZE):
        address = ctypes.c_void_p(memory.ctypes.data + page)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (0 if after else size - n_bytes)
    return memory[start : start + n_bytes]


def guarded(array, order="C", after=False):
    copy = before_guard_page(array.nbytes, after).view(array.dtype).reshape(array.shape, order=order)
    copy[...] = array
    return copy


def guarded_apart(program):
    """Return a blob's header, and its arrays, each moved to end at a page that faults."""
    starts = program.blob.view(np.int64)[list(program.array_words)]
    header, *arrays = map(guarded, np.split(program.blob, starts))
    header.view(np.int64)[list(program.array_words)] = [it.ctypes.data - header.ctypes.data for it in arrays]
    return header, arrays


@every_engine
@pytest.mark.parametrize("case", CASES)
def test_scores_match_in_any_batch_and_layout_without_leaving_their_memory(engine, target, case):
    forest, rows, scores = prepared(case)
    if reason := REFUSALS.get((kernel_name(engine), case)):
        assert reason in why_unsupported(engine, target, forest, rows.dtype)
        return
    assert why_unsupported(engine, target, forest, rows.dtype) is None
    run = Runner(engine, target, forest, rows.dtype)
    blob, _arrays = guarded_apart(run.kernel.program)
    run.kernel.blob_address = blob.ctypes.data
    for n_rows in (0, 1, 15, 16, 511, 512, 513, 1100):
        scratch = before_guard_page(round_up(run.scratch_bytes(n_rows), 64))
        for order, after in (("C", False), ("F", False), ("C", True)):
            out = guarded(np.zeros_like(scores[:n_rows]))
            assert_same_bits(
                run(guarded(rows[:n_rows], order, after), out=out, scratch=scratch), scores[:n_rows]
            )
    assert_same_bits(run(rows[::-2]), scores[::-2])
    assert_same_bits(run(np.repeat(rows, 2, axis=1)[:, ::2]), scores)
    assert_same_bits(run(np.broadcast_to(rows[3], (40, rows.shape[1]))), scores[[3] * 40])
    for order in "CF":
        assert_same_bits(run(guarded(rows[:, forest.used_columns], order), COMPACT), scores)
    assert_same_bits(run.on_columns([guarded(rows[:, at]) for at in forest.used_columns]), scores)
    assert not run.refused


@pytest.mark.parametrize(
    ("engine", "target"),
    [p for p in PAIRS if p.values[0] in (Bitslice(), Bitslice(two_level=True), QuickScorer())],
)
@pytest.mark.parametrize(
    ("depths", "options"),
    [
        ([6, 0, 3, 1, 6, 5] * 25, {"dtype": F64, "n_outputs": 3}),
        ([8, 4] * 9, {"n_categories": 5}),
        ([11, 9, 2, 8], {"dtype": F64, "n_categories": 5}),
        ([4] * 5, {"width": 3}),
    ],
    ids=["shallow", "a byte", "two bytes", "vector leaves"],
)
def test_symmetric_trees(engine, target, depths, options):
    forest = symmetric_forest(3, depths, **options)
    assert forest.trees.is_symmetric
    rows = edge_rows(forest, 600, F32)
    for output in (Output.RAW, Output.LEAVES):
        assert_same_bits(Runner(engine, target, forest, F32, output)(rows), expected(forest, rows, output))


@pytest.mark.parametrize(("part", "value"), [("feature", 6), ("threshold", 7.5), ("missing_left", None)])
def test_one_odd_split_ends_symmetry(part, value):
    forest = symmetric_forest(3, [3, 3])
    changed, last = getattr(forest.trees, part).copy(), forest.trees.levels[-1][-1]
    changed[last] = not changed[last] if value is None else value
    assert not with_trees(forest, **{part: changed}).trees.is_symmetric


@every_engine
@pytest.mark.parametrize("seed", range(3))
def test_random_forests_reach_the_reference_leaves(engine, target, seed):
    rng = np.random.default_rng(seed)
    forest = random_forest(
        100 + seed,
        leaves=rng.integers(
            1, rng.choice([20, 120, 129 if engine == COMPLETE else 257]), rng.integers(1, 90)
        ),
        n_columns=int(rng.integers(1, 60)),
        n_categories=int(rng.choice([0, 3, 300])) * (engine not in (VECTORIZED, BLOCKED, COMPLETE)),
        zero_band=ZERO_BAND,
        rounds_to_float32=seed == 0 or engine == BLOCKED,
        style="balanced" if engine in (VECTORIZED, COMPLETE) else "random",
    )
    if engine == VECTORIZED:
        forest = replace(
            forest, encoding=replace(forest.encoding, feature_rule=0 * forest.encoding.feature_rule)
        )
    rows = edge_rows(forest, 600, (F64, F32)[seed % 2], seed)
    run = Runner(engine, target, forest, rows.dtype, Output.LEAVES)
    assert_same_bits(run(rows), expected(forest, rows, Output.LEAVES))
    assert_same_bits(run(rows, SPARSE), expected(forest, rows, Output.LEAVES, sparse=True))


@pytest.mark.parametrize(
    ("target", "dtype"),
    [(it, dtype) for it in host_targets() for dtype in (F32, F64) if it.vector_bytes > 2 * dtype.itemsize],
    ids=lambda it: it.name,
)
def test_windows_skip_unused_columns_and_stay_within_the_row(target, dtype):
    forest = in_column_order(random_forest(11, leaves=[20] * 4, n_columns=45, allows_infinity=False))
    rows, unused = np.random.default_rng(0).normal(size=(9, 45)).astype(dtype), np.ones(45, bool)
    unused[forest.used_columns] = False
    rows[:, unused] = np.inf
    run = Runner(InterleavedWalk(), target, forest, dtype)
    program = run.kernel.program
    assert unused.any()
    assert program.blob.view(np.int64)[program.header.index("n_windows")] > 0
    for after in (False, True):
        assert_same_bits(run(guarded(rows, after=after)), expected(forest, rows))
        assert not run.refused


@quickscorers
@pytest.mark.parametrize("is_sorted", [True, False], ids=["lanes by size", "lanes in order"])
def test_each_output_gets_its_trees_in_order_whatever_their_lanes(engine, target, is_sorted):
    leaves = [200, *[2] * 28] * 10 if is_sorted else [9] * 290
    forest = random_forest(12, leaves=leaves, n_outputs=3)
    assert Lanes(forest.trees, engine.scanned_nodes(forest.trees), target).is_sorted == is_sorted
    rows = edge_rows(forest, 63, F32)
    for outputs in (np.arange(290) % 3, np.arange(290) // 100):
        forest = with_trees(forest, tree_output=outputs)
        assert_same_bits(Runner(engine, target, forest, F32)(rows), expected(forest, rows))


@quickscorers
def test_missing_goes_as_a_number_would_among_more_thresholds_than_a_channel_holds(engine, target):
    forest = random_forest(7, leaves=[256, 130] * 6, n_columns=1, n_thresholds=5000)
    forest = with_trees(forest, missing_left=forest.trees.threshold >= 0.3)
    rows = edge_rows(forest, 300, F32)
    assert np.isnan(rows).any()
    assert_same_bits(Runner(engine, target, forest, F32)(rows), expected(forest, rows))


@every_engine
@pytest.mark.parametrize("leaves", [[], [1, 1, 1]], ids=["no trees", "single leaves"])
def test_forests_without_splits(engine, target, leaves):
    forest = random_forest(0, leaves=leaves)
    rows = edge_rows(forest, 20, F32)
    assert_same_bits(Runner(engine, target, forest, F32)(rows), expected(forest, rows))


@every_engine
@pytest.mark.parametrize("case", ["complete", "categories"])
def test_the_tests_on_each_path_are_counted_within_the_output(engine, target, case):
    forest, rows, _ = prepared("boosted" if (kernel_name(engine), case) in REFUSALS else case)
    counts = expected(forest, rows, Output.TEST_COUNTS)
    run = Runner(engine, target, forest, rows.dtype, Output.TEST_COUNTS)
    for n_rows, after in ((1, False), (513, True), (1100, False)):
        stale = guarded(np.full_like(counts[:n_rows], -7), after=after)
        assert_same_bits(run(rows[:n_rows], out=stale), counts[:n_rows])
    assert_same_bits(run(rows[:, forest.used_columns], COMPACT), counts)
    assert_same_bits(run(rows, SPARSE), expected(forest, rows, Output.TEST_COUNTS, sparse=True))


@every_engine
def test_leaves_wider_than_the_registers(engine, target):
    forest = random_forest(9, leaves=[4, 9], width=70, n_outputs=72)
    rows = edge_rows(forest, 30, F32)
    assert_same_bits(Runner(engine, target, forest, F32)(rows), expected(forest, rows))


@unlimited_engines
def test_every_leaf_of_a_chain_1000_deep(engine, target):
    forest = random_forest(0, leaves=[1001], style="chain", n_columns=1)
    forest = with_trees(forest, threshold=np.arange(2001) // 2)
    rows = np.arange(1001, dtype=F32)[:, None]
    assert_same_bits(Runner(engine, target, forest, F32, Output.LEAVES)(rows)[:, 0], forest.trees.leaf_id)


@cache
def huge_tree():
    forest = random_forest(1, leaves=[70_000], style="balanced", n_columns=1)
    trees = forest.trees
    forest = with_trees(forest, threshold=trees.first_leaf[trees.right] - 1)
    return forest, np.arange(70_000, dtype=F32)[::-7, None]


@unlimited_engines
def test_a_tree_whose_leaves_and_thresholds_outgrow_16_bits(engine, target):
    forest, rows = huge_tree()
    assert_same_bits(
        Runner(engine, target, forest, F32, Output.LEAVES)(rows)[:, 0], forest.trees.leaf_id[::-7]
    )


@every_engine
def test_refused_values_are_noticed_in_any_row(engine, target):
    forest = random_forest(
        3, leaves=[4], allows_missing=engine == VECTORIZED, allows_infinity=False, rounds_to_float32=True
    )
    run, n_refused = Runner(engine, target, forest, F64), 0
    for row, value in ((0, np.nan), (17, -np.inf), (529, 1e39)):
        for column in range(forest.encoding.n_columns):
            rows = np.zeros((530, forest.encoding.n_columns))
            rows[row, column] = value
            scores = run(rows)
            try:
                assert_same_bits(scores, expected(forest, rows))
            except InputError:
                n_refused += 1
                assert run.refused
            assert column in forest.used_columns or not run.refused
    assert n_refused >= 2
