"""Transactions on SQLite or PostgreSQL.

Writes take one lock for the whole queue, so the code above reads as if it ran alone. One thread
runs whatever writes are waiting and commits them together, so a slow disk costs one wait for all.
"""

import json
import re
import threading
import time
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, Self

from sqlalchemy import Engine, create_engine, event, exc, make_url

from potluck.errors import InfrastructureError, InputError
from potluck_server.migrations import migrate
from potluck_server.policy import Policy, combine

Row = Any
"""A named tuple of the columns selected."""

MAX_GROUP = 256
_BEGIN = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": "BEGIN; SELECT pg_advisory_xact_lock(hashtext('potluck'))",
}
_BEGIN_READING = {
    "sqlite": "BEGIN",
    "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
}

_row_types: dict[str, Any] = {}


@cache
def _for_psycopg(sql: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", sql.replace("%", "%%"))


def _without_nul(values: Mapping[str, Any]) -> dict[str, Any]:
    """PostgreSQL's text cannot hold one."""
    return {k: v.replace("\0", "\ufffd") if isinstance(v, str) else v for k, v in values.items()}


class Tx:
    """One transaction, with its moment and the project's settings. SQL is never built from data."""

    def __init__(self, cursor: Any, postgres: bool, now: float, policy: Policy) -> None:
        self._cursor = cursor
        self._postgres = postgres
        self.now = now
        self.policy = policy

    def run(self, sql: str, /, **values: Any) -> int:
        """Return how many rows changed. `:now` is always bound."""
        values["now"] = self.now
        if self._postgres:
            sql, values = _for_psycopg(sql), _without_nul(values)
        return int(self._cursor.execute(sql, values).rowcount)

    def run_many(self, sql: str, rows: Iterable[Mapping[str, Any]]) -> None:
        if self._postgres:
            sql, rows = _for_psycopg(sql), map(_without_nul, rows)
        self._cursor.executemany(sql, rows)

    def all(self, sql: str, /, **values: Any) -> list[Row]:
        self.run(sql, **values)
        if sql not in _row_types:
            names = [column[0] for column in self._cursor.description]
            _row_types[sql] = namedtuple("Row", names, rename=True)
        return list(map(_row_types[sql]._make, self._cursor.fetchall()))

    def one(self, sql: str, /, **values: Any) -> Row:
        """The first row, or None."""
        return next(iter(self.all(sql, **values)), None)

    def column(self, sql: str, /, **values: Any) -> list[Any]:
        self.run(sql, **values)
        return [row[0] for row in self._cursor.fetchall()]

    def value(self, sql: str, /, **values: Any) -> Any:
        return next(iter(self.column(sql, **values)), None)

    def fact(self, name: str, default: Any = None) -> Any:
        stored = self.value("SELECT value FROM facts WHERE name = :name", name=name)
        return default if stored is None else json.loads(stored)

    def set_fact(self, name: str, value: object) -> None:
        self.run(
            "INSERT INTO facts VALUES (:name, :value)"
            " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            name=name,
            value=json.dumps(value),
        )


def _engine(address: str) -> Engine:
    advice = "give a file's path, sqlite:///FILE or postgresql://USER@HOST/NAME"
    try:
        url = make_url(address if "://" in address else f"sqlite:///{address}")
    except exc.ArgumentError, ValueError:
        raise InputError(f"the database address cannot be read; {advice}") from None
    options: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "max_overflow": 40}
    if url.get_backend_name() in ("postgres", "postgresql"):
        # A replica that freezes while it holds the write lock is cut off, not waited for.
        session = "-c idle_in_transaction_session_timeout=60s -c jit=off"
        try:
            return create_engine(
                url.set(drivername="postgresql+psycopg"),
                connect_args={"connect_timeout": 10, "options": session},
                **options,
            )
        except ImportError:
            raise InputError("PostgreSQL needs its driver: install potluck[postgres]") from None
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"that is not a database that Potluck can use; {advice}")
    file = Path(str(url.database)).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        file.touch(0o600)  # it holds hidden tests and private units
    engine = create_engine(url.set(database=str(file)), connect_args={"timeout": 60}, **options)

    @event.listens_for(engine, "connect")
    def make_durable(connection: Any, record: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA cache_size=-32000")

    return engine


class Database:
    def __init__(
        self,
        address: str,
        overrides: Mapping[str, object] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.address = address
        self.engine = _engine(address)
        self.clock = clock
        self.policy = Policy()
        self._overrides = overrides or {}
        self._dialect = self.engine.dialect.name
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql(_BEGIN[self._dialect])
                migrate(connection)
                connection.exec_driver_sql("COMMIT")
        except exc.DBAPIError as error:
            raise InfrastructureError(f"cannot open {self.engine.url}: {error.orig}") from None
        self._waiting: SimpleQueue[tuple[Callable[[Tx], Any], Future[Any]] | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._keep_writing, name="database", daemon=True)
        self._writer.start()
        self.read(self.reload_policy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._waiting.put(None)
        self._writer.join()
        self.engine.dispose()

    def reload_policy(self, db: Tx) -> None:
        self.policy = combine(db.fact("policy", {}), self._overrides)

    def submit[**P, T](
        self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """The future resolves once the write is durable. `work` may be rolled back and rerun."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._waiting.put((lambda db: work(db, *args, **kwargs), future))
        return future

    def write[**P, T](
        self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self.submit(work, *args, **kwargs).result()

    def rehearse[**P, T](
        self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a write for its answer, and undo it."""

        def undone(db: Tx) -> T:
            db.run("SAVEPOINT rehearsal")
            answer = work(db, *args, **kwargs)
            db.run("ROLLBACK TO SAVEPOINT rehearsal")
            return answer

        return self.write(undone)

    def read[**P, T](
        self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run on a snapshot, in this thread, without holding up any writer."""
        with self._transaction(_BEGIN_READING) as db:
            return work(db, *args, **kwargs)

    @contextmanager
    def _transaction(self, begin: Mapping[str, str]) -> Iterator[Tx]:
        connection = None
        try:
            connection = self.engine.raw_connection()
            cursor = connection.cursor()
            cursor.execute(begin[self._dialect])
            yield Tx(cursor, self._dialect == "postgresql", self.clock(), self.policy)
            self._commit(cursor)
        except (self.engine.dialect.loaded_dbapi.Error, exc.SQLAlchemyError) as error:
            if connection:
                connection.invalidate()
            self.engine.dispose()  # after a restart, the pool's other connections are dead too
            raise InfrastructureError(f"the database failed: {error}") from error
        finally:
            if connection:
                connection.close()  # which rolls back whatever was not committed

    def _commit(self, cursor: Any) -> None:
        cursor.execute("COMMIT")

    def _keep_writing(self) -> None:
        while True:
            group = [self._waiting.get()]
            while len(group) < MAX_GROUP and not self._waiting.empty():
                group.append(self._waiting.get())
            self._write_group([each for each in group if each])
            if None in group:
                return

    def _write_group(self, group: list[tuple[Callable[[Tx], Any], Future[Any]]]) -> None:
        if not group:
            return
        began = False
        try:
            with self._transaction(_BEGIN) as db:
                began = True
                values = [work(db) for work, _ in group]
        except Exception as error:
            for each in group:
                if began and len(group) > 1:
                    self._write_group([each])  # alone, so that only the one at fault fails
                else:
                    each[1].set_exception(error)
        else:
            for (_, future), value in zip(group, values, strict=True):
                future.set_result(value)
