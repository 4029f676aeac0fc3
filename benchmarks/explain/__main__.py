"""Measure SHAP values against shap, Woodelf and the training libraries."""

from benchmarks import experiments
from benchmarks.explain import backgrounds, races, report
from benchmarks.portability.subjects import Subjects

SECTIONS = {"batch": races.batches, "background": backgrounds.race, "warm": races.once_warm}

if __name__ == "__main__":
    experiments.run("explain", SECTIONS, Subjects, report.publish)
