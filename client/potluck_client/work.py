"""One lease, from the first candidate to a result or a release."""

import math
from concurrent.futures import wait
from dataclasses import dataclass

import structlog

from potluck.errors import InfrastructureError, InputError, LimitError, ProviderError
from potluck.seam import Attempt, Candidate, Context, Outcome, Tier, Verdict
from potluck.text import shorten
from potluck.wire import MAX_LESSON_CHARACTERS, MAX_UPLOAD_BYTES, Release, Upload
from potluck_client.jobs import Cores, Job, Phase
from potluck_client.loop import in_background, now
from potluck_client.models import UnitModel
from potluck_client.workshop import Workshop, search_deadline

log = structlog.get_logger()

MAX_CANDIDATES = 50
SEARCH_GRACE_SECONDS = 2
"""For a search that keeps to its time to report what it found."""


@dataclass(frozen=True)
class Ending:
    result: Upload | Release
    trouble: Exception | None = None
    resume: bool = False
    """It was cut short, and replies that were paid for may still be waiting to be judged."""
    children: tuple[str, ...] = ()

    @property
    def counts(self) -> bool:
        return isinstance(self.result, Upload) or self.result.tried


def beats(verdict: Verdict, best_score: float | None) -> bool:
    return best_score is None or verdict.score is None or verdict.score > best_score


@dataclass
class Work:
    job: Job
    workshop: Workshop
    model: UnitModel
    cores: Cores
    search_seconds: float
    unit_seconds: float = math.inf

    def __post_init__(self) -> None:
        lease = self.job.lease
        self._unit = lease.unit
        self._deadline = math.inf
        self._context = Context(
            seconds=self.search_seconds,
            lessons=lease.lessons,
            best=lease.best,
            best_score=lease.best_score,
            exhausted=set(lease.exhausted),
        )

    def run(self) -> Ending:
        try:
            return self._attempt() or Ending(self._release())
        except ProviderError as error:
            return Ending(self._release(tried=False), error)
        except (InfrastructureError, OSError, MemoryError) as error:
            return Ending(Release(lease=self.job.lease.id, tried=False), error, resume=True)
        except (InputError, LimitError) as error:
            return Ending(self._release(str(error)))
        except Exception as error:
            # Tried, or one unit that trips a plugin would be handed out until the fleet had paused.
            log.exception("the plugin failed", plugin=self._unit.plugin, unit=self._unit.id)
            return Ending(self._release(), error)
        finally:
            self.cores.give_back(self.job)

    def _attempt(self) -> Ending | None:
        plugins, unit = self.workshop.plugins, self._unit
        self.workshop.test(unit.image or plugins.get(unit.plugin).image)
        self.cores.take(self.job, Phase.SEARCHING)
        self.job.started = now()
        self._deadline = now() + min(self.unit_seconds, unit.needs.max_seconds or math.inf)
        while self.job.candidates < MAX_CANDIDATES:
            candidate = self._search(split=False)
            is_last = candidate is None
            if (candidate := candidate or self._search(split=True)) is None:
                break
            self.job.candidates += 1
            self.cores.take(self.job, Phase.VERIFYING)
            verdict = self._verify(candidate)
            if verdict.accepted:
                children = tuple(child.id for child in verdict.children)
                return Ending(self._upload(candidate, verdict), children=children)
            self._context.attempts.append(Attempt(candidate, verdict))
            if is_last:
                break
        return None

    def _search(self, *, split: bool) -> Candidate | None:
        if now() >= self._deadline or not self.cores.take(
            self.job, Phase.SEARCHING, self._deadline
        ):
            return None
        plugin, context = self.workshop.plugins.get(self._unit.plugin), self._context
        context.seconds = max(0, min(self.search_seconds, self._deadline - now()))
        context.ask = self._ask if self.model.can_ask() else None
        limit = search_deadline.set(self._deadline + SEARCH_GRACE_SECONDS)
        try:
            return (plugin.decompose if split else plugin.generate)(self._unit, context)
        finally:
            search_deadline.reset(limit)

    def _ask(self, system: str, prompt: str) -> str:
        if now() >= self._deadline:
            raise LimitError("the unit ran out of time")
        self.job.enter(Phase.ASKING)
        self.cores.give_back(self.job)
        # On a thread of its own, so that a reply that comes too late is still stored.
        reply = in_background(lambda: self.model(system, prompt))
        if not wait([reply], min(self._deadline - now(), 86400)).done:
            raise LimitError("the unit ran out of time")
        text = reply.result()
        self.cores.take(self.job, Phase.SEARCHING)
        self._context.seconds = max(0, min(self._context.seconds, self._deadline - now()))
        return text

    def _verify(self, candidate: Candidate) -> Verdict:
        try:
            verdict = self.workshop.plugins.verify(self._unit, candidate)
        except InputError as error:
            return Verdict(outcome=Outcome.REJECTED, reason=str(error))
        best = self._context.best_score
        if not verdict.accepted:
            return verdict
        if self._unit.tier is Tier.SCORED and not beats(verdict, best):
            reason = f"scored {verdict.score:g}, and the best is {best:g}"
        elif len(self._upload(candidate, verdict).model_dump_json().encode()) > MAX_UPLOAD_BYTES:
            reason = f"the result is larger than the {MAX_UPLOAD_BYTES >> 20} MB of an upload"
        else:
            return verdict
        return verdict.model_copy(update={"outcome": Outcome.REJECTED, "reason": reason})

    def _upload(self, candidate: Candidate, verdict: Verdict) -> Upload:
        return Upload(
            lease=self.job.lease.id,
            unit=self._unit.id,
            candidate=candidate,
            evidence=verdict.evidence,
            provenance=self.model.provenance().model_copy(update={"image": verdict.image}),
        )

    def _release(self, last_reason: str = "", *, tried: bool = True) -> Release:
        reasons = [*(attempt.verdict.reason for attempt in self._context.attempts), last_reason]
        lessons = list(dict.fromkeys(filter(None, reasons)))[-3:]
        exhausted = sorted(self._context.exhausted - {*self.job.lease.exhausted})[:10]
        return Release(
            lease=self.job.lease.id,
            tried=tried,
            lessons=tuple(shorten(_encodable(text), MAX_LESSON_CHARACTERS) for text in lessons),
            exhausted=tuple(name[:200] for name in exhausted),
            provenance=self.model.provenance(),
        )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
