"""What a call costs: each kernel counts its work, and one table gives the cycles for a unit of each kind.

The table is `coefficients.json`, which `python -m benchmarks.planner` fits by timing. It has a column for
each instruction set that has been fitted. Work is counted in vectors, so the first column serves the
others roughly. A *cycle* is a third of a nanosecond, whatever the clock.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from quickwood.forest.splits import Splits
from quickwood.jit.blob import LINE_BYTES
from quickwood.jit.target import Target

COEFFICIENTS = Path(__file__).with_name("coefficients.json")
CYCLES_PER_MICROSECOND = 3000
CALL_CYCLES, ROW_CYCLES = 600, 5  # Around any kernel: Python's call, and the driver's work on a row.


@dataclass(frozen=True)
class Cost:
    """An estimate in cycles, good enough to rank engines and to decide on threads."""

    per_row: float
    per_tile: float = 0.0  # Paid in full for a tile, however few rows it holds.
    tile_rows: int = 1
    per_call: float = 0.0

    def cycles(self, n_rows: Any) -> Any:
        """Return the cost of a call, for a row count or an array of them."""
        return self.per_call + n_rows * self.per_row + -(-n_rows // self.tile_rows) * self.per_tile


@dataclass(frozen=True)
class Work:
    """How much of each kind of work a kernel does. The kinds are named as in the table."""

    per_row: Mapping[str, float]
    per_tile: Mapping[str, float] = field(default_factory=dict)
    tile_rows: int = 1
    per_call: Mapping[str, float] = field(default_factory=dict)

    def cost(self, target: Target) -> Cost:
        per_row, per_tile, per_call = (
            cycles_of(it, target) for it in (self.per_row, self.per_tile, self.per_call)
        )
        return Cost(per_row + ROW_CYCLES, per_tile, self.tile_rows, per_call + CALL_CYCLES)


@cache
def _columns() -> dict[str, dict[str, Any]]:
    columns: dict[str, dict[str, Any]] = json.loads(COEFFICIENTS.read_text())
    return columns


def is_fitted(target: Target) -> bool:
    return target.name in _columns()


@cache
def coefficients(target: Target) -> dict[str, float]:
    """An instruction set that was not fitted borrows from the most like one that was."""
    columns = _columns()
    nearest = columns["avx512-vbmi" if target.is_avx512 else "avx2"]
    cycles: dict[str, float] = columns["avx2"]["cycles"] | columns.get(target.name, nearest)["cycles"]
    return cycles


def cycles_of(counts: Mapping[str, float], target: Target) -> float:
    return float(sum(count * coefficients(target)[kind] for kind, count in counts.items()))


def lines_read(splits: Splits) -> int:
    """Return how many cache lines hold a row's used columns."""
    return len(np.unique(splits.forest.used_columns * splits.dtype.itemsize // LINE_BYTES))
