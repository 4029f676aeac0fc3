"""`quickwood.read_table`. It is apart from `files` so that importing quickwood does not import PyArrow."""

import os
import warnings
from pathlib import Path
from typing import Any

WEIGHT_COLUMN = "{weight}"


def read_table(
    path: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a CSV, ARFF or Parquet file, whatever its name, as a `pyarrow.Table`. Text may be gzipped.

    An empty row between a CSV file's records becomes a row of nulls.
    If an ARFF file gives its rows weights, they follow in a last column named "{weight}".

    Args:
        path: The file; "-" is standard input.
        delimiter: What separates a CSV file's cells. None: a comma, semicolon, tab or bar, as the file shows.
        decimal: Its decimal mark, "." or ",". None: as the file shows.
        header: Whether it has a header. None: as the file shows.
        encoding: The text encoding of a CSV or ARFF file.
    """
    from quickwood.tables.files import CsvOptions, read_whole, with_empty_rows

    options = CsvOptions(delimiter=delimiter, decimal=decimal, header=header, encoding=encoding)
    whole = read_whole(Path(path), options)
    for message in (
        *whole.notes,
        *(doubt + "; the column is read as text" for doubt in whole.doubts.values()),
    ):
        warnings.warn(message, stacklevel=2)
    table = with_empty_rows(whole.table, whole.n_empty_before)
    return table if whole.weights is None else table.append_column(WEIGHT_COLUMN, [whole.weights])
