"""Instructions, branch misses and cache misses a row for each kernel, as cachegrind simulates them."""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bolt import counters_worker
from benchmarks.bolt.engines import FLOAT32, splits_of
from benchmarks.bolt.race import Subjects
from quickwood.cpu.driver import build_driver
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.forest import Output
from quickwood.jit.target import AVX2

CASES = (("MNIST", 10, 4), ("Covertype", 10, 8))
ROW_COUNTS = (2_048, 8_192)
SIMULATION = (
    "--cache-sim=yes",
    "--branch-sim=yes",
    "--I1=32768,8,64",
    "--D1=32768,8,64",
    "--LL=2097152,16,64",
)
EVENTS = {
    "Instructions": ("Ir",),
    "Branches": ("Bc", "Bi"),
    "Branch misses": ("Bcm", "Bim"),
    "L1 data misses": ("D1mr", "D1mw"),
    "Last-level misses": ("DLmr", "DLmw"),
}


def measure(subjects: Subjects) -> dict[str, Any]:
    if not shutil.which("valgrind"):
        raise SystemExit("the counters section needs valgrind")
    jobs = {}
    for case in CASES:
        subject = subjects.forest(*case)
        splits = splits_of(subject)
        driver = build_driver(splits.forest, Output.PROBABILITIES, AVX2)  # Valgrind has no AVX-512.
        for engine in ENGINES:
            if not engine.why_unsupported(splits, AVX2):
                kernel = engine.build(splits, AVX2, FLOAT32, Output.RAW)
                job = driver, kernel, subject.rows, np.zeros_like(subject.expected)
                subject.check(kernel_name(engine), counters_worker.prepare(*job)(len(subject.rows)))
                jobs[subject.name, kernel_name(engine)] = job

    figures: dict[str, Any] = {}
    for (name, kernel), (few, many) in zip(jobs, _simulate(list(jobs.values())), strict=True):
        figures.setdefault(name, {})[kernel] = {
            title: sum(many[event] - few[event] for event in events) / (ROW_COUNTS[1] - ROW_COUNTS[0])
            for title, events in EVENTS.items()
        }
    return figures


def _simulate(jobs: list[Any]) -> list[list[dict[str, int]]]:
    """Return each job's totals at each of the row counts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "jobs.pkl").write_bytes(pickle.dumps((jobs, ROW_COUNTS)))
        valgrind = ["valgrind", "-q", "--tool=cachegrind", *SIMULATION, f"--cachegrind-out-file={folder}/%p"]
        output = subprocess.check_output([*valgrind, sys.executable, "-P", counters_worker.__file__, folder])
        return [[_totals(folder / str(process)) for process in processes] for processes in json.loads(output)]


def _totals(path: Path) -> dict[str, int]:
    lines = (line.split() for line in path.read_text().splitlines() if line.startswith(("events", "summary")))
    fields = {key: values for key, *values in lines}
    return dict(zip(fields["events:"], map(int, fields["summary:"]), strict=True))
