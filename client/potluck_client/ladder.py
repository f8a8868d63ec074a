"""One model of the ladder at work: its key, price and limits, and whether it may be called."""

import threading
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from potluck.errors import InfrastructureError, InputError
from potluck_client import fitting
from potluck_client.endpoints import host_of, is_local
from potluck_client.fitting import Limits
from potluck_client.keys import find_key
from potluck_client.model_settings import Rung
from potluck_client.prices import FREE, Price, ask_for_a_price, prices_of
from potluck_client.providers.base import Question
from potluck_client.providers.failures import Failure, Fault
from potluck_client.settings import Settings
lazy from potluck_client.providers.connection import Connection

USUAL_PROMPT_BYTES = 8000
"""An attempt is affordable when a prompt of this size is."""
UNKNOWN_CONTEXT_TOKENS = 128_000
SMALLEST_LIMIT = 512
FIRST_REST = timedelta(seconds=30)
LONGEST_REST = timedelta(hours=1)
LOCAL_LIMITS_LAST = timedelta(minutes=1)
"""A local server's window changes when it loads the model, or restarts."""


def usual_worst_case(price: Price, limits: Limits, now: datetime) -> int:
    prompt = fitting.most_tokens(min(USUAL_PROMPT_BYTES, limits.prompt_bytes))
    return price.worst_case(now, prompt, limits.reply_tokens)


@dataclass(frozen=True)
class Pause:
    reason: str
    until: datetime | None = None
    """None when only the volunteer can end it."""


class LiveModel:
    def __init__(self, settings: Settings, rung: Rung, now: datetime) -> None:
        self.rung = rung
        self.price = FREE
        self.not_before = 0.0
        """When the provider will take requests again, from any slot, by the monotonic clock."""
        self._settings = settings
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._key_source = ""
        self._pause: Pause | None = None
        self._rest = FIRST_REST
        self._described: tuple[datetime, Limits] | None = None
        self._learnt = Limits(10**9, rung.max_output_tokens)
        self._prepare(now)

    def _prepare(self, now: datetime) -> None:
        rung = self.rung
        try:
            key = find_key(self._settings, rung)
            if not key and rung.provider != "compatible" and not is_local(rung.url):
                raise InputError(
                    f"there is no key for {host_of(rung.url)}; "
                    "run `potluck setup`, or set POTLUCK_API_KEY"
                )
            (price,) = prices_of([rung], has_key=bool(key))
            if price is None:
                self._pause = Pause(ask_for_a_price(rung))
                return
            self.price, self._key_source = price, key.source if key else ""
            self._connection = Connection(rung.provider, rung.url, key.value if key else None)
        except (InputError, InfrastructureError) as error:
            # A keyring may yet be unlocked, or a file appear.
            self._pause = Pause(str(error), now + FIRST_REST * 2)

    @property
    def connection(self) -> Connection:
        assert self._connection, "only a model that is not paused is called"
        return self._connection

    @property
    def may_cost_money(self) -> bool:
        """Until its key has been found, it has not been priced."""
        return not (self._connection and self.price.is_free)

    def paused(self, now: datetime) -> str | None:
        with self._lock:
            if self._pause and self._pause.until and self._pause.until <= now:
                self._pause = None
                if not self._connection:
                    self._prepare(now)
            return self._pause.reason if self._pause else None

    def stop(self, reason: str) -> None:
        with self._lock:
            self._pause = Pause(reason)

    def give_up(self, failure: Failure, now: datetime) -> str:
        """Pause after a failure that is not to be retried at once. Returns the reason."""
        host, said = host_of(self.rung.url), failure.detail
        with self._lock:
            if failure.fault is Fault.BAD_KEY:
                what = f"the key from {self._key_source}" if self._key_source else "keyless calls"
                self.stop(f"{host} refused {what} ({said}); give a good key to `potluck setup`")
            elif failure.fault is Fault.NO_CREDIT:
                self.stop(f"no credit left at {host} ({said}); add some, then `potluck resume`")
            elif not self._pause:
                until = now + max(self._rest, timedelta(seconds=failure.delay or 0))
                self._rest = min(2 * self._rest, LONGEST_REST)
                reason = f"{self.rung.name} at {host}: {failure}; next try at {until:%H:%M} UTC"
                self._pause = Pause(reason, until)
            assert self._pause
            return self._pause.reason

    def note_success(self) -> None:
        self._rest = FIRST_REST

    def _known_limits(self) -> Limits:
        told = self._described[1] if self._described else self._limits_from(None, None)
        return Limits(
            min(told.context_tokens, self._learnt.context_tokens),
            min(told.output_tokens, self._learnt.output_tokens),
        )

    def _limits_from(self, context: int | None, output: int | None) -> Limits:
        # The lowest figure wins: a setting cannot enlarge what the server has allocated.
        figures = [it for it in (self.rung.context_tokens, context) if it]
        window = min(figures, default=self.price.context_tokens or UNKNOWN_CONTEXT_TOKENS)
        return Limits(max(window, SMALLEST_LIMIT), output or self.rung.max_output_tokens)

    def limits(self, now: datetime) -> Limits:
        """It may ask the server."""
        if not self._described or (
            is_local(self.rung.url) and now - self._described[0] > LOCAL_LIMITS_LAST
        ):
            offer = self.connection.describe(self.rung.name)
            self._described = now, self._limits_from(offer.context_tokens, offer.output_tokens)
        return self._known_limits()

    def shrink(self, failure: Failure, question: Question) -> bool:
        """Learn from a request that was too large. False when nothing smaller is worth trying."""
        output = question.max_output_tokens
        if failure.fault is Fault.OUTPUT_TOO_LONG:
            smaller = output // 2
            learnt = replace(self._learnt, output_tokens=smaller)
        else:
            sent = fitting.size(question.system + question.prompt) // fitting.BYTES_PER_TOKEN
            smaller = (sent + output) * 2 // 3
            learnt = replace(self._learnt, context_tokens=smaller)
        if smaller >= SMALLEST_LIMIT:
            self._learnt = learnt
        return smaller >= SMALLEST_LIMIT

    def usual_worst_case(self, now: datetime) -> int:
        return usual_worst_case(self.price, self._known_limits(), now)
