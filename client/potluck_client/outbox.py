"""What must outlive the process: the leases in hand, and the results not yet answered for."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from potluck.errors import InfrastructureError, InputError
from potluck.wire import Lease, Release, Upload

KEEP_SECONDS = 90 * 86400
"""For the work of a project that the volunteer has left."""

# One script for each version of the format. Add to the end.
_MIGRATIONS = (
    """
    CREATE TABLE leases (
        id TEXT, server TEXT, lease TEXT NOT NULL, stored REAL NOT NULL, PRIMARY KEY (server, id));
    CREATE TABLE outbox (
        lease TEXT, kind TEXT, server TEXT, unit TEXT NOT NULL, body TEXT NOT NULL,
        stored REAL NOT NULL, PRIMARY KEY (server, lease, kind));
    CREATE TABLE tally (
        server TEXT, word TEXT, count INTEGER NOT NULL, PRIMARY KEY (server, word));
    """,
)
_KINDS: dict[str, type[Upload | Release]] = {"upload": Upload, "release": Release}


@dataclass(frozen=True)
class Parcel:
    unit: str
    result: Upload | Release

    @property
    def kind(self) -> str:
        return "upload" if isinstance(self.result, Upload) else "release"


class Outbox:
    """Each project sees only its own rows, so that results never go to another's coordinator."""

    def __init__(self, path: Path | None, server: str) -> None:
        """With no path, nothing is kept."""
        self._path, self._server = path, server
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path or ":memory:", timeout=2, check_same_thread=False)
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > len(_MIGRATIONS):
                raise InputError(f"{path} was written by a newer Potluck; upgrade this one")
            # One daemon owns the file, and with no shared memory to map it opens on a full disk.
            db.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
                "PRAGMA journal_size_limit=4194304;"
            )
            for number, script in enumerate(_MIGRATIONS[version:], version + 1):
                db.executescript(f"BEGIN; {script} PRAGMA user_version={number}; COMMIT;")
            for table in ("leases", "outbox"):
                old = server, time.time() - KEEP_SECONDS
                db.execute(f"DELETE FROM {table} WHERE server != ? AND stored < ?", old)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise InfrastructureError(f"cannot use the outbox {self._path}: {error}") from None

    def _select(self, columns: str, table: str) -> list[Any]:
        with self._transaction() as db:
            query = f"SELECT {columns} FROM {table} WHERE server = ? ORDER BY rowid"
            return db.execute(query, (self._server,)).fetchall()

    def hold(self, lease: Lease) -> None:
        with self._transaction() as db:
            row = lease.id, self._server, lease.model_dump_json(), time.time()
            db.execute("REPLACE INTO leases VALUES (?, ?, ?, ?)", row)

    def held(self) -> list[Lease]:
        return [Lease.model_validate_json(text) for (text,) in self._select("lease", "leases")]

    def _forget(self, db: sqlite3.Connection, lease_id: str) -> None:
        db.execute("DELETE FROM leases WHERE server = ? AND id = ?", (self._server, lease_id))

    def forget(self, lease_id: str) -> None:
        with self._transaction() as db:
            self._forget(db, lease_id)

    def put(self, parcel: Parcel, *, resume: bool = False) -> None:
        """Unless the unit is to be resumed, its lease goes in the same step."""
        result = parcel.result
        row = result.lease, parcel.kind, self._server, parcel.unit, result.model_dump_json()
        with self._transaction() as db:
            db.execute("REPLACE INTO outbox VALUES (?, ?, ?, ?, ?, ?)", (*row, time.time()))
            if not resume:
                self._forget(db, result.lease)

    def waiting(self) -> list[Parcel]:
        return [
            Parcel(unit, _KINDS[kind].model_validate_json(body))
            for unit, kind, body in self._select("unit, kind, body", "outbox")
        ]

    def remove(self, parcel: Parcel, word: str | None) -> None:
        """Count it under `word` in the same step, so that it is counted once."""
        with self._transaction() as db:
            key = self._server, parcel.result.lease, parcel.kind
            db.execute("DELETE FROM outbox WHERE server = ? AND lease = ? AND kind = ?", key)
            if word:
                self._forget(db, parcel.result.lease)
                db.execute(
                    "INSERT INTO tally VALUES (?, ?, 1) "
                    "ON CONFLICT (server, word) DO UPDATE SET count = count + 1",
                    (self._server, word),
                )

    def tally(self) -> dict[str, int]:
        return dict(self._select("word, count", "tally"))

    def close(self) -> None:
        with self._lock:
            self._db.close()
