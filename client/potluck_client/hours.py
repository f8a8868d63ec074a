"""Hours of the week, such as `mon-fri 18:00-08:00; sat-sun`, by the clock on the wall."""

import re
from dataclasses import dataclass
from datetime import datetime

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_MINUTES = 24 * 60
WEEK_MINUTES = 7 * DAY_MINUTES

_EXAMPLE = "write hours like 'mon-fri 18:00-08:00; sat-sun', with ';' between windows"
_TIME = re.compile(r"(\d{1,2})(?::([0-5]\d))?", re.ASCII)


@dataclass(frozen=True)
class Window:
    start: int
    """Minutes since Monday began."""
    minutes: int


def _day(name: str) -> int:
    for number, day in enumerate(DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(f"{name!r} is not a day; {_EXAMPLE}")


def _days(text: str) -> list[int]:
    first, _, last = text.partition("-")
    start = _day(first)
    return [(start + n) % 7 for n in range((_day(last or first) - start) % 7 + 1)]


def _times(text: str) -> Window:
    ends = [_TIME.fullmatch(end) for end in text.split("-")]
    minutes = [int(end[1]) * 60 + int(end[2] or 0) for end in ends if end]
    if len(ends) != 2 or len(minutes) != 2 or max(minutes) > DAY_MINUTES:
        raise ValueError(f"{text!r} is not a span on the 24-hour clock; {_EXAMPLE}")
    return Window(minutes[0], (minutes[1] - minutes[0]) % DAY_MINUTES or DAY_MINUTES)


def parse_hours(text: str) -> list[Window]:
    """A span that passes midnight belongs to the day on which it starts."""
    windows = []
    for clause in re.sub(r"\s*[-–]\s*", "-", text.lower()).split(";"):
        words = clause.replace(",", " ").split()
        if not words:
            continue
        count = next((n for n, word in enumerate(words) if word[0].isdigit()), len(words))
        days = [day for word in words[:count] for day in _days(word)] or range(7)
        spans = [_times(word) for word in words[count:]] or [Window(0, DAY_MINUTES)]
        windows += [Window(d * DAY_MINUTES + s.start, s.minutes) for d in days for s in spans]
    return windows


def next_opening(windows: list[Window], now: datetime) -> str | None:
    """When work may start again, as a person would say it. None while it is allowed."""
    minute = now.weekday() * DAY_MINUTES + now.hour * 60 + now.minute
    if not windows or any((minute - w.start) % WEEK_MINUTES < w.minutes for w in windows):
        return None
    start = min((w.start for w in windows), key=lambda start: (start - minute) % WEEK_MINUTES)
    day, time = divmod(start % WEEK_MINUTES, DAY_MINUTES)
    return f"{DAYS[day].title()} {time // 60:02}:{time % 60:02}"
