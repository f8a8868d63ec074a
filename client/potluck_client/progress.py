"""The progress of `demo` and `solve`, on standard error: live on a terminal, else plain lines."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

from potluck.cli import say
from potluck.text import printable
from potluck_client.jobs import Job
from potluck_client.loop import now

MAX_ROWS = 12
_STYLES = {"solved": "green", "disproved": "cyan", "scored": "green", "open": "yellow"}


class Progress:
    def __init__(self, total: int) -> None:
        self.total, self.done = total, 0

    def line(self, word: str, text: str) -> None:
        say(f"{self._count()} {word:9} {text}", error=True)

    def update(self, jobs: Sequence[Job]) -> None:
        """Plain lines say only what has ended."""

    def _count(self) -> str:
        return f"[{self.done:{len(str(self.total))}}/{self.total}]"


class _LiveProgress(Progress):
    def __init__(self, total: int) -> None:
        super().__init__(total)
        console = Console(file=sys.stderr)
        self.live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._started, self._drawn = now(), 0.0

    def line(self, word: str, text: str) -> None:
        parts = (f"{self._count()} ", "dim"), (f"{word:9} ", _STYLES.get(word, "")), printable(text)
        self.live.console.print(Text.assemble(*parts))

    def update(self, jobs: Sequence[Job]) -> None:
        if now() - self._drawn < 0.1:
            return
        self._drawn = now()
        table = Table.grid(padding=(0, 2))
        for job in jobs[:MAX_ROWS]:
            doing = Text(job.phase, "dim")
            table.add_row(Text(job.lease.unit.id), doing, f"{now() - job.started:.0f} s")
        bar = ProgressBar(self.total, self.done, width=30)
        table.add_row(bar, f"{self.done} of {self.total}", f"{now() - self._started:.0f} s")
        self.live.update(table, refresh=True)


@contextmanager
def show_progress(total: int) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress(total)
        return
    progress = _LiveProgress(total)
    with progress.live:
        yield progress
