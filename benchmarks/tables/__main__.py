"""Measure lazy scoring against the scan and the prediction alone."""

from benchmarks import experiments
from benchmarks.tables import report, streams

if __name__ == "__main__":
    experiments.run("tables", streams.SECTIONS, lambda data, cache: (data, cache), report.publish)
