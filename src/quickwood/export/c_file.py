"""A forest as one C99 file: constant tables, and the few loops that walk them.

Only the steps that this forest has are written. The file calls no library, not even for `exp`.
"""

from quickwood.export import c_tables
from quickwood.export.c_steps import OutputFunctions
from quickwood.export.folder import Export
from quickwood.export.interface import DOUBLE, Interface
from quickwood.export.text import template
from quickwood.forest import Forest, Function
from quickwood.forest.splits import Splits, comparison_dtype


def as_c(forest: Forest, name: str) -> Export:
    interface = Interface(forest, name, takes_scratch=False)
    splits = Splits(forest, comparison_dtype(forest, DOUBLE))  # A float row loses nothing by widening.
    values = c_tables.of_encoding(forest, splits.dtype) | c_tables.of_lookups(forest)
    values |= c_tables.of_splits(splits) | c_tables.of_leaves(splits)
    printed = OutputFunctions(interface)
    values |= {key: table for step in printed.steps for key, table in step.tables.items()}
    values |= {
        "heading": interface.heading,
        "declarations": interface.declarations(),
        "hashing": interface.hashing(returns="double"),
        "needs_double": _needs_double(forest, splits),
        "markers": {it: c_tables.marker_of(forest, it, splits.dtype) for it in interface.row_dtypes},
        "steps": printed.steps,
        "outputs": printed.outputs,
        "functions": interface.functions,
        "signature": interface.signature,
    }
    report = {
        "functions": [function.symbol for function in interface.functions],
        "table_bytes": c_tables.table_bytes(values),
    }
    return Export({f"{name}.c": f"{template('whole.c', name, values)}\n".encode()}, report)


def _needs_double(forest: Forest, splits: Splits) -> bool:
    """Some small machines' `double` has 32 bits, which does for a model that is float throughout."""
    is_float = DOUBLE not in (splits.dtype, forest.score_dtype) and forest.reduction.is_sum
    return not is_float or forest.link.function is not Function.IDENTITY or bool(forest.encoding.categories)
