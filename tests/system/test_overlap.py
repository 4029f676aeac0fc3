"""Work on a stream's items overlaps, and yet behaves as `map` does."""

import threading
from contextlib import closing
from itertools import count

import pytest

from quickwood.system.overlap import MOST_IN_HAND, map_in_order
from quickwood.system.threads import share

PATIENCE = 60  # Seconds. Only a failing test waits so long.


@pytest.mark.parametrize("n_threads", [1, 2, 3, 12])
@pytest.mark.parametrize("n_items", [0, 1, 2, 300])
def test_each_item_is_worked_once_in_order_and_few_are_read_ahead(n_threads, n_items):
    read, worked, results = [], [], []
    items = (read.append(item) or item for item in range(n_items))
    for result in map_in_order(lambda item: worked.append(item) or -item, items, n_threads):
        results.append(-result)
        assert len(read) - len(results) <= MOST_IN_HAND
    assert results == sorted(worked) == list(range(n_items))


def test_the_first_error_is_raised_though_later_ones_happen_sooner():
    second_has_failed = threading.Event()

    def items():
        yield from range(3)
        raise OSError

    def work(item):
        assert item or second_has_failed.wait(PATIENCE)
        second_has_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        list(map_in_order(work, items(), 2))
    results = map_in_order(str, items(), 2)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    with pytest.raises(OSError):
        next(results)


@pytest.mark.parametrize("n_items", [1, 20])
def test_work_that_is_shared_uses_all_of_the_threads_and_no_others(n_items):
    seen, both_are_in = set(), threading.Event()

    def take(tasks):
        for _ in tasks:
            seen.add(threading.get_ident())
            if len(seen) > 1:
                both_are_in.set()
            assert both_are_in.wait(PATIENCE)

    list(map_in_order(lambda _: share(take, range(50), 4), range(n_items), 2))
    assert len(seen) == 2


@pytest.mark.parametrize("n_sharing", [1, 2])
def test_an_interrupt_stops_the_work_in_hand(n_sharing):
    has_begun, n_tasks, done = threading.Event(), 10_000, count()

    def take(tasks):
        for _ in tasks:
            has_begun.set()
            next(done)
            threading.Event().wait(0.001)

    def items():
        yield from range(2)
        assert has_begun.wait(PATIENCE)
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    results = map_in_order(lambda _: share(take, range(n_tasks), n_sharing), items(), 3)
    with pytest.raises(KeyboardInterrupt), closing(results):
        list(results)
    assert next(done) < n_tasks and set(threading.enumerate()) <= before


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(map_in_order(str, range(30), 3)) == list(map(str, range(30)))
