"""A forest as one C99 file: constant tables, and the few loops that walk them.

Only the steps that this forest has are written. The file calls no library, not even for `exp`.
"""

import math

import numpy as np

from quickwood.export import c_tables
from quickwood.export.c_tables import Values
from quickwood.export.folder import Export
from quickwood.export.formulas import c_function
from quickwood.export.interface import DOUBLE, Interface
from quickwood.export.text import template
from quickwood.forest import Forest, Function
from quickwood.forest.arrays import offsets_of
from quickwood.forest.link import apply_elementwise
from quickwood.forest.splits import Splits, comparison_dtype

# The links that act on a whole row, and the function of one score that each needs.
ROW_LINKS = {
    Function.SOFTMAX: Function.EXP,
    Function.SOFTMAX_ZERO: Function.EXP,
    Function.MEAN_AND_VARIANCE: Function.EXP,
    Function.CUMULATIVE_SOFTPLUS: Function.SOFTPLUS,
    Function.SORT: None,
}


def as_c(forest: Forest, name: str) -> Export:
    interface = Interface(forest, name, takes_scratch=False)
    splits = Splits(forest, comparison_dtype(forest, DOUBLE))  # A float row loses nothing by widening.
    values = c_tables.of_encoding(forest, splits.dtype) | c_tables.of_lookups(forest)
    values |= c_tables.of_splits(splits) | c_tables.of_leaves(splits) | _of_link(forest, name)

    values |= {
        "heading": interface.heading,
        "declarations": interface.declarations(),
        "hashing": interface.hashing(returns="double"),
        "needs_double": _needs_double(forest, splits),
        "markers": {it: c_tables.marker_of(forest, it, splits.dtype) for it in interface.row_dtypes},
        "functions": interface.functions,
        "signature": interface.signature,
    }
    report = {
        "functions": [function.symbol for function in interface.functions],
        "table_bytes": c_tables.table_bytes(values),
    }
    return Export({f"{name}.c": f"{template('whole.c', name, values)}\n".encode()}, report)


@np.errstate(over="ignore")
def _of_link(forest: Forest, name: str) -> Values:
    link, dtype, labels = forest.link, forest.score_dtype, forest.link.labels
    values: Values = {f"is_{function.name.lower()}": function is link.function for function in ROW_LINKS}
    values |= {"transform": "", "helper": "", "least_gap": dtype.type(link.least_gap)}
    values["has_softmax"] = link.function in (Function.SOFTMAX, Function.SOFTMAX_ZERO)
    has_plain_argument = (link.scale, link.lowest, link.highest) == (1, -math.inf, math.inf)
    if link.function not in (Function.IDENTITY, *ROW_LINKS) or not has_plain_argument:
        values["transform"] = c_function(
            f"{name}_transform",
            dtype,
            lambda on, x: apply_elementwise(on, link.function, link.argument(on, x)),
        )
    if helper := ROW_LINKS.get(link.function):
        values["helper"] = c_function(
            f"{name}_{helper.value}", dtype, lambda on, x: apply_elementwise(on, helper, x)
        )
    values["has_formula"] = values["transform"] or values["helper"]
    values |= {"has_probabilities": link.has_probabilities, "has_labels": labels is not None}
    if labels:
        values |= {
            "has_complement": forest.has_binary_scores and forest.n_outputs == 1,
            "has_binary_scores": forest.has_binary_scores,
            "decides_on_raw": labels.from_raw,
            "passes": ">=" if labels.threshold_is_inclusive else ">",
            "class_threshold": dtype.type(labels.threshold),
            "first_class": None if forest.has_binary_scores else offsets_of(np.array(labels.n_classes)),
        }
    return values


def _needs_double(forest: Forest, splits: Splits) -> bool:
    """Some small machines' `double` has 32 bits, which does for a model that is float throughout."""
    is_float = DOUBLE not in (splits.dtype, forest.score_dtype) and forest.reduction.is_sum
    return not is_float or forest.link.function is not Function.IDENTITY or bool(forest.encoding.categories)
