"""`potluck server add` and `potluck server sync`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from potluck.cli import JsonOption, SandboxOption, say
from potluck.errors import InputError
from potluck.logs import configure_logs
from potluck.plugins import NO_UNITS, Plugins
from potluck.seam import Refusal, WorkUnit
from potluck_server import images, operating, sources
from potluck_server.commands.common import (
    DatabaseOption,
    PriorityOption,
    SourceOption,
    open_coordinator,
    report_refusal,
)
from potluck_server.intake import Intake, Placement

PluginOption = Annotated[str | None, typer.Option(help="[default: the one that reads PATH]")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Store nothing.")]

_WOULD = {"added": "would add", "replaced": "would replace", "retired": "would retire"}


@dataclass
class _Reading:
    plugins: Plugins
    as_json: bool
    units: list[WorkUnit] = field(default_factory=list)
    source_of: dict[str, str] = field(default_factory=dict)
    refused: int = 0

    def read(self, path: Path, plugin: str | None, source: str, may_be_empty: bool) -> None:
        for item in self.plugins.load(path, plugin):
            if isinstance(item, WorkUnit):
                self.units.append(item)
                self.source_of.setdefault(item.id, source)
            elif not (may_be_empty and item.reason == NO_UNITS):
                self.refuse(item)

    def refuse(self, refusal: Refusal) -> None:
        self.refused += not refusal.skipped
        report_refusal(refusal, self.as_json)

    def finish(self, done: Intake, dry_run: bool, **more: list[str]) -> None:
        for refusal in done.refusals:
            self.refuse(refusal)
        others = {"replaced": done.replaced, "unchanged": done.unchanged, **more}
        for status, ids in {"added": done.added, **others}.items():
            for unit_id in ids:
                if self.as_json:
                    print(json.dumps({"status": status, "id": unit_id}))
                elif dry_run:
                    say(f"{_WOULD.get(status, status)} {unit_id}")
        counts = "".join(f", {len(ids)} {status}" for status, ids in others.items() if ids)
        verb = "would be admitted" if dry_run else "admitted"
        say(f"{len(done.added)} {verb}{counts}, {self.refused} refused", error=self.as_json)
        raise typer.Exit(InputError.exit_code if self.refused else 0)


def add(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    plugin: PluginOption = None,
    source: SourceOption = None,
    priority: PriorityOption = 0,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace changed units, and re-check their results.")
    ] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Admit files as units. Adding the same ones again changes nothing."""
    configure_logs()
    with open_coordinator(database, sandbox) as coordinator:
        reading = _Reading(coordinator.plugins, as_json)
        for path in paths:
            reading.read(path, plugin, sources.name_of(path, source), may_be_empty=False)
        store = coordinator.replace if replace else coordinator.add
        placement = Placement(priority=priority, sources=reading.source_of)
        done = store(reading.units, placement, dry_run)
        images.keep(coordinator.database)
    reading.finish(done, dry_run)


def sync(
    path: Annotated[Path, typer.Argument(help="The new revision of what was added.")],
    plugin: PluginOption = None,
    source: SourceOption = None,
    priority: PriorityOption = 0,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Follow a new revision: add new units, retire those that are gone, and re-check results."""
    configure_logs()
    source = sources.name_of(path, source)
    with open_coordinator(database, sandbox) as coordinator:
        queue = coordinator.database
        reading = _Reading(coordinator.plugins, as_json)
        reading.read(path, plugin, source, may_be_empty=True)
        before = queue.read(sources.with_results)
        placement = Placement(priority=priority, sources=reading.source_of)
        done = coordinator.replace(reading.units, placement, dry_run)
        images.keep(queue)
        # Only now, when a result that assumed one of these has had its chance to do without it.
        gone = queue.read(sources.missing, source, reading.source_of)
        if gone and (reading.refused or done.refusals):
            say(f"{len(gone)} not found, but not retired while anything is refused", error=True)
            gone = []
        if not dry_run:
            queue.write(operating.retire, gone)
        lost = (set(before) & reading.source_of.keys()) - set(queue.read(sources.with_results))
    reading.finish(done, dry_run, retired=gone, reopened=sorted(lost))
