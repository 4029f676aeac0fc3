"""A category column's rule, as data that native code reads."""

import math
from collections.abc import Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from quickwood.errors import ToolError
from quickwood.jit import layout, llvm

if TYPE_CHECKING:
    from quickwood.tables.native.hash_table import HashTable

DECLINED = math.inf  # In place of a code: the cell is left to Python.


CODES = ("null", "none", "nan", "unseen_text", "unseen_number")
LOOKUP = np.dtype([("dict", np.int64), *((name, np.float64) for name in CODES)])


@cache
def _may_run_code() -> bool:
    try:
        llvm.check_can_run_code()
    except ToolError:  # Rows are also read for back ends that run no code on the CPU.
        return False
    return True


def is_available() -> bool:
    return layout.is_known() and _may_run_code()


class Lookup:
    """`others` has the `CODES` of whatever is not in `codes`, and declines those that it lacks."""

    def __init__(
        self, codes: dict[Any, float], others: Mapping[str, float | None], *, is_fixed: bool = True
    ) -> None:
        self._codes, self._is_fixed = codes, is_fixed
        numbers = (DECLINED if (code := others.get(name)) is None else code for name in CODES)
        self._record = np.array((id(codes), *numbers), LOOKUP)
        self.address: int = self._record.ctypes.data

    @cached_property
    def table(self) -> "HashTable | None":
        """A copy of the codes, unless they may yet change."""
        from quickwood.tables.native.hash_table import HashTable

        return HashTable(self._codes) if self._is_fixed else None
