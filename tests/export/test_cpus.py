"""One object on many CPUs and systems."""

import platform
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from quickwood.export import Platform, as_object
from quickwood.export.interface import Status
from quickwood.forest import Function, Link, Output, Rows, reference
from quickwood.jit import cpuid
from quickwood.jit.target import TARGETS, host_targets
from tests.export.programs import STRICT, Predictor, build, export
from tests.forests import assert_same_bits, edge_rows, random_forest
from tests.system_tools import emulated, require_tool

pytestmark = pytest.mark.extended

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it links with this machine's compiler")
ONE_KERNEL = "walk:interleaved"
PRINT_ISA = r"""
#include <pthread.h>
#include <stdio.h>
#include "forest.h"

static void *ask(void *answer) { return *(const char **)answer = forest_isa(), NULL; }

int main(void) {
    pthread_t threads[8];
    const char *answers[8];
    for (int i = 0; i < 8; i++) pthread_create(threads + i, NULL, ask, answers + i);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 8; i++) puts(answers[i] ? answers[i] : "none");
    return 0;
}
"""


def forest_with_every_rule():
    forest = random_forest(1, leaves=[9, 16, 30] * 8, style="balanced", n_categories=9)
    return replace(forest, link=Link(Function.SIGMOID))


def isa_on(cpu, folder):
    """Return the one name that eight threads get from their first call."""
    (folder / "isa.c").write_text(PRINT_ISA)
    command = build(folder, "isa", *STRICT, "isa.c", "forest.o", "-pthread")
    (name,) = set(subprocess.check_output([*emulated(cpu), *command], text=True).split())
    return name


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    return folder, Predictor(forest_with_every_rule(), "object", folder)


@on_x86
@pytest.mark.parametrize(
    ("cpu", "isa"),
    [
        (None, host_targets()[0].name),
        ("Haswell", "avx2"),
        ("EPYC", "avx2"),
        ("Haswell,-xsave", "generic"),  # As under a system that does not save AVX's registers.
        ("Haswell,-fma", "generic"),
        ("Haswell,-abm", "generic"),
        ("Haswell,level=6", "generic"),  # The firmware hides the leaf that lists AVX2.
        ("SandyBridge", "generic"),
        ("Nehalem", "generic"),
        ("qemu64", "generic"),
    ],
)
def test_by_default_any_cpu_gets_its_best_kernels_and_the_same_bits(cpu, isa, default):
    folder, predictor = default
    assert isa_on(cpu, folder) == isa
    for dtype in (np.float32, np.float64):
        rows = edge_rows(predictor.forest, 1200, dtype)
        expected = reference.predict(predictor.forest, Output.LINKED, Rows.of_array(rows))
        assert_same_bits(predictor(Output.LINKED, rows, cpu), expected)


@on_x86
@pytest.mark.parametrize("isa", [name for name, it in TARGETS.items() if it.architecture == "x86_64"])
def test_a_cpu_below_the_named_instruction_set_gets_a_status(isa, tmp_path):
    predictor = Predictor(random_forest(0), "object", tmp_path, isa=isa, engine=ONE_KERNEL)
    runs_on = {None: TARGETS[isa] in host_targets(), "Haswell": isa == "avx2", "qemu64": False}
    for cpu, runs in runs_on.items():
        status = predictor.run(Output.RAW, np.zeros((5, 7)), cpu).returncode
        assert status == (Status.SUCCESS if runs else Status.UNSUPPORTED_CPU)
        assert isa_on(cpu, tmp_path) == (isa if runs else "none")


@on_x86
def test_the_exporting_machine_does_not_shape_the_object(monkeypatch):
    def exported():
        return as_object(random_forest(0, leaves=[]), "forest", Platform.named(None, None), ONE_KERNEL).files

    expected = exported()
    monkeypatch.setenv("QUICKWOOD_ISA", "generic")
    assert exported() == expected


@on_x86
def test_each_feature_s_bit_is_the_one_that_gcc_knows():
    spelled = {"cx16": "CMPXCHG16B", "sahf": "LAHF_LM"}
    checks = [
        f'_Static_assert(bit_{spelled.get(name, name.upper().replace(".", "_"))} == 1u << {bit}, "{name}");'
        for bits in cpuid.FEATURE_BITS.values()
        for name, bit in bits.items()
    ]
    command = [require_tool("gcc"), "-fsyntax-only", "-xc", "-include", "cpuid.h", "-"]
    subprocess.run(command, input="\n".join(checks), text=True, check=True)


@on_x86
def test_instruction_sets_share_their_tables():
    forest = random_forest(0, leaves=[300] * 20)
    one, every = (as_object(forest, "it", Platform.named(None, isa), ONE_KERNEL) for isa in ("avx2", None))
    assert every.report["table_bytes"] < 1.5 * one.report["table_bytes"]


def test_a_linker_can_drop_the_tables_of_the_other_type_of_row(tmp_path):
    export(random_forest(0, leaves=[300] * 20, dtype=np.float64), "object", tmp_path, isa="generic")
    call = "forest_outputs_float(NULL, 0, NULL, NULL, 0)"
    (tmp_path / "main.c").write_text(f'#include "forest.h"\nint main(void) {{ return {call}; }}\n')
    (whole,) = build(tmp_path, "whole", "main.c", "forest.o")
    (pruned,) = build(tmp_path, "pruned", "main.c", "forest.o", "-Wl,--gc-sections")
    assert pruned.stat().st_size < 0.8 * whole.stat().st_size
