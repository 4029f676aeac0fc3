"""The dtype in which a pipeline's step computes, as a rule over the dtypes of the input's columns.

A step is given its columns as one matrix, so one float64 column widens all that come with it. Steps also
differ in what they make of integers. For a step on the columns a and b:

    a          b          a scaler    np.log1p on an array
    float32    float32    float32     float32
    float32    int16      float32     float32
    float32    int64      float64     float64
    int16      int16      float64     float32
    bool       int8       float64     float16

Tables are made for float32 and float64. For any other input, no table serves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from quickwood.forest.arrays import FLOAT32, FLOAT64

# These stand for kinds of pandas column that NumPy has no dtype for.
NARROW_EXTENSION = np.dtype(
    "V1"
)  # Float32 and the like, which scikit-learn widens and NumPy's functions do not.
SPARSE_COLUMN = np.dtype("V2")

Columns = tuple[int, ...]


@dataclass(frozen=True)
class Precision:
    columns: Columns = ()
    # Each of these groups has passed a step that makes floats of integers.
    widened: tuple[Columns, ...] = ()  # Float64, as scikit-learn does.
    promoted: tuple[Columns, ...] = ()  # The least float that holds them, as NumPy's functions do.
    with_float32: bool = False  # Some columns come as float32, whatever the input.
    # NumPy's functions make one matrix of a Polars frame, which brings these columns in. None: a step asks
    # for floats, and scikit-learn then makes float64 of any such frame.
    polars_columns: Columns | None = ()

    # No table serves unless these hold.
    uniform: tuple[Columns, ...] = ()  # Each group has one dtype. Its columns are too many for a rule each.
    signed: Columns = ()  # These are not unsigned, since a step negates them.
    on_pandas: Columns = ()  # These are not `NARROW_EXTENSION`, in which a step would compute.
    unsettled: Columns = ()  # Among float32, these are no integers, which a step widens in some batches only.

    @classmethod
    def common_to(cls, parts: Sequence["Precision"]) -> Self:
        """Return the precision of one matrix of all the parts' columns."""
        merged: dict[str, Any] = {"with_float32": any(part.with_float32 for part in parts)}
        for name in (field.name for field in fields(cls) if field.name not in merged):
            own = [getattr(part, name) for part in parts]
            merged[name] = None if None in own else tuple(sorted({item for items in own for item in items}))
        return cls(**merged)

    @property
    def is_float(self) -> bool:
        """Whether it is one whatever the input holds."""
        return bool(self.widened or self.promoted or self.with_float32)

    def named_columns(self) -> Iterator[int]:
        lists = self.columns, self.polars_columns or (), self.signed, self.on_pandas, self.unsettled
        return (column for own in (*lists, *self.widened, *self.promoted, *self.uniform) for column in own)

    def dtype_for(self, given: Sequence[np.dtype[Any]], is_polars: bool = False) -> np.dtype[Any] | None:
        """Return None if no table serves."""

        def common(columns: Columns, *others: Any) -> np.dtype[Any]:
            dtypes = {given[column] for column in columns}
            is_numeric = all(dtype.kind in "biuf" for dtype in dtypes)
            return np.result_type(np.bool_, *dtypes, *others) if is_numeric else FLOAT64

        floats = [common(group, np.float16) for group in self.promoted]
        floats += [FLOAT64 for group in self.widened if common(group).kind != "f"]
        if is_polars:
            floats.append(FLOAT64 if self.polars_columns is None else common(self.polars_columns))
        dtype = common(self.columns, *floats, *[FLOAT32] * self.with_float32)
        is_unserved = (
            dtype == np.float16
            or any(len({given[column] for column in group}) > 1 for group in self.uniform)
            or any(given[column].kind == "u" for column in self.signed)
            or any(
                given[column] == NARROW_EXTENSION
                for own in (self.on_pandas, *self.promoted)
                for column in own
            )
            or (dtype == FLOAT32 and any(given[column].kind in "iu" for column in self.unsettled))
        )
        return None if is_unserved else dtype
