"""AVX-512 kernels on a CPU that lacks AVX-512.

LLVM splits wide vectors for any CPU, so only x86's own intrinsics need a definition. These follow Intel's
Software Developer's Manual, volume 2. qemu has no AVX-512.
"""

import re
from dataclasses import replace

from quickwood.jit.kernel import Kernel
from quickwood.jit.target import AVX2, AVX512, AVX512_VBMI, host_targets
from quickwood.jit.values import Value

EMULATED = tuple(it for it in (AVX512_VBMI, AVX512) if it not in host_targets() and AVX2 in host_targets())
DECLARATION = re.compile(r"declare <(\d+) x i(\d+)> @llvm\.x86\.avx512\.(\w+)([\w.]+)\(.*\)")


def runnable(program):
    """Return the program as this CPU can run it."""
    source = program.source
    if source.target in host_targets():
        return program
    text = DECLARATION.sub(_define, source.text).replace("@llvm.x86.avx512.", "@emulated.")
    return replace(program, source=replace(source, target=AVX2, text=text))


def _define(declaration):
    lanes, bits, name, suffix = declaration.groups()
    lanes, dtype = int(lanes), f"u{int(bits) // 8}"
    kernel = Kernel(f"emulated.{name}{suffix}", AVX2)
    result = kernel.stack(lanes, dtype)
    vectors = [
        _vector_argument(kernel, dtype, lanes) for _ in range(2 if name in ("permvar", "pshuf") else 3)
    ]
    if name == "pternlog":
        truth_table, result[0] = kernel.argument("i4"), vectors[0] & 0
        for row in range(8):
            first, second, third = (it if row & 4 >> at else ~it for at, it in enumerate(vectors))
            result[0] = result.load(0, lanes) | kernel.where(
                truth_table & 1 << row != 0, first & second & third, 0
            )
    else:
        table, indices = kernel.stack(2 * lanes, dtype), kernel.stack(lanes, dtype)
        table[0], indices[0], table[lanes] = vectors[0], vectors[1], vectors[-1]
        for lane in kernel.range(lanes):
            index = indices[lane].to("i8")
            if name == "pshuf":
                result[lane] = kernel.where(index < 128, table[(lane & -16) + (index & 15)], 0)
            else:
                result[lane] = table[index & (len(vectors) - 1) * lanes - 1]
    text = kernel.finish(result.load(0, lanes)).text
    return text.replace("define", "define internal", 1).replace("nounwind", "noinline nounwind", 1)


def _vector_argument(kernel, dtype, lanes):
    scalar = kernel.argument(dtype)
    vector = Value(kernel, scalar.name, scalar.dtype, lanes)
    kernel._arguments[-1] = str(vector)
    return vector
