"""Runs a step with the tests' host device in place of the GPU, on small batches. It needs g++."""

import importlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gpu import measure, training
from quickwood.cuda import backend
from tests.cuda.array_libraries import HostArrays
from tests.cuda.host_compilers import Fibers, Watched
from tests.cuda.host_device import H100, HostDevice

N_ROWS, N_TREES, TUNING_SECONDS = 600, 2, 1.0


class HostCard:
    peer_device = "cpu"

    def __init__(self, device: HostDevice) -> None:
        self.device, self._arrays = device, HostArrays(device)
        self.to_device, self.to_pinned = self._arrays.upload, self._arrays.pinned

    def describe(self) -> str:
        return "the host"

    def for_peers(self, resident: Any) -> np.ndarray:
        return self.to_host(resident)

    def to_host(self, result: Any) -> np.ndarray:
        return self._arrays.download(result) if hasattr(result, "contents") else np.asarray(result)

    def copier(self, pinned: np.ndarray) -> Callable[[], None]:
        return lambda: np.copyto(np.empty_like(pinned), pinned)

    def synchronize(self) -> None:
        self.to_host(self.to_device(np.zeros(1)))  # All of its arrays share one stream.


def _rehearse(module: str, *arguments: str) -> None:
    measure.MOST_ROWS = measure.PAPER_ROWS = training.ALL_ROWS = N_ROWS
    measure.TUNING_SECONDS, training.N_TREES = TUNING_SECONDS, N_TREES
    measure.FEW_ROWS, training.SWEEP_ROWS, training.SWEEP_TREES = N_ROWS // 10, N_ROWS // 10, (1, N_TREES)
    with tempfile.TemporaryDirectory() as folder:
        compiler = Watched if module == "every_kernel" else Fibers
        device = HostDevice(compiler(Path(folder)), H100)
        backend.open_device = lambda index: device
        importlib.import_module(f"benchmarks.gpu.{module}").main(HostCard(device), *arguments)


if __name__ == "__main__":
    _rehearse(*sys.argv[1:])
