"""`potluck run`."""

import potluck_client.slim_imports  # noqa: F401

# isort: split
import signal
import sys
from contextlib import closing
from functools import partial
from typing import Annotated

import structlog
import typer

from potluck import __version__, paths
from potluck.cli import SandboxOption
from potluck.images import progress
from potluck.logs import configure_logs
from potluck.sandbox import engine
from potluck.sandbox.choose import backends_to_try
from potluck_client import control
from potluck_client.coordinator import CoordinatorClient
from potluck_client.daemon import Daemon, Plan
from potluck_client.loop import in_background
from potluck_client.outbox import Outbox
from potluck_client.resident import Configuration, Resident, load_configuration, lower_priority
from potluck_client.starting import obey_signals
from potluck_client.workshop import Workshop

EXIT_SECONDS = 4.7


def _volunteer(
    configuration: Configuration, server: str | None, sandbox: str | None, plan: Plan
) -> Configuration | None:
    """Returns new settings if they name another project or engine."""
    settings, home = configuration.settings, paths.state_dir()
    assert settings.server, "there is a token for it"
    lower_priority(settings.nice)
    engine.preferred_host = settings.docker_host
    workshop = Workshop(sandbox)
    for name in settings.plugins:
        workshop.plugins.get(name)
    with (
        control.own_home(home) as listener,
        closing(Outbox(home / "outbox.db", settings.server)) as outbox,
    ):
        coordinator = CoordinatorClient(settings.server, configuration.token)
        daemon = Daemon(settings, configuration.models, workshop, coordinator, outbox, plan)
        resident = Resident(daemon, home, configuration, partial(load_configuration, server))
        obey_signals(daemon, EXIT_SECONDS)
        if not sys.stderr.isatty():
            signal.signal(signal.SIGHUP, lambda *_: daemon.loop.post(resident.reload))
        in_background(partial(control.serve, listener, resident.answer))
        structlog.get_logger().info(
            f"Potluck {__version__} started",
            server=settings.server,
            model=configuration.models.label or "none",
            cores=settings.working_cores,
            slots=settings.working_slots,
        )
        resident.run()
    return resident.moved


def run(
    server: Annotated[str | None, typer.Option(help="The coordinator's address.")] = None,
    max_units: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    exit_when_idle: Annotated[
        bool, typer.Option("--exit-when-idle", help="Stop when there is no work.")
    ] = False,
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log as JSON Lines.")] = False,
    sandbox: SandboxOption = None,
) -> None:
    """Volunteer: lease units, solve them and upload the results."""
    configure_logs(as_json=json_logs)
    if json_logs or not sys.stderr.isatty():
        progress.to_log = structlog.get_logger().info
    backends_to_try(sandbox)
    configuration: Configuration | None = load_configuration(server)
    while configuration:
        configuration = _volunteer(configuration, server, sandbox, Plan(max_units, exit_when_idle))
