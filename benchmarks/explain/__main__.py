"""Measure SHAP values against shap, Woodelf and the training libraries."""

from benchmarks import experiments
from benchmarks.explain import races, report
from benchmarks.portability.subjects import Subjects

SECTIONS = {"batch": races.batches, "warm": races.once_warm}

if __name__ == "__main__":
    experiments.run("explain", SECTIONS, Subjects, report.publish)
