"""The stages of a run, each with its own time: the test suite, the sanitizers and the two benchmarks."""

import importlib.metadata
import json
import math
import platform
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from benchmarks.gpu import steps, training
from quickwood.jit.target import default_target
from quickwood.system.threads import granted_cores

STAGES = ("tests", "sanitizer", "benchmark", "training")
SANITIZERS = ("memcheck", "racecheck", "initcheck")
STAGE_SECONDS = 520  # With installing, starting and reporting, under ten minutes.
# A step that hangs leaves the rest of its stage time to run. None is expected to take a fifth of this.
STEP_SECONDS = 240
PACKAGES = ("numpy", "llvmlite", "cupy", "torch", "xgboost", "nvforest", "scikit-learn")


@dataclass(frozen=True)
class Step:
    stage: str
    name: str
    run: Callable[[float, Path, bool], steps.Record]  # From a time limit, a log file and whether to rehearse.
    most_seconds: float = STEP_SECONDS


def plan(stages: Collection[str], workloads: Sequence[str], folder: Path) -> list[Step]:
    every = [Step("tests", "tests/cuda", steps.run_tests, math.inf)]
    every += [Step("sanitizer", tool, partial(steps.run_sanitizer, tool)) for tool in SANITIZERS]
    every += [Step("benchmark", name, partial(steps.run_workload, name, folder)) for name in workloads]
    every += [
        Step("training", name, partial(steps.run_training, name, folder)) for name in training.LIBRARIES
    ]
    return [step for step in every if step.stage in stages]


def run(planned: Sequence[Step], seconds: float, output: Path, rehearses: bool = False) -> dict[str, Any]:
    """Give each stage `seconds`. After every step, its record joins those that earlier commands saved."""
    output.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"machine": _describe_machine(rehearses)}
    saved = read_results(output)
    if saved.get("machine", {}).get("is_rehearsal") != rehearses:
        saved = {}
    saved |= results
    stretch = max(seconds / STAGE_SECONDS, 1)
    for stage, own in groupby(planned, key=lambda step: step.stage):
        deadline, log = time.monotonic() + seconds, output / f"{stage}.log"
        log.unlink(missing_ok=True)
        for step in own:
            began = time.monotonic()
            limit = min(max(deadline - began, 0), step.most_seconds * stretch)
            print(f"{stage}: {step.name}, within {limit:.0f} s", file=sys.stderr, flush=True)
            record = {**step.run(limit, log, rehearses), "seconds": time.monotonic() - began}
            for each in (results, saved):
                each.setdefault(stage, {})[step.name] = record
            (output / "results.new").write_text(json.dumps(saved, indent=1) + "\n")
            (output / "results.new").replace(output / "results.json")
    return results


def read_results(output: Path) -> dict[str, Any]:
    path = output / "results.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _describe_machine(rehearses: bool) -> dict[str, Any]:
    # By prefix, since several name their CUDA release, as cupy-cuda13x does.
    found = list(importlib.metadata.distributions())[::-1]  # The first on the path is the one in use.
    installed = {each.name or "": each.version for each in found}
    versions = {name: installed[name] for name in sorted(installed) if name.split("-c")[0] in PACKAGES}
    return {
        "is_rehearsal": rehearses,
        "cores": granted_cores(),
        "instruction_set": default_target().name,
        "versions": {"Python": platform.python_version(), **versions},
    }
