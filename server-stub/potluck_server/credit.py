"""Credit. A unit is worth its difficulty, once, however many results and sub-units it took."""

from potluck_server import accounts, rules, stored
from potluck_server.database import Row, Tx
from potluck_server.stored import ResultState


def _grant(db: Tx, result: Row, amount: float) -> None:
    sql = "UPDATE results SET credit = credit + :amount WHERE lease = :id"
    db.run(sql, id=result.lease, amount=amount)
    sql = "UPDATE volunteers SET credit = credit + :amount WHERE id = :id"
    db.run(sql, id=result.volunteer, amount=amount)


def _claim(db: Tx, unit: Row) -> bool:
    """A sub-unit is worth nothing by itself, so splitting cannot mint credit or reputation."""
    if unit.origin == "split":
        return False
    return db.run("UPDATE units SET paid = 1 WHERE id = :id AND paid = 0", id=unit.id) > 0


def pay_solver(db: Tx, unit: Row, result: Row) -> None:
    if _claim(db, unit) and not _share_out(db, result, unit.difficulty):
        accounts.reward(db, result.volunteer)


def _share_out(db: Tx, result: Row, amount: float) -> bool:
    """Pay a result and the sub-units that it rests on. Return whether there were any."""
    parts = db.all(
        """SELECT r.lease, r.volunteer, u.id FROM assumptions a
        JOIN units u ON u.id = a.needs JOIN results r ON r.lease = u.standing
        WHERE a.result = :lease AND u.origin = 'split'""",
        lease=result.lease,
    )
    _grant(db, result, amount * rules.SPLITTER_SHARE if parts else amount)
    for part in parts:
        share = amount * (1 - rules.SPLITTER_SHARE) / len(parts)
        # Shared sub-units can chain deeper than splits do; the walk stops where shares vanish.
        (_share_out if share > 1e-3 else _grant)(db, part, share)
    return bool(parts)


def pay_improver(db: Tx, unit: Row, result: Row) -> None:
    """Each volunteer is paid for one improvement, so creeping up by small steps earns no more."""
    paid = db.column("SELECT volunteer FROM results WHERE unit = :id AND credit > 0", id=unit.id)
    if result.volunteer not in paid and unit.difficulty:
        _grant(db, result, unit.difficulty * rules.improver_share(len(paid) + 1))
        accounts.reward(db, result.volunteer)


def pay_voters(db: Tx, unit: Row) -> None:
    if not _claim(db, unit):
        return
    agreeing = stored.results_of(db, unit.id, ResultState.STANDING, ResultState.AGREED)
    for result in agreeing:
        _grant(db, result, unit.difficulty / len(agreeing))
        accounts.reward(db, result.volunteer)
    for result in stored.results_of(db, unit.id, ResultState.OUTVOTED):
        accounts.blame(db, result.volunteer)


def count_result(db: Tx, lease: str, step: int = 1) -> None:
    db.run(
        "UPDATE volunteers SET results = results + :step"
        " WHERE id = (SELECT volunteer FROM results WHERE lease = :lease)",
        lease=lease,
        step=step,
    )
