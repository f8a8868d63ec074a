"""Each kind of job in three steps: read its input, call the plugin, and write what came of it.

The plugin runs outside any transaction, so each last step checks that its input is still current.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import structlog

from potluck.errors import InputError
from potluck.plugins import Plugins
from potluck.seam import Attempt, Candidate, Plugin, Refusal, Verdict, WorkUnit
from potluck.wire import Receipt, Standing
from potluck_server import intake, jobs, leases, metrics, stored, tiers, uploads
from potluck_server.changes import Change, confine
from potluck_server.database import Row, Tx
from potluck_server.jobs import Kind
from potluck_server.stored import ResultState
from potluck_server.tiers import Replayed

log = structlog.get_logger()

Conclusion = Callable[[Tx], Receipt | uploads.Stored | None]


@dataclass(frozen=True)
class Task:
    job: Row
    perform: Callable[[Plugins], Conclusion]


def replay(plugins: Plugins, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> Replayed:
    verdict = plugins.replay(unit, candidate, evidence)
    if not verdict.accepted:
        return Replayed(verdict.model_copy(update={"evidence": b""}))
    return assimilate(plugins, unit, candidate, evidence, verdict)


def assimilate(
    plugins: Plugins, unit: WorkUnit, candidate: Candidate, evidence: bytes, verdict: Verdict
) -> Replayed:
    plugin = plugins.get(unit.plugin)
    whole = stored.with_evidence(verdict, evidence)
    change = confine(plugin.assimilate(intake.public(unit), candidate, whole))
    if verdict.evidence == evidence:
        verdict = verdict.model_copy(update={"evidence": b""})  # it is stored once
    return Replayed(verdict, change, bool(change.units) or type(plugin).audit is not Plugin.audit)


def unblock(
    plugins: Plugins, unit: WorkUnit, solved: Sequence[tuple[WorkUnit, Attempt]]
) -> WorkUnit:
    unblocked = plugins.get(unit.plugin).unblock(unit, solved)
    if (unblocked.id, unblocked.plugin, unblocked.tier) != (unit.id, unit.plugin, unit.tier):
        raise InputError("the plugin's `unblock` changed the unit's id, plugin or tier")
    return intake.normal(unblocked)


def take(db: Tx, worker: str, replay_turns: int) -> list[tuple[int, list[Task]]]:
    """Claim lanes, and read all that their next jobs need."""
    prepare = {Kind.REPLAY: _replay_task, Kind.FOLD: _fold_task, Kind.AUDIT: _audit_task}
    turns = []
    for due in jobs.take_turns(db, worker, replay_turns):
        tasks = []
        for job in due:
            if perform := prepare[job.kind](db, job.subject):
                tasks.append(Task(job, perform))
            else:
                jobs.finish(db, job.kind, job.subject)
        turns.append((due[0].lane, tasks))
    return turns


def _replay_task(db: Tx, lease: str) -> Callable[[Plugins], Conclusion] | None:
    row = db.one(
        """SELECT r.state, r.candidate, r.evidence, u.edition, u.folded,
            COALESCE(s.unblocked, s.admitted) AS record
        FROM results r JOIN units u ON u.id = r.unit JOIN specs s ON s.unit = r.unit
        WHERE r.lease = :lease""",
        lease=lease,
    )
    if row.state not in stored.TO_REPLAY or not row.folded:  # folding queues it again
        return None

    def perform(plugins: Plugins) -> Conclusion:
        unit = WorkUnit.model_validate_json(row.record)
        replayed = replay(plugins, unit, Candidate.model_validate_json(row.candidate), row.evidence)
        _observe(unit, replayed.verdict)
        return partial(_conclude_replay, lease=lease, of=(unit.id, row.edition), replayed=replayed)

    return perform


def _observe(unit: WorkUnit, verdict: Verdict) -> None:
    metrics.REPLAYS.labels(unit.plugin, verdict.outcome.value).observe(verdict.cost["wall_s"])
    if not verdict.accepted:
        log.info(verdict.outcome.value, unit=unit.id, reason=verdict.reason[:200])


def _conclude_replay(
    db: Tx, lease: str, of: tuple[str, int], replayed: Replayed
) -> Receipt | uploads.Stored:
    result = db.one(f"SELECT {stored.BRIEF} FROM results WHERE lease = :lease", lease=lease)
    unit = stored.unit_row(db, result.unit)
    current = (unit.id, unit.edition) == of and jobs.finish(db, Kind.REPLAY, lease)
    if current and result.state in stored.TO_REPLAY:
        tiers.settle(db, result, unit, replayed)
    answer = uploads.receipt(db, lease)
    wasted = isinstance(answer, Receipt) and answer.standing is Standing.REFUSED
    if current and wasted and result.state == ResultState.QUEUED:
        uploads.charge(db, result.volunteer, replayed.verdict.cost["wall_s"])
    return answer


def _fold_task(db: Tx, unit_id: str) -> Callable[[Plugins], Conclusion] | None:
    row = stored.unit_row(db, unit_id)
    if row.folded or row.waiting:
        return None
    unit = stored.admitted_unit(db, unit_id)
    solved = [
        (stored.work_unit(db, dep), stored.attempt_of(stored.standing_row(db, dep)))
        for dep in unit.deps
    ]

    def conclude(db: Tx, unblocked: WorkUnit | InputError) -> None:
        current = stored.unit_row(db, unit_id)
        if current.edition != row.edition or not jobs.finish(db, Kind.FOLD, unit_id):
            return
        if isinstance(unblocked, WorkUnit):
            intake.fold(db, unblocked)
        elif current.hold is None:
            stored.set_hold(db, unit_id, "parked", str(unblocked))

    def perform(plugins: Plugins) -> Conclusion:
        plugins.get(unit.plugin)  # that it is missing here is no fault of the unit's
        try:
            return partial(conclude, unblocked=unblock(plugins, unit, solved))
        except InputError as error:
            log.warning("parked", unit=unit_id, reason=str(error))
            return partial(conclude, unblocked=error)

    return perform


def _audit_task(db: Tx, lease: str) -> Callable[[Plugins], Conclusion] | None:
    result = stored.result_row(db, lease)
    if result.state != ResultState.STANDING:
        return None
    row, unit = stored.unit_row(db, result.unit), stored.work_unit(db, result.unit)

    def perform(plugins: Plugins) -> Conclusion:
        attempt, change = stored.attempt_of(result), Change.model_validate_json(result.change)
        found = plugins.get(unit.plugin).audit(unit, attempt.candidate, attempt.verdict)
        audit = confine(found, beside=change)
        taken = [plugins.take(unit.id, record) for record in (*change.units, *audit.units)]
        ordered, refusals = intake.in_order(each for each in taken if isinstance(each, WorkUnit))
        refusals += [each for each in taken if isinstance(each, Refusal)]
        pins = own_pins(plugins, ordered)

        def conclude(db: Tx) -> None:
            current = stored.unit_row(db, unit.id).edition == row.edition
            if not (current and jobs.finish(db, Kind.AUDIT, lease)):
                return
            sql = "UPDATE results SET audit = :audit WHERE lease = :lease"
            db.run(sql, lease=lease, audit=audit.model_dump_json())
            stored.refresh(db, unit.id)
            for plugin, digest in pins.items():
                intake.pin(db, plugin, digest)
            added = intake.add(db, ordered, intake.Placement("result", priority=row.priority))
            for refusal in [*refusals, *added.refusals]:
                log.warning("a result's new unit was refused", unit=unit.id, reason=refusal.reason)

        return conclude

    return perform


def own_pins(plugins: Plugins, units: Sequence[WorkUnit]) -> dict[str, str]:
    """The images with which this machine admitted these units, and would replay them."""
    names = {unit.plugin for unit in units if not unit.image}
    return {name: plugins.sandboxes.digest(plugins.get(name).image) for name in names}


def postpone(db: Tx, job: Row, error: str) -> Receipt | uploads.Stored | None:
    """The job failed through no verdict. It is kept, and tried again later."""
    jobs.postpone(db, job, error)
    if job.kind != Kind.REPLAY:
        return None
    lease = leases.find(db, job.subject)
    if job.faults + 1 >= jobs.PATIENCE and lease.state == "uploaded":
        # An upload that breaks the plugin must not keep its unit from everyone else.
        leases.end(db, lease, "judged")
        leases.bar(db, lease, leases.THIS_MODEL)
    return uploads.receipt(db, job.subject)
