"""A lease in hand, and the cores and time that jobs share."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from potluck.errors import InfrastructureError
from potluck.wire import Lease
from potluck_client.loop import now


class Interrupted(InfrastructureError):
    """The daemon is pausing or stopping."""


class Phase(StrEnum):
    STARTING = "starting"
    SEARCHING = "searching"
    ASKING = "waiting for the model"
    QUEUED = "waiting for a core"
    VERIFYING = "verifying"


@dataclass(eq=False)
class Job:
    lease: Lease
    expires: float = 0
    """When the coordinator will take the unit back, as far as is known."""
    resumes: int = 0
    superseded: list[str] = field(default_factory=list)
    """Lapsed leases of the same unit, whose work goes on under this one."""
    started: float = field(default_factory=now)
    phase: Phase = Phase.STARTING
    candidates: int = 0
    interrupted: bool = False

    def held(self) -> bool:
        return not self.interrupted and now() < self.expires

    def enter(self, phase: Phase) -> None:
        if self.interrupted:
            raise Interrupted("interrupted")
        self.phase = phase


class Cores:
    """A job has a core while it searches or verifies, and not while it waits for the model."""

    def __init__(self, count: Callable[[], int], on_free: Callable[[], None]) -> None:
        self._count, self._on_free = count, on_free
        self._busy: set[Job] = set()
        self._changed = threading.Condition()

    def take(self, job: Job, phase: Phase, deadline: float = math.inf) -> bool:
        """Whether it got one before the deadline."""
        with self._changed:
            while job not in self._busy and len(self._busy) >= self._count():
                job.enter(Phase.QUEUED)
                if now() >= deadline:
                    return False
                self._changed.wait(0.25)
            job.enter(phase)
            self._busy.add(job)
            return True

    def give_back(self, job: Job) -> None:
        with self._changed:
            self._busy.discard(job)
            self._changed.notify_all()
        self._on_free()


class Allowance:
    """Wall time for each unit, over all its leases and those of the units split from it."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds = seconds
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._roots: dict[str, str] = {}

    def left(self, unit_id: str) -> float:
        return self._seconds - self._spent.get(self.root(unit_id), 0)

    def root(self, unit_id: str) -> str:
        return self._roots.get(unit_id, unit_id)

    def spend(self, unit_id: str, seconds: float, children: Iterable[str]) -> None:
        self._spent[self.root(unit_id)] += seconds
        for child in children:
            self._roots.setdefault(child, self.root(unit_id))
