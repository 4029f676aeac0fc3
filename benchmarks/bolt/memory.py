"""How much of Bolt's dictionary and tables one worker touches, by the number of table parts."""

import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import quickwood as qw
from benchmarks.bolt.engines import leaf_finder, splits_of
from benchmarks.bolt.race import Subject, Subjects

CASES = (("MNIST", 12, 16), ("Covertype", 12, 16), ("MNIST", 12, None))
TABLE_PARTS = (1, 2, 4, 8)
WORKER = Path(__file__).with_name("memory_worker.py")


def measure(subjects: Subjects) -> dict[str, Any]:
    figures = {}
    for dataset, depth, threshold in CASES:
        subject = subjects.forest(dataset, 10, depth)
        setting = "default threshold" if threshold is None else f"threshold {threshold}"
        figures[f"{subject.name}, {setting}"] = _by_parts(subject, qw.Bolt(threshold))
    return figures


def _by_parts(subject: Subject, options: qw.Bolt) -> dict[str, Any]:
    in_parts = subject.compile(replace(options, table_parts=TABLE_PARTS[-1]))
    subject.check("Bolt in parts", in_parts.predict_proba(subject.rows))
    splits, touched = splits_of(subject), {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "rows.npy", subject.rows)
        for n_parts in TABLE_PARTS:
            program = leaf_finder(splits, replace(options, table_parts=n_parts))
            program.blob.tofile(folder / "blob")
            job = replace(program, blob=program.blob[:0]), splits.trees.n_trees
            (folder / "job.pkl").write_bytes(pickle.dumps(job))
            touched[str(n_parts)] = [
                int(subprocess.check_output([sys.executable, "-P", WORKER, folder, str(part)]))
                for part in range(n_parts)
            ]
    return {"bytes": program.blob.nbytes, "touched": touched}
