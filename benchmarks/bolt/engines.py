"""The sections that race Bolt, on one thread, against the peers and against quickwood's other engines."""

import os
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

import quickwood as qw
from benchmarks import builds, speed
from benchmarks.bolt.forests import DATASETS, DEPTHS, TREE_COUNTS
from benchmarks.bolt.race import BATCH, BOLT, ONE_ROW, Subject, Subjects, Times
from benchmarks.peers import peers_of
from benchmarks.workloads import WORKLOADS, train
from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.program import Program
from quickwood.forest import Output
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.target import default_target
from quickwood.model import forest_of

HEADLINE = "rf-10x4"
HEADLINE_SECONDS = 3.0
SHAPES = {
    "depth": [(TREE_COUNTS[0], depth) for depth in DEPTHS],
    "trees": [(n_trees, DEPTHS[0]) for n_trees in TREE_COUNTS],
}
THRESHOLDS = (0, 2, 4, 6, 8, 10, 12)
THRESHOLD_DEPTHS = (4, 8)
FLOAT32 = np.dtype(np.float32)


def headline(subjects: Subjects) -> dict[str, Any]:
    # Only for the peers' sake: left in place, it would also deny Bolt its workers in later sections.
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        trained = train(WORKLOADS[HEADLINE], subjects.data, subjects.cache)
        peers = peers_of(trained.workload)
        contest = speed.Contest(
            trained, {peer.name: builds.build(peer, trained, builds.DEFAULT_LIMIT) for peer in peers}
        )
        subject = Subject(HEADLINE, trained.estimator, trained.rows, contest.outputs)
        models = _three_engines(subject)
        batch = subject.race(models, seconds=HEADLINE_SECONDS)
        race = contest.race(models, contest.load_peers("one-row"), trained.one_row_calls(), HEADLINE_SECONDS)
    if wrong := [name for name in models if race[name]["wrong_rows"]]:
        raise SystemExit(f"{HEADLINE}: {', '.join(wrong)} differs from scikit-learn on single rows")
    peer = speed.fastest_peer(race)
    one_row = {name: race[name]["ns"] for name in (*models, peer)}
    return {HEADLINE: {ONE_ROW: one_row, BATCH: batch, "peer": peer}}


def shapes(subjects: Subjects) -> dict[str, Any]:
    distinct = dict.fromkeys(shape for series in SHAPES.values() for shape in series)
    each = (subjects.forest(dataset, *shape) for dataset in DATASETS for shape in distinct)
    return {subject.name: _both_calls(subject) for subject in each}


def byte_rows(subjects: Subjects) -> dict[str, Any]:
    """MNIST's pixels as the paper takes them, a byte each."""
    each = (subjects.forest("MNIST", 10, depth) for depth in THRESHOLD_DEPTHS)
    return {f"{it.name}, bytes": _both_calls(replace(it, rows=it.rows.astype(np.uint8))) for it in each}


def cascades(subjects: Subjects) -> dict[str, Any]:
    return {subject.name: _both_calls(subject) for subject in map(subjects.cascade, DATASETS)}


def thresholds(subjects: Subjects) -> dict[str, Any]:
    each = (subjects.forest(dataset, 10, depth) for depth in THRESHOLD_DEPTHS for dataset in DATASETS)
    return {subject.name: _spread(subject) for subject in each}


def threshold_name(threshold: int) -> str:
    return f"{BOLT} at threshold {threshold}"


def splits_of(subject: Subject) -> Splits:
    forest = forest_of(qw.compile(subject.source))
    return Splits(forest, comparison_dtype(forest, FLOAT32))


def leaf_finder(splits: Splits, options: qw.Bolt) -> Program:
    """Return Bolt's program for `apply`: its blob has the dictionary and the tables, but no leaf values."""
    return BoltEngine(options).build(splits, default_target(), FLOAT32, Output.LEAVES)


def _three_engines(subject: Subject) -> dict[str, qw.Model]:
    return {BOLT: subject.compile("bolt"), **subject.rivals()}


def _both_calls(subject: Subject) -> dict[str, Times]:
    models = _three_engines(subject)
    return {ONE_ROW: subject.race(models, 1), BATCH: subject.race(models)}


def _spread(subject: Subject) -> dict[str, Any]:
    settings = {threshold_name(n): qw.Bolt(cluster_threshold=n) for n in THRESHOLDS}
    models = {name: subject.compile(options) for name, options in settings.items()}
    splits = splits_of(subject)
    return {
        BATCH: subject.race(models | _three_engines(subject)),
        "bytes": {name: leaf_finder(splits, options).blob.nbytes for name, options in settings.items()},
    }
