"""Transactions, run one at a time by a single writer."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from sqlalchemy import Connection, create_engine, event

from potluck_server.tables import metadata

T = TypeVar("T")


class Database:
    def __init__(self, url: str) -> None:
        self._engine = create_engine(url, connect_args={"timeout": 60, "isolation_level": None})
        event.listen(self._engine, "connect", _configure)
        # Taking the write lock first keeps leases atomic when `server add` runs beside the server.
        event.listen(self._engine, "begin", lambda db: db.exec_driver_sql("BEGIN IMMEDIATE"))
        self._writer = ThreadPoolExecutor(1, "database")
        self.run(metadata.create_all)

    def submit(self, work: Callable[[Connection], T]) -> Future[T]:
        def transaction() -> T:
            with self._engine.begin() as db:
                return work(db)

        return self._writer.submit(transaction)

    def run(self, work: Callable[[Connection], T]) -> T:
        return self.submit(work).result()

    def close(self) -> None:
        self._writer.shutdown()
        self._engine.dispose()


def _configure(connection: Any, record: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
