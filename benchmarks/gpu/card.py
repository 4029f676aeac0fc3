"""The GPU as the benchmark itself uses it: to place rows, to wait, and to copy at full speed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np


class Card:
    peer_device = "cuda"

    @cached_property
    def _cupy(self) -> Any:
        import cupy

        return cupy

    def describe(self) -> str:
        runtime = self._cupy.cuda.runtime
        name, driver = runtime.getDeviceProperties(0)["name"].decode(), runtime.driverGetVersion()
        return f"{name}, driver for CUDA {driver // 1000}.{driver % 1000 // 10}"

    def to_device(self, rows: np.ndarray) -> Any:
        return self._cupy.asarray(rows)

    def for_peers(self, resident: Any) -> Any:
        return resident

    def to_host(self, result: Any) -> np.ndarray:
        """Take an array of NumPy, CuPy or PyTorch."""
        return result.cpu().numpy() if hasattr(result, "cpu") else self._cupy.asnumpy(result)

    def to_pinned(self, rows: np.ndarray) -> np.ndarray:
        import cupyx

        pinned = cupyx.empty_pinned(rows.shape, rows.dtype)
        pinned[...] = rows
        return pinned

    def copier(self, pinned: np.ndarray) -> Callable[[], None]:
        """Return a call that sends the array to the device in one piece, and does nothing else."""
        destination = self._cupy.empty(pinned.nbytes, np.uint8)
        return lambda: destination.data.copy_from_host_async(pinned.ctypes.data, pinned.nbytes)

    def synchronize(self) -> None:
        """Wait for every stream. After a fault in any kernel this raises, for the rest of the process."""
        self._cupy.cuda.runtime.deviceSynchronize()
