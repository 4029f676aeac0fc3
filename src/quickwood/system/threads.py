"""Sharing a batch among threads. They sleep when idle, and are never pinned."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def granted_cores() -> int:
    """Return how many cores this process may use, by affinity, container quota and `OMP_NUM_THREADS`."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        limits.append(int(requested))
    return min([*limits, *_quotas()])


def _quotas() -> Iterator[int]:
    """Yield the CPU quota of each control group that holds this process, in either version's layout."""
    groups = [Path()]
    with contextlib.suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups += [own, *own.parents]
    for group in set(groups):
        for folder, names in (
            (CGROUP_ROOT, ["cpu.max"]),
            (CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]),
        ):
            with contextlib.suppress(OSError, ValueError):  # No such file, or a quota of "max".
                quota, period = map(
                    int, " ".join((folder / group / name).read_text() for name in names).split()
                )
                if quota > 0:
                    yield math.ceil(quota / period)


def _new_pool() -> None:
    """Threads start when they are first needed. A forked child has none of its parent's."""
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="quickwood")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


class Team:
    """So many threads, the caller's included. Work that they run is shared among them, and no others."""

    def __init__(self, n_threads: int) -> None:
        self.pool = ThreadPoolExecutor(n_threads - 1, thread_name_prefix="quickwood")
        self._has_stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Give up all work, each piece at its next task."""
        self._has_stopped = True
        self.pool.shutdown(cancel_futures=True)

    def run(self, work: Callable[[Item], Result], item: Item) -> Result:
        token = _team.set(self)
        try:
            return work(item)
        finally:
            _team.reset(token)

    def submit(self, work: Callable[[Item], Result], item: Item) -> Future[Result]:
        """Offer work to the other threads. If none begins it, the caller must cancel it and run it."""
        try:
            return self.pool.submit(self.run, work, item)
        except RuntimeError:  # The system has no thread to spare, so later work must not queue for one.
            self.pool.shutdown(wait=False)
            return Future()

    def until_stopped(self, tasks: Iterator[int]) -> Iterator[int]:
        for task in tasks:
            if self._has_stopped:
                raise CancelledError
            yield task


_team: ContextVar[Team | None] = ContextVar("team", default=None)


def share(work: Callable[[Iterator[int]], None], tasks: range, n_threads: int) -> None:
    """Call `work` on up to so many threads, this one included, dealing the tasks out as each asks.

    If tasks fail, the error of the earliest is raised, whatever the number of threads.
    """
    n_helpers = min(n_threads, len(tasks)) - 1
    team = _team.get()
    pool, checked = (team.pool, team.until_stopped) if team else (_pool, iter)
    if n_helpers < 1:
        work(checked(iter(tasks)))
        return
    waiting: SimpleQueue[int] = SimpleQueue()
    for task in tasks:
        waiting.put(task)
    errors: dict[int, Exception] = {}

    def deal(taken: list[int]) -> Iterator[int]:
        with contextlib.suppress(Empty):
            while not errors:
                taken[0] = waiting.get_nowait()
                yield taken[0]

    def take_part() -> None:
        taken = [-1]
        try:
            work(checked(deal(taken)))
        except Exception as error:
            errors[taken[0]] = error

    helpers: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # Python is exiting, or the system has no thread to spare.
            helpers.extend(pool.submit(take_part) for _ in range(n_helpers))
        take_part()
    finally:
        for _ in deal([-1]):  # After an interrupt, leave the helpers nothing more to do.
            pass
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()  # Their tracebacks lead back here, and the cycle would hold the callers' memory.
