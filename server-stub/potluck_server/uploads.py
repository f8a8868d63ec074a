"""Stores uploads for replay, and tells volunteers what became of them."""

import hashlib
from dataclasses import dataclass

from potluck.wire import Receipt, Standing, Upload
from potluck_server import jobs, leases, rules, stored
from potluck_server.database import Tx
from potluck_server.stored import ResultState

QUEUED_PER_LEASE_ALLOWED = 4

_STANDINGS = {
    ResultState.QUEUED: (Standing.PENDING, "stored, and waiting for its replay"),
    ResultState.RECHECK: (Standing.PENDING, "it is being replayed again"),
    ResultState.REVIEW: (Standing.PENDING, "it passed, and waits for the operator's approval"),
    ResultState.VOTE: (Standing.PENDING, "it passed, and waits for other volunteers' answers"),
    ResultState.OUTVOTED: (Standing.REFUSED, "the quorum agreed on another answer"),
    ResultState.REFUSED: (Standing.REFUSED, None),
    ResultState.DROPPED: (Standing.SUPERSEDED, None),
    ResultState.SUPERSEDED: (Standing.SUPERSEDED, None),
}


@dataclass(frozen=True)
class SlowDown:
    reason: str
    seconds: float


@dataclass(frozen=True)
class Stored:
    """An upload whose replay has not finished."""

    lease: str


def receipt(db: Tx, lease_id: str) -> Receipt | Stored:
    """`Stored`, for as long as it is worth waiting for a better answer."""
    row = db.one(
        """SELECT r.state, r.outcome, r.reason, r.credit, j.faults FROM results r
        LEFT JOIN jobs j ON j.kind = 'replay' AND j.subject = r.lease WHERE r.lease = :lease""",
        lease=lease_id,
    )
    if row.state == ResultState.QUEUED and row.faults is not None and row.faults < jobs.PATIENCE:
        return Stored(lease_id)
    standing, reason = _STANDINGS.get(row.state, (Standing.ACCEPTED, None))
    return Receipt(
        standing=standing,
        outcome=row.outcome,
        reason=reason or row.reason,
        credit=row.credit,
        conditional=row.state == ResultState.CONDITIONAL,
    )


def still_waiting() -> Receipt:
    standing, reason = _STANDINGS[ResultState.QUEUED]
    return Receipt(standing=standing, reason=reason or "")


def throttle(db: Tx, volunteer: int) -> SlowDown | None:
    row = db.one(
        "SELECT replay_debt, (SELECT COUNT(*) FROM jobs WHERE lane = :id) AS queued"
        " FROM volunteers WHERE id = :id",
        id=volunteer,
    )
    if row.replay_debt > db.now + 3600:
        reason = "your refused uploads have used up this hour's replay time"
        return SlowDown(reason, row.replay_debt - db.now - 3600)
    if row.queued >= QUEUED_PER_LEASE_ALLOWED * db.policy.max_leases:
        return SlowDown(f"{row.queued} of your uploads are waiting for replay", 30)
    return None


def charge(db: Tx, volunteer: int, seconds: float) -> None:
    debt = db.value("SELECT replay_debt FROM volunteers WHERE id = :id", id=volunteer)
    debt = rules.repay(debt, db.now, seconds, db.policy.wasted_replay_seconds)
    db.run("UPDATE volunteers SET replay_debt = :debt WHERE id = :id", id=volunteer, debt=debt)


def receive_all(
    db: Tx, volunteer: int, uploads: tuple[Upload, ...]
) -> list[Receipt | Stored] | SlowDown:
    return throttle(db, volunteer) or [_receive(db, volunteer, upload) for upload in uploads]


def _receive(db: Tx, volunteer: int, upload: Upload) -> Receipt | Stored:
    lease = db.one(
        """SELECT l.id, l.unit, l.volunteer, l.state, u.state AS unit_state, r.digest
        FROM leases l JOIN units u ON u.id = l.unit LEFT JOIN results r ON r.lease = l.id
        WHERE l.id = :id""",
        id=upload.lease,
    )
    if lease is None or (lease.volunteer, lease.unit) != (volunteer, upload.unit):
        return Receipt(standing=Standing.REFUSED, reason="that unit was never leased to you")
    candidate = upload.candidate.model_dump_json()
    digest = digest_of(candidate, upload.evidence)
    if lease.digest == digest:
        return receipt(db, lease.id)
    if lease.digest:
        return Receipt(standing=Standing.REFUSED, reason="this lease already has another upload")
    too_late = lease.unit_state in stored.FINISHED
    db.run(
        """INSERT INTO results
            (lease, unit, volunteer, state, received, digest, candidate, evidence)
        VALUES (:lease, :unit, :me, 'queued', :now, :digest, :candidate, :evidence)""",
        lease=lease.id,
        unit=lease.unit,
        me=volunteer,
        digest=digest,
        candidate=candidate,
        evidence=upload.evidence,
    )
    leases.report(db, lease.id, upload.provenance)
    if too_late:
        leases.end(db, lease, "judged")
        stored.mark(db, lease.id, ResultState.SUPERSEDED, f"the unit is already {lease.unit_state}")
        return receipt(db, lease.id)
    if lease.state != "held":  # late: nobody else should start on the unit meanwhile
        db.run("UPDATE units SET holders = holders + 1 WHERE id = :id", id=lease.unit)
    db.run("UPDATE leases SET state = 'uploaded', ended = :now WHERE id = :id", id=lease.id)
    jobs.enqueue(db, jobs.Kind.REPLAY, lease.id, volunteer)
    return Stored(lease.id)


def digest_of(candidate_json: str, evidence: bytes) -> str:
    return hashlib.sha256(candidate_json.encode() + evidence).hexdigest()
