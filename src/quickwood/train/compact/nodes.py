"""A tree while it is grown: an array of records, in which a node comes before its children.

A row has a *gradient pair*, two integers in units of `1 / UNIT`: the gradient of its log-likelihood,
`weight * (y - p)`, and the Hessian of its loss, `weight * p * (1 - p)`. LogitBoost's working response is
their ratio, and its working weight is the Hessian.
Integer sums are exact, so a histogram may be had by subtraction, and equal splits tie exactly.
"""

import numpy as np

from quickwood.jit.values import Index, Operand, Pointer, Value

UNIT = 2.0**30  # Weights have a mean of one, and there are at most 2**30 rows.
MAX_STEP = 4.0  # No row's working response is larger, nor any leaf's line within the training range.
RIDGE = 1.0  # Added to every leaf's Hessian, which draws those of few rows to zero.
ALL_KNOWN = 255  # The cut that parts the missing values from all others.

NODE = np.dtype(
    [
        ("feature", np.int64),  # -1 at a leaf.
        ("left", np.int64),  # The right child is the next node.
        ("parent", np.int64),  # -1 at the root.
        ("cut", np.int64),  # Of a numeric split: the last slot that goes left.
        ("goes_left", np.uint8, 32),  # A bit for each slot, from the lowest.
        ("cover", np.float64),
        # As a leaf, a node gives `constant + slope * x` of its parent's feature, or `value` if x is missing.
        ("value", np.float64),
        ("constant", np.float64),
        ("slope", np.float64),
        ("gain", np.float64),  # The fall in squared error, less penalties: as a leaf, and then at its best.
        ("penalty", np.float64),  # For its split.
        ("begin", np.int64),  # Its slice of the rows.
        ("end", np.int64),
        ("depth", np.int64),
        ("histogram", np.int64),
    ]
)


class Node:
    """One record, inside a kernel."""

    def __init__(self, nodes: Pointer, number: Index) -> None:
        self.record = nodes + number

    def __getitem__(self, field: str) -> Value:
        return self.record.field(field)[0]

    def __setitem__(self, field: str, value: Operand) -> None:
        self.record.field(field)[0] = value

    @property
    def left_bits(self) -> Pointer:
        return self.record.field("goes_left").cast(np.uint8)

    def sends_left(self, slot: Value) -> Value:
        return (self.left_bits[slot >> 3].to(np.int64) >> (slot & 7)) & 1


def gain_of(gradient: Value, hessian: Value) -> Value:
    """Return how far the best constant lowers the squared error of rows with these sums, as floats."""
    return gradient * gradient / (hessian + RIDGE)


def to_float(fixed: Value) -> Value:
    return fixed.to(np.float64) * (1 / UNIT)
