"""Intake and leases."""

import secrets
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, exists, select

from potluck.seam import Refusal, Status, WorkUnit
from potluck.wire import Lease, LeaseRequest, Leases, Release
from potluck_server.tables import leases, units

LEASE_SECONDS = 120


def add(db: Connection, admitted: Iterable[WorkUnit]) -> list[Refusal]:
    refusals = []
    for unit in admitted:
        record = unit.model_dump_json()
        stored = db.scalar(select(units.c.record).where(units.c.id == unit.id))
        if stored is None:
            db.execute(
                units.insert().values(
                    id=unit.id, plugin=unit.plugin, status=Status.OPEN, record=record
                )
            )
        elif stored != record:
            refusals.append(Refusal(unit.id, "another unit already has this id"))
    return refusals


def _end(db: Connection, lease_id: str, unit_id: str, state: str) -> None:
    db.execute(leases.update().where(leases.c.id == lease_id).values(state=state))
    claimed = units.update().where(units.c.id == unit_id, units.c.status == Status.CLAIMED)
    db.execute(claimed.values(status=Status.OPEN))


def lease(db: Connection, volunteer: int, request: LeaseRequest, now: float) -> Leases:
    for old in db.execute(leases.select().where(leases.c.state == "held", leases.c.expires < now)):
        _end(db, old.id, old.unit, "ended")
    model = request.model or ""
    tried = exists().where(
        leases.c.unit == units.c.id, leases.c.model == model, leases.c.state == "tried"
    )
    wanted = units.c.status == Status.OPEN, units.c.plugin.in_(request.images), ~tried
    granted = []
    for row in db.execute(units.select().where(*wanted).limit(request.count)).all():
        unit = WorkUnit.model_validate_json(row.record)
        granted.append(Lease(id=secrets.token_hex(16), unit=unit, seconds=LEASE_SECONDS))
        db.execute(units.update().where(units.c.id == unit.id).values(status=Status.CLAIMED))
        held = {"state": "held", "expires": now + LEASE_SECONDS, "model": model}
        db.execute(
            leases.insert().values(id=granted[-1].id, unit=unit.id, volunteer=volunteer, **held)
        )
    reason = "" if granted else "the project has no open unit that this model has not tried"
    return Leases(leases=tuple(granted), idle_reason=reason)


def renew(db: Connection, volunteer: int, ids: Sequence[str], now: float) -> list[str]:
    held = leases.c.id.in_(ids), leases.c.volunteer == volunteer, leases.c.state == "held"
    renewal = leases.update().where(*held).values(expires=now + LEASE_SECONDS)
    return list(db.scalars(renewal.returning(leases.c.id)))


def release(db: Connection, volunteer: int, handed: Release) -> None:
    held = leases.c.id == handed.lease, leases.c.volunteer == volunteer, leases.c.state == "held"
    if unit_id := db.scalar(select(leases.c.unit).where(*held)):
        _end(db, handed.lease, unit_id, "tried" if handed.tried else "ended")
