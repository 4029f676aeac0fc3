"""The processor's data caches."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

CACHE_FOLDER = Path("/sys/devices/system/cpu/cpu0/cache")
MOST_LEVELS = 4


@dataclass(frozen=True)
class Cache:
    level: int
    n_bytes: int
    is_shared: bool  # Among cores, each of which brings its own scratch.
    origin: str = "detected"


TYPICAL_CACHES = (
    Cache(1, 2**15, False, "assumed"),
    Cache(2, 2**20, False, "assumed"),
    Cache(3, 2**24, True, "assumed"),
)


def detect_caches(folder: Path = CACHE_FOLDER) -> tuple[Cache, ...]:
    """Return the data caches by rising level, or typical ones where the system does not tell."""
    caches = []
    try:
        for index in folder.glob("index*"):
            level, kind, size = ((index / name).read_text().strip() for name in ("level", "type", "size"))
            if kind != "Instruction" and 1 <= int(level) <= MOST_LEVELS:
                caches.append(Cache(int(level), 1024 * int(size.removesuffix("K")), int(level) > 2))
    except (OSError, ValueError):
        return TYPICAL_CACHES
    return tuple(sorted(caches, key=lambda cache: cache.level)) or TYPICAL_CACHES


class CoreCaches(NamedTuple):
    """The bytes of the smallest and the largest cache that a core has to itself."""

    l1: int
    l2: int

    @classmethod
    def of(cls, caches: tuple[Cache, ...]) -> "CoreCaches":
        return cls(caches[0].n_bytes, max(it.n_bytes for it in caches if it is caches[0] or not it.is_shared))


TYPICAL_CORE = CoreCaches.of(TYPICAL_CACHES)  # For code that will run elsewhere.


@cache
def host_core() -> CoreCaches:
    return CoreCaches.of(detect_caches())


def share_beyond(cache_bytes: int, n_bytes: float) -> float:
    """Return the share of evenly used data that a cache cannot hold."""
    return max(1 - cache_bytes / max(n_bytes, 1), 0.0)
