"""Chooses the units to lease to a volunteer."""

import json
import secrets
from collections.abc import Sequence

from potluck.seam import Status, Tier
from potluck.wire import Lease, LeaseRequest, Leases
from potluck_server import accounts, intake, jobs, rules, stored
from potluck_server.database import Row, Tx

_OFFERS = """
    SELECT id, number, rank, tier, tries, edition, standing FROM units u
    WHERE state = 'open' AND plugin = :plugin AND image = :image
        AND memory_mb <= :memory_mb AND cores <= :cores AND seasoned <= :seasoned
        AND trust <= :trust
        AND (tries + holders = 0 OR NOT EXISTS (
            SELECT 1 FROM leases l WHERE l.unit = u.id AND (
                (l.barred = 1 AND l.model = :model AND (l.volunteer = :me OR :anyone = 1))
                OR (l.volunteer = :me AND (l.barred = 2 OR l.state IN ('held', 'uploaded'))))))
    ORDER BY rank DESC, number LIMIT :count"""


def lease(db: Tx, volunteer: int, request: LeaseRequest) -> Leases:
    account = db.one("SELECT * FROM volunteers WHERE id = :id", id=volunteer)
    if account.token_hash is None:
        return Leases(leases=(), idle_reason="the operator has revoked this token")
    held = db.all(
        "SELECT id, unit, request, expires, deadline FROM leases"
        " WHERE volunteer = :me AND state = 'held'",
        me=volunteer,
    )
    if request.key and (again := [row for row in held if row.request == request.key]):
        return Leases(leases=tuple(_repeat(db, row) for row in again))
    if (count := min(request.count, db.policy.max_leases - len(held))) <= 0:
        reason = f"you hold {len(held)} leases, which is this project's limit"
        return Leases(leases=(), idle_reason=reason, busy=True)
    kinds, obstacles = _runnable(db, request)
    wanted = {
        "me": volunteer,
        "model": request.model or "",
        "memory_mb": 10**7 if request.memory_mb is None else request.memory_mb,
        "cores": 10**4 if request.cores is None else request.cores,
        "trust": accounts.trust_level(account),
        "seasoned": int(accounts.reputation(account) > 0),
    }
    # What someone else reports having tried with this model is offered once nothing else waits.
    for anyone in (1, 0):
        offers = [
            row
            for plugin, image in kinds
            for row in db.all(
                _OFFERS, plugin=plugin, image=image, count=count, anyone=anyone, **wanted
            )
        ]
        if offers:
            offers.sort(key=lambda row: (-row.rank, row.number))
            return Leases(leases=tuple(_grant(db, volunteer, request, o) for o in offers[:count]))
    busy = bool(kinds) and (
        jobs.any_in_hand(db) or bool(db.value("SELECT 1 FROM leases WHERE state = 'held' LIMIT 1"))
    )
    reasons = [*obstacles, *filter(None, (_passed_over(db, *kind, wanted) for kind in kinds))]
    usual = "all the open work is leased" if busy else "the project has no open units"
    return Leases(leases=(), idle_reason="; ".join(reasons[:4]) or usual, busy=busy)


def _runnable(db: Tx, request: LeaseRequest) -> tuple[list[tuple[str, str]], list[str]]:
    """The plugins and images that this volunteer can run, and why it cannot run the others."""
    kinds, obstacles = [], []
    pins = intake.pins(db)
    for plugin, image in db.all("SELECT plugin, image FROM kinds"):
        own = request.images.get(plugin)
        if own is None:
            obstacle = f"open units need the plugin {plugin}, which you do not run"
        elif image and image not in (own, *request.project_images):
            obstacle = f"open units need the project's image {image}, which you have not approved"
        elif not image and own not in pins.get(plugin, ()):
            accepted = " or ".join(pins.get(plugin, ())) or "none yet"
            obstacle = (
                f"your image for {plugin} is {own}, and this project accepts {accepted}; "
                "install the version of Potluck that the project runs"
            )
        else:
            kinds.append((plugin, image))
            continue
        if _first_open(db, plugin, image):
            obstacles.append(obstacle)
    return kinds, obstacles


def _first_open(db: Tx, plugin: str, image: str) -> Row:
    return db.one(
        "SELECT memory_mb, cores, trust, tier FROM units"
        " WHERE state = 'open' AND plugin = :plugin AND image = :image"
        " ORDER BY rank DESC, number LIMIT 1",
        plugin=plugin,
        image=image,
    )


def _passed_over(db: Tx, plugin: str, image: str, wanted: dict[str, object]) -> str | None:
    if (unit := _first_open(db, plugin, image)) is None:
        return None
    if unit.memory_mb > wanted["memory_mb"] or unit.cores > wanted["cores"]:
        return f"open {plugin} units need {unit.memory_mb} MB and {unit.cores:g} cores"
    if unit.trust > wanted["trust"]:
        return f"open {plugin} units are only for volunteers whom the operator vouches for"
    if unit.tier == Tier.CONSENSUS:
        return f"the open {plugin} units need answers from other, established volunteers"
    means = f"with {wanted['model']}" if wanted["model"] else "without a model"
    return f"you have tried every open {plugin} unit {means}"


def _grant(db: Tx, volunteer: int, request: LeaseRequest, row: Row) -> Lease:
    # Ids that rise with time keep the index's writes together.
    lease_id = f"{int(db.now * 1000):011x}{secrets.token_hex(10)}"
    granted = _describe(db, lease_id, row)
    db.run("UPDATE units SET holders = holders + 1 WHERE number = :number", number=row.number)
    db.run(
        """INSERT INTO leases
            (id, unit, volunteer, model, state, started, expires, deadline, request, edition)
        VALUES (:id, :unit, :me, :model, 'held', :now, :expires, :deadline, :key, :edition)""",
        id=lease_id,
        unit=row.id,
        me=volunteer,
        model=request.model or "",
        expires=db.now + granted.seconds,
        deadline=db.now + (granted.deadline_seconds or 0),
        key=request.key,
        edition=row.edition,
    )
    return granted


def _repeat(db: Tx, held: Row) -> Lease:
    left = {"seconds": held.expires - db.now, "deadline_seconds": held.deadline - db.now}
    return _describe(db, held.id, stored.unit_row(db, held.unit)).model_copy(update=left)


def _describe(db: Tx, lease_id: str, row: Row) -> Lease:
    unit = stored.work_unit(db, row.id)
    policy = db.policy
    # A unit's own limit is on the work; the lease also has to cover the upload.
    limit = unit.needs.max_seconds
    deadline = min(limit + policy.lease_seconds, 10**8) if limit else policy.lease_deadline_seconds
    lessons, searches = notes(db, row.id) if row.tries else ((), ())
    best = stored.standing_row(db, row.id) if row.standing else None
    return Lease(
        id=lease_id,
        unit=unit.model_copy(update={"hidden": {}, "status": Status.CLAIMED}),
        seconds=min(policy.lease_seconds, deadline),
        deadline_seconds=deadline,
        lessons=tuple(lessons),
        exhausted=tuple(searches),
        best=best and stored.attempt_of(best).candidate,
        best_score=best and best.score,
    )


def notes(db: Tx, unit_id: str) -> tuple[Sequence[str], Sequence[str]]:
    """The newest distinct lessons, oldest first, and the searches that have failed."""
    rows = db.all(
        "SELECT lessons, searches FROM leases"
        " WHERE unit = :id AND (lessons IS NOT NULL OR searches IS NOT NULL)"
        " ORDER BY ended DESC, id DESC LIMIT 100",
        id=unit_id,
    )
    lessons: dict[str, str] = {}
    searches: dict[str, None] = {}
    for row in rows:
        for lesson in reversed(json.loads(row.lessons or "[]")):
            lessons.setdefault(" ".join(lesson.split()), lesson)
        searches |= dict.fromkeys(json.loads(row.searches or "[]"))
    return [*lessons.values()][: rules.MAX_LESSONS][::-1], [*searches][: rules.MAX_SEARCHES]
