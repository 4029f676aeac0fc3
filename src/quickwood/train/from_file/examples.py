"""From a file to what an estimator is given: which column is the target, and how each is to be taken."""

import reprlib
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from quickwood.errors import InputError, OptionError, at_row, option
from quickwood.forest.arrays import Array
from quickwood.tables.files import CsvOptions, WholeTable, read_whole
from quickwood.tables.files.batch import placing_errors
from quickwood.tables.files.csv_cells import CellReader, without_nan
from quickwood.tables.files.csv_whole import fields_named
from quickwood.tables.files.matching import INDEX_NAMES, find_column
from quickwood.tables.schema import loose_name
from quickwood.train.from_file.spellings import with_one_spelling

MOST_CODED_CLASSES = 20  # A target with more whole numbers than this is a quantity.
MOST_CLASSES = 2**12  # Leaves and the confusion matrix grow with them.
OTHER_TARGET = "name another with " + option("target")
FEW_VALUES = 10  # Text with no more values than this is nominal, however few the rows.
DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|(\d\d?[ -][a-z]{3,9}[ -]|[a-z]{3,9} \d\d?, )\d{4})([T ]\d\d?:\d\d.*)?$"
)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the user said about columns, by name."""

    target: str | None
    drop: Sequence[str]
    nominal: Sequence[str]
    numeric: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Examples:
    """The rows that have a label."""

    features: Any  # An Arrow table.
    nominal: list[str]  # The columns that the user wants as categories.
    target: str
    classes: Array | None  # Ascending; None for regression.
    y: Array  # Positions among the classes, or quantities.
    weights: Array | None
    places: Array
    unit: str
    n_unlabelled: int

    @property
    def targets(self) -> Array:
        return self.y if self.classes is None else self.classes[self.y]

    def only(self, rows: Array) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        features = self.features.filter(rows)
        return replace(self, features=features, y=self.y[rows], weights=weights, places=self.places[rows])

    def placing_errors(self) -> AbstractContextManager[None]:
        return placing_errors(self.places, self.unit)


def read_examples(path: Path, csv: CsvOptions, roles: Roles, *, classifies: bool | None) -> Examples:
    whole = read_whole(path, csv, partial(_choose, roles))
    csv.require_used_by(whole.kind)
    for note in whole.notes:
        warnings.warn(note, stacklevel=1)
    if not whole.table.num_rows:
        raise InputError("the file has no rows to learn from; add some")
    names = whole.table.column_names
    nominal = {find_column(names, name, "take as nominal") for name in roles.nominal}
    numeric = {find_column(names, name, "take as numeric") for name in roles.numeric}
    if both := nominal & numeric:
        raise OptionError(
            f"column {names[both.pop()]!r} cannot be both " + option("nominal") + " and " + option("numeric")
        )
    last = len(names) - 1
    if whole.kind == "Parquet" and numeric - {last}:
        # The model would then refuse the file that it came from.
        raise OptionError(
            option("numeric") + " is for CSV and ARFF; change the column's type in the Parquet file"
        )
    verbatim = set(nominal)
    nominal |= _pandas_categories(whole.table.schema) - numeric
    if types.is_dictionary(whole.table.field(last).type) and last not in numeric:
        nominal.add(last)
    if classifies is not None:
        (nominal if classifies else numeric).add(last)
    with placing_errors(whole.places, whole.unit):
        columns = [_column(whole, at, at in nominal, at in numeric) for at in range(len(names))]
        for at, cells in enumerate(columns):
            is_declared = whole.kind == "ARFF" and types.is_dictionary(whole.table.field(at).type)
            if not is_declared:
                columns[at] = with_one_spelling(cells, names[at], keeps_apart=at in verbatim)
    labels = columns.pop()
    n_unlabelled, usable = labels.null_count, _usable_rows(whole, labels, names[last])
    features = pa.table(columns, names[:last])
    if not usable.all():
        features, labels = features.filter(usable), labels.filter(usable)
    with placing_errors(whole.places[usable], whole.unit):
        classes, y = _targets(labels, names[last], last in nominal, classifies is False)
    return Examples(
        features=features,
        nominal=[names[at] for at in sorted(nominal - {last})],
        target=names[last],
        classes=classes,
        y=y,
        weights=None if whole.weights is None else whole.weights[usable],
        places=whole.places[usable],
        unit=whole.unit,
        n_unlabelled=n_unlabelled,
    )


def _choose(roles: Roles, names: list[str], index: Sequence[object]) -> list[int]:
    """Return the positions of the features, and then the target's."""
    left_out = {
        at
        for name in roles.drop
        for at in [at for at, it in enumerate(names) if it == name] or [find_column(names, name, "drop")]
    }
    target = None if roles.target is None else find_column(names, roles.target, "predict")
    if target in left_out:
        raise OptionError(f"column {roles.target!r} is the target, so it cannot be dropped; " + OTHER_TARGET)
    for at, name in enumerate(names):
        is_index = loose_name(name) in INDEX_NAMES or name in index
        if is_index and at != target and at not in left_out:
            warnings.warn(
                f"column {at + 1}, {name!r}, is unnamed or an index, so it is left out", stacklevel=1
            )
            left_out.add(at)
    chosen = [at for at in range(len(names)) if at not in left_out and at != target]
    chosen += [] if target is None else [target]
    if len(chosen) < 2:
        found = reprlib.repr([names[at] for at in chosen])
        raise InputError(f"training needs a target and at least one other column, and there is only {found}")
    if repeated := [name for name, count in Counter(names[at] for at in chosen).items() if count > 1]:
        raise InputError(
            f"the file has several columns named {repeated[0]!r}; rename or " + option("drop") + " them"
        )
    return chosen


def _pandas_categories(schema: Any) -> set[int]:
    """Parquet stores a category column of numbers as plain numbers. Only pandas' note tells them apart."""
    noted = (schema.pandas_metadata or {}).get("columns", [])
    names = {column.get("field_name") for column in noted if column.get("pandas_type") == "categorical"}
    return {at for at, name in enumerate(schema.names) if name in names}


def _column(whole: WholeTable, at: int, is_nominal: bool, is_numeric: bool) -> Any:
    """Return a column as numbers, booleans or text, or refuse one that would mislead the trees."""
    cells, name = whole.table.column(at), whole.table.field(at).name
    is_target = at == whole.table.num_columns - 1
    drop = OTHER_TARGET if is_target else "pass " + option("drop", name)
    is_declared = types.is_dictionary(cells.type)
    kind = cells.type.value_type if is_declared else cells.type
    if types.is_temporal(kind):
        raise InputError(f"column {name!r} holds dates or times; " + drop + ", or turn them into numbers")
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    is_whole = types.is_integer(kind) or types.is_boolean(kind)
    if not (is_text or is_whole or types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind)):
        raise InputError(f"column {name!r} holds {kind}, which is neither numbers nor text; " + drop)
    if is_declared and not (is_target or is_numeric):
        return cells
    if not is_text:
        return (
            cells.cast(kind)
            if is_whole
            else without_nan(cells.cast(kind if types.is_float32(kind) else "f8"))
        )
    text = cells.cast(pa.large_string())
    if is_numeric:
        if at in whole.doubts:
            raise InputError(whole.doubts[at])
        return without_nan(CellReader().read(fields_named([name])[0], text.cast(pa.string())))
    if not (is_nominal or is_declared):
        _require_categories(text, name, whole.doubts.get(at), drop)
    return text


def _require_categories(text: Any, name: str, doubt: str | None, drop: str) -> None:
    ways = drop + ", or " + option("nominal", name) + " to take each value as a category"
    if doubt:
        raise InputError(doubt + "; correct the file, " + ways)
    values = pc.unique(text).drop_null()
    if not len(values):
        return
    example = reprlib.repr(values[0].as_py())
    if pc.all(pc.match_substring_regex(values, DATE)).as_py():
        raise InputError(f"column {name!r} holds dates, such as {example}; " + ways)
    are_digits = pc.all(pc.utf8_is_decimal(values)).as_py()
    n_filled = len(text) - text.null_count
    if len(values) > max(FEW_VALUES, n_filled / 2):
        counts = f"{len(values):,} different values in {n_filled:,} rows"
        ways += "; see also " + option("numeric") if are_digits else ""
        raise InputError(
            f"column {name!r} holds free text or identifiers, such as {example}: {counts}; " + ways
        )
    if are_digits and len(values) > FEW_VALUES:
        cause = f"column {name!r} has digits as text, such as {example}, so it is nominal"
        warnings.warn(f"{cause}; see " + option("numeric"), stacklevel=1)


def _usable_rows(whole: WholeTable, labels: Any, name: str) -> Array:
    is_labelled: Array = labels.is_valid().to_numpy(zero_copy_only=False)
    if not is_labelled.any():
        raise InputError(f"column {name!r} has no label in any row; " + OTHER_TARGET)
    usable = is_labelled if whole.weights is None else is_labelled & (whole.weights > 0)
    if not usable.any():
        raise InputError("every row with a label has a weight of 0; give some a larger one")
    for rows, reason in (~is_labelled, f"no label in column {name!r}"), (is_labelled & ~usable, "weight 0"):
        if rows.any():
            first = f"{whole.unit} {whole.places[rows.argmax()]}"
            warnings.warn(f"rows left out, with {reason}: {rows.sum():,}, the first at {first}", stacklevel=1)
    return usable


def _targets(labels: Any, name: str, is_nominal: bool, regresses: bool) -> tuple[Array | None, Array]:
    """Return the classes and each row's position among them, or else None and the quantities."""
    distinct = pc.unique(labels).sort()
    classes = distinct.to_numpy(zero_copy_only=False)
    if classes.dtype.kind in "iuf" or regresses:
        y = labels.to_numpy().astype(np.float64)
        if not (finite := np.isfinite(y)).all():
            raise InputError(
                at_row(finite.argmin())
                + f", column {name!r} holds infinity; correct it, or leave the cell empty"
            )
        are_whole = classes.dtype.kind != "f" or bool(np.all((y == np.floor(y)) & (np.abs(y) <= 2**53)))
        are_codes = are_whole and len(classes) <= min(MOST_CODED_CLASSES, max(len(y) / 2, 2))
        if regresses or not (is_nominal or are_codes):
            return None, y
        if classes.dtype.kind == "f":  # scikit-learn takes no fraction as a class.
            classes = classes.astype(np.int64 if are_whole else str)
    if len(classes) == 1:
        raise InputError(
            f"column {name!r} has only one class, {classes.tolist()[0]!r}, so there is nothing to learn; "
            + OTHER_TARGET
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"column {name!r} has {len(classes):,} classes; the limit is {MOST_CLASSES:,}. "
            "Merge the rare ones, or " + OTHER_TARGET
        )
    # As text, 10.5 comes before 9.5.
    classes, positions = np.unique(classes, return_inverse=True)
    return classes, positions[pc.index_in(labels, distinct).to_numpy()]
