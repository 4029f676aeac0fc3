"""Writing Arrow tables as CSV or Parquet, a batch at a time."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from quickwood.errors import OptionError

ROW_GROUP_BYTES = 2**23


@dataclass(frozen=True)
class TableWriter:
    """Call it with each table in turn. Or `encode` the tables on any threads, and `append` them in order."""

    encode: Callable[[Any], Any]
    append: Callable[[Any], None]

    def __call__(self, table: Any) -> None:
        self.append(self.encode(table))


def check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(
            f"the output would have two columns named {repeated[0]!r}; "
            "rename one in the input, or do not keep it"
        )


@contextmanager
def table_writer(file: IO[bytes], name: Path | None) -> Iterator[TableWriter]:
    """Yield a writer of tables to `file`, in the format that `name` ends with."""
    suffix = "" if name is None else name.suffix.lower()
    with ExitStack() as stack:
        if suffix in (".parquet", ".pq"):
            yield stack.enter_context(_parquet_writer(file))
        elif suffix == ".gz":
            yield _csv_writer(stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        else:
            yield _csv_writer(file)


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[TableWriter]:
    writer: Any = None
    waiting: list[Any] = []  # Batches are small, and each row group adds to a footer that stays in memory.

    def write(table: Any) -> None:
        nonlocal writer
        writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(file, table.schema))
        waiting.append(table)
        if sum(part.nbytes for part in waiting) >= ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    with ExitStack() as stack:
        yield TableWriter(lambda table: table, write)
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _csv_writer(file: Any) -> TableWriter:
    from quickwood.tables.files.csv_text import header_of, lines_of

    needs_header = True

    def append(encoded: tuple[list[str], list[Any]]) -> None:
        nonlocal needs_header
        names, lines = encoded
        file.writelines([header_of(names), *lines] if needs_header else lines)
        needs_header = False

    return TableWriter(lambda table: (table.column_names, lines_of(table)), append)
