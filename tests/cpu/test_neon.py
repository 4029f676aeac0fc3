"""The NEON kernels, cross-compiled and run under qemu."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from quickwood.cpu.driver import build_driver
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.forest import Function, Link, Output, Rows, reference
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.compiler import assembly, object_code
from quickwood.jit.kernel import Kernel
from quickwood.jit.shuffles import look_up
from quickwood.jit.target import NEON
from tests.cpu.kernels import CASES, REFUSALS
from tests.forests import assert_same_bits, edge_rows
from tests.system_tools import require_tool

pytestmark = pytest.mark.extended

HARNESS = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int KERNEL(void);
int driver(void *, int (*)(void), void *, void *, int64_t, int64_t, int64_t, int64_t, void *, void *, void *);

static void *next_part(void) {
    int64_t size;
    if (fread(&size, 8, 1, stdin) != 1) exit(2);
    void *part = aligned_alloc(64, size + 64 - size % 64);
    if (fread(part, 1, size, stdin) != (size_t)size) exit(2);
    return part;
}

int main(void) {
    int64_t *n = next_part();
    void *blob = next_part(), *kernel_blob = next_part(), *rows = next_part(), *out = next_part();
    int status = driver(blob, KERNEL, kernel_blob, rows, n[0], n[1], n[2], 0, NULL, out, next_part());
    fwrite(out, 1, n[3], stdout);
    return status;
}
"""


@pytest.mark.parametrize(("floats", "integers"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_ranking_looks_thresholds_up_in_registers(floats, integers):
    kernel = Kernel("rank", NEON)
    table, nodes = kernel.pointer_argument(floats), kernel.pointer_argument(integers)
    table[0] = look_up(table, 8, nodes.load(0, 8))
    assert "tbl" in assembly(kernel.finish(nodes[0]), "aarch64-unknown-linux-gnu")


@pytest.mark.parametrize(
    ("engine", "case"),
    [(engine, case) for engine in ENGINES for case in CASES if (kernel_name(engine), case) not in REFUSALS],
    ids=lambda it: it if isinstance(it, str) else kernel_name(it),
)
def test_neon_gives_the_reference_bits(engine, case, tmp_path):
    linker, emulator = require_tool("aarch64-linux-gnu-gcc"), require_tool("qemu-aarch64")
    make, dtype = CASES[case]
    forest = replace(make(), link=Link(Function.SOFTPLUS, scale=0.01))
    rows = edge_rows(forest, 531, dtype)
    expected = reference.predict(forest, Output.LINKED, Rows.of_array(rows))
    kernel = engine.build(Splits(forest, comparison_dtype(forest, dtype)), NEON, dtype, Output.RAW)
    driver = build_driver(forest, Output.LINKED, NEON)

    (tmp_path / "main.c").write_text(HARNESS)
    for name, program in (("kernel.o", kernel), ("driver.o", driver)):
        (tmp_path / name).write_bytes(object_code(program.source, "aarch64-unknown-linux-gnu"))
    link = [
        linker,
        "-static",
        f"-DKERNEL={kernel.source.name}",
        "main.c",
        "kernel.o",
        "driver.o",
        "-o",
        "main",
    ]
    subprocess.run(link, cwd=tmp_path, check=True)
    scratch = np.zeros(driver.scratch_bytes(len(rows)) + kernel.scratch_bytes(len(rows)), np.uint8)
    sizes = np.array([*rows.strides, len(rows), expected.nbytes])
    parts = [sizes, driver.blob, kernel.blob, rows, np.zeros_like(expected), scratch]
    data = b"".join(np.int64(part.nbytes).tobytes() + part.tobytes() for part in parts)
    result = subprocess.run([emulator, "main"], cwd=tmp_path, input=data, capture_output=True, check=True)
    assert_same_bits(np.frombuffer(result.stdout, expected.dtype).reshape(expected.shape), expected)
