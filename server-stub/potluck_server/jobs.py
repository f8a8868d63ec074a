"""The durable queue of the coordinator's own work: replays, folds and audits.

Jobs wait in lanes, and a lane runs one turn at a time in the whole fleet. Each volunteer's replays
are a lane, so one who floods the queue occupies one replayer and no more.
"""

from enum import StrEnum

from potluck.text import shorten
from potluck_server import rules
from potluck_server.database import Row, Tx

TURN_SECONDS = 10
"""How long a worker may be silent before its lanes go to another."""
TURN_JOBS = 16
PATIENCE = 3
"""After this many faults a job is still retried, but nobody waits for it."""
AUDIT_DELAY_SECONDS = 60
"""Audits give way to replays, for which volunteers are waiting, until they are this late."""
FOLDS, AUDITS = -1, -2


class Kind(StrEnum):
    REPLAY = "replay"  # of a result, by its lease
    FOLD = "fold"  # Plugin.unblock, for a unit
    AUDIT = "audit"  # Plugin.audit and CorpusChange.units, for a standing result


def enqueue(db: Tx, kind: Kind, subject: str, lane: int) -> None:
    db.run(
        "INSERT INTO jobs (kind, subject, lane, due) VALUES (:kind, :subject, :lane, :now)"
        " ON CONFLICT DO NOTHING",
        kind=kind.value,
        subject=subject,
        lane=lane,
    )


def finish(db: Tx, kind: str, subject: str) -> bool:
    """False if another worker finished it first."""
    sql = "DELETE FROM jobs WHERE kind = :kind AND subject = :subject"
    return db.run(sql, kind=str(kind), subject=subject) > 0


def postpone(db: Tx, job: Row, error: str) -> None:
    db.run(
        "UPDATE jobs SET faults = faults + 1, due = :due, error = :error"
        " WHERE kind = :kind AND subject = :subject",
        kind=job.kind,
        subject=job.subject,
        due=db.now + rules.retry_delay(job.faults),
        error=shorten(error, 1000),
    )


def any_in_hand(db: Tx) -> bool:
    return bool(db.value("SELECT 1 FROM jobs WHERE faults < :most LIMIT 1", most=PATIENCE))


def any_recheck(db: Tx) -> bool:
    """Leaves out new uploads and audits, of which a busy project never runs out."""
    sql = """SELECT 1 FROM jobs j LEFT JOIN results r ON r.lease = j.subject
        WHERE j.faults < :most AND (j.kind = 'fold' OR j.kind = 'replay' AND r.state <> 'queued')
        LIMIT 1"""
    return bool(db.value(sql, most=PATIENCE))


def take_turns(db: Tx, worker: str, replay_turns: int) -> list[list[Row]]:
    """Claim lanes that have work due, and return each one's next jobs."""
    db.run("DELETE FROM turns WHERE until < :now")
    lanes = db.column(
        """SELECT j.lane FROM jobs j JOIN volunteers v ON v.id = j.lane
        WHERE j.lane > 0 AND j.due <= :now AND j.lane NOT IN (SELECT lane FROM turns)
        GROUP BY j.lane, v.replay_debt
        ORDER BY CASE WHEN v.replay_debt > :now THEN v.replay_debt ELSE 0 END, MIN(j.due)
        LIMIT :most""",
        most=replay_turns,
    )
    taken = db.column("SELECT lane FROM turns")
    if any(lane > 0 for lane in (*lanes, *taken)):
        oldest = db.value("SELECT MIN(due) FROM jobs WHERE lane = :lane", lane=AUDITS)
        if oldest is None or oldest > db.now - AUDIT_DELAY_SECONDS:
            taken.append(AUDITS)
    turns = []
    for lane in [*lanes, *({FOLDS, AUDITS} - {*taken})]:
        sql = "SELECT * FROM jobs WHERE lane = :lane AND due <= :now ORDER BY due LIMIT :most"
        if due := db.all(sql, lane=lane, most=TURN_JOBS):
            sql = "INSERT INTO turns VALUES (:lane, :worker, :until)"
            db.run(sql, lane=lane, worker=worker, until=db.now + TURN_SECONDS)
            turns.append(due)
    return turns


def keep_turns(db: Tx, worker: str, lanes: list[int]) -> None:
    db.run_many(
        "UPDATE turns SET until = :until WHERE lane = :lane AND worker = :worker",
        ({"lane": lane, "worker": worker, "until": db.now + TURN_SECONDS} for lane in lanes),
    )


def end_turn(db: Tx, worker: str, lane: int) -> None:
    db.run("DELETE FROM turns WHERE lane = :lane AND worker = :worker", lane=lane, worker=worker)
