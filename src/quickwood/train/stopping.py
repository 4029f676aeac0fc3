"""Threads that Ctrl-C stops at once, even inside a kernel.

Python notices a signal only on its main thread, and only between native calls. So the caller's thread just
waits, and sets a flag if it is interrupted. Kernels and long loops watch that flag.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit.kernel import Kernel
from quickwood.jit.values import Pointer
from quickwood.system.threads import share

WAIT_SECONDS = 0.05  # A signal that goes to another thread does not end a wait, nor does any on Windows.


class _StoppedError(Exception):
    """Ends a thread's work, because the caller was interrupted or another thread failed."""


class _Current(threading.local):
    flag = np.zeros(1, np.int64)  # Outside `share_stoppably`, nothing sets it.


_current = _Current()


def stop_flag() -> Array:
    """Return this thread's flag, to pass to a kernel. Call `check_stop` before reading what that wrote."""
    return _current.flag


def check_stop() -> None:
    if _current.flag[0]:
        raise _StoppedError


def leave_if_stopped(kernel: Kernel, flag: Pointer) -> None:
    with kernel.when(flag.acquire() != 0):
        kernel.leave(kernel.constant(0, np.int64))


def share_each(visit: Callable[[int], None], tasks: range, n_threads: int) -> None:
    """Share short tasks. One thread needs no flag for those, since Ctrl-C is noticed between them."""

    def work(own: Iterable[int]) -> None:
        for task in own:
            visit(task)

    if min(n_threads, len(tasks)) > 1:
        share_stoppably(work, tasks, n_threads)
    else:
        work(tasks)


def share_stoppably(work: Callable[[Iterator[int]], None], tasks: range, n_threads: int) -> None:
    """Share tasks as `share` does. However this ends, no thread is still at work."""
    flag, errors, done = np.zeros(1, np.int64), list[BaseException](), threading.Event()

    def deal(numbers: Iterator[int]) -> Iterator[int]:
        for number in numbers:
            check_stop()
            yield number

    def take_part(numbers: Iterator[int]) -> None:
        _current.flag = flag
        try:
            with suppress(_StoppedError):
                work(deal(numbers))
        except BaseException as error:
            errors.append(error)
            flag[0] = 1
        finally:
            del _current.flag

    def lead() -> None:
        try:
            share(take_part, tasks, n_threads)
        finally:
            done.set()

    leader = threading.Thread(target=lead, name="quickwood-training")
    try:
        try:
            leader.start()
        except RuntimeError:  # Python is exiting, or the system has no thread to spare.
            lead()
        while not done.wait(WAIT_SECONDS):
            pass
    finally:
        flag[0] = 1
        if leader.is_alive():
            leader.join()
    if errors:
        raise errors.pop(0)
