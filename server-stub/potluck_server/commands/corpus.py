"""The operator's commands that re-check the corpus."""

import re
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import SandboxOption, say
from potluck.errors import InputError
from potluck_server import images, intake, rebuilding
from potluck_server.commands.common import (
    CorpusOption,
    DatabaseOption,
    corpus_folder,
    open_coordinator,
    open_database,
)
from potluck_server.database import Tx
from potluck_server.gate import Options
from potluck_server.gate.command import run_gate


def rebuild(
    corpus: CorpusOption = None,
    drop_failures: Annotated[
        bool, typer.Option("--drop-failures", help="Withdraw the units that fail, and go on.")
    ] = False,
    backup: Annotated[
        str | None,
        typer.Option(metavar="DATABASE", help="An older copy, for its tokens and settings."),
    ] = None,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Fill an empty database from a corpus, re-checking everything in it."""
    older = None
    if backup:
        if "://" not in backup and not paths.exists(Path(backup)):
            raise InputError(f"{backup}: no such file")
        with open_database(backup) as copy:
            older = copy.read(rebuilding.read_backup)
    with open_coordinator(database, sandbox) as coordinator:
        coordinator.database.read(rebuilding.require_empty)
        report = run_gate(coordinator.plugins, corpus_folder(corpus), Options(rebuild=True))
        if any(each.error or not each.stored for each in report.units.values()):
            say("Nothing was stored: some units could not be read or checked.", error=True)
            raise typer.Exit(report.exit_code)
        if report.exit_code and not drop_failures:
            say("Nothing was stored. --drop-failures goes on without those results.", error=True)
            raise typer.Exit(report.exit_code)
        coordinator.database.write(rebuilding.restore, report, older)
        images.keep(coordinator.database)
    who = "whoever joined since the backup" if older else "each volunteer"
    say(f"Rebuilt. Give {who} a new token with `potluck server invite NAME --reissue`.")


def pin(
    plugin: str,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="DIGEST", help="Let volunteers use this image too.")
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Stop accepting the earlier ones.")] = False,
    corpus: CorpusOption = None,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Re-check the corpus with this version's images, then move a plugin's pin to its own."""
    for digest in accept or ():
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
            raise InputError(f"{digest!r} is not an image digest; see `potluck image list`")
    with open_coordinator(database, sandbox) as coordinator:
        plugins = coordinator.plugins
        own = plugins.sandboxes.digest(plugins.get(plugin).image)
        report = run_gate(plugins, corpus_folder(corpus), Options())
        if report.exit_code:
            say("The pin was not moved.", error=True)
            raise typer.Exit(report.exit_code)

        def move(db: Tx) -> tuple[str, ...]:
            if report.project.id != db.fact("project"):
                raise InputError("that corpus belongs to another database")
            if only:
                db.run("DELETE FROM pins WHERE plugin = :plugin", plugin=plugin)
            for digest in (own, *(accept or ())):
                intake.pin(db, plugin, digest)
            return intake.pins(db)[plugin]

        say(f"{plugin} accepts {', '.join(coordinator.database.write(move))}")
