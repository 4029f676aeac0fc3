"""What the interleaved walk needs of a layout of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from quickwood.cpu.caches import CoreCaches
from quickwood.cpu.channels import Channels
from quickwood.cpu.costs import Work
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.forest.arrays import Array
from quickwood.forest.splits import Splits
from quickwood.jit.values import Pointer, Value


def expected_passes(splits: Splits, levels: int) -> float:
    """Return how many passes of so many levels a row's walks take in all."""
    trees = splits.trees
    return float(np.maximum(-(-trees.depth[trees.is_leaf] // levels), 1) @ splits.reach[trees.is_leaf])


class Nodes(ABC):
    roots: Array  # Each tree's first place.

    @staticmethod
    @abstractmethod
    def why_unsupported(splits: Splits) -> str | None: ...

    @staticmethod
    @abstractmethod
    def work(splits: Splits, caches: CoreCaches) -> Work:
        """Count the work of the passes."""

    @abstractmethod
    def __init__(self, context: Context, channels: Channels) -> None:
        """Add the nodes to the blob, and set `roots`. A walk from place 0 ends in its first pass."""

    @abstractmethod
    def advance(self, call: Call, places: list[Value], rows: list[Pointer]) -> Iterator[tuple[Value, Value]]:
        """Move a few walks one pass down, their steps in turn. Yield each place, and whether it goes on."""

    @abstractmethod
    def entry(self, call: Call, place: Value) -> Value:
        """Return the reducer's entry at the place where a walk has finished."""
