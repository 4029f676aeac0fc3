"""What people read: messages and progress on standard error, reports on standard output."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

# The library's messages name its keyword arguments, which are options here.
OPTIONS = {
    name: name.replace("_", "-")
    for name in ("rounds", "engine", "device", "threads", "background", "memory_limit")
}
OPTIONS["output"] = "for"
KEYWORD = re.compile(
    rf"(?<![\w'\"])(?:(?:compile it with )?trust_pickle=True|({'|'.join(OPTIONS)})=(?:'(\w+)'|(\d+))?)"
)
MOST_VALUES = 8
UNLIMITED_WIDTH = 1000  # For a file or a pipe, where wrapped lines only hinder grep.


def say(kind: str, message: str) -> None:
    """Print an error or a warning as one line."""
    message = KEYWORD.sub(_as_option, " ".join(message.strip().splitlines()))
    label = (f"{kind}:", "bold red" if kind == "error" else "yellow")
    Console(stderr=True).print(Text.assemble(label, " ", printable(message)), soft_wrap=True)


def _as_option(found: re.Match[str]) -> str:
    if found[1]:
        return f"--{OPTIONS[found[1]]} {found[2] or found[3] or ''}".strip()
    return "pass --trust-pickle" if found[0].startswith("compile") else "--trust-pickle"


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a model or a file cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def abridged(values: list[Any]) -> str:
    rest = f" and {len(values) - MOST_VALUES:,} more" if len(values) > MOST_VALUES else ""
    return ", ".join(map(str, values[:MOST_VALUES])) + rest


def show_json(report: Any) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def show(*parts: str | Table, wrap: bool = True) -> None:
    """Print lines and tables. No text is read as markup."""
    console = Console(width=None if wrap and sys.stdout.isatty() else UNLIMITED_WIDTH)
    with console.capture() as captured:
        for part in parts:
            console.print(
                Text(printable(part)) if isinstance(part, str) else part, soft_wrap=isinstance(part, str)
            )
    text = "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
    sys.stdout.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def table_of(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], *, numeric: Sequence[int] = ()
) -> Table:
    """Return a borderless table, with the columns in `numeric` aligned to the right."""
    cells = [[Text(printable(str(cell))) for cell in row] for row in rows]
    table = Table(box=None, pad_edge=False, show_header=header is not None)
    for at, title in enumerate(header or [""] * len(cells[0])):
        table.add_column(Text(title), justify="right" if at in numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    return table


@contextmanager
def progress_bar(verb: str, unit: str = "rows") -> Iterator[Callable[[int, float | None], None]]:
    """Yield a function that takes the units done and, if known, their share. Only a terminal shows it."""
    console = Console(stderr=True)
    columns = (
        TextColumn(verb),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[n_done]:,} " + unit),
    )
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(verb, total=None, n_done=0)
        yield lambda n_done, share: progress.update(
            task, completed=share, total=None if share is None else 1, n_done=n_done
        )


def duration(seconds: float) -> str:
    unit, size = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1]
    )
    return f"{seconds / (size or 1e-9):,.1f} {unit}"
