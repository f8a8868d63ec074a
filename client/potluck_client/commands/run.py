"""`potluck run`."""

from typing import Annotated

import typer

from potluck import paths
from potluck.cli import SandboxOption
from potluck.logs import configure_logs
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck_client.coordinator import CoordinatorClient
from potluck_client.daemon import Daemon
from potluck_client.keys import require_token
from potluck_client.outbox import Outbox
from potluck_client.settings import load_settings


def run(
    server: Annotated[str | None, typer.Option(help="The coordinator's address.")] = None,
    max_units: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    exit_when_idle: Annotated[
        bool, typer.Option("--exit-when-idle", help="Stop when there is no work.")
    ] = False,
    sandbox: SandboxOption = None,
) -> None:
    """Volunteer: lease units, solve them and upload the results."""
    settings = load_settings(server=server)
    token = require_token(settings)
    assert settings.server
    configure_logs()
    with Sandboxes(sandbox) as sandboxes:
        plugins = Plugins(sandboxes)
        Daemon(
            settings,
            plugins,
            [plugin.name for plugin in plugins.working()],
            CoordinatorClient(settings.server, token),
            Outbox(paths.state_dir() / "outbox.db"),
        ).run(max_units, exit_when_idle)
