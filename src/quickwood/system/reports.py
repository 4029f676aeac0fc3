"""Results for people: lines and tables, which print as text and show in a notebook as HTML."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import rich.table

MOST_VALUES = 8
UNLIMITED_WIDTH = 1000  # For a file or a pipe, where wrapped lines only hinder grep.


@dataclass(frozen=True)
class Table:
    header: Sequence[str] | None
    rows: Sequence[Sequence[object]]
    numeric: Sequence[int] = ()  # The columns that are aligned to the right.
    wraps: bool = True  # Whether it may be folded to a terminal's width.


Part: TypeAlias = str | Table


class Report(ABC):
    """A dataclass that prints well."""

    @abstractmethod
    def _parts(self) -> Iterable[Part]: ...

    def to_dict(self) -> dict[str, Any]:
        """Return the report in JSON's types, as the command's `--json` prints it."""
        return asdict(self)  # type: ignore[call-overload, no-any-return]

    def __repr__(self) -> str:
        return as_text(self._parts()).rstrip("\n")

    def _repr_html_(self) -> str:
        return "\n".join(map(_as_html, self._parts()))


def parts_of(report: Report) -> list[Part]:
    """For a printer that words options in its own way."""
    return list(report._parts())


def as_text(parts: Iterable[Part], is_for_terminal: bool = False) -> str:
    """No text is read as markup."""
    from rich.console import Console
    from rich.text import Text

    lines = []
    for part in parts:
        wraps = is_for_terminal and (isinstance(part, str) or part.wraps)
        console = Console(
            width=None if wraps else UNLIMITED_WIDTH, force_terminal=is_for_terminal, force_jupyter=False
        )
        with console.capture() as captured:
            if isinstance(part, str):
                console.print(Text(printable(part)), soft_wrap=True)
            else:
                console.print(_as_rich(part))
        lines += captured.get().splitlines()
    return "".join(line.rstrip() + "\n" for line in lines)


def _as_rich(table: Table) -> "rich.table.Table":
    import rich.table
    from rich.text import Text

    drawn = rich.table.Table(box=None, pad_edge=False, show_header=table.header is not None)
    for at, title in enumerate(table.header or [""] * len(table.rows[0])):
        drawn.add_column(
            Text(printable(title)), justify="right" if at in table.numeric else "left", overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(str(cell))) for cell in row))
    return drawn


def _as_html(part: Part) -> str:
    if isinstance(part, str):
        return f'<div style="white-space: pre-wrap">{html_text(part)}</div>'

    def line(tag: str, cells: Sequence[object]) -> str:
        sides = ("right" if at in part.numeric else "left" for at in range(len(cells)))
        boxes = (
            f'<{tag} style="text-align: {side}">{html_text(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(boxes)}</tr>"

    header = line("th", part.header) if part.header else ""
    return f"<table>{header}{''.join(line('td', row) for row in part.rows)}</table>"


def html_text(value: object) -> str:
    return escape(printable(str(value)))


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a model or a file cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def abridged(values: Sequence[Any]) -> str:
    rest = f" and {len(values) - MOST_VALUES:,} more" if len(values) > MOST_VALUES else ""
    return ", ".join(map(str, values[:MOST_VALUES])) + rest


def duration(seconds: float) -> str:
    unit, size = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1]
    )
    return f"{seconds / (size or 1e-9):,.1f} {unit}"
