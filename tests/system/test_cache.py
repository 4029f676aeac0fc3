"""The kernel cache, as separate processes meet it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import quickwood as qw
from quickwood.system import cache
from tests.forests import random_forest

# Prints a digest of each kernel that it had to compile.
SCRIPT = """
import hashlib, pathlib, pickle, sys
from quickwood.jit import compiler
compiled, object_code = [], compiler.object_code
compiler.object_code = lambda source: compiled.append(source) or object_code(source)
model, row, score = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
assert model.predict(row) == score and model.predict(row) == score
print(*(hashlib.sha256(source.text.encode()).hexdigest() for source in compiled))
"""


@pytest.fixture
def run(tmp_path):
    model, row = qw.compile(random_forest(0)), np.ones(7)
    (tmp_path / "job").write_bytes(pickle.dumps((model, row, model.predict(row))))

    def start_processes(n_processes=1, **settings):
        environment = {
            k: v for k, v in os.environ.items() if k not in ("QUICKWOOD_CACHE_DIR", "XDG_CACHE_HOME")
        }
        environment |= {"HOME": str(tmp_path), **settings}
        command = [sys.executable, "-W", "error", "-c", SCRIPT, tmp_path / "job"]
        processes = [
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(n_processes)
        ]
        outputs = [process.communicate()[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * n_processes
        # A process may find some kernels in the cache already, so none has to compile them all.
        compiled = [output.split() for output in outputs]
        assert all(len(own) == len(set(own)) for own in compiled)
        return len(set().union(*compiled))

    return start_processes


@pytest.mark.extended
def test_processes_fill_the_cache_at_once_and_a_pickled_model_then_compiles_nothing(run, tmp_path):
    n_kernels = run(4)
    assert n_kernels > 0
    assert len(list((tmp_path / ".cache/quickwood").iterdir())) == n_kernels
    assert run() == 0


def test_damaged_entries_are_compiled_again_and_replaced(run, tmp_path):
    run()
    first, second, third = sorted((tmp_path / ".cache/quickwood").iterdir())
    code = first.read_bytes()
    first.write_bytes(code[:200] + bytes([code[200] ^ 1]) + code[201:])
    second.write_bytes(code)  # Sound, but another kernel's.
    third.write_bytes(b"")
    assert run() == 3
    assert run() == 0


def test_a_home_that_cannot_be_written_only_costs_time(run, tmp_path):
    assert run(HOME=str(tmp_path / "job")) == run(HOME=str(tmp_path / "job")) > 0


def test_another_users_entry_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("QUICKWOOD_CACHE_DIR", str(tmp_path))
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    if os.geteuid() == 0:
        os.chown(tmp_path / "key", 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert cache.read("key") is None
