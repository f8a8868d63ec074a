"""Finds installed plugins, and calls them in the ways that both sides share."""

import time
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from potluck import paths
from potluck.errors import InputError, LimitError
from potluck.records import SUFFIXES, read_records
from potluck.sandbox import Sandboxes
from potluck.seam import Candidate, Outcome, Plugin, Refusal, Verdict, WorkUnit

NO_UNITS = "holds no units"


class Plugins:
    """The installed plugins, each loaded on first use. A broken one does not stop the others."""

    def __init__(self, sandboxes: Sandboxes) -> None:
        self.sandboxes = sandboxes
        self.installed = {entry.name: entry for entry in entry_points(group="potluck.plugins")}
        self._loaded: dict[str, Plugin] = {}

    def get(self, name: str) -> Plugin:
        if name not in self._loaded:
            if name not in self.installed:
                have = ", ".join(sorted(self.installed)) or "none"
                raise InputError(f"no plugin named {name!r} is installed (installed: {have})")
            try:
                self._loaded.setdefault(name, self.installed[name].load()(self.sandboxes))
            except Exception as error:
                raise InputError(f"the plugin {name} is broken: {error!r}") from error
        return self._loaded[name]

    def working(self) -> Iterator[Plugin]:
        for name in sorted(self.installed):
            try:
                yield self.get(name)
            except InputError:
                continue

    def load(self, path: Path, name: str | None = None) -> Iterator[WorkUnit | Refusal]:
        """Admit a path through the named plugin, or else the one that it belongs to."""
        if not paths.exists(path):
            yield Refusal(str(path), "no such file or folder")
            return
        owner = (
            self.get(name)
            if name
            else next((plugin for plugin in self.working() if plugin.recognises(path)), None)
        )
        if owner:
            found = iter(owner.load(path))
        elif path.is_dir() or path.suffix.lower() in SUFFIXES:
            found = (
                Refusal(source, record) if isinstance(record, str) else self.take(source, record)
                for source, record in read_records(path)
            )
        else:
            found = iter([Refusal(str(path), "no installed plugin reads this kind of file")])
        yield next(found, Refusal(str(path), NO_UNITS))
        yield from found

    def take(self, source: str, record: Mapping[str, Any]) -> WorkUnit | Refusal:
        """Admit a record through the plugin that it names."""
        if "plugin" not in record:
            return Refusal(source, "names no plugin: add a `plugin` field, or pass --plugin")
        try:
            return self.get(str(record["plugin"])).take(source, record)
        except InputError as error:
            return Refusal(source, str(error))

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        return self._judge(unit, lambda plugin: plugin.verify(unit, candidate))

    def replay(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> Verdict:
        return self._judge(unit, lambda plugin: plugin.replay(unit, candidate, evidence))

    def _judge(self, unit: WorkUnit, judge: Callable[[Plugin], Verdict]) -> Verdict:
        plugin = self.get(unit.plugin)
        image = unit.image or self.sandboxes.digest(plugin.image)
        started = time.perf_counter()
        try:
            verdict = judge(plugin)
        except LimitError as error:
            verdict = Verdict(outcome=Outcome.LIMIT, reason=str(error))
        cost = {**verdict.cost, "wall_s": time.perf_counter() - started}
        return verdict.model_copy(update={"image": image, "cost": cost})
