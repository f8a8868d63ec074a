"""The durable record of every model call: what was reserved, what it cost and what it said.

A call is on disk, charged at its worst case, before its request is sent. So whatever happens to
the process, the ledger never shows less than the provider has billed.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from potluck import paths
from potluck.errors import InfrastructureError, InputError
from potluck_client.budget import Spent
from potluck_client.providers.base import Usage

UNIT_MEMORY = timedelta(days=30)
"""How long spending counts against a unit's cap, and an unused reply is kept."""
HISTORY = timedelta(days=400)

# A database of version n has had the first n of these. Append; never edit.
MIGRATIONS = [
    [
        """CREATE TABLE calls (
            id INTEGER PRIMARY KEY, day TEXT NOT NULL, at TEXT NOT NULL,
            problem TEXT NOT NULL, unit TEXT NOT NULL, model TEXT NOT NULL, effort TEXT,
            reserved INTEGER NOT NULL, charged INTEGER NOT NULL,
            estimated INTEGER NOT NULL DEFAULT 1, ending TEXT, reply TEXT,
            input INTEGER NOT NULL DEFAULT 0, output INTEGER NOT NULL DEFAULT 0,
            cache_read INTEGER NOT NULL DEFAULT 0, cache_write INTEGER NOT NULL DEFAULT 0,
            reasoning INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX calls_by_problem ON calls (problem, day)",
        "CREATE INDEX calls_by_day ON calls (day)",
        "CREATE INDEX unfinished ON calls (problem, day) WHERE reply IS NOT NULL",
        # Totals, so that a reservation costs the same however many calls the month has seen.
        "CREATE TABLE days (day TEXT PRIMARY KEY, charged INTEGER NOT NULL)",
        """CREATE TRIGGER reserved AFTER INSERT ON calls BEGIN
            INSERT INTO days VALUES (new.day, new.charged)
            ON CONFLICT (day) DO UPDATE SET charged = charged + new.charged; END""",
        """CREATE TRIGGER settled AFTER UPDATE OF charged ON calls BEGIN
            UPDATE days SET charged = charged + new.charged - old.charged WHERE day = new.day;
            END""",
        """CREATE TABLE accepted (
            lease TEXT PRIMARY KEY, day TEXT NOT NULL, unit TEXT NOT NULL, model TEXT)""",
    ]
]


@dataclass(frozen=True)
class Purpose:
    problem: str
    """Tells apart the units of different projects that share an id."""
    unit: str
    model: str
    effort: str | None = None


@dataclass(frozen=True)
class StoredReply:
    call: int
    text: str
    model: str
    effort: str | None
    tokens: int
    charged: int


def ledger_file() -> Path:
    return paths.state_dir() / "ledger.db"


def _day(moment: datetime) -> str:
    return moment.date().isoformat()


class Ledger:
    """Threads may share one, and processes may share its file."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = path
        self._lock = threading.RLock()
        with self._guard():
            self._db = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = EXTRA")
        with self._transaction():
            ((version,),) = self.rows("PRAGMA user_version")
            if version > len(MIGRATIONS):
                raise InputError(f"{path}: written by a newer Potluck; upgrade this one")
            for number, statements in enumerate(MIGRATIONS[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    self.rows(statement)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise InfrastructureError(
                    f"{self._path}: {error}; nothing is spent without the ledger"
                ) from None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._guard(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def rows(self, statement: str, *values: object) -> list[Any]:
        with self._guard():
            return self._db.execute(statement, values).fetchall()

    def spent(self, now: datetime) -> Spent:
        # Later days count too, so that a clock which is set back frees nothing.
        (totals,) = self.rows(
            "SELECT total(charged) FILTER (WHERE day >= ?), total(charged) "
            "FROM days WHERE day >= ?",
            _day(now),
            _day(now.replace(day=1)),
        )
        return Spent(*map(int, totals))

    def spent_on(self, problem: str, now: datetime) -> int:
        query = "SELECT total(charged) FROM calls WHERE problem = ? AND day >= ?"
        return int(self.rows(query, problem, _day(now - UNIT_MEMORY))[0][0])

    def reserve(
        self, purpose: Purpose, amount: int, now: datetime, allows: Callable[[Spent, int], bool]
    ) -> int | None:
        """Open a call if `allows(spent, spent on its unit)`, with no other writer in between."""
        with self._transaction():
            if not allows(self.spent(now), self.spent_on(purpose.problem, now)):
                return None
            ((call,),) = self.rows(
                "INSERT INTO calls (day, at, problem, unit, model, effort, reserved, charged) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                *(_day(now), now.isoformat(timespec="seconds"), *vars(purpose).values()),
                *(amount, amount),
            )
            return int(call)

    def settle(
        self, call: int, ending: str, cost: int | None, usage: Usage, reply: str | None = None
    ) -> None:
        """Store the reply with its cost. With no known cost, the reservation stands."""
        self.rows(
            "UPDATE calls SET ending = ?, reply = ?, charged = coalesce(?, charged), "
            "estimated = ?, input = ?, output = ?, cache_read = ?, cache_write = ?, "
            "reasoning = ? WHERE id = ?",
            *(ending, reply, cost, cost is None, usage.input, usage.output),
            *(usage.cache_read, usage.cache_write, usage.reasoning, call),
        )

    def unfinished(self, problem: str) -> list[StoredReply]:
        query = (
            "SELECT id, reply, model, effort, input + output, charged FROM calls "
            "WHERE problem = ? AND reply IS NOT NULL ORDER BY id"
        )
        return [StoredReply(*row) for row in self.rows(query, problem)]

    def finish(self, calls: list[int]) -> None:
        with self._transaction():
            for call in calls:
                self.rows("UPDATE calls SET reply = NULL WHERE id = ?", call)

    def forget_the_past(self, now: datetime) -> None:
        """The days' totals stay, so that a clock which jumps ahead and back frees nothing."""
        for table in ("calls", "accepted"):
            self.rows(f"DELETE FROM {table} WHERE day < ?", _day(now - HISTORY))
        self.rows(
            "UPDATE calls INDEXED BY unfinished SET reply = NULL "
            "WHERE reply IS NOT NULL AND day < ?",
            _day(now - UNIT_MEMORY),
        )

    def note_accepted(self, lease: str, unit: str, model: str | None, now: datetime) -> None:
        statement = "INSERT OR IGNORE INTO accepted VALUES (?, ?, ?, ?)"
        self.rows(statement, lease, _day(now), unit, model)
