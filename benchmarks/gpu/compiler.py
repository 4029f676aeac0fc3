"""What the compiler makes of each kernel: registers, spills, and instructions for a step down one tree.

It needs nvcc and nvdisasm, and no GPU. A step's cost is a static count: the instructions of the loop that
descends, on all of its branches, over the steps that one pass of it takes.
"""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.gpu import cases
from benchmarks.markdown import table
from quickwood.cuda.plan import WARP, LaunchSettings, Plan
from quickwood.cuda.programs import forest_program
from quickwood.cuda.source import COMPILER_OPTIONS
from quickwood.forest.splits import Splits
from quickwood.jit.blob import round_up
from quickwood.train.costs import Criterion
from quickwood.train.cuda.programs import bags_program, levels_program
from tests.cuda.host_device import H100

ARCHITECTURE = "sm_90"
FLOAT32 = np.dtype(np.float32)

# The instruction that a step has exactly one of: the load of a rank, or the comparison with a threshold.
COMPARISON = r"FSETP\.(GT|LEU)\."
STEP_MARKS = {"ranked": r"LDS\.U16", "staged": COMPARISON, "direct": COMPARISON}
WARP_REGISTERS, MOST_WARPS, RESERVED_BYTES = 2048, 64, 1024  # Of a multiprocessor, and for each block.


def compiler_table(names: Iterable[str], folder: Path) -> str:
    """Cover the kernel and the block that are planned for each workload's large batches on an H100."""
    rows = []
    for name in names:
        plan = Plan(Splits(cases.load(name, folder).forest, FLOAT32), H100, LaunchSettings())
        program, shape = forest_program(plan, FLOAT32), plan.shape(2**20)
        usage, code = _compile(program.source)
        registers, spilled = _usage_of("walk_forest", usage)
        block_warps = shape.n_threads // WARP
        n_blocks = min(
            min(WARP_REGISTERS // round_up(registers, 8), MOST_WARPS) // block_warps,
            (H100.shared_bytes + RESERVED_BYTES) // (shape.shared_bytes + RESERVED_BYTES),
        )
        step = f"{instructions_per_step(code, STEP_MARKS[plan.kernel]):.1f}"
        figures = (
            registers,
            spilled,
            f"{n_blocks * block_warps / MOST_WARPS:.0%}",
            step,
            f"{program.blob.nbytes // 1024:,}",
        )
        rows.append([name, f"`{plan.kernel}`", *map(str, figures)])
    return table(
        ["Forest", "Kernel", "Registers", "Spilled bytes", "Occupancy", "Instructions a step", "Forest, KiB"],
        rows,
    )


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
            usage, _ = _compile(program.source)
            for kernel in program.kernels:
                cells.setdefault(f"`{kernel}`", []).append("{} / {}".format(*_usage_of(kernel, usage)))
    return table(["Kernel", *variants], ([kernel, *own] for kernel, own in cells.items()))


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


def _usage_of(kernel: str, usage: str) -> tuple[int, int]:
    """Return a kernel's registers and spilled bytes."""
    own = usage.partition(f"Function properties for {kernel}\n")[2]
    spilled, registers = re.search(r"(\d+) bytes spill stores.*?Used (\d+) reg", own, re.DOTALL).groups()
    return int(registers), int(spilled)


def instructions_per_step(code: str, mark: str) -> float:
    """Measure the loop in which the marks lie closest."""
    instructions, labels, loops = [], {}, []
    for line in code.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(instructions)
        elif re.match(r"\s*/\*[0-9a-f]+\*/", line):
            instructions.append(line)
            if (branch := re.search(r"BRA\b.*\((\.L\w+)\)", line)) and branch[1] in labels:
                body = instructions[labels[branch[1]] :]
                loops.append((len(re.findall(mark, "".join(body))), len(body)))
    costs = [length / n_steps for n_steps, length in loops if n_steps]
    if not costs:
        raise SystemExit(f"no loop holds {mark}: the kernel has changed, and STEP_MARKS must follow")
    return min(costs)
