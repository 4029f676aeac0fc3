"""CUDA source: a forest's shape as C++ constants, followed by the kernels' fixed text.

Only types and numbers are printed. Nothing that a user named reaches the compiler.
"""

from collections.abc import Iterable
from importlib import resources
from typing import Any

import numpy as np

from quickwood.jit.dialects import CUDA

# The CPU's bits need every product rounded, subnormals kept, and exact division.
COMPILER_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true")


def declare(**shape: np.dtype[Any] | int) -> list[str]:
    """Make each dtype a type, and each number a constant."""
    return [
        f"typedef {CUDA.type_name(value)} {name};"
        if isinstance(value, np.dtype)
        else f"constexpr int {name} = {int(value)};"
        for name, value in shape.items()
    ]


def read_kernels(package: str, files: Iterable[str]) -> list[str]:
    return [(resources.files(package) / "kernels" / name).read_text("utf-8") for name in files]


def assemble(
    files: Iterable[str],
    blob_fields: Iterable[str] = (),
    functions: Iterable[str] = (),
    **shape: np.dtype[Any] | int,
) -> str:
    """Return a whole program of the back end."""
    blob = f"struct Blob {{ {' '.join(f'long long {name};' for name in blob_fields)} }};"
    return "\n".join([*declare(**shape), blob, *functions, *read_kernels("quickwood.cuda", files)])
