"""`potluck demo` and `potluck solve`: the daemon and a coordinator, in one process."""

import json
import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import JsonOption, SandboxOption, say
from potluck.embedded import EmbeddedCoordinator, start_coordinator
from potluck.errors import InfrastructureError, InputError, PotluckError
from potluck.logs import configure_logs
from potluck.sandbox import engine
from potluck.sandbox.choose import backends_to_try
from potluck.seam import Attempt, Outcome, Refusal, Tier, WorkUnit
from potluck.wire import Receipt, Release, Standing
from potluck_client.coordinator import CoordinatorClient
from potluck_client.daemon import Daemon, Plan
from potluck_client.daemon_settings import machine_cores, machine_memory_mb
from potluck_client.jobs import Allowance
from potluck_client.models import Models
from potluck_client.outbox import Outbox, Parcel
from potluck_client.progress import Progress, show_progress
from potluck_client.runs import new_corpus
from potluck_client.settings import Settings, load_settings
from potluck_client.starting import load_models, obey_signals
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


@dataclass
class _Run:
    settings: Settings
    models: Models
    workshop: Workshop
    allowance: Allowance
    out: Path | None
    as_json: bool
    units: dict[str, WorkUnit] = field(default_factory=dict)
    refused: int = 0
    unwritten: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    model_trouble: str | None = None
    _tokens: Counter[str] = field(default_factory=Counter)
    _ended: set[str] = field(default_factory=set)

    def refuse(self, refusal: Refusal) -> None:
        self.refused += not refusal.skipped
        word = "skipped" if refusal.skipped else "refused"
        say(f"{word} {refusal.source}: {refusal.reason}", error=True)

    def take(self, loaded: Iterable[WorkUnit | Refusal]) -> None:
        for item in loaded:
            if isinstance(item, Refusal):
                self.refuse(item)
            elif self.units.setdefault(item.id, item) != item:
                self.refuse(Refusal(item.id, "another, different unit has this id"))

    def solve(self) -> None:
        if not self.units:
            return
        if self.out:
            self.out.mkdir(parents=True, exist_ok=True)
        plugins = self.workshop.plugins
        images = [unit.image or plugins.get(unit.plugin).image for unit in self.units.values()]
        self.workshop.test_image = images[0]
        self.workshop.own_images = sorted({u.image for u in self.units.values() if u.image})
        for image in dict.fromkeys(images):
            self.workshop.test(image)
        with new_corpus(paths.state_dir()) as corpus:
            with start_coordinator(plugins, corpus) as coordinator:
                for refusal in coordinator.add(self.units.values()):
                    self.units.pop(refusal.source, None)
                    self.refuse(refusal)
                self._volunteer(coordinator)
            say(
                f"{self.statuses['solved']} of {len(self.units)} solved, "
                f"{self.statuses['disproved']} disproved, {self.statuses['open']} open. The "
                f"coordinator replayed each result, and committed it to the corpus at {corpus}",
                error=self.as_json,
            )
        if self.model_trouble:
            say(f"The model was not always available: {self.model_trouble}", error=True)

    def _volunteer(self, coordinator: EmbeddedCoordinator) -> None:
        client = CoordinatorClient(coordinator.url, coordinator.invite("local"))
        plan = Plan(exit_when_idle=True, allowance=self.allowance)
        if blocked := self.models.blocked_reason():
            say(f"Going on without the model: {blocked}", error=True)
        outbox = Outbox(None, coordinator.url)
        daemon = Daemon(self.settings, self.models, self.workshop, client, outbox, plan)
        obey_signals(daemon)
        try:
            with show_progress(len(self.units)) as progress:
                daemon.on_delivered = lambda *news: self._show(coordinator, progress, *news)
                daemon.run(lambda: progress.update(daemon.jobs))
        finally:
            for unit in self.units.values():
                self._report(coordinator, unit)
        self.model_trouble = blocked or daemon.model_trouble
        if not (daemon.finishing or self._ended < self.units.keys()):
            for model in daemon.judged.values():
                model.finish()

    def _show(
        self,
        coordinator: EmbeddedCoordinator,
        progress: Progress,
        parcel: Parcel,
        receipt: Receipt | None,
    ) -> None:
        self._tokens[self.allowance.root(parcel.unit)] += parcel.result.provenance.tokens
        if isinstance(parcel.result, Release) and not parcel.result.tried:
            return
        unit = self.units.get(parcel.unit)
        is_scored = unit is not None and unit.tier is Tier.SCORED
        best = coordinator.result(parcel.unit) if is_scored else None
        word, note = "open", ""
        if receipt and receipt.standing is Standing.REFUSED:
            word, note = "refused", f": {receipt.reason}"
        elif best:
            word, note = "scored" if receipt else "best", f": {best.verdict.score:g}"
        elif receipt:
            word = receipt.outcome or receipt.standing
        if unit:
            self._ended.add(unit.id)
        progress.done = len(self._ended)
        progress.line(word, parcel.unit + note)

    def _report(self, coordinator: EmbeddedCoordinator, unit: WorkUnit) -> None:
        result = coordinator.result(unit.id)
        status = "open" if result is None else "solved"
        if result and result.verdict.outcome is Outcome.DISPROVED:
            status = "disproved"
        self.statuses[status] += 1
        if result and self.out:
            self._write(coordinator, unit, self.out)
        line: dict[str, object] = {"id": unit.id, "status": status, "tokens": self._tokens[unit.id]}
        if result and unit.tier is Tier.SCORED:
            line["score"] = result.verdict.score
        if self.as_json:
            say(json.dumps(line))

    def _write(self, coordinator: EmbeddedCoordinator, unit: WorkUnit, out: Path) -> None:
        def standing(unit_id: str) -> Attempt:
            result = coordinator.result(unit_id)
            assert result, "a closed unit assumes only closed units"
            return result

        try:
            for name, text in (
                self.workshop.plugins.get(unit.plugin).hand_back(unit, standing).items()
            ):
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                (out / name).write_text(text, encoding="utf-8")
        except (PotluckError, OSError) as error:
            self.unwritten += 1
            say(f"{unit.id} is in the corpus, but was not written to {out}: {error}", error=True)


@contextmanager
def _local_run(
    settings: Settings,
    sandbox: str | None,
    as_json: bool,
    seconds: float | None = None,
    out: Path | None = None,
) -> Iterator[_Run]:
    configure_logs(logging.WARNING)
    backends_to_try(sandbox)
    engine.preferred_host = settings.docker_host
    models = load_models(settings)
    with closing(Workshop(sandbox)) as workshop:
        yield _Run(settings, models, workshop, Allowance(seconds or math.inf), out, as_json)


def demo(
    plugin: Annotated[str, typer.Option(help="Whose examples to solve.")] = "lean",
    jobs: JobsOption = None,
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Solve the bundled goals on this machine. No key needed."""
    with _local_run(_own_settings(jobs, DEMO_SEARCH_SECONDS), sandbox, as_json) as run:
        plugins = run.workshop.plugins
        examples = plugins.get(plugin).examples
        if examples is None:
            raise InputError(f"the plugin {plugin} has no examples")
        run.take(plugins.load(examples, plugin))
        run.solve()
    raise typer.Exit(0 if run.statuses["open"] < len(run.units) else 1)


def solve(
    sources: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    plugin: Annotated[str | None, typer.Option(help="[default: the one that reads PATH]")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the solutions to this folder.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The most wall time for a unit.")] = None,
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
    with _local_run(settings, sandbox, as_json, seconds, out) as run:
        for path in sources:
            run.take(run.workshop.plugins.load(path, plugin))
        run.solve()
    if run.refused:
        raise typer.Exit(InputError.exit_code)
    if run.unwritten or (run.statuses["open"] and run.model_trouble):
        raise typer.Exit(InfrastructureError.exit_code)
    raise typer.Exit(1 if run.statuses["open"] else 0)
