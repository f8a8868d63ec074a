"""Which file or project each of the operator's units came from, and what goes back into it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from potluck.errors import InputError
from potluck.seam import Attempt, WorkUnit
from potluck.wire import Provenance
from potluck_server import reports, stored
from potluck_server.database import Tx
from potluck_server.stored import ResultState


def name_of(path: Path, chosen: str | None = None) -> str:
    """Only the last part of the path, so that the corpus can hold it and a checkout can move."""
    name = chosen or path.resolve().name
    if not name.isprintable() or len(name) > 255:
        raise InputError(f"{name!r} cannot name a source; choose a short, plain one with --source")
    return name


def missing(db: Tx, source: str, present: Collection[str]) -> list[str]:
    """The units still served from this source that its new revision lacks."""
    sql = """SELECT id FROM units
        WHERE source = :source AND COALESCE(hold, '') NOT IN ('retired', 'withdrawn')
        ORDER BY number"""
    return [unit_id for unit_id in db.column(sql, source=source) if unit_id not in present]


def with_results(db: Tx) -> list[str]:
    """The units whose results a new revision could undo."""
    sql = """SELECT id FROM units
        WHERE standing IS NOT NULL OR conditionals > 0 OR pending IS NOT NULL"""
    return db.column(sql)


def closed_units(db: Tx, source: str) -> dict[str, list[WorkUnit]]:
    """By plugin, those that have a result and that the source still lacks one for."""
    known = db.column("SELECT DISTINCT source FROM units WHERE source <> '' ORDER BY source")
    if len(known) == 1:  # another checkout of the only source
        source = known[0]
    elif source not in known:
        choice = f"choose one of {', '.join(known)} with --source" if known else "add it first"
        raise InputError(f"no unit came from {source!r}; {choice}")
    closed = defaultdict(list)
    sql = """SELECT id, plugin FROM units
        WHERE source = :source AND standing IS NOT NULL AND hold IS NULL ORDER BY number"""
    for row in db.all(sql, source=source):
        closed[row.plugin].append(stored.work_unit(db, row.id))
    return closed


def standing(db: Tx, unit_id: str) -> Attempt:
    if result := stored.standing_row(db, unit_id):
        return stored.attempt_of(result)
    raise InputError(f"the result of {unit_id} is being re-checked; try again shortly")


@dataclass(frozen=True)
class Author:
    volunteer: str
    model: str | None


def authors(db: Tx, unit_id: str) -> list[Author]:
    """Whoever closed the unit, or one of the sub-units that its result rests on."""
    found, todo = [], [unit_id]
    for name in todo:
        for row in reports.full_results(db, name, ResultState.STANDING, ResultState.AGREED):
            model = Provenance.model_validate_json(row.provenance or "{}").model
            found.append(Author(row.name, model))
            children = stored.attempt_of(row).verdict.children
            todo += [child.id for child in children if child.id not in todo]
    return list(dict.fromkeys(found))
