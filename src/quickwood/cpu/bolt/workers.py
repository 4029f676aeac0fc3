"""Workers that take parts of one call, down to a single row.

A *team* is a calling thread and its workers, which share a *mailbox* in memory. The caller posts a block of
rows there, and opens each part. Worker w takes the parts whose number is w modulo the team's size, so it
touches only its own share of the dictionary and the tables. The caller takes its own, and then any that is
still open: results never depend on a worker being there, which also makes a `fork` harmless.
"""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

from quickwood.cpu.bolt.options import MAX_PARTS, Bolt
from quickwood.cpu.loaded import Loaded
from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.blob import aligned_bytes
from quickwood.jit.kernel import Kernel
from quickwood.jit.target import GENERIC

LINE_WORDS = 8
# A mailbox is int64 words. What different cores write lies in different cache lines.
TEAM_SIZE, STOPPED, LOCK, JOB, STATES = 0, 1, LINE_WORDS, 2 * LINE_WORDS, 4 * LINE_WORDS
JOB_WORDS = 8  # A kernel's address, and its arguments but `results`.
MAILBOX_WORDS = STATES + MAX_PARTS * LINE_WORDS
DONE, SUSPECT, OPEN, TAKEN = 0, 1, 2, 3  # A part's state. The first two are what the kernel returns.
PART_SHIFT = 8  # A worker calls the kernel with its part's number plus one, shifted by this, in the flags.


class WorkerPool:
    def __init__(self, n_parts: int, n_threads: int, spins: bool) -> None:
        self._n_parts, self._spins = n_parts, spins
        self.team_size = min(n_parts, n_threads)
        self.n_teams = n_threads // self.team_size
        # One more mailbox, of no team, ends the list.
        self.mailboxes = (
            aligned_bytes(8 * MAILBOX_WORDS * (self.n_teams + 1)).view(np.int64).reshape(-1, MAILBOX_WORDS)
        )
        self._reset()
        _pools.add(self)
        # It may run inside any lock that the collector interrupts, so it waits for no thread.
        weakref.finalize(self, _stop, self.mailboxes)

    def _reset(self) -> None:
        self.mailboxes[:] = 0
        self._workers: list[threading.Thread] = []
        self._calls: set[object] = set()
        self._lock = threading.Lock()

    @contextmanager
    def running(self, is_large: bool) -> Iterator[None]:
        """Have the workers spin during a large call or, if they always spin, from now on."""
        if not (is_large or self._spins):
            yield
            return
        loop, call = _worker_loop(), object()
        try:
            with self._lock:
                self._calls.add(call)
                if not self._workers:
                    self._start(loop)
            yield
        finally:
            with self._lock:
                self._calls.discard(call)
                if not self._calls and not self._spins:
                    _stop(self.mailboxes)
                    while self._workers:
                        self._workers.pop().join()

    def attach(self, kernel: Loaded) -> None:
        """Tell a kernel where the mailboxes are, and what workers should call. Until then it works alone."""
        words = kernel.program.blob.view(np.int64)
        for name, address in (("own_address", kernel.address), ("mailboxes", self.mailboxes.ctypes.data)):
            words[kernel.program.header.index(name)] = address

    def _start(self, loop: int) -> None:
        self.mailboxes[:-1, STOPPED], self.mailboxes[:-1, TEAM_SIZE] = 0, self.team_size
        with suppress(RuntimeError):  # The system has no thread to spare; the callers do the work.
            for mailbox in self.mailboxes[:-1]:
                for number in range(1, self.team_size):
                    arguments = loop, mailbox, number, self._n_parts, self.team_size
                    worker = threading.Thread(
                        target=_serve, args=arguments, name="quickwood-bolt", daemon=True
                    )
                    worker.start()
                    self._workers.append(worker)


def _serve(loop: int, mailbox: Array, *numbers: int) -> None:
    """Run a worker. Holding the mailbox keeps its memory alive for as long as the worker reads it."""
    ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)(loop)(mailbox.ctypes.data, *numbers)


def _forget_workers() -> None:
    """A forked child has none of its parent's workers or calls. This runs while it has one thread."""
    for pool in _pools:
        pool._reset()


_pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def pool_for(engine: str | Bolt, n_threads: int) -> WorkerPool | None:
    """Spinning threads beyond the cores would only wait for each other, so `n_threads` must not pass them."""
    if isinstance(engine, Bolt) and min(engine._n_parts, n_threads) > 1:
        return WorkerPool(engine._n_parts, n_threads, engine.spin)
    return None


def _stop(mailboxes: Array) -> None:
    mailboxes[:, TEAM_SIZE], mailboxes[:, STOPPED] = 0, 1


@cache
def _worker_loop() -> int:
    kernel = Kernel("worker", GENERIC)
    mailbox = kernel.pointer_argument(np.int64)
    own, n_parts, team_size = (kernel.argument(np.int64) for _ in range(3))
    with kernel.loop(lambda: (mailbox + STOPPED).acquire() == 0):
        for part in kernel.range(own, n_parts, team_size):
            state = mailbox + STATES + part * LINE_WORDS
            with kernel.when(state.acquire() == OPEN), kernel.when(state.exchange_if(OPEN, TAKEN)):
                function, *arguments, flags, scratch = (mailbox[JOB + word] for word in range(JOB_WORDS))
                no_results = kernel.constant(0, np.int64)
                arguments += [flags | (part + 1) << PART_SHIFT, no_results, scratch]
                state.release(kernel.call(function, arguments, np.int32).to(np.int64))
    return compiler.load(kernel.finish(kernel.constant(0, np.int32)))
