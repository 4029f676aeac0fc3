"""A `Device` that runs the product's CUDA source on the host, and is as awkward as a GPU may be.

Fresh memory is poisoned, and no queued work runs until its own stream is synchronised. A mistake that a
GPU would forgive on most days therefore gives a wrong answer, or a `DeviceFault`, every time.
"""

import operator
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from quickwood.cuda.device import Limits
from tests.cuda.host_arrays import Borrowed
from tests.cuda.host_compilers import Launch
from tests.cuda.host_memory import DeviceFault, Heap

H100 = Limits(name="H100", n_multiprocessors=132, shared_bytes=227 * 1024)
# An H100's shared memory, but few multiprocessors, so that a small batch fills the device.
LIMITS = Limits(name="the host", n_multiprocessors=2, shared_bytes=H100.shared_bytes)
MOST_THREADS = 1024
MOST_BLOCKS = (2**31 - 1, 65535)


def require(condition, fault):
    if not condition:
        raise DeviceFault(fault)


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str
    signature: str  # "p" for each pointer, and "i" for each integer.
    run: Callable[[Launch], None]


class HostDevice:
    def __init__(self, compiler, limits=LIMITS, capacity=2**30):
        self.compiler, self.limits = compiler, limits
        self.faults = []
        self.memory = Heap("device", self.faults, capacity)
        self.pinned = Heap("pinned", self.faults)
        self.launches = []  # Of (kernel, threads), in the order queued.
        self.copies = []  # Of (direction, host address, bytes), in the order queued.
        self.lock = threading.RLock()
        self._this_thread = threading.local()

    @contextmanager
    def selected(self):
        before = getattr(self._this_thread, "selected", False)
        self._this_thread.selected = True
        try:
            yield
        finally:
            self._this_thread.selected = before

    def require_selected(self):
        require(getattr(self._this_thread, "selected", False), "the device was used without being selected")

    def raise_faults(self):
        if self.faults:
            raise DeviceFault(self.faults.pop())

    def free_bytes(self):
        self.require_selected()
        return self.memory.capacity - self.memory.used

    def allocate(self, n_bytes):
        self.require_selected()
        return self.memory.allocate(n_bytes)

    def allocate_pinned(self, n_bytes):
        self.require_selected()
        return np.asarray(self.pinned.allocate(n_bytes))

    def is_pinned(self, array):
        self.require_selected()
        return self.pinned.find(array.ctypes.data) is not None

    def new_stream(self):
        self.require_selected()
        return HostStream(self)

    def compile(self, source, names):
        self.require_selected()
        return {name: Kernel(name, source, *self.compiler.compile(source, name, names)) for name in names}

    def borrow(self, array):
        self.require_selected()
        return Borrowed(self, array)


class HostStream:
    def __init__(self, device, is_users=False):
        self._device = device
        # A call returns with work queued on the user's stream. Their allocator follows that stream, and
        # freeing a model waits for the device. On its own streams the product must rely on neither.
        self._uses = 0 if is_users else 1
        self._queue = []

    def copy_in(self, address, source):
        self._copy("in", source, address)

    def copy_out(self, destination, address):
        require(destination.flags.writeable, "a copy's destination is read-only")
        self._copy("out", destination, address)

    def clear(self, address, n_bytes):
        allocation = self._find(address, n_bytes, "a clear")
        self.enqueue(partial(allocation.span(address, n_bytes).fill, 0), [allocation])
        self.enqueue(partial(allocation.written(address, n_bytes).fill, True))

    def launch(self, kernel, grid, threads, shared_bytes, arguments):
        name, arguments = kernel.name, tuple(map(operator.index, arguments))
        require(1 <= threads <= MOST_THREADS, f"{name} was given {threads} threads")
        for n_blocks, most in zip(grid, MOST_BLOCKS, strict=True):
            require(1 <= n_blocks <= most, f"{name} was given a grid of {grid}")
        most_shared = self._device.limits.shared_bytes
        require(0 <= shared_bytes <= most_shared, f"{name} was given {shared_bytes} bytes of shared memory")
        require(len(arguments) == len(kernel.signature), f"{name} was given {len(arguments)} arguments")
        allocations = tuple(
            self._find(value, 0, f"argument {at} of {name}") if kind == "p" and value else None
            for at, (kind, value) in enumerate(zip(kernel.signature, arguments, strict=True))
        )
        launch = Launch(grid, threads, shared_bytes, arguments, allocations)
        self.enqueue(partial(kernel.run, launch), list(filter(None, allocations)))
        self._device.launches.append((kernel, threads))

    def synchronize(self):
        self._device.require_selected()
        with self._device.lock:
            queued, self._queue = self._queue, []
            for _, allocations in queued:
                for allocation in allocations:
                    allocation.n_queued_uses -= self._uses
            for work, allocations in queued:
                work()
                for allocation in allocations:
                    require(allocation.fences_are_intact(), "a kernel wrote outside its memory")
            self._device.raise_faults()

    def enqueue(self, work, allocations=()):
        self._device.require_selected()
        with self._device.lock:
            for allocation in allocations:
                allocation.n_queued_uses += self._uses
            self._queue.append((work, allocations))

    def _copy(self, direction, array, address):
        require(array.flags.c_contiguous or array.flags.f_contiguous, "a copy's host array is not contiguous")
        allocations = [self._find(address, array.nbytes, "a copy")]
        on_device, on_host = allocations[0].span(address, array.nbytes), array.ravel("K").view(np.uint8)
        if pinned := self._device.pinned.find(array.ctypes.data, array.nbytes):
            # Not through the array, which would keep the memory alive as no real queue does.
            on_host = pinned.span(array.ctypes.data, array.nbytes)
            allocations.append(pinned)
        ends = (on_device, on_host) if direction == "in" else (on_host, on_device)
        self.enqueue(partial(np.copyto, *ends), allocations)
        if direction == "in":
            self.enqueue(partial(allocations[0].written(address, array.nbytes).fill, True))
        elif compiler := self._device.compiler:
            self.enqueue(partial(compiler.check_copy_out, allocations[0], address, array.nbytes))
        self._device.copies.append((direction, array.ctypes.data, array.nbytes))

    def _find(self, address, n_bytes, what):
        allocation = self._device.memory.find(address, n_bytes)
        require(allocation, f"{what} lies outside live device memory")
        return allocation
