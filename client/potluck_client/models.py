"""The volunteer's models and money, as the daemon sees them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from potluck.wire import Lease, Upload
from potluck_client import budget
from potluck_client.ladder import LiveModel
from potluck_client.ledger import Ledger, ledger_file
from potluck_client.money import MICROS
from potluck_client.purse import Clock, Purse
from potluck_client.settings import Settings
from potluck_client.unit_model import Shared, UnitModel

__all__ = ["Models", "Spending", "UnitModel"]

UNLIMITED = 10**6


@dataclass(frozen=True)
class Spending:
    """In dollars. Calls in flight count at their worst case."""

    today_usd: float
    daily_usd: float
    month_usd: float
    monthly_usd: float


def _now() -> datetime:
    return datetime.now(UTC)


class Models:
    """Shared by every slot. A new one reads keys afresh, and forgets any pause."""

    def __init__(self, settings: Settings, clock: Clock = _now) -> None:
        self.label = settings.model if settings.rungs else None
        self._clock = clock
        self._purse = Purse(settings.caps, Ledger(ledger_file()), clock)
        self._tidied: date | None = None
        self._tidy()
        rungs = settings.rungs[: settings.attempts_per_lease]
        self._ladder = [LiveModel(settings, rung, clock()) for rung in rungs]
        self._shared = Shared(settings, self._ladder, self._purse, clock)

    def _tidy(self) -> None:
        if (now := self._clock()).date() != self._tidied:
            self._tidied = now.date()
            self._purse.ledger.forget_the_past(now)

    def blocked_reason(self) -> str | None:
        """Why no model may be called now, with the fix. None with no model at all."""
        now = self._clock()
        for model in self._ladder:
            reason = model.paused(now) or budget.why_never(
                self._purse.caps, model.usual_worst_case(now), model.rung.name
            )
            if reason:
                return reason
        return self._purse.why_not_now(self._first_attempt())

    def _first_attempt(self) -> int:
        return self._ladder[0].usual_worst_case(self._clock()) if self._ladder else 0

    def is_paid(self) -> bool:
        return any(model.may_cost_money for model in self._ladder)

    def affordable_units(self) -> int:
        """How many units could each have a first attempt, beside the calls now in flight."""
        if self.blocked_reason():
            return 0
        need = self._first_attempt()
        return min(self._purse.times_affordable(need), UNLIMITED) if need else UNLIMITED

    def spending(self) -> Spending:
        caps, spent = self._purse.caps, self._purse.ledger.spent(self._clock())
        amounts = spent.today, caps.daily, spent.month, caps.monthly
        return Spending(*(amount / MICROS for amount in amounts))

    def for_lease(self, lease: Lease, still_held: Callable[[], bool] = lambda: True) -> UnitModel:
        """While the models are blocked, it offers only the replies that are already paid for."""
        self._tidy()
        may_pay = bool(self._ladder) and not self.blocked_reason()
        return UnitModel(self._shared, lease.unit, still_held, may_pay)

    def note_accepted(self, upload: Upload) -> None:
        """Count a result for `potluck spend`. Counting it again changes nothing."""
        model = upload.provenance.model
        self._purse.ledger.note_accepted(upload.lease, upload.unit, model, self._clock())
