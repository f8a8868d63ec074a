"""Progress of slow image work, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total: float | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Without a terminal, print the title alone."""
    if not sys.stderr.isatty():
        print(f"{title}...", file=sys.stderr, flush=True)
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(title, total=total)
        yield lambda amount: progress.advance(task, amount)
        progress.update(task, total=1, completed=1)
