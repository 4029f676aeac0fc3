"""Memory for the host device: poisoned, fenced, and aware of the queued work that names it."""

import threading
import weakref
from dataclasses import dataclass

import numpy as np

from quickwood.errors import DeviceError

ALIGNMENT = 256
FENCE_BYTES = 256
POISON = 0xA5  # A large negative integer, and a float that no test expects.


class DeviceFault(AssertionError):
    """The product broke a rule that a GPU might enforce only by a wrong answer, now and then."""


class Allocation:
    """Bytes between two fences. Queued work holds this, so a fault never touches memory that is gone."""

    def __init__(self, n_bytes):
        storage = np.full(n_bytes + 2 * FENCE_BYTES + ALIGNMENT, POISON, np.uint8)
        start = FENCE_BYTES + -(storage.ctypes.data + FENCE_BYTES) % ALIGNMENT
        self._fences = storage[:start], storage[start + n_bytes :]
        self.bytes, self.address = storage[start : start + n_bytes], storage.ctypes.data + start
        self.n_queued_uses = 0
        self.is_written = np.zeros(n_bytes, bool)  # Only `Watched` kernels keep it up.

    def holds(self, address, n_bytes):
        return self.address <= address and address + n_bytes <= self.address + len(self.bytes)

    def span(self, address, n_bytes):
        return self.bytes[address - self.address :][:n_bytes]

    def written(self, address, n_bytes):
        return self.is_written[address - self.address :][:n_bytes]

    def fences_are_intact(self):
        return all((fence == POISON).all() for fence in self._fences)


@dataclass(eq=False)
class Owner:
    """What the product holds. Dropping it, and every array made from it, frees the memory."""

    address: int
    n_bytes: int

    @property
    def __array_interface__(self):
        return {"version": 3, "data": (self.address, False), "shape": (self.n_bytes,), "typestr": "|u1"}


class Heap:
    def __init__(self, name, faults, capacity=float("inf")):
        self.capacity, self.used, self.peak = capacity, 0, 0
        self._name, self._faults = name, faults
        self._live = {}
        self._lock = threading.RLock()  # The collector may free memory in the middle of any call.

    def allocate(self, n_bytes, *, counted=True):
        """Return an `Owner`. Memory that is not `counted` is the user's, and no part of `used`."""
        cost = n_bytes * counted
        with self._lock:
            if self.used + cost > self.capacity:
                raise DeviceError(f"the host device is out of memory: {n_bytes:,} bytes were asked for")
            self.used += cost
            self.peak = max(self.peak, self.used)
        allocation = Allocation(n_bytes)
        self._live[allocation.address] = allocation
        owner = Owner(allocation.address, n_bytes)
        weakref.finalize(owner, self._free, allocation, cost).atexit = False
        return owner

    def find(self, address, n_bytes=0):
        """Return the live allocation that holds all of these bytes, or None."""
        return next((each for each in self._live.copy().values() if each.holds(address, n_bytes)), None)

    def _free(self, allocation, cost):
        with self._lock:
            self.used -= cost
        del self._live[allocation.address]
        if allocation.n_queued_uses:
            # A finalizer cannot raise, so the device does, at the next synchronise.
            self._faults.append(f"{self._name} memory was freed while queued work still used it")
