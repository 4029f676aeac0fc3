"""Keeping each part of a split forest on a Dask worker of its own.

Dask's own restrictions will not do. A loose one lets idle workers steal tasks, and so fetch every part; a
strict one waits for ever once its worker is lost. So a scheduler plugin sets strict ones, and moves them.
"""

from collections import Counter
from collections.abc import Iterable
from time import monotonic
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import SchedulerPlugin, get_client

from quickwood.errors import OptionError, option

PREFIX = "quickwood-part-"
NOWHERE = "a worker for a part of a forest"  # No worker has this name, so tasks that are bound to it wait.


def pinned_keys(digests: list[str]) -> list[str]:
    """Return a key for each part. Whatever task reads one runs on that part's worker."""
    try:
        client = get_client()
    except ValueError:
        raise OptionError(option("parts") + " needs workers; start a distributed.Client first") from None
    if (n_workers := len(client.nthreads())) < len(digests):
        cause = f" needs a worker for each, and the cluster has {n_workers}"
        raise OptionError(option("parts", len(digests)) + f"{cause}; lower it, or add workers")
    client.register_plugin(Placement())
    forest = dask.base.tokenize(digests)
    return [f"{PREFIX}{forest}-{at}" for at in range(len(digests))]


def _forest_of(key: str) -> str:
    return key.rpartition("-")[0]


class Placement(SchedulerPlugin):  # type: ignore[misc]
    name = "quickwood-placement"
    idempotent = True

    def __init__(self) -> None:
        self._homes: dict[str, str] = {}  # The address of each part's worker, by the part's key.
        self._deadlines: dict[str, float] = {}  # When a part that has none stops waiting for a free worker.

    def update_graph(self, scheduler: Any, *, tasks: Iterable[Any], **_: Any) -> None:
        if parts := [key for key in tasks if isinstance(key, str) and key.startswith(PREFIX)]:
            self._homes = dict.fromkeys(parts, NOWHERE) | self._homes
            self._settle(scheduler)

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._settle(scheduler)

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self._settle(scheduler)

    def _settle(self, scheduler: Any) -> None:
        """Find a worker for each part that lacks one, and bind the part's tasks to it."""
        self._homes = {
            key: home if home in scheduler.workers else NOWHERE
            for key, home in sorted(self._homes.items())
            if key in scheduler.tasks
        }
        self._deadlines = {key: at for key, at in self._deadlines.items() if self._homes.get(key) == NOWHERE}
        stalled = []
        for key, home in self._homes.items():
            if home == NOWHERE:
                self._homes[key] = self._choose(scheduler, key)
            part = scheduler.tasks[key]
            for task in (part, *part.dependents):
                task.worker_restrictions, task.loose_restrictions = {self._homes[key]}, False
                if task.state == "no-worker" and self._homes[key] != NOWHERE:
                    stalled.append(task.key)
        scheduler.transitions(dict.fromkeys(stalled, "processing"), f"{self.name}-{monotonic()}")

    def _choose(self, scheduler: Any, key: str) -> str:
        """Two parts may not fit on one worker, so they share only once a replacement is overdue."""
        load = Counter(self._homes.values())
        siblings = Counter(
            home for other, home in self._homes.items() if _forest_of(other) == _forest_of(key)
        )
        best: str = min(scheduler.workers, key=lambda at: (siblings[at], load[at], at), default=NOWHERE)
        if best != NOWHERE and not siblings[best]:
            return best
        if key not in self._deadlines:
            patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
            self._deadlines[key] = monotonic() + patience
            scheduler.loop.call_later(patience + 0.1, self._settle, scheduler)
        return best if monotonic() >= self._deadlines[key] else NOWHERE
