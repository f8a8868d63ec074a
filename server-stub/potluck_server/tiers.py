"""What a replayed verdict does to its unit, in each of the three tiers."""

from dataclasses import dataclass

from potluck.seam import Outcome, Tier, Verdict
from potluck.text import shorten
from potluck_server import accounts, credit, graph, jobs, leases, rules, stored
from potluck_server.changes import Change
from potluck_server.database import Row, Tx
from potluck_server.rules import Undecided
from potluck_server.stored import ResultState, UnitState

MAX_REASON_CHARACTERS = 4000


@dataclass(frozen=True)
class Replayed:
    """The coordinator's own verdict on an upload, and what merging it would add."""

    verdict: Verdict
    change: Change | None = None
    follow_up: bool = False
    """Whether there is an audit to run, or new units to admit, once it stands."""


def record(db: Tx, lease_id: str, replayed: Replayed) -> None:
    verdict = replayed.verdict
    db.run(
        """UPDATE results SET verdict = :verdict, change = :change, audit = :audit,
            outcome = :outcome, score = :score, answer = :answer, reason = :reason,
            replay_seconds = :seconds
        WHERE lease = :lease""",
        lease=lease_id,
        verdict=verdict.model_dump_json(exclude_defaults=True),
        change=replayed.change and replayed.change.model_dump_json(),
        audit=None if replayed.follow_up else "",  # none: still to be done
        outcome=verdict.outcome.value,
        score=verdict.score,
        answer=verdict.key,
        reason=shorten(verdict.reason, MAX_REASON_CHARACTERS),
        seconds=verdict.cost.get("wall_s"),
    )


def settle(db: Tx, result: Row, unit: Row, replayed: Replayed) -> None:
    verdict = replayed.verdict
    record(db, result.lease, replayed)
    lease = leases.find(db, result.lease)
    is_new = result.state == ResultState.QUEUED
    if is_new:
        leases.end(db, lease, "judged")
    if verdict.accepted:
        advance(db, result, unit, verdict)
    elif not is_new:
        graph.drop(db, result, f"it no longer passes: {shorten(verdict.reason, 1000)}")
    else:
        stored.mark(db, result.lease, ResultState.REFUSED)
        stored.discard_upload(db, result.lease)
        if lease.edition == unit.edition:  # or else it answered a problem that has since changed
            _count_refusal(db, lease, unit, verdict)


def _count_refusal(db: Tx, lease: Row, unit: Row, verdict: Verdict) -> None:
    # A volunteer cannot run a hidden check, so failing one is no fault, and why stays unsaid.
    has_hidden = bool(stored.work_unit(db, unit.id).hidden)
    leases.fail(db, lease, unit, [] if has_hidden else [verdict.reason])
    if verdict.outcome is Outcome.REJECTED and not has_hidden:
        accounts.blame(db, lease.volunteer)


def _turn_away(db: Tx, result: Row, unit: Row, state: ResultState, reason: str) -> None:
    if result.state == ResultState.QUEUED:
        stored.mark(db, result.lease, state, reason)
        if unit.state not in stored.FINISHED:
            lessons = [reason] if state is ResultState.REFUSED else []
            leases.fail(db, leases.find(db, result.lease), unit, lessons)
    else:
        graph.drop(db, result, reason)


def _refusal(db: Tx, unit: Row, verdict: Verdict) -> str | None:
    if unit.tier == Tier.SCORED and verdict.outcome is Outcome.SOLVED and verdict.score is None:
        return "the plugin gave it no score"
    if unit.tier == Tier.CONSENSUS and verdict.key is None:
        return "the plugin gave it no key to compare answers by"
    return graph.objection(db, unit, verdict)


def _redundancy(db: Tx, result: Row, unit: Row, verdict: Verdict) -> str | None:
    if unit.score is not None and verdict.score is not None and verdict.score <= unit.score:
        return f"the best score is already {unit.score:g}"
    if unit.tier == Tier.CONSENSUS and any(
        vote.volunteer == result.volunteer and vote.lease != result.lease
        for vote in stored.results_of(db, unit.id, ResultState.VOTE)
    ):
        return "you have already answered this unit"
    if graph.assumed(verdict) and result.state == ResultState.QUEUED:
        if unit.hold == UnitState.RETIRED:
            return "nobody needs this unit any more"
        return graph.surplus(db, unit, result, verdict)
    return None


def _must_wait(db: Tx, result: Row, verdict: Verdict) -> bool:
    if verdict.needs_approval and db.policy.approve_unread:
        db.run("UPDATE results SET approved = 'unread' WHERE lease = :id", id=result.lease)
    return verdict.needs_approval and not db.policy.approve_unread


def advance(db: Tx, result: Row, unit: Row, verdict: Verdict) -> None:
    """Take an accepted verdict as far as it can go."""
    may_assume = graph.assumed(verdict) or result.state != ResultState.QUEUED  # now, or before
    if unit.state in stored.FINISHED:
        _turn_away(db, result, unit, ResultState.SUPERSEDED, f"the unit is already {unit.state}")
    elif reason := _refusal(db, unit, verdict):
        _turn_away(db, result, unit, ResultState.REFUSED, reason)
    elif reason := _redundancy(db, result, unit, verdict):
        _turn_away(db, result, unit, ResultState.SUPERSEDED, reason)
    elif unit.tier == Tier.CONSENSUS and not result.approved:
        stored.mark(db, result.lease, ResultState.VOTE)
        leases.bar(db, leases.find(db, result.lease), leases.THIS_VOLUNTEER)
        count_votes(db, unit.id)
    elif not result.approved and _must_wait(db, result, verdict):
        stored.mark(db, result.lease, ResultState.REVIEW)
    elif may_assume and not graph.link(db, unit, result, verdict):
        if result.state != ResultState.CONDITIONAL:
            leases.bar(db, leases.find(db, result.lease), leases.THIS_MODEL)
        stored.mark(db, result.lease, ResultState.CONDITIONAL)
        graph.recount_unblocks(db, graph.assumed(verdict))
    else:
        stand(db, result, unit)
    stored.refresh(db, unit.id)


def count_votes(db: Tx, unit_id: str) -> None:
    votes = db.all(
        """SELECT r.lease, r.answer, v.trusted, v.good, v.bad
        FROM results r JOIN volunteers v ON v.id = r.volunteer
        WHERE r.unit = :id AND r.state = 'vote' ORDER BY r.received""",
        id=unit_id,
    )
    weighed = [rules.Vote(vote.answer, accounts.reputation(vote)) for vote in votes]
    decision = rules.tally(weighed, db.policy.quorum, db.policy.quorum_weight)
    unit = stored.unit_row(db, unit_id)
    if isinstance(decision, str):
        # Equal answers can differ in their text; the most reputable voter's is published.
        best = max((v for v in votes if v.answer == decision), key=accounts.reputation)
        result = stored.result_row(db, best.lease)
        if _must_wait(db, result, stored.attempt_of(result).verdict):
            stored.mark(db, result.lease, ResultState.REVIEW)
        else:
            db.run("UPDATE results SET approved = 'quorum' WHERE lease = :id", id=result.lease)
            stand(db, result, unit)
        stored.refresh(db, unit_id)
        return
    db.run(
        "UPDATE units SET seats = :seats, seasoned = :seasoned WHERE id = :id",
        id=unit_id,
        seats=max(1, db.policy.quorum - len(votes)),
        seasoned=int(decision is not Undecided.ASK_ANYONE),
    )
    if decision is Undecided.DISPUTED and unit.hold is None:
        stored.set_hold(db, unit_id, "disputed")


def stand(db: Tx, result: Row, unit: Row) -> None:
    """Make this the unit's result."""
    own = db.one(
        "UPDATE results SET state = 'standing', decided = :now WHERE lease = :lease"
        " RETURNING outcome, score, answer, audit",
        lease=result.lease,
    )
    outcome = "disproved" if own.outcome == Outcome.DISPROVED else "solved"
    db.run(
        """UPDATE units SET outcome = :outcome, standing = :lease, score = :score,
            hold = CASE WHEN hold IN ('parked', 'disputed') THEN NULL ELSE hold END
        WHERE id = :id""",
        id=unit.id,
        outcome=outcome,
        lease=result.lease,
        score=own.score,
    )
    credit.count_result(db, result.lease)
    if own.audit is None:
        jobs.enqueue(db, jobs.Kind.AUDIT, result.lease, jobs.AUDITS)
    if unit.standing:
        stored.mark(db, unit.standing, ResultState.BEATEN)
    if unit.tier == Tier.SCORED:
        credit.pay_improver(db, unit, result)
        if outcome == "solved":
            leases.bar(db, leases.find(db, result.lease), 0)  # it gives way to less-tried units
            if result.state != ResultState.RECHECK:
                leases.forgive(db, unit.id)
            return
    elif unit.tier == Tier.CONSENSUS:
        for vote in stored.results_of(db, unit.id, ResultState.VOTE):
            agrees = vote.answer == own.answer
            stored.mark(db, vote.lease, ResultState.AGREED if agrees else ResultState.OUTVOTED)
        credit.pay_voters(db, unit)
    else:
        credit.pay_solver(db, unit, result)
    graph.closed(db, unit, outcome)
