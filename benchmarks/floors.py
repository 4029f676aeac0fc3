"""What a batch must cost, by memory and by instructions, and where its time goes."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.results import Results
from benchmarks.speed import Contest
from benchmarks.timing import best_seconds
from quickwood.cpu.bitslice.engine import Bitslice, BitsliceEmitter
from quickwood.cpu.bitslice.search import search_levels
from quickwood.cpu.bitslice.wires import TILE_ROWS
from quickwood.cpu.caches import host_core
from quickwood.cpu.driver import build_driver
from quickwood.cpu.engine import Context
from quickwood.cpu.loaded import Loaded, place_of, run_driver
from quickwood.cpu.program import Call
from quickwood.forest import Output
from quickwood.forest.splits import Splits
from quickwood.jit import compiler
from quickwood.jit.blob import aligned_bytes
from quickwood.jit.kernel import Kernel
from quickwood.jit.shuffles import permute_entries
from quickwood.jit.target import Target
from quickwood.model import forest_of

STAGES = ("columns", "comparisons", "trees", "leaves")
N_CHAINS, N_STEPS = 12, 10_000
LOADS_A_STEP = 3  # Of a walk: the column, its value and the threshold.
FLOAT32 = np.dtype(np.float32)


def measure(contest: Contest) -> Results:
    """Return nanoseconds a row. A stage's time is what it adds to a kernel that stops before it."""
    trained, forest, plan = contest.trained, forest_of(contest.model), contest.model.backend.cpu_plan
    splits, calls = Splits(forest, FLOAT32), trained.batch_calls()
    contenders = {
        "whole": trained.public_call(contest.model),
        "read": _reader(np.unique(forest.used_columns // 16) * 16, plan.target),
    }
    engine = plan.choose(len(calls[0])).engine
    if isinstance(engine, Bitslice):
        contenders |= {
            name: _up_to(count, engine, splits, plan.target) for count, name in enumerate(STAGES, 1)
        }
    best = {
        name: seconds / len(trained.rows) * 1e9
        for name, seconds in best_seconds(contenders, calls, seconds=4).items()
    }
    n_instructions = LOADS_A_STEP * float(splits.reach[~splits.trees.is_leaf].sum())
    if isinstance(engine, Bitslice):
        tile_share = len(calls[0]) / (-(-len(calls[0]) // TILE_ROWS) * TILE_ROWS)
        n_instructions = _vector_instructions(splits, plan.target, tile_share)
        added = np.diff([0, *(best[name] for name in STAGES)]).clip(min=0).tolist()
        best |= dict(zip(STAGES, added, strict=True))
    return best | {"n_instructions": n_instructions, "compute": n_instructions / _vector_rate(plan.target)}


def _vector_instructions(splits: Splits, target: Target, tile_share: float) -> float:
    """Count what the method cannot do without, for a row: no loads, stores, addresses or loops."""
    trees, lanes, wire_vectors = splits.trees, target.vector_bytes // 4, 64 / target.vector_bytes
    levels = search_levels(splits)
    ranking = (
        np.where(levels, 3 * levels, splits.cuts.counts).sum() + len(splits.set_tests.members.value)
    ) / lanes
    n_gates = np.count_nonzero(levels[splits.cuts.group]) + (
        0 if trees.is_symmetric else trees.n_leaves - trees.n_trees
    )
    to_bytes = 48 * (-(-np.frexp(trees.leaf_counts - 1)[1] // 8)).sum()
    if trees.leaf_width > 1:
        adding = trees.n_trees * -(-trees.leaf_value[0].nbytes // target.vector_bytes)
    else:
        permutes = np.minimum(-(-trees.leaf_counts // permute_entries(target, trees.leaf_value.itemsize)), 4)
        adding = (permutes + 1).sum() * trees.leaf_value.itemsize / target.vector_bytes
    return float(ranking + (n_gates + to_bytes) * wire_vectors / TILE_ROWS / tile_share + adding)


def _up_to(n_stages: int, engine: Bitslice, splits: Splits, target: Target) -> Callable[[np.ndarray], Any]:
    class CutEmitter(BitsliceEmitter):
        def emit(self, call: Call) -> None:
            if n_stages == len(STAGES):
                return super().emit(call)
            self._wires.set_constants(call)
            for first_row in call.kernel.range(0, call.n_rows, engine.tile_rows):
                n_rows = call.kernel.minimum(call.n_rows - first_row, engine.tile_rows)
                self._columns.copy(call, call.row(first_row), n_rows)
                if n_stages > 1:
                    self._comparisons.emit(call, self._columns, self._encoder, n_rows)
                for tree in call.kernel.range(call.number("n_trees")) if n_stages > 2 else ():
                    self._leaves._codes.circuits.emit(call, tree)
            return None

    class Cut(Bitslice):
        def lay_out(self, context: Context) -> CutEmitter:
            return CutEmitter(context, engine.tile_rows, engine.two_level)

    forest = splits.forest
    driver, kernel = (
        Loaded(build_driver(forest, Output.RAW, target)),
        Loaded(Cut().build(splits, target, FLOAT32, Output.RAW, host_core())),
    )
    scratch = aligned_bytes(driver.program.scratch_bytes(TILE_ROWS) + kernel.program.scratch_bytes(TILE_ROWS))
    return lambda rows: run_driver(
        driver,
        kernel,
        place_of(rows),
        0,
        None,
        np.empty((len(rows), forest.n_outputs), forest.score_dtype),
        scratch,
    )


def _native(kernel: Kernel, result: Any, n_arguments: int) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * n_arguments)(
        compiler.load(kernel.finish(result))
    )


def _reader(columns: np.ndarray, target: Target) -> Callable[[np.ndarray], Any]:
    """Load one value from each 64 bytes of a row that hold a used column."""
    kernel = Kernel("read", target)
    rows, n_rows, width = (
        kernel.pointer_argument(np.int32),
        kernel.argument(np.int64),
        kernel.argument(np.int64),
    )
    total = kernel.variable(0, np.int32)
    for row in kernel.range(n_rows):
        for column in columns.tolist():
            total.value ^= (rows + row * width)[column]
    read = _native(kernel, total.value, 3)
    return lambda batch: read(batch.ctypes.data, *batch.shape)


def _vector_rate(target: Target) -> float:
    """Return how many independent vector multiplications the core does in a nanosecond."""
    kernel, lanes = Kernel("multiply", target), target.vector_bytes // 4
    ones, n_steps = kernel.pointer_argument(np.float32), kernel.argument(np.int64)
    chains = [kernel.variable(ones.load(at, lanes)) for at in range(N_CHAINS)]
    for _ in kernel.range(n_steps):
        for chain in chains:
            chain.value *= ones.load(N_CHAINS, lanes)
    for at, chain in enumerate(chains):
        ones[at * lanes] = chain.value
    values = np.ones(N_CHAINS * lanes, np.float32)
    multiply = partial(_native(kernel, kernel.constant(0, np.int32), 2), values.ctypes.data)
    return N_CHAINS * N_STEPS / best_seconds({"": multiply}, [N_STEPS], seconds=0.3)[""] / 1e9
