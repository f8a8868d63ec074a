"""Progress of slow image work, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress, TimeElapsedColumn

to_log: Callable[[str], object] | None = None
"""Set by a daemon, whose standard error must hold nothing but its log."""


def shows_bars() -> bool:
    return to_log is None and sys.stderr.isatty()


def announce(text: str) -> None:
    if to_log:
        to_log(text)
    else:
        print(text, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: float | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Without a terminal, announce the title alone."""
    if not shows_bars():
        announce(f"{title}...")
        yield lambda amount: None
        return
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(title, total=total)
        yield lambda amount: progress.advance(task, amount)
        progress.update(task, total=1, completed=1)
