"""Working on several items of a stream at once, while the calling thread reads and writes them in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from quickwood.system.threads import Team

Item = TypeVar("Item")
Result = TypeVar("Result")
# This bounds memory. One reader cannot feed more quick items, and slow ones are shared among all threads.
MOST_IN_HAND = 8


@dataclass
class _Job(Generic[Item, Result]):
    item: Item
    outcome: Future[Result] = field(default_factory=Future)  # It can be cancelled until a thread begins it.


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Generator[Result, None, None]:
    """As `map`, with the same results and first error, on so many threads, this one included.

    Only this thread takes items, so Ctrl-C ends a wait for input. Close the generator to stop the others.
    """
    if n_threads == 1:
        yield from map(work, items)
        return
    jobs: deque[_Job[Item, Result]] = deque()
    failure: Exception | None = None

    def until_failure() -> Generator[Item, None, None]:
        nonlocal failure
        try:
            yield from items
        except Exception as error:  # The work on an earlier item may yet fail.
            failure = error

    def first_result() -> Result:
        for job in jobs:  # Instead of waiting, do what no other thread has begun.
            if not jobs[0].outcome.done() and job.outcome.cancel():
                job.outcome = Future()
                try:
                    job.outcome.set_result(team.run(work, job.item))
                except Exception as error:
                    job.outcome.set_exception(error)
        return jobs.popleft().outcome.result()

    with Team(n_threads) as team:
        for item in until_failure():
            # The newest is held back, so that this thread has a part in the last.
            if jobs and not jobs[-1].outcome.done():
                jobs[-1].outcome = team.submit(work, jobs[-1].item)
            jobs.append(_Job(item))
            while len(jobs) > min(2 * n_threads, MOST_IN_HAND) or (jobs and jobs[0].outcome.done()):
                yield first_result()
        while jobs:
            yield first_result()
    if failure:
        raise failure
