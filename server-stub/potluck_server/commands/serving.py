"""The commands that keep running."""

import os
import resource
import signal
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import structlog
import typer

from potluck.cli import SandboxOption
from potluck.logs import configure_logs
from potluck_server.background import collect_garbage_less
from potluck_server.commands.common import (
    CorpusOption,
    DatabaseOption,
    corpus_folder,
    open_coordinator,
)
lazy from potluck_server.gatekeeper import Gatekeeper
lazy from potluck_server.merge_process import merging_apart
lazy from potluck_server.site.routes import Site
lazy from potluck_server.web import WebServer, listen

log = structlog.get_logger()

# Two at least, so that one volunteer's slow upload never holds up everyone.
DEFAULT_REPLAYERS = max(2, min(4, os.cpu_count() or 1))


def _stop_signal() -> threading.Event:
    """Ending by an event, not by the signal itself, lets the last results reach the corpus."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def run(
    port: Annotated[int, typer.Option(envvar="POTLUCK_PORT", min=0, max=65535)] = 8642,
    host: Annotated[str, typer.Option(envvar="POTLUCK_HOST")] = "127.0.0.1",
    corpus: CorpusOption = None,
    push: Annotated[
        str | None, typer.Option(envvar="POTLUCK_PUSH", help="A git remote for the corpus.")
    ] = None,
    merge: Annotated[
        bool, typer.Option(envvar="POTLUCK_MERGE", help="Whether this replica writes the corpus.")
    ] = True,
    replayers: Annotated[
        int, typer.Option(envvar="POTLUCK_REPLAYERS", min=0, help="0 leaves replays to workers.")
    ] = DEFAULT_REPLAYERS,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Serve units to volunteers, and the project's site."""
    configure_logs()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # one for each volunteer
    folder: Path | None = corpus_folder(corpus) if merge else None
    with (
        listen(host, port) as listener,
        open_coordinator(database, sandbox) as coordinator,
        merging_apart(coordinator.database, folder, push) if folder else nullcontext(),
        coordinator.running(replayers),
    ):
        gatekeeper = Gatekeeper(coordinator)
        server = WebServer(coordinator, gatekeeper, Site(coordinator, gatekeeper).routes())
        _stop_signal()  # uvicorn stops on these signals, then raises them again
        log.info("serving", url=f"http://{host}:{listener.getsockname()[1]}", corpus=str(folder))
        collect_garbage_less()
        server.run([listener])


def worker(
    replayers: Annotated[int, typer.Option(envvar="POTLUCK_REPLAYERS", min=1)] = DEFAULT_REPLAYERS,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Replay uploads for a coordinator that uses the same database."""
    configure_logs()
    stopping = _stop_signal()
    with open_coordinator(database, sandbox) as coordinator, coordinator.running(replayers):
        log.info("replaying", replayers=replayers)
        stopping.wait()
