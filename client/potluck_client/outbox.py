"""Verified results, kept on disk until the coordinator has answered for them."""

import sqlite3
from contextlib import closing
from pathlib import Path

from potluck.wire import Upload


class Outbox:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._run(
            "CREATE TABLE IF NOT EXISTS outbox (lease TEXT PRIMARY KEY, upload TEXT NOT NULL)"
        )

    def _run(self, statement: str, *values: str) -> list[tuple[str]]:
        with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
            return db.execute(statement, values).fetchall()

    def put(self, upload: Upload) -> None:
        self._run("REPLACE INTO outbox VALUES (?, ?)", upload.lease, upload.model_dump_json())

    def waiting(self) -> list[Upload]:
        return [
            Upload.model_validate_json(row[0]) for row in self._run("SELECT upload FROM outbox")
        ]

    def remove(self, upload: Upload) -> None:
        self._run("DELETE FROM outbox WHERE lease = ?", upload.lease)
