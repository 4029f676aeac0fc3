"""Linear leaves in fixed point: `(constant + weight * operand + ...) >> guard_bits`.

An operand is a fixed-point input word as it is, or a float32 one scaled, cut toward zero and saturated.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from quickwood.errors import OptionError, option
from quickwood.forest import Forest, LinearLeaves
from quickwood.forest.arrays import Array, owners_of, ranges
from quickwood.fpga.numbers.inputs import Inputs
from quickwood.fpga.numbers.words import MAX_FRACTION_BITS, Kind

FLOAT_OPERAND_BITS = range(18, 33)  # A DSP block multiplies 18 bits for the price of fewer.
MAX_PRODUCT = 2.0**61


def read_by_leaves(forest: Forest) -> Array:
    """Return whether linear leaves read each column."""
    is_read, linear = np.zeros(forest.encoding.n_columns, bool), forest.trees.linear
    is_read[forest.encoding.feature_column[linear.feature] if linear else []] = True
    return is_read


def linear_ranges(forest: Forest, sample: Array, declared: Mapping[object, object]) -> Array:
    """Return the least and greatest value of the columns that linear leaves read, and zeros for the rest."""
    encoding, is_read = forest.encoding, read_by_leaves(forest)
    known = np.full((2, encoding.n_columns), np.nan)
    if len(sample):
        finite = np.where(np.isfinite(sample), sample, np.nan)
        known[:] = np.fmin.reduce(finite), np.fmax.reduce(finite)
    for name, span in declared.items():
        if encoding.names and name in encoding.names:
            known[:, encoding.names.index(name)] = span
        elif isinstance(name, Integral) and 0 <= int(name) < encoding.n_columns:
            known[:, int(name)] = span
        else:
            raise OptionError(
                option("input_ranges")
                + f" names {name!r}, which is not a column of the model; give a column's name or number"
            )
    if len(unknown := np.flatnonzero(is_read & np.isnan(known[0]))):
        raise OptionError(
            f"linear leaves read {encoding.describe_column(int(unknown[0]))}, whose range is unknown: "
            "give sample rows, or declare it in " + option("input_ranges")
        )
    return np.where(is_read, known, 0.0)


@dataclass(frozen=True, eq=False)
class Operands:
    """What the leaves multiply. An operand stands for `operand / 2**fraction_bits`."""

    bits: int
    fraction_bits: Array  # (n_columns,)
    extent: Array  # (n_columns,): the greatest magnitude for which the error bound holds

    @property
    def guard_bits(self) -> int:
        return self.bits - 1

    @property
    def error(self) -> Array:
        """How far an operand can be from a row's value, which may first move to a float32 beside it."""
        error: Array = np.ldexp(1.0, -self.fraction_bits) + self.extent * 2.0**-23
        return error


def choose_operands(
    forest: Forest, inputs: Inputs, spans: Array, budget: float, bits: int | None
) -> Operands:
    """Return the narrowest operands whose own rounding takes at most half of `budget`, or those of `bits`."""
    extent, word = np.abs(spans).max(axis=0), inputs.word
    if not word.is_float:
        return Operands(word.bits + (word.kind is Kind.UNSIGNED), inputs.fraction_bits, extent)
    for width in [bits] if bits else FLOAT_OPERAND_BITS:
        whole_bits = np.frexp(np.minimum(extent, np.finfo(np.float32).max).astype(np.float32))[1].astype(
            np.int64
        )
        operands = Operands(width, np.minimum(width - 1 - whole_bits, MAX_FRACTION_BITS), extent)
        if rounding_of(forest, operands) <= budget / 2:
            break
    return operands


def rounding_of(forest: Forest, operands: Operands) -> float:
    """Return the most that the operands' rounding can add to a score."""
    trees, linear = forest.trees, forest.trees.linear
    assert linear
    errors = np.abs(linear.weight) * operands.error[forest.encoding.feature_column[linear.feature]]
    by_tree = np.maximum.reduceat(by_leaf(linear, errors), trees.first_leaf[trees.roots])
    return float(np.bincount(trees.tree_output, by_tree).max()) / forest.reduction.divisor


def by_leaf(linear: LinearLeaves, terms: Array) -> Array:
    sums = np.zeros(len(linear.constant), terms.dtype)
    np.add.at(sums, owners_of(np.diff(linear.start)), terms)
    return sums


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedLinear:
    operands: Operands
    constant: Array  # int64 (n_leaves,), with the half that makes the shift round
    start: Array  # int64 (n_leaves + 1,): each leaf's slice of the terms
    column: Array  # (n_terms,)
    weight: Array  # int64 (n_terms,)
    error: Array  # (n_leaves,): the most that the leaf can be off, within the operands' extents
    low: Array  # (n_leaves,): the least that the leaf gives for any word
    high: Array

    def evaluate(self, leaves: Array, values: Array, plain: Array) -> Array:
        """Return each row's leaf, or `plain` where it reads a missing value. `values` has every column."""
        counts = np.diff(self.start)[leaves]
        rows, terms = owners_of(counts), ranges(self.start[leaves], counts)
        read = values[rows, self.column[terms]].astype(np.float64)
        limit = 1 << self.operands.guard_bits
        scaled = np.trunc(np.ldexp(np.nan_to_num(read), self.operands.fraction_bits[self.column[terms]]))
        operands = np.clip(scaled, (values.dtype == np.float32) - limit, limit - 1).astype(np.int64)
        sums = self.constant[leaves]
        np.add.at(sums, rows, self.weight[terms] * operands)
        is_missing = np.bincount(rows, np.isnan(read), len(leaves)) > 0
        return np.where(is_missing, plain, sums >> self.operands.guard_bits)


def fix_linear(forest: Forest, operands: Operands, fraction_bits: int) -> FixedLinear | None:
    """Return the leaves in steps of `2**-fraction_bits`, or None if their products would be too wide."""
    linear, divisor, guard = forest.trees.linear, forest.reduction.divisor, operands.guard_bits
    assert linear
    column, true_weight = forest.encoding.feature_column[linear.feature], linear.weight / divisor
    shift = fraction_bits + guard - operands.fraction_bits[column]
    weight = np.rint(np.ldexp(true_weight, shift))
    constant = np.rint(np.ldexp(linear.constant / divisor, fraction_bits + guard))
    if not np.all(np.abs(constant) + np.ldexp(by_leaf(linear, np.abs(weight)), guard) < MAX_PRODUCT):
        return None
    weight_error = np.abs(np.ldexp(weight, -shift) - true_weight)
    errors = np.abs(true_weight) * operands.error[column]
    errors += weight_error * (operands.extent + operands.error)[column]
    weight, constant = weight.astype(np.int64), constant.astype(np.int64) + (1 << guard - 1)
    swing = by_leaf(linear, np.abs(weight))
    return FixedLinear(
        operands=operands,
        constant=constant,
        start=linear.start,
        column=column,
        weight=weight,
        error=by_leaf(linear, errors) + np.ldexp(0.5 + 2.0 ** -(guard + 1), -fraction_bits),
        low=(constant >> guard) - swing,
        high=(constant >> guard) + swing,
    )
