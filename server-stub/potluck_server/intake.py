"""Stores units that their plugins have admitted."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from potluck.seam import Refusal, Status, Tier, WorkUnit
from potluck_server import accounts, jobs, stored
from potluck_server.changes import is_safe_path
from potluck_server.database import Tx
from potluck_server.stored import UnitState

SEARCHED_CHARACTERS = 4000


@dataclass
class Intake:
    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    def extend(self, more: Intake) -> None:
        for name, items in vars(more).items():
            getattr(self, name).extend(items)


@dataclass(frozen=True)
class Placement:
    """Where a unit came from, and how it ranks."""

    origin: str = "operator"
    depth: int = 0
    priority: int = 0
    sources: Mapping[str, str] = field(default_factory=dict)
    """The name of the operator's file or project, by the unit's id."""


def normal(unit: WorkUnit) -> WorkUnit:
    """As the queue stores it: the engine owns the status, and JSON has no tuples."""
    tidy = unit.model_copy(update={"status": Status.OPEN, "deps": tuple(dict.fromkeys(unit.deps))})
    return WorkUnit.model_validate_json(tidy.model_dump_json())


def public(unit: WorkUnit) -> WorkUnit:
    return unit.model_copy(update={"hidden": {}}) if unit.hidden else unit


def hidden_digest(unit: WorkUnit) -> str | None:
    if not unit.hidden:
        return None
    return hashlib.sha256(json.dumps(unit.hidden, sort_keys=True).encode()).hexdigest()


def same_problem(one: WorkUnit, other: WorkUnit) -> bool:
    def problem(unit: WorkUnit) -> object:
        return unit.model_dump(mode="json", include={"plugin", "tier", "spec", "image"})

    return problem(one) == problem(other)


def in_order(units: Iterable[WorkUnit]) -> tuple[list[WorkUnit], list[Refusal]]:
    """Put each unit after those it depends on. Refuse cycles, and two units with one id."""
    given: dict[str, WorkUnit] = {}
    refusals = []
    for unit in map(normal, units):
        if given.setdefault(unit.id, unit) != unit:
            refusals.append(Refusal(unit.id, "another unit already has this id"))
    dependants = defaultdict(list)
    waiting = dict.fromkeys(given, 0)
    for unit in given.values():
        for dep in filter(given.__contains__, unit.deps):
            dependants[dep].append(unit.id)
            waiting[unit.id] += 1
    ready = [name for name, count in waiting.items() if not count]
    for name in ready:
        for dependant in dependants.get(name, ()):
            waiting[dependant] -= 1
            if not waiting[dependant]:
                ready.append(dependant)
    for name in filter(waiting.__getitem__, given):
        through = next(dep for dep in given[name].deps if waiting.get(dep))
        refusals.append(Refusal(name, f"its dependencies form a cycle, by way of {through}"))
    return [given[name] for name in ready], refusals


def objection(db: Tx, unit: WorkUnit, assumed_present: Iterable[str] = ()) -> str | None:
    if not is_safe_path(unit.id):
        return "its id cannot be a folder's name"
    for dep in unit.deps:
        row = stored.unit_row(db, dep)
        if row is None and dep not in assumed_present:
            return f"it depends on {dep}, which is not an admitted unit"
        if row and row.tier == Tier.SCORED:
            return f"it depends on {dep}, and a SCORED unit never closes"
    return None


def add(db: Tx, ordered: Sequence[WorkUnit], placement: Placement) -> Intake:
    done = Intake()
    for unit in ordered:
        if reason := _clash(db, unit) or objection(db, unit):
            done.refusals.append(Refusal(unit.id, reason))
        elif stored.unit_row(db, unit.id):
            _restore_hidden(db, unit)
            done.unchanged.append(unit.id)
        else:
            insert(db, unit, placement)
            done.added.append(unit.id)
    return done


def _clash(db: Tx, unit: WorkUnit) -> str | None:
    row = db.one("SELECT admitted, hidden_digest FROM specs WHERE unit = :id", id=unit.id)
    if row is None:
        return None
    same = public(WorkUnit.model_validate_json(row.admitted)) == public(unit)
    if same and row.hidden_digest == hidden_digest(unit):
        return None
    return "another unit already has this id; `server sync` or `add --replace` replaces it"


def _restore_hidden(db: Tx, unit: WorkUnit) -> None:
    if unit.hidden and not stored.admitted_unit(db, unit.id).hidden:
        write_spec(db, unit)
        if stored.unit_row(db, unit.id).hold == UnitState.INCOMPLETE:
            stored.set_hold(db, unit.id, None)


def insert(db: Tx, unit: WorkUnit, placement: Placement, number: int | None = None) -> None:
    db.run(
        """INSERT INTO units
            (number, id, plugin, image, tier, origin, source, depth, priority, added)
        VALUES (:number, :id, :plugin, '', :tier, :origin, :source, :depth, :priority, :now)""",
        number=number or (db.value("SELECT MAX(number) FROM units") or 0) + 1,
        id=unit.id,
        plugin=unit.plugin,
        tier=unit.tier.value,
        origin=placement.origin,
        source=placement.sources.get(unit.id, ""),
        depth=placement.depth,
        priority=placement.priority,
    )
    write_spec(db, unit)


def write_spec(db: Tx, unit: WorkUnit) -> None:
    """Store an admission, and all that follows from it."""
    values: dict[str, Any] = {"id": unit.id, "plugin": unit.plugin, "image": unit.image or ""}
    db.run("INSERT INTO kinds VALUES (:plugin, :image) ON CONFLICT DO NOTHING", **values)
    db.run(
        """INSERT INTO specs VALUES (:id, :admitted, NULL, :search, :hidden)
        ON CONFLICT (unit) DO UPDATE SET admitted = excluded.admitted, unblocked = NULL,
            search = excluded.search, hidden_digest = excluded.hidden_digest""",
        id=unit.id,
        admitted=unit.model_dump_json(),
        search=f"{unit.id}\n{unit.statement[-SEARCHED_CHARACTERS:]}".casefold(),
        hidden=hidden_digest(unit),
    )
    db.run(
        """UPDATE units SET plugin = :plugin, image = :image, tier = :tier, folded = :folded,
            difficulty = :difficulty, memory_mb = :memory_mb, cores = :cores, seats = :seats,
            trust = :trust, waiting = 0, edition = edition + 1, dirty = dirty + 1
        WHERE id = :id""",
        tier=unit.tier.value,
        folded=int(not unit.deps),
        difficulty=unit.difficulty,
        memory_mb=unit.needs.memory_mb,
        cores=unit.needs.cores,
        trust=accounts.TRUST[unit.needs.trust],
        seats=db.policy.quorum if unit.tier is Tier.CONSENSUS else 1,
        **values,
    )
    former = db.column("DELETE FROM deps WHERE unit = :id RETURNING needs", id=unit.id)
    for dep in former:
        db.run("UPDATE units SET unblocks = unblocks - 1 WHERE id = :id", id=dep)
    for dep in unit.deps:
        db.run("INSERT INTO deps VALUES (:id, :dep)", id=unit.id, dep=dep)
        db.run("UPDATE units SET unblocks = unblocks + 1 WHERE id = :id", id=dep)
    if unit.deps:
        recount_deps(db, unit.id)


def recount_deps(db: Tx, unit_id: str) -> None:
    row = db.one(
        """UPDATE units SET waiting = (
            SELECT COUNT(*) FROM deps d JOIN units n ON n.id = d.needs
            WHERE d.unit = :id AND COALESCE(n.outcome, '') <> 'solved')
        WHERE id = :id RETURNING waiting, folded""",
        id=unit_id,
    )
    if not row.waiting and not row.folded:
        jobs.enqueue(db, jobs.Kind.FOLD, unit_id, jobs.FOLDS)


def fold(db: Tx, unblocked: WorkUnit) -> None:
    """Store what `Plugin.unblock` made, and replay the results that were waiting for it."""
    sql = "UPDATE specs SET unblocked = :record WHERE unit = :id"
    db.run(sql, id=unblocked.id, record=unblocked.model_dump_json())
    db.run("UPDATE units SET folded = 1 WHERE id = :id", id=unblocked.id)
    replay_all(db, unblocked.id)


def replay_all(db: Tx, unit_id: str) -> None:
    for result in stored.results_of(db, unit_id, *stored.TO_REPLAY):
        jobs.enqueue(db, jobs.Kind.REPLAY, result.lease, result.volunteer)


def pin(db: Tx, plugin: str, digest: str) -> bool:
    sql = "INSERT INTO pins VALUES (:plugin, :digest) ON CONFLICT DO NOTHING"
    return db.run(sql, plugin=plugin, digest=digest) > 0


def pins(db: Tx) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for row in db.all("SELECT * FROM pins ORDER BY plugin, digest"):
        found[row.plugin] = (*found.get(row.plugin, ()), row.digest)
    return found
