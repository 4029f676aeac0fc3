"""How linked code finds out, with no library, which x86-64 target the CPU and its system can run.

The bits are those of Intel's Software Developer's Manual, volume 2A, under CPUID, and volume 1, chapter 13.
"""

from collections.abc import Sequence

import numpy as np

from quickwood.jit.kernel import Kernel, Source
from quickwood.jit.linking import Module, address_of
from quickwood.jit.target import Target
from quickwood.jit.values import Pointer, Value

EAX, EBX, ECX, EDX = range(4)
EXTENDED_LEAF = 0x80000001
FEATURE_BITS = {
    (1, ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4.1": 19, "sse4.2": 20, "movbe": 22}
    | {"popcnt": 23, "xsave": 26, "avx": 28, "f16c": 29},
    (7, EBX): {"bmi": 3, "avx2": 5, "bmi2": 8}
    | {"avx512f": 16, "avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    (7, ECX): {"avx512vbmi": 1, "gfni": 8},
    (7, EDX): {"avx512fp16": 23},
    (EXTENDED_LEAF, ECX): {"sahf": 0, "lzcnt": 5},
}
# LLVM may use these too on x86-64-v3 and v4, though no target lists them.
IMPLIED_FEATURES = ("sse3", "ssse3", "cx16", "sse4.1", "sse4.2", "xsave", "avx", "sahf")
OSXSAVE = 1 << 27  # In leaf 1's ECX. Without it, `xgetbv` is itself an illegal instruction.
AVX_STATE, AVX512_STATE = 0x06, 0xE6  # The registers that the system must save, as bits of XCR0.

# Both are `void (uint32 number, uint32 *registers)`, in System V's convention on every system.
CPUID = bytes.fromhex(
    "4989d8"  # mov r8, rbx
    "89f8 31c9 0fa2"  # mov eax, edi; xor ecx, ecx; cpuid
    "8906 895e04 894e08 89560c"  # Store eax, ebx, ecx and edx at rsi.
    "4c89c3 c3"  # mov rbx, r8; ret
)
XGETBV = bytes.fromhex("89f9 0f01d0 8906 c3")  # mov ecx, edi; xgetbv; mov [rsi], eax; ret


def build_chooser(module: Module, targets: Sequence[Target], is_macos: bool) -> Source:
    """Return a function that gives the position of the first target that runs here, or -1.

    It asks once, as `cpuid` takes microseconds in a virtual machine. Threads that race store the same answer.
    """
    kernel = Kernel("choose", module.target)
    if targets[0] == module.target:
        return kernel.finish(kernel.constant(0, np.int64))
    known = kernel.pointer(address_of(module.add_word("chosen"), kernel), np.int64)  # The position plus two.
    with kernel.when((stored := known.acquire()) != 0):
        kernel.leave(stored - 2)

    cpuid, xgetbv = module.add_machine_code("cpuid", CPUID), module.add_machine_code("xgetbv", XGETBV)
    leaves = {leaf: _ask(kernel, cpuid, leaf) for leaf in (0, 1, 7, EXTENDED_LEAF)}
    saved = kernel.variable(0, np.uint32)
    # A CPU that lacks leaf 7 answers for it with another leaf's bits.
    with kernel.when((leaves[0][EAX] >= 7) & _has(leaves[1][ECX], OSXSAVE)):
        saved.value = _ask(kernel, xgetbv, 0)[EAX]

    chosen = kernel.variable(-1)
    for position, target in reversed(list(enumerate(targets))):
        runs = kernel.constant(1, np.bool_)
        if target.features:
            # macOS saves AVX-512's registers, but says so only once a thread has used them.
            runs = _has(saved.value, AVX512_STATE if target.is_avx512 and not is_macos else AVX_STATE)
            for (leaf, register), bits in _bits_of(target).items():
                runs &= _has(leaves[leaf][register], bits)
        chosen.value = kernel.where(runs, position, chosen.value)
    known.release(chosen.value + 2)
    return kernel.finish(chosen.value)


def _bits_of(target: Target) -> dict[tuple[int, int], int]:
    places = {name: (place, bit) for place, bits in FEATURE_BITS.items() for name, bit in bits.items()}
    needed = dict.fromkeys(FEATURE_BITS, 0)
    for place, bit in (places[name] for name in (*target.features, *IMPLIED_FEATURES)):
        needed[place] |= 1 << bit
    return needed


def _ask(kernel: Kernel, symbol: str, number: int) -> Pointer:
    registers, function = kernel.stack(4, np.uint32), kernel.pointer(address_of(symbol, kernel))
    kernel.emit(f"call x86_64_sysvcc void {function.name}(i32 {number}, {registers})")
    return registers


def _has(word: Value, bits: int) -> Value:
    return word & bits == bits
