"""Measure whole models against scikit-learn and onnxruntime."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # Before any peer loads its OpenMP runtime.

from benchmarks import experiments
from benchmarks.whole import races, report
from benchmarks.whole.models import train_all

SECTIONS = {"frames": races.frames, "records": races.records, "compiling": races.compiling}

if __name__ == "__main__":
    experiments.run("whole", SECTIONS, train_all, report.publish)
