"""What an operator can do to units, results and volunteers."""

from collections.abc import Sequence

from potluck.errors import InputError
from potluck.seam import Refusal, Tier, WorkUnit
from potluck_server import accounts, graph, intake, jobs, leases, stored, tiers
from potluck_server.database import Row, Tx
from potluck_server.stored import ResultState, UnitState


def replace(db: Tx, ordered: Sequence[WorkUnit], placement: intake.Placement) -> intake.Intake:
    """Store new admissions under their ids, and queue the old results for replay against them.

    A result that assumes a changed unit survives only if its own unit is in `ordered`, changed or
    not: that is what shows that the two were admitted from the same sources.
    """
    done = intake.Intake()
    given = {unit.id for unit in ordered}
    for unit in ordered:
        row = stored.unit_row(db, unit.id)
        if row is None:
            done.extend(intake.add(db, [unit], placement))
            continue
        old, source = stored.admitted_unit(db, unit.id), placement.sources.get(unit.id, row.source)
        if old != unit and (reason := _other_source(row, source) or _cannot_replace(db, old, unit)):
            done.refusals.append(Refusal(unit.id, reason))
            continue
        if row.hold == UnitState.RETIRED:
            stored.set_hold(db, unit.id, None)
        if source != row.source:
            sql = "UPDATE units SET source = :source, dirty = dirty + 1 WHERE id = :id"
            db.run(sql, id=unit.id, source=source)
        if old == unit:
            done.unchanged.append(unit.id)
        else:
            _replace(db, old, unit, given)
            done.replaced.append(unit.id)
    if done.replaced:  # each lease looks through these, and each revision brings another image
        db.run("DELETE FROM kinds WHERE (plugin, image) NOT IN (SELECT plugin, image FROM units)")
    return done


def _other_source(row: Row, source: str) -> str | None:
    if row.source in ("", source):
        return None
    return f"a unit from {row.source} has this id; if it is the same, give --source {row.source}"


def _cannot_replace(db: Tx, old: WorkUnit, new: WorkUnit) -> str | None:
    if (old.plugin, old.tier) != (new.plugin, new.tier):
        return "a unit's plugin and tier cannot change; give it a new id"
    if graph.reaches(db, new.deps, new.id):
        return "its dependencies would form a cycle"
    return intake.objection(db, new)


def _replace(db: Tx, old: WorkUnit, new: WorkUnit, vouched: set[str]) -> None:
    graph.reopen(db, new.id)
    intake.write_spec(db, new)
    if stored.unit_row(db, new.id).hold in ("parked", "disputed", "incomplete"):
        stored.set_hold(db, new.id, None)
    if intake.same_problem(old, new):
        return
    leases.void(db, new.id)
    # Approvals, answers and history were about the old problem.
    db.run("UPDATE results SET approved = NULL WHERE unit = :id", id=new.id)
    for result in stored.results_of(db, new.id, ResultState.REVIEW):
        stored.mark(db, result.lease, ResultState.RECHECK)
    past = ResultState.VOTE, ResultState.AGREED, ResultState.OUTVOTED, ResultState.BEATEN
    for result in stored.results_of(db, new.id, *past):
        stored.mark(db, result.lease, ResultState.DROPPED, "the unit was replaced")
    leases.forgive(db, new.id)
    stored.refresh(db, new.id)
    intake.replay_all(db, new.id)
    for result in graph.resting_on(db, new.id, ResultState.CONDITIONAL, ResultState.RECHECK):
        if result.unit not in vouched:
            graph.drop(db, result, f"it assumed {new.id}, which was replaced")


def retire(db: Tx, ids: Sequence[str], hold: UnitState = UnitState.RETIRED) -> None:
    """Stop handing these units out. A result that already stands stays in the corpus."""
    for unit_id in ids:
        row = stored.require(db, unit_id)
        stored.set_hold(db, unit_id, hold.value)
        graph.stop_work(db, unit_id, f"the unit was {hold}", ResultState.DROPPED)
        if row.outcome is None:
            graph.drop_what_assumes(db, unit_id, f"was {hold}")


def resume(db: Tx, ids: Sequence[str]) -> None:
    """Offer units again, with a fresh allowance, and to the models that failed at them too."""
    for unit_id in ids:
        row = stored.require(db, unit_id)
        if row.hold == UnitState.INCOMPLETE:
            raise InputError(f"{unit_id} lacks its hidden part; `potluck server add` it again")
        stored.set_hold(db, unit_id, None)
        leases.forgive(db, unit_id)
        intake.recount_deps(db, unit_id)


def prioritise(db: Tx, ids: Sequence[str], priority: int) -> None:
    """Sub-units follow their parent."""
    todo = [stored.require(db, unit_id).id for unit_id in ids]
    seen = set(todo)
    for unit_id in todo:
        sql = "UPDATE units SET priority = :priority, dirty = dirty + 1 WHERE id = :id"
        db.run(sql, id=unit_id, priority=priority)
        below = db.column(
            """SELECT u.id FROM results r JOIN assumptions a ON a.result = r.lease
            JOIN units u ON u.id = a.needs
            WHERE r.unit = :id AND r.state = 'conditional' AND u.origin = 'split'""",
            id=unit_id,
        )
        todo += set(below) - seen
        seen.update(below)


def _awaiting(db: Tx, unit_id: str, lease: str | None) -> Row:
    stored.require(db, unit_id)
    found = stored.results_of(db, unit_id, ResultState.REVIEW, ResultState.VOTE)
    if lease:
        found = [row for row in found if row.lease == lease]
    elif reviews := [row for row in found if row.state == ResultState.REVIEW]:
        found = reviews
    if not found:
        raise InputError(f"{unit_id} has no such result waiting for a decision")
    if len(found) > 1:
        names = ", ".join(row.lease for row in found)
        raise InputError(f"{unit_id} has several results waiting; choose with --result: {names}")
    return stored.result_row(db, found[0].lease)


def approve(db: Tx, unit_id: str, lease: str | None = None, by: str = "operator") -> None:
    waiting = _awaiting(db, unit_id, lease)
    db.run("UPDATE results SET approved = :by WHERE lease = :lease", lease=waiting.lease, by=by)
    result = stored.result_row(db, waiting.lease)
    tiers.advance(db, result, stored.unit_row(db, unit_id), stored.attempt_of(result).verdict)


def reject(db: Tx, unit_id: str, lease: str | None, reason: str) -> None:
    result = _awaiting(db, unit_id, lease)
    reason = f"the operator rejected it{reason and f': {reason}'}"
    stored.mark(db, result.lease, ResultState.REFUSED, reason)
    unit = stored.unit_row(db, unit_id)
    leases.fail(db, leases.find(db, result.lease), unit, [reason])
    stored.refresh(db, unit_id)
    if unit.tier == Tier.CONSENSUS:
        _recount(db, unit_id)


def _recount(db: Tx, unit_id: str) -> None:
    if stored.unit_row(db, unit_id).hold == UnitState.DISPUTED:
        stored.set_hold(db, unit_id, None)
    tiers.count_votes(db, unit_id)


def _votes_by(db: Tx, volunteer: int) -> list[Row]:
    sql = "SELECT lease, unit FROM results WHERE volunteer = :id AND state = 'vote'"
    return db.all(sql, id=volunteer)


def trust(db: Tx, name: str, trusted: bool) -> None:
    volunteer = accounts.named(db, name).id
    db.run("UPDATE volunteers SET trusted = :flag WHERE id = :id", id=volunteer, flag=int(trusted))
    for vote in _votes_by(db, volunteer):
        _recount(db, vote.unit)


def revoke(db: Tx, name: str) -> None:
    """Shut a volunteer out, and forget what rested on their word. Replayed results stay."""
    volunteer = accounts.named(db, name).id
    accounts.set_token(db, volunteer, None)
    for lease in db.all("SELECT * FROM leases WHERE volunteer = :id", id=volunteer):
        if lease.state in ("held", "uploaded"):
            leases.end(db, lease, "void")
        elif lease.lessons or lease.searches:
            stored.refresh(db, lease.unit)
    db.run(
        "UPDATE leases SET lessons = NULL, searches = NULL, barred = 0, counted = 0"
        " WHERE volunteer = :id",
        id=volunteer,
    )
    votes = _votes_by(db, volunteer)
    for result in db.all(
        "SELECT lease, unit FROM results"
        " WHERE volunteer = :id AND state IN ('queued', 'vote', 'review')",
        id=volunteer,
    ):
        stored.mark(db, result.lease, ResultState.REFUSED, "the volunteer was revoked")
        jobs.finish(db, jobs.Kind.REPLAY, result.lease)
        stored.refresh(db, result.unit)
    for vote in votes:
        _recount(db, vote.unit)
