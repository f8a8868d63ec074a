"""A lease's life after it is granted: renewal, expiry, and what a failure costs its unit."""

import json
from collections.abc import Sequence

from potluck.seam import Tier
from potluck.text import printable, shorten
from potluck.wire import MAX_LESSON_CHARACTERS, Provenance, Release
from potluck_server import rules, stored
from potluck_server.database import Row, Tx

THIS_MODEL, THIS_VOLUNTEER = 1, 2


def find(db: Tx, lease_id: str) -> Row:
    return db.one("SELECT * FROM leases WHERE id = :id", id=lease_id)


def renew(db: Tx, volunteer: int, ids: Sequence[str]) -> tuple[str, ...]:
    sql = "SELECT id, deadline FROM leases WHERE volunteer = :me AND state = 'held'"
    held = {row.id: row.deadline for row in db.all(sql, me=volunteer) if row.deadline > db.now}
    kept = tuple(filter(held.__contains__, dict.fromkeys(ids)))
    for lease_id in kept:
        expires = min(db.now + db.policy.lease_seconds, held[lease_id])
        db.run("UPDATE leases SET expires = :expires WHERE id = :id", id=lease_id, expires=expires)
    return kept


def end(db: Tx, lease: Row, state: str) -> None:
    db.run(
        "UPDATE leases SET state = :state, ended = COALESCE(ended, :now) WHERE id = :id",
        id=lease.id,
        state=state,
    )
    db.run(
        "UPDATE units SET holders = holders - :seat, dirty = dirty + 1 WHERE id = :id",
        id=lease.unit,
        seat=int(lease.state in ("held", "uploaded")),
    )


def expire(db: Tx) -> int:
    """Silence costs a unit nothing. Work that hangs until its deadline is not handed back."""
    lapsed = db.all("SELECT * FROM leases WHERE state = 'held' AND expires < :now LIMIT 1000")
    for lease in lapsed:
        end(db, lease, "expired")
        if lease.expires >= lease.deadline:
            bar(db, lease, THIS_MODEL)
    return len(lapsed)


def void(db: Tx, unit_id: str) -> None:
    """The next renewal tells these volunteers to stop paying for the unit."""
    for lease in db.all("SELECT * FROM leases WHERE unit = :id AND state = 'held'", id=unit_id):
        end(db, lease, "void")


def report(db: Tx, lease_id: str, provenance: Provenance) -> None:
    db.run(
        "UPDATE leases SET provenance = :all, tokens = :tokens, usd = :usd WHERE id = :id",
        id=lease_id,
        all=provenance.model_dump_json(),
        tokens=provenance.tokens,
        usd=provenance.usd,
    )


def release(db: Tx, volunteer: int, handed: Release) -> None:
    lease = find(db, handed.lease)
    if lease is None or lease.volunteer != volunteer:
        return
    if lease.state not in ("held", "expired", "void"):
        return
    end(db, lease, "failed" if handed.tried else "returned")
    report(db, lease.id, handed.provenance)
    unit = stored.unit_row(db, lease.unit)
    if not handed.tried or lease.edition != unit.edition:
        return
    if handed.exhausted and unit.tier != Tier.CONSENSUS:
        sql = "UPDATE leases SET searches = :searches WHERE id = :id"
        db.run(sql, id=lease.id, searches=json.dumps(handed.exhausted))
    fail(db, lease, unit, handed.lessons)


def bar(db: Tx, lease: Row, level: int) -> None:
    db.run("UPDATE leases SET barred = :level WHERE id = :id", id=lease.id, level=level)
    db.run("UPDATE units SET tries = tries + 1 WHERE id = :id", id=lease.unit)


def teach(db: Tx, lease_id: str, lessons: Sequence[str]) -> None:
    kept = [shorten(printable(text), MAX_LESSON_CHARACTERS) for text in lessons if text.strip()]
    sql = "UPDATE leases SET lessons = :lessons WHERE id = :id"
    db.run(sql, id=lease_id, lessons=json.dumps(kept) if kept else None)


def fail(db: Tx, lease: Row, unit: Row, lessons: Sequence[str] = ()) -> None:
    """Count a real attempt that came to nothing."""
    bar(db, lease, THIS_MODEL)
    if unit.tier != Tier.CONSENSUS:  # where a lesson could carry an answer to the next voter
        teach(db, lease.id, lessons)
    if lease.model:  # free search must not park a unit before any model has seen it
        db.run("UPDATE leases SET counted = 1 WHERE id = :id", id=lease.id)
        _park_if_spent(db, lease, unit)


def _park_if_spent(db: Tx, lease: Row, unit: Row) -> None:
    needs = stored.work_unit(db, unit.id).needs
    limits = {
        "attempts": needs.max_attempts or db.policy.park_attempts,
        "usd": db.policy.park_usd if needs.max_usd is None else needs.max_usd,
        "tokens": needs.max_tokens,
    }
    spent = db.all(
        "SELECT volunteer, COUNT(*) AS attempts, SUM(usd) AS usd, SUM(tokens) AS tokens"
        " FROM leases WHERE unit = :id AND counted = 1 GROUP BY volunteer",
        id=unit.id,
    )
    for measure, limit in limits.items():
        amounts = {row.volunteer: float(getattr(row, measure)) for row in spent}
        if limit is not None and amounts[lease.volunteer] >= max(limit, 1e-9):
            sql = "UPDATE leases SET barred = :level WHERE id = :id"
            db.run(sql, id=lease.id, level=THIS_VOLUNTEER)
        if unit.hold is None and rules.fleet_has_spent(amounts.values(), limit):
            stored.set_hold(db, unit.id, "parked")


def forgive(db: Tx, unit_id: str) -> None:
    """The problem has moved on, so whoever failed at it may try again. Voters may not."""
    db.run(
        """UPDATE leases SET barred = 0, counted = 0, searches = NULL WHERE unit = :id
        AND id NOT IN (SELECT lease FROM results WHERE unit = :id AND state = 'vote')""",
        id=unit_id,
    )
