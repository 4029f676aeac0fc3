"""What the interleaved walk needs of a layout of nodes."""

from abc import ABC, abstractmethod

import numpy as np

from quickwood.cpu.channels import Channels
from quickwood.cpu.engine import Context
from quickwood.cpu.program import Call
from quickwood.forest.splits import Splits
from quickwood.jit.values import Value

MOST_WALKS = 512
SPARE_WALKS = 4  # A pass may pad its list with this many.
WALK_ARRAYS = "walk_node", "walk_row", "unfinished"


def expected_passes(splits: Splits, levels: int) -> float:
    """Return how many passes of so many levels a row's walks take in all."""
    trees = splits.trees
    return float(np.maximum(-(-trees.depth[trees.is_leaf] // levels), 1) @ splits.reach[trees.is_leaf])


class Nodes(ABC):
    @staticmethod
    @abstractmethod
    def why_unsupported(splits: Splits) -> str | None: ...

    @staticmethod
    @abstractmethod
    def row_cycles(splits: Splits) -> float:
        """Return about what a row's walks cost."""

    @abstractmethod
    def __init__(self, context: Context, channels: Channels) -> None:
        """Add the nodes to the blob, and each tree's first place as `roots`."""

    @abstractmethod
    def take_pass(self, call: Call, n_walks: Value) -> Value:
        """Move the walks that `unfinished` lists, list those that remain, and return how many do."""

    @abstractmethod
    def payload(self, call: Call, node: Value) -> Value:
        """Return the payload at the place where a walk has finished."""
