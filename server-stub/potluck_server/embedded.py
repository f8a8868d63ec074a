"""The coordinator inside `potluck demo` and `potluck solve`."""

import socket
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from potluck.embedded import EmbeddedCoordinator
from potluck.plugins import Plugins
from potluck.seam import Attempt, Refusal, Verdict, WorkUnit
from potluck.wire import Upload
from potluck_server import accounts, scheduling
from potluck_server.api import create_app
from potluck_server.coordinator import Coordinator
from potluck_server.database import Database
from potluck_server.tables import results


@dataclass
class _Embedded:
    url: str
    database: Database

    def invite(self, name: str) -> str:
        return self.database.run(lambda db: accounts.invite(db, name))

    def add(self, units: Iterable[WorkUnit]) -> list[Refusal]:
        return self.database.run(lambda db: scheduling.add(db, units))

    def result(self, unit_id: str) -> Attempt | None:
        query = results.select().where(results.c.unit == unit_id)
        row = self.database.run(lambda db: db.execute(query).first())
        if row is None:
            return None
        candidate = Upload.model_validate_json(row.upload).candidate
        return Attempt(candidate, Verdict.model_validate_json(row.verdict))


@contextmanager
def embedded_coordinator(plugins: Plugins, corpus: Path) -> Iterator[EmbeddedCoordinator]:
    with (
        tempfile.TemporaryDirectory(prefix="potluck-") as folder,
        closing(Database(f"sqlite:///{folder}/queue.db")) as database,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = create_app(Coordinator(database, plugins, corpus))
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield _Embedded(f"http://127.0.0.1:{listener.getsockname()[1]}", database)
        finally:
            server.should_exit = True
            thread.join()
