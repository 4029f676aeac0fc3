"""What the compiler makes of each kernel: registers, spills, and instructions for a step down one tree.

It needs nvcc and nvdisasm, and no GPU. A step's cost is a static count: the instructions of the loop that
descends, on all of its branches, over the steps that one pass of it takes.
"""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.gpu import cases
from benchmarks.markdown import table
from quickwood.cuda.plan import LaunchSettings, Plan
from quickwood.cuda.programs import Program, finish_program, forest_program, labels_program
from quickwood.cuda.source import COMPILER_OPTIONS
from quickwood.forest import Forest, Output
from quickwood.forest.splits import Splits
from quickwood.train.costs import Criterion
from quickwood.train.cuda.programs import bags_program, levels_program
from tests.cuda.host_device import H100

ARCHITECTURE = "sm_90"
FLOAT32 = np.dtype(np.float32)

# The instruction that a step has exactly one of: the load of a rank, or the comparison with a threshold.
COMPARISON = r"FSETP\.(GT|LEU)\."
STEP_MARKS = {"shallow": r"LDS\.U16", "deep": COMPARISON, "wide": COMPARISON, "find_leaves": COMPARISON}


def compiler_table(names: Iterable[str], folder: Path) -> str:
    """Cover the kernel planned for each workload's large batches on an H100, and all others for the first."""
    rows = []
    for name in names:
        for program, kernels in _programs(cases.load(name, folder).forest, every=not rows):
            usage, listing = _compile(program.source)
            rows += [[name, f"`{kernel}`", *_describe(kernel, usage, listing)] for kernel in kernels]
    return table(["Forest", "Kernel", "Registers", "Spilled bytes", "Instructions a step"], rows)


def training_table() -> str:
    """Give each kernel's registers and spilled bytes, for every criterion and precision."""
    variants = {
        "Gini, float32": (Criterion.GINI, np.float32),
        "Gini, float64": (Criterion.GINI, np.float64),
        "Entropy": (Criterion.ENTROPY, np.float64),
        "Squared error": (Criterion.SQUARED_ERROR, np.float64),
    }
    cells: dict[str, list[str]] = {}
    for criterion, dtype in variants.values():
        for program in (bags_program(), levels_program(criterion, np.dtype(dtype))):
            usage, listing = _compile(program.source)
            for kernel in program.kernels:
                cells.setdefault(f"`{kernel}`", []).append(" / ".join(_describe(kernel, usage, listing)[:2]))
    return table(["Kernel", *variants], ([kernel, *own] for kernel, own in cells.items()))


def _programs(forest: Forest, every: bool) -> Iterator[tuple[Program, list[str]]]:
    splits = Splits(forest, FLOAT32)
    planned = Plan(splits, H100, LaunchSettings()).many.kernel
    program = forest_program(splits, FLOAT32, planned == "shallow", False)
    yield program, [planned]
    if every:
        walking = forest_program(splits, FLOAT32, False, False)
        for other in (walking, finish_program(forest, Output.LINKED), labels_program((np.arange(2),))):
            if other:
                yield other, [kernel for kernel in other.kernels if kernel != planned]


def _compile(source: str) -> tuple[str, str]:
    """Return the assembler's report, and the machine code."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.cu").write_text(source)
        nvcc = [
            "nvcc",
            "--cubin",
            f"-arch={ARCHITECTURE}",
            "--resource-usage",
            *COMPILER_OPTIONS,
            "kernels.cu",
        ]
        return _output_of(nvcc, folder), _output_of(["nvdisasm", "--print-code", "kernels.cubin"], folder)


def _output_of(command: list[str], folder: str) -> str:
    if not shutil.which(command[0]):
        raise SystemExit(f"{command[0]} is not on the PATH: install the CUDA toolkit")
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


def _describe(kernel: str, usage: str, listing: str) -> list[str]:
    own_usage = usage.partition(f"Function properties for {kernel}\n")[2]
    spilled, registers = re.search(
        r"(\d+) bytes spill stores.*?Used (\d+) reg", own_usage, re.DOTALL
    ).groups()
    if kernel not in STEP_MARKS:
        return [registers, spilled, ""]
    code = listing.partition(f"\n.text.{kernel}:")[2].partition("\n.text.")[0]
    return [registers, spilled, f"{instructions_per_step(code, STEP_MARKS[kernel]):.1f}"]


def instructions_per_step(code: str, mark: str) -> float:
    """Measure the shortest of the loops that hold the most marks."""
    instructions, labels, loops = [], {}, []
    for line in code.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(instructions)
        elif re.match(r"\s*/\*[0-9a-f]+\*/", line):
            instructions.append(line)
            if (branch := re.search(r"BRA\b.*\((\.L\w+)\)", line)) and branch[1] in labels:
                body = instructions[labels[branch[1]] :]
                loops.append((len(re.findall(mark, "".join(body))), len(body)))
    n_steps, length = max(loops, key=lambda loop: (loop[0], -loop[1]), default=(0, 0))
    if not n_steps:
        raise SystemExit(f"no loop holds {mark}: the kernel has changed, and STEP_MARKS must follow")
    return length / n_steps
