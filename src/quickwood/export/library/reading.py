"""How a library reads its input, as the members of `internals` in `runtime/runtime.h`.

The tables are read off the very `Schema` that reads Python's input, so a category gets the same code in both.
"""

import math
import reprlib
from collections import defaultdict

import numpy as np

from quickwood.errors import CATEGORY_LISTS, InputError, ModelError
from quickwood.export.interface import FLOAT, Interface
from quickwood.export.library.literals import array_of, code_of, double_of, struct_of, table_of, utf8_of
from quickwood.export.text import quoted
from quickwood.forest import Composite, Forest
from quickwood.forest.category_numbers import array_refusal, forgotten_columns
from quickwood.forest.composite_probes import accepted_row
from quickwood.tables.fields import CategoryField, Field, IgnoredField
from quickwood.tables.hashed import HashedField
from quickwood.tables.schema import Schema

# Arrow's letter for each type that can change the precision of a pipeline's steps.
ARROW_TYPES = {"f": "f4", "c": "i1", "C": "u1", "s": "i2", "S": "u2", "b": "?", "I": "u4", "L": "u8"}


def require_readable(model: Forest | Composite) -> None:
    """Refuse a model whose records a library could not read."""
    encoding = model.encoding
    if any("\0" in name for name in encoding.names or ()):
        raise ModelError(
            "a column's name holds a zero byte, which ends a name in C; rename it, and train again"
        )
    if lists := encoding.positional_categories:
        cause = "the model does not say which columns its lists of categories belong to"
        split = (
            [encoding.describe_column(it) for it in model.columns_in_sets]
            if isinstance(model, Forest)
            else []
        )
        cause += f" (it has {len(lists)}, and splits {', '.join(split) or 'no column'} by category)"
    elif forgotten := forgotten_columns(model):
        cause = f"the model did not keep the categories of {encoding.describe_column(forgotten[0])}"
    else:
        return
    raise ModelError(
        f"{cause}, so an export could not look them up. Give them by compiling with " + CATEGORY_LISTS
    )


def fields_of(schema: Schema) -> list[str]:
    """Return a `field` for each column."""
    narrow, valued = _narrow_formats(schema), set(schema.valued_columns)
    return [_field(field, column in valued, narrow[column]) for column, field in enumerate(schema.fields)]


def reading_members(model: Forest | Composite, schema: Schema, interface: Interface) -> dict[str, object]:
    encoding, names = model.encoding, schema.names or []
    refusals = {
        "no_arrays": array_refusal(model),
        "no_floats": interface.why_no_floats and f"{interface.why_no_floats}; pass doubles",
    }
    return {key: quoted(why) for key, why in refusals.items() if why} | {
        "positions": table_of({name: at for at, name in reversed(list(enumerate(names)))}),
        "longest_name": max((len(utf8_of(name)) for name in names), default=0),
        "spaces_are_underscores": encoding.spaces_are_underscores,
        "lists_are_arrays": not schema.has_text,
        "arrays_hold_values": bool(schema.valued_columns),
        "rounds_integers": schema.dtype == FLOAT,
        "float_marker": double_of(math.nan if schema.narrow_marker is None else schema.narrow_marker),
        "accepted_row": array_of("double", map(double_of, accepted_row(model))),
    }


def _narrow_formats(schema: Schema) -> dict[int, set[str]]:
    """The library has the steps' answers for float64, and refuses a type that could call for others."""
    model, refused = schema.forest, defaultdict[int, set[str]](set)
    for letter, dtype in ARROW_TYPES.items():
        given = [np.dtype(dtype)] * schema.n_columns
        for precision in model.precisions if isinstance(model, Composite) else ():
            if (own := precision.dtype_for(given)) is None or own == FLOAT:
                for column in precision.named_columns():
                    refused[column].add(letter)
    return refused


def _field(field: Field, is_valued: bool, narrow_formats: set[str]) -> str:
    members: dict[str, object] = {}
    way = "IGNORED" if isinstance(field, IgnoredField) else "AS_NUMBER"
    if isinstance(field, HashedField):
        way = "AS_HASH" if field.categories.unseen == "hash" else "BY_HASH"
        members = {
            "codes": table_of({hashed: code for code, hashed in enumerate(field.categories.values)}),
            "objection": quoted(
                "and CatBoost takes only text and integers as categories, and none is missing"
            ),
        }
    elif isinstance(field, CategoryField):
        way, examples = "BY_VALUE", reprlib.repr([*field.categories.real_values])
        keys = [*field.categories.values, *(it for it in field.missing_values if not math.isnan(it))]
        members = {
            "codes": table_of({key: field.translate(key) for key in keys}),
            "missing": code_of(field.null_code),
            "unseen_text": code_of(field.code_of_unseen(is_text=True)),
            "unseen_number": code_of(field.code_of_unseen(is_text=False)),
            "objection": quoted(f"which is not among its categories: {examples}"),
        }
    members |= {
        "in_records": way,
        "in_arrays": "AS_NUMBER" if isinstance(field, CategoryField) and not is_valued else way,
        "takes_dictionaries": _takes_dictionaries(field),
        "narrow_formats": quoted("".join(sorted(narrow_formats))),
    }
    return struct_of(members)


def _takes_dictionaries(field: Field) -> bool:
    try:
        return not field.takes_codes(None)
    except InputError:
        return False
