"""`quickwood.read_table`. It is apart from `files` so that importing quickwood does not import PyArrow."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

from quickwood.errors import InputError, OptionError

WEIGHT_COLUMN = "{weight}"
# The readers' messages name the commands' options, which are keyword arguments here.
OPTION = re.compile(r"(?<![\w'\"-])--(?:(delimiter|decimal|encoding)( (?='))?|(no-)?header)")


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

    try:
        options = CsvOptions(delimiter=delimiter, decimal=decimal, header=header, encoding=encoding)
        whole = read_whole(Path(path), options)
    except (InputError, OptionError) as error:
        raise type(error)(_with_keywords(str(error))) from None
    for message in (
        *whole.notes,
        *(f"{doubt}; the column is read as text" for doubt in whole.doubts.values()),
    ):
        warnings.warn(_with_keywords(message), stacklevel=2)
    table = with_empty_rows(whole.table, whole.n_empty_before)
    return table if whole.weights is None else table.append_column(WEIGHT_COLUMN, [whole.weights])


def _with_keywords(message: str) -> str:
    return OPTION.sub(lambda found: f"{found[1]}=" if found[1] else f"header={not found[3]}", message)
