"""`potluck demo` and `potluck solve`."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from potluck.cli import JsonOption, SandboxOption
from potluck.errors import InfrastructureError, InputError
from potluck.logs import configure_logs
from potluck.sandbox import engine
from potluck.sandbox.choose import backends_to_try
from potluck_client.daemon_settings import machine_cores, machine_memory_mb
from potluck_client.jobs import Allowance
from potluck_client.local_run import LocalRun
from potluck_client.settings import Settings, load_settings
from potluck_client.starting import load_models
from potluck_client.workshop import Workshop

DEMO_SEARCH_SECONDS = 5
SEARCH_SHARE = 1 / 3
"""Of `--seconds`, when there is a model to ask in the rest."""

JobsOption = Annotated[
    int | None,
    typer.Option(min=1, envvar="POTLUCK_CORES", help="Searches at once. [default: one a core]"),
]


def _own_settings(jobs: int | None, search_seconds: float | None) -> Settings:
    """The volunteer's model and caps, with none of the daemon's manners."""
    settings = load_settings()
    cores = jobs or machine_cores()
    own: dict[str, object] = {
        "cores": cores,
        "slots": settings.slots if os.environ.get("POTLUCK_SLOTS") else None,
        "memory_mb": max(machine_memory_mb(), 512),
        "plugins": (),
    }
    if search_seconds is not None and not os.environ.get("POTLUCK_SEARCH_SECONDS"):
        own["search_seconds"] = search_seconds
    return settings.model_copy(update=own)


@contextmanager
def _local_run(
    settings: Settings,
    sandbox: str | None,
    as_json: bool,
    seconds: float | None = None,
) -> Iterator[LocalRun]:
    configure_logs(logging.WARNING)
    backends_to_try(sandbox)
    engine.preferred_host = settings.docker_host
    models = load_models(settings)
    with closing(Workshop(sandbox)) as workshop:
        yield LocalRun(settings, models, workshop, Allowance(seconds or math.inf), as_json)


def demo(
    plugin: Annotated[str, typer.Option(help="Whose examples to solve.")] = "lean",
    jobs: JobsOption = None,
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Solve the bundled goals on this machine. No key needed."""
    with _local_run(_own_settings(jobs, DEMO_SEARCH_SECONDS), sandbox, as_json) as run:
        examples = run.workshop.plugins.get(plugin).examples
        if examples is None:
            raise InputError(f"the plugin {plugin} has no examples")
        run.take(examples, plugin)
        run.solve()
    raise typer.Exit(0 if run.statuses["open"] < len(run.units) else 1)


def solve(
    sources: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    plugin: Annotated[str | None, typer.Option(help="[default: the one that reads PATH]")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the solutions to this folder.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The most wall time for a unit.")] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write the solutions into the files themselves.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the units, and solve nothing.")
    ] = False,
    jobs: JobsOption = None,
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Solve your own files on this machine, with the configured model if there is one."""
    if seconds is not None and not 0 < seconds <= 10**6:
        raise InputError("--seconds must be above 0, and at most 1000000")
    if out and out.exists() and not out.is_dir():
        raise InputError(f"--out must name a folder, and {out} is a file")
    settings = _own_settings(jobs, seconds)
    if seconds and settings.rungs:
        settings.search_seconds = min(load_settings().search_seconds, seconds * SEARCH_SHARE)
    with _local_run(settings, sandbox, as_json, seconds) as run:
        run.out, run.apply = out, apply
        for path in sources:
            run.take(path, plugin)
        if dry_run:
            run.list_units()
        else:
            run.solve()
    if run.refused:
        raise typer.Exit(InputError.exit_code)
    if run.unwritten or (run.statuses["open"] and run.model_trouble):
        raise typer.Exit(InfrastructureError.exit_code)
    raise typer.Exit(1 if run.statuses["open"] else 0)
