"""Run one part of a Bolt kernel over all rows, and print how many bytes of its blob became resident.

python memory_worker.py FOLDER PART
"""

import ctypes
import mmap
import pickle
import re
import sys
from pathlib import Path

import numpy as np

from quickwood.cpu.bolt.workers import PART_SHIFT
from quickwood.jit import compiler
from quickwood.jit.blob import aligned_bytes

KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 8)


def map_page_by_page(path: Path) -> np.ndarray:
    """Linux maps a faulting page's neighbours too, but only within one area. So each page is made an area."""
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    for start in range(0, len(mapping), 2 * mmap.PAGESIZE):
        mapping.madvise(mmap.MADV_RANDOM, start, mmap.PAGESIZE)
    return np.frombuffer(mapping, np.uint8)


def resident_bytes(path: Path) -> int:
    areas = Path("/proc/self/smaps").read_text()
    sizes = re.findall(rf"{re.escape(str(path))}\n.*?^Rss: +(\d+) kB", areas, re.MULTILINE | re.DOTALL)
    return 1024 * sum(map(int, sizes))


def main(folder: Path, part: int) -> None:
    program, n_trees = pickle.loads((folder / "job.pkl").read_bytes())
    rows, blob = np.load(folder / "rows.npy", mmap_mode="r"), map_page_by_page(folder / "blob")
    int(blob[0])
    if resident_bytes(folder / "blob") != mmap.PAGESIZE:
        raise SystemExit("reading one page did not make exactly one resident, so this system cannot tell")
    kernel, step = KERNEL(compiler.load(program.source)), program.block_rows
    scratch, leaves = aligned_bytes(program.scratch_bytes(step)), np.empty((step, n_trees), np.int64)
    for start in range(0, len(rows), step):  # A worker returns after one block.
        block = rows[start : start + step]
        job = block.ctypes.data, *block.strides, len(block), (part + 1) << PART_SHIFT
        kernel(blob.ctypes.data, *job, leaves.ctypes.data, scratch.ctypes.data)
    print(resident_bytes(folder / "blob"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
