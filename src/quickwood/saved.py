"""Opening a saved model: its forest, and the options that its file's hints suggest.

Hints are untrusted and change no result, so one that is not understood is dropped, never refused.
"""

import os
from dataclasses import asdict, replace
from typing import Any

from quickwood.cpu.bolt.options import DEFAULT_MEMORY_LIMIT, Bolt
from quickwood.cpu.planner import check_engine
from quickwood.cuda.plan import LaunchSettings
from quickwood.errors import ModelError, OptionError
from quickwood.forest import qwf
from quickwood.importers import files

MOST_THREADS, MOST_STREAMS, MOST_CHUNK_BYTES = 1024, 16, 2**28


def is_saved(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and files.head_of(source).startswith(qwf.MAGIC)


def open_if_saved(source: Any) -> tuple[object, dict[str, Any]]:
    """Return the forest and the hints of a .qwf file; any other source as it is, with no hints."""
    if not is_saved(source):
        return source, {}
    data = files.read_bytes(source)
    try:
        return qwf.loads(data), _fields(qwf.hints_of(data))
    except ModelError as error:
        raise ModelError(f"{os.fspath(source)}: {error}") from None


def hinted_options(
    hints: dict[str, Any], asked: dict[str, Any], hardware: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the stored options, and the tuned ones if they hold here, less those that `asked` sets."""
    if asked["engine"] != "auto":  # The tuned thread count belongs to the tuned engine.
        free, hardware = ["threads"], ""
    else:
        free = ["engine", "threads"] if asked["device"] == "cpu" else ["settings"]
    free = [name for name in free if name != "threads" or asked["threads"] is None]
    tuned = _fields(hints.get("tuned"))
    holds = hardware and tuned.get("hardware") == hardware
    return _usable(hints.get("options"), free), _usable(tuned.get("options"), free) if holds else {}


def _usable(stored: object, names: list[str]) -> dict[str, Any]:
    readers = {"engine": _engine, "threads": _threads, "settings": _settings}
    try:
        return {name: readers[name](value) for name in names if (value := _fields(stored).get(name))}
    except (OptionError, TypeError):
        return {}


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _engine(value: object) -> object:
    if not isinstance(value, dict):
        check_engine(value)
        return value
    bolt = Bolt(**value)
    # A file may neither set cores spinning nor raise the limit on memory.
    limit = bolt.memory_limit and min(bolt.memory_limit, DEFAULT_MEMORY_LIMIT)
    return asdict(replace(bolt, spin=False, memory_limit=limit))


def _threads(value: object) -> object:
    return _count(value, MOST_THREADS)


def _settings(value: Any) -> object:
    settings = LaunchSettings(**value)
    _count(settings.block_rows or 1, MOST_THREADS)
    _count(settings.block_threads or 1, MOST_THREADS)
    _count(settings.n_streams, MOST_STREAMS)
    _count(settings.chunk_bytes, MOST_CHUNK_BYTES)
    return value


def _count(value: object, most: int) -> int:
    if type(value) is not int or not 1 <= value <= most:
        raise OptionError(f"a stored count is not from 1 to {most}")
    return value
