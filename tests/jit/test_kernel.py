import ctypes

import numpy as np
import pytest

import quickwood as qw
from quickwood.jit import compiler
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC, NEON, TARGETS, host_targets
from tests.forests import random_forest


def test_loops_branches_and_variables():
    kernel = Kernel("sum_of_odd", GENERIC)
    values, n = kernel.pointer_argument(np.int32), kernel.argument(np.int64)
    total = kernel.variable(0, np.int32)
    for i in kernel.range(n):
        with kernel.when(values[i] & 1 != 0):
            total.value += values[i]
    address = compiler.load(kernel.finish(total.value))
    function = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64)(address)
    numbers = np.array([1, 2, -7, 4, 11], np.int32)
    assert [function(numbers.ctypes.data, n) for n in (0, 2, 5)] == [0, 1, 5]


@pytest.mark.parametrize("target", [t for t in TARGETS.values() if t.architecture], ids=lambda t: t.name)
def test_multiply_and_add_are_never_fused(target):
    kernel = Kernel("linear", target)
    a, b, c = (kernel.argument(np.float64) for _ in range(3))
    text = compiler.assembly(kernel.finish(a * b + c), f"{target.architecture}-unknown-linux-gnu")
    assert ("fmul" if target is NEON else "vmulsd") in text
    assert "fmadd" not in text


@pytest.mark.parametrize("target", host_targets(), ids=lambda t: t.name)
def test_unsigned_indices_gather_forwards(target):
    kernel = Kernel("pick", target)
    table, indices = kernel.pointer_argument(np.int32), kernel.pointer_argument(np.uint8)
    table[0] = table.gather(indices.load(0, 8))
    address = compiler.load(kernel.finish(kernel.constant(0, np.int32)))
    numbers, picks = (
        np.arange(-256, 256, dtype=np.int32),
        np.array([0, 1, 127, 128, 129, 200, 254, 255], np.uint8),
    )
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(address)(
        numbers[256:].ctypes.data, picks.ctypes.data
    )
    assert numbers[256:264].tolist() == picks.tolist()


def test_mixed_types_and_python_branches_are_caught_while_emitting():
    kernel = Kernel("wrong", GENERIC)
    single, double = kernel.argument(np.float32), kernel.argument(np.float64)
    with pytest.raises(TypeError, match="operands differ"):
        single + double
    with pytest.raises(TypeError, match="not known while"):
        bool(single < 1)


@pytest.mark.parametrize("name", TARGETS)
def test_the_environment_forces_a_target_that_the_host_can_run(monkeypatch, name):
    monkeypatch.setenv("QUICKWOOD_ISA", name)
    if TARGETS[name] in host_targets():
        assert f"CPU: {name}," in str(qw.compile(random_forest(0)).plan)
    else:
        with pytest.raises(qw.QuickwoodError, match=f"'{name}', which this CPU cannot run"):
            qw.compile(random_forest(0))


def test_an_unknown_target_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("QUICKWOOD_ISA", "sse9")
    with pytest.raises(ValueError, match=r"'sse9', which is not an instruction set; choose from .*generic"):
        qw.compile(random_forest(0))
