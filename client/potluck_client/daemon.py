"""The volunteer's loop: lease, generate, verify, outbox, upload. All of it runs on one thread."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import structlog

from potluck.errors import InfrastructureError, PotluckError, ProviderError, SandboxError
from potluck.seam import Tier
from potluck.wire import Lease, Receipt, Release, Standing, Upload
from potluck_client.backoff import Backoff
from potluck_client.coordinator import CoordinatorClient, Unwelcome
from potluck_client.courier import Courier
from potluck_client.jobs import Allowance, Cores, Job, Phase
from potluck_client.leasing import Leasing
from potluck_client.loop import Loop, in_background, now
from potluck_client.models import Models
from potluck_client.outbox import Outbox, Parcel
from potluck_client.settings import Settings
from potluck_client.unit_model import LeaseLost, UnitModel
from potluck_client.work import Ending, Work
from potluck_client.workshop import Workshop

log = structlog.get_logger()

MAX_FAILURES = 5
FAILURE_PAUSE_SECONDS = 3600
MAX_UNSENT = 32
KEEP_WARM_SECONDS = 60
RECHECK_SECONDS = 5
STOP_JOBS_SECONDS = 1.5
STOP_SECONDS = 3.5


@dataclass(frozen=True)
class Hold:
    """Why no new unit is taken."""

    reason: str
    interrupts: bool = False
    """The units in hand are given up too."""
    is_fault: bool = False
    is_brief: bool = False


@dataclass(frozen=True)
class Plan:
    max_units: int | None = None
    exit_when_idle: bool = False
    allowance: Allowance | None = None
    """For `demo` and `solve`, which go on without the model when it fails."""


class Daemon:
    def __init__(
        self,
        settings: Settings,
        models: Models,
        workshop: Workshop,
        coordinator: CoordinatorClient,
        outbox: Outbox,
        plan: Plan,
    ) -> None:
        self.settings, self.models, self.workshop = settings, models, workshop
        self.coordinator, self.outbox, self.plan = coordinator, outbox, plan
        self.loop = Loop()
        self.leasing = Leasing(self.loop, coordinator, self._take, patient=not plan.exit_when_idle)
        self.courier = Courier(self.loop, coordinator, outbox, self._delivered)
        self.jobs: list[Job] = []
        self.owner_hold: Hold | None = None
        """Set from outside, for the volunteer's own wishes."""
        self.hold: Hold | None = None
        self.model_trouble: str | None = None
        self.judged: dict[str, UnitModel] = {}
        """In `solve`, whose replies stay stored until it has written its results."""
        self.finishing = self.stopping = self.was_signalled = False
        self.on_delivered: Callable[[Parcel, Receipt | None], None] = lambda *_: None
        self._cores = Cores(lambda: self.settings.working_cores, self.loop.post)
        self._to_resume = [Job(lease) for lease in outbox.held()]
        self._units = 0
        self._failures, self._tests, self._model = Backoff(), Backoff(longest=60), Backoff()
        self._sandbox_works = self._sandbox_ever_worked = self._testing = False
        self._next_tidy = 0.0
        self._blocked: tuple[float, Hold | None] = 0, None

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        try:
            while True:
                tick()
                if self.stopping or not self._step():
                    return
                self.loop.wait(0.25 if self.jobs or self.courier or self.plan.exit_when_idle else 1)
        finally:
            self._stop()

    def try_again(self) -> None:
        """Forget every reason to wait, because the volunteer says that it is mended."""
        for backoff in (self._failures, self._tests, self._model):
            backoff.reset()
        self._blocked = 0, None
        self.courier.hurry()
        self.leasing.start_afresh()

    def _step(self) -> bool:
        """Start whatever is due, and say whether to go on."""
        self.courier.step()
        self.leasing.renew([*self.jobs, *self._to_resume], self.courier.leases())
        self.hold = self.owner_hold or self._own_hold()
        self.workshop.sandboxes.memory_mb = (
            None if self.plan.allowance else self.settings.memory_mb_per_core
        )
        if self.hold and self.hold.interrupts:
            self._interrupt()
        elif not self.owner_hold and not self.finishing:
            self._find_work()
        if now() >= self._next_tidy:
            self._next_tidy = now() + KEEP_WARM_SECONDS / 4
            in_background(partial(self.workshop.sandboxes.release_idle, KEEP_WARM_SECONDS))
        return not self._is_done()

    def _find_work(self) -> None:
        if not self._sandbox_works:
            self._test_sandbox()
            return
        # Stored replies cost nothing more, so neither the budget nor an outage holds them up.
        while self._to_resume and self.leasing.has_renewed and self._failures.ready(now()):
            if not self._room():
                return
            self._start(self._to_resume.pop(0))
        if not self.hold and not self._to_resume and (room := self._room()):
            wanted = partial(self._affordable, room)
            self.leasing.ask(self.settings, self.workshop, self.models.label, wanted)

    def _room(self) -> int:
        """A unit is taken only when a core would otherwise idle, so none waits its turn."""
        on_cores = self._jobs_on_cores()
        room = min(
            self.settings.working_slots - len(self.jobs), self.settings.working_cores - on_cores
        )
        if self.plan.max_units is not None:
            room = min(room, self.plan.max_units - self._units)
        return max(0, room)

    def _affordable(self, room: int) -> int:
        if self.plan.allowance:
            return room
        try:
            return min(room, self.models.affordable_units() - self._jobs_on_cores())
        except InfrastructureError:
            return 0

    def _jobs_on_cores(self) -> int:
        return sum(job.phase is not Phase.ASKING for job in self.jobs)

    def _own_hold(self) -> Hold | None:
        if self._tests.reason:
            return Hold(self._tests.reason, is_fault=self._tests.failures >= MAX_FAILURES)
        if not self._failures.ready(now()):
            if self._failures.failures >= MAX_FAILURES:
                return Hold(
                    f"{self._failures.failures} units failed here in a row, the last because "
                    f"{self._failures.reason}. Work stops for an hour, or until `potluck resume`",
                    is_fault=True,
                )
            return Hold(f"waiting after a failure: {self._failures.reason}")
        if len(self.courier) >= max(MAX_UNSENT, self.settings.working_slots):
            return Hold(f"{len(self.courier)} results wait for the coordinator")
        return None if self.plan.allowance else self._model_hold()

    def _model_hold(self) -> Hold | None:
        if now() >= self._blocked[0]:
            try:
                reason = self.models.blocked_reason()
            except InfrastructureError as error:
                reason = str(error)
            hold = Hold(reason, is_fault=True) if reason else None
            self._blocked = now() + RECHECK_SECONDS, hold
        if self._blocked[1] or self._model.ready(now()):
            return self._blocked[1]
        return Hold(self._model.reason, is_fault=self._model.failures >= MAX_FAILURES)

    def _is_done(self) -> bool:
        if self.jobs:
            return False
        error = self.leasing.error or self.courier.error
        if isinstance(error, Unwelcome) and not self.leasing.account:
            raise error
        if self.plan.exit_when_idle and error:
            failures = max(self.leasing.backoff.failures, self.courier.fewest_failures())
            if failures >= MAX_FAILURES or isinstance(error, Unwelcome):
                raise error
        if self.courier:
            return False
        if self.finishing or self._units == self.plan.max_units:
            return True
        if not self.plan.exit_when_idle or (self.hold and self.hold.is_brief):
            return False
        if self._to_resume and self.hold in (None, self._blocked[1]):
            return False
        if self.hold and self.hold.is_fault:
            raise InfrastructureError(self.hold.reason)
        return bool(self.owner_hold) or (self.leasing.nothing_left and not self._to_resume)

    def _test_sandbox(self) -> None:
        if not self._testing and self._tests.ready(now()):
            self._testing, workshop = True, self.workshop
            self.loop.start(lambda: workshop.test(workshop.test_image), self._tested)

    def _tested(self, done: Future[None]) -> None:
        self._testing = False
        try:
            done.result()
        except (PotluckError, OSError) as error:
            if not self._sandbox_ever_worked:
                raise
            self._tests.fail(str(error), now())
        else:
            self._sandbox_works = self._sandbox_ever_worked = True
            self._tests.reset()

    def _take(self, lease: Lease, expires: float, runnable: bool) -> None:
        unit = lease.unit
        # After an outage the coordinator may offer a unit that is already paid for here.
        if self.courier.has_result_for(unit.id) or unit.id in self.leasing.overtaken:
            self._hand_back(lease)
            return
        for job in (*self.jobs, *self._to_resume):
            has_lapsed = unit.tier is Tier.VERIFIED or not job.held()
            is_same = (job.lease.unit.id, job.lease.unit.spec) == (unit.id, unit.spec)
            if is_same and has_lapsed and not job.interrupted:
                job.superseded.append(job.lease.id)
                job.lease, job.expires = lease, expires
                return
        if runnable and not (self.hold or self.finishing or self.stopping) and self._has_slot():
            self._start(Job(lease, expires))
            return
        self._hand_back(lease)
        if not runnable:
            self._fail(f"the coordinator sent {lease.unit.id}, for a plugin or image not offered")

    def _hand_back(self, lease: Lease) -> None:
        self.courier.add(Parcel(lease.unit.id, Release(lease=lease.id, tried=False)))

    def _has_slot(self) -> bool:
        return len(self.jobs) < self.settings.working_slots and self._units != self.plan.max_units

    def _start(self, job: Job) -> None:
        log.info("resumed" if job.resumes or not job.held() else "leased", unit=job.lease.unit.id)
        self.jobs.append(job)
        self._units += 1
        self.loop.start(
            partial(self._work, job, self.workshop, self.models), partial(self._ended, job)
        )

    def _work(self, job: Job, workshop: Workshop, models: Models) -> Ending | None:
        """Runs on the job's own thread."""
        unit, allowance = job.lease.unit, self.plan.allowance
        if earlier := self.judged.pop(unit.id, None):
            earlier.finish()
        model = models.for_lease(job.lease, job.held)
        if not job.held() and not model.can_ask():
            self.outbox.forget(job.lease.id)
            return None
        self.outbox.hold(job.lease)
        work = Work(job, workshop, model, self._cores, self.settings.search_seconds)
        if allowance:
            work.unit_seconds = allowance.left(unit.id)
        ending = work.run()
        if allowance:
            allowance.spend(unit.id, now() - job.started, ending.children)
        if isinstance(ending.result, Release) and not ending.resume:
            # An attempt that lacked the model through no fault of the unit's is not one.
            fair = job.held() and ending.result.tried and not models.blocked_reason()
            tried = not job.interrupted and bool(allowance or fair)
            ending = replace(ending, result=ending.result.model_copy(update={"tried": tried}))
        try:
            for lease_id in job.superseded:
                self.outbox.forget(lease_id)
            self.outbox.put(Parcel(unit.id, ending.result), resume=ending.resume)
            if allowance and not ending.trouble:
                self.judged[unit.id] = model
            elif ending.counts and not ending.trouble:
                model.finish()
        except InfrastructureError as error:
            return replace(ending, trouble=error)
        return ending

    def _ended(self, job: Job, done: Future[Ending | None]) -> None:
        self.jobs.remove(job)
        self._blocked = 0, None
        try:
            ending = done.result()
        except (PotluckError, OSError) as error:
            ending = Ending(Release(lease=job.lease.id, tried=False), error, resume=True)
        if ending is None or not ending.counts:
            self._units -= 1
        if job.superseded and (ending is None or ending.result.lease != job.lease.id):
            self._hand_back(job.lease)  # it arrived just as the work ended
        if ending is None:
            return
        self.courier.add(Parcel(job.lease.unit.id, ending.result))
        self.leasing.expect_change()
        if ending.resume and not self.plan.allowance and job.resumes < MAX_FAILURES:
            self._to_resume.append(Job(job.lease, resumes=job.resumes + (not job.interrupted)))
        if ending.trouble and (job.interrupted or isinstance(ending.trouble, LeaseLost)):
            return
        if isinstance(ending.trouble, ProviderError):
            self.model_trouble = str(ending.trouble)
            log.warning("the model failed", unit=job.lease.unit.id, reason=self.model_trouble)
            self._model.fail(self.model_trouble, now())
        elif ending.trouble is None:
            self._failures.reset()
            self._model.reset()
        else:
            if isinstance(ending.trouble, SandboxError):
                self._sandbox_works = False
                self.workshop.distrust()
            self._fail(str(ending.trouble) or repr(ending.trouble))

    def _fail(self, reason: str) -> None:
        log.warning("a unit failed here", reason=reason)
        if self._failures.ready(now()):  # several slots that one event brings down count once
            last = self._failures.failures + 1 >= MAX_FAILURES
            self._failures.fail(reason, now(), FAILURE_PAUSE_SECONDS if last else 0)

    def _delivered(self, parcel: Parcel, receipt: Receipt | None) -> None:
        self.leasing.expect_change(parcel.unit if receipt else None)
        if receipt and receipt.standing is Standing.ACCEPTED and isinstance(parcel.result, Upload):
            in_background(partial(self.models.note_accepted, parcel.result))
        self.on_delivered(parcel, receipt)

    def _interrupt(self) -> None:
        """A model call in flight is left to end, so that what it costs is stored."""
        if all(job.interrupted for job in self.jobs):
            return
        for job in self.jobs:
            job.interrupted = True
        if not self.plan.allowance:  # whose sandboxes the embedded coordinator still needs
            in_background(self.workshop.close)
            self.workshop, self._sandbox_works = self.workshop.fresh(), False

    def _stop(self) -> None:
        """Save, and hand the leases back, without waiting long for anything."""
        self.stopping, started = True, now()
        for job in self.jobs:
            job.interrupted = True
        closing = in_background((lambda: None) if self.plan.allowance else self.workshop.close)
        self.courier.hurry()
        self.leasing.hang_up()  # or what is handed back would come straight back
        with suppress(PotluckError, OSError):
            while (self._jobs_on_cores() or self.leasing.asking) and (
                now() - started < STOP_JOBS_SECONDS
            ):
                self.loop.wait(0.05)
        for job in (*self.jobs, *(job for job in self._to_resume if job.held())):
            self._hand_back(job.lease)
        with suppress(PotluckError, OSError):
            while now() - started < STOP_SECONDS:
                if closing.done() and (not self.courier or self.courier.fewest_failures()):
                    break
                self.courier.step(at_once=MAX_UNSENT)
                self.loop.wait(0.02)
