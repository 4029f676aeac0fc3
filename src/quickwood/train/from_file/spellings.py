"""Keeping training from making two categories, or two classes, of one that is spelled in two ways."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.errors import InputError, at_row, option
from quickwood.tables.files.spelling import loose_form, plain_form


def with_one_spelling(cells: Any, name: str, *, keeps_apart: bool) -> Any:
    """Give values that look the same their commonest spelling.

    Those that differ in case or by leading zeros may be two, as "Aa" and "AA" are, so the user must say.
    """
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return cells
    text = cells.cast(pa.large_string())
    counts = pc.value_counts(text.drop_null())
    values = counts.field("values").take(pc.array_sort_indices(counts.field("counts"), "descending"))
    usual: dict[str, str] = {}
    respelled = [usual.setdefault(plain_form(value), value) for value in values.to_pylist()]
    alike: dict[str, str] = {}
    for value in () if keeps_apart else usual.values():
        if (other := alike.setdefault(loose_form(value), value)) != value:
            row = pc.index(text, value).as_py()
            raise InputError(
                at_row(row) + f", column {name!r} holds {value!r}, and elsewhere {other!r}; "
                "spell them alike if they are one, or pass " + option("nominal", name) + " if they are two"
            )
    if len(usual) == len(respelled):
        return cells
    return pa.array(respelled, text.type).take(pc.index_in(text, values))
