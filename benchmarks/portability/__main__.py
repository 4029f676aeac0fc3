"""Measure exported objects, .qwf files and the memory of `quickwood predict`."""

from benchmarks import experiments
from benchmarks.portability import exported, loading, report, streaming
from benchmarks.portability.subjects import Subjects

SECTIONS = {
    "exported": exported.measure,
    "loading": loading.measure,
    "streaming": streaming.measure,
}

if __name__ == "__main__":
    experiments.run("portability", SECTIONS, Subjects, report.publish)
