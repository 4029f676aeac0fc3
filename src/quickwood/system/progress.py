"""Progress on standard error. Only a terminal shows it, and it leaves no trace."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, float | None], None]  # Takes the units done and, if known, their share.


@contextmanager
def progress_bar(verb: str, unit: str = "rows") -> Iterator[Progress]:
    if not is_watched():
        yield lambda n_done, share: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn(verb),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[n_done]:,} " + unit),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(verb, total=None, n_done=0)
        yield lambda n_done, share: bar.update(
            task, completed=share, total=None if share is None else 1, n_done=n_done
        )


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that rewrites one line. No thread redraws it, so it disturbs no timing."""
    if not is_watched():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(
        console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as live:
        yield lambda text: live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)


def is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
