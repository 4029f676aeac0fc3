"""Bolt on two cores: sharing the rows, the dictionary, or the table."""

import gc
import threading
from dataclasses import replace
from typing import Any

import quickwood as qw
from benchmarks.bolt.forests import DATASETS
from benchmarks.bolt.race import BATCH, ONE_ROW, Subject, Subjects
from quickwood.system.threads import granted_cores

DEPTHS = (4, 8, 12)
ONE_THREAD, DATA = "one thread", "data"
IN_PARTS = {"structure": qw.Bolt(dictionary_parts=2), "model": qw.Bolt(table_parts=2)}


def measure(subjects: Subjects) -> dict[str, Any]:
    if granted_cores() < 2:
        raise SystemExit("the parallelism section needs two cores; is OMP_NUM_THREADS set?")
    each = (subjects.forest(dataset, 10, depth) for dataset in DATASETS for depth in DEPTHS)
    return {subject.name: _compare(subject) for subject in each}


def _compare(subject: Subject) -> dict[str, Any]:
    alone = {ONE_THREAD: subject.compile("bolt")}
    shared = {name: subject.compile(options, 2) for name, options in {DATA: qw.Bolt(), **IN_PARTS}.items()}
    batch, one_row = subject.race(alone | shared), subject.race(alone, 1)
    for name, options in IN_PARTS.items():
        # A spinning worker holds its core for as long as its model lives, so each is timed by itself.
        one_row |= subject.race({name: subject.compile(replace(options, spin=True), 2)}, 1)
        gc.collect()
        if any(thread.name == "quickwood-bolt" for thread in threading.enumerate()):
            raise SystemExit("a spinning worker outlived its model, and would slow what is timed next")
    return {BATCH: batch, ONE_ROW: one_row}
