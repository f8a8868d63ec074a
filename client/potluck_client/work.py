"""One lease, from the first candidate to a result or a release."""

import time

from potluck.plugins import Plugins
from potluck.seam import Attempt, Context
from potluck.text import shorten
from potluck.wire import MAX_LESSON_CHARACTERS, Lease, Release, Upload
from potluck_client.models import UnitModel

MAX_CANDIDATES = 50


def work_on(
    lease: Lease, plugins: Plugins, model: UnitModel, search_seconds: float, unit_seconds: float
) -> Upload | Release:
    unit, plugin = lease.unit, plugins.get(lease.unit.plugin)
    deadline = time.monotonic() + unit_seconds
    context = Context(
        seconds=search_seconds,
        lessons=lease.lessons,
        best=lease.best,
        best_score=lease.best_score,
        exhausted=set(lease.exhausted),
    )
    for _ in range(MAX_CANDIDATES):
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            break
        context.seconds = min(search_seconds, remaining)
        context.ask = model if model.can_ask() else None
        candidate = plugin.generate(unit, context)
        is_last = candidate is None
        if (candidate := candidate or plugin.decompose(unit, context)) is None:
            break
        verdict = plugins.verify(unit, candidate)
        if verdict.accepted:
            return Upload(
                lease=lease.id,
                unit=unit.id,
                candidate=candidate,
                evidence=verdict.evidence,
                provenance=model.provenance().model_copy(update={"image": verdict.image}),
            )
        context.attempts.append(Attempt(candidate, verdict))
        if is_last:
            break
    reasons = dict.fromkeys(attempt.verdict.reason for attempt in context.attempts)
    return Release(
        lease=lease.id,
        tried=True,
        lessons=tuple(shorten(reason, MAX_LESSON_CHARACTERS) for reason in list(reasons)[-3:]),
        exhausted=tuple(sorted(context.exhausted - {*lease.exhausted})),
        provenance=model.provenance(),
    )
