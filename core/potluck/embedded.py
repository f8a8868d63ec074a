"""How the client starts a coordinator in its own process, without importing the server."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol

from potluck.plugins import Plugins
from potluck.seam import Attempt, Refusal, WorkUnit


class EmbeddedCoordinator(Protocol):
    url: str

    def invite(self, name: str) -> str:
        """Return a new volunteer's token."""

    def add(self, units: Iterable[WorkUnit]) -> list[Refusal]: ...

    def result(self, unit_id: str) -> Attempt | None:
        """The standing result with the coordinator's verdict. None while open or conditional."""


def start_coordinator(
    plugins: Plugins, corpus: Path
) -> AbstractContextManager[EmbeddedCoordinator]:
    """Serve on a free loopback port. On leaving, all accepted results are committed."""
    start = entry_points(group="potluck.coordinator")["embedded"].load()
    coordinator: AbstractContextManager[EmbeddedCoordinator] = start(plugins, corpus)
    return coordinator
