"""The coordinator inside `potluck demo` and `potluck solve`."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from potluck.embedded import EmbeddedCoordinator
from potluck.plugins import Plugins
from potluck.seam import Attempt, Refusal, WorkUnit
from potluck_server import accounts, reports
from potluck_server.coordinator import Coordinator
from potluck_server.database import Database
from potluck_server.gatekeeper import Gatekeeper
from potluck_server.merging import merging
from potluck_server.web import WebServer, listen

FOR_ONE_PERSON = {
    "project_name": "Local run",
    "quorum": 1,
    "quorum_weight": 0,
    "approve_unread": True,
    "lease_deadline_seconds": 10**8,
    "max_leases": 10**6,
    "requests_per_second": 10**9,
    "wasted_replay_seconds": 10**12,
}


@dataclass
class _Embedded:
    url: str
    coordinator: Coordinator

    def invite(self, name: str) -> str:
        return self.coordinator.database.write(accounts.invite, name)

    def add(self, units: Iterable[WorkUnit]) -> list[Refusal]:
        return self.coordinator.add(units).refusals

    def _entry(self, unit_id: str) -> reports.Entry | None:
        return self.coordinator.database.read(reports.entry, unit_id)

    def result(self, unit_id: str) -> Attempt | None:
        return entry.result if (entry := self._entry(unit_id)) else None

    def unit(self, unit_id: str) -> WorkUnit | None:
        return entry.unit if (entry := self._entry(unit_id)) else None

    def files(self, unit_id: str) -> dict[str, bytes]:
        self.coordinator.drain()
        return entry.files if (entry := self._entry(unit_id)) else {}


@contextmanager
def embedded_coordinator(plugins: Plugins, corpus: Path) -> Iterator[EmbeddedCoordinator]:
    with (
        tempfile.TemporaryDirectory(prefix="potluck-") as folder,
        Database(f"{folder}/queue.db", FOR_ONE_PERSON) as database,
        listen("127.0.0.1", 0) as listener,
        merging(database, corpus),
        (coordinator := Coordinator(database, plugins)).running(slots=1),
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = WebServer(coordinator, Gatekeeper(coordinator))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield _Embedded(url, coordinator)
            coordinator.drain()
        finally:
            server.should_exit = True
            thread.join()
