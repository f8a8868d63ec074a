"""The caps, applied to the ledger, for all the slots of one process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from potluck.errors import ProviderError
from potluck_client import budget
from potluck_client.budget import Caps, Spent
from potluck_client.ledger import Ledger, Purpose
from potluck_client.money import show_dollars

Clock = Callable[[], datetime]


class CapReached(ProviderError):
    """A call was not made, because its worst case would pass a cap."""


class Purse:
    def __init__(self, caps: Caps, ledger: Ledger, clock: Clock) -> None:
        self.caps = caps
        self.ledger = ledger
        self._clock = clock
        self._changed = threading.Condition()
        self._in_flight: dict[int, int] = {}
        self._unmet = 0
        """A large call that did not fit. Leasing waits for it, or its unit would just bounce."""

    def why_not_now(self, need: int) -> str | None:
        """Calls in flight are left out: most of what they reserved is about to come back."""
        now = self._clock()
        with self._changed:
            spent = self.ledger.spent(now).less(sum(self._in_flight.values()))
        return budget.why_not_now(self.caps, spent, now.date(), need and max(need, self._unmet))

    def times_affordable(self, need: int) -> int:
        now = self._clock()
        return budget.room(self.caps, self.ledger.spent(now), now.date(), need) // need

    @contextmanager
    def reserved(
        self, purpose: Purpose, amount: int, unit_cap: int, check: Callable[[], None]
    ) -> Iterator[int]:
        """Yield a call in the ledger, for the body to settle. `check` raises to stop a wait."""
        call = self._reserve(purpose, amount, unit_cap, check)
        try:
            yield call
        finally:
            with self._changed:
                del self._in_flight[call]
                self._changed.notify_all()

    def _reserve(
        self, purpose: Purpose, amount: int, unit_cap: int, check: Callable[[], None]
    ) -> int:
        refusal = None

        def allows(spent: Spent, on_unit: int) -> bool:
            nonlocal refusal
            if amount and on_unit + amount > unit_cap:
                raise CapReached(f"{purpose.unit} has reached its cap of {show_dollars(unit_cap)}")
            refusal = budget.why_not_now(self.caps, spent, now.date(), amount)
            return refusal is None

        while True:
            check()
            with self._changed:
                now = self._clock()
                if call := self.ledger.reserve(purpose, amount, now, allows):
                    self._in_flight[call] = amount
                    self._unmet = 0 if amount else self._unmet
                    return call
                if not any(self._in_flight.values()):
                    self._unmet = amount
                    raise CapReached(refusal)
                self._changed.wait(1)
