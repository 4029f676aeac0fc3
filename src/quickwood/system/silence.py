"""Calling other libraries without passing on their warnings."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# `catch_warnings` swaps the whole process's filters. Two threads that overlapped would leave them swapped.
_LOCK = threading.RLock()


@contextmanager
def silenced() -> Iterator[None]:
    with _LOCK, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def recorded() -> Iterator[list[warnings.WarningMessage]]:
    with _LOCK, warnings.catch_warnings(record=True, action="always") as caught:
        yield caught
