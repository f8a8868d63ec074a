"""What may be spent, and when. Amounts are millionths of a dollar; days and months are UTC's."""

import calendar
from dataclasses import dataclass
from datetime import date, timedelta

from potluck_client.money import show_dollars


@dataclass(frozen=True)
class Caps:
    daily: int
    monthly: int
    unit: int
    paced: bool = True

    @property
    def by_setting(self) -> dict[str, int]:
        return {"monthly_usd": self.monthly, "daily_usd": self.daily, "unit_usd": self.unit}

    @property
    def largest_call(self) -> int:
        return min(self.daily, self.monthly, self.unit)


@dataclass(frozen=True)
class Spent:
    """Settled costs, and the reservations that stand in for the rest."""

    today: int = 0
    month: int = 0

    def less(self, amount: int) -> Spent:
        return Spent(max(0, self.today - amount), max(0, self.month - amount))


def _days_in_month(day: date) -> int:
    return calendar.monthrange(day.year, day.month)[1]


def released(caps: Caps, day: date) -> int:
    """How much of the monthly cap may be spent by the end of this day. The rest carries over."""
    return caps.monthly * day.day // _days_in_month(day) if caps.paced else caps.monthly


def room(caps: Caps, spent: Spent, day: date, need: int = 0) -> int:
    """What is left now. A month's first attempt does not wait for the pace to reach its `need`."""
    this_month = min(caps.monthly, max(released(caps, day), need))
    return max(0, min(caps.daily - spent.today, this_month - spent.month))


def fits(caps: Caps, spent: Spent, day: date, need: int) -> bool:
    return need <= room(caps, spent, day, need)


def next_chance(caps: Caps, spent: Spent, day: date, need: int) -> date:
    """The first later day on which `need` fits."""
    later = day + timedelta(days=1)
    while later.month == day.month and not fits(caps, Spent(0, spent.month), later, need):
        later += timedelta(days=1)
    return later


def too_small(caps: Caps, need: int) -> list[str]:
    """The settings under which no amount of waiting would pay for an attempt."""
    return [setting for setting, cap in caps.by_setting.items() if need > cap]


def why_never(caps: Caps, need: int, model: str) -> str | None:
    if not (settings := too_small(caps, need)):
        return None
    lowest = min(settings, key=caps.by_setting.__getitem__)
    cap = show_dollars(caps.by_setting[lowest])
    return (
        f"one attempt with {model} can cost {show_dollars(need)}, which cannot fit the cap "
        f"{lowest} of {cap}; raise it, lower max_output_tokens or choose a cheaper model"
    )


def why_not_now(caps: Caps, spent: Spent, day: date, need: int) -> str | None:
    if fits(caps, spent, day, need):
        return None
    of_the_month = f"{show_dollars(spent.month)} of {show_dollars(caps.monthly)}"
    if spent.month + need > caps.monthly:
        what = f"the monthly cap is reached: {of_the_month}"
    elif spent.today + need > caps.daily:
        what = (
            f"the daily cap is reached: {show_dollars(spent.today)} of {show_dollars(caps.daily)}"
        )
    else:
        what = f"today's share of the monthly cap is reached: {of_the_month}"
    return (
        f"{what} is spent, and one attempt can cost {show_dollars(need)}; "
        f"paid work resumes on {next_chance(caps, spent, day, need)} (UTC)"
    )
