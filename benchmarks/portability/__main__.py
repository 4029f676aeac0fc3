"""Measure exported objects, .qwf files and the speed and memory of `quickwood predict`."""

from benchmarks import experiments
from benchmarks.portability import command, exported, loading, report, streaming
from benchmarks.portability.subjects import Subjects

SECTIONS = {
    "exported": exported.measure,
    "loading": loading.measure,
    "command": command.measure,
    "streaming": streaming.measure,
}

if __name__ == "__main__":
    experiments.run("portability", SECTIONS, Subjects, report.publish)
