"""Fills an empty queue from a corpus that has just been through the gate.

Results go through the same rules as when they first arrived, so credit and reputation are worked
out again, never copied.
"""

import json
from dataclasses import dataclass

from potluck.errors import InputError
from potluck.wire import Provenance
from potluck_server import accounts, intake, jobs, layout, leases, operating, stored, tiers, uploads
from potluck_server.database import Row, Tx
from potluck_server.gate import Checked, Report
from potluck_server.snapshot import StoredResult
from potluck_server.stored import ResultState, UnitState

_NO_RESULT = ("failed", "returned", "expired", "void")
_TRIED = ("failed", ResultState.REFUSED, ResultState.SUPERSEDED)


def require_empty(db: Tx) -> None:
    if db.value("SELECT 1 FROM units LIMIT 1"):
        raise InputError("this database already has units; give --database a new one")


@dataclass(frozen=True)
class Backup:
    """What an older copy of the queue knows that no corpus does."""

    project: str | None
    facts: dict[str, object]
    volunteers: list[Row]


def read_backup(db: Tx) -> Backup:
    facts = {name: value for name in ("policy", "signing key") if (value := db.fact(name))}
    sql = "SELECT name, folded_name, token_hash, joined, invited, trusted FROM volunteers"
    return Backup(db.fact("project"), facts, db.all(f"{sql} ORDER BY id"))


def _restore_backup(db: Tx, backup: Backup, project: str) -> None:
    if backup.project != project:
        raise InputError("that backup is not of the database that goes with this corpus")
    for name, value in backup.facts.items():
        db.set_fact(name, db.fact(name, value))
    db.run_many(
        """INSERT INTO volunteers (name, folded_name, token_hash, joined, invited, trusted)
        VALUES (:name, :folded_name, :token_hash, :joined, :invited, :trusted)
        ON CONFLICT DO NOTHING""",
        (row._asdict() for row in backup.volunteers),
    )


def restore(db: Tx, report: Report, backup: Backup | None = None) -> None:
    require_empty(db)
    project = report.project
    if backup:
        _restore_backup(db, backup, project.id)
    db.set_fact("project", project.id)
    db.set_fact("serial", project.serial)
    declared = {"project_name": project.name, "licence": project.licence}
    db.set_fact("policy", db.fact("policy", {}) | declared | {"private": str(project.private)})
    for plugin, digests in project.pins.items():
        for digest in digests:
            intake.pin(db, plugin, digest)
    found = {name: each.stored for name, each in report.units.items() if each.stored}
    ordered, cycles = intake.in_order(each.record.unit for each in found.values())
    if cycles:
        raise InputError(f"{cycles[0].source}: {cycles[0].reason}")
    for unit in ordered:
        if reason := intake.objection(db, unit):
            raise InputError(f"{unit.id}: {reason}")
        record = found[unit.id].record
        placement = intake.Placement(
            record.origin, record.depth, record.priority, {unit.id: record.source}
        )
        intake.insert(db, unit, placement, record.number)
        for line in found[unit.id].attempts:
            _restore_attempt(db, unit.id, line)
    for name in dict.fromkeys([*report.closing_order, *found]):
        if report.units[name].passed:
            _restore_results(db, report.units[name])
    for each in found.values():
        _restore_marks(db, each.record)
    failed = [name for name in found if not report.units[name].passed]
    operating.retire(db, failed, UnitState.WITHDRAWN)


def _volunteer(db: Tx, name: str) -> int:
    """The corpus holds no tokens, so each needs a new one."""
    known = accounts.lookup(db, name)
    return int(known.id) if known else accounts.create(db, name, None)


def _insert_lease(db: Tx, lease: str, unit_id: str, volunteer: int, at: float) -> None:
    db.run(
        """INSERT INTO leases (id, unit, volunteer, model, state, started, expires, deadline, ended)
        VALUES (:id, :unit, :volunteer, '', 'judged', :at, :at, :at, :at) ON CONFLICT DO NOTHING""",
        id=lease,
        unit=unit_id,
        volunteer=volunteer,
        at=at,
    )
    row = leases.find(db, lease)
    if (row.unit, row.volunteer) != (unit_id, volunteer):
        raise InputError(f"the corpus gives the lease {lease} to two units or volunteers")


def _restore_attempt(db: Tx, unit_id: str, line: layout.AttemptLine) -> None:
    volunteer = _volunteer(db, line.volunteer)
    _insert_lease(db, line.lease, unit_id, volunteer, line.started)
    leases.report(db, line.lease, Provenance.model_validate(line.model_dump()))
    leases.teach(db, line.lease, line.lessons)
    db.run(
        "UPDATE leases SET model = :model, state = :state, ended = :ended, searches = :searches,"
        " counted = :counted WHERE id = :id",
        id=line.lease,
        model=line.model or "",
        state=line.state if line.state in _NO_RESULT else "judged",
        ended=line.ended,
        searches=json.dumps(line.searches) if line.searches else None,
        counted=int(line.state in _TRIED and bool(line.model)),
    )
    if line.state in _TRIED:
        leases.bar(db, leases.find(db, line.lease), leases.THIS_MODEL)
    if line.state not in _NO_RESULT:  # its upload follows, if the corpus kept it
        db.run(
            """INSERT INTO results (lease, unit, volunteer, state, received, digest, candidate,
                evidence, outcome, reason, replay_seconds)
            VALUES (:lease, :unit, :volunteer, :state, :at, '-', '', :nothing, :outcome, :reason,
                :seconds) ON CONFLICT DO NOTHING""",
            lease=line.lease,
            unit=unit_id,
            volunteer=volunteer,
            state=line.state if line.state in _TRIED else ResultState.DROPPED.value,
            at=line.started,
            nothing=b"",
            outcome=line.outcome,
            reason=line.reason,
            seconds=line.replay_seconds,
        )


def _insert_result(db: Tx, unit_id: str, result: StoredResult) -> None:
    record = result.record
    volunteer = _volunteer(db, record.volunteer)
    _insert_lease(db, record.lease, unit_id, volunteer, record.received)
    leases.report(db, record.lease, record.provenance)
    candidate = record.candidate.model_dump_json()
    db.run("DELETE FROM results WHERE lease = :lease", lease=record.lease)
    db.run(
        """INSERT INTO results
            (lease, unit, volunteer, state, received, digest, candidate, evidence, approved)
        VALUES (:lease, :unit, :volunteer, 'recheck', :at, :digest, :candidate, :evidence, :by)""",
        lease=record.lease,
        unit=unit_id,
        volunteer=volunteer,
        at=record.received,
        digest=uploads.digest_of(candidate, result.evidence),
        candidate=candidate,
        evidence=result.evidence,
        by=record.approved,
    )


def _restore_results(db: Tx, checked: Checked) -> None:
    if not (checked.stored and checked.unit):
        return
    if checked.unit.deps:
        intake.fold(db, checked.unit)
    for result in checked.stored.results:
        record, replayed = result.record, checked.replays[result.record.lease]
        _insert_result(db, checked.id, result)
        if record.state in (ResultState.AGREED, ResultState.OUTVOTED):
            tiers.record(db, record.lease, replayed)
            stored.mark(db, record.lease, ResultState.VOTE)
        else:
            row = stored.result_row(db, record.lease)
            tiers.settle(db, row, stored.unit_row(db, checked.id), replayed)
        if record.audited and checked.audit:
            sql = "UPDATE results SET audit = :audit WHERE lease = :lease"
            db.run(sql, lease=record.lease, audit=checked.audit.model_dump_json())
            jobs.finish(db, jobs.Kind.AUDIT, record.lease)
    for result in checked.stored.results:
        sql = "UPDATE results SET decided = :at WHERE lease = :lease"
        db.run(sql, lease=result.record.lease, at=result.record.decided)


def _restore_marks(db: Tx, record: layout.UnitFile) -> None:
    # Open votes are secret, so the corpus lacks them, and a disputed unit starts afresh.
    hold = None if record.hold == "disputed" else record.hold
    unit_id = record.unit.id
    if record.hidden_digest and hold not in ("withdrawn", "retired"):
        hold = None if stored.unit_row(db, unit_id).state in stored.CLOSED else "incomplete"
    sql = "UPDATE units SET hold = :hold, added = :added WHERE id = :id"
    db.run(sql, id=unit_id, hold=hold, added=record.added)
    sql = "UPDATE specs SET hidden_digest = :digest WHERE unit = :id"
    db.run(sql, id=unit_id, digest=record.hidden_digest)
