"""The engine as one object: what the API, the commands and the embedded coordinator call."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import structlog

from potluck.plugins import Plugins
from potluck.seam import WorkUnit
from potluck_server import intake, jobs, leases, operating, tasks
from potluck_server.background import repeating
from potluck_server.database import Database, Tx
from potluck_server.intake import Intake, Placement
from potluck_server.worker import Worker

log = structlog.get_logger()

BY_OPERATOR = Placement()
INTAKE_BATCH = 500
IDLE_SANDBOX_SECONDS = 600


class Coordinator:
    def __init__(self, database: Database, plugins: Plugins) -> None:
        self.database = database
        self.plugins = plugins
        self.worker: Worker | None = None
        self.token_edition = 0
        """Changes when any replica revokes a token."""
        self._pinned: set[str] = set()

    def add(
        self, units: Iterable[WorkUnit], placement: Placement = BY_OPERATOR, dry_run: bool = False
    ) -> Intake:
        """Store admitted units. One that is already stored, just as it is, is left alone."""
        ordered, refusals = intake.in_order(units)
        done = Intake(refusals=refusals)
        if dry_run:
            done.extend(self.database.rehearse(intake.add, ordered, placement))
            return done
        self._pin(ordered)
        for start in range(0, len(ordered), INTAKE_BATCH):  # so that leases go on meanwhile
            batch = ordered[start : start + INTAKE_BATCH]
            done.extend(self.database.write(intake.add, batch, placement))
        return done

    def replace(
        self, units: Iterable[WorkUnit], placement: Placement = BY_OPERATOR, dry_run: bool = False
    ) -> Intake:
        """Like `add`, but a changed unit replaces the stored one, all in one transaction.

        Its result is replayed before this returns, and kept only if it still passes. Pass every
        unit of a source, changed or not: see `operating.replace`.
        """
        ordered, refusals = intake.in_order(units)
        if dry_run:
            done = self.database.rehearse(operating.replace, ordered, placement)
        else:
            self._pin(ordered)
            done = self.database.write(operating.replace, ordered, placement)
            self.drain(jobs.any_recheck)
        done.refusals += refusals
        return done

    def _pin(self, units: Sequence[WorkUnit]) -> None:
        for plugin, digest in tasks.own_pins(self.plugins, units).items():
            self.database.write(intake.pin, plugin, digest)

    def drain(self, busy: Callable[[Tx], bool] = jobs.any_in_hand) -> None:
        """Wait until the queued jobs are done, helping if need be."""
        with ExitStack() as stack:
            while self.database.read(busy):
                if self.worker is None:
                    stack.enter_context(self.working(1))
                time.sleep(0.02)

    @contextmanager
    def working(self, slots: int) -> Iterator[None]:
        self.worker = Worker(self.database, self.plugins, slots)
        self.worker.start()
        try:
            yield
        finally:
            self.worker.stop()
            self.worker = None

    @contextmanager
    def running(self, slots: int) -> Iterator[None]:
        """The background work on the queue."""
        with ExitStack() as stack:
            if slots:
                stack.enter_context(self.working(slots))
                stack.enter_context(repeating("prepare the images", 1, self._keep_images))
            stack.enter_context(repeating("keep house", 0.5, self._keep_house))
            yield

    def _keep_house(self) -> None:
        def chores(db: Tx) -> None:
            leases.expire(db)
            self.database.reload_policy(db)
            self.token_edition = db.fact("tokens", 0)

        self.database.write(chores)

    def _keep_images(self) -> None:
        """After an upgrade, volunteers with this version's image are welcome beside the others."""
        self.plugins.sandboxes.release_idle(IDLE_SANDBOX_SECONDS)
        sql = "SELECT plugin FROM kinds WHERE image = ''"
        for name in sorted(set(self.database.read(lambda db: db.column(sql))) - self._pinned):
            self._pinned.add(name)
            digest = self.plugins.sandboxes.digest(self.plugins.get(name).image)
            if self.database.write(intake.pin, name, digest):
                advice = f"re-check the corpus with `potluck server pin {name}`"
                log.warning("this version has a new image", plugin=name, advice=advice)
