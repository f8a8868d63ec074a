"""The decisions about trust, spending and credit, as pure functions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

MAX_CHILDREN = 8
MAX_DEPTH = 3
MAX_CONDITIONALS_EACH = 3
"""For one volunteer and one unit, ever."""
MAX_LESSONS = 5
MAX_SEARCHES = 50
SPLITTER_SHARE = 0.1
RESULTS_FOR_FULL_WEIGHT = 10
PENALTY = 3


def weight(trusted: int, good: int, bad: int) -> float:
    """A volunteer's reputation, from 0 for a fresh account to 1."""
    earned = good - PENALTY * bad + (RESULTS_FOR_FULL_WEIGHT if trusted else 0)
    return max(0, min(1, earned / RESULTS_FOR_FULL_WEIGHT))


@dataclass(frozen=True)
class Vote:
    answer: str
    weight: float


class Undecided(Enum):
    ASK_ANYONE = auto()
    ASK_THE_SEASONED = auto()
    DISPUTED = auto()


def tally(votes: Sequence[Vote], quorum: int, quorum_weight: float) -> str | Undecided:
    """The agreed answer, or whom to ask next. There is one vote for each account."""
    camps: dict[str, list[float]] = defaultdict(list)
    for vote in votes:
        camps[vote.answer].append(vote.weight)
    if len(votes) >= quorum:
        answer, camp = max(camps.items(), key=lambda item: (sum(item[1]), len(item[1])))
        total = sum(vote.weight for vote in votes)
        share = sum(camp) / total if total else len(camp) / len(votes)
        if len(camp) > quorum // 2 and sum(camp) >= quorum_weight and share > 2 / 3 + 1e-9:
            return answer
    # Only accounts with a reputation can end the asking, or a crowd could bury the unit.
    enough = 2 * quorum + 1
    if sum(vote.weight > 0 or not quorum_weight for vote in votes) >= enough:
        return Undecided.DISPUTED
    return Undecided.ASK_THE_SEASONED if len(votes) >= enough else Undecided.ASK_ANYONE


def fleet_has_spent(by_volunteer: Iterable[float], limit: float | None) -> bool:
    """Each volunteer's report counts for half of the limit at most, so one alone never does."""
    spent = [amount for amount in by_volunteer if amount > 0]
    if limit is None or len(spent) < 2:
        return False
    return sum(min(amount, limit / 2) for amount in spent) >= limit


def improver_share(place: int) -> float:
    """Of a SCORED unit's credit: 1/2 to the first volunteer to improve it, 1/4 to the next..."""
    return 0.5**place


def repay(debt_until: float, now: float, seconds: float, allowed_an_hour: float) -> float:
    """When a volunteer's wasted replay time will have been paid off."""
    return max(debt_until, now) + seconds * 3600 / allowed_an_hour


def retry_delay(faults: int) -> float:
    return float(min(0.25 * 2 ** min(faults, 20), 600))
