"""The options and output that the server's commands share."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import say
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck.seam import Refusal
from potluck.text import shorten
from potluck_server import policy
from potluck_server.coordinator import Coordinator
from potluck_server.database import Database
from potluck_server.layout import MAX_PRIORITY

DatabaseOption = Annotated[
    str | None,
    typer.Option(
        envvar="POTLUCK_DATABASE",
        help="A file, or postgresql://USER@HOST/NAME. [default: SQLite, in the home]",
    ),
]
CorpusOption = Annotated[
    Path | None,
    typer.Option(envvar="POTLUCK_CORPUS", file_okay=False, help="[default: corpus, in the home]"),
]
PriorityOption = Annotated[
    int, typer.Option(min=-MAX_PRIORITY, max=MAX_PRIORITY, help="Higher is handed out first.")
]
SourceOption = Annotated[
    str | None,
    typer.Option(help="What the project calls PATH. [default: the file's or folder's own name]"),
]


def corpus_folder(chosen: Path | None) -> Path:
    return chosen or paths.state_dir() / "corpus"


def open_database(address: str | None) -> Database:
    default = str(paths.state_dir() / "coordinator.db")
    return Database(address or default, policy.from_environment())


@contextmanager
def open_coordinator(address: str | None, sandbox: str | None) -> Iterator[Coordinator]:
    with open_database(address) as database, Sandboxes(sandbox) as sandboxes:
        yield Coordinator(database, Plugins(sandboxes))


def report_refusal(refusal: Refusal, as_json: bool) -> None:
    status = "skipped" if refusal.skipped else "refused"
    if as_json:
        line = {"status": status, "source": refusal.source, "reason": refusal.reason}
        print(json.dumps(line), flush=True)
    say(f"{status} {refusal.source}: {refusal.reason}", error=True)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
    return " ".join(text.split())


def print_rows(rows: Sequence[Mapping[str, object]], columns: str, as_json: bool) -> None:
    """JSON Lines with every field, or a table of the named ones."""
    if as_json:
        for row in rows:
            print(json.dumps(row))
        return
    names = columns.split()
    table = [names, *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(len(line[at]) for line in table) for at in range(len(names) - 1)]
    for *cells, last in table:
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        say("  ".join([*padded, shorten(last, 100)]).rstrip())
