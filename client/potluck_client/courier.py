"""Delivers the outbox, for as long as that takes."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import structlog

from potluck.errors import CoordinatorError, InfrastructureError
from potluck.wire import Receipt, Release, Standing
from potluck_client.backoff import Backoff
from potluck_client.coordinator import CoordinatorClient, Declined
from potluck_client.loop import Loop, now
from potluck_client.outbox import Outbox, Parcel

log = structlog.get_logger()

AT_ONCE = 4


@dataclass(eq=False)
class _Waiting:
    parcel: Parcel
    # One each, so that a result on which the coordinator chokes holds up no other.
    backoff: Backoff = field(default_factory=Backoff)
    sending: bool = False


def word_for(parcel: Parcel, receipt: Receipt | None) -> str | None:
    """What the parcel counts as. A lease that was only handed back counts as nothing."""
    if isinstance(parcel.result, Release):
        return "unsolved" if parcel.result.tried else None
    return str(receipt.standing if receipt else Standing.REFUSED)


class Courier:
    """Works from a copy in memory, so that a result that a full disk refuses is still sent."""

    def __init__(
        self,
        loop: Loop,
        coordinator: CoordinatorClient,
        outbox: Outbox,
        on_delivered: Callable[[Parcel, Receipt | None], None],
    ) -> None:
        self._loop, self._coordinator, self._outbox = loop, coordinator, outbox
        self._on_delivered = on_delivered
        self._waiting = [_Waiting(parcel) for parcel in outbox.waiting()]
        self.tally = Counter(outbox.tally())
        self.error: CoordinatorError | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, parcel: Parcel) -> None:
        self._waiting.append(_Waiting(parcel))

    def leases(self) -> list[str]:
        return [entry.parcel.result.lease for entry in self._waiting]

    def has_result_for(self, unit_id: str) -> bool:
        parcels = (entry.parcel for entry in self._waiting)
        return any(p.unit == unit_id and not isinstance(p.result, Release) for p in parcels)

    def _firsts(self) -> list[_Waiting]:
        """A unit's messages keep their order."""
        firsts: dict[str, _Waiting] = {}
        for entry in self._waiting:
            firsts.setdefault(entry.parcel.unit, entry)
        return list(firsts.values())

    def fewest_failures(self) -> int:
        return min((entry.backoff.failures for entry in self._firsts()), default=0)

    def hurry(self) -> None:
        for entry in self._waiting:
            entry.backoff.reset()

    def step(self, at_once: int = AT_ONCE) -> None:
        room = at_once - sum(entry.sending for entry in self._waiting)
        for entry in self._firsts():
            if room > 0 and not entry.sending and entry.backoff.ready(now()):
                entry.sending, room = True, room - 1
                self._loop.start(partial(self._send, entry.parcel), partial(self._sent, entry))

    def _send(self, parcel: Parcel) -> Receipt | None:
        try:
            receipt = self._coordinator.deliver(parcel.result)
        except Declined as error:
            refusal = Receipt(standing=Standing.REFUSED, reason=str(error))
            receipt = None if isinstance(parcel.result, Release) else refusal
        with suppress(InfrastructureError):  # then it is sent again one day, which is harmless
            self._outbox.remove(parcel, word_for(parcel, receipt))
        return receipt

    def _sent(self, entry: _Waiting, done: Future[Receipt | None]) -> None:
        entry.sending, unit = False, entry.parcel.unit
        try:
            receipt = done.result()
        except CoordinatorError as error:
            if not entry.backoff.failures:
                log.warning("kept in the outbox", unit=unit, reason=str(error))
            entry.backoff.fail(str(error), now(), getattr(error, "retry_seconds", 0))
            self.error = error
            return
        self._waiting.remove(entry)
        self.error = None
        if word := word_for(entry.parcel, receipt):
            self.tally[word] += 1
        details = receipt.model_dump(mode="json", exclude_defaults=True) if receipt else {}
        details.pop("standing", None)
        log.info(word or "handed back", unit=unit, **details)
        self._on_delivered(entry.parcel, receipt)
