"""The daemon and a coordinator in one process, working on the units that they are given."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from potluck import patches, paths
from potluck.cli import say
from potluck.embedded import EmbeddedCoordinator, start_coordinator
from potluck.errors import PotluckError
from potluck.seam import Attempt, Outcome, Refusal, Tier, WorkUnit
from potluck.text import shorten
from potluck.wire import Receipt, Release, Standing
from potluck_client.coordinator import CoordinatorClient
from potluck_client.daemon import Daemon, Plan
from potluck_client.jobs import Allowance
from potluck_client.models import Models
from potluck_client.outbox import Outbox, Parcel
from potluck_client.progress import Progress, show_progress
from potluck_client.runs import new_corpus
from potluck_client.settings import Settings
from potluck_client.starting import obey_signals
from potluck_client.unit_model import UnitModel
from potluck_client.workshop import Workshop


@dataclass
class LocalRun:
    settings: Settings
    models: Models
    workshop: Workshop
    allowance: Allowance
    as_json: bool
    out: Path | None = None
    apply: bool = False
    units: dict[str, WorkUnit] = field(default_factory=dict)
    refused: int = 0
    unwritten: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    model_trouble: str | None = None
    _sources: dict[str, Path] = field(default_factory=dict)
    _tokens: Counter[str] = field(default_factory=Counter)
    _ended: set[str] = field(default_factory=set)

    def refuse(self, refusal: Refusal) -> None:
        self.refused += not refusal.skipped
        word = "skipped" if refusal.skipped else "refused"
        say(f"{word} {refusal.source}: {refusal.reason}", error=True)

    def take(self, path: Path, plugin: str | None) -> None:
        for item in self.workshop.plugins.load(path, plugin):
            if isinstance(item, Refusal):
                self.refuse(item)
            elif self.units.setdefault(item.id, item) != item:
                self.refuse(Refusal(item.id, "another, different unit has this id"))
            else:
                self._sources.setdefault(item.id, path)

    def list_units(self) -> None:
        for unit in self.units.values():
            line = json.dumps({"id": unit.id, "plugin": unit.plugin, "statement": unit.statement})
            say(
                line
                if self.as_json
                else f"{unit.id}: {shorten(' '.join(unit.statement.split()), 300)}"
            )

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
                judged = self._volunteer(coordinator)
                if self.apply:
                    self._apply(coordinator)
            for model in judged if not self.unwritten else ():
                model.finish()
            say(
                f"{self.statuses['solved']} of {len(self.units)} solved, "
                f"{self.statuses['disproved']} disproved, {self.statuses['open']} open. The "
                f"coordinator replayed each result, and committed it to the corpus at {corpus}",
                error=self.as_json,
            )
        if self.model_trouble:
            say(f"The model was not always available: {self.model_trouble}", error=True)
        elif self.statuses["open"] and not self.models.label:
            say("No model is configured; `potluck setup` adds one.", error=True)

    def _volunteer(self, coordinator: EmbeddedCoordinator) -> list[UnitModel]:
        """Returns the models whose replies can go. After an interruption, a rerun wants all."""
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
        return [] if daemon.was_signalled else list(daemon.judged.values())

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
        standing = coordinator.result(parcel.unit) if unit else None
        if standing and not receipt:
            return  # a score that was shown already, and not improved
        word, note = "open", ""
        if receipt and receipt.standing is Standing.REFUSED:
            word, note = "refused", f": {receipt.reason}"
        elif standing and standing.verdict.score is not None:
            word, note = "scored", f": {standing.verdict.score:g}"
        elif standing and standing.verdict.needs_approval:
            word, note = "solved", f": {standing.verdict.reason} (unreviewed)"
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
            if not self.as_json:
                say(f"The best score for {unit.id} is {result.verdict.score:g}.")
        if self.as_json:
            say(json.dumps(line))

    def _write(self, coordinator: EmbeddedCoordinator, unit: WorkUnit, out: Path) -> None:
        plugin = self.workshop.plugins.get(unit.plugin)
        with self._writing(f"{unit.id} was not written to {out}"):
            for name, text in plugin.hand_back(unit, partial(_standing, coordinator)).items():
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                (out / name).write_text(text, encoding="utf-8")

    def _apply(self, coordinator: EmbeddedCoordinator) -> None:
        closed = defaultdict(list)
        for unit in self.units.values():
            if coordinator.result(unit.id):
                closed[self._sources[unit.id], unit.plugin].append(unit)
        for (path, name), units in closed.items():
            with self._writing(f"{path} was not patched"):
                plugin = self.workshop.plugins.get(name)
                patch = plugin.patch(path, units, partial(_standing, coordinator))
                patches.apply(patch)
                say(f"Filled in {len(patch.filled)} of {len(units)} in {path}", error=self.as_json)
                for refusal in patch.left_out:
                    say(f"left out {refusal.source}: {refusal.reason}", error=True)

    @contextmanager
    def _writing(self, failure: str) -> Iterator[None]:
        try:
            yield
        except (PotluckError, OSError) as error:
            self.unwritten += 1
            say(f"{failure}, but the results are in the corpus: {error}", error=True)


def _standing(coordinator: EmbeddedCoordinator, unit_id: str) -> Attempt:
    result = coordinator.result(unit_id)
    assert result, "a closed unit assumes only closed units"
    return result
