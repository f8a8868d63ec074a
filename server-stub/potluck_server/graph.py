"""Conditional results, and what follows when a unit closes, reopens or is no longer needed."""

from collections.abc import Iterable, Sequence

from potluck.seam import Outcome, Tier, Verdict, WorkUnit
from potluck_server import credit, intake, jobs, leases, rules, stored
from potluck_server.database import Row, Tx
from potluck_server.stored import ResultState, UnitState


def assumed(verdict: Verdict) -> list[str]:
    return list(dict.fromkeys([*verdict.assumes, *(child.id for child in verdict.children)]))


def reaches(db: Tx, starts: Iterable[str], target: str) -> bool:
    """Whether any of these units rests on the target, by dependency or by assumption."""
    seen = set(starts)
    frontier = list(seen)
    while frontier and target not in seen:
        below = db.column(
            """SELECT needs FROM deps WHERE unit = :id UNION
            SELECT a.needs FROM results r JOIN assumptions a ON a.result = r.lease
            WHERE r.unit = :id AND r.state IN ('conditional', 'standing')""",
            id=frontier.pop(),
        )
        frontier += set(below) - seen
        seen.update(below)
    return target in seen


def objection(db: Tx, unit: Row, verdict: Verdict) -> str | None:
    """Why the engine cannot hold this verdict's assumptions, if it cannot."""
    names = assumed(verdict)
    if not names:
        return "a split must name its sub-units" if verdict.outcome is Outcome.SPLIT else None
    if unit.tier != Tier.VERIFIED:
        return "only a VERIFIED unit's result can be conditional"
    children = {child.id: child for child in verdict.children}
    if len(children) > rules.MAX_CHILDREN:
        return f"a split may have {rules.MAX_CHILDREN} sub-units at most"
    if children and unit.depth >= rules.MAX_DEPTH:
        return f"splits may go {rules.MAX_DEPTH} levels deep at most"
    ordered, refusals = intake.in_order(verdict.children)
    if refusals:
        return f"the sub-unit {refusals[0].source}: {refusals[0].reason}"
    for child in ordered:
        if child.tier is not Tier.VERIFIED:
            return f"the sub-unit {child.id} is not VERIFIED"
        if reason := intake.objection(db, child, children):
            return f"the sub-unit {child.id}: {reason}"
    for name in names:
        row = stored.unit_row(db, name)
        if row is None:
            if name not in children:
                return f"it assumes {name}, which is not a unit"
        elif row.tier != Tier.VERIFIED:
            return f"it assumes {name}, which is not VERIFIED"
        elif row.state in (UnitState.DISPROVED, UnitState.WITHDRAWN):
            return f"it assumes {name}, which is {row.state}"
        elif name in children and not intake.same_problem(
            children[name], stored.admitted_unit(db, name)
        ):
            return f"the sub-unit {name} has the id of a different unit"
    if reaches(db, [*names, *(dep for child in ordered for dep in child.deps)], unit.id):
        return "it assumes this unit itself, or one that rests on it"
    return None


def surplus(db: Tx, unit: Row, result: Row, verdict: Verdict) -> str | None:
    """Why a new conditional result would add nothing, if it would not."""
    rows = db.all(
        "SELECT r.lease, r.volunteer, r.state, a.needs FROM results r"
        " JOIN assumptions a ON a.result = r.lease WHERE r.unit = :id AND r.lease <> :lease",
        id=unit.id,
        lease=result.lease,
    )
    names = set(assumed(verdict))
    if all(_is_solved(db, name) for name in names):
        return None
    for lease in {row.lease for row in rows if row.state == ResultState.CONDITIONAL}:
        if {row.needs for row in rows if row.lease == lease} == names:
            return "another result already rests on the same units"
    own = {row.lease for row in rows if row.volunteer == result.volunteer}
    if len(own) >= rules.MAX_CONDITIONALS_EACH:
        return f"you have already sent {len(own)} conditional results for this unit"
    return None


def _is_solved(db: Tx, unit_id: str) -> bool:
    return bool(db.value("SELECT outcome FROM units WHERE id = :id", id=unit_id) == "solved")


def _assumed_by(db: Tx, lease: str) -> list[str]:
    return db.column("SELECT needs FROM assumptions WHERE result = :lease", lease=lease)


def link(db: Tx, unit: Row, result: Row, verdict: Verdict) -> bool:
    """Publish the sub-units and record the assumptions. Return whether all are solved already."""
    names = assumed(verdict)
    former = [name for name in _assumed_by(db, result.lease) if name not in names]
    placement = intake.Placement("split", unit.depth + 1, unit.priority)
    for child in intake.in_order(verdict.children)[0]:
        if stored.unit_row(db, child.id) is None:
            intake.insert(db, child, placement)
            _inherit(db, child, former)
    db.run("DELETE FROM assumptions WHERE result = :lease", lease=result.lease)
    for name in names:
        db.run("INSERT INTO assumptions VALUES (:lease, :name)", lease=result.lease, name=name)
        db.run(
            "UPDATE units SET hold = NULL, dirty = dirty + 1"
            " WHERE id = :id AND hold = 'retired' AND origin = 'split'",
            id=name,
        )
    _retire_unneeded(db, former)
    return all(_is_solved(db, name) for name in names)


def _inherit(db: Tx, heir: WorkUnit, former: Sequence[str]) -> None:
    """A split that is replayed against a new admission may give its sub-units new ids.

    The results of the one that read the same move to the heir, and count only if they pass there.
    """
    for name in former:
        is_twin = heir.statement and stored.admitted_unit(db, name).statement == heir.statement
        is_free = not resting_on(db, name, ResultState.STANDING)
        if is_twin and is_free and stored.unit_row(db, name).origin == "split":
            reopen(db, name)
            for result in stored.results_of(db, name, ResultState.RECHECK, ResultState.CONDITIONAL):
                move = {"heir": heir.id, "lease": result.lease}
                db.run("UPDATE results SET unit = :heir WHERE lease = :lease", **move)
                db.run("UPDATE leases SET unit = :heir WHERE id = :lease", **move)
            stored.refresh(db, name)
            stored.refresh(db, heir.id)


def recount_unblocks(db: Tx, names: Iterable[str]) -> None:
    db.run_many(
        """UPDATE units SET unblocks = (SELECT COUNT(*) FROM deps WHERE needs = units.id) + (
            SELECT COUNT(*) FROM assumptions a JOIN results r ON r.lease = a.result
            WHERE a.needs = units.id AND r.state IN ('conditional', 'recheck'))
        WHERE id = :id""",
        ({"id": name} for name in names),
    )


def _retire_unneeded(db: Tx, names: Sequence[str]) -> None:
    """Those of these that are open sub-units with nothing resting on them, and so on down."""
    recount_unblocks(db, names)
    for name in names:
        if db.run(
            """UPDATE units SET hold = 'retired', dirty = dirty + 1
            WHERE id = :id AND origin = 'split' AND unblocks = 0 AND outcome IS NULL
                AND COALESCE(hold, 'parked') = 'parked'""",
            id=name,
        ):
            leases.void(db, name)
            for below in stored.results_of(db, name, ResultState.CONDITIONAL):
                drop(db, below, "nobody needs its unit any more")


def resting_on(db: Tx, unit_id: str, *states: str) -> list[Row]:
    rows = db.all(
        "SELECT r.lease, r.unit, r.volunteer, r.state FROM assumptions a"
        " JOIN results r ON r.lease = a.result WHERE a.needs = :id",
        id=unit_id,
    )
    return [row for row in rows if row.state in states]


def drop(db: Tx, result: Row, reason: str, state: ResultState = ResultState.DROPPED) -> None:
    """Give up a result that has not closed its unit, and the sub-units that only it needed."""
    stored.mark(db, result.lease, state, reason)
    stored.refresh(db, result.unit)
    db.run("UPDATE leases SET barred = 0 WHERE id = :id AND counted = 0", id=result.lease)
    _retire_unneeded(db, _assumed_by(db, result.lease))


def stop_work(db: Tx, unit_id: str, reason: str, state: ResultState) -> None:
    leases.void(db, unit_id)
    waiting = ResultState.CONDITIONAL, ResultState.REVIEW, ResultState.VOTE, ResultState.RECHECK
    for result in stored.results_of(db, unit_id, *waiting):
        drop(db, result, reason, state)


def drop_what_assumes(db: Tx, unit_id: str, what_happened: str) -> None:
    for result in resting_on(db, unit_id, ResultState.CONDITIONAL):
        drop(db, result, f"it assumed {unit_id}, which {what_happened}")
        statement = stored.admitted_unit(db, unit_id).statement or unit_id
        lesson = f"An earlier attempt assumed this, which {what_happened}:\n{statement}"
        leases.teach(db, result.lease, [lesson])


def closed(db: Tx, unit: Row, outcome: str) -> None:
    stop_work(db, unit.id, "another result closed the unit", ResultState.SUPERSEDED)
    if outcome == UnitState.DISPROVED:
        drop_what_assumes(db, unit.id, "was disproved")
        return
    for result in resting_on(db, unit.id, ResultState.CONDITIONAL):
        if all(_is_solved(db, name) for name in _assumed_by(db, result.lease)):
            jobs.enqueue(db, jobs.Kind.REPLAY, result.lease, result.volunteer)
    for dependant in db.column("SELECT unit FROM deps WHERE needs = :id", id=unit.id):
        intake.recount_deps(db, dependant)


def reopen(db: Tx, unit_id: str) -> None:
    """Put a unit's results in doubt until they pass again, and so those that rest on it."""
    doubted = [unit_id]
    seen = {unit_id}
    for name in doubted:
        row = stored.unit_row(db, name)
        db.run(
            "UPDATE units SET outcome = NULL, standing = NULL, score = NULL, edition = edition + 1"
            " WHERE id = :id",
            id=name,
        )
        if row.standing:
            stored.mark(db, row.standing, ResultState.RECHECK)
            credit.count_result(db, row.standing, -1)
        stored.refresh(db, name)
        intake.replay_all(db, name)
        if row.outcome != UnitState.SOLVED:
            continue
        dependants = db.column("SELECT unit FROM deps WHERE needs = :id", id=name)
        for dependant in dependants:
            db.run("UPDATE units SET folded = 0 WHERE id = :id", id=dependant)
            intake.recount_deps(db, dependant)
        above = {*dependants, *(r.unit for r in resting_on(db, name, ResultState.STANDING))} - seen
        doubted += sorted(above)
        seen |= above
