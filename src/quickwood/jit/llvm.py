"""llvmlite, once it is known to be a release that quickwood supports, and what differs between releases.

llvmlite 0.44 has LLVM 15, 0.45 to 0.47 have LLVM 20, and 0.48 to 0.50 have LLVM 22. Kernels are written in
text that all of them read. Numba may share the process, so LLVM's global options and context are left alone.
"""

import ctypes
import re
import sys
from functools import cache
from typing import Any

from quickwood.errors import ToolError

OLDEST_RELEASE, NEWEST_RELEASE = (0, 44), (0, 50)
# What LLVM's code calls on Windows. `__chkstk` touches each page of a frame of 4 KiB or more.
WINDOWS_SYMBOLS = ("__chkstk", "memcpy", "memmove", "memset")


@cache
def binding() -> Any:
    """Return `llvmlite.binding`, ready to compile. LLVM ends the process over code that it misreads."""
    import llvmlite

    release = tuple(map(int, re.findall(r"\d+", llvmlite.__version__)[:2]))
    if not OLDEST_RELEASE <= release <= NEWEST_RELEASE:
        oldest, newest = ("{}.{}".format(*it) for it in (OLDEST_RELEASE, NEWEST_RELEASE))
        raise ToolError(
            f"llvmlite {llvmlite.__version__} is installed, and quickwood works with {oldest} to {newest}; "
            f"run: pip install 'llvmlite=={newest}.*'"
        )
    if sys.byteorder != "little" or sys.maxsize < 2**32:
        raise ToolError(
            "quickwood needs a 64-bit Python on a little-endian CPU; "
            "for this machine, run `quickwood export --to c` on one that has them"
        )
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    if sys.platform == "win32":  # Every process has ntdll, whichever C library its Python was built with.
        ntdll = ctypes.CDLL("ntdll")
        for name in WINDOWS_SYMBOLS:
            if not binding.address_of_symbol(name):
                binding.add_symbol(name, ctypes.cast(ntdll[name], ctypes.c_void_p).value)
    return binding


def check_can_run_code() -> None:
    """LLVM itself ignores the failure, and the first call would then crash."""
    try:
        binding().check_jit_execution()
    except OSError as error:
        raise ToolError(
            "this process may not make memory executable, as under SELinux or systemd's "
            "MemoryDenyWriteExecute; allow that, or link the model in with `quickwood export`"
        ) from error


def versions() -> tuple[str, tuple[int, ...]]:
    """Return llvmlite's and LLVM's. A distribution may build one release against another LLVM."""
    import llvmlite

    return llvmlite.__version__, binding().llvm_version_info


def new_context() -> Any:
    """Return a context that reads untyped pointers, which llvmlite 0.44 leaves off for Numba's sake."""
    llvm = binding()
    if llvm.llvm_version_info < (17,):
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()
