"""Reads the queue for the corpus, the command line and the site."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from potluck.seam import Attempt, Candidate, Status, Verdict, WorkUnit
from potluck.wire import Account, Project, Provenance
from potluck_server import accounts, intake, layout, stored
from potluck_server.changes import Change
from potluck_server.database import Row, Tx
from potluck_server.stored import ResultState, UnitState


def project(db: Tx) -> Project:
    policy = db.policy
    return Project(
        name=policy.project_name,
        licence=policy.licence,
        plugins=tuple(db.column("SELECT DISTINCT plugin FROM kinds ORDER BY plugin")),
        pins=intake.pins(db),
        open_signup=policy.open_signup,
        private=policy.private,
        contact=policy.contact,
    )


def account(db: Tx, volunteer: int) -> Account:
    row = db.one("SELECT * FROM volunteers WHERE id = :id", id=volunteer)
    reputation = accounts.reputation(row)
    return Account(name=row.name, credit=row.credit, results=row.results, reputation=reputation)


def volunteers(db: Tx, most: int = 10**9) -> list[dict[str, Any]]:
    sql = "SELECT * FROM volunteers ORDER BY credit DESC, results DESC, id LIMIT :most"
    return [
        {
            "name": row.name,
            "credit": row.credit,
            "results": row.results,
            "reputation": accounts.reputation(row),
            "trusted": bool(row.trusted),
            "revoked": row.token_hash is None,
        }
        for row in db.all(sql, most=most)
    ]


def census(db: Tx) -> dict[str, int]:
    return dict(db.all("SELECT state, COUNT(*) AS units FROM units GROUP BY state"))


def backlog(db: Tx) -> dict[str, int]:
    queued = dict(db.all("SELECT kind, COUNT(*) AS jobs FROM jobs GROUP BY kind"))
    unmerged = db.value("SELECT COUNT(*) FROM units WHERE dirty > 0")
    return {"replay": 0, "fold": 0, "audit": 0, **queued, "merge": unmerged}


def working(db: Tx) -> int:
    return int(db.value("SELECT COUNT(DISTINCT volunteer) FROM leases WHERE state = 'held'"))


def find_units(
    db: Tx, text: str = "", state: str = "", after: int = 0, most: int = 50
) -> list[Row]:
    pattern = "".join("!" + c if c in "!%_" else c for c in text.casefold().strip()[:200])
    return db.all(
        """SELECT u.*, v.name AS solver, COALESCE(u.note, r.reason) AS reason FROM units u
        LEFT JOIN results r ON r.lease = u.standing LEFT JOIN volunteers v ON v.id = r.volunteer
        WHERE u.number > :after AND (:state = '' OR u.state = :state) AND (:text = '%%' OR EXISTS (
            SELECT 1 FROM specs s WHERE s.unit = u.id AND s.search LIKE :text ESCAPE '!'))
        ORDER BY u.number LIMIT :most""",
        text=f"%{pattern}%",
        state=str(state),
        after=after,
        most=most,
    )


def summary(row: Row) -> dict[str, Any]:
    """Of a row from `find_units`."""
    shown = "id plugin tier state difficulty priority origin tries score solver reason"
    return {name: getattr(row, name) for name in shown.split()} | {
        "conditional": row.conditionals > 0
    }


def attempts(db: Tx, unit_id: str, ended_only: bool = False) -> list[layout.AttemptLine]:
    rows = db.all(
        """SELECT l.*, v.name, r.state AS result, r.outcome, r.reason, r.replay_seconds
        FROM leases l JOIN volunteers v ON v.id = l.volunteer LEFT JOIN results r ON r.lease = l.id
        WHERE l.unit = :id ORDER BY l.started, l.id""",
        id=unit_id,
    )
    return [
        layout.AttemptLine(
            **json.loads(row.provenance) if row.provenance else {"model": row.model or None},
            lease=row.id,
            unit=unit_id,
            volunteer=row.name,
            started=row.started,
            ended=row.ended,
            state=row.result or row.state,
            outcome=row.outcome,
            # An answer stays hidden until its quorum, and a verdict's reason may quote it.
            reason="" if _may_reveal(row, db, unit_id) else row.reason or "",
            replay_seconds=row.replay_seconds,
            lessons=json.loads(row.lessons or "[]"),
            searches=json.loads(row.searches or "[]"),
        )
        for row in rows
        if not ended_only or row.state not in ("held", "uploaded")
    ]


def _may_reveal(row: Row, db: Tx, unit_id: str) -> bool:
    if not row.reason or row.result in stored.PUBLISHED:
        return False
    unit = stored.unit_row(db, unit_id)
    return bool(unit.tier == "CONSENSUS" and not unit.standing)


def full_results(db: Tx, unit_id: str, *states: str) -> list[Row]:
    sql = """SELECT r.*, v.name, l.provenance FROM results r
        JOIN volunteers v ON v.id = r.volunteer JOIN leases l ON l.id = r.lease
        WHERE r.unit = :id AND :states LIKE '% ' || r.state || ' %' ORDER BY r.decided, r.lease"""
    return db.all(sql, id=unit_id, states=f" {' '.join(states)} ")


def result_record(row: Row) -> layout.ResultFile:
    """Of a row from `full_results`."""
    verdict = Verdict.model_validate_json(row.verdict)
    children = tuple(map(intake.public, verdict.children))
    audit = Change.model_validate_json(row.audit).files if row.audit else {}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in audit.items()}
    return layout.ResultFile(
        lease=row.lease,
        volunteer=row.name,
        state=row.state,
        received=row.received,
        decided=row.decided,
        approved=row.approved,
        credit=row.credit,
        provenance=Provenance.model_validate_json(row.provenance or "{}"),
        candidate=Candidate.model_validate_json(row.candidate),
        verdict=verdict.model_copy(update={"children": children, "evidence": b""}),
        audited=None if row.audit is None else digests,
    )


def folder(db: Tx, unit: Row) -> dict[str, bytes]:
    """All of a unit's files in the corpus."""
    spec = db.one("SELECT admitted, hidden_digest FROM specs WHERE unit = :id", id=unit.id)
    admitted = WorkUnit.model_validate_json(spec.admitted)
    blocked = unit.hold or unit.waiting
    status = Status.SOLVED if unit.standing else Status.BLOCKED if blocked else Status.OPEN
    record = layout.UnitFile(
        number=unit.number,
        origin=unit.origin,
        source=unit.source,
        depth=unit.depth,
        priority=unit.priority,
        added=unit.added,
        hold=unit.hold,
        digest=layout.digest_of(admitted),
        hidden_digest=spec.hidden_digest,
        unit=admitted.model_copy(update={"hidden": {}, "status": status}),
    )
    files = {layout.UNIT: record.encode()}
    if lines := attempts(db, unit.id, ended_only=True):
        files[layout.ATTEMPTS] = "".join(f"{line.model_dump_json()}\n" for line in lines).encode()
    if unit.standing or unit.conditionals:
        for row in full_results(db, unit.id, *stored.PUBLISHED):
            files |= layout.result_files(result_record(row), row.evidence, stored.files_of(row))
    return files


@dataclass(frozen=True)
class Entry:
    """A unit, with all that stands for it."""

    unit: WorkUnit
    """As it is handed out, with its hidden part."""
    state: UnitState
    origin: str
    result: Attempt | None
    volunteer: str | None
    files: dict[str, bytes]
    """What was merged for the result, the audit's files included."""


def entry(db: Tx, unit_id: str) -> Entry | None:
    if (row := stored.unit_row(db, unit_id)) is None:
        return None
    result = next(iter(full_results(db, unit_id, ResultState.STANDING)), None)
    return Entry(
        unit=stored.work_unit(db, unit_id),
        state=UnitState(row.state),
        origin=row.origin,
        result=result and stored.attempt_of(result),
        volunteer=result and result.name,
        files=stored.files_of(result) if result else {},
    )
