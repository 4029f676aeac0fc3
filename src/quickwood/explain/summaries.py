"""Which trees a background is summarised for, the making of a summary, and those that are kept."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from quickwood.cpu.bitslice.wires import TILE_ROWS
from quickwood.cpu.loaded import Loaded
from quickwood.explain import native
from quickwood.explain.batch import Batch
from quickwood.explain.pattern_values import packed_counts
from quickwood.explain.patterns import ENTRY, MOST_PLAYERS, Steps, counting_bytes
from quickwood.forest.arrays import Array, offsets_of, owners_of
from quickwood.jit.blob import aligned_bytes
from quickwood.system import threads

SUMMARY_BYTES = 2**28  # The most that a model's counts take, for one background and for all that are kept.
N_KEPT = 4

# The choice of method changes the last bits of a value. So it rests on these rough costs in cycles, which are
# the same on every CPU, and on a usual number of rows, whatever the batch has.
USUAL_ROWS = 1024
VISIT_CYCLES = 100  # The search comes to a split, with some of a tile's rows.
COUNT_CYCLES = 2  # A background row's pattern for a step is made and counted.
ROW_CYCLES = 8  # A row's pattern for a step is made and looked up.
PATTERN_CYCLES, SCAN_CYCLES, MIX_CYCLES = 60, 0.5, 10  # One is valued; for each count; for each that mixes.
# At a split, mixes of two rows go both ways about half of the time.
BRANCHING = 1.5


@dataclass(frozen=True, eq=False)
class Summary:
    """What a forest needs to know of a background."""

    counts: Array | None  # As `packed_counts` gives them, unless every tree is searched.
    is_searched: Array  # bool (n_trees,): the trees that have splits but no counts.
    row_cycles: float  # A rough guess, which decides on threads.

    @property
    def n_bytes(self) -> int:
        return 0 if self.counts is None else self.counts.nbytes


class Methods:
    """The cheaper method for each tree. Where the counts would not all fit, the smallest are made."""

    def __init__(self, steps: Steps, n_background: int, most_bytes: int) -> None:
        tree, n_players = owners_of(np.diff(steps.first_split)), steps.splits["n_players"]

        def by_tree(numbers: Array) -> Array:
            return np.bincount(tree, numbers, steps.trees.n_trees)

        n_bits = n_players.clip(max=MOST_PLAYERS).astype(np.int64)
        n_patterns, reach = 1 << n_bits, (BRANCHING / 2) ** (steps.splits["slot"] // 2)
        n_tiles = -(-n_background // TILE_ROWS)
        n_visits = np.minimum(n_tiles * BRANCHING ** (n_bits - 1), n_background * reach)
        n_mixes = np.minimum(BRANCHING**n_bits, n_background * reach)
        valuing = PATTERN_CYCLES + SCAN_CYCLES * n_patterns.clip(max=n_background) + MIX_CYCLES * n_mixes
        search_cycles = by_tree(VISIT_CYCLES * n_visits)
        summary_cycles = by_tree(ROW_CYCLES + valuing * (n_patterns / USUAL_ROWS).clip(max=1))

        n_entries = n_patterns.clip(max=2 << (n_background - 1).bit_length())  # A hash table is half empty.
        can_count = (by_tree(n_players > MOST_PLAYERS) == 0) & (n_background < 2**32)
        is_counted = can_count & (summary_cycles < search_cycles)
        n_bytes = by_tree(ENTRY.itemsize * n_entries) * is_counted
        order = np.argsort(n_bytes, kind="stable")
        is_counted[order[n_bytes[order].cumsum() > most_bytes]] = False

        self.n_entries = n_entries * is_counted[tree]  # Of each step's hash table.
        self.is_searched = ~is_counted & (np.diff(steps.first_split) > 0)
        self.row_cycles = float(np.where(is_counted, summary_cycles, search_cycles).sum())


def count_patterns(
    steps: Steps, kernel: Loaded, n_entries: Array, blocks: Iterator[tuple[Array, int]], n_threads: int
) -> Array:
    """Count blocks of rows, each given as its decisions and its size. Threads take different trees."""
    starts, n_trees = offsets_of(n_entries), steps.trees.n_trees
    tables = np.zeros(len(starts) + starts[-1], np.int64)
    tables[: len(starts)] = starts
    task_trees = -(-n_trees // n_threads**2)

    def count(decisions: Array, n_rows: int, firsts: Iterator[int]) -> None:
        scratch = aligned_bytes(counting_bytes(steps, n_rows))
        for first in firsts:
            trees = np.array([first, min(first + task_trees, n_trees)], np.uint64)
            native.run(kernel, decisions, 0, n_rows, trees, tables, scratch)

    for decisions, n_rows in blocks:
        threads.share(partial(count, decisions, n_rows), range(0, n_trees, task_trees), n_threads)
    entries = tables[len(starts) :].view(ENTRY)
    used = np.flatnonzero(entries["number"])
    return packed_counts(np.searchsorted(used, starts).astype(np.int64), entries[used])


class KeptSummaries:
    """The latest backgrounds' summaries, found by what the rows hold, since a caller may change them."""

    def __init__(self) -> None:
        # It is only ever replaced, so threads need no lock. At worst, a summary is made again.
        self._kept: dict[Hashable, list[Summary]] = {}

    def of(self, background: Batch, summarise: Callable[[], list[Summary]]) -> list[Summary]:
        key = _identity(background)
        if (summaries := self._kept.get(key)) is None:
            summaries = summarise()
            if _identity(background) != key:  # Another thread wrote to the rows as they were counted.
                return summaries
        kept, n_bytes = {key: summaries}, _bytes_of(summaries)
        for other, theirs in self._kept.items():
            if (
                other != key
                and len(kept) < N_KEPT
                and (n_bytes := n_bytes + _bytes_of(theirs)) <= SUMMARY_BYTES
            ):
                kept[other] = theirs
        self._kept = kept
        return summaries


def _bytes_of(summaries: list[Summary]) -> int:
    return sum(it.n_bytes for it in summaries)


def _identity(background: Batch) -> Hashable:
    (model, rows), digest = background, hashlib.sha256()
    for begin in range(0, rows.n_rows, TILE_ROWS):
        digest.update(background.read(begin, TILE_ROWS).tobytes())
    return model, rows.n_rows, rows.dtype, rows.compact, rows.sparse, digest.digest()
