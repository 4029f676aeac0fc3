"""How C99 and CUDA spell types, numbers, and the few operations in which they differ."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}


@dataclass(frozen=True, kw_only=True)
class Dialect:
    type_name: Callable[[DTypeLike], str]
    literal: Callable[[np.generic], str]
    function_prefix: str
    unfused: str  # The qualifier of a variable whose operation must be rounded by itself.
    absolute: str
    bit_casts: dict[str, str] | None  # By the kind of the result. Without them, bits pass through a union.


def _c_type(dtype: DTypeLike) -> str:
    name = np.dtype(dtype).name
    return {"float32": "float", "float64": "double", "bool": "int"}.get(name, f"{name}_t")


def _c_literal(number: np.generic) -> str:
    """A float gets the fewest digits that read back as the same bits."""
    suffix = {"float32": "f", "uint64": "u"}.get(number.dtype.name, "")
    return NOT_FINITE.get(digits := str(number), digits + suffix)


def _cuda_type(dtype: DTypeLike) -> str:
    """NVRTC has no <stdint.h>."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return _c_type(dtype)
    size = {1: "char", 2: "short", 4: "int", 8: "long long"}[dtype.itemsize]
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {size}"


def _cuda_literal(number: Any) -> str:
    """A float is given by its bits, since NVRTC has no name for infinity."""
    if number.dtype.kind != "f":
        return str(number) + {"uint64": "ULL", "int64": "LL"}.get(number.dtype.name, "")
    bits = struct.pack(">d", number).hex()
    return f"({_c_type(number.dtype)})__longlong_as_double(0x{bits}ULL) /* {float(number)!r} */"


# Users compile C with flags of their own, and only a volatile product is safe from fusing under all of them.
C99 = Dialect(
    type_name=_c_type,
    literal=_c_literal,
    function_prefix="static",
    unfused="volatile ",
    absolute="signbit({0}) ? -{0} : {0}",
    bit_casts=None,
)
# CUDA is always compiled with fusing off.
CUDA = Dialect(
    type_name=_cuda_type,
    literal=_cuda_literal,
    function_prefix="__device__ __forceinline__",
    unfused="",
    absolute="fabs({0})",
    bit_casts={"i": "__double_as_longlong", "f": "__longlong_as_double"},
)
