"""`potluck server`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import SandboxOption, command_group, say
from potluck.logs import configure_logs
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck.seam import Refusal, WorkUnit
from potluck_server import accounts, scheduling
from potluck_server.database import Database

app = command_group("Run a coordinator, and manage its units and volunteers.")

DatabaseOption = Annotated[
    str | None, typer.Option(envvar="POTLUCK_DATABASE", help="[default: SQLite, in the home]")
]


def _open(url: str | None) -> closing[Database]:
    paths.state_dir().mkdir(parents=True, exist_ok=True)
    return closing(Database(url or f"sqlite:///{paths.state_dir() / 'coordinator.db'}"))


@app.command()
def run(
    port: Annotated[int, typer.Option(envvar="POTLUCK_PORT")] = 8642,
    host: Annotated[str, typer.Option(envvar="POTLUCK_HOST")] = "127.0.0.1",
    corpus: Annotated[Path | None, typer.Option(envvar="POTLUCK_CORPUS")] = None,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Serve units to volunteers."""
    import uvicorn

    from potluck_server.api import create_app
    from potluck_server.coordinator import Coordinator

    configure_logs()
    with _open(database) as queue, Sandboxes(sandbox) as sandboxes:
        coordinator = Coordinator(queue, Plugins(sandboxes), corpus or paths.state_dir() / "corpus")
        uvicorn.run(create_app(coordinator), host=host, port=port, access_log=False)


@app.command()
def add(
    sources: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    plugin: str | None = None,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Admit files as units."""
    with _open(database) as queue, Sandboxes(sandbox) as sandboxes:
        plugins = Plugins(sandboxes)
        loaded = [item for path in sources for item in plugins.load(path, plugin)]
        units = [item for item in loaded if isinstance(item, WorkUnit)]
        refusals = [item for item in loaded if isinstance(item, Refusal)]
        refusals += queue.run(lambda db: scheduling.add(db, units))
    for refusal in refusals:
        say(f"refused {refusal.source}: {refusal.reason}", error=True)
    say(f"{len(loaded) - len(refusals)} admitted, {len(refusals)} refused")
    raise typer.Exit(2 if refusals else 0)


@app.command()
def invite(
    name: Annotated[str, typer.Argument()] = "volunteer", database: DatabaseOption = None
) -> None:
    """Print a new volunteer's token."""
    with _open(database) as queue:
        say(queue.run(lambda db: accounts.invite(db, name)))
