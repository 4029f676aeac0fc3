"""Ways to build CUDA source with g++ and run it: as fibers, watched or not, and as sanitized threads."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tests.cuda.host_memory import DeviceFault
from tests.system_tools import require_tool

NATIVE = Path(__file__).parent / "native"
# Fortified longjmp refuses to move between stacks, which is how fibers switch.
FLAGS = ["-std=c++20", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", f"-I{NATIVE}"]
LIBRARY = ["-shared", "-fPIC", "-fno-semantic-interposition"]
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0",
}


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, int]
    threads: int
    shared_bytes: int
    arguments: tuple[int, ...]
    allocations: tuple  # For each argument, the `Allocation` that it points into, or None.


class Exported(ctypes.Structure):
    _fields_ = (("call", ctypes.c_void_p), ("signature", ctypes.c_char_p))


def build(folder, source, flags):
    """Return the path of what g++ makes of this source, which is built only once."""
    path = folder / hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:24]
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as private:
            made = Path(private) / "made"
            command = [require_tool("g++"), *FLAGS, "-x", "c++", "-", "-x", "none", *flags, "-o", made]
            result = subprocess.run(command, input=source, capture_output=True, text=True)
            if result.returncode:
                raise DeviceFault(f"the source does not compile:\n{result.stderr[:4000]}")
            made.replace(path)
    return str(path)


def for_host(source, names):
    exports = [f"EXPORT_KERNEL({name})" for name in names]
    return "\n".join(['#include "cuda_on_host.h"', source, *exports])


class Fibers:
    """Quick, and the same at every run. It sees a race only if the answer changes."""

    def __init__(self, folder):
        self._folder = folder

    @cached_property
    def _scheduler(self):
        return build(self._folder, '#include "fibers.cpp"', LIBRARY)

    def _library(self, source):
        return build(self._folder, source, [*LIBRARY, self._scheduler])

    def check_copy_out(self, allocation, address, n_bytes):
        """Called as device memory is copied to the host."""

    def compile(self, source, name, names):
        """Return a kernel's signature, and a function that runs a `Launch` of it."""
        library = ctypes.CDLL(self._library(for_host(source, names)))
        # PyDLL keeps the GIL, which gives the scheduler one launch at a time.
        run_grid = ctypes.PyDLL(self._scheduler).run_grid
        run_grid.restype = ctypes.c_char_p
        kernel = Exported.in_dll(library, f"host_{name}")

        def run(launch):
            arguments = (ctypes.c_longlong * len(launch.arguments))(*launch.arguments)
            sizes = *launch.grid, launch.threads, launch.shared_bytes
            if fault := run_grid(ctypes.byref(kernel), arguments, *map(int, sizes)):
                raise DeviceFault(f"{name}: {fault.decode()}")

        return kernel.signature.decode(), run


class Watched(Fibers):
    """Faults on a load or a copy of device memory that was never written, even if no answer depends on it."""

    @cached_property
    def _watcher(self):
        return build(self._folder, '#include "unwritten.cpp"', LIBRARY)

    def _library(self, source):
        calling = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-fPIC", "-c"]
        return build(
            self._folder, "", [build(self._folder, source, calling), *LIBRARY, self._scheduler, self._watcher]
        )

    def check_copy_out(self, allocation, address, n_bytes):
        if not allocation.written(address, n_bytes).all():
            raise DeviceFault(f"a copy of {n_bytes} bytes read memory that was never written")

    def compile(self, source, name, names):
        signature, unwatched = super().compile(source, name, names)
        watcher = ctypes.CDLL(self._watcher)
        found = ctypes.c_ulonglong.in_dll(watcher, "first_unwritten")

        def run(launch):
            buffers = set(filter(None, launch.allocations))
            regions = np.array([(it.address, it.bytes.size, it.is_written.ctypes.data) for it in buffers])
            ctypes.c_void_p.in_dll(watcher, "regions").value = regions.ctypes.data
            ctypes.c_int.in_dll(watcher, "n_regions").value, found.value = len(buffers), 0
            unwatched(launch)
            for at, buffer in enumerate(launch.allocations):
                if buffer and buffer.holds(found.value, 1):
                    offset = found.value - launch.arguments[at]
                    raise DeviceFault(f"{name} read byte {offset} of argument {at}, which was never written")

        return signature, run


class Sanitized(Fibers):
    """Each launch is a process of real threads, since a sanitizer must be there when a program starts."""

    def __init__(self, folder, sanitizers):
        super().__init__(folder)
        self._flags = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-DREAL_THREADS", "-g1"]

    def compile(self, source, name, names):
        signature, _ = super().compile(source, name, names)

        def run(launch):
            launcher = build(self._folder, '#include "threads.cpp"', [*self._flags, "-c"])
            linking = [launcher, "-pthread", "-rdynamic", "-ldl"]
            program = build(self._folder, for_host(source, names), self._flags + linking)
            with tempfile.TemporaryDirectory(dir=self._folder) as private:
                _run_program(program, Path(private) / "buffers", name, launch)

        return signature, run


def _run_program(program, file, name, launch):
    buffers = list(dict.fromkeys(filter(None, launch.allocations)))
    file.write_bytes(b"".join(buffer.bytes.tobytes() for buffer in buffers))
    sizes = [len(buffer.bytes) for buffer in buffers]
    words = [program, file, f"host_{name}", *launch.grid, launch.threads, launch.shared_bytes]
    words += [len(buffers), *sizes]
    for value, buffer in zip(launch.arguments, launch.allocations, strict=True):
        words += [buffers.index(buffer), value - buffer.address] if buffer else [-1, value]
    # Threads that disagree about a barrier wait for ever.
    result = subprocess.run(
        map(str, words), env=os.environ | SANITIZER_OPTIONS, capture_output=True, text=True, timeout=300
    )
    if result.returncode:
        raise DeviceFault(f"{name} ended with status {result.returncode}:\n{result.stderr[:4000]}")
    contents = np.split(np.fromfile(file, np.uint8), np.cumsum(sizes, dtype=int))
    for buffer, content in zip(buffers, contents, strict=False):
        buffer.bytes[:] = content
