"""The results file: a description of the machine, then each section's figures by workload."""

import importlib.metadata
import json
import os
import platform
import re
from pathlib import Path
from typing import Any

from benchmarks.peers import PEERS
from benchmarks.workloads import WORKLOADS
from quickwood.jit.target import default_target

Results = dict[str, Any]

DATA = Path(__file__).resolve().parents[1] / "docs/benchmarks/data"


def page_of(path: Path) -> Path:
    """Return the page that shows a results file: the manual's, or else one beside the file."""
    page = path.resolve().with_suffix(".md")
    return DATA.parent / page.name if page.parent == DATA else page


def describe_machine() -> dict[str, Any]:
    cpu_info = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", cpu_info, re.MULTILINE))
    cpu = fields.get("model name", platform.machine())
    if "cpu family" in fields:  # A virtual machine often hides the rest of the name.
        cpu += f" (family {fields['cpu family']}, model {fields['model']})"
    versions = {"Python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("quickwood", "numpy", "llvmlite")}
    versions |= {name: peer.version for name, peer in PEERS.items() if peer.version and " " not in name}
    return {
        "cpu": cpu,
        "cores": len(os.sched_getaffinity(0)),
        "instruction_set": default_target().name,
        "versions": versions,
    }


def read(path: Path) -> Results:
    return json.loads(path.read_text())


def resume(path: Path) -> Results:
    """Return the results that this run adds to. Figures of another machine or release are never mixed in."""
    machine = describe_machine()
    results = read(path) if path.exists() else {"machine": machine}
    if results["machine"] != machine:
        raise SystemExit(f"{path} is from another machine or other versions: delete it, or pass --results")
    return results


def write(path: Path, results: Results) -> None:
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rounded, indent=1) + "\n")


def in_order(results: Results, section: str) -> list[tuple[str, Any]]:
    """Return a section's figures by workload, in the same order however they were run."""
    return [(name, results[section][name]) for name in WORKLOADS if name in results.get(section, ())]
