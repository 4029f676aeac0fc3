"""The process that LLVM runs in: its llvmlite, its neighbours, its system and its CPU."""

import ctypes
import pickle
import platform
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import llvmlite
import numpy as np
import pytest

import quickwood as qw
from quickwood.errors import ToolError
from quickwood.jit import compiler, llvm
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC, host_targets
from quickwood.model.settings import Changes
from quickwood.model.variants import retuned
from tests.forests import assert_same_bits, edge_rows, random_forest
from tests.system_tools import emulated


def run_python(script, *arguments, cpu=None):
    command = [*emulated(cpu), sys.executable, "-c", script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("version", ["0.43.0", "0.5.0", "0.51.0rc1", "1.44.0", "0+unknown"])
def test_another_llvmlite_is_refused_with_the_way_out(version, monkeypatch):
    monkeypatch.setattr(llvmlite, "__version__", version)
    message = rf"llvmlite {re.escape(version)} is installed, and quickwood works with 0.44 to 0.50; run: pip"
    with pytest.raises(ToolError, match=message):
        llvm.binding.__wrapped__()


def test_the_package_asks_for_the_releases_that_it_accepts():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"llvmlite>=0.{llvm.OLDEST_RELEASE[1]},<0.{llvm.NEWEST_RELEASE[1] + 1}" in project["dependencies"]


@pytest.mark.parametrize(("name", "value"), [("byteorder", "big"), ("maxsize", 2**31 - 1)])
def test_a_machine_that_would_misread_the_blobs_is_refused(name, value, monkeypatch):
    monkeypatch.setattr(sys, name, value)
    with pytest.raises(ToolError, match="64-bit Python on a little-endian CPU"):
        llvm.binding.__wrapped__()


def test_code_from_another_llvm_is_not_reused(monkeypatch, tmp_path):
    monkeypatch.setenv("QUICKWOOD_CACHE_DIR", str(tmp_path))
    kernel = Kernel("versioned", GENERIC)
    source = kernel.finish(kernel.constant(0, np.int32))
    compiler.load(source)
    monkeypatch.setattr(llvmlite, "__version__", f"{llvmlite.__version__}.post1")
    compiler.load(source)
    monkeypatch.setattr(llvm.binding(), "llvm_version_info", (*llvm.binding().llvm_version_info, 1))
    compiler.load(source)
    assert len(list(tmp_path.iterdir())) == 3


def test_windows_symbols_that_llvm_cannot_find_come_from_ntdll(monkeypatch):
    binding, added, function = llvm.binding(), {}, ctypes.CFUNCTYPE(None)(0x1234)
    monkeypatch.setattr(llvm, "sys", SimpleNamespace(platform="win32", byteorder="little", maxsize=2**63))
    monkeypatch.setattr(ctypes, "CDLL", {"ntdll": {"__chkstk": function}}.get)
    monkeypatch.setattr(binding, "address_of_symbol", lambda name: name != "__chkstk")
    monkeypatch.setattr(binding, "add_symbol", added.__setitem__)
    llvm.binding.__wrapped__()
    assert added == {"__chkstk": 0x1234}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rounding", ["floor", "trunc"])
def test_rounding_without_the_maths_library(rounding, dtype):
    kernel = Kernel("whole", GENERIC)
    numbers, n = kernel.pointer_argument(dtype), kernel.argument(np.int64)
    for at in kernel.range(0, n, 4):
        numbers[at] = numbers.load(at, 4).whole(rounding)
    address = compiler.load(kernel.finish(n))
    edges = np.array([0, 0.5, 1, 1.5, 2.5, 3, *2.0 ** np.arange(20, 56), 1e38, np.inf], dtype)
    values = np.concatenate([edges, np.nextafter(edges, dtype(0)), np.nextafter(edges, dtype(np.inf))])
    values = np.concatenate([values, -values, np.full(4, np.nan, dtype)])
    expected = getattr(np, rounding)(values)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(address)(values.ctypes.data, len(values))
    assert_same_bits(values, expected)


WITHOUT_EXECUTABLE_MEMORY = """
import ctypes, pickle, sys, quickwood
model = pickle.load(open(sys.argv[1], "rb"))
if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE, from Linux 6.3 on.
    sys.exit()
try:
    print(model.predict([0.0] * 7))
except quickwood.QuickwoodError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux for the restriction")
def test_a_process_that_may_not_run_new_code_is_told_so(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(qw.compile(random_forest(0))))
    if not (printed := run_python(WITHOUT_EXECUTABLE_MEMORY, tmp_path / "model")):
        pytest.skip("this Linux lacks the restriction")
    assert "may not make memory executable" in printed


BESIDE_NUMBA = """
import pickle, sys, numba, numpy as np
model, rows, expected = pickle.load(open(sys.argv[1], "rb"))
for n_rows in (1, len(rows)):
    assert numba.njit(lambda x: (x * 2).sum())(np.ones(n_rows)) == 2 * n_rows
    assert (model.predict_raw(rows[:n_rows]) == expected[:n_rows]).all()
print(numba.njit(lambda x: x[0])(np.ones(1)))
"""


@pytest.mark.extended
def test_numba_compiles_in_the_same_process(tmp_path, monkeypatch):
    pytest.importorskip("numba")
    model, rows = qw.compile(random_forest(0)), edge_rows(random_forest(0), 600, np.float32)
    (tmp_path / "job").write_bytes(pickle.dumps((model, rows, model.predict_raw(rows))))
    monkeypatch.setenv("QUICKWOOD_CACHE_DIR", str(tmp_path / "empty"))
    assert run_python(BESIDE_NUMBA, tmp_path / "job") == "1.0\n"


ON_A_LESSER_CPU = """
import os, pickle, sys, quickwood as qw
pickles, rows, expected = pickle.load(open(sys.argv[1], "rb"))
for model in (*map(pickle.loads, pickles), qw.compile(sys.argv[2])):
    assert (model.predict_raw(rows) == expected).all()
    print(model.plan.target.name)
os.environ["QUICKWOOD_ISA"] = "avx2"
try:
    qw.compile(sys.argv[2])
except qw.QuickwoodError as error:
    print(error)
"""


@pytest.mark.extended
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs this Python under qemu")
def test_a_cache_a_pickle_and_a_tuned_file_move_to_a_lesser_cpu(tmp_path, monkeypatch):
    forest = random_forest(0, leaves=[9, 16] * 4, style="balanced")
    plain, rows = qw.compile(forest, engine="walk"), edge_rows(forest, 3, np.float32)
    tuned = retuned(plain, Changes(engine="walk:quickscorer"))
    tuned.save(tmp_path / "tuned.qwf")
    job = [pickle.dumps(model) for model in (plain, tuned)], rows, tuned.predict_raw(rows)
    (tmp_path / "job").write_bytes(pickle.dumps(job))
    for (
        target
    ) in host_targets():  # Fills the cache, with the generic kernels too, which qemu is slow to build.
        monkeypatch.setenv("QUICKWOOD_ISA", target.name)
        qw.compile(forest, engine="walk").predict_raw(rows)
    monkeypatch.delenv("QUICKWOOD_ISA")
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")  # NumPy's own library must run there too.
    printed = run_python(
        ON_A_LESSER_CPU, tmp_path / "job", tmp_path / "tuned.qwf", cpu="Nehalem"
    ).splitlines()
    assert printed[:3] == ["generic"] * 3
    assert "'avx2', which this CPU cannot run" in printed[3]
