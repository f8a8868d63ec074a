"""The model calls made for one lease: fit, reserve, ask, store, and retry where that can help."""

import hashlib
import json
import math
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import structlog
import tenacity

from potluck.errors import InfrastructureError, ProviderError
from potluck.redaction import redact
from potluck.seam import WorkUnit
from potluck.wire import Provenance
from potluck_client import fitting
from potluck_client.ladder import USUAL_PROMPT_BYTES, LiveModel
from potluck_client.ledger import Purpose, StoredReply
from potluck_client.money import MICROS, show_dollars, to_micros
from potluck_client.providers.base import Ending, Question, Reply, Usage
from potluck_client.providers.failures import Failure, Fault
from potluck_client.purse import CapReached, Clock, Purse
from potluck_client.settings import Settings

log = structlog.get_logger()

MOST_TRIES = 6
MOST_BILLED_FAILURES = 2
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
"""A longer delay is sat out with the lease handed back."""
SHORTEST_REPLY_TOKENS = 256


class LeaseLost(ProviderError):
    """Nobody would take the result, so nothing more is spent on it."""


class ModelPaused(ProviderError):
    """`Models.blocked_reason` says the same, until it is over."""


@dataclass(frozen=True)
class Shared:
    """What all the leases of one process draw on."""

    settings: Settings
    ladder: Sequence[LiveModel]
    purse: Purse
    clock: Clock


def problem_of(unit: WorkUnit) -> str:
    identity = json.dumps([unit.plugin, unit.id, unit.spec], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


class UnitModel:
    def __init__(
        self,
        shared: Shared,
        unit: WorkUnit,
        still_held: Callable[[], bool],
        may_pay: bool,
    ) -> None:
        self._shared, self._purse, self._clock = shared, shared.purse, shared.clock
        self._unit, self._problem = unit, problem_of(unit)
        self._still_held = still_held
        self._stored = deque(self._purse.ledger.unfinished(self._problem))
        self._given: list[StoredReply] = []
        self._wasted = 0
        self._promised = False
        self._started = self._clock()
        self._attempts = min(
            shared.settings.attempts_per_lease if may_pay else 0,
            unit.needs.max_attempts or math.inf,
        )

    def can_ask(self) -> bool:
        """Trouble that arises under a lease leaves this true, so that the call raises instead.

        The unit then goes back untried, rather than as one that the model failed on.
        """
        self._promised = bool(self._stored) or (self._still_held() and self._has_an_attempt())
        return self._promised

    def _has_an_attempt(self) -> bool:
        if len(self._given) >= self._attempts:
            return False
        now, model = self._clock(), self._next_model()
        if (now - self._started).total_seconds() >= (self._unit.needs.max_seconds or math.inf):
            return False
        need = model.usual_worst_case(now)
        if need > self._unit_room():
            if not self._given:
                cap = show_dollars(self._purse.caps.unit)
                log.warning("not asking: unit_usd is spent", unit=self._unit.id, cap=cap)
            return False
        if self._given and self._purse.why_not_now(need):
            return False
        return self._operator_allows(model, USUAL_PROMPT_BYTES // 8) >= SHORTEST_REPLY_TOKENS

    def __call__(self, system: str, prompt: str) -> str:
        was_promised, self._promised = self._promised, False
        if not (was_promised or self._stored or self._has_an_attempt()):
            return ""  # a plugin asked twice in one turn, with one attempt left
        reply = self._stored.popleft() if self._stored else self._buy(system, prompt)
        self._given.append(reply)
        return reply.text

    def provenance(self) -> Provenance:
        last = self._given[-1] if self._given else None
        return Provenance(
            model=last.model if last else None,
            effort=last.effort if last else None,
            attempts=len(self._given),
            tokens=min(self._tokens(), 10**9),
            usd=min(self._cost() / MICROS, 10**6),
        )

    def finish(self) -> None:
        """Forget the replies that were handed out. Call it once they have all been judged."""
        if self._given:
            self._purse.ledger.finish([reply.call for reply in self._given])

    def _next_model(self) -> LiveModel:
        ladder = self._shared.ladder
        return ladder[min(len(self._given), len(ladder) - 1)]

    def _tokens(self) -> int:
        return sum(reply.tokens for reply in self._given)

    def _cost(self) -> int:
        return self._wasted + sum(reply.charged for reply in self._given)

    def _unit_room(self) -> int:
        spent = self._purse.ledger.spent_on(self._problem, self._clock())
        return max(0, self._purse.caps.unit - spent)

    def _operator_allows(self, model: LiveModel, prompt_bytes: int) -> float:
        """How many output tokens the unit's own limits leave, after a prompt of this size."""
        needs, prompt = self._unit.needs, fitting.most_tokens(prompt_bytes)
        allowed = math.inf
        if needs.max_tokens is not None:
            allowed = needs.max_tokens - self._tokens() - prompt
        if needs.max_usd is not None and not model.price.is_free:
            rates = model.price.ceiling(self._clock(), prompt)
            left = to_micros(needs.max_usd) - self._cost() - rates.cost(Usage(prompt))
            if left < 0 or rates.output:
                allowed = min(allowed, -1 if left < 0 else int(left / rates.output))
        return allowed

    def _compose(self, model: LiveModel, system: str, prompt: str) -> tuple[Question, int]:
        """The question, cut to fit the window and what this unit may cost, and its worst case."""
        now = self._clock()
        limits = model.limits(now)
        room = min(self._unit_room(), self._purse.caps.largest_call)
        size = min(fitting.size(system) + fitting.size(prompt), limits.prompt_bytes)
        while True:
            tokens = fitting.most_tokens(size)
            output = int(min(limits.reply_tokens, self._operator_allows(model, size)))
            if output >= min(SHORTEST_REPLY_TOKENS, limits.reply_tokens):
                rates = model.price.ceiling(now, tokens)
                if (worst := rates.cost(Usage(tokens, output))) <= room:
                    break
            if size <= USUAL_PROMPT_BYTES // 8:
                raise CapReached(f"what is left for {self._unit.id} does not pay for a call")
            size = max(size * 9 // 10, USUAL_PROMPT_BYTES // 8)
        system, prompt = fitting.fit(system, prompt, size)
        rung, max_price = model.rung, (rates.input, rates.output)
        return Question(rung.name, system, prompt, output, rung.effort, max_price), worst

    def _check(self, model: LiveModel) -> None:
        if not self._still_held():
            raise LeaseLost(f"the lease on {self._unit.id} is no longer held")
        if reason := model.paused(self._clock()):
            raise ModelPaused(reason)

    def _sleep(self, model: LiveModel, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._check(model)
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
            self._check(model)

    def _buy(self, system: str, prompt: str) -> StoredReply:
        model, billed_failures = self._next_model(), 0

        def is_worth_retrying(error: BaseException) -> bool:
            nonlocal billed_failures
            if not isinstance(error, Failure):
                return False
            billed_failures += error.maybe_billed and not model.price.is_free
            is_soon = (error.delay or 0) <= LONGEST_WAIT_SECONDS
            return error.is_transient and is_soon and billed_failures < MOST_BILLED_FAILURES

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_worth_retrying),
            stop=tenacity.stop_after_attempt(MOST_TRIES),
            wait=lambda state: (
                FIRST_BACKOFF_SECONDS * 2 ** (state.attempt_number - 1) * random.uniform(0.5, 1)
            ),
            sleep=lambda seconds: self._sleep(model, seconds),
            reraise=True,
        )
        try:
            return retrying(self._try, model, system, prompt)
        except Failure as failure:
            raise ModelPaused(model.give_up(failure, self._clock())) from None

    def _try(self, model: LiveModel, system: str, prompt: str) -> StoredReply:
        while True:
            self._sleep(model, model.not_before - time.monotonic())
            question, worst = self._compose(model, system, prompt)
            try:
                return self._call(model, question, worst)
            except Failure as failure:
                log.warning("model call failed", unit=self._unit.id, reason=str(failure))
                if failure.delay and failure.delay <= LONGEST_WAIT_SECONDS:
                    model.not_before = time.monotonic() + failure.delay
                too_large = failure.fault in (Fault.PROMPT_TOO_LONG, Fault.OUTPUT_TOO_LONG)
                if not (too_large and model.shrink(failure, question)):
                    raise

    def _call(self, model: LiveModel, question: Question, worst: int) -> StoredReply:
        """One request, inside one reservation."""
        purpose = Purpose(self._problem, self._unit.id, question.model, question.effort)
        ledger, cap = self._purse.ledger, self._purse.caps.unit
        with self._purse.reserved(purpose, worst, cap, lambda: self._check(model)) as call:
            started = self._clock()

            def cost_of(usage: Usage | None, maybe_billed: bool = True) -> int | None:
                if usage is None:
                    return None if maybe_billed and worst else 0
                if usage.usd is not None:
                    return math.ceil(round(usage.usd * MICROS, 3))
                return model.price.cost(usage, started, self._clock())

            try:
                reply = model.connection.ask(question, self._shared.settings.reply_seconds)
                cost = cost_of(reply.usage)
            except Failure as failure:
                cost = cost_of(failure.usage, failure.maybe_billed)
                if failure.fault is not Fault.REFUSED:
                    ledger.settle(call, failure.fault, cost, failure.usage or Usage())
                    self._wasted += worst if cost is None else cost
                    raise
                reply = Reply(ending=Ending.REFUSED, usage=failure.usage)
            # A provider may echo the key, and JSON can carry halves of characters.
            text = redact(reply.text).encode(errors="replace").decode()
            usage = reply.usage or Usage()
            try:
                ledger.settle(call, str(reply.ending), cost, usage, text)
            except InfrastructureError as error:
                # The reservation stands, and a reply that is paid for is still worth judging.
                log.warning("the reply could not be stored", reason=str(error))
            if cost is not None and cost > worst:
                model.stop(
                    f"{question.model} billed {show_dollars(cost)} for a call limited to "
                    f"{show_dollars(worst)}, so no cap can hold; check its price, or use another"
                )
        model.note_success()
        if reply.ending is not Ending.COMPLETE or not text.strip():
            ending = "empty" if reply.ending is Ending.COMPLETE else str(reply.ending)
            log.warning(f"the model's reply is {ending}", unit=self._unit.id, model=question.model)
        tokens, charged = usage.input + usage.output, worst if cost is None else cost
        return StoredReply(call, text, question.model, question.effort, tokens, charged)
