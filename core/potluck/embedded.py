"""How the client starts a coordinator in its own process, without importing the server."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol

from potluck.plugins import Plugins
from potluck.seam import Attempt, Refusal, WorkUnit


class EmbeddedCoordinator(Protocol):
    """It serves one person, who reads the output: one answer is a quorum, nothing waits for
    approval (the verdict still says `needs_approval`), and there are no limits on volunteers.
    """

    url: str

    def invite(self, name: str) -> str:
        """Return a new volunteer's token."""

    def add(self, units: Iterable[WorkUnit]) -> list[Refusal]: ...

    def result(self, unit_id: str) -> Attempt | None:
        """The standing result with the coordinator's verdict. None while open or conditional."""

    def unit(self, unit_id: str) -> WorkUnit | None:
        """Any unit as it was handed out, sub-units included."""

    def files(self, unit_id: str) -> dict[str, bytes]:
        """The files merged for the standing result. It waits for the audit, and includes its."""


def start_coordinator(
    plugins: Plugins, corpus: Path
) -> AbstractContextManager[EmbeddedCoordinator]:
    """Serve on a free loopback port. On leaving, all accepted results are committed."""
    start = entry_points(group="potluck.coordinator")["embedded"].load()
    coordinator: AbstractContextManager[EmbeddedCoordinator] = start(plugins, corpus)
    return coordinator
