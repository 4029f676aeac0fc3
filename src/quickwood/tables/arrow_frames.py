"""Arrow tables, and the Arrow columns inside other frames."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from quickwood.forest import Rows
from quickwood.forest.arrays import FLOAT32, Array
from quickwood.tables.columns import IGNORED, SMALL, Column, Converted, block_of, join, narrowed, with_gaps
from quickwood.tables.fields import Dictionary, Field
from quickwood.tables.native.arrow import ArrowReader, Source, source_of
from quickwood.tables.native.lookup import is_available
from quickwood.tables.schema import Schema

FEW = 32  # Up to this many cells are quicker to read as Python values than through Arrow's kernels.
STREAM_ROWS, MOST_STREAM_CELLS = range(256, 2049), 2**21  # DuckDB hands over 2,048 rows at a time.
NUMPY_DTYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "bBhHiIqQefd")}


class TableReader:
    """Reads a `Table` or a `RecordBatch`.

    A small one with categories takes a single native call. So does a short batch of a stream, even of plain
    numbers, since PyArrow's objects for its columns would cost as much as the trees.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        encoding = schema.encoding
        self._is_native = bool(schema.category_fields) and not encoding.positional_categories
        self._reads_streams = self._is_native or not schema.has_categories
        self._last: tuple[Any, ArrowReader | None] | None = None  # With the Arrow schema that it reads.

    def read(self, table: Any) -> Array | Rows:
        schema, n_rows = self._schema, table.num_rows
        n_cells = n_rows * schema.n_columns
        is_short = (
            n_rows in STREAM_ROWS and n_cells <= MOST_STREAM_CELLS and isinstance(table, pa.RecordBatch)
        )
        if (self._is_native and n_cells <= SMALL) or (is_short and self._reads_streams):
            given, last = table.schema, self._last
            if last is None or not given.equals(last[0]):
                last = self._last = given, self._reader_for(given)
            batches = table.to_batches() if isinstance(table, pa.Table) else [table]
            if last[1] and len(batches) == 1 and (block := last[1].read(batches[0])) is not None:
                return narrowed(block.T, schema.dtype)
        return join(schema, _columns_of(schema, table), n_rows)

    def _reader_for(self, given: Any) -> ArrowReader | None:
        if self._schema.narrow_marker is not None:  # The native reader widens float32 as it goes.
            return None
        located = zip(self._schema.locate(given.names), self._schema.fields, strict=True)
        return _native_reader(
            [
                Source() if at is None else source_of(given.field(at).type, field.lookup, at)
                for at, field in located
            ]
        )


def _native_reader(sources: list[Source | None]) -> ArrowReader | None:
    readable = [source for source in sources if source]
    return ArrowReader(readable) if len(readable) == len(sources) and is_available() else None


def stand_in(kind: Any, n_rows: int) -> Any:
    """Return a column in place of an unread one of this Arrow type, or with None, of an absent one.

    A pipeline's steps compute in the same precision as they would with the column itself.
    """
    if kind is None or types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        return pa.array(np.ones(n_rows, bool if kind is None else kind.to_pandas_dtype()))
    return pa.nulls(n_rows)


def matrix_of(schema: Schema, table: Any) -> Array:
    """Return every column of a table at once, with categories as codes."""
    return block_of(schema, _columns_of(schema, table), slice(0, table.num_rows), schema.dtype)


def _columns_of(schema: Schema, table: Any) -> list[Column]:
    parts = [None if at is None else table.column(at) for at in schema.locate(table.schema.names)]
    fields = schema.fields_for(parts, lambda cells: types.is_dictionary(cells.type) or is_text(cells.type))
    return [
        IGNORED if cells is None else arrow_column(cells, field, schema.dtype)
        for cells, field in zip(parts, fields, strict=True)
    ]


def arrow_column(cells: Any, field: Field, dtype: np.dtype[Any]) -> Column:
    """Return a column for an `Array` or a `ChunkedArray`."""
    if isinstance(cells, pa.ChunkedArray) and cells.num_chunks == 1:
        cells = cells.chunk(0)
    kind = cells.type
    is_plain = field.is_numeric and (types.is_floating(kind) or types.is_integer(kind))
    if is_plain and isinstance(cells, pa.Array) and not cells.null_count:
        return _view_of(cells)
    if types.is_dictionary(kind):
        field.takes_codes(None)  # Each chunk may number its values differently.
    return sliced_column(
        lambda span: cells.slice(span.start, span.stop - span.start), field, dtype, may_refuse=not is_plain
    )


def _view_of(numbers: Any) -> Array:
    """As `to_numpy`, which imports pandas if that is installed."""
    dtype = NUMPY_DTYPES[numbers.type.id]
    return np.frombuffer(numbers.buffers()[1] or b"", dtype, len(numbers), numbers.offset * dtype.itemsize)


def sliced_column(
    take: Callable[[slice], Any], field: Field, dtype: np.dtype[Any], *, may_refuse: bool = True
) -> Column:
    """Return a column whose slices come as Arrow arrays."""

    def read(span: slice) -> Array:
        cells, first_row = take(span), span.start
        if isinstance(cells, pa.Array):
            return _read_chunk(cells, field, dtype, first_row)
        parts = []
        for chunk in cells.chunks:
            parts.append(_read_chunk(chunk, field, dtype, first_row))
            first_row += len(chunk)
        own = FLOAT32 if all(part.dtype == FLOAT32 for part in parts) else dtype
        return parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=own, casting="unsafe")

    return Converted(read, may_refuse)


def _read_chunk(cells: Any, field: Field, dtype: np.dtype[Any], first_row: int) -> Array:
    kind = cells.type
    if not field.is_numeric:
        if (last := field.last_arrow_reader) is None or last[0] != kind:
            last = field.last_arrow_reader = kind, _native_reader([source_of(kind, field.lookup)])
        if last[1] and (block := last[1].read(cells)) is not None:
            codes: Array = block[0]
            return codes
    if types.is_decimal(kind) and field.is_numeric:  # Arrow's direct cast can miss the nearest float.
        return _read_chunk(cells.cast(pa.string()).cast(pa.float64()), field, dtype, first_row)
    if types.is_decimal(kind) and not kind.scale:  # As floats, two large whole numbers could be one category.
        return field.read_objects([None if it is None else int(it) for it in cells.to_pylist()], first_row)
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        if not cells.null_count or (types.is_floating(kind) and math.isnan(field.null_code)):
            return field.read_numbers(cells.to_numpy(zero_copy_only=False), first_row)
        if field.is_numeric:
            filled = cells.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
            return with_gaps(filled, cells.is_null().to_numpy(zero_copy_only=False), dtype)
    elif not (types.is_dictionary(kind) or is_text(kind)):
        return field.read_objects(cells.to_pylist(), first_row)
    if len(cells) <= FEW:
        return field.read_objects(cells.to_pylist(), first_row)
    if types.is_dictionary(kind) and len(cells.dictionary) > len(cells):
        return field.read_objects(cells.to_pylist(), first_row)
    if types.is_float16(kind):  # Arrow cannot encode these.
        cells = cells.cast(pa.float32())
    if types.is_string_view(kind):
        try:
            cells = cells.cast(pa.large_string())
        except pa.ArrowNotImplementedError:  # As in PyArrow 16.
            return field.read_objects(cells.to_pylist(), first_row)
    encoded = cells.dictionary_encode()
    indices = encoded.indices
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(-1)
    return Dictionary(field, encoded.dictionary.to_pylist()).read(indices.to_numpy(), first_row)


def is_text(kind: Any) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))
