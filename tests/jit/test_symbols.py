"""What LLVM's code asks of each system. A symbol that is not there crashes the JIT, and fails a link."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from quickwood.cpu.driver import build_driver
from quickwood.cpu.planner import ENGINES
from quickwood.export import Platform, as_object
from quickwood.forest import Function, Link, Output
from quickwood.forest.splits import Splits
from quickwood.jit import compiler, llvm
from quickwood.jit.kernel import Kernel
from quickwood.jit.linking import Module, address_of
from quickwood.jit.target import GENERIC
from tests.forests import random_forest
from tests.system_tools import require_tool

MEMORY = {"memcpy", "memmove", "memset"}
# Each is in the system's C library, or is part of every program that its compiler links.
PROVIDED = {
    "linux-gnu": MEMORY,
    "apple-darwin": {f"_{name}" for name in (*MEMORY, "bzero", "__bzero", "memset_pattern16")},
    "windows-msvc": {*MEMORY, "__chkstk", "_fltused"},
    "windows-gnu": {*MEMORY, "__chkstk", "___chkstk_ms"},
}


def undefined_in(code, folder):
    (folder / "code.o").write_bytes(code)
    command = [require_tool("llvm-nm"), "--undefined-only", "--just-symbol-name", folder / "code.o"]
    return set(subprocess.check_output(command, text=True).split())


def forest_with_every_rule():
    return replace(random_forest(4, n_categories=45, n_outputs=3), link=Link(Function.SOFTMAX))


@pytest.mark.extended
@pytest.mark.parametrize("system", PROVIDED)
@pytest.mark.parametrize(("architecture", "isa"), [("x86_64", "generic"), ("aarch64", None)])
def test_an_object_needs_only_what_every_program_has(architecture, isa, system, tmp_path):
    platform = Platform.named(f"{architecture}-{system}", isa)
    files = as_object(forest_with_every_rule(), "forest", platform, "walk:interleaved").files
    assert undefined_in(files["forest.o"], tmp_path) <= PROVIDED[system]


@pytest.mark.extended
def test_every_symbol_of_kernels_for_windows_is_registered(tmp_path):
    forest, dtype = forest_with_every_rule(), np.dtype(np.float32)
    splits, module = Splits(forest, dtype), Module("all", GENERIC, has_own_sections=False)
    engines = [engine for engine in ENGINES if not engine.why_unsupported(splits, GENERIC)]
    programs = [engine.build(splits, GENERIC, dtype, Output.RAW) for engine in engines]
    programs += [build_driver(forest, output, GENERIC) for output in (Output.LINKED, Output.TEST_COUNTS)]
    kernel = Kernel("all", GENERIC)
    frame = kernel.stack(4096, np.int64)  # As large as the shortcut's.
    for program in programs:
        kernel.call(address_of(module.add_function(program.source), kernel), [frame], None)
    module.export(kernel.finish(frame[0]))
    needed = undefined_in(compiler.object_code(module.source, "x86_64-pc-windows-msvc-elf"), tmp_path)
    assert "__chkstk" in needed
    assert needed <= set(llvm.WINDOWS_SYMBOLS)
