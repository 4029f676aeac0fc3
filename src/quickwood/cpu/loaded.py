"""Programs that are ready to run in this process."""

import ctypes
from typing import TypeAlias

from quickwood.cpu.program import Program
from quickwood.forest.arrays import Array
from quickwood.jit import compiler

Place: TypeAlias = tuple[int, ...]  # The address of some rows, and their two strides.

_DRIVER = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 11)


class Loaded:
    def __init__(self, program: Program, keeps_alive: object = None) -> None:
        """`keeps_alive` is whatever its blob holds the addresses of."""
        self.program, self._callees = program, keeps_alive
        self.address = compiler.load(program.source)
        self.blob_address = program.blob.ctypes.data


def place_of(block: Array) -> Place:
    return block.ctypes.data, *block.strides


def run_driver(
    driver: Loaded, kernel: Loaded, place: Place, flags: int, margin: Array | None, out: Array, scratch: Array
) -> bool:
    """Fill `out` from as many rows, without the GIL. Return whether a value may be refused."""
    rows = *place, len(out), flags
    results = 0 if margin is None else margin.ctypes.data, out.ctypes.data, scratch.ctypes.data
    return bool(
        _DRIVER(driver.address)(driver.blob_address, kernel.address, kernel.blob_address, *rows, *results)
    )
