"""The states of units and results, and their rows read back as the seam's types."""

from enum import StrEnum

from potluck.errors import InputError
from potluck.seam import Attempt, Candidate, Verdict, WorkUnit
from potluck_server.changes import Change
from potluck_server.database import Row, Tx


class UnitState(StrEnum):
    OPEN = "open"
    CLAIMED = "claimed"
    BLOCKED = "blocked"  # by its dependencies
    SOLVED = "solved"
    DISPROVED = "disproved"
    REVIEW = "review"  # a result waits for the operator
    RECHECK = "recheck"  # its result is being replayed against a new admission
    DISPUTED = "disputed"  # its answers reached no quorum
    PARKED = "parked"  # the fleet has spent its limit
    RETIRED = "retired"  # nobody needs it any more
    WITHDRAWN = "withdrawn"
    INCOMPLETE = "incomplete"  # rebuilt from the corpus, which lacks its hidden part


class ResultState(StrEnum):
    QUEUED = "queued"
    REFUSED = "refused"
    SUPERSEDED = "superseded"
    REVIEW = "review"
    VOTE = "vote"
    CONDITIONAL = "conditional"
    RECHECK = "recheck"
    STANDING = "standing"
    BEATEN = "beaten"  # SCORED: it stood once
    AGREED = "agreed"
    OUTVOTED = "outvoted"
    DROPPED = "dropped"  # it passed once, and no longer holds


CLOSED = (UnitState.SOLVED, UnitState.DISPROVED)
FINISHED = (*CLOSED, UnitState.WITHDRAWN)
TO_REPLAY = (ResultState.QUEUED, ResultState.RECHECK, ResultState.CONDITIONAL)
PUBLISHED = (
    ResultState.STANDING,
    ResultState.CONDITIONAL,
    ResultState.BEATEN,
    ResultState.AGREED,
    ResultState.OUTVOTED,
)
"""The results that pages and the corpus show."""

BRIEF = "lease, unit, volunteer, state, received, decided, approved, outcome, score, answer, reason"
"""A result's columns, without the large ones."""


def unit_row(db: Tx, unit_id: str) -> Row:
    return db.one("SELECT * FROM units WHERE id = :id", id=unit_id)


def require(db: Tx, unit_id: str) -> Row:
    if row := unit_row(db, unit_id):
        return row
    raise InputError(f"there is no unit {unit_id!r}; see `potluck server units`")


def work_unit(db: Tx, unit_id: str) -> WorkUnit:
    """As it is handed out and replayed: with its dependencies folded in."""
    sql = "SELECT COALESCE(unblocked, admitted) FROM specs WHERE unit = :id"
    return WorkUnit.model_validate_json(db.value(sql, id=unit_id))


def admitted_unit(db: Tx, unit_id: str) -> WorkUnit:
    sql = "SELECT admitted FROM specs WHERE unit = :id"
    return WorkUnit.model_validate_json(db.value(sql, id=unit_id))


def results_of(db: Tx, unit_id: str, *states: str) -> list[Row]:
    sql = f"SELECT {BRIEF} FROM results WHERE unit = :id ORDER BY received, lease"
    return [row for row in db.all(sql, id=unit_id) if row.state in states]


def result_row(db: Tx, lease: str) -> Row:
    return db.one("SELECT * FROM results WHERE lease = :lease", lease=lease)


def with_evidence(verdict: Verdict, uploaded: bytes) -> Verdict:
    return verdict if verdict.evidence else verdict.model_copy(update={"evidence": uploaded})


def attempt_of(result: Row) -> Attempt:
    verdict = with_evidence(Verdict.model_validate_json(result.verdict), result.evidence)
    return Attempt(Candidate.model_validate_json(result.candidate), verdict)


def files_of(result: Row) -> dict[str, bytes]:
    changes = [Change.model_validate_json(each) for each in (result.change, result.audit) if each]
    return {name: data for change in changes for name, data in change.files.items()}


def standing_row(db: Tx, unit_id: str) -> Row:
    sql = "SELECT r.* FROM units u JOIN results r ON r.lease = u.standing WHERE u.id = :id"
    return db.one(sql, id=unit_id)


def mark(db: Tx, lease: str, state: ResultState, reason: str | None = None) -> None:
    db.run(
        "UPDATE results SET state = :state, reason = COALESCE(:reason, reason), decided = :now"
        " WHERE lease = :lease",
        lease=lease,
        state=state.value,
        reason=reason,
    )


def discard_upload(db: Tx, lease: str) -> None:
    """Its digest stays, for retries. Keeping the rest would let anyone fill the disk with junk."""
    sql = "UPDATE results SET candidate = '', evidence = :nothing WHERE lease = :lease"
    db.run(sql, lease=lease, nothing=b"")


def refresh(db: Tx, unit_id: str) -> None:
    """Bring a unit's row into line with its results, and have the corpus follow."""
    db.run(
        """UPDATE units SET dirty = dirty + 1,
            conditionals = (
                SELECT COUNT(*) FROM results WHERE unit = :id AND state = 'conditional'),
            pending = (
                SELECT MIN(state) FROM results WHERE unit = :id AND state IN ('review', 'recheck'))
        WHERE id = :id""",
        id=unit_id,
    )


def set_hold(db: Tx, unit_id: str, hold: str | None, note: str | None = None) -> None:
    sql = "UPDATE units SET hold = :hold, note = :note, dirty = dirty + 1 WHERE id = :id"
    db.run(sql, id=unit_id, hold=hold, note=note)
