"""What a command prints: reports on standard output, and messages on standard error."""

import json
import sys
from dataclasses import replace
from typing import Any

from quickwood.errors import with_flags
from quickwood.system.reports import Part, Report, as_text, parts_of, printable


def say(kind: str, message: str) -> None:
    """Print an error or a warning as one line."""
    from rich.console import Console  # A command that has nothing to say starts sooner.
    from rich.text import Text

    message = " ".join(with_flags(message).strip().splitlines())
    label = (f"{kind}:", "bold red" if kind == "error" else "yellow")
    Console(stderr=True).print(Text.assemble(label, " ", printable(message)), soft_wrap=True)


def show_json(report: Any) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def show(*parts: Part) -> None:
    worded = (
        with_flags(part)
        if isinstance(part, str)
        else replace(
            part,
            rows=[[with_flags(cell) if isinstance(cell, str) else cell for cell in row] for row in part.rows],
        )
        for part in parts
    )
    text, encoding = as_text(worded, sys.stdout.isatty()), sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def show_report(report: Report, as_json: bool) -> None:
    if as_json:
        show_json(report.to_dict())
    else:
        show(*parts_of(report))


def show_saved_report(report: Report, as_json: bool, saved_to: object) -> None:
    """For a command that makes a model, which `-o` saves."""
    if as_json:
        show_json(report.to_dict() | {"saved_to": saved_to and str(saved_to)})
    else:
        show(*parts_of(report), f"Saved to {saved_to}" if saved_to else "To keep it, add -o model.qwf")
