"""Repeat the Bolt papers' experiments, and rewrite their report."""

from benchmarks import experiments
from benchmarks.bolt import counters, engines, memory, parallelism, report, tuner
from benchmarks.bolt.race import Subjects

# The headline is first, so that it limits OpenMP before any library has started that.
SECTIONS = {
    "headline": engines.headline,
    "shapes": engines.shapes,
    "bytes": engines.byte_rows,
    "thresholds": engines.thresholds,
    "cascade": engines.cascades,
    "parallelism": parallelism.measure,
    "tune": tuner.measure,
    "memory": memory.measure,
    "counters": counters.measure,
}

if __name__ == "__main__":
    experiments.run("bolt", SECTIONS, Subjects, report.publish)
