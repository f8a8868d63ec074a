"""Asks the coordinator for work, and keeps the leases in hand alive."""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from potluck.errors import CoordinatorError, PotluckError
from potluck.wire import Account, Lease, LeaseRequest, Leases, Project, Renewal
from potluck_client.backoff import Backoff
from potluck_client.coordinator import CoordinatorClient
from potluck_client.jobs import Job
from potluck_client.loop import Loop, now
from potluck_client.project_images import ProjectImages
from potluck_client.settings import Settings
from potluck_client.workshop import Offer, Workshop

log = structlog.get_logger()

LONG_POLL_SECONDS = 25
POLL_SECONDS = 1
SURVEY_SECONDS = 60
CREDIT_SECONDS = 3
MAX_LEASES = 64
MAX_RENEW_SECONDS = 30


class Leasing:
    def __init__(
        self,
        loop: Loop,
        coordinator: CoordinatorClient,
        take: Callable[[Lease, float, bool], None],
        *,
        patient: bool,
    ) -> None:
        """`take` gets each lease, its expiry, and whether it is one that was asked for."""
        self._loop, self._coordinator, self._take = loop, coordinator, take
        self._patient = patient
        self.project: Project | None = None
        self.account: Account | None = None
        self.offer: Offer | None = None
        self._images = ProjectImages()
        self.overtaken: set[str] = set()
        """Units whose results arrived while the last request was open, and so may be done."""
        self.idle_reason = ""
        self.nothing_left = self.has_renewed = False
        self.error: Exception | None = None
        self.backoff, self._surveys = Backoff(), Backoff()
        self.asking = self._surveying = self._renewing = self._counting = False
        self._next_ask = self._renewed = self._counted = 0.0
        self._credit_is_stale = False
        self._changes = self._starts = 0
        self._is_long_poll = self._hung_up = False
        self._key = secrets.token_hex(16)

    @property
    def trouble(self) -> str:
        return self.backoff.reason or self._surveys.reason

    def start_afresh(self) -> None:
        self.backoff.reset()
        self._surveys.reset()
        self._images.try_again()
        self.offer = None
        self._starts += 1
        self.hang_up()  # an open request names the old plugins
        self.expect_change()

    def hang_up(self) -> None:
        self._hung_up = True
        if self.asking and self._is_long_poll:
            self._coordinator.end_long_poll()

    def expect_change(self, uploaded: str | None = None) -> None:
        """Something has happened that may have opened a unit."""
        self._changes += 1
        self._next_ask, self.nothing_left = 0, False
        if uploaded:
            self._credit_is_stale = self._patient
            if self.asking:
                self.overtaken.add(uploaded)

    def ask(
        self, settings: Settings, workshop: Workshop, model: str | None, wanted: Callable[[], int]
    ) -> None:
        """`wanted` says how many units the free slots and the budget allow."""
        if not self.backoff.ready(now()):
            return
        if not self._surveying and self._surveys.ready(now()):
            self._surveying = True
            self._loop.start(
                partial(self._survey, settings, workshop), partial(self._surveyed, self._starts)
            )
        if self.asking or self.offer is None or now() < self._next_ask:
            return
        if not self.offer.images:
            theirs = ", ".join(self.project.plugins if self.project else ())
            self.idle_reason = (
                f"the project's units are for {theirs}, which this machine does not run"
                if theirs
                else "the project has no units yet"
            )
            self.nothing_left = True
            return
        if (count := wanted()) < 1:
            self.idle_reason = "what is left of the budget pays for no more units"
            self._next_ask = now() + POLL_SECONDS
            return
        request = LeaseRequest(
            images=self.offer.images,
            project_images=self.offer.project_images,
            model=model,
            memory_mb=workshop.sandboxes.memory_mb,
            cores=settings.working_cores,
            count=min(count, MAX_LEASES),
            key=self._key,
            # The first answer comes at once, so that there is a reason to show during the wait.
            wait_seconds=LONG_POLL_SECONDS if self._patient and self.idle_reason else 0,
        )
        self.asking, self._is_long_poll = True, bool(request.wait_seconds)
        self.overtaken.clear()
        self._hung_up = False
        self._loop.start(
            partial(self._coordinator.lease, request),
            partial(self._answered, request, self.offer, self._changes, now()),
        )

    def _survey(self, settings: Settings, workshop: Workshop) -> Offer:
        # The token is tried first, so that nothing is built for a project that would refuse it.
        self.account = self.account or self._coordinator.account()
        self.project = project = self._coordinator.project()
        # The bundled images come first, as a project's own may share their layers.
        offer = workshop.offer(project, settings.plugins, ())
        if not offer.images.keys() & project.plugins:
            return offer
        if workshop.own_images is not None:
            return replace(offer, project_images=tuple(workshop.own_images))
        url, token = self._coordinator.url, self._coordinator.token
        approved = self._images.follow(url, token, settings, workshop)
        return replace(offer, project_images=tuple(approved))

    def _surveyed(self, starts: int, done: Future[Offer]) -> None:
        self._surveying = False
        if starts != self._starts:  # it was made under the old settings
            return
        try:
            earlier, self.offer = self.offer, done.result()
        except (PotluckError, OSError) as error:
            self._failed(error, self.backoff if self.offer is None else self._surveys)
        else:
            self._surveys.reset()
            self._surveys.until = now() + (SURVEY_SECONDS if self.offer.images else 5)
            if earlier and earlier != self.offer:
                self.hang_up()  # an open request names the old images
                self.expect_change()
            if not self.offer.images:
                self._succeeded()

    def _answered(
        self, request: LeaseRequest, offer: Offer, changes: int, asked: float, done: Future[Leases]
    ) -> None:
        self.asking = False
        try:
            answer = done.result()
        except CoordinatorError as error:
            if not self._hung_up:
                self._failed(error, self.backoff)
            return
        self._key = secrets.token_hex(16)  # a retry keeps it, and so gets any leases that were lost
        self._succeeded()
        for lease in answer.leases:
            self._take(lease, now() + lease.seconds, offer.covers(lease.unit))
        if answer.leases:
            self.idle_reason, self.nothing_left = "", False
            return
        self.idle_reason = (
            self._images.trouble or answer.idle_reason or "the project has no unit for this machine"
        )
        if self._images.is_news(answer.idle_reason):
            self._surveys.reset()
        if changes == self._changes:
            self.nothing_left = not answer.busy
            if request.wait_seconds or not self._patient:
                self._next_ask = asked + (POLL_SECONDS if self._patient else POLL_SECONDS / 2)

    def _failed(self, error: Exception, backoff: Backoff) -> None:
        if backoff is self.backoff:
            self.error, self.nothing_left = error, False
        if str(error) != backoff.reason:
            log.warning("will try again", reason=str(error))
        backoff.fail(str(error), now(), getattr(error, "retry_seconds", 0))

    def _succeeded(self) -> None:
        if self.error:
            log.info("the coordinator answers again")
        self.error = None
        self.backoff.reset()

    def renew(self, jobs: Sequence[Job], unsent: Sequence[str]) -> None:
        self._count_credit()
        jobs = [job for job in jobs if job.expires or not self.has_renewed]
        period = min([MAX_RENEW_SECONDS, *(job.lease.seconds / 3 for job in jobs)])
        if not (jobs or unsent):
            self._renewed, self.has_renewed = now(), True
        elif not self._renewing and (now() - self._renewed >= period or not self.has_renewed):
            self._renewing, self._renewed = True, now()
            sent = {job.lease.id: job for job in jobs}
            self._loop.start(
                partial(self._coordinator.renew, Renewal(leases=(*sent, *unsent)[:1000])),
                partial(self._was_renewed, sent, now()),
            )

    def _was_renewed(self, sent: dict[str, Job], asked: float, done: Future[Renewal]) -> None:
        self._renewing, self.has_renewed = False, True
        with suppress(CoordinatorError):  # each lease then stands until its own time is up
            kept = done.result().leases
            for lease_id, job in sent.items():
                if job.lease.id == lease_id:
                    job.expires = asked + job.lease.seconds if lease_id in kept else 0

    def _count_credit(self) -> None:
        is_due = self._credit_is_stale and now() - self._counted >= CREDIT_SECONDS
        if is_due and not self._counting:
            self._counting, self._credit_is_stale, self._counted = True, False, now()
            self._loop.start(self._coordinator.account, self._was_counted)

    def _was_counted(self, done: Future[Account]) -> None:
        self._counting = False
        with suppress(CoordinatorError):
            self.account = done.result()
