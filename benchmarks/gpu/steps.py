"""The steps of a run. Each is a child process with a time limit, so none can spoil or starve the rest."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.gpu import ROOT, SEARCH_PATH, cases, training
from benchmarks.gpu.measure import RESULT_FILE, SUSPECT_FILE
from quickwood.system.threads import granted_cores

MOST_TEST_WORKERS = 8
TAIL_LINES = 40
GRACE_SECONDS = 3

Record = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if it ran out of time.
    lines: list[str]

    @property
    def summary(self) -> str:
        last = self.lines[-1].strip("= ") if self.lines else "no output"
        if self.status is None:
            return f"out of time, at: {last}"
        return last if self.status == 0 else f"exit status {self.status}: {last}"

    def as_record(self) -> Record:
        record = {"passed": self.status == 0, "summary": self.summary}
        return record if self.status == 0 else {**record, "tail": self.lines[-TAIL_LINES:]}


def run_child(command: Sequence[str], seconds: float, log: Path, **environment: str) -> Outcome:
    """Run a command in the checkout, adding its output to `log`, and end whatever it leaves running."""
    path = os.pathsep.join(filter(None, [*SEARCH_PATH, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", **environment}
    with log.open("ab") as file:
        file.write(f"\n$ {' '.join(command)}\n".encode())
        file.flush()
        begin = file.tell()
        child = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=file, stderr=subprocess.STDOUT, process_group=0
        )
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
            os.killpg(child.pid, signal.SIGINT)  # So that pytest reports the failures that it has seen.
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    return Outcome(status, log.read_bytes()[begin:].decode(errors="backslashreplace").strip().splitlines())


def _python(module: str, rehearses: bool) -> list[str]:
    words = ["benchmarks.gpu.rehearsal", module] if rehearses else [f"benchmarks.gpu.{module}"]
    return [sys.executable, "-m", *words]


def run_tests(seconds: float, log: Path, rehearses: bool) -> Record:
    command = [sys.executable, "-m", "pytest", "tests/cuda", "-q", "--tb=short", "--durations=5"]
    command += ["--continue-on-collection-errors", "-p", "no:cacheprovider"]
    if find_spec("xdist"):  # Most of the time goes to compiling kernels.
        command += ["-p", "xdist.plugin", "-n", str(min(granted_cores(), MOST_TEST_WORKERS))]
    return run_child(
        command,
        seconds,
        log,
        QUICKWOOD_TEST_GPU="rehearsal" if rehearses else "1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",  # Whatever else the machine has must not take part.
        OMP_NUM_THREADS="1",  # Each worker would otherwise train on all cores.
    ).as_record()


def run_sanitizer(tool: str, seconds: float, log: Path, rehearses: bool) -> Record:
    command = _python("every_kernel", rehearses)
    if rehearses:
        return run_child(command, seconds, log).as_record()
    beside_toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=beside_toolkit)
    if program is None:
        return {"passed": False, "summary": "compute-sanitizer is not on the PATH: install the CUDA toolkit"}
    # CuPy probes with calls that are meant to fail; a real failure raises.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", "--print-limit", "20"]
    # On a cold disk, Python's imports may outlast its usual wait for the first CUDA call.
    options += ["--launch-timeout", str(int(seconds) + 1)]
    return run_child([program, *options, *command], seconds, log).as_record()


def _unprepared(folder: Path) -> Record:
    return {"failure": f"not in {folder}: run `make gpu-prepare` first", "figures": {}}


def run_training(library: str, folder: Path, seconds: float, log: Path, rehearses: bool) -> Record:
    if not cases.path_of(training.NAME, folder).exists():
        return _unprepared(folder)
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, RESULT_FILE)
        command = [*_python("training", rehearses), library, str(folder), str(result)]
        outcome = run_child(command, seconds, log)
        record = json.loads(result.read_text()) if result.exists() else {"figures": {}}
    if outcome.status == 0 or (outcome.status is None and library in record["figures"]):
        return record
    return {**record, "failure": outcome.summary, "tail": outcome.lines[-TAIL_LINES:]}


def run_workload(name: str, folder: Path, seconds: float, log: Path, rehearses: bool) -> Record:
    if not cases.path_of(name, folder).exists():
        return _unprepared(folder)
    return run_race([*_python("measure", rehearses), name, str(folder)], seconds, log)


def run_race(command: Sequence[str], seconds: float, log: Path) -> Record:
    """Run `command SCRATCH [CONTENDER ...]`, and again without each contender that brings it down."""
    deadline, banned = time.monotonic() + seconds, {}
    while True:
        with tempfile.TemporaryDirectory() as scratch:
            result, suspect = Path(scratch, RESULT_FILE), Path(scratch, SUSPECT_FILE)
            left = deadline - time.monotonic()
            # The first try leaves time for another, in case a contender hangs.
            outcome = run_child([*command, scratch, *banned], left if banned else left * 2 / 3, log)
            if result.exists():
                record = json.loads(result.read_text())
                return {**record, "figures": record["figures"] | banned}
            culprit = suspect.read_text() if suspect.exists() else None
        if culprit:
            banned[culprit] = {"failure": outcome.summary}
        if not culprit or time.monotonic() >= deadline:
            return {"failure": outcome.summary, "figures": banned, "tail": outcome.lines[-TAIL_LINES:]}
