"""Noticing that a model's file has been replaced, and having it read."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from quickwood.serve.children import Child
from quickwood.serve.interface import Interface
from quickwood.serve.settings import Settings

Signature: TypeAlias = tuple[tuple[int, ...], ...]


class LoadResult(NamedTuple):
    name: str
    pickled: bytes | None  # The model.
    interface: Interface | None
    about: str  # What it is, or why there is none.
    warnings: list[str]


def signature_of(path: Path) -> Signature:
    """Return what changes when a file, or one in a model's folder, is written, replaced or linked anew."""
    try:
        states = [file.stat() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    except OSError:
        return ()
    return tuple((state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states)


class Watcher:
    def __init__(self, settings: Settings, is_running: Callable[[], bool]) -> None:
        self._settings, self._is_running = settings, is_running
        self._seen = {name: signature_of(path) for name, path in settings.paths.items()}
        self._read: dict[str, Signature] = {}
        self._loader: Child | None = None

    def poll(self) -> Iterator[LoadResult]:
        """Read each changed file that has been still since the last poll, and stays so while it is read."""
        try:
            for name, path in self._settings.paths.items():
                before, self._seen[name] = self._seen[name], signature_of(path)
                if before == self._seen[name] != self._read.get(name) and self._is_running():
                    loaded = self._load(name, path)
                    if signature_of(path) == before and self._is_running():
                        self._read[name] = before
                        yield loaded
        finally:
            self._end_loader(0)

    def _load(self, name: str, path: Path) -> LoadResult:
        self._loader = self._loader or Child("loader")
        try:
            return LoadResult(name, *self._loader.ask((path, self._settings.options), self._is_running))
        except EOFError:
            return LoadResult(
                name, None, None, f"the process that read it ended with {self._end_loader(1)}", []
            )

    def _end_loader(self, seconds: float) -> str | None:
        loader, self._loader = self._loader, None
        return loader.end(seconds) if loader else None
