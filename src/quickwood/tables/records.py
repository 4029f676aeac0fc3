"""Rows made of Python values: dicts, lists, tuples and records."""

import math
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from quickwood.errors import InputError, at_row
from quickwood.forest import Rows
from quickwood.forest.arrays import Array
from quickwood.tables.arrays import read_array, with_nulls
from quickwood.tables.columns import NUMERIC_KINDS
from quickwood.tables.native.lookup import is_available
from quickwood.tables.schema import Positions, Schema

if TYPE_CHECKING:
    from quickwood.tables.native.objects import RecordPicker


class RecordReader:
    """Tries native code, then `struct`, which takes more types of number, and then each field in turn."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._n_columns = schema.n_columns
        self._pack_into: Callable[..., None] = struct.Struct(f"{schema.n_columns}d").pack_into
        self._lookups = [(column, field.codes) for column, field in schema.category_fields.items()]
        self._is_direct = not (schema.encoding.positional_categories or schema.forgotten_columns)
        self._ignored = sorted(schema.ignored_columns)
        self._pick = None if schema.names is None else self._picker(schema.names, schema.locate(schema.names))

    @cached_property
    def native(self) -> "RecordPicker | None":
        from quickwood.tables.native.objects import RecordPicker

        schema = self._schema
        if not (self._is_direct and schema.narrow_marker is None and is_available()):
            return None
        fields = schema.category_fields
        lookups = [fields[at].lookup if at in fields else None for at in range(schema.n_columns)]
        native = RecordPicker(lookups, self._ignored)
        if schema.names is not None:
            native.use_keys(schema.names)
        return native

    def read_usual(self, records: tuple[Any, ...]) -> Array | None:
        """Return a batch from dicts, or from tuples of a value for each column. None: they need Python."""
        return None if self.native is None else self.native.read(records)

    def read_dict(self, record: dict[Any, Any], row: int | None = None) -> Array:
        if self._pick is None:
            raise InputError("the model was trained without column names, so pass a list, not a dict")
        if self.native and (result := self.native.read(record)) is not None:
            return result
        try:
            values = self._pick(record)
        except KeyError:
            values = self._pick_respelled(record, row)
        return self.read_values(values, row)

    def read_values(self, values: Sequence[Any], row: int | None = None) -> Array:
        """Return a row from one value for each column, with categories by value."""
        if (marker := self._schema.narrow_marker) is not None:
            values = [math.nan if type(it) is np.float32 and it == marker else it for it in values]
        if self._is_direct:
            result, numbers = np.empty(self._n_columns), [*values]
            for column in self._ignored:
                numbers[column] = math.nan
            try:
                for column, codes in self._lookups:
                    numbers[column] = codes[numbers[column]]
                try:
                    self._pack_into(result, 0, *numbers)
                except struct.error:
                    self._pack_into(result, 0, *[math.nan if value is None else value for value in numbers])
                return result
            except (struct.error, KeyError, TypeError, OverflowError):
                pass  # Something unusual, which the fields understand or refuse by name.
        fields = self._schema.fields_for(values, lambda value: isinstance(value, str))
        return np.array([field.read_value(value, row) for field, value in zip(fields, values, strict=True)])

    def read_labelled(self, record: Any, row: int | None = None) -> Array:
        """Return a row from a pandas Series, a named tuple or a NumPy record."""
        if isinstance(record, np.void):
            labels = list(record.dtype.names or ())
            values = [record[label] for label in labels]
        elif isinstance(record, tuple):
            labels, values = list(record._fields), list(record)  # type: ignore[attr-defined]
        else:
            labels = record.index.tolist()
            # `tolist` is quicker, but widens float32.
            values = record.tolist() if self._schema.narrow_marker is None else list(record.array)
        try:
            positions = self._schema.locate(labels)
        except InputError as error:
            raise InputError(error.message if row is None else at_row(row) + ": " + error.message) from None
        return self.read_values([None if at is None else values[at] for at in positions], row)

    def read_list(self, items: Sequence[Any]) -> Array | Rows:
        """Return one row from a flat list, or a batch from a list of rows."""
        schema = self._schema
        if not items:
            return np.empty((0, self._n_columns))
        if isinstance(items[0], Mapping):
            return self._read_named(items)
        if hasattr(items[0], "__len__") and any(map(is_labelled, set(map(type, items)))):
            return self._read_named(items)
        if self._ignored:
            items = self._blanked(items)
        if schema.has_text and str in map(type, items):
            schema.require_width(len(items))
            return self.read_values(items)
        try:
            array = _objects_of(items) if _has_text(items) else np.array(items)
        except ValueError:
            raise self._ragged(items) from None
        if array.dtype.kind not in NUMERIC_KINDS or self._holds_values(items, array):
            array = with_nulls(schema, np.array(items, object))  # NumPy turns a mixed list into text.
        return read_array(schema, array)

    def _blanked(self, items: Sequence[Any]) -> Sequence[Any]:
        """Return a row or rows with NaN in the ignored columns, where NumPy could take a list for a row."""
        ignored = self._schema.ignored_columns

        def blanked(row: Any) -> Any:
            if not isinstance(row, list | tuple) or len(row) != self._n_columns:
                return row
            return [math.nan if column in ignored else value for column, value in enumerate(row)]

        read = (item for column, item in enumerate(items) if column not in ignored)
        is_batch = isinstance(next(read, items[0]), list | tuple | np.ndarray)
        return [*map(blanked, items)] if is_batch else blanked(list(items))

    def _holds_values(self, items: Sequence[Any], array: Array) -> bool:
        """Return whether a list of numbers has categories by value, its text being all missing."""
        encoding = self._schema.encoding
        if self._schema.has_hashes:  # Its integers must not become floats.
            return True
        if not self._schema.has_text or isinstance(items[0], np.ndarray):
            return False
        if array.ndim > 2 or array.shape[-1] != self._n_columns:
            return False  # It is refused either way.
        batch = np.atleast_2d(array)
        is_gap = np.isnan(batch)
        if encoding.missing_value < 0:  # Anything else might be a code.
            is_gap |= batch == encoding.missing_value
        is_empty = is_gap.all(axis=0)
        fields = self._schema.category_fields
        if lists := encoding.positional_categories:
            # Any empty column may be one of text. That matters only if some other list holds numbers.
            n_text = sum(any(isinstance(value, str) for value in known.values) for known in lists)
            return n_text < len(lists) and bool(is_empty.sum() >= n_text)
        return all(is_empty[column] for column, field in fields.items() if field.has_text)

    def _read_named(self, records: Sequence[Any]) -> Array:
        if self._pick and type(records[0]) is dict and (batch := self.read_usual(tuple(records))) is not None:
            return batch
        batch = np.empty((len(records), self._n_columns))
        for row, record in enumerate(records):
            if type(record) is dict:
                batch[row] = self.read_dict(record, row)
            elif isinstance(record, Mapping):
                batch[row] = self.read_dict(dict(record), row)
            elif is_labelled(type(record)):
                batch[row] = self.read_labelled(record, row)
            else:
                kind = type(record).__name__
                raise InputError(
                    at_row(row) + f" is a {kind}, in a list of dicts or other rows with names; "
                    "give every row in one form"
                )
        return batch

    def _pick_respelled(self, record: dict[Any, Any], row: int | None) -> Sequence[Any]:
        """Pick values whose keys are not spelled as the model stores them, such as "a b" for "a_b"."""
        keys = list(record)
        try:
            positions = self._schema.locate(keys)
        except InputError as error:
            raise InputError(error.message if row is None else at_row(row) + ": " + error.message) from None
        # The next dict most likely has the same keys.
        self._pick = pick = self._picker(keys, positions)
        if self.native:
            self.native.use_keys([None if at is None else keys[at] for at in positions])
        return pick(record)

    def _picker(self, keys: Sequence[Any], positions: Positions) -> Callable[[Any], Sequence[Any]]:
        wanted = [keys[at] for at in positions if at is not None]
        if not wanted:
            return lambda record: [None] * len(positions)
        # Any value will do for an ignored column.
        return picker([wanted[0] if at is None else keys[at] for at in positions])

    def _ragged(self, items: Sequence[Any]) -> InputError:
        for row, item in enumerate(items):
            if hasattr(item, "__len__") and len(item) != self._n_columns:
                return InputError(
                    at_row(row) + f" has {len(item)} columns; the model expects {self._n_columns}"
                )
        return InputError("the input mixes rows with single values; give each row as a list")


def _has_text(items: Sequence[Any]) -> bool:
    rows = (item for item in items if isinstance(item, list | tuple))
    return str in map(type, chain.from_iterable(rows) if isinstance(items[0], list | tuple) else items)


def _objects_of(items: Sequence[Any]) -> Array:
    """Left to itself, NumPy would first give every cell room for the longest text."""
    array = np.array(items, object)
    if array.ndim == 1 and any(isinstance(item, list | tuple | np.ndarray) for item in items):
        raise ValueError
    return array


def is_labelled(kind: type) -> bool:
    """Return whether rows of this type name their values, as `read_labelled` needs."""
    if issubclass(kind, tuple):
        return hasattr(kind, "_fields")
    return issubclass(kind, (np.void, getattr(sys.modules.get("pandas"), "Series", np.void)))


def picker(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """Return a function that takes these keys' values from a dict or a tuple."""
    return itemgetter(*keys) if len(keys) > 1 else lambda record: (record[keys[0]],)
