"""The settings of the Bolt engine."""

from dataclasses import dataclass, replace
from numbers import Integral

from quickwood.errors import OptionError, option

MAX_THRESHOLD = 16
DEFAULT_THRESHOLD = 7  # Three levels of a tree, whose table fits a cache line.
MAX_PARTS = 256
DEFAULT_MEMORY_LIMIT = 2**28


@dataclass(frozen=True)
class Bolt:
    """The Bolt engine with chosen settings, for `compile(engine=...)`. None of them changes a result.

    Bolt groups the trees' paths into clusters. It tests a row against a dictionary of those clusters, and
    looks the leaves of each match up in that cluster's table.

    Args:
        cluster_threshold: The most comparisons, 0 to 16, that a cluster's paths may differ in. More makes
            the dictionary smaller and the tables larger. None: 7.
        dictionary_parts: How many workers share the dictionary (structure parallelism).
        table_parts: How many workers share the tables (model parallelism).
        memory_limit: The most bytes for the dictionary and the tables. None: 256 MiB.
        spin: Keep workers spinning, each on a whole core, so that even one row is shared among them.
    """

    cluster_threshold: int | None = None
    dictionary_parts: int = 1
    table_parts: int = 1
    memory_limit: int | None = None
    spin: bool = False

    def __post_init__(self) -> None:
        for name, least, most, optional in (
            ("cluster_threshold", 0, MAX_THRESHOLD, True),
            ("dictionary_parts", 1, MAX_PARTS, False),
            ("table_parts", 1, MAX_PARTS, False),
            ("memory_limit", 1, 2**34, True),
        ):
            value = getattr(self, name)
            if value is None and optional:
                continue
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise OptionError(
                    option(name) + f" must be a whole number from {least} to {most:,}, not {value!r}"
                )
            object.__setattr__(self, name, int(value))
        if self._n_parts > MAX_PARTS:
            product = option("dictionary_parts") + " times " + option("table_parts")
            raise OptionError(product + f" is {self._n_parts}; the limit is {MAX_PARTS}, so lower one")

    @property
    def _threshold(self) -> int:
        return DEFAULT_THRESHOLD if self.cluster_threshold is None else self.cluster_threshold

    @property
    def _n_parts(self) -> int:
        return self.dictionary_parts * self.table_parts


def without_spinning(engine: str | Bolt) -> str | Bolt:
    return replace(engine, spin=False) if isinstance(engine, Bolt) else engine


def without_parts(engine: str | Bolt) -> str | Bolt:
    """Return the engine for where there are no workers, since parts would only repeat work."""
    return replace(engine, dictionary_parts=1, table_parts=1) if isinstance(engine, Bolt) else engine


def within_default_memory(engine: str | Bolt) -> str | Bolt:
    if isinstance(engine, Bolt) and engine.memory_limit:
        return replace(engine, memory_limit=min(engine.memory_limit, DEFAULT_MEMORY_LIMIT))
    return engine
