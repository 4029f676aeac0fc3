"""What a command checks before it writes, so that it refuses before the work and destroys nothing."""

import csv
import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from typer import Context

from quickwood.errors import OptionError
from quickwood.forest import qwf
from quickwood.model.saving import is_saved
from quickwood.system.files import check_replaceable, holds_data, not_replaced

INPUTS = ("model_path", "data", "background", "categories")  # The parameters that name files to read.
# A table from `predict` or `explain` has a column of the first kind, and ends in one of the second.
FIRST_RESULT = re.compile("prediction(_0)?|base_value.*")
LAST_RESULT = re.compile("prediction(_[0-9]+)?|score|(proba|shap)_.*", re.DOTALL)
HEADER_BYTES = 2**26


def check_model_output(output: Path, context: Context) -> None:
    """A .qwf file may be written over itself, with other options."""
    rewritten = "model_path" if holds_data(output) and is_saved(output) else None
    check_file_output(output, context, ".qwf", qwf.MAGIC, rewritten)


def check_file_output(
    output: Path, context: Context, suffix: str, start: bytes | None = None, rewritten: str | None = None
) -> None:
    """Files of the output's kind have a name that ends in `suffix`, or else begin with `start`."""
    if output.is_dir() or not output.parent.is_dir() or str(output) == "-":
        raise OptionError(f"cannot save to {output}: name a file in a folder that exists")
    _check_not_input(output, context, rewritten)
    check_replaceable(output, suffix, start)


def check_table_output(output: Path, context: Context) -> None:
    """Let results replace earlier results, unless a column has been added to those."""
    _check_not_input(output, context)
    if holds_data(output):
        names = _column_names(output)
        if not (any(map(FIRST_RESULT.fullmatch, names)) and LAST_RESULT.fullmatch(names[-1])):
            raise not_replaced(output, "a table of results")


def _check_not_input(output: Path, context: Context, rewritten: str | None = None) -> None:
    if not output.is_file():
        return
    inputs = [Path(given) for name in INPUTS if name != rewritten and (given := context.params.get(name))]
    if any(os.path.samestat(output.stat(), given) for given in _files_of(inputs)):
        raise OptionError(f"{output} is an input of this command; write to another file")


def _files_of(inputs: list[Path]) -> Iterator[os.stat_result]:
    """An input that cannot be opened is reported when it is read."""
    for path in inputs:
        with suppress(OSError):
            yield os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()


def _column_names(path: Path) -> list[str]:
    """Return none unless the file is Parquet, or CSV as the commands write it."""
    import pyarrow as pa
    import pyarrow.parquet

    from quickwood.tables.files.reading import GZIP_MAGIC, PARQUET_MAGIC

    try:
        with path.open("rb") as file:
            magic = file.peek(4)
            if magic.startswith(PARQUET_MAGIC):
                return list(pyarrow.parquet.read_schema(file).names)
            lines = gzip.GzipFile(fileobj=file) if magic.startswith(GZIP_MAGIC) else file
            return next(csv.reader([lines.readline(HEADER_BYTES).decode()]))
    except (EOFError, UnicodeDecodeError, csv.Error, zlib.error, gzip.BadGzipFile, pa.ArrowException):
        return []
