"""Compares the checked-out corpus with an earlier revision."""

from collections import defaultdict
from pathlib import Path

from dulwich.errors import NotGitRepository
from dulwich.object_store import iter_tree_contents
from dulwich.objects import Blob, ObjectID
from dulwich.objectspec import parse_commit, parse_object
from dulwich.repo import Repo

from potluck.errors import InputError
from potluck_server import intake, layout, snapshot
from potluck_server.snapshot import StoredUnit


class Base:
    """The corpus at a revision that has passed the gate already."""

    def __init__(self, corpus: Path, revision: str) -> None:
        try:
            self._repo = Repo(corpus)
            tree = parse_commit(self._repo, parse_object(self._repo, revision).id).tree
        except NotGitRepository, KeyError, ValueError, IndexError, AssertionError:
            raise InputError(
                f"{corpus} has no git revision {revision!r}; in CI, fetch the whole history"
            ) from None
        self.units: dict[str, dict[str, ObjectID]] = defaultdict(dict)
        self.pins: object = None
        for entry in iter_tree_contents(self._repo.object_store, tree):
            assert entry.path and entry.sha
            match entry.path.decode(errors="replace").split("/", 3):
                case ["units", _, unit_id, name]:
                    self.units[unit_id][name] = entry.sha
                case [layout.PROJECT]:
                    data = self._repo[entry.sha].as_raw_string()
                    self.pins = snapshot.parse(layout.ProjectFile, data, layout.PROJECT).pins

    def close(self) -> None:
        self._repo.close()

    def is_unchanged(self, folder: Path) -> bool:
        now = {n: Blob.from_string(data).id for n, data in snapshot.read_files(folder).items()}
        return self.units.get(folder.name) == now

    def _read[Parsed: layout.Versioned](
        self, model: type[Parsed], unit_id: str, name: str
    ) -> Parsed | None:
        blob = self.units.get(unit_id, {}).get(name)
        return snapshot.parse(model, self._repo[blob].as_raw_string(), name) if blob else None

    def forbidden_edit(self, now: StoredUnit) -> str | None:
        unit = now.record.unit
        before = self._read(layout.UnitFile, unit.id, layout.UNIT)
        if before is None:
            return None
        if (intake.normal(before.unit), before.hidden_digest) != (
            intake.normal(unit),
            now.record.hidden_digest,
        ):
            return "its admitted statement was edited"
        stood = self._read(layout.ResultFile, unit.id, layout.RESULT)
        if stood and not (now.standing and stood.lease in {r.record.lease for r in now.results}):
            return "its result was removed"
        return None
